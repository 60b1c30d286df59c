"""How each kind of fact is written. `earlier` reads these forms back."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable

from sessions_app.compaction.digest.failures import Failure
from sessions_app.compaction.digest.files import FileFact, touches
from sessions_app.compaction.digest.names import input_text
from sessions_app.compaction.digest.page import Line
from sessions_app.compaction.digest.prose import prose_lines, shorten, unbulleted
from sessions_app.compaction.digest.requests import Constraint, UserRequest
from sessions_app.compaction.digest.steps import Step
from sessions_app.compaction.digest.todos import Todo

ANSWERING = " (answering: "
REPLIED = "  - Agent: "


def root_line(root: str) -> str:
    return f"(Paths are under `{root}` unless they start elsewhere.)"


def left_out_line(count: int, noun: str) -> str:
    return f"({count} more {noun} left out for lack of room.)"


def constraint_lines(constraints: Iterable[Constraint]) -> list[Line]:
    """Rules before corrections; then the session's first few, which set its terms, and the newest."""
    ranked = sorted(
        enumerate(constraints), key=lambda item: (not item[1].is_firm, item[0] >= 5, -item[0])
    )
    return [(place, f"- {constraint.text}") for place, constraint in ranked]


def request_line(request: UserRequest, room: int, reply_room: int = 0) -> str:
    line = f"- {shorten(request.text, room)}"
    if request.question:
        line += f"{ANSWERING}{shorten(request.question, room)})"
    reply = " ".join(unbulleted(line) for line in prose_lines(request.reply) if line[0] not in "#|")
    if reply and reply_room:
        line += f"\n{REPLIED}{shorten(reply, reply_room)}"
    return line


def file_line(file: FileFact, root: str, symbols: Iterable[str] = ()) -> str:
    return f"- {file.change} `{file.path.removeprefix(root)}`: {', '.join(symbols)}".rstrip(": ")


def folder_lines(files: Iterable[FileFact], root: str) -> list[str]:
    """Files grouped by folder, in the order of each group's first file."""
    groups = defaultdict(list)
    for file in files:
        groups[file.change, posixpath.dirname(file.path.removeprefix(root))].append(file)
    return [
        f"- {change} in `{folder or '.'}/`: {', '.join(file.name for file in members)}"
        if len(members) > 1
        else file_line(members[0], root)
        for (change, folder), members in groups.items()
    ]


def failure_line(failure: Failure, root: str, room: int = 220) -> str:
    message = shorten(failure.message.replace(root, ""), room)
    return f"- {failure.outcome}: `{failure.subject.replace(root, '')}`: {message}"


def todo_line(todo: Todo) -> str:
    number = f"#{todo.id} " if todo.id else ""
    return f"- [{shorten(todo.status, 20)}] {number}{shorten(todo.text, 200)}"


def step_line(step: Step, root: str) -> str:
    paths = ", ".join(dict.fromkeys(path for path, _, _ in touches(step)))
    subject = shorten((step.command or paths or input_text(step.call)).replace(root, ""), 160)
    outcome = "declined by the user" if step.declined else "failed" if step.failed else ""
    outcome = outcome if step.result else "no result"
    return f"- {shorten(step.call.name, 60)} {subject}".rstrip() + (outcome and f" ({outcome})")
