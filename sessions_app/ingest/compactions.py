"""Stores the agents' own compactions, and keeps ours in place when a log is read again."""

from datetime import datetime
from typing import Any

from kramweb.core.text import column_text
from sessions_app import blocks
from sessions_app.ingest.packing import Change, fit_key
from sessions_app.models import Compaction, Message, Session
from sessions_app.models.compaction import HANDOVER, compaction_uid


def write_changes(session: Session, changes: list[Change]) -> list[datetime]:
    """Store them, and return their times."""
    for change in changes:
        event = change.compacted or change.cleared
        assert event
        known = {
            "trigger": column_text(event.trigger, 40),
            "tokens_after": event.tokens_after,
            **({"tokens_before": event.tokens_before} if event.tokens_before else {}),
            **_effect(change),
        }
        uid = compaction_uid(session, event.key)
        if not Compaction.objects.filter(uid=uid).update(**known):
            Compaction.objects.create(
                uid=uid,
                session=session,
                key=event.key,
                origin=Compaction.Origin.AGENT,
                state=Compaction.State.APPLIED,
                at=change.at,
                position=change.position,
                after_key=change.after_key,
                is_copy=event.copied or known["strategy"] == HANDOVER,
                **({"tokens_before": change.used or None} | known),
            )
    return [change.at for change in changes]


def _effect(change: Change) -> dict[str, Any]:
    if compacted := change.compacted:
        return {
            "strategy": HANDOVER if compacted.handed_over else "summary",
            "covers": True,
            "summary": column_text(compacted.summary, None),
            "is_encrypted": compacted.encrypted,
            "carried": blocks.pack_messages(compacted.carried),
            "kept_keys": [fit_key(key) for key in compacted.kept_keys],
            "tail_key": fit_key(compacted.tail_key),
        }
    cleared = change.cleared.replacements if change.cleared else {}
    replacements = {fit_key(key): column_text(text, None) for key, text in cleared.items()}
    return {"strategy": "clear", "replacements": replacements}


def set_aside(session: Session) -> None:
    """The messages that they covered are superseded."""
    compactions = Compaction.objects.filter(session=session)
    if session.is_imported:
        compactions.filter(origin=Compaction.Origin.AGENT).delete()
    compactions.update(is_abandoned=True)
    session.compaction_count = 0


def reattach_ours(session: Session) -> None:
    """Put our compactions back behind the messages that they followed, if those remain."""
    ours = Compaction.objects.filter(session=session, origin=Compaction.Origin.KRAMWEB)
    log = Message.objects.of(session)
    for pk, after_key in ours.values_list("pk", "after_key"):
        if row := log.filter(key=after_key).first():
            ours.filter(pk=pk).update(position=row.position + 1, is_abandoned=row.is_abandoned)
