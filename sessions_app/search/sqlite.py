"""The index on SQLite: a contentless FTS5 table, which keeps positions and no text."""

import json
from collections.abc import Sequence

import msgspec
from django.db import connection
from django.db.models.expressions import RawSQL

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

    def words_containing(self, part: str, *, at_end: bool) -> list[str]:
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT word FROM search_word WHERE word GLOB %s",
                [f"?*{part}" if at_end else f"?*{part}*"],
            )
            return [row[0] for row in cursor.fetchall()]

    def phrase_keys(self, words: Sequence[str], *, is_prefix: bool) -> set[int]:
        return _keys([f'"{" ".join(words)}"{"*" * is_prefix}'])

    def word_keys(self, words: Sequence[str]) -> set[int]:
        # One OR of them all would look at every word for every entry.
        return _keys([f'"{word}"' for word in words])

    def key_list(self, keys: Sequence[int]) -> RawSQL:
        return RawSQL("SELECT value FROM json_each(%s)", [msgspec.json.encode(keys).decode()])


def _keys(queries: list[str]) -> set[int]:
    """Folded words hold no quotes, so nothing in them is FTS5 syntax."""
    with connection.cursor() as cursor:
        cursor.execute(
            """SELECT json_group_array(search_entry.rowid)
            FROM json_each(%s) AS query CROSS JOIN search_entry(query.value)""",
            [json.dumps(queries, ensure_ascii=False)],
        )
        return msgspec.json.decode(cursor.fetchone()[0], type=set[int])


def _identifiers(entries: Sequence[tuple[int, str]]) -> str:
    return json.dumps(identifiers(text for _, text in entries), ensure_ascii=False)
