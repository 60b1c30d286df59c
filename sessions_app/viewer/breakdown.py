"""What fills the window now, or filled it at one request."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from django.db.models import Q

from sessions_app import history
from sessions_app.context.parts import LABELS, TOOL_RESULTS, by_kind, by_tool
from sessions_app.models import Compaction, Message, Step
from sessions_app.transcript import Role
from sessions_app.viewer.entries import Entry, entries_of
from sessions_app.viewer.log import REACH, Log

LARGEST_ITEMS = 5
NAMED_TOOLS = 4


class Share(NamedTuple):
    kind: str
    label: str
    tokens: int
    x: str
    width: str
    tools: list[tuple[str, int]]


class Item(NamedTuple):
    row: Message
    entry: Entry


@dataclass(frozen=True)
class Breakdown:
    total: int
    shares: list[Share]
    largest: list[Item]


def breakdown_of(log: Log, step: Step | None) -> Breakdown:
    parts = step.parts if step else log.session.context_parts
    total = sum(parts.values())
    shares, done = [], 0
    for kind, size in Counter(by_kind(parts)).most_common():
        tools = _tools(parts) if kind == TOOL_RESULTS else []
        x, width = f"{done / total:.2%}", f"{size / total:.2%}"
        shares.append(Share(kind, LABELS[kind], size, x, width, tools))
        done += size
    return Breakdown(total, shares, _largest(Log(log.session), step))


def _tools(parts: dict[str, int]) -> list[tuple[str, int]]:
    tools = [(name or "Unnamed tool", size) for name, size in by_tool(parts).items()]
    if len(tools) <= NAMED_TOOLS + 1:
        return tools
    others = tools[NAMED_TOOLS:]
    return [*tools[:NAMED_TOOLS], (f"{len(others)} others", sum(size for _, size in others))]


def _largest(log: Log, step: Step | None) -> list[Item]:
    rows = history.context_rows(log.session, step.position if step else None)
    sizes = list(rows.values_list("tokens", "position", "key"))
    cleared = _cleared_keys(log, step, min((position for _, position, _ in sizes), default=0))
    ranked = sorted((size for size in sizes if size[0] and size[2] not in cleared), reverse=True)
    positions = [position for _, position, _ in ranked[:LARGEST_ITEMS]]
    if not positions:
        return []
    # A result is named by its call, which is among the rows just before it.
    wanted = Q(position__in=positions) | (Q(role=Role.ASSISTANT) & ~Q(tool=""))
    span = [p - back for p in positions for back in range(REACH + 1)]
    items = {}
    for entry in entries_of(log, list(log.every_row.filter(wanted, position__in=span))):
        items.update({r.position: Item(r, entry) for r in (entry.row, entry.result_row) if r})
    return [items[position] for position in positions if position in items]


def _cleared_keys(log: Log, step: Step | None, start: int) -> set[str]:
    compactions = log.compactions.filter(position__gte=start).exclude(replacements={})
    if step:
        compactions = compactions.filter(
            position__lte=step.position, state=Compaction.State.APPLIED
        )
    return {key for held in compactions.values_list("replacements", flat=True) for key in held}
