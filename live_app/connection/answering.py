"""Answers an agent's compaction with a digest.

Only the archive is stored here. The compaction itself is recorded when the agent's log shows that
it was taken, so an answer that comes too late, or is refused, leaves nothing to take back.
"""

import dataclasses
import uuid

from django.db import transaction
from django.db.models import Q
from msgspec.structs import replace

from core_app.database import one_moment
from core_app.errors import KramwebError
from live_app.connection import waiting
from live_app.connection.links import Link
from live_app.connection.thresholds import is_full, threshold_to_book
from live_app.models import Connection
from live_app.rules.offers import OWN_SUMMARY, history_tool_of, offer_of
from live_app.rules.protocol import Compact, Declined, Figures, Offer, Order
from sessions_app.compaction import records
from sessions_app.compaction.snapshots import Snapshot
from sessions_app.models import MessageRow, Session
from sessions_app.rules.compaction.options import (
    FOCUS_CHARACTERS,
    MANUAL,
    CompactionOptions,
    NothingToGain,
)
from sessions_app.rules.compaction.plans import CompactionPlan, make_plan
from sessions_app.rules.compaction.writing import write_offline
from sessions_app.rules.transcript import AnswerMark, Role
from sessions_app.storage import history
from sessions_app.storage.pending_artifacts import save_artifacts

# An answer that leaves more than this of the agent's threshold would be asked for again at once.
MOST_LEFT = 0.9


def answer(link: Link, event: Compact) -> Offer | Declined:
    first_word, _, rest = event.focus.strip().partition(" ")
    if first_word == OWN_SUMMARY:
        return Declined(line="", focus=rest)
    stored = event.cause.compaction if isinstance(event.cause, Order) else ""
    try:
        session = link.caught_up(event.last_key)
        if stored:
            _require_same_end(session, event.last_key)
            threshold = threshold_to_book(link, event.figures)
            offer = waiting.offer_stored(link, session, stored, threshold, has_tool=event.has_tool)
        else:
            offer = _digest(link, session, event)
    except KramwebError as error:
        if stored and (known := link.stored()):
            waiting.give_up(known, stored, f"It could not be applied. {error}")
        return _declined(event, error)
    if not event.is_trial:
        link.ordered_at_size = None
    return offer


def _declined(event: Compact, error: KramwebError) -> Declined:
    if isinstance(event.cause, Order) and not (event.may_be_overflow or is_full(event.figures)):
        return Declined(line=f"kramweb did not compact. {error}", lets_agent=False)
    if event.cause == MANUAL and isinstance(error, NothingToGain):
        line = f"The conversation is too short to fold. `/compact {OWN_SUMMARY}` writes a summary."
        return Declined(line=line, lets_agent=False)
    return Declined(line=f"kramweb left this compaction to the agent. {error}", focus=event.focus)


def _digest(link: Link, session: Session, event: Compact) -> Offer:
    cause, figures = event.cause, event.figures
    trigger = cause.reason if isinstance(cause, Order) else cause.replace("threshold", "auto")
    options = CompactionOptions(focus=event.focus.strip()[:FOCUS_CHARACTERS], trigger=trigger)
    with one_moment():
        session.refresh_from_db()
        _require_same_end(session, event.last_key)
        snapshot = Snapshot.of(session, as_sent=True)
        plan, summary = _planned(snapshot, options, figures)
    after, sizer = plan.after(summary), snapshot.sizer
    room = figures.threshold or figures.window
    if cause != MANUAL and room and sizer.size(after) > MOST_LEFT * room:
        raise KramwebError("The newest messages alone nearly fill the context.")
    cover, tail_key = plan.cover("", summary)
    mark = AnswerMark(
        key=f"answer:{uuid.uuid4()}",
        session=link.named.id,
        strategy=options.strategy,
        trigger=trigger,
        focus=options.focus,
        answers_agent=not isinstance(cause, Order) or is_full(figures),
        agent_threshold=threshold_to_book(link, figures),
        tokens_before=session.context_used,
        tokens_after=sizer.size(after),
        rewritten_tokens=round(plan.rewritten_tokens(summary) * sizer.ratio),
        artifact=plan.archive.uid,
        covered_messages=len(plan.covered),
        head_keys=cover.head_keys,
        kept_keys=cover.kept_keys,
        tail_key=tail_key,
    )
    with records.locked(session.pk) as current:
        save_artifacts(current, plan.artifacts)
        Connection.objects.filter(session=current).update(problem="", problem_at=None)
        transaction.set_rollback(event.is_trial)
    return offer_of(link.named.agent, after, mark, has_tool=event.has_tool)


def _require_same_end(session: Session, last_key: str) -> None:
    """The user may have gone back in a way that the log does not show yet."""
    log = MessageRow.objects.of(session)
    if last := log.filter(key=last_key).first():
        said = history.model_rows(session).filter(Q(role=Role.ASSISTANT) | Q(prompt__gt=""))
        later = said.filter(position__gt=last.position).exclude(key__startswith=last_key)
        if last.is_abandoned or later.exists():
            raise KramwebError("The log does not end where the conversation does.")


def _planned(
    snapshot: Snapshot, options: CompactionOptions, figures: Figures
) -> tuple[CompactionPlan, str]:
    window = figures.window or snapshot.inputs.window
    inputs = dataclasses.replace(
        snapshot.inputs, read_tool=history_tool_of(snapshot.session.agent), window=window
    )
    try:
        plan = make_plan(inputs, options)
        return plan, write_offline(plan)
    except NothingToGain:
        if options.is_automatic:  # the model has yet to see the newest messages
            raise
    plan = make_plan(inputs, replace(options, keep=0))
    return plan, write_offline(plan)
