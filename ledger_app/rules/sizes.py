"""How much each compaction took out of the context."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from ledger_app.rules.log import Call, Cut, Log


class Removal(Struct, frozen=True):
    cut: Cut
    index: int  # of the first call that ran on the smaller context
    before: int | None
    after: int | None
    is_billed: bool = False  # `after` is that call's bill, not an estimate

    @property
    def tokens(self) -> int:
        """An unknown size earns nothing."""
        if self.before is None or self.after is None:
            return 0
        return max(self.before - self.after, 0)


def size_before(cut: Cut, previous: Call | None) -> int | None:
    """The recorded size, which includes what arrived after the last bill; else that bill."""
    if cut.tokens_before or previous is None:
        return cut.tokens_before
    return previous.usage.context + previous.usage.output


def removals(log: Log) -> list[Removal]:
    """The compactions that some call has used, oldest first."""
    groups: dict[int, list[Cut]] = defaultdict(list)
    for cut in log.cuts:
        index = cut.first_call(log.calls)
        if cut.applies and index < len(log.calls) and cut.stands_for(log.calls[index]):
            groups[index].append(cut)
    return [removal for index in sorted(groups) for removal in _measure(log, index, groups[index])]


def _measure(log: Log, index: int, cuts: Sequence[Cut]) -> Iterator[Removal]:
    """Cuts between the same two calls share one drop in the bill."""
    billed = log.calls[index].usage.context
    size = size_before(cuts[0], log.before(index))
    for cut in cuts:
        is_last = cut is cuts[-1]
        if is_last and not _is_best_as_recorded(cut):
            yield Removal(cut, index, size, billed, is_billed=True)
        elif size is None or cut.tokens_before is None or cut.tokens_after is None:
            yield Removal(cut, index, size, None)
        else:
            after = max(size - max(cut.tokens_before - cut.tokens_after, 0), 0)
            yield Removal(cut, index, size, after)
            size = after


def _is_best_as_recorded(cut: Cut) -> bool:
    """The next bill also holds new messages, which can dwarf a small or an old cut."""
    is_recorded = cut.tokens_before is not None and cut.tokens_after is not None
    return is_recorded and (cut.is_outgrown or not cut.covers)
