"""Turns a window of rows into the lines and blocks of a transcript."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from core_app.text import TERMINAL_CODE, clip
from sessions_app.models import Compaction, MessageRow
from sessions_app.pages.session.forks import BranchSwitch, forks_in
from sessions_app.pages.session.log import END, RESULT_REACH, RowWindow, ViewedLog, ViewMode
from sessions_app.rules import transcript
from sessions_app.rules.context.pairing import CallMatcher
from sessions_app.rules.rendering.calls import Exchange
from sessions_app.rules.rendering.markdown import render_markdown
from sessions_app.rules.rendering.terminal import render_terminal
from sessions_app.rules.transcript import Kind, Role, ToolCall
from sessions_app.storage import history

# The rest of a longer message is fetched when the reader asks for it.
SHOWN_CHARACTERS = {"prompt": 1500, "reply": 8000, "notice": 600}
_SHORTEST_PREAMBLE = 3  # fewer lines are not worth a fold
_LABELS = {
    "prompt": "You",
    "reply": "Reply",
    "notice": "Notice",
    "thinking": "Thinking",
    "injected": "Injected",
    "system": "System prompt",
}
_ICONS = {"thinking": "thought", "injected": "info", "system": "settings"}
# Tags, bold marks and heading marks: noise in a one-line preview.
_MARKUP = re.compile(r"</?[a-z][\w -]*>|\*\*|^#+ ", re.MULTILINE)


@dataclass
class TranscriptEntry:
    """One section of a message: its thinking, its text, or one tool call with its result."""

    kind: str  # "call", or one of `_LABELS`
    row: MessageRow
    body: transcript.Message
    exchange: Exchange | None = None
    index: int = 0  # among the message's calls
    result_row: MessageRow | None = None
    fork: BranchSwitch | None = None
    is_target: bool = False  # the page opens here
    is_held: bool = False  # the open page has it in this version
    is_cleared: bool = False  # the model now sees a short note in its place
    is_in_preamble: bool = False

    @property
    def position(self) -> int:
        return self.row.position

    @property
    def section(self) -> str:
        return self.kind if self.kind in ("call", "thinking") else "text"

    @property
    def id(self) -> str:
        return f"{self.position}-{self.section}-{self.index}"

    @property
    def version(self) -> str:
        """Changes when the message is rewritten or its result arrives, goes or comes back."""
        places = "-".join(f"{r.block_id}.{r.slot}" for r in (self.row, self.result_row) if r)
        return f"{places}-cleared" if self.is_cleared else places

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
        """The one-line preview on a folded entry."""
        if self.exchange:
            return self.exchange.subject
        opening = TERMINAL_CODE.sub("", self.text[:1000]).replace("`", "")
        return clip(_MARKUP.sub(" ", opening).strip() or opening, 200)

    @property
    def tokens(self) -> int | None:
        """The size of this entry, or None if it is unknown.

        Sizes are stored by row, so a row that makes several entries counts for none of them.
        """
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
class CompactionMarker:
    """The line that shows a compaction in the transcript."""

    position: int
    compaction: Compaction
    is_target: bool = False
    kind = "compaction"


@dataclass
class Preamble:
    """The line that folds what the agent put before the first prompt."""

    entries: list[TranscriptEntry]
    position = 0
    is_target = False
    kind = "preamble"

    @property
    def tokens(self) -> int:
        return sum(entry.tokens or 0 for entry in self.entries)


TranscriptItem = TranscriptEntry | CompactionMarker | Preamble


def transcript_of(log: ViewedLog, window: RowWindow) -> list[TranscriptItem]:
    """The window's entries and compaction markers, in reading order."""
    # Pair calls with results across the margins too, then keep only the window's own entries.
    rows = [*window.before, *window.rows, *window.after]
    shown = {row.pk for row in window.rows}
    entries = [entry for entry in entries_of(log, rows) if entry.row.pk in shown]
    if log.view is ViewMode.CONVERSATION:
        entries = [
            entry
            for entry in entries
            if entry.kind in ("prompt", "reply")
            or (entry.result_row or entry.row).position == log.spotlight
            or entry.position == log.spotlight
        ]
    if log.view is ViewMode.CONTEXT:
        cleared = replacements_in(log, window.start)
        for entry in entries:
            entry.is_cleared = (entry.result_row or entry.row).key in cleared
    else:
        forks = forks_in(log, window)
        for entry in entries:  # popped, so that only a message's first entry shows the switch
            entry.fork = forks.pop(entry.row.key, None)
    items: list[TranscriptItem] = [*_markers(log, window), *entries]
    items.sort(key=lambda item: item.position)
    return items if window.start else _with_preamble(items)


def _with_preamble(items: list[TranscriptItem]) -> list[TranscriptItem]:
    opening = takewhile(lambda item: item.kind in ("system", "injected"), items)
    lines = [item for item in opening if isinstance(item, TranscriptEntry)]
    if len(lines) < _SHORTEST_PREAMBLE:
        return items
    for line in lines:
        line.is_in_preamble = True
    return [Preamble(lines), *items]


def entries_of(log: ViewedLog, rows: Sequence[MessageRow]) -> list[TranscriptEntry]:
    """Make entries of the rows, showing each tool result on the line of its call."""
    directory = log.session.folder.path
    entries: list[TranscriptEntry] = []
    lines: dict[tuple[int, int], TranscriptEntry] = {}  # of the calls, by their site
    matcher = CallMatcher()
    for row_number, (row, body) in enumerate(zip(rows, history.bodies(rows), strict=True)):
        site = matcher.feed(body)
        if site and row_number - site.message_index <= RESULT_REACH:
            line = lines[site.message_index, site.call_index]
            line.exchange, line.result_row = Exchange(site.call, body, directory), row
            continue
        for entry in split_message(row, body, directory):
            entries.append(entry)
            if entry.exchange:
                lines[row_number, entry.index] = entry
    return entries


def split_message(
    row: MessageRow, body: transcript.Message, directory: str
) -> Iterator[TranscriptEntry]:
    """Split one message into entries. A result that has no call in reach stands alone."""
    if body.role is Role.TOOL:
        call = ToolCall(body.call_id, body.tool or "Result")
        yield TranscriptEntry("call", row, body, Exchange(call, body, directory), result_row=row)
        return
    if body.thinking.strip():
        yield TranscriptEntry("thinking", row, body)
    if body.text.strip() or body.images:
        yield TranscriptEntry(_kind_of(body), row, body)
    for index, call in enumerate(body.calls):
        yield TranscriptEntry("call", row, body, Exchange(call, directory=directory), index)


def _kind_of(body: transcript.Message) -> str:
    if body.kind is Kind.NOTICE:
        return "notice"
    if body.role is Role.SYSTEM:
        return "system"
    if body.kind is not Kind.PLAIN:
        return "injected"
    return "prompt" if body.role is Role.USER else "reply"


def replacements_in(log: ViewedLog, start: int) -> dict[str, str]:
    """What the model now sees in place of cleared messages from `start` on, by message key."""
    if not log.is_current:
        return {}
    # A compaction clears only messages before it, so the earlier compactions need not be read.
    first = log.rows.filter(position__gte=start).exclude(role=Role.SYSTEM).first()
    start = first.position if first else start
    return history.replacements(log.session, start=start)


def _markers(log: ViewedLog, window: RowWindow) -> list[CompactionMarker]:
    end = END if window.end is None else window.end
    if log.view is not ViewMode.CONTEXT:
        inside = log.compactions.filter(position__gte=window.start, position__lt=end)
        return [CompactionMarker(compaction.position, compaction) for compaction in inside]
    # The model reads only the latest summary, and reads it before the messages that were kept.
    # So the marker goes there, not where the compaction happened.
    cover = log.compactions.filter(covers=True).last()
    if cover is None:
        return []
    position = history.summary_position(log.session)
    return [CompactionMarker(position, cover)] if window.start <= position < end else []
