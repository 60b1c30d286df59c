"""Turns a session's requests into the lines of its statement."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

from msgspec.structs import astuple, replace

from ledger_app.rules.alone import AgentAlone, unlogged_call
from ledger_app.rules.figures import Figures, SavingSource
from ledger_app.rules.injections import InjectedText
from ledger_app.rules.lines import REWRITES, LineKind, StatementLine
from ledger_app.rules.money import PriceList
from ledger_app.rules.sizes import size_before
from ledger_app.rules.timeline import (
    Fetched,
    LedgerCompaction,
    LedgerRequest,
    ReadBack,
    Timeline,
    had_expired,
    missed_cache,
    uncached,
)
from sessions_app.rules.compaction.read_backs import CALL_TOKENS
from sessions_app.rules.prices import Price
from sessions_app.rules.transcript import TokenUsage

_FETCHED_KINDS = {Fetched.FILE: LineKind.READ_AGAIN, Fetched.SETUP: LineKind.SETUP}


def spend(requests: Sequence[LedgerRequest], price: Price | None) -> Figures:
    """The bill of requests at one price."""
    usage = TokenUsage(*map(sum, zip(*(astuple(one.usage) for one in requests), strict=True)))
    tokens = (usage.input, usage.cache_read, usage.cache_write, usage.output)
    count, searches = len(requests), sum(one.web_searches for one in requests)
    if price is None:
        return Figures(0, count, count, *tokens, web_searches=searches)
    figures = Figures(0, count, 0, *tokens, *price.cost_by_kind(usage))
    return figures._replace(web_searches=searches, web_search_pico=price.search_cost(searches))


def savings(
    timeline: Timeline, prices: PriceList, since: datetime | None = None
) -> Iterator[StatementLine]:
    """Every saving and charge from `since` on."""
    return savings_beside(AgentAlone(timeline), prices, since)


def savings_beside(
    alone: AgentAlone, prices: PriceList, since: datetime | None
) -> Iterator[StatementLine]:
    timeline, requests = alone.timeline, alone.timeline.requests
    for compaction in timeline.compactions:
        if compaction.pays_summary and (since is None or compaction.at >= since):
            yield from summary_lines(timeline, compaction, prices)

    for own in alone.compactions:
        is_paid_here = all(one.is_paid_here for one in requests[own.index : own.index + 1])
        is_copy = own.call.at == own.credited.at and own.credited.is_copy
        if is_paid_here and not is_copy and (since is None or own.call.at >= since):
            yield _call_line(LineKind.SPARED_SUMMARY, own.credited.uid, own.call, prices(own.call))

    injected = alone.injected_text()
    for index, request in enumerate(requests):
        is_affected = timeline.blocks or (alone.removed and index >= alone.removed[0].index)
        if is_affected and request.is_paid_here and (since is None or request.at >= since):
            yield from _RequestSavings(alone, index, injected, prices).lines()


class _RequestSavings:
    """Compares one request with what it would have been with no compaction or injected text."""

    def __init__(
        self, alone: AgentAlone, index: int, injected: InjectedText, prices: PriceList
    ) -> None:
        self.timeline = timeline = alone.timeline
        self.request = request = timeline.requests[index]
        self.previous = previous = timeline.before(index)
        self.injected, self.prices, self.price = injected, prices, prices(request)
        self.standing = standing = alone.standing_at(index)
        removed, self.removed = standing.removed, standing.without_gaps
        self.read_backs = standing.read_backs_in(request)
        self.put_off = alone.put_off.get(index)
        # Set if the agent, left alone, would just have compacted.
        is_new_gap = removed and removed[-1].index == index and removed[-1].compaction.is_gap
        self.new_gap = removed[-1] if is_new_gap else None
        # What broke the cache since the previous request, if anything did.
        self.new_compaction = self._just_applied_or_undone(index)
        self.changed_tokens = 0
        if previous and not self.new_gap:
            self.changed_tokens = injected.changed_between(previous.at, request.at)
        self.is_cold = self._was_cold_anyway()

    def lines(self) -> Iterator[StatementLine]:
        carried_before = self.previous.position if self.previous else self.request.position
        new = [one for one in self.read_backs if one.position > carried_before]
        if new and new[0].needed_request:
            yield self._extra_request(new)
            yield from self._spared_rewrite(paid=0)
            return
        yield from self._avoided()
        if tokens := self.injected.size_at(self.request.at):
            yield self._line(LineKind.INJECTED, tokens)
        yield from self._read_back_lines(carried_before)
        yield from self._rewrites()
        yield from self._put_off()

    def _rewrites(self) -> Iterator[StatementLine]:
        rewritten, compaction = uncached(self.request.usage), self.new_compaction
        yield from self._spared_rewrite(paid=0 if compaction else rewritten)
        if compaction and compaction.is_in_agent and self.previous and not self.new_gap:
            # What arrived since the previous request would have been written in any case.
            before = size_before(compaction, self.previous) or 0
            rewritten -= max(before - self.previous.usage.context, 0)
        if self.is_cold or rewritten <= 0:
            return
        if compaction:
            yield self._line(LineKind.REWRITE, rewritten, compaction.uid, compaction.source)
        elif self.changed_tokens:
            # Text added at the end leaves the cache whole, and only that text is written.
            if not missed_cache(self.previous, self.request):
                rewritten = min(self.changed_tokens, rewritten)
            yield self._line(LineKind.REWRITE, rewritten)

    def _spared_rewrite(self, paid: int) -> Iterator[StatementLine]:
        """`paid` is what this request wrote that no line charges."""
        if (gap := self.new_gap) and not self.is_cold:
            cached = min(self.request.fixed_tokens, self.request.usage.cache_read)
            if (tokens := (gap.before or 0) - cached - paid) > 0:
                yield self._line(
                    LineKind.SPARED_REWRITE, tokens, gap.compaction.uid, is_estimate=True
                )

    def _put_off(self) -> Iterator[StatementLine]:
        """Give back what we earned for a compaction that the agent has now made after all."""
        if self.put_off is None:
            return
        ours, summary = self.put_off
        if call := unlogged_call(self.timeline, summary):
            call = replace(call, at=self.request.at)
            yield _call_line(LineKind.PUT_OFF_SUMMARY, ours.uid, call, self.prices(call))
        if not self.is_cold and (tokens := uncached(self.request.usage)):
            yield self._line(LineKind.PUT_OFF_REWRITE, tokens, ours.uid)

    def _extra_request(self, new: Sequence[ReadBack]) -> StatementLine:
        """It only carried on after a read-back, so would not have been made, and saves nothing."""
        asked = min(self.previous.usage.output if self.previous else 0, CALL_TOKENS * len(new))
        call = replace(
            self.request, usage=replace(self.request.usage, output=asked), web_searches=0
        )
        line = _call_line(LineKind.EXTRA_REQUEST, self._charged_for(new[0]), call, self.price)
        return replace(line, is_estimate=False, fetched_tokens=sum(one.tokens for one in new))

    def _read_back_lines(self, carried_before: int) -> Iterator[StatementLine]:
        sums: dict[tuple[LineKind, str, bool], int] = defaultdict(int)
        for one in self.read_backs:
            kind = _FETCHED_KINDS.get(one.fetched, LineKind.READ_BACK)
            sums[kind, self._charged_for(one), one.position > carried_before] += one.tokens
        for (kind, uid, is_new), tokens in sums.items():
            if tokens:
                line = self._line(kind, tokens, uid, is_new=is_new)
                yield replace(line, fetched_tokens=tokens) if is_new else line

    def _charged_for(self, read_back: ReadBack) -> str:
        """The uid of our newest compaction, or blank for swapped output."""
        if read_back.fetched is Fetched.OUTPUT:
            return ""
        newest_first = (removal.compaction for removal in reversed(self.removed))
        return next((one.uid for one in newest_first if one.source is SavingSource.KRAMWEB), "")

    def _was_cold_anyway(self) -> bool:
        """The bill shows it, unless a change of the history made the bill miss the cache."""
        if not self.new_compaction and not self.changed_tokens:
            return missed_cache(self.previous, self.request)
        if self.previous is None and self.new_compaction:
            # With no bill before ours, its preview called the cache cold. But an agent compacts
            # in mid-conversation, so a log that starts there only lacks the earlier requests.
            return self.new_compaction.source is SavingSource.KRAMWEB
        return had_expired(self.previous, self.request)

    def _just_applied_or_undone(self, index: int) -> LedgerCompaction | None:
        if self.removed and self.removed[-1].index == index:
            return self.removed[-1].compaction
        if self.previous and self.standing.may_come_back:
            for removal in self.removed:
                undone_at = removal.compaction.undone_at
                if undone_at and self.previous.at < undone_at <= self.request.at:
                    return removal.compaction
                if removal.back_at(self.previous.at) != removal.back_at(self.request.at):
                    return removal.compaction  # a pin has undone a part of it
        return None

    def _avoided(self) -> Iterator[StatementLine]:
        """The tokens that the request did not send, by who gets the credit and for what.

        A request larger than the window could never have been sent. So only the room left in the
        window is credited, and the newest compaction gets it first.
        """
        avoided: dict[tuple[str, SavingSource], int] = defaultdict(int)
        window, ours = self.timeline.window, self.standing.ours
        # We may have kept the context too small for any bill to show how large the window is.
        window = window and max(
            [window, *(s.removal.compaction.agent_threshold or 0 for s in ours)]
        )
        room = max(window - self.request.usage.context, 0) if window else sys.maxsize
        if replaced := min(self.injected.replaced_at(self.request.at), room):
            avoided["", SavingSource.KRAMWEB] = replaced
            room -= replaced
        gap = ours[-1] if ours and ours[-1].removal.compaction.is_gap else None
        # What comes off the next share: first what we owe, and then whatever a pin brought back
        # beyond what the newest compaction removed.
        back = max(-gap.tokens, 0) if gap else 0
        later_summary: LedgerCompaction | None = None
        for share in self.standing.shares:
            if not (room or gap):
                break
            credited = share.removal.compaction
            if credited.is_agents_summary:
                later_summary = credited
            elif later_summary and credited.source is SavingSource.KRAMWEB:
                credited = later_summary  # it would have removed what we did
            net = (max(share.tokens, 0) if share is gap else share.tokens) - back
            back = max(-net, 0)
            if tokens := min(max(net, 0), room):
                avoided[credited.uid, credited.source] += tokens
                room -= tokens
            if share is gap and back:
                yield self._line(LineKind.LARGER, back, credited.uid, is_estimate=True)
                room, back = room + back, 0
        for (uid, source), tokens in avoided.items():
            is_estimate = gap is not None and source is SavingSource.KRAMWEB and bool(uid)
            yield self._line(LineKind.AVOIDED, tokens, uid, source, is_estimate=is_estimate)

    def _line(
        self,
        kind: LineKind,
        tokens: int,
        uid: str = "",
        source: SavingSource = SavingSource.KRAMWEB,
        *,
        is_new: bool = False,
        is_estimate: bool = False,
    ) -> StatementLine:
        price, write, is_cold = self.price, self.request.write, self.is_cold
        if price is None:
            pico = None
        elif kind in REWRITES:
            pico = tokens * price.rewrite_rate(write)
        else:
            pico = tokens * price.carry_rate(write, is_cold or is_new)
        return StatementLine(
            kind, source, uid, self.request, tokens, pico, price, is_cold, is_estimate
        )


def summary_lines(
    timeline: Timeline, compaction: LedgerCompaction, prices: PriceList
) -> Iterator[StatementLine]:
    is_unlogged = compaction.is_agents_summary and not compaction.summary_calls
    calls = [unlogged_call(timeline, compaction)] if is_unlogged else compaction.summary_calls
    for call in filter(None, calls):
        price = prices(replace(call, usage=call.usage.per_call(compaction.calls_per_bill)))
        line = _call_line(LineKind.SUMMARY, compaction.uid, replace(call, at=compaction.at), price)
        is_estimate = is_unlogged or compaction.is_usage_estimated
        yield replace(line, source=compaction.source, is_estimate=is_estimate)


def _call_line(kind: LineKind, uid: str, call: LedgerRequest, price: Price | None) -> StatementLine:
    tokens, pico = call.usage.context + call.usage.output, call.cost(price) if price else None
    return StatementLine(
        kind, SavingSource.KRAMWEB, uid, call, tokens, pico, price, is_estimate=True
    )
