"""Narrows the index's matches by the filters and by who asks, then groups and orders them.

The index gives keys: a message's primary key, or a negative number for a passage of a saved
artifact. They are only candidates until `hits` has checked the text for the query's punctuation.
"""

import heapq
import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime
from enum import StrEnum
from typing import Any

from django.db.models import Aggregate, Case, F, Q, TextField, When
from pydantic import BaseModel, Field

from artifacts_app.models import Artifact
from core_app import bulk
from core_app.access import Actor
from core_app.days import moments_of
from sessions_app.models import MessageRow, Session
from sessions_app.models.message import MessageQuerySet
from sessions_app.models.session import SessionQuerySet
from sessions_app.rules.transcript import Kind, Role
from sessions_app.storage.search_index.passages import Passage

# What a person asked says more about a session than what a tool printed.
PROMPT_WEIGHT, REPLY_WEIGHT, OTHER_WEIGHT = 9, 3, 1
INJECTED_WEIGHT = 0  # an agent puts the same text into every session, so it comes last
_WEIGHTS = 10  # a key and its weight are fetched as one number, whose last digit is the weight

MOST_COUNTED = 5000  # with more keys than this, sessions are loaded lazily
FIRST_SESSIONS, MOST_SESSIONS = 16, 500  # in the first lazy batch, and in the largest
_SESSION_COLUMNS = ("pk", "last_active_at", "message_count")


class Order(StrEnum):
    NEWEST = "newest"
    BEST = "best"


class SearchFilter(BaseModel, validate_by_name=True):
    project: str = Field(default="", description="A project's name or path.")
    agent: str = ""
    session: str = Field(
        default="", description="A session's id, the agent's own, or a unique prefix."
    )
    role: Role | None = None
    tool: str = Field(default="", description="Only this tool's calls and results.")
    since: date | None = Field(
        default=None, alias="from", description="Written on or after this day, in your zone."
    )
    until: date | None = Field(
        default=None, alias="to", description="Written on or before this day."
    )
    sort: Order = Order.NEWEST


@dataclass
class CandidateGroup:
    """The index keys found in one session, or else in one saved artifact."""

    session_pk: int | None
    active_at: datetime
    weights: dict[int, int]  # by key
    size: int = 0  # of the session, in messages

    @property
    def count(self) -> int:
        return len(self.weights)

    @property
    def score(self) -> float:
        """How much the session is about the query. A long one needs more matches."""
        return sum(self.weights.values()) / math.sqrt(self.size + 20)

    @property
    def is_injected(self) -> bool:
        return max(self.weights.values()) == INJECTED_WEIGHT

    def keys(self, order: Order) -> list[int]:
        newest = sorted(self.weights, reverse=self.session_pk is not None)
        if order is Order.NEWEST:
            return sorted(newest, key=lambda key: self.weights[key] == INJECTED_WEIGHT)
        return sorted(newest, key=lambda key: -self.weights[key])


class CommaJoined(Aggregate):
    """Numbers as one text, which is far quicker to fetch than a row for each."""

    function = "GROUP_CONCAT"
    output_field = TextField()

    def as_postgresql(self, compiler: Any, connection: Any) -> Any:
        return self.as_sql(
            compiler, connection, template="STRING_AGG((%(expressions)s)::text, ',')"
        )


class CandidateRanking:
    """The groups in order. For a very common word, they are loaded only as pages need them."""

    def __init__(
        self,
        actor: Actor,
        keys: set[int],
        wanted: SearchFilter,
        among: SessionQuerySet | None = None,
    ) -> None:
        sessions = sessions_searched(actor, wanted, among)
        artifacts = _in_artifacts(actor, [key for key in keys if key < 0], wanted)
        self.groups: list[CandidateGroup] = []
        self._rest: Iterator[CandidateGroup] | None = None
        if len(keys) > MOST_COUNTED and wanted.sort is Order.NEWEST:
            newest = _session_by_session(sessions, keys, wanted)
            self._rest = _injected_last(heapq.merge(newest, artifacts, key=_time, reverse=True))
        else:
            groups = _all_at_once(sessions, keys, wanted) + artifacts
            self.groups = list(_injected_last(sorted(groups, key=_time, reverse=True)))
        if wanted.sort is Order.BEST:
            self.groups.sort(key=lambda group: group.score, reverse=True)

    @property
    def is_complete(self) -> bool:
        return self._rest is None

    def between(self, start: int, end: int) -> list[CandidateGroup]:
        """A slice of the groups. It loads one more, so that `groups` shows whether any follow."""
        while self._rest and len(self.groups) <= end:
            if group := next(self._rest, None):
                self.groups.append(group)
            else:
                self._rest = None
        return self.groups[start:end]

    def __iter__(self) -> Iterator[CandidateGroup]:
        place = 0
        while found := self.between(place, place + 1):
            yield found[0]
            place += 1


def _time(group: CandidateGroup) -> datetime:
    return group.active_at


def _injected_last(groups: Iterable[CandidateGroup]) -> Iterator[CandidateGroup]:
    injected = []
    for group in groups:
        if group.is_injected:
            injected.append(group)
        else:
            yield group
    yield from injected


def messages_with(keys: set[int]) -> MessageQuerySet:
    return MessageRow.objects.filter(pk__in=bulk.listed(sorted(keys)), is_retracted=False)


def sessions_searched(
    actor: Actor, wanted: SearchFilter, among: SessionQuerySet | None
) -> SessionQuerySet:
    sessions = Session.objects.visible_to(actor)
    if among is not None:
        sessions = sessions.filter(pk__in=among.values("pk"))
    if wanted.session:
        sessions = sessions.filter(pk=sessions.named(wanted.session).pk)
    if wanted.project:
        sessions = sessions.in_project(wanted.project)
    if wanted.agent:
        sessions = sessions.filter(agent=wanted.agent)
    return sessions.order_by("-last_active_at", "-pk")


def titles_searched(
    actor: Actor, wanted: SearchFilter, among: SessionQuerySet | None = None
) -> SessionQuerySet | None:
    """A title has no role and no tool."""
    return None if wanted.role or wanted.tool else sessions_searched(actor, wanted, among)


def _all_at_once(
    sessions: SessionQuerySet, keys: set[int], wanted: SearchFilter
) -> list[CandidateGroup]:
    """Group every key by its session, in one query of the messages."""
    if not keys:
        return []
    # Joining each message to its session would cost as much as all the rest.
    found = _by_session(_narrowed(messages_with(keys), wanted))
    sessions = sessions.filter(pk__in=bulk.listed(found))
    return [
        CandidateGroup(pk, at, found[pk], size)
        for pk, at, size in sessions.values_list(*_SESSION_COLUMNS)
        if pk in found
    ]


def _session_by_session(
    sessions: SessionQuerySet, keys: set[int], wanted: SearchFilter
) -> Iterator[CandidateGroup]:
    """Group keys lazily, newest session first. For a common word, the first few fill a page."""
    start, end = 0, FIRST_SESSIONS
    while rows := list(sessions.values_list(*_SESSION_COLUMNS)[start:end]):
        messages = MessageRow.objects.filter(
            session__in=[row[0] for row in rows], is_retracted=False
        )
        logs = _by_session(_narrowed(messages, wanted))
        for pk, at, size in rows:
            if found := keys.intersection(logs.get(pk, ())):
                yield CandidateGroup(pk, at, {key: logs[pk][key] for key in found}, size)
        start, end = end, end + min(end, MOST_SESSIONS)


def _by_session(messages: MessageQuerySet) -> dict[int, dict[int, int]]:
    """The weight of each message's key, by the primary key of its session."""
    weight = Case(
        When(prompt__gt="", then=PROMPT_WEIGHT),
        When(Q(kind=Kind.INJECTED) | Q(role=Role.SYSTEM), then=INJECTED_WEIGHT),
        When(role=Role.ASSISTANT, kind=Kind.PLAIN, tool="", then=REPLY_WEIGHT),
        default=OTHER_WEIGHT,
    )
    joined = CommaJoined(F("pk") * _WEIGHTS + weight)
    rows = messages.values_list("session_id").annotate(numbers=joined)
    return {pk: dict(divmod(n, _WEIGHTS) for n in json.loads(f"[{text}]")) for pk, text in rows}


def _narrowed(messages: MessageQuerySet, wanted: SearchFilter) -> MessageQuerySet:
    if wanted.role:
        messages = messages.filter(role=wanted.role)
    if wanted.tool:
        messages = messages.filter(tool__iexact=wanted.tool)
    if wanted.since or wanted.until:
        days = moments_of(wanted.since, wanted.until)
        messages = messages.filter(
            Q(at__range=days) | Q(at=None, session__last_active_at__range=days)
        )
    return messages


def _in_artifacts(actor: Actor, keys: list[int], wanted: SearchFilter) -> list[CandidateGroup]:
    if wanted.session or wanted.project or wanted.agent or wanted.role not in (None, Role.TOOL):
        return []
    passages = defaultdict(list)
    for key in keys:
        passages[Passage.of(key).artifact_pk].append(key)
    if not passages:
        return []
    artifacts = Artifact.objects.visible_to(actor).filter(
        pk__in=bulk.listed(passages), created_at__range=moments_of(wanted.since, wanted.until)
    )
    if wanted.tool:
        artifacts = artifacts.filter(tool_name__iexact=wanted.tool)
    return [
        CandidateGroup(None, created_at, dict.fromkeys(passages[pk], OTHER_WEIGHT))
        for pk, created_at in artifacts.order_by("-created_at", "-pk").values_list(
            "pk", "created_at"
        )
    ]
