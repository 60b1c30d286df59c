"""The index on SQLite: a contentless FTS5 table, which keeps positions and no text."""

import json
from collections.abc import Sequence

from django.db import connection

from sessions_app.search.text import identifiers


class SQLiteIndex:
    def add(self, entries: Sequence[tuple[int, str]]) -> None:
        with connection.cursor() as cursor:
            cursor.executemany("INSERT INTO search_entry (rowid, words) VALUES (%s, %s)", entries)
            cursor.execute(
                "INSERT OR IGNORE INTO search_word SELECT value FROM json_each(%s)",
                [_identifiers(entries)],
            )

    def remove(self, entries: Sequence[tuple[int, str]]) -> None:
        with connection.cursor() as cursor:
            # FTS5 takes a delete on trust, and one of an absent entry would spoil its totals.
            cursor.execute(
                "SELECT id FROM search_entry_docsize WHERE id IN (SELECT value FROM json_each(%s))",
                [json.dumps([key for key, _ in entries])],
            )
            present = {row[0] for row in cursor.fetchall()}
            cursor.executemany(
                "INSERT INTO search_entry (search_entry, rowid, words) VALUES ('delete', %s, %s)",
                [entry for entry in entries if entry[0] in present],
            )
            cursor.execute(
                """DELETE FROM search_word WHERE word IN (SELECT value FROM json_each(%s))
                AND NOT EXISTS (SELECT 1 FROM search_entry('"' || word || '"'))""",
                [_identifiers(entries)],
            )


def _identifiers(entries: Sequence[tuple[int, str]]) -> str:
    return json.dumps(identifiers(text for _, text in entries), ensure_ascii=False)
