"""The user's sessions of the last day, by what they need."""

import zlib
from datetime import datetime
from typing import NamedTuple

from django.db.models import Exists, OuterRef
from django.utils import timezone

from core_app import compiled
from core_app.access import Actor
from sessions_app.models import Session
from sessions_app.models.session import STATE_FIELDS, SessionQuerySet
from sessions_app.rules.formats.registry import SAVED_AFTERWARDS
from sessions_app.rules.reasons import Status
from sessions_app.rules.status.judging import SETTLED
from sessions_app.rules.status.states import State
from sessions_app.rules.transcript import Relation
from sessions_app.storage.status import unsettled

FINISHED_ROWS = 8


class BoardRow(NamedTuple):
    session: Session
    state: State


class Board:
    def __init__(self, sessions: list[Session]) -> None:
        self.now = timezone.now()
        self.dismissed: list[Session] = []
        rows = []
        for session in sessions:
            state = session.state
            if session.is_dismissed:
                self.dismissed.append(session)
            elif state.status is Status.WORKING or self.now - state.since < SETTLED:
                rows.append(BoardRow(session, state))
        rows.sort(key=lambda row: (row.state.since, row.session.pk))
        self.needing = [row for row in rows if row.state.needs_user]
        self.working = [row for row in rows if row.state.status is Status.WORKING]
        finished = [row for row in reversed(rows) if row.state.status is Status.IDLE]
        self.finished, self.more_finished = finished[:FINISHED_ROWS], len(finished[FINISHED_ROWS:])

    @classmethod
    def whole(cls, actor: Actor) -> "Board":
        return cls(_whole(actor.user_id, timezone.now() - SETTLED))

    @classmethod
    def light(cls, actor: Actor) -> "Board":
        """Enough for its `version` and its states, at little cost."""
        return cls(_light(actor.user_id, timezone.now() - SETTLED))

    @property
    def rows(self) -> list[BoardRow]:
        return [*self.needing, *self.finished, *self.working]

    @property
    def version(self) -> int:
        """Changes with anything that a row shows, and each minute for the waits."""
        shown = [(session.pk, session.revision, state.reason) for session, state in self.rows]
        return zlib.crc32(f"{shown} {self.more_finished} {self.now:%H%M}".encode())


@compiled.query
def _whole(user_id: int, since: datetime) -> SessionQuerySet:
    sessions = _own_sessions(Actor(user_id), since).select_related("folder__project")
    return sessions.defer("cursor", "folder__packed_evidence")


@compiled.query
def _light(user_id: int, since: datetime) -> SessionQuerySet:
    return _own_sessions(Actor(user_id), since).only("uid", "revision", *STATE_FIELDS)


def _own_sessions(actor: Actor, since: datetime) -> SessionQuerySet:
    """Not those carried on in another, or saved after their run: they wait for nothing."""
    sequels = Session.objects.filter(
        parent=OuterRef("pk"),
        relation=Relation.RESUME,
        request_count__gt=0,
        last_active_at__gt=OuterRef("last_active_at"),
    )
    own = Session.objects.changeable_by(actor).filter(is_warmup=False, message_count__gt=0)
    own = own.exclude(agent__in=SAVED_AFTERWARDS)
    # Asked of each recent one, or SQLite would go through all of the owner's sessions.
    recent = unsettled(Session.objects.all(), since).filter(Exists(own.filter(pk=OuterRef("pk"))))
    return recent.exclude(relation=Relation.SUBAGENT).exclude(Exists(sequels))
