"""Writes for an import, where building objects and compiling queries would cost the most."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cache
from itertools import chain
from typing import Any, Protocol

import msgspec
from django.db import DEFAULT_DB_ALIAS, connection, connections, models
from django.db.models.expressions import RawSQL

# Running a statement costs SQLite as much as a row does. One size, so that it compiles once.
ROWS_PER_STATEMENT = 16

Table = type[models.Model]
Fields = tuple["models.Field[Any, Any]", ...]


class Backend(Protocol):
    def reserve_ids(self, table: str, count: int) -> Sequence[int]: ...

    def insert(self, table: str, columns: str, rows: Sequence[Sequence[Any]]) -> None: ...

    def moments(self, values: Sequence[datetime | None]) -> Sequence[object]: ...

    def listed(self, values: list[Any]) -> RawSQL | list[Any]: ...


class SQLiteBackend:
    def reserve_ids(self, table: str, count: int) -> Sequence[int]:
        # The transaction holds the only write lock, so the next ids are ours.
        with connection.cursor() as cursor:
            cursor.execute("SELECT seq FROM sqlite_sequence WHERE name = %s", [table])
            last = (cursor.fetchone() or [0])[0]
        return range(last + 1, last + 1 + count)

    def insert(self, table: str, columns: str, rows: Sequence[Sequence[Any]]) -> None:
        start, slots = (
            f"INSERT INTO {table} ({columns}) VALUES ",
            f"({', '.join(['%s'] * len(rows[0]))})",
        )
        whole = len(rows) - len(rows) % ROWS_PER_STATEMENT
        with connection.cursor() as cursor:
            if whole:
                runs = (
                    rows[i : i + ROWS_PER_STATEMENT] for i in range(0, whole, ROWS_PER_STATEMENT)
                )
                values = [list(chain.from_iterable(run)) for run in runs]
                cursor.executemany(start + ", ".join([slots] * ROWS_PER_STATEMENT), values)
            if rest := rows[whole:]:
                cursor.executemany(start + slots, rest)

    def moments(self, values: Sequence[datetime | None]) -> Sequence[object]:
        # The text that Django would store, five times faster than by `str`.
        in_utc = [v if v is None or v.tzinfo is UTC else v.astimezone(UTC) for v in values]
        text = msgspec.json.encode(in_utc).replace(b"T", b" ").replace(b"Z", b"")
        return msgspec.json.decode(text, type=list[str | None])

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

    def moments(self, values: Sequence[datetime | None]) -> Sequence[object]:
        return values

    def listed(self, values: list[Any]) -> list[Any]:
        return values  # it takes any number, and plans better for constants than for a subquery


def backend() -> Backend:
    return PostgreSQLBackend() if connection.vendor == "postgresql" else SQLiteBackend()


def reserve_ids(model: Table, count: int) -> Sequence[int]:
    """Ids for rows that the caller's transaction inserts next."""
    return backend().reserve_ids(model._meta.db_table, count) if count else []


def listed(values: Iterable[str] | Iterable[int]) -> RawSQL | list[Any]:
    """For an `__in` lookup with any number of values."""
    items: list[Any] = list(values)
    return backend().listed(items) if items else []


def batches(ids: Sequence[int], size: int) -> Iterator[Sequence[int]]:
    """For work that must not hold the write lock for long."""
    return (ids[start : start + size] for start in range(0, len(ids), size))


def insert(model: Table, fields: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Insert rows of plain values, with JSON as text. Every column without a NULL is needed."""
    if columns := list(zip(*rows, strict=True)):
        database, described = backend(), _fields(model, tuple(fields))
        values = [
            database.moments(column) if isinstance(field, models.DateTimeField) else column
            for field, column in zip(described, columns, strict=True)
        ]
        names = ", ".join(_column_names(described))
        database.insert(model._meta.db_table, names, list(zip(*values, strict=True)))


def create(row: models.Model) -> None:
    """`row.save()` for a new row, without signals."""
    fields = _fields(type(row), None)
    names, slots = ", ".join(_column_names(fields)), ", ".join(["%s"] * len(fields))
    with connection.cursor() as cursor:
        sql = f"INSERT INTO {row._meta.db_table} ({names}) VALUES ({slots}) RETURNING id"
        cursor.execute(sql, _values(row, fields))
        row.pk = cursor.fetchall()[0][0]
    row._state.adding, row._state.db = False, connection.alias


def update(row: models.Model, names: tuple[str, ...] | None = None) -> None:
    """`row.save(update_fields=names)`, without signals."""
    fields = _fields(type(row), names)
    changes = ", ".join(f"{name} = %s" for name in _column_names(fields))
    with connection.cursor() as cursor:
        sql = f"UPDATE {row._meta.db_table} SET {changes} WHERE id = %s"
        cursor.execute(sql, [*_values(row, fields), row.pk])


@cache
def _fields(model: Table, names: tuple[str, ...] | None) -> Fields:
    concrete = [field for field in model._meta.fields if field.concrete]
    if names is None:
        return tuple(field for field in concrete if not field.primary_key)
    named = {name: field for field in concrete for name in (field.name, field.attname)}
    return tuple(named[name] for name in names)


def _column_names(fields: Fields) -> Iterable[str]:
    return (f'"{field.column}"' for field in fields)


def _values(row: models.Model, fields: Fields) -> list[Any]:
    database = connections[DEFAULT_DB_ALIAS]  # `connection` looks it up anew at every use
    return [field.get_db_prep_save(getattr(row, field.attname), database) for field in fields]
