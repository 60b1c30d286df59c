"""How much each compaction took out of the context.

Savings rest on bills where they can. A compaction's recorded `tokens_after` is our estimate or the
agent's claim, which may leave out the system prompt, so the next bill normally takes its place.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from ledger_app.rules.timeline import LedgerCompaction, LedgerRequest, Timeline
from sessions_app.rules.context.pins import tokens_back


class Removal(Struct, frozen=True):
    compaction: LedgerCompaction
    index: int  # of the first request that ran on the smaller context
    before: int | None
    after: int | None
    is_billed: bool = False  # `after` is that request's bill, not an estimate
    back_in_bill: int = 0  # what pins had brought back by the time of the bill that measured it

    @property
    def tokens(self) -> int:
        """0 if either size is unknown, so that no saving is claimed."""
        if self.before is None or self.after is None:
            return 0
        difference = self.before - self.after
        return difference if self.compaction.is_gap else max(difference, 0)

    @property
    def may_come_back(self) -> bool:
        """An undo, a rewind or a pin ends it, or a part of it, at some time."""
        one = self.compaction
        return bool(one.undone_at or one.rewound_at is not None or one.pins)

    def back_at(self, at: datetime) -> int:
        """How many of its tokens pins had brought back by that time."""
        pins = self.compaction.pins
        return tokens_back(pins, at) - self.back_in_bill if pins else 0


def size_before(compaction: LedgerCompaction, previous: LedgerRequest | None) -> int | None:
    """The recorded size is best, as it includes what arrived after the last bill."""
    if compaction.tokens_before or previous is None:
        return compaction.tokens_before
    return previous.usage.context + previous.usage.output


def removals(timeline: Timeline) -> list[Removal]:
    """The compactions that some request has used, oldest first."""
    groups: dict[int, list[LedgerCompaction]] = defaultdict(list)
    for compaction in timeline.compactions:
        index = compaction.first_request_index(timeline.requests)
        if (
            compaction.applies
            and index < len(timeline.requests)
            and compaction.is_in_effect_for(timeline.requests[index])
        ):
            groups[index].append(compaction)
    return [
        removal for index in sorted(groups) for removal in _measure(timeline, index, groups[index])
    ]


def handed_on(timeline: Timeline, at: datetime) -> list[LedgerCompaction]:
    """The compactions that shaped the context which another session took over at that time.

    One that no request has used keeps the sizes that it recorded.
    """
    measured = {removal.compaction.uid: removal for removal in removals(timeline)}
    standing = []
    for compaction in timeline.compactions:
        is_undone = compaction.undone_at is not None and compaction.undone_at <= at
        has_ended = is_undone or compaction.rewound_at is not None
        if compaction.applies and compaction.at <= at and not has_ended:
            recorded = Removal(compaction, -1, compaction.tokens_before, compaction.tokens_after)
            removal = measured.get(compaction.uid, recorded)
            after = None if removal.after is None else removal.after + removal.back_at(at)
            sizes = {"tokens_before": removal.before, "tokens_after": after}
            standing.append(replace(compaction, **sizes, pins=(), undone_at=None))
    return standing


def inherited_removals(timeline: Timeline) -> list[Removal]:
    """They come before every request, so none rewrites the cache for them."""
    return [Removal(one, -1, one.tokens_before, one.tokens_after) for one in timeline.inherited]


def _measure(
    timeline: Timeline, index: int, compactions: Sequence[LedgerCompaction]
) -> Iterator[Removal]:
    """Share one drop in the bill among the compactions between the same two requests.

    Each gets the drop that it recorded, and the last one gets what remains.
    """
    request, is_billed = timeline.requests[index], not _prefers_recorded_size(compactions[-1])
    size = size_before(compactions[0], timeline.before(index))
    for compaction in compactions:
        back = tokens_back(compaction.pins, request.at) if is_billed else 0
        if is_billed and compaction is compactions[-1]:
            billed = request.usage.context
            yield Removal(compaction, index, size, billed, is_billed=True, back_in_bill=back)
        elif size is None or compaction.tokens_before is None or compaction.tokens_after is None:
            yield Removal(compaction, index, size, None)
        else:
            after = max(size - max(compaction.tokens_before - compaction.tokens_after, 0), 0)
            yield Removal(compaction, index, size, after, back_in_bill=back)
            size = after


def _prefers_recorded_size(compaction: LedgerCompaction) -> bool:
    """Whether the next bill would mislead, because it also holds new messages.

    These can dwarf what clearing some output removed, and there are many after a late resume.
    """
    is_recorded = compaction.tokens_before is not None and compaction.tokens_after is not None
    return is_recorded and (compaction.is_resumed_late or not compaction.covers)
