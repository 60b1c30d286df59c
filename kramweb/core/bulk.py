"""Inserts many rows at once, about ten times faster than `bulk_create`, which builds objects."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, Protocol

import msgspec
from django.db import connection, models
from django.db.models.expressions import RawSQL

Table = type[models.Model]


class Backend(Protocol):
    def reserve_ids(self, table: str, count: int) -> Sequence[int]: ...

    def insert(self, table: str, columns: str, rows: Sequence[Sequence[Any]]) -> None: ...

    def moment(self, value: datetime) -> object: ...

    def listed(self, values: list[Any]) -> RawSQL: ...


class SQLiteBackend:
    def reserve_ids(self, table: str, count: int) -> Sequence[int]:
        # The transaction holds the only write lock, so the next ids are ours.
        with connection.cursor() as cursor:
            cursor.execute("SELECT seq FROM sqlite_sequence WHERE name = %s", [table])
            last = (cursor.fetchone() or [0])[0]
        return range(last + 1, last + 1 + count)

    def insert(self, table: str, columns: str, rows: Sequence[Sequence[Any]]) -> None:
        slots = ", ".join(["%s"] * len(rows[0]))
        with connection.cursor() as cursor:
            cursor.executemany(f"INSERT INTO {table} ({columns}) VALUES ({slots})", rows)

    def moment(self, value: datetime) -> object:
        return str(value.astimezone(UTC))[:-6]

    def listed(self, values: list[Any]) -> RawSQL:
        return RawSQL("SELECT value FROM json_each(%s)", [msgspec.json.encode(values).decode()])


class PostgreSQLBackend:
    def reserve_ids(self, table: str, count: int) -> Sequence[int]:
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT nextval(pg_get_serial_sequence(%s, 'id')) FROM generate_series(1, %s)",
                [table, count],
            )
            return [row[0] for row in cursor.fetchall()]

    def insert(self, table: str, columns: str, rows: Sequence[Sequence[Any]]) -> None:
        with (
            connection.wrap_database_errors,
            connection.cursor() as cursor,
            cursor.copy(f"COPY {table} ({columns}) FROM STDIN") as copy,
        ):
            for row in rows:
                copy.write_row(row)

    def moment(self, value: datetime) -> object:
        return value

    def listed(self, values: list[Any]) -> RawSQL:
        kind = "text" if isinstance(values[0], str) else "bigint"
        return RawSQL(f"SELECT unnest(%s::{kind}[])", [values])


def backend() -> Backend:
    return PostgreSQLBackend() if connection.vendor == "postgresql" else SQLiteBackend()


def reserve_ids(model: Table, count: int) -> Sequence[int]:
    """Ids for rows that the caller's transaction inserts next."""
    return backend().reserve_ids(model._meta.db_table, count) if count else []


def listed(values: Iterable[str] | Iterable[int]) -> RawSQL | list[Any]:
    """For an `__in` lookup: one parameter, so it takes any number of values, and quickly."""
    items: list[Any] = list(values)
    return backend().listed(items) if items else []  # PostgreSQL could not tell its type


def insert(model: Table, fields: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Insert rows of plain values, with JSON as text. Every column without a NULL is needed."""
    database = backend()
    described = [model._meta.get_field(name) for name in fields]
    moments = [i for i, field in enumerate(described) if isinstance(field, models.DateTimeField)]
    values = [list(row) for row in rows]
    for index in moments:
        for row in values:
            if row[index] is not None:
                row[index] = database.moment(row[index])
    if values:
        quote = connection.ops.quote_name
        columns = ", ".join(quote(getattr(field, "column", "")) for field in described)
        database.insert(model._meta.db_table, columns, values)
