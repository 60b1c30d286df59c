"""Looks through sessions for findings and for what they carried, a set of them at a time."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime, time, timedelta
from functools import cache

from django.db import transaction
from django.db.models import Count, F, Q, QuerySet, Sum
from django.utils import timezone

from core_app import bulk, jobs
from core_app.config import time_zone
from core_app.days import moment_of
from core_app.models import Job
from core_app.shapes import Json
from core_app.text import clip, column_text
from ledger_app.carried import review as carried
from ledger_app.carried.loads import read_listed
from ledger_app.context_changes import ContextChanges, requests_by_session
from ledger_app.models import BookedSession, Finding, FindingShare
from ledger_app.rules.findings import WasteFound, find_waste
from ledger_app.rules.money import current_prices
from ledger_app.scope import LedgerScope
from ledger_app.timelines import TimelineReader
from ledger_app.tool_outputs import outputs_of
from sessions_app.models import MessageRow, Session

LOCK = "ledger-review"
PAUSE_BETWEEN_REVIEWS = timedelta(minutes=1)
MOST_PER_SESSION = 200
# A set's rows are all in memory, and are written in one transaction.
SESSIONS_AT_ONCE = 500
MESSAGES_AT_ONCE = 20_000
MOST_MESSAGES_WHILE_WAITING = 80_000  # more would hold up a page, so the worker takes them

_SESSION_FIELDS = (
    *("uid", "owner", "agent", "agent_version", "relation", "parent", "resumed_compaction_uid"),
    *("is_warmup", "own_from", "generation", "revision", "deleted_at", "step_count", "window"),
)
_FINDING_FIELDS = (
    *("id", "session", "kind", "day", "model", "pico", "tokens", "requests", "seconds"),
    *("subject", "message_key", "first_message_key"),
)
_SHARE_FIELDS = ("finding", "day", "model", "pico")


def unreviewed(scope: LedgerScope) -> QuerySet[BookedSession]:
    waiting = scope.by_session(BookedSession.objects.all()).filter(is_reviewed=False)
    if scope.first_day:
        waiting = waiting.filter(session__last_active_at__gte=moment_of(scope.first_day, time.min))
    return waiting


def review_soon(scope: LedgerScope) -> int:
    """Review what is new if that is quick, else in the worker. Returns how many sessions wait."""
    booked, now = unreviewed(scope), timezone.now()
    # A live session is always behind. It is left to the worker, which takes it once in a while.
    is_idle = ~Q(session__last_active_at__range=(now - PAUSE_BETWEEN_REVIEWS, now))
    new = booked.aggregate(
        sessions=Count("pk"), idle_messages=Sum("session__message_count", filter=is_idle)
    )
    if not new["sessions"]:
        return 0
    if new["idle_messages"] is not None and new["idle_messages"] <= MOST_MESSAGES_WHILE_WAITING:
        review(booked.filter(is_idle))
    done = Job.objects.filter(kind=review_job.name, state=Job.State.DONE).order_by("pk").last()
    if done and done.finished_at and now - done.finished_at < PAUSE_BETWEEN_REVIEWS:
        booked = booked.exclude(session__last_active_at__range=(done.created_at, timezone.now()))
    if waiting := booked.count():
        review_job.enqueue(None, LOCK)
    return waiting


@jobs.kind("ledger-review")
def review_job(run: jobs.Run) -> Json:
    review(BookedSession.objects.filter(is_reviewed=False))
    return {}


def review(booked: QuerySet[BookedSession]) -> None:
    """Find these sessions' waste and what they carried anew, the most recent first."""
    newest_first = booked.order_by("-session__last_active_at")
    sizes = dict(newest_first.values_list("session", "session__message_count"))
    for ids in bulk.sized_batches(sizes, SESSIONS_AT_ONCE, MESSAGES_AT_ONCE):
        # Another process may have reviewed some of them meanwhile.
        wanted = booked.filter(session__in=bulk.listed(ids)).values("session")
        rows = Session.objects.filter(pk__in=wanted).only(*_SESSION_FIELDS)
        by_id = {session.pk: session for session in rows}
        if by_id:
            _Review([by_id[pk] for pk in ids if pk in by_id]).store()


def forget(session_ids: Sequence[int]) -> None:
    """Remove all that reviews have stored of these sessions."""
    ids = bulk.listed(session_ids)
    bulk.delete(FindingShare.objects.filter(finding__session__in=ids))
    for model in (Finding, *carried.MODELS):
        bulk.delete(model.objects.filter(session__in=ids))


class _Review:
    """Works out a set of sessions with no lock held. `store` then writes it."""

    def __init__(self, sessions: list[Session]) -> None:
        self._sessions, self._zone = sessions, time_zone()
        self._found: dict[int, list[WasteFound]] = defaultdict(list)
        self._carried: dict[int, carried.CarriedRows] = {}
        billed = [session for session in sessions if session.step_count and not session.deleted_at]
        ids = [session.pk for session in billed]
        requests, outputs = requests_by_session(ids), outputs_of(ids)
        changes, listed = ContextChanges(billed), read_listed(billed)
        price_of = current_prices()
        for session in billed:
            if own := requests[session.pk]:
                prices = [price_of(request) for request in own]
                timeline = TimelineReader(session, changes).outline(own)
                found = find_waste(timeline, outputs[session.pk], prices)
                self._found[session.pk] = found[:MOST_PER_SESSION]
                self._carried[session.pk] = carried.carried_rows(
                    session, own, prices, listed[session.pk], self._zone
                )
        self._keys = self._message_keys()

    def _message_keys(self) -> dict[tuple[int, int | None], str]:
        """By session and position, those of the messages that the findings lead to."""
        places = {
            (pk, position)
            for pk, found in self._found.items()
            for one in found
            for position in (one.position, one.first_position)
            if position is not None
        }
        rows = MessageRow.objects.current_of({pk for pk, _ in places})
        rows = rows.filter(position__in=bulk.listed({position for _, position in places}))
        # Every session has most of those positions, so the pairs are checked too, each as a number.
        pairs = bulk.listed(position * 2**32 + pk for pk, position in places)
        rows = rows.alias(pair=F("position") * 2**32 + F("session_id")).filter(pair__in=pairs)
        return {(pk, at): key for pk, at, key in rows.values_list("session", "position", "key")}

    def store(self) -> None:
        # Waiting for one session while holding others could deadlock with an import.
        for busy in self._store(self._sessions, skip_locked=True):
            self._store([busy], skip_locked=False)

    @transaction.atomic
    def _store(self, sessions: list[Session], *, skip_locked: bool) -> list[Session]:
        """Returns those that it could not lock."""
        rows = Session.objects.filter(pk__in=bulk.listed(s.pk for s in sessions))
        locked = rows.select_for_update(no_key=True, skip_locked=skip_locked)
        now = {pk: rest for pk, *rest in locked.values_list("pk", "deleted_at", "revision")}
        # A session may have been deleted meanwhile, or have changed and need another look.
        kept = [s for s in sessions if s.pk in now and now[s.pk][0] == s.deleted_at]
        ids = [session.pk for session in kept]
        forget(ids)
        self._store_findings(ids)
        carried.store([self._carried[pk] for pk in ids if pk in self._carried])
        unchanged = bulk.listed(s.pk for s in kept if now[s.pk][1] == s.revision)
        BookedSession.objects.filter(session__in=unchanged).update(is_reviewed=True)
        return [session for session in sessions if session.pk not in now]

    def _store_findings(self, session_ids: list[int]) -> None:
        found = [(pk, one) for pk in session_ids for one in self._found[pk]]
        findings, shares = [], []
        day_of = cache(lambda at: str(at.astimezone(self._zone).date()))
        for row_id, (pk, one) in zip(bulk.reserve_ids(Finding, len(found)), found, strict=True):
            first = one.paid[0][0]
            findings.append(
                (
                    *(row_id, pk, str(one.kind), day_of(first.at)),
                    *(first.model, one.pico, one.tokens, one.requests, one.seconds),
                    column_text(clip(one.subject, 200)),
                    *(self._keys.get((pk, at), "") for at in (one.position, one.first_position)),
                )
            )
            paid = _paid_by_period(one, day_of).items()
            shares += [(row_id, day, model, pico) for (day, model), pico in paid]
        bulk.insert(Finding, bulk.by_field(_FINDING_FIELDS, findings))
        bulk.insert(FindingShare, bulk.by_field(_SHARE_FIELDS, shares))


def _paid_by_period(
    found: WasteFound, day_of: Callable[[datetime], str]
) -> dict[tuple[str, str], int]:
    sums: dict[tuple[str, str], int] = defaultdict(int)
    for request, pico in found.paid:
        sums[day_of(request.at), request.model] += pico
    return sums
