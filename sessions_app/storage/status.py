"""Keeps what each session is doing on its row, and finds sessions by it."""

from collections.abc import Iterable
from datetime import datetime

from django.db.models import F, Q
from django.utils import timezone

from core_app import bulk
from sessions_app.models import MessageRow, Session
from sessions_app.models.session import STATE_FIELDS, SessionQuerySet
from sessions_app.rules.formats.registry import SAVED_AFTERWARDS
from sessions_app.rules.packing.cursor import Cursor
from sessions_app.rules.reasons import Reason, Status
from sessions_app.rules.status.ending import Ending
from sessions_app.rules.status.judging import SETTLED, SILENT_TOOL, settled_reason
from sessions_app.rules.status.states import Reported
from sessions_app.rules.transcript import Message, Relation
from sessions_app.storage import history

ENDING_FIELDS = ("ending", "packed_ending")
_ROWS_OF_AN_ENDING = 20


def report_status(
    session: Session, status: Reported | str, waiting_for: str | None, at: datetime
) -> None:
    """Take a connected agent's word: busy, waiting, idle or closed. A late one is dropped."""
    reason = Reported(status).reason(waiting_for or "")
    is_news = Q(reported_at=None) | Q(reported_at__lte=at)
    Session.objects.filter(is_news, pk=session.pk, deleted_at=None).update(
        reported=reason, reported_at=at, revision=F("revision") + 1
    )


def note_heard(session: Session) -> None:
    """Its agent still runs, so its silence does not mean that it was killed."""
    Session.objects.filter(pk=session.pk).update(heard_at=timezone.now())


def dismiss(session: Session, since: datetime) -> None:
    """Take the state that began then off the Overview. A later one shows again."""
    Session.objects.filter(pk=session.pk).update(dismissed_at=since)


def set_ending(session: Session, ending: Ending) -> None:
    """Set the `ENDING_FIELDS`, without saving."""
    if session.relation == Relation.RESUME and not session.request_count:
        ending = Ending(Reason.CLOSED, ending.at)  # we wrote it, and no agent has opened it yet
    elif session.agent in SAVED_AFTERWARDS and ending.reason.status is not Status.FAILED:
        ending = Ending(Reason.CLOSED, ending.at, text=ending.text)
    session.ending, session.packed_ending = settled_reason(ending), ending.dump()


def follow_subagents(written: Iterable[Session]) -> None:
    """Tell the parents of these sessions whether a subagent of theirs is at work."""
    now = timezone.now()
    parent_ids = {
        session.parent_uid
        for session in written
        if session.relation == Relation.SUBAGENT and now - session.last_active_at < SILENT_TOOL
    }
    for uid in parent_ids:
        subagents = Session.objects.filter(
            parent_uid=uid,
            relation=Relation.SUBAGENT,
            is_warmup=False,
            ending=Reason.STOPPED,  # in the middle of a turn
        )
        busy = subagents.order_by("last_active_at").values_list("last_active_at", flat=True)
        Session.objects.filter(uid=uid).update(subagent_busy_at=busy.last())


def last_messages(session: Session) -> list[Message]:
    rows = MessageRow.objects.of(session).active().order_by("-position")
    return history.bodies(rows[:_ROWS_OF_AN_ENDING])[::-1]


def judge_by_last_messages(session: Session) -> None:
    """Give an ending to a session that was stored without one. The caller has locked it."""
    cursor = Cursor.load(session.cursor)
    cursor.ending = Ending().after(last_messages(session))
    session.cursor = cursor.dump()
    set_ending(session, cursor.ending)
    session.save(update_fields=["cursor", *ENDING_FIELDS])


def unsettled(sessions: SessionQuerySet, since: datetime | None = None) -> SessionQuerySet:
    """Those whose state may still change with time alone: the last day's."""
    since = since or timezone.now() - SETTLED
    # Apart, so that each can use its index.
    written = Session.objects.filter(last_active_at__gt=since).values("pk")
    reported = Session.objects.filter(reported_at__gt=since).values("pk")
    return sessions.filter(pk__in=written.union(reported))


def with_status(sessions: SessionQuerySet, status: Status) -> SessionQuerySet:
    recent = list(unsettled(sessions.select_related(None).defer(None)).only(*STATE_FIELDS))
    matching = [session.pk for session in recent if session.state.status is status]
    endings = [reason.value for reason in Reason if reason.status is status]
    has_settled_so = Q(ending__in=[*endings, ""] if status is Status.IDLE else endings)
    is_recent = Q(pk__in=bulk.listed(session.pk for session in recent))
    return sessions.filter(Q(pk__in=bulk.listed(matching)) | (has_settled_so & ~is_recent))
