"""The index on SQLite: a contentless FTS5 table, which keeps positions and no text.

A small table of distinct words serves matches in the middle of an identifier: FTS5 can list
its own, but only by reading the whole index.
"""

import json
from collections.abc import Iterator, Sequence

import msgspec
from django.db import connection, transaction

from core_app import limits
from sessions_app.rules.search.text import identifiers, is_identifier

# Present in the table of words while that is behind the index.
BEHIND = ""
SMALLEST_BULK_BYTES = 8 * limits.MIB
# Listing the whole index's words costs as much as noting those of logs a quarter of its size.
BULK_SHARE = 0.25
MERGED_PAGES = 2000


class SQLiteIndex:
    def add(self, entries: Sequence[tuple[int, str]]) -> None:
        with connection.cursor() as cursor:
            cursor.executemany("INSERT INTO search_entry (rowid, words) VALUES (%s, %s)", entries)
        if not _are_words_behind():
            _note_words(_identifiers(entries))

    def count_strays(self) -> int:
        with connection.cursor() as cursor:
            cursor.execute(
                """SELECT count(*) FROM search_entry_docsize AS entry WHERE id > 0
                AND NOT EXISTS (SELECT 1 FROM sessions_app_message WHERE id = entry.id)"""
            )
            return int(cursor.fetchone()[0])

    def begin_import(self, size: int) -> None:
        with connection.cursor() as cursor:
            cursor.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
            if size >= max(SMALLEST_BULK_BYTES, cursor.fetchone()[0] * BULK_SHARE):
                _note_words(json.dumps([BEHIND]))

    def end_import(self) -> None:
        if _are_words_behind():
            with transaction.atomic(), connection.cursor() as cursor:
                cursor.execute("DELETE FROM search_word")
                cursor.execute("SELECT term FROM search_vocabulary")
                _note_words(json.dumps([word for (word,) in cursor if is_identifier(word)]))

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

    def scrub(self) -> Iterator[None]:
        """FTS5 only marks an entry's words as deleted, until its segments are merged."""
        pages = -MERGED_PAGES  # a negative count begins a merge of all segments
        while _merge(pages):
            pages = MERGED_PAGES
            yield

    def words_containing(self, part: str, *, at_end: bool) -> list[str]:
        table, column = (
            ("search_vocabulary", "term") if _are_words_behind() else ("search_word", "word")
        )
        with connection.cursor() as cursor:
            cursor.execute(
                f"SELECT {column} FROM {table} WHERE {column} GLOB %s",
                [f"?*{part}" if at_end else f"?*{part}*"],
            )
            return [word for (word,) in cursor.fetchall() if is_identifier(word)]

    def phrase_keys(self, words: Sequence[str], *, is_prefix: bool) -> set[int]:
        return _keys([f'"{" ".join(words)}"{"*" * is_prefix}'])

    def word_keys(self, words: Sequence[str]) -> set[int]:
        # One OR of them all would look at every word for every entry.
        return _keys([f'"{word}"' for word in words])


def _merge(pages: int) -> bool:
    """Returns whether there was anything to merge."""
    with connection.cursor() as cursor:
        before = connection.connection.total_changes
        cursor.execute(
            "INSERT INTO search_entry (search_entry, rank) VALUES ('merge', %s)", [pages]
        )
        return bool(connection.connection.total_changes - before > 1)


def _are_words_behind() -> bool:
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1 FROM search_word WHERE word = %s", [BEHIND])
        return cursor.fetchone() is not None


def _note_words(as_json: str) -> None:
    with connection.cursor() as cursor:
        cursor.execute(
            "INSERT OR IGNORE INTO search_word SELECT value FROM json_each(%s)", [as_json]
        )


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
