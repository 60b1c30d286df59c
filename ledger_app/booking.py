"""Writes the ledger as requests and compactions arrive."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from django.db import transaction
from django.db.models import QuerySet, Sum

from core_app import bulk, compiled, wide_rows
from core_app.database import is_disk_full
from ledger_app import buckets
from ledger_app.context_changes import calls_for_parents
from ledger_app.entries import (
    EntryBuilder,
    EntryKey,
    OpenSlot,
    counts_as_session,
    settings_digest,
    slot_of,
)
from ledger_app.models import BookedSession, LedgerEntry, sum_of
from ledger_app.rules.figures import COST_COLUMNS, Figures
from ledger_app.timelines import CARRYING_ON
from sessions_app.models import Compaction, Request, Session
from sessions_app.rules.prices import dollars
from sessions_app.rules.transcript import Relation

logger = logging.getLogger(__name__)

# For each session, the earliest time that may be affected, or None for all of it.
ChangedSince = Mapping[int, datetime | None]

SESSIONS_AT_ONCE = 200
_SESSION_FIELDS = (
    *("owner", "client", "agent", "folder", "relation", "is_warmup", "deleted_at", "window"),
    *("parent", "resumed_compaction_uid", "step_count", "cache_write", "generation"),
    *("is_demo", "cost_usd", "has_unpriced_requests"),
)
_FACT_FIELDS = ("message_facts", "agent_habit", "lookups")
_BOOKED_FIELDS = ("folder", "settings_digest", "session_digest", "open_slot", *_FACT_FIELDS)


def book_quietly(changes: ChangedSince) -> None:
    """Book, but let no fault of the ledger's undo the import that called for it."""
    try:
        with transaction.atomic():
            book(changes)
    except Exception as error:
        if transaction.get_connection().needs_rollback or is_disk_full(error):
            raise  # the database failed, and the caller's transaction with it
        logger.exception("The ledger could not book %d sessions", len(changes))
        # A blank digest marks them as outdated, so the next reader of the ledger books them.
        sessions = Session.objects.filter(pk__in=bulk.listed(list(changes)))
        BookedSession.objects.bulk_create(
            [
                BookedSession(session_id=pk, folder_id=folder)
                for pk, folder in sessions.values_list("pk", "folder")
            ],
            update_conflicts=True,
            unique_fields=["session"],
            update_fields=["settings_digest"],
        )


def book(changes: ChangedSince) -> None:
    """Redo the entries that these changes affect, in the caller's transaction."""
    since = dict(changes)
    for pk, moment in _dependents(changes):
        known = since.get(pk, moment)
        since[pk] = min(known, moment) if known and moment else None
    for ids in bulk.batches(sorted(since), SESSIONS_AT_ONCE):
        _book(load_sessions(ids, lock=True), since)


def forget(session: Session) -> None:
    """Take a session's figures out of the buckets, before its entries go with its row."""
    buckets.add(_delete_entries({session.pk: None}))


def load_sessions(ids: Sequence[int], *, lock: bool = False) -> list[Session]:
    return _locked(list(ids)) if lock else list(_sessions(bulk.listed(ids)))


def _sessions(ids: Any) -> QuerySet[Session]:
    return Session.objects.filter(pk__in=ids).only(*_SESSION_FIELDS).order_by("pk")


@compiled.query
def _locked(ids: list[int]) -> QuerySet[Session]:
    return _sessions(ids).select_for_update(no_key=True)


def _dependents(changes: ChangedSince) -> Iterator[tuple[int, datetime | None]]:
    """Other sessions whose entries rest on these.

    They are forks that hold a copy of a changed compaction, parents whose summary a changed
    subagent wrote, and all that carry a changed session on.
    """
    ids = list(changes)
    holders: dict[str, set[int]] = defaultdict(set)
    for pk, key, at in _agent_compactions(ids):
        if (since := changes[pk]) is None or at >= slot_of(since):
            holders[key].add(pk)
    if holders:
        copies = Compaction.objects.filter(key__in=bulk.listed(holders))
        for pk, key, at in copies.values_list("session", "key", "at"):
            if holders[key] != {pk}:
                yield pk, at
    yield from ((pk, None) for pk in _delegating_parents(ids))
    yield from ((pk, None) for pk in _heirs(set(changes)))


@compiled.query
def _agent_compactions(ids: list[int]) -> QuerySet[Compaction, Any]:
    rows = Compaction.objects.filter(session__in=ids, origin=Compaction.Origin.AGENT)
    return rows.values_list("session", "key", "at")


@compiled.query
def _delegating_parents(ids: list[int]) -> QuerySet[Request, Any]:
    delegated = calls_for_parents(Session.objects.filter(pk__in=ids, parent__isnull=False))
    return delegated.values_list("session__parent", flat=True)


def _heirs(session_ids: set[int]) -> set[int]:
    """The sessions that resume these, and all that carry those on in turn."""
    heirs: set[int] = set()
    while session_ids:
        session_ids = set(_direct_heirs(list(session_ids))) - heirs
        heirs |= session_ids
    return heirs


@compiled.query
def _direct_heirs(ids: list[int]) -> QuerySet[Session, Any]:
    ours = Compaction.objects.filter(session__in=ids, origin=Compaction.Origin.KRAMWEB)
    sessions = Session.objects.values_list("pk", flat=True)
    children = sessions.filter(parent__in=ids)
    return sessions.filter(resumed_compaction_uid__in=ours.values("uid")).union(
        children.filter(relation=Relation.RESUME),
        children.filter(relation=Relation.FORK, parent__relation__in=CARRYING_ON),
    )


@compiled.query
def _booked(ids: list[int]) -> QuerySet[BookedSession]:
    return BookedSession.objects.filter(session__in=ids).defer(*_FACT_FIELDS)


def _session_digest(session: Session) -> str:
    """The facts on a session's own row that all of its entries depend on."""
    family = f"{session.parent_id} {session.resumed_compaction_uid}"
    return f"{session.window} {counts_as_session(session)} {family}"


def _book(sessions: Sequence[Session], since: ChangedSince) -> None:
    settings = settings_digest()
    by_id = {session.pk: session for session in sessions}
    booked = {old.session_id: old for old in _booked(list(by_id))}
    # A session is booked only in part if all that its older entries depend on is the same.
    booked_in_part = {
        pk: since[pk]
        for pk, old in booked.items()
        if (old.settings_digest, old.session_digest, old.folder_id)
        == (settings, _session_digest(by_id[pk]), by_id[pk].folder_id)
    }
    open_slots = {pk: OpenSlot.load(bytes(booked[pk].open_slot)) for pk in booked_in_part}
    builder = EntryBuilder(sessions, booked_in_part, open_slots)
    entries = builder.entries()
    amounts = list(_delete_entries({pk: builder.starts[pk] for pk in booked}))
    amounts += ((buckets.bucket_of(key, by_id[key.session]), row) for key, row in entries.items())
    rows = ((*key[:2], str(key.day), *key[3:], *figures) for key, figures in entries.items())
    bulk.insert(LedgerEntry, bulk.by_field((*EntryKey._fields, *Figures._fields), rows))
    buckets.add(amounts)
    BookedSession.objects.bulk_create(
        [
            BookedSession(
                session_id=session.pk,
                folder_id=session.folder_id,
                settings_digest=settings,
                session_digest=_session_digest(session),
                open_slot=opened.dump() if (opened := builder.open_slot(session.pk)) else b"",
                **builder.facts.get(session.pk, {}),
            )
            for session in sessions
        ],
        update_conflicts=True,
        unique_fields=["session"],
        # `is_reviewed` goes back to False, so the session's findings are redone too.
        update_fields=[*_BOOKED_FIELDS, "is_reviewed"],
    )
    _update_session_costs(sessions)


def _delete_entries(starts: ChangedSince) -> Iterator[tuple[buckets.BucketKey, Figures]]:
    """Delete entries, and yield what that takes from the buckets."""
    whole = [pk for pk, start in starts.items() if start is None]
    rows = _entries_of(whole) if whole else []
    for pk, start in starts.items():
        rows += _entries_since(pk, start) if start else ()
    for bucket, figures in buckets.summed_rows(row[1:] for row in rows).items():
        yield bucket, figures.negated()
    if rows:
        bulk.delete(LedgerEntry.objects.filter(pk__in=bulk.listed(row[0] for row in rows)))


# The session may have moved to another folder since they were booked.
_ENTRY_COLUMNS = ("pk", *buckets.columns("bookedsession__folder"))


@compiled.query
def _entries_of(ids: list[int]) -> QuerySet[LedgerEntry, Any]:
    return LedgerEntry.objects.filter(session__in=ids).values_list(*_ENTRY_COLUMNS)


@compiled.query
def _entries_since(session_id: int, start: datetime) -> QuerySet[LedgerEntry, Any]:
    entries = LedgerEntry.objects.filter(session=session_id, at__gte=start)
    return entries.values_list(*_ENTRY_COLUMNS)


@compiled.query
def _costs(ids: list[int]) -> QuerySet[LedgerEntry, Any]:
    by_session = LedgerEntry.objects.filter(session__in=ids).values_list("session")
    return by_session.annotate(Sum("requests"), Sum("unpriced_requests"), cost=sum_of(COST_COLUMNS))


def _update_session_costs(sessions: Sequence[Session]) -> None:
    totals = {pk: rest for pk, *rest in _costs([session.pk for session in sessions])}
    changed = []
    for session in sessions:
        requests, unpriced, pico = totals.get(session.pk, (0, 0, 0))
        cost_usd = round(dollars(pico), 6) if requests > unpriced else None
        if (session.cost_usd, session.has_unpriced_requests) != (cost_usd, bool(unpriced)):
            session.cost_usd, session.has_unpriced_requests = cost_usd, bool(unpriced)
            changed.append(session)
    wide_rows.update(changed, ["cost_usd", "has_unpriced_requests"])
