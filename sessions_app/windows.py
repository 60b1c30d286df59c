"""Gathers the evidence for a session's window, some of which other sessions hold."""

from functools import partial

from django.db import transaction
from django.db.models import F, Max

from kramweb.core.config import config
from sessions_app import signals
from sessions_app.context.prices import catalog_window
from sessions_app.context.window import choose_window
from sessions_app.models import Compaction, Session
from sessions_app.models.compaction import CompactionQuerySet

# Where automatic compactions happened, by agent and model.
Evidence = dict[tuple[str, str], int]


def _automatic() -> CompactionQuerySet:
    return Compaction.objects.filter(origin=Compaction.Origin.AGENT, trigger="auto", covers=True)


def window_of(session: Session, evidence: Evidence | None = None) -> tuple[int | None, str]:
    chosen = config().models.get(session.model)
    compacts_at = None
    if session.is_imported and not session.logged_window:
        if session.compaction_count:
            own = _automatic().filter(session=session)
            compacts_at = own.aggregate(most=Max("tokens_before"))["most"]
        if not compacts_at:
            evidence = gather_evidence(session.owner_id) if evidence is None else evidence
            compacts_at = evidence.get((session.agent, session.model))
    return choose_window(
        setting=chosen.window if chosen else None,
        logged=session.logged_window,
        compacts_at=compacts_at,
        catalog=partial(catalog_window, session.model) if session.model else lambda: None,
        largest_bill=session.largest_bill,
    )


def gather_evidence(owner_id: int) -> Evidence:
    found = _automatic().filter(session__owner_id=owner_id).exclude(session__model="")
    by_model = found.values_list("session__agent", "session__model").annotate(Max("tokens_before"))
    return {(agent, model): tokens for agent, model, tokens in by_model}


def revise_windows(owner_id: int | None = None) -> None:
    """Apply new evidence or a changed setting to the sessions that are already stored."""
    sessions = Session.objects.filter(deleted_at=None).defer("cursor", "sparkline", "context_parts")
    if owner_id is not None:
        sessions = sessions.filter(owner_id=owner_id)
    evidence: dict[int, Evidence] = {}
    changed: dict[tuple[int | None, str], list[int]] = {}
    for session in sessions:
        if session.owner_id not in evidence:
            evidence[session.owner_id] = gather_evidence(session.owner_id)
        found = window_of(session, evidence[session.owner_id])
        if found != (session.window, session.window_origin):
            changed.setdefault(found, []).append(session.pk)
    for (window, origin), ids in changed.items():
        with transaction.atomic():
            Session.objects.filter(pk__in=ids).update(
                window=window, window_origin=origin, revision=F("revision") + 1
            )
            signals.usage_changed.send(Session, changes=dict.fromkeys(ids))
