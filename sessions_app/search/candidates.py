"""What the index finds, narrowed by the filters and by who asks, and grouped in order."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date, datetime, time
from enum import StrEnum
from typing import Any

from django.db.models import Aggregate, Case, F, Q, Sum, TextField, When
from pydantic import BaseModel, Field

from artifacts_app.models import Artifact
from kramweb.core.access import Actor
from sessions_app.listing import moment_of
from sessions_app.models import Message, Session
from sessions_app.models.message import MessageQuerySet
from sessions_app.search import index, saved
from sessions_app.transcript import Kind, Role

# What a person asked says more about a session than what a tool printed.
PROMPT_WEIGHT, REPLY_WEIGHT, OTHER_WEIGHT = 9, 3, 1
_WEIGHTS = 10


class Order(StrEnum):
    NEWEST = "newest"
    BEST = "best"


class SearchFilter(BaseModel):
    project: str = Field("", description="A project's name or path.")
    agent: str = ""
    session: str = Field("", description="A session's id, the agent's own, or a unique prefix.")
    role: Role | None = None
    tool: str = Field("", description="Only this tool's calls and results.")
    since: date | None = Field(None, description="Written on or after this day, in your zone.")
    until: date | None = Field(None, description="Written on or before this day.")
    order: Order = Order.NEWEST


@dataclass
class Candidates:
    """The index keys found in one session, or else in one saved artifact."""

    session_pk: int | None
    active_at: datetime
    score: float
    ranked: str  # each key with its weight, left unparsed until the group is shown

    @property
    def count(self) -> int:
        return self.ranked.count(",") + 1

    def keys(self, order: Order) -> list[int]:
        pairs = [divmod(int(number), _WEIGHTS) for number in self.ranked.split(",")]
        if self.session_pk is None:
            return sorted(key for key, _ in pairs)
        pairs.sort(key=(lambda pair: pair[::-1]) if order is Order.BEST else None, reverse=True)
        return [key for key, _ in pairs]


class Joined(Aggregate):
    """Numbers as one text, which is far quicker to fetch than a row for each."""

    function = "GROUP_CONCAT"
    output_field = TextField()

    def as_postgresql(self, compiler: Any, connection: Any) -> Any:
        return self.as_sql(
            compiler, connection, template="STRING_AGG((%(expressions)s)::text, ',')"
        )


def grouped(actor: Actor, keys: set[int], wanted: SearchFilter) -> list[Candidates]:
    groups = _in_sessions(actor, sorted(key for key in keys if key > 0), wanted)
    groups += _in_artifacts(actor, [key for key in keys if key < 0], wanted)
    groups.sort(key=lambda group: group.active_at, reverse=True)
    if wanted.order is Order.BEST:
        groups.sort(key=lambda group: group.score, reverse=True)
    return groups


def messages_with(keys: list[int]) -> MessageQuerySet:
    return Message.objects.filter(pk__in=index.backend().key_list(keys), is_retracted=False)


def _in_sessions(actor: Actor, keys: list[int], wanted: SearchFilter) -> list[Candidates]:
    sessions = Session.objects.visible_to(actor)
    if wanted.session:
        sessions = sessions.filter(pk=sessions.named(wanted.session).pk)
    if wanted.project:
        sessions = sessions.in_project(wanted.project)
    if wanted.agent:
        sessions = sessions.filter(agent=wanted.agent)
    if not keys:
        return []
    weight = Case(
        When(prompt__gt="", then=PROMPT_WEIGHT),
        When(role=Role.ASSISTANT, kind=Kind.PLAIN, tool="", then=REPLY_WEIGHT),
        default=OTHER_WEIGHT,
    )
    # Joining each message to its session would cost as much as all the rest.
    sums = (
        _narrowed(messages_with(keys), wanted)
        .values_list("session_id", "generation")
        .annotate(ranked=Joined(F("pk") * _WEIGHTS + weight), weight=Sum(weight))
    )
    found = {(pk, generation): rest for pk, generation, *rest in sums}
    sessions = sessions.filter(pk__in=index.backend().key_list([pk for pk, _ in found]))
    columns = sessions.values_list("pk", "generation", "last_active_at", "message_count")
    return [
        Candidates(
            pk, active_at, found[pk, generation][1] / (size + 20) ** 0.5, found[pk, generation][0]
        )
        for pk, generation, active_at, size in columns.order_by("-pk")
        if (pk, generation) in found
    ]


def _narrowed(messages: MessageQuerySet, wanted: SearchFilter) -> MessageQuerySet:
    if wanted.role:
        messages = messages.filter(role=wanted.role)
    if wanted.tool:
        messages = messages.filter(tool__iexact=wanted.tool)
    if wanted.since or wanted.until:
        days = _days(wanted)
        messages = messages.filter(
            Q(at__range=days) | Q(at=None, session__last_active_at__range=days)
        )
    return messages


def _days(wanted: SearchFilter) -> tuple[datetime, datetime]:
    return moment_of(wanted.since or date.min, time.min), moment_of(
        wanted.until or date.max, time.max
    )


def _in_artifacts(actor: Actor, keys: list[int], wanted: SearchFilter) -> list[Candidates]:
    if wanted.session or wanted.project or wanted.agent or wanted.role not in (None, Role.TOOL):
        return []
    passages = defaultdict(list)
    for key in keys:
        passages[saved.place_of(key)[0]].append(str(key * _WEIGHTS))
    if not passages:
        return []
    artifacts = Artifact.objects.visible_to(actor).filter(
        pk__in=index.backend().key_list(list(passages)), created_at__range=_days(wanted)
    )
    if wanted.tool:
        artifacts = artifacts.filter(tool_name__iexact=wanted.tool)
    return [
        Candidates(None, created_at, 0, ",".join(passages[pk]))
        for pk, created_at in artifacts.order_by("-pk").values_list("pk", "created_at")
    ]
