"""Which part of the ledger a report covers."""

from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Any, Self, TypeVar

from django.contrib.auth.models import User
from django.db.models import Q, QuerySet

from core_app.access import Actor, OwnedQuerySet
from core_app.days import check_days
from core_app.errors import Forbidden, NotFound
from core_app.text import clip, column_text
from ledger_app.models import EngramDay, LedgerBucket, LedgerEntry
from ledger_app.rules.figures import SavingSource
from ledger_app.rules.grouping import Grouping
from sessions_app.models import Folder, Session

Rows = TypeVar("Rows", bound=OwnedQuerySet[Any])

_COLUMNS = {
    Grouping.PROJECT: "folder__project__path",
    Grouping.AGENT: "agent",
    Grouping.PERSON: "owner__username",
}


@dataclass(frozen=True)
class LedgerScope:
    actor: Actor
    first_day: date | None = None
    last_day: date | None = None
    project: str = ""  # a name or a path
    agent: str = ""
    model: str = ""
    session: Session | None = None
    person: str = ""  # a username; only staff see anyone but themselves
    without_demo: bool = False  # leaves out the actor's own too

    def __post_init__(self) -> None:
        check_days(self.first_day, self.last_day)

    @classmethod
    def of(cls, actor: Actor, **filters: Any) -> Self:
        """From filters as a user gives them, where `session` is an id or the start of one."""
        session = filters.pop("session", "")
        found = Session.named(actor, session) if session else None
        if person := filters.get("person"):
            _check_person(actor, person)
        return cls(actor, session=found, **filters)

    @property
    def days(self) -> tuple[date, date]:
        return self.first_day or date.min, self.last_day or date.max

    def days_in(self, period: Grouping, day: date) -> tuple[date, date]:
        """The first and last day of the period around `day`, as far as it is in the scope."""
        (first, last), (earliest, latest) = period.period(day), self.days
        return max(first, earliest), min(last, latest)

    def on_days(self, first: date | None, last: date | None) -> Self:
        return self._changed(first_day=first, last_day=last)

    def _changed(self, **filters: Any) -> Self:
        """What is known of the demo sessions holds for any days and filters."""
        scope = replace(self, **filters)
        vars(scope).update(_demo_folders=self._demo_folders, _needs_entries=self._needs_entries)
        return scope

    def buckets(self) -> QuerySet[LedgerBucket]:
        return self.narrow(LedgerBucket.objects.all())

    def entries(self) -> QuerySet[LedgerEntry]:
        return self.narrow(LedgerEntry.objects.all())

    def stored(self) -> QuerySet[Any]:
        """Buckets are fewer, but only entries know their session."""
        return self.entries() if self._needs_entries else self.buckets()

    def column(self, grouping: Grouping) -> str:
        """The lookup from a row of `stored` to its project's path, agent, model or person."""
        if grouping is Grouping.MODEL:
            return "model"
        return "session__" * self._needs_entries + _COLUMNS[grouping]

    def spent_in(self, grouping: Grouping) -> set[str]:
        """What the filter for this grouping can choose and find something, beside the others."""
        others = self._changed(**{grouping.value: ""})
        return set(others.stored().values_list(others.column(grouping), flat=True).distinct())

    @property
    def has_colleagues(self) -> bool:
        """The actor sees real sessions of other people, so unfiltered figures are a team's."""
        if self.actor.client or not self.actor.is_staff:
            return False
        return Session.objects.filter(is_demo=False).exclude(owner=self.actor.user_id).exists()

    def has_demo(self) -> bool:
        demos = Session.objects.filter(owner=self.actor.user_id, is_demo=True)
        return self.entries().filter(session__in=demos).exists()

    def narrow(self, rows: Rows) -> Rows:
        """Apply every filter, to rows that have a day and a model."""
        wanted = Q(day__range=self.days) & self._sessions(rows.scope)
        if self.model:
            wanted &= Q(model=self.model)
        return rows.visible_to(self.actor).filter(wanted)

    def by_session(self, rows: Rows) -> Rows:
        """Apply only the filters that choose sessions, and not the days or the model."""
        return rows.visible_to(self.actor).filter(self._sessions(rows.scope))

    def engram_days(self) -> QuerySet[EngramDay]:
        rows = EngramDay.objects.visible_to(self.actor).filter(day__range=self.days)
        if self.session or self.model or self.agent not in ("", SavingSource.ENGRAM):
            return rows.none()
        if self.person:
            rows = rows.filter(owner__username=self.person)
        if not self.project:
            return rows
        folders = Folder.objects.visible_to(self.actor)
        in_project = Q(workspace__in=folders.in_project(self.project).values("path"))
        named = Q(workspace=self.project) | Q(name=self.project)
        return rows.filter(in_project | (named & ~Q(workspace__in=folders.values("path"))))

    def _sessions(self, via: str) -> Q:
        """`via` is the lookup from a row to what holds its folder and agent."""
        wanted = Q(session=self.session) if self.session else Q()
        if self.project:
            wanted &= Q((f"{via}folder__in", Folder.objects.in_project(self.project)))
        if self.agent:
            wanted &= Q((f"{via}agent", self.agent))
        if self.person:
            wanted &= Q((f"{via}owner__username", self.person))
        if hidden := self._demo_folders:
            # A bucket knows only its folder. See `_needs_entries`.
            is_demo = Q((f"{via}is_demo", True)) if via else Q()
            wanted &= ~(Q((f"{via}folder__in", hidden)) & is_demo)
        return wanted

    @cached_property
    def _demo_folders(self) -> list[int]:
        """Where the demo sessions to leave out lie. One's own count, but not among a team's."""
        me = self.actor.user_id
        if self.without_demo:
            demos = Session.objects.filter(owner=me, is_demo=True)
            return list(demos.values_list("folder", flat=True).distinct())
        if self.session or self.actor.client or not self.actor.is_staff:
            return []
        # With DISTINCT, SQLite would walk every session, and not the index of the demos.
        owners = dict(Session.objects.filter(is_demo=True).values_list("folder", "owner"))
        is_team = me in owners.values() and self.has_colleagues
        return [folder for folder, owner in owners.items() if is_team or owner != me]

    @cached_property
    def _needs_entries(self) -> bool:
        """For one session, or if real ones share a folder, and so buckets, with a demo."""
        real = Session.objects.filter(folder__in=self._demo_folders, is_demo=False)
        return bool(self.session) or real.exists()


def _check_person(actor: Actor, name: str) -> None:
    """An empty report would say that this person spent nothing. Only staff learn who exists."""
    user = User.objects.filter(username=column_text(name)).first()
    if user and user.pk == actor.user_id:
        return
    if actor.client or not actor.is_staff:
        raise Forbidden("Only staff can see another person's figures, and not with a token.")
    if not user:
        raise NotFound(f"No user is named {clip(name, 80)!r}.")
