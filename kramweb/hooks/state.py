"""What the hooks remember of one session between their runs."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from msgspec import Struct, field

from kramweb.hooks.events import Event
from kramweb.hooks.triage import state_stem
from sessions_app.hints.rules import Hinter, Task
from sessions_app.transcript import ToolCall

KEPT_SECONDS = 14 * 24 * 3600


class Text(Struct):
    """Something to tell the agent."""

    text: str
    kind: str = ""  # of a hint
    replaced_tokens: int = 0


class Addition(Struct):
    """Something that it was told, for the ledger."""

    tokens: int
    kind: str = ""
    replaced_tokens: int = 0
    id: str = field(default_factory=lambda: os.urandom(8).hex())
    at: datetime = field(default_factory=lambda: datetime.now(UTC))


class State(Struct):
    waiting: list[Text] = []  # for the next event that can add to the context
    unbooked: list[Addition] = []

    is_manual_compaction: bool = False
    restored: str = ""  # given back since the newest compaction began

    has_asked_for_notes: bool = False
    hinter: Hinter = field(default_factory=Hinter)
    todo_calls: list[ToolCall] = []  # each with the number of the task that it made as its id
    open_tasks: list[Task] = []


@contextmanager
def remembered(home: Path, event: Event, seconds: float) -> Iterator[State]:
    """Hooks of parallel tool calls take turns here. SQLite is the lock that loads fastest."""
    path = Path(f"{state_stem(str(home), event.session_id, event.agent_id)}.db")
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _forget_old(path.parent)
    with closing(sqlite3.connect(path, timeout=seconds, isolation_level=None)) as database:
        try:
            database.executescript(
                "PRAGMA synchronous = OFF; PRAGMA secure_delete = ON; BEGIN IMMEDIATE;"
                "CREATE TABLE IF NOT EXISTS state (data)"
            )
        except sqlite3.DatabaseError as error:
            if not isinstance(error, sqlite3.OperationalError):  # damaged, not merely busy
                database.close()
                path.unlink()
            raise
        state = State()
        for (data,) in database.execute("SELECT data FROM state").fetchall():
            with suppress(msgspec.DecodeError):  # written by another version
                state = msgspec.json.decode(data, type=State)
        try:
            yield state
        finally:
            database.execute(
                "REPLACE INTO state (rowid, data) VALUES (1, ?)", [msgspec.json.encode(state)]
            )
            due = path.with_suffix(".due")  # all that the next run has to look at
            if state.waiting or state.unbooked:
                due.touch()
            else:
                due.unlink(missing_ok=True)
            database.execute("COMMIT")


def _forget_old(folder: Path) -> None:
    for path in folder.iterdir():
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > KEPT_SECONDS:
                path.unlink()
