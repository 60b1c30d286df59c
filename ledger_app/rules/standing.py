"""Which compactions make one request differ from what it would have been, and by how much."""

from collections.abc import Sequence
from typing import NamedTuple

from ledger_app.rules.figures import SavingSource
from ledger_app.rules.read_backs import between
from ledger_app.rules.sizes import Removal
from ledger_app.rules.timeline import LedgerRequest, ReadBack


class Share(NamedTuple):
    removal: Removal
    tokens: int  # less what pins brought back, and less the read-backs that it folded again


class Standing:
    """`removed` holds the removals up to the request, oldest first."""

    def __init__(
        self, removed: Sequence[Removal], read_backs: Sequence[ReadBack], request: LedgerRequest
    ) -> None:
        self.removed, self._read_backs = removed, read_backs
        self.without_gaps = [one for one in removed if not one.compaction.is_gap]
        self.may_come_back = any(one.may_come_back for one in removed)
        self.shares: list[Share] = []  # newest first
        self.ours: list[Share] = []  # those of them since the agent's last summary
        start = 0  # of the history that the request holds in full
        for removal in reversed(_in_effect(removed, request)):
            compaction, tokens = removal.compaction, removal.tokens - removal.back_at(request.at)
            if compaction.covers and removal.index >= 0:
                if compaction.source is SavingSource.KRAMWEB and not compaction.is_gap:
                    folded = between(read_backs, start, compaction.position)
                    tokens -= sum(one.tokens for one in folded)
                start = max(start, compaction.position)
            share = Share(removal, tokens)
            self.shares.insert(0, share)
            if compaction.is_agents_summary:
                self.ours = []
            elif compaction.source is SavingSource.KRAMWEB:
                self.ours.insert(0, share)
        self._start = start

    def holds_for(self, removed: Sequence[Removal]) -> bool:
        """Whether it is as true of another request, which comes after these removals."""
        return not self.may_come_back and removed == self.removed

    def read_backs_in(self, request: LedgerRequest) -> Sequence[ReadBack]:
        return between(self._read_backs, self._start, request.position + 1)

    def lead_at(self, request: LedgerRequest) -> int:
        """How much larger the agent's context would be without our compactions."""
        read_back = sum(one.tokens for one in self.read_backs_in(request))
        return sum(share.tokens for share in self.ours) - read_back


def _in_effect(removed: Sequence[Removal], request: LedgerRequest) -> list[Removal]:
    """Newest first. A gap takes the place of all ours before it."""
    found: list[Removal] = []
    is_behind_gap = is_behind_summary = False
    for removal in reversed(removed):
        compaction = removal.compaction
        if not compaction.is_in_effect_for(request):
            continue
        # Once the agent writes a summary, it is where it would have been alone.
        is_settled = is_behind_summary and (compaction.is_in_agent or compaction.is_gap)
        if compaction.source is not SavingSource.KRAMWEB or not (is_behind_gap or is_settled):
            found.append(removal)
        is_behind_gap |= compaction.is_gap
        is_behind_summary |= compaction.is_agents_summary
    return found
