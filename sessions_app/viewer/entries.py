"""Turns a window of rows into the lines and blocks of a transcript."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kramweb.core.text import TERMINAL_CODE, clip
from sessions_app import history, transcript
from sessions_app.models import Compaction, Message
from sessions_app.rendering.calls import Exchange
from sessions_app.rendering.markdown import render_markdown
from sessions_app.rendering.terminal import render_terminal
from sessions_app.transcript import Kind, Role, ToolCall
from sessions_app.viewer.forks import Fork, forks_in
from sessions_app.viewer.log import END, REACH, Log, View, Window

# The rest of a longer message is fetched when the reader asks for it.
SHOWN_CHARACTERS = {"prompt": 1500, "reply": 8000, "notice": 600}
_LABELS = {
    "prompt": "You",
    "reply": "Reply",
    "notice": "Notice",
    "thinking": "Thinking",
    "injected": "Injected",
    "system": "System prompt",
}
_ICONS = {"thinking": "thought", "injected": "info", "system": "settings"}
_TAG = re.compile(r"</?[a-z][\w -]*>|\*\*|^#+ ", re.MULTILINE)


@dataclass
class Entry:
    """One part of a message: its thinking, its text, or one call with its result."""

    kind: str  # "call", or one of `_LABELS`
    row: Message
    body: transcript.Message
    exchange: Exchange | None = None
    index: int = 0
    result_row: Message | None = None
    fork: Fork | None = None
    is_target: bool = False
    is_cleared: bool = False

    @property
    def position(self) -> int:
        return self.row.position

    @property
    def part(self) -> str:
        return self.kind if self.kind in ("call", "thinking") else "text"

    @property
    def id(self) -> str:
        return f"{self.position}-{self.part}-{self.index}"

    @property
    def version(self) -> str:
        """Changes when the message is rewritten or its result arrives."""
        return "-".join(f"{r.block_id}.{r.slot}" for r in (self.row, self.result_row) if r)

    @property
    def label(self) -> str:
        if self.exchange:
            return self.exchange.name
        return "Task" if self.kind == "prompt" and self.row.is_sidechain else _LABELS[self.kind]

    @property
    def icon(self) -> str:
        return self.exchange.icon if self.exchange else _ICONS[self.kind]

    @property
    def text(self) -> str:
        return self.body.thinking if self.kind == "thinking" else self.body.text

    @property
    def subject(self) -> str:
        if self.exchange:
            return self.exchange.subject
        opening = TERMINAL_CODE.sub("", self.text[:1000]).replace("`", "")
        return clip(_TAG.sub(" ", opening), 200)

    @property
    def tokens(self) -> int | None:
        """Of the rows that this entry stands for, where a row is not shared with another."""
        body = self.body
        is_alone = len(body.calls) + bool(body.text) + bool(body.thinking) <= 1
        rows = {row for row in (self.row if is_alone else None, self.result_row) if row}
        return sum(row.tokens for row in rows) if rows else None

    @property
    def is_clipped(self) -> bool:
        return len(self.text) > SHOWN_CHARACTERS[self.kind] or bool(self.body.artifact_id)

    def mentions(self, term: str) -> bool:
        said = str(self.exchange.call.arguments) if self.exchange else self.text
        return term.casefold() in said.casefold()

    def opening_html(self) -> str:
        opening = self.text[: SHOWN_CHARACTERS[self.kind]]
        return render_markdown(opening + "…" if self.is_clipped else opening)

    def html(self) -> str:
        return render_markdown(self.text)

    def plain_html(self) -> str:
        return render_terminal(self.text)


@dataclass
class Marker:
    position: int
    compaction: Compaction
    is_target: bool = False
    kind = "compaction"


def transcript_of(log: Log, window: Window) -> list[Entry | Marker]:
    rows = [*window.before, *window.rows, *window.after]
    shown = {row.pk for row in window.rows}
    entries = [entry for entry in entries_of(log, rows) if entry.row.pk in shown]
    if log.view is View.CONVERSATION:
        entries = [entry for entry in entries if entry.kind in ("prompt", "reply")]
    if log.view is View.CONTEXT:
        cleared = replacements_in(log, window.start)
        for entry in entries:
            entry.is_cleared = (entry.result_row or entry.row).key in cleared
    else:
        forks = forks_in(log, window)
        for entry in entries:
            entry.fork = forks.pop(entry.row.key, None)
    items: list[Entry | Marker] = [*_markers(log, window), *entries]
    return sorted(items, key=lambda item: item.position)


def entries_of(log: Log, rows: Sequence[Message]) -> list[Entry]:
    entries: list[Entry] = []
    waiting: dict[str, tuple[int, Entry]] = {}
    for place, (row, body) in enumerate(zip(rows, history.bodies(rows), strict=True)):
        called_at, call = waiting.pop(body.call_id, (0, None))
        if call and call.exchange and body.role is Role.TOOL and place - called_at <= REACH:
            call.exchange.result, call.result_row = body, row
            continue
        for entry in parts_of(row, body, log.session.project.path):
            entries.append(entry)
            if entry.exchange and entry.exchange.call.id and not entry.result_row:
                waiting[entry.exchange.call.id] = place, entry
    return entries


def parts_of(row: Message, body: transcript.Message, directory: str) -> Iterator[Entry]:
    if body.role is Role.TOOL:
        call = ToolCall(body.call_id, body.tool or "Result")
        yield Entry("call", row, body, Exchange(call, body, directory), result_row=row)
        return
    if body.thinking.strip():
        yield Entry("thinking", row, body)
    if body.text.strip() or body.images:
        yield Entry(_kind_of(body), row, body)
    for index, call in enumerate(body.calls):
        yield Entry("call", row, body, Exchange(call, directory=directory), index)


def _kind_of(body: transcript.Message) -> str:
    if body.kind is Kind.NOTICE:
        return "notice"
    if body.role is Role.SYSTEM:
        return "system"
    if body.kind is not Kind.PLAIN:
        return "injected"
    return "prompt" if body.role is Role.USER else "reply"


def replacements_in(log: Log, start: int) -> dict[str, str]:
    """What the model now sees in place of cleared messages from `start` on."""
    first = log.rows.filter(position__gte=start).exclude(role=Role.SYSTEM).first()
    later = log.compactions.filter(position__gte=first.position if first else start)
    return {k: v for held in later.values_list("replacements", flat=True) for k, v in held.items()}


def _markers(log: Log, window: Window) -> list[Marker]:
    end = END if window.end is None else window.end
    if log.view is not View.CONTEXT:
        inside = log.compactions.filter(position__gte=window.start, position__lt=end)
        return [Marker(compaction.position, compaction) for compaction in inside]
    # The model reads a summary before what was kept, not at the time when it was written.
    cover = log.compactions.filter(covers=True).last()
    if cover is None:
        return []
    kept = log.every_row.filter(key__in=[cover.tail_key, *cover.kept_keys]).first()
    position = kept.position if kept else cover.position
    return [Marker(position, cover)] if window.start <= position < end else []
