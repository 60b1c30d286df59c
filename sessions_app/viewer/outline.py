"""A page of a session's turns, with the compactions between them."""

from dataclasses import dataclass
from typing import NamedTuple

from sessions_app.models import Compaction, Message
from sessions_app.viewer.log import END, Log, read_window

PAGE_TURNS = 40


class Item(NamedTuple):
    position: int
    compaction: Compaction | None = None
    turn: Message | None = None
    number: int = 0


@dataclass(frozen=True)
class Outline:
    items: list[Item]
    start: int
    end: int | None


def outline_of(log: Log, anchor: int, *, back: int = 0, ahead: int = 0) -> Outline:
    turns = log.branch_rows.filter(prompt__gt="")
    window = read_window(turns.only("position", "key", "prompt"), anchor, back, ahead, 1)
    skipped = turns.filter(position__lt=window.start).count() if window.start else 0
    end = END if window.end is None else window.end
    compactions = log.compactions.filter(position__gte=window.start, position__lt=end)
    items = [Item(compaction.position, compaction) for compaction in compactions]
    items += (Item(row.position, None, row, n) for n, row in enumerate(window.rows, skipped + 1))
    return Outline(sorted(items, key=lambda item: item.position), window.start, window.end)
