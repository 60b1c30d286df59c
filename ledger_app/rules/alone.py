"""What an agent that compacts by itself would have done without kramweb.

Its context would have been ours plus all that we removed, until that passed its threshold or its
user asked it to compact. It would then have paid for a summary and gone on from a small context.
From there on we earn or owe only the gap between that context and ours.
"""

from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from ledger_app.rules.figures import SavingSource
from ledger_app.rules.injections import InjectedText
from ledger_app.rules.sizes import Removal, handed_on, inherited_removals, removals, size_before
from ledger_app.rules.standing import Standing
from ledger_app.rules.timeline import Followed, LedgerCompaction, LedgerRequest, Timeline
from sessions_app.rules.context.tiers import Tiers
from sessions_app.rules.transcript import TokenUsage

UNREADABLE_SUMMARY_TOKENS = 4_000  # the assumed length of a summary that is encrypted


class OwnCompaction(Struct, frozen=True):
    """One that the agent would have made."""

    credited: LedgerCompaction  # the newest of ours
    index: int  # of the first request after it
    call: LedgerRequest  # for its summary


class AgentAlone:
    """It needs every request of the timeline, unless that has no `habit` or is `followed`."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        # Oldest first, with a gap wherever the agent would have compacted.
        self.removed = [*inherited_removals(timeline), *removals(timeline)]
        self.compactions: list[OwnCompaction] = []
        # By the index of the next request: the real summaries that it would not have needed then.
        self.put_off: dict[int, tuple[LedgerCompaction, LedgerCompaction]] = {}
        self._standing: Standing | None = None  # the last that was asked for
        if timeline.habit:
            self._habit, self._injected = timeline.habit, InjectedText(timeline)
            self._follow()

    def standing_at(self, index: int) -> Standing:
        """The requests between two compactions share one, since a session may have hundreds."""
        removed = self.removed[: bisect_right(self.removed, index, key=attrgetter("index"))]
        if not (self._standing and self._standing.holds_for(removed)):
            timeline = self.timeline
            self._standing = Standing(removed, timeline.read_backs, timeline.requests[index])
        return self._standing

    def followed_until(self, number: int) -> Followed | None:
        requests, known = self.timeline.requests, self.timeline.followed or Followed(0, 0, [])
        if not self.timeline.habit or number < known.number:
            return None
        peak = max([known.peak, *(one.usage.context for one in requests if one.number < number)])
        own = (requests[one.index].number for one in self.compactions if one.index < len(requests))
        return Followed(number, peak, [one for one in own if one < number])

    def injected_text(self) -> InjectedText:
        """A summary of the agent's would have ended our blocks, and the output they stand for."""
        ends = (
            LedgerCompaction(
                uid="", source=SavingSource.AGENT, at=one.call.at, position=one.call.position
            )
            for one in self.compactions
        )
        return InjectedText(replace(self.timeline, compactions=[*self.timeline.compactions, *ends]))

    def handed_on(self, at: datetime) -> list[LedgerCompaction]:
        """What a session inherits that took over the context at that time."""
        standing = handed_on(self.timeline, at)
        uids = {one.uid for one in (*self.timeline.inherited, *standing)}
        for gap in reversed(self.removed):
            one = gap.compaction
            if one.is_gap and gap.index >= 0 and one.at <= at and one.uid in uids:
                requests = self.timeline.requests
                place = sum(each.first_request_index(requests) <= gap.index for each in standing)
                sizes = {"tokens_before": gap.before, "tokens_after": gap.after}
                standing.insert(place, replace(one, **sizes, undone_at=None))
                break
        return [*self.timeline.inherited, *standing]

    def _follow(self) -> None:
        requests = self.timeline.requests
        made: dict[int, list[LedgerCompaction]] = defaultdict(list)
        for compaction in self.timeline.compactions:
            if compaction.applies:
                made[compaction.first_request_index(requests)].append(compaction)
        lead = peak = 0
        newest: LedgerCompaction | None = None
        for index in range(len(requests) + 1):
            previous = self.timeline.before(index)
            size = size_before(made[index][0], previous) if made[index] else None
            own = self._answered(index, made[index], size, lead) if size else None
            if index < len(requests):
                request = requests[index]
                for summary in made[index]:
                    if newest and lead < 0 and summary.is_agents_summary and summary.is_automatic:
                        self.put_off[index] = newest, summary
                newest, lead = self._lead_at(index)
                # An agent that got this far without compacting has no lower threshold.
                peak = max(peak, request.usage.context)
                alone = request.usage.context + lead
                if newest and not own and self._is_due(newest, request, alone, peak):
                    call = self._call(index, request.at, alone, size or request.usage.context)
                    own = OwnCompaction(newest, index, call)
                if newest and own:
                    lead = self._open_gap(own, alone)
            if own:
                self.compactions.append(own)
                self._injected = self.injected_text()

    def _answered(
        self, index: int, made: list[LedgerCompaction], size: int, lead: int
    ) -> OwnCompaction | None:
        """It rests on nothing that comes later, since it is booked before the next request."""
        for one in made:
            # Our larger context may have reached the threshold sooner than its own would have.
            is_early = one.is_automatic and lead < 0 and one.agent_threshold is not None
            if one.answers_agent and not is_early:
                return OwnCompaction(one, index, self._call(index, one.at, size + lead, size))
        return None

    def _lead_at(self, index: int) -> tuple[LedgerCompaction | None, int]:
        """The newest compaction of ours that counts, and how much larger the context would be."""
        request = self.timeline.requests[index]
        standing = self.standing_at(index)
        if not standing.ours:
            return None, 0
        swapped = self._injected.replaced_at(request.at) - self._injected.size_at(request.at)
        return standing.ours[0].removal.compaction, standing.lead_at(request) + swapped

    def _is_due(
        self, newest: LedgerCompaction, request: LedgerRequest, size: int, peak: int
    ) -> bool:
        if known := self.timeline.followed:
            if request.number < known.number:
                return request.number in known.own_compactions
            peak = max(peak, known.peak)
        window = self.timeline.window
        threshold = newest.agent_threshold or (window and Tiers.for_window(window).emergency)
        has_history = size > request.fixed_tokens + self._habit.kept_tokens
        return bool(threshold and size > max(threshold, peak) and has_history)

    def _call(self, index: int, at: datetime, size: int, our_size: int) -> LedgerRequest:
        """`our_size` is the real context at that moment, whose newest part no cache held."""
        previous = self.timeline.before(index)
        new = max(our_size - previous.usage.context, 0) if previous else size
        output, size = self._habit.summary_tokens, max(size, 0)
        if (longest := self._habit.longest_result) is None:
            return _summary_call(self.timeline, index, at, size, size - new, output)
        history = size - self._habit.kept_tokens - (previous.fixed_tokens if previous else 0)
        retold = round(max(history, 0) * _share_retold(self.timeline.requests[:index], longest))
        return _summary_call(self.timeline, index, at, retold + output, 0, output)

    def _open_gap(self, own: OwnCompaction, size: int) -> int:
        request = self.timeline.requests[own.index]
        after = min(request.fixed_tokens + self._habit.kept_tokens, size)
        place = {"at": request.at, "position": request.position + 1}
        gap = replace(own.credited, is_gap=True, covers=True, pins=(), **place)
        removal = Removal(gap, own.index, after, request.usage.context)
        insort(self.removed, removal, key=attrgetter("index"))
        return removal.tokens


def _share_retold(requests: Sequence[LedgerRequest], longest_result: int) -> float:
    """How much of all that the context grew by is left, if each round's results are cut short."""
    grown = retold = 0
    for previous, request in pairwise(requests):
        growth = max(request.usage.context - previous.usage.context, 0)
        grown += growth
        retold += min(growth, previous.usage.output + longest_result)
    return retold / grown if grown else 1


def _summary_call(
    timeline: Timeline, index: int, at: datetime, size: int, sent: int, output: int
) -> LedgerRequest:
    """A summary call before request `index`, for a context of which `sent` was sent before."""
    previous, following = timeline.before(index), next(iter(timeline.requests[index:]), None)
    is_warm = previous and not previous.cache.is_cold(at, previous.model)
    cached = min(max(sent, 0), size) if is_warm else 0
    usage = TokenUsage(input=size - cached, cache_read=cached, output=output)
    position = following.position if following else previous.position + 1 if previous else 0
    call = LedgerRequest(at, "", usage, position)
    neighbor = previous or following
    return replace(call, model=neighbor.model, terms=neighbor.terms) if neighbor else call


def unlogged_call(timeline: Timeline, compaction: LedgerCompaction) -> LedgerRequest | None:
    """Stand in for a call that the agent did not log: its whole context in, the summary out."""
    index = compaction.first_request_index(timeline.requests)
    previous = timeline.before(index)
    if (before := size_before(compaction, previous)) is None:
        return None
    output = compaction.summary_tokens or UNREADABLE_SUMMARY_TOKENS
    sent = previous.usage.context if previous else 0
    return _summary_call(timeline, index, compaction.at, before, sent, output)
