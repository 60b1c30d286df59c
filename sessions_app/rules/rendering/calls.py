"""How pages and exports show a tool call and its result."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec

from core_app.text import clip
from sessions_app.rules.rendering.code import highlight, highlight_lines, language_of
from sessions_app.rules.rendering.diffs import ShownDiff
from sessions_app.rules.rendering.markdown import render_markdown
from sessions_app.rules.rendering.terminal import render_terminal
from sessions_app.rules.status.calls import plan_of, questions_of
from sessions_app.rules.status.states import Question
from sessions_app.rules.status.wording import heading_of
from sessions_app.rules.tools import (
    PROSE_ARGUMENTS,
    Action,
    action_of,
    command_of,
    path_of,
    shell_language,
    subject_of,
)
from sessions_app.rules.transcript import Message, Role, ToolCall
from sessions_app.rules.work.diffs import ADDED, REMOVED, diffs_of
from sessions_app.rules.work.todos import Todo, find_todos

SUBJECT_CHARACTERS = 200

_SUBAGENT_TOOLS = ("task", "agent", "spawn_agent")
_ICONS = {Action.READ: "file", Action.EDIT: "edit", Action.RUN: "terminal"}
_LINE_NUMBER = re.compile(r" *([0-9]{1,9})(?:→|\t)")


@dataclass
class Exchange:
    """A call with its result, if any. Paths are shown relative to the session's `directory`."""

    call: ToolCall
    result: Message | None = None
    directory: str = ""

    @property
    def name(self) -> str:
        return self.call.name.removeprefix("mcp__").replace("__", " · ") or "Tool"

    @property
    def icon(self) -> str:
        if self.is_delegation:
            return "subagent"
        if self.questions:
            return "message"
        if self.todos:
            return "list"
        if "pattern" in self._fields or "query" in self._fields:
            return "search"
        action = Action.EDIT if self.diffs else action_of(self.call.name)
        return _ICONS[action] if action else "tool"

    @property
    def is_delegation(self) -> bool:
        has_subagent = self.result is not None and bool(self.result.subagent_id)
        return has_subagent or self.call.name.lower() in _SUBAGENT_TOOLS

    @cached_property
    def diffs(self) -> list[ShownDiff]:
        return list(map(ShownDiff, diffs_of(self.call)))

    @property
    def added(self) -> int:
        return sum(diff.count(ADDED) for diff in self.diffs)

    @property
    def removed(self) -> int:
        return sum(diff.count(REMOVED) for diff in self.diffs)

    @cached_property
    def todos(self) -> list[Todo]:
        return find_todos([Message(key="", role=Role.ASSISTANT, calls=[self.call])])

    @cached_property
    def questions(self) -> tuple[Question, ...]:
        return questions_of(self.call)

    @property
    def todos_done(self) -> int:
        return sum(not todo.is_open for todo in self.todos)

    @property
    def command(self) -> str:
        return command_of(self.call.arguments) if action_of(self.call.name) is Action.RUN else ""

    @property
    def failure(self) -> str:
        if self.result and self.result.exit_code:
            return f"exit {self.result.exit_code}"
        return "failed" if self.result and self.result.is_error else ""

    @property
    def subject(self) -> str:
        """What the call is about, on one line."""
        subject = self._subject()
        for separator in "/\\" if len(self.directory) > 1 else "":
            subject = subject.replace(self.directory + separator, "")
        return clip(subject, SUBJECT_CHARACTERS)

    def _subject(self) -> str:
        if self.questions:
            return self.questions[0].text
        if plan := plan_of(self.call):
            return heading_of(plan)
        if self.diffs:
            return ", ".join(diff.path for diff in self.diffs)
        if self.todos:
            doing = (todo for todo in self.todos if todo.status == "in_progress")
            waiting = (todo for todo in self.todos if todo.is_open)
            return next(doing, next(waiting, self.todos[-1])).text
        if self.call.arguments is None and self.result:
            return f"→ {self.result.text[:1000]}"
        pairs = (f"{name}: {_as_text(v)}" for name, v in self._fields.items() if v != "")
        return subject_of(self.call) or ", ".join(pairs)

    @property
    def _fields(self) -> dict[str, Any]:
        return self.call.arguments if isinstance(self.call.arguments, dict) else {}

    def command_html(self) -> str:
        is_script = isinstance(self.call.arguments, str) and "await " in self.command
        return highlight(self.command, "js" if is_script else shell_language(self.call.name))

    def arguments_html(self) -> list[tuple[str, str]]:
        """Each argument that no diff, list or command shows already."""
        if self.diffs or self.todos or self.call.arguments is None:
            return []
        if not isinstance(self.call.arguments, dict):
            return [] if self.command else [("input", _value_html("", self.call.arguments))]
        shown = ("command", "cmd") if self.command else ()
        fields = self._fields.items()
        return [(name, _value_html(name, value)) for name, value in fields if name not in shown]

    def output_html(self) -> str:
        text = self.result.text.strip("\n") if self.result else ""
        if self.is_delegation and not text.startswith("{"):
            return f'<div class="prose">{render_markdown(text)}</div>'
        path = path_of(self._fields)
        if path and "read" in self.call.name.lower() and not self.failure:
            return f"<pre>{_file_html(text, path)}</pre>"
        return f"<pre>{render_terminal(text)}</pre>"


def _as_text(value: Any, indent: int = 0) -> str:
    if isinstance(value, str):
        return value
    return msgspec.json.format(msgspec.json.encode(value), indent=indent).decode()


def _value_html(name: str, value: Any) -> str:
    if isinstance(value, str) and name in PROSE_ARGUMENTS:
        return f'<div class="prose">{render_markdown(value)}</div>'
    return f"<pre>{highlight(_as_text(value, 2), '' if isinstance(value, str) else 'json')}</pre>"


def _file_html(text: str, path: str) -> str:
    """A file as a read tool gave it, with the tool's line numbers set apart."""
    lines = text.split("\n")
    numbers = [_LINE_NUMBER.match(line) for line in lines]
    if not numbers[0]:
        return highlight(text, language_of(path))
    code = [line[n.end() :] if n else line for line, n in zip(lines, numbers, strict=True)]
    return "".join(
        f'<span class="numbered" data-line="{number[1] if number else ""}">{html}\n</span>'
        for number, html in zip(numbers, highlight_lines(code, language_of(path)), strict=True)
    )
