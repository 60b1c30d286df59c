"""Where a session's money went that it need not have. Findings overlap, so they are not summed."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from enum import StrEnum
from functools import cached_property
from itertools import compress, count, groupby, pairwise, starmap
from operator import itemgetter

from msgspec import Struct

from artifacts_app.rules.previews import FRESH_PREVIEW_BYTES
from ledger_app.rules.sizes import removals
from ledger_app.rules.timeline import LedgerRequest, Timeline, had_expired, missed_cache, uncached
from sessions_app.rules.context.characters import text_tokens
from sessions_app.rules.context.meter import TYPICAL_RATIO
from sessions_app.rules.context.tiers import Tiers
from sessions_app.rules.prices import PICO, Price

LARGE_OUTPUT_TOKENS = 4_096
# What would have been billed in a large output's place, had `kramweb run` or a policy kept it out.
PREVIEW_TOKENS = round(text_tokens("x" * FRESH_PREVIEW_BYTES) * TYPICAL_RATIO)
SMALLEST_COST = PICO // 100
# Large output and a full window are normal for a few requests, and waste only when they last.
FEWEST_REQUESTS_CARRIED = 5
FEWEST_REQUESTS_PAST_SOFT = 10


class WasteKind(StrEnum):
    PAUSE = "pause"
    MODEL_SWITCH = "model_switch"
    LARGE_OUTPUT = "large_output"
    REPEATED_READ = "repeated_read"
    PAST_SOFT_TIER = "past_soft_tier"


class ToolOutput(Struct, frozen=True):
    """A tool's result."""

    position: int
    tokens: int
    tool: str = ""
    content: Hashable = None  # equal for equal text; only known for reads
    cleared_by: str = ""  # the uid of the compaction that blanked it


class WasteFound(Struct, frozen=True):
    """One finding, before it is stored as a `models.Finding`."""

    kind: WasteKind
    position: int  # of the message to show
    paid: list[tuple[LedgerRequest, int]]  # what it added to each request, in picodollars
    tokens: int
    requests: int = 1
    seconds: int = 0  # of the pause
    subject: str = ""  # the tool, or the new model
    first_position: int | None = None  # of the same text, read earlier

    @property
    def pico(self) -> int:
        return sum(map(itemgetter(1), self.paid))


def find_waste(
    timeline: Timeline, outputs: Sequence[ToolOutput], prices: Sequence[Price | None]
) -> list[WasteFound]:
    """Findings worth a cent or more, the dearest first. `prices` has one for each request."""
    finder = _WasteFinder(timeline, prices)
    found = [*finder.cold_caches(), *finder.carried_outputs(outputs), *finder.full_windows()]
    return sorted((one for one in found if one.pico >= SMALLEST_COST), key=lambda one: -one.pico)


class _WasteFinder:
    """Every index here is into the timeline's requests."""

    def __init__(self, timeline: Timeline, prices: Sequence[Price | None]) -> None:
        self.timeline, self.requests = timeline, timeline.requests
        self.prices = [
            price if request.is_paid_here else None
            for request, price in zip(self.requests, prices, strict=True)
        ]
        removed = removals(timeline)
        self.index_after = {removal.compaction.uid: removal.index for removal in removed}
        # The requests from which on the earlier tool output is gone.
        summarized = {removal.index for removal in removed if removal.compaction.covers}
        pairs = list(pairwise([timeline.earlier, *self.requests]))
        shrunk = compress(count(), starmap(has_shrunk, pairs))
        self.fresh_starts = sorted(summarized.union(shrunk))
        self.misses = set(compress(count(), starmap(missed_cache, pairs)))

    # Most sessions have nothing to find, so these two wait until there is something.
    @cached_property
    def carry_rates(self) -> list[int]:
        return [self._carry_rate(index) for index in range(len(self.requests))]

    @cached_property
    def unclaimed(self) -> dict[WasteKind, list[int]]:
        costs = [
            request.cost(price) if price else 0
            for request, price in zip(self.requests, self.prices, strict=True)
        ]
        return defaultdict(costs.copy)

    def _claim(
        self, kind: WasteKind, amounts: Iterable[tuple[int, int]]
    ) -> list[tuple[LedgerRequest, int]]:
        """Sizes are estimates, so the findings of a kind get no more than a request cost."""
        paid, unclaimed = [], self.unclaimed[kind]
        for index, amount in amounts:
            if pico := min(amount, unclaimed[index]):
                unclaimed[index] -= pico
                paid.append((self.requests[index], pico))
        return paid

    def _carry_rate(self, index: int) -> int:
        request, price = self.requests[index], self.prices[index]
        return price.carry_rate(request.write, index in self.misses) if price else 0

    def cold_caches(self) -> Iterator[WasteFound]:
        """Misses of the cache that a pause or a change of model explains."""
        compacted = set(self.index_after.values())  # these would have missed it in any case
        for index in sorted(self.misses):
            request = self.requests[index]
            previous, price = self.timeline.before(index), self.prices[index]
            if not price or not previous or index in compacted:
                continue
            if had_expired(previous, request):
                history = min(previous.usage.context, request.usage.context)
                tokens = min(history - request.usage.cache_read, uncached(request.usage))
                is_switch = previous.cache.is_for_other_model(request.model)
                kind = WasteKind.MODEL_SWITCH if is_switch else WasteKind.PAUSE
                yield WasteFound(
                    kind,
                    request.position,
                    self._claim(kind, [(index, tokens * price.rewrite_rate(request.write))]),
                    tokens,
                    seconds=max(int((request.at - previous.at).total_seconds()), 0),
                    subject=request.model if is_switch else "",
                )

    def carried_outputs(self, outputs: Sequence[ToolOutput]) -> Iterator[WasteFound]:
        """Results that were large, or that the context already held."""
        held: dict[Hashable, tuple[ToolOutput, int]] = {}  # by text: its read, and when it left
        for output in outputs:
            start = bisect_right(self.requests, output.position, key=lambda one: one.position)
            end = self._leaves_at(output, start)
            if start >= end:
                continue
            first, first_end = held.get(output.content, (output, 0))
            is_repeat = start < first_end
            if output.content is not None and not is_repeat:
                held[output.content] = (output, end)
            is_large = output.tokens > LARGE_OUTPUT_TOKENS
            if is_repeat or (is_large and end - start >= FEWEST_REQUESTS_CARRIED):
                needless = output.tokens if is_repeat else output.tokens - PREVIEW_TOKENS
                kind = WasteKind.REPEATED_READ if is_repeat else WasteKind.LARGE_OUTPUT
                rates = enumerate(self._rates_to_carry(start, end), start)
                yield WasteFound(
                    kind,
                    output.position,
                    self._claim(kind, ((index, needless * rate) for index, rate in rates)),
                    output.tokens,
                    requests=end - start,
                    subject=output.tool,
                    first_position=first.position if is_repeat else None,
                )

    def _leaves_at(self, output: ToolOutput, start: int) -> int:
        """The index of the first request that no longer carried it."""
        never = len(self.requests)
        following = bisect_left(self.fresh_starts, start)
        dropped = self.fresh_starts[following] if following < len(self.fresh_starts) else never
        return min(dropped, self.index_after.get(output.cleared_by, never))

    def _rates_to_carry(self, start: int, end: int) -> list[int]:
        """What one token cost in each request: the first writes it, and the rest carry it."""
        price = self.prices[start]
        written = price.write_rate(self.requests[start].write) if price else 0
        return [written, *self.carry_rates[start + 1 : end]]

    def full_windows(self) -> Iterator[WasteFound]:
        """Long runs of requests past the soft tier. Only the tokens over the tier are waste."""
        if not self.timeline.window:
            return
        soft = Tiers.for_window(self.timeline.window).soft
        sizes = {i: one.usage.context for i, one in enumerate(self.requests) if one.is_paid_here}
        for is_past, group in groupby(sizes, key=lambda index: sizes[index] > soft):
            run = list(group)
            if is_past and len(run) >= FEWEST_REQUESTS_PAST_SOFT:
                excess = ((i, (sizes[i] - soft) * self.carry_rates[i]) for i in run)
                yield WasteFound(
                    WasteKind.PAST_SOFT_TIER,
                    self.requests[run[0]].position,
                    self._claim(WasteKind.PAST_SOFT_TIER, excess),
                    tokens=max(sizes[index] for index in run),
                    requests=len(run),
                )


def has_shrunk(previous: LedgerRequest | None, request: LedgerRequest) -> bool:
    """Whether a rewind, or a compaction that the log does not show, dropped much history.

    It takes a third, since a context also shrinks a little when an agent drops old thinking.
    """
    return previous is not None and 3 * request.usage.context < 2 * previous.usage.context
