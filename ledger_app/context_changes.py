"""Reads the compactions and injected text of many sessions, in a few queries for all."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.db.models.functions import Length
from msgspec.structs import replace

from core_app import bulk, compiled
from ledger_app.rules.timeline import InjectedBlock, LedgerRequest
from live_app.models import Injection
from live_app.rules.history_tool import TOOL_BLOCK
from sessions_app.models import Compaction, Request, Session, Step
from sessions_app.rules.context.parts import system_and_injected
from sessions_app.rules.transcript import Purpose, Relation, Terms, TokenUsage

# The columns of a `Request` that `billed` takes.
BILL_FIELDS = (
    "at",
    "model",
    "web_searches",
    *Terms.__struct_fields__,
    *TokenUsage.__struct_fields__,
)
_STEP_FIELDS = (
    *("session", "request__session", "position", "number"),
    *(f"request__{name}" for name in BILL_FIELDS),
)

# The owner, the agent and the key, which are the same in every fork's copy of a compaction.
CompactionIdentity = tuple[int, str, str]


@compiled.query
def _compactions(ids: list[int]) -> QuerySet[Compaction]:
    rows = Compaction.objects.filter(session__in=ids).without_handovers().light()
    return rows.annotate(
        summary_length=Length("summary"), usage_estimated=F("details__usage_estimated")
    ).order_by("position", "at", "pk")


@compiled.query
def _injections(ids: list[int], parent_ids: list[int]) -> QuerySet[Injection]:
    tools = Q(session__in=parent_ids, block__startswith=TOOL_BLOCK)
    return Injection.objects.filter(Q(session__in=ids) | tools).order_by("at", "pk")


class ContextChanges:
    """Each of its mappings is by session id."""

    def __init__(self, sessions: Sequence[Session]) -> None:
        ids = [session.pk for session in sessions]
        self.compactions: dict[int, list[Compaction]] = defaultdict(list)
        rows = _compactions(ids)
        for row in rows:
            self.compactions[row.session_id].append(row)
        self._agent_compactions = [row for row in rows if row.origin == Compaction.Origin.AGENT]

        self.blocks: dict[int, list[InjectedBlock]] = defaultdict(list)
        subagents: dict[int | None, list[int]] = defaultdict(list)
        for session in sessions:
            if session.relation == Relation.SUBAGENT and session.parent_id:
                subagents[session.parent_id].append(session.pk)
        own = {session.pk for session in sessions}
        for added in _injections(ids, list(filter(None, subagents))):
            block = InjectedBlock(added.at, added.block, added.tokens, added.replaced_tokens)
            heirs = subagents[added.session_id] if added.block.startswith(TOOL_BLOCK) else []
            for pk in own.intersection([added.session_id, *heirs]):
                self.blocks[pk].append(block)

    def has_any(self, session: Session) -> bool:
        return bool(self.compactions[session.pk] or self.blocks[session.pk])

    @cached_property
    def summary_calls(self) -> dict[int, list[LedgerRequest]]:
        """The calls for a summary that the agents logged."""
        ids = list({row.session_id for row in self._agent_compactions})
        requests: dict[int, list[LedgerRequest]] = defaultdict(list)
        for pk, request in _requests_in(
            chain(_calls_apart(ids), _calls_as_turns(ids)), with_parts=False
        ):
            requests[pk].append(request)
        return requests

    @cached_property
    def delegated_summary_calls(self) -> dict[int, list[LedgerRequest]]:
        """Those that a subagent made for its parent. They have no position in the parent's log."""
        ids = list({row.session_id for row in self._agent_compactions})
        requests: dict[int, list[LedgerRequest]] = defaultdict(list)
        for parent, *bill in _delegated_calls(ids):
            requests[parent].append(billed(bill))
        return requests

    def is_copy(self, session: Session, row: Compaction) -> bool:
        """Whether another session holds the original, whichever of them was imported first."""
        if row.is_copy and session.relation == Relation.SUBAGENT:
            return True  # a replay may leave out the bills by which its original would be known
        uids = self._copies.get((session.owner_id, session.agent, row.key))
        return row.origin == Compaction.Origin.AGENT and uids is not None and uids[0] != row.uid

    @cached_property
    def _copies(self) -> dict[CompactionIdentity, list[str]]:
        return copies_across_forks(row.key for row in self._agent_compactions)


@compiled.query
def _calls_apart(ids: list[int]) -> QuerySet[Step, Any]:
    apart = Step.objects.filter(session__in=ids, number=None, request__purpose=Purpose.SUMMARY)
    return apart.values_list(*_STEP_FIELDS, "context")


@compiled.query
def _calls_as_turns(ids: list[int]) -> QuerySet[Step, Any]:
    """A reply may prove to be a summary only after it was counted as a turn."""
    paid = Request.objects.filter(session__in=ids, purpose=Purpose.SUMMARY)
    turns = Step.objects.filter(request__in=paid).exclude(number=None)
    return turns.values_list(*_STEP_FIELDS, "context")


@compiled.query
def _delegated_calls(parent_ids: list[int]) -> QuerySet[Request, Any]:
    calls = calls_for_parents(Session.objects.filter(parent__in=parent_ids))
    return calls.values_list("session__parent", *BILL_FIELDS)


def calls_for_parents(sessions: QuerySet[Session]) -> QuerySet[Request]:
    """The summary calls of those that are subagents and have no summary of their own."""
    own = Compaction.objects.filter(session=OuterRef("pk"), covers=True, is_copy=False)
    writers = sessions.filter(~Exists(own), relation=Relation.SUBAGENT)
    return Request.objects.filter(session__in=writers, purpose=Purpose.SUMMARY)


def copies_across_forks(keys: Iterable[str]) -> dict[CompactionIdentity, list[str]]:
    """The uids of these compactions of the agent's, in every fork; the original first."""
    uids: dict[CompactionIdentity, list[str]] = defaultdict(list)
    for owner_id, agent, key, uid in _with_keys(list(keys)):
        uids[owner_id, agent, key].append(uid)
    return uids


@compiled.query
def _with_keys(keys: list[str]) -> QuerySet[Compaction, Any]:
    # A filter on the owner would make the database walk all of the owner's sessions.
    found = Compaction.objects.filter(key__in=keys, origin=Compaction.Origin.AGENT)
    in_order = found.order_by("is_copy", "at", "uid")
    return in_order.values_list("session__owner", "session__agent", "key", "uid")


def requests_of(
    steps: QuerySet[Step], *, with_parts: bool = False
) -> Iterator[tuple[int, LedgerRequest]]:
    """The request of each step, with the id of the step's session."""
    rows = steps.values_list(*_STEP_FIELDS, "packed_parts" if with_parts else "context")
    return _requests_in(rows, with_parts)


def numbered_requests(
    session_id: int, numbers: list[int], *, with_parts: bool = False
) -> Iterator[tuple[int, LedgerRequest]]:
    """The same for these steps of one session, in order."""
    return _requests_in(_numbered(session_id, numbers), with_parts)


@compiled.query
def _numbered(session_id: int, numbers: list[int]) -> QuerySet[Step, Any]:
    steps = Step.objects.filter(session=session_id, number__in=numbers).order_by("number")
    return steps.values_list(*_STEP_FIELDS, "packed_parts")


def _requests_in(rows: Iterable[Any], with_parts: bool) -> Iterator[tuple[int, LedgerRequest]]:
    for pk, payer, position, number, *bill, parts in rows:
        fixed, harness = system_and_injected(parts) if with_parts else (0, 0)
        yield pk, billed(bill, position, number or 0, payer == pk, fixed, harness)


def requests_by_session(session_ids: Sequence[int]) -> dict[int, list[LedgerRequest]]:
    """All that carried each session's context, in order, with their sizes and earlier writes."""
    steps = Step.objects.filter(session__in=bulk.listed(session_ids), number__isnull=False)
    requests: dict[int, list[LedgerRequest]] = defaultdict(list)
    for pk, request in requests_of(steps.order_by("session", "number"), with_parts=True):
        own = requests[pk]
        write = own and (own[-1].write or own[-1].earlier_write)
        own.append(replace(request, earlier_write=write) if write else request)
    return requests


def billed(
    columns: Iterable[Any],
    position: int = 0,
    number: int = 0,
    is_paid_here: bool = True,
    fixed_tokens: int = 0,
    harness_tokens: int = 0,
) -> LedgerRequest:
    """The request that has these `BILL_FIELDS`."""
    at, model, searches, speed, tier, region, *counts = columns
    return LedgerRequest(
        at,
        model,
        TokenUsage(*counts),
        position,
        number,
        is_paid_here,
        fixed_tokens,
        terms=Terms(speed, tier, region),
        web_searches=searches,
        harness_tokens=harness_tokens,
    )
