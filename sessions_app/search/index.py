"""The full-text index. Write to it in the transaction that writes what it describes."""

from collections.abc import Sequence
from typing import Protocol

from django.db import connection

from sessions_app.search.postgresql import PostgreSQLIndex
from sessions_app.search.sqlite import SQLiteIndex

# A message's primary key, and its `searchable` text.
Entries = Sequence[tuple[int, str]]


class Backend(Protocol):
    def add(self, entries: Entries) -> None: ...

    def remove(self, entries: Entries) -> None: ...


def backend() -> Backend:
    return PostgreSQLIndex() if connection.vendor == "postgresql" else SQLiteIndex()


def add(entries: Entries) -> None:
    if worded := _worded(entries):
        backend().add(worded)


def remove(entries: Entries) -> None:
    """Give each entry the text that it was added with."""
    if worded := _worded(entries):
        backend().remove(worded)


def _worded(entries: Entries) -> Entries:
    return sorted(entry for entry in entries if entry[1])
