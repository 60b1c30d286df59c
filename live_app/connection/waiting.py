"""Brings a compaction that the user asked for, on a page or with a command, to its agent.

Like any answer, it counts once the agent's log shows that it was taken.
"""

import time

from django.db.models import Q

from core_app.errors import Conflict
from live_app.connection.links import Link
from live_app.rules.offers import offer_of
from live_app.rules.protocol import Offer, Order
from sessions_app.compaction import applying, records
from sessions_app.models import Compaction, Session
from sessions_app.rules.compaction.options import MANUAL
from sessions_app.rules.context.pins import state_at, without_pinned
from sessions_app.rules.status.states import Reported
from sessions_app.rules.transcript import AnswerMark
from sessions_app.storage import figures, history

MOST_ORDERS = 3


def order_for(link: Link) -> Order | None:
    """An agent in the middle of a turn is told too, and holds the order until the turn ends."""
    waits = Q(awaits_agent=True, state=Compaction.State.READY, is_abandoned=False)
    found = Compaction.objects.filter(waits, session__uid=link.uid).only("session", "uid").first()
    if found is None or link.status is Reported.CLOSED:
        return None
    orders = link.orders[found.uid]
    if orders and not (link.status is Reported.IDLE and link.read_size == link.log_size):
        return None
    with records.locked(found.session_id) as session:
        row = session.compactions.filter(waits, pk=found.pk).first()
        if row is None or applying.is_claimed(row):
            return None
        if row != applying.waiting(session):
            give_up(session, row.uid, records.OVERTAKEN)
        elif orders >= MOST_ORDERS:
            give_up(session, row.uid, "The agent did not take it.")
        else:
            _claim(row, is_under_way=link.status is Reported.IDLE)
            link.orders[row.uid] += 1
            return Order(reason=MANUAL, compaction=row.uid)
    return None


def _claim(row: Compaction, *, is_under_way: bool) -> None:
    row.details |= {"ordered_at": time.time(), "is_under_way": is_under_way}
    row.save(update_fields=["details"])


def give_up(session: Session, uid: str, reason: str) -> None:
    """It stays ready to resume, and its page says why."""
    with records.locked(session.pk) as current:
        ready = current.compactions.filter(uid=uid, state=Compaction.State.READY)
        if ready.filter(awaits_agent=True).update(awaits_agent=False, error=reason):
            figures.refresh(current)


def offer_stored(
    link: Link, session: Session, uid: str, threshold: int | None, *, has_tool: bool
) -> Offer:
    """The compaction as the user chose it, followed by all that has come since."""
    with records.locked(session.pk) as current:
        row = applying.waiting(current)
        if row is None or row.uid != uid:
            raise Conflict("That compaction no longer waits.")
        _claim(row, is_under_way=True)
        context, pins = history.context_with(row), state_at(row.pins)
        later = history.model_rows(current).filter(position__gte=row.position)
        tail_key = row.tail_key or later.values_list("key", flat=True).first() or ""
    saved = (row.tokens_before or 0) - (row.tokens_after or 0)
    mark = AnswerMark(
        key=row.key,
        session=link.named.id,
        strategy=row.strategy,
        trigger=row.trigger,
        focus=row.details["focus"],
        covers=row.covers,
        agent_threshold=threshold,
        tokens_before=current.context_used,
        tokens_after=max(current.context_used - saved, 0),
        rewritten_tokens=row.rewritten_tokens
        + max(current.context_used - (row.tokens_before or 0), 0),
        artifact=row.artifact_uid or "",
        covered_messages=row.details["covered_messages"],
        head_keys=list(filter(None, [*row.head_keys, pins.opening])) if row.covers else [],
        kept_keys=list(dict.fromkeys([*row.kept_keys, *pins.keys])) if row.covers else [],
        tail_key=tail_key if row.covers else "",
    )
    replaced = without_pinned(row.replacements, pins.keys)
    return offer_of(link.named.agent, context, mark, replaced, has_tool=has_tool)
