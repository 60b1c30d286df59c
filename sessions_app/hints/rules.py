"""When a hint is due, and what it says. The per-tool hook loads this, so it imports little."""

import posixpath
import re
from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import Any

from msgspec import Struct

from kramweb.core.text import clip
from sessions_app.context.tools import Action, command_of, path_of

MOST_HINTS = 3
LINE_CHARACTERS = 220
NOTE_CHARACTERS = 92
NAME_CHARACTERS = 48
TAG_CHARACTERS = 48
SUBJECT_CHARACTERS = 70
TASKS_NAMED = 2
FIXED = "fixed:"

_CHANGE_OF_FOLDER = re.compile(r"""\s*cd\s+(?:"[^"]*"|'[^']*'|[^\s;&]+)\s*(?:&&|;)\s*""")


class NoteKind(StrEnum):
    PREFERENCE = "preference"
    FACT = "fact"
    DECISION = "decision"
    PROCEDURE = "procedure"
    ERROR = "error"


class HintKind(StrEnum):
    ERROR = "error"
    FOCUS = "focus"
    GOAL = "goal"


class Note(Struct, kw_only=True):
    id: int | str = ""
    kind: NoteKind
    text: str
    tags: list[str] = []
    file_path: str = ""


class Task(Struct):
    id: str
    name: str


class Hint(Struct):
    kind: HintKind
    line: str


# Gives the active notes, newest first, or at least those with this tag or this file.
FindNotes = Callable[[str, str], Sequence[Note]]


def without_cd(command: str) -> str:
    """Agents open most commands with `cd FOLDER &&`, which would give them all one tag."""
    prefix = _CHANGE_OF_FOLDER.match(command)
    return command[prefix.end() :] if prefix else command


def command_tag(command: str) -> str:
    return "cmd:" + "_".join(without_cd(command).split(maxsplit=2)[:2])[:TAG_CHARACTERS]


def folder_tag(folder: str) -> str:
    return f"dir:{posixpath.normpath(folder)}"


def project_path(path: str, project: str) -> str:
    """A file's path from the project's folder, if it lies there."""
    path = posixpath.normpath(path.replace("\\", "/"))
    return path.removeprefix(project.replace("\\", "/").rstrip("/") + "/") if project else path


class Hinter(Struct):
    """What one session has done, and has been told."""

    project: str = ""
    given: list[Hint] = []
    failures: dict[str, int] = {}
    last_edited: str = ""
    focused: set[str] = set()

    def after_tool(
        self, action: Action | None, arguments: Any, failed: bool, find: FindNotes
    ) -> Hint | None:
        if len(self.given) >= MOST_HINTS:
            return None
        if action is Action.RUN and failed and (command := command_of(arguments)).strip():
            return self._after_failure(command, find)
        if action is Action.EDIT and not failed and (path := path_of(arguments)):
            return self._after_edit(project_path(path, self.project), find)
        return None

    def after_goal(self, active: Sequence[Task]) -> Hint | None:
        """The agent has finished or is blocked, with these tasks still open."""
        if not active or any(hint.kind is HintKind.GOAL for hint in self.given):
            return None
        named = [f"{task.id} {clip(task.name, NAME_CHARACTERS)}" for task in active[:TASKS_NAMED]]
        more = f" +{len(active) - TASKS_NAMED}" if len(active) > TASKS_NAMED else ""
        return self._give(HintKind.GOAL, f"Tasks still open: {'; '.join(named)}{more}")

    def _after_failure(self, command: str, find: FindNotes) -> Hint | None:
        tag = command_tag(command)
        self.failures[tag] = self.failures.get(tag, 0) + 1
        if self.failures[tag] != 2:
            return None
        notes = [note for note in find(tag, "") if tag in note.tags]
        fixes = [n for n in notes if n.kind is NoteKind.PROCEDURE and n.text.startswith(FIXED)]
        errors = [note for note in notes if note.kind is NoteKind.ERROR]
        subject = clip(" ".join(without_cd(command).split()[:2]), SUBJECT_CHARACTERS)
        return self._cite(HintKind.ERROR, f"`{subject}` failed twice. Earlier", fixes or errors)

    def _after_edit(self, path: str, find: FindNotes) -> Hint | None:
        is_repeated, self.last_edited = path == self.last_edited, path
        if not is_repeated or path in self.focused:
            return None
        self.focused.add(path)
        tag = folder_tag(posixpath.dirname(path))
        notes = [note for note in find(tag, path) if note.file_path == path or tag in note.tags]
        preferences = [note for note in notes if note.kind is NoteKind.PREFERENCE]
        others = [note for note in notes if note.kind is not NoteKind.ERROR]
        subject = path if len(path) <= SUBJECT_CHARACTERS else "…" + path[-SUBJECT_CHARACTERS:]
        return self._cite(HintKind.FOCUS, f"About {subject}", preferences or others)

    def _cite(self, kind: HintKind, subject: str, notes: Sequence[Note]) -> Hint | None:
        if not notes:
            return None
        note = notes[0]
        return self._give(kind, f"{subject}: {clip(note.text, NOTE_CHARACTERS)} (note {note.id})")

    def _give(self, kind: HintKind, line: str) -> Hint | None:
        hint = Hint(kind, clip(f"[kramweb] {line}", LINE_CHARACTERS))
        if len(self.given) >= MOST_HINTS or hint in self.given:
            return None
        self.given.append(hint)
        return hint
