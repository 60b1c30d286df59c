"""Reading an agent's SQLite database while the agent may be writing to it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from sessions_app.rules.formats.base import UnreadableFile

LOCK_WAIT_SECONDS = 2.0
_MAGIC = b"SQLite format 3\0"
_WRITE_VERSION = slice(18, 19)
_WAL_MODE = b"\x02"


def is_database(path: Path) -> bool:
    return _header(path).startswith(_MAGIC)


def has_columns(path: Path, **tables: set[str]) -> bool:
    """Whether the file is a SQLite database with at least these tables and columns."""
    if not is_database(path):
        return False
    with snapshot(path) as database:
        return all(columns <= columns_of(database, table) for table, columns in tables.items())


def columns_of(database: sqlite3.Connection, table: str) -> set[str]:
    columns = database.execute("SELECT name FROM pragma_table_info(?)", [table])
    return {column["name"].lower() for column in columns}


@contextmanager
def snapshot(path: Path) -> Iterator[sqlite3.Connection]:
    """One consistent, read-only view, whose rows are dicts."""
    path = path.resolve()
    # Even a read-only connection would leave -wal and -shm files beside a closed database.
    is_closed = _header(path)[_WRITE_VERSION] == _WAL_MODE and not Path(f"{path}-wal").exists()
    uri = f"{path.as_uri()}?{'immutable=1' if is_closed else 'mode=ro'}"
    try:
        with closing(sqlite3.connect(uri, uri=True, timeout=LOCK_WAIT_SECONDS)) as database:
            database.text_factory = bytes  # `_row` decodes text and blobs alike
            database.row_factory = _row
            database.execute("BEGIN")
            yield database
    except (sqlite3.Error, UnicodeDecodeError) as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            message = "The database is locked by its agent; it will be read at the next sync."
            raise UnreadableFile(message) from None
        raise UnreadableFile(f"The database cannot be read: {error}.") from None


def _header(path: Path) -> bytes:
    try:
        if not path.is_file():
            return b""
        with path.open("rb") as file:
            return file.read(_WRITE_VERSION.stop)
    except OSError:
        return b""  # whoever opens it as an ordinary file reports the cause


def _row(cursor: sqlite3.Cursor, values: tuple[Any, ...]) -> dict[str, Any]:
    """To SQLite, a column's name is the same in any case."""
    return {
        column[0].lower(): value.decode(errors="replace") if isinstance(value, bytes) else value
        for column, value in zip(cursor.description, values, strict=True)
    }
