"""Reads a session's listings, and finds the requests that carried each."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from core_app import bulk
from core_app.text import column_text
from ledger_app.rules.carrying import Load
from ledger_app.rules.timeline import LedgerRequest
from live_app.models import Connection
from live_app.rules.protocol import Breakdown
from sessions_app.models import Compaction, ItemUse, Listing, MessageRow, Session, Step
from sessions_app.rules.carried.items import LONGEST_NAME, server_key
from sessions_app.rules.carried.packing import Contents, unpack_listing
from sessions_app.rules.context.branches import left_ranges
from sessions_app.rules.context.meter import TYPICAL_RATIO
from sessions_app.rules.context.parts import unpack_parts
from sessions_app.rules.listed import Item, ItemKind
from sessions_app.storage import history


class _Listing(NamedTuple):
    position: int
    key: str
    slot: str
    contents: Contents


class _Holder(NamedTuple):
    """The message that holds a listing."""

    position: int
    tokens: int
    is_sent: bool  # a model would see it, if nothing were compacted or rewound


@dataclass
class ListedRows:
    """What the tables hold on one session's listings."""

    folder: str = ""
    listings: list[_Listing] = field(default_factory=list)
    holders: dict[str, _Holder] = field(default_factory=dict)  # by key
    cuts: list[int] = field(default_factory=list)  # the positions of its summaries, rising
    branches: list[tuple[int, int]] = field(default_factory=list)  # as `left_ranges` takes them
    uses: list[tuple[int, str, str]] = field(default_factory=list)  # position, kind and name
    breakdown: Breakdown | None = None
    first_parts: dict[str, int] = field(default_factory=dict)  # of its first request


def read_listed(sessions: Sequence[Session]) -> dict[int, ListedRows]:
    """By session id, in the same few queries however many they are."""
    found: dict[int, ListedRows] = defaultdict(ListedRows)
    by_uid = {session.uid: session.pk for session in sessions}
    ids = bulk.listed(by_uid.values())
    unpack = cache(unpack_listing)  # most sessions list the same things
    listings = Listing.objects.filter(session__in=ids).order_by("pk")
    for pk, position, key, slot, packed in listings.values_list(
        "session", "position", "key", "slot", "packed"
    ):
        found[pk].listings.append(_Listing(position, key, slot, unpack(bytes(packed))))
    _add_log_rows(found)
    for connection in Connection.objects.filter(session__in=bulk.listed(by_uid)):
        found[by_uid[connection.session_id]].breakdown = connection.breakdown
    with_items = bulk.listed(found)
    for pk, path in Session.objects.filter(pk__in=with_items).values_list("pk", "folder__path"):
        found[pk].folder = path.rstrip("/\\")
    first_steps = Step.objects.filter(session__in=with_items, number=0)
    for pk, parts in first_steps.values_list("session", "packed_parts"):
        found[pk].first_parts = unpack_parts(parts)
    uses = ItemUse.objects.filter(session__in=ids)
    for pk, position, kind, name in uses.values_list("session", "position", "kind", "name"):
        found[pk].uses.append((position, kind, name))
    return found


def _add_log_rows(found: dict[int, ListedRows]) -> None:
    """Add the messages that hold the listings, and what may have taken those out of the context."""
    log = MessageRow.objects.current_of(found)
    listed = {(pk, listing.key) for pk, rows in found.items() for listing in rows.listings}
    holders = log.filter(key__in=bulk.listed({key for _, key in listed}))
    for pk, key, position, tokens, is_sent in holders.annotate(is_sent=history.IS_SENT).values_list(
        "session", "key", "position", "tokens", "is_sent"
    ):
        if (pk, key) in listed:
            found[pk].holders[key] = _Holder(position, tokens, is_sent)
    branches = log.filter(follows__isnull=False)
    for pk, position, follows in branches.values_list("session", "position", "follows"):
        found[pk].branches.append((position, follows or 0))
    applied = Compaction.objects.filter(
        session__in=bulk.listed(found), state=Compaction.State.APPLIED, covers=True
    )
    for pk, position in applied.order_by("position").values_list("session", "position"):
        found[pk].cuts.append(position)


class SessionLoads:
    def __init__(
        self, session: Session, requests: Sequence[LedgerRequest], rows: ListedRows
    ) -> None:
        self._session, self._rows, self.breakdown = session, rows, rows.breakdown
        self._positions = [request.position for request in requests]
        self.shows: set[ItemKind] = set()
        self.logged = list(self._logged())
        reported = self._not_in_log(self.breakdown) if self.breakdown else []
        self.all = [*self.logged, Load(reported, list(range(len(requests))), is_in_system=True)]

    def _logged(self) -> Iterator[Load]:
        listings, holders, cuts = self._rows.listings, self._rows.holders, self._rows.cuts
        carriers = self._carriers() if holders else {}
        replaced_at: dict[str, int] = {}
        loads = []
        for listing in reversed(listings):
            contents, start = listing.contents, listing.position
            self.shows.update(contents.shows)
            scale = TYPICAL_RATIO
            if listing.key:
                indexes = carriers.pop(listing.key, [])  # a message that is logged again is one
                if indexes and contents.whole:
                    scale = holders[listing.key].tokens / contents.whole
            elif listing.slot:
                indexes = self._between(start, replaced_at.get(listing.slot))
                replaced_at[listing.slot] = start
            else:
                indexes = self._between(start, next((cut for cut in cuts if cut > start), None))
            items = [self._sized(item, scale) for item in contents.items]
            # Codex lists its tools in the history, but as no message.
            is_tools = not listing.key and all(item.is_tools for item in items)
            loads.append(Load(items, indexes, bool(listing.slot) or is_tools, listing.key))
        yield from reversed(loads)

    def _between(self, start: int, end: int | None) -> list[int]:
        stop = len(self._positions) if end is None else bisect_left(self._positions, end)
        return list(range(bisect_left(self._positions, start), stop))

    def _carriers(self) -> dict[str, list[int]]:
        """Between two compactions or rewinds, a message that has come stays in the context."""
        changes = [*self._rows.cuts, *(start + 1 for start, _ in self._rows.branches)]
        edges = {0, len(self._positions), *(bisect_left(self._positions, p) for p in changes)}
        carriers: dict[str, list[int]] = {}
        for first, stop in pairwise(sorted(edges)):
            for key, at in self._in_context(self._positions[stop - 1]).items():
                start = max(first, bisect_left(self._positions, at + 1))
                carriers.setdefault(key, []).extend(range(start, stop))
        return carriers

    def _in_context(self, position: int) -> dict[str, int]:
        """The keys and positions of the holders that the request at this position carried."""
        left = left_ranges(self._rows.branches, position - 1)
        on_branch = {
            key: at
            for key, (at, _, is_sent) in self._rows.holders.items()
            if is_sent and at < position and not any(first <= at <= last for first, last in left)
        }
        if not on_branch or all(cut > position for cut in self._rows.cuts):
            return on_branch
        seen = history.still_in_context(self._session, position, on_branch.values())
        return {key: at for key, at in on_branch.items() if at in seen}

    def _sized(self, item: Item, scale: float) -> Item:
        """A project's file has one name in all of its worktrees."""
        name, folder = item.name, self._rows.folder
        if item.kind is ItemKind.FILE and folder and name.startswith((f"{folder}/", f"{folder}\\")):
            name = f"./{name[len(folder) + 1 :]}"
        return replace(item, name=name, tokens=max(round(item.tokens * scale), 1))

    def _not_in_log(self, breakdown: Breakdown) -> list[Item]:
        """What only the agent's own count names. The log knows better since when it was sent."""
        known = {part for load in self.logged for part in load.parts}
        tools = (
            Item(ItemKind.SERVER, server_key(tool.source), tool.tokens, tool.source, is_tools=True)
            for tool in breakdown.mcp_tools
        )
        files = (Item(ItemKind.FILE, f.name, f.tokens, f.name) for f in breakdown.memory_files)
        # It also counts skills that the list had no room for.
        unlisted = [] if ItemKind.SKILL in self.shows else breakdown.skills
        skills = (Item(ItemKind.SKILL, s.name, s.tokens, s.source) for s in unlisted)
        items = (self._sized(_storable(item), 1) for item in (*tools, *files, *skills))
        return [i for i in items if i.name and (i.kind, i.name, i.is_tools) not in known]


def _storable(item: Item) -> Item:
    name, source = (column_text(text, LONGEST_NAME) for text in (item.name, item.source))
    return replace(item, name=name, source=source, tokens=min(max(item.tokens, 0), 10**7))
