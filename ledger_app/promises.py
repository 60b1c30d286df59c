"""What a replay promised before the user connected, beside what has been booked since."""

from dataclasses import replace
from datetime import date, timedelta

import msgspec
from django.db.models import Exists, Min, OuterRef
from django.utils import timezone
from pydantic import BaseModel, Field

from core_app import jobs
from core_app.access import Actor
from core_app.config import time_zone
from core_app.shapes import Json
from ledger_app.models import Promise
from ledger_app.replays import run_replay
from ledger_app.reports import LedgerReport
from ledger_app.rules.figures import SavingSource
from ledger_app.scope import LedgerScope
from live_app.models import Connection
from sessions_app.models import Compaction, Session
from sessions_app.rules.compaction.read_backs import ASSUMED_RATE
from sessions_app.rules.policy.policy import Policy

SHOWN_AFTER = timedelta(days=7)
LOOKS_BACK = timedelta(days=30)
MOST_REQUESTS_WHILE_WAITING = 500  # more would hold up a page, so the worker replays them


class SinceConnecting(BaseModel):
    """For all of the user's own sessions, whatever the filters."""

    day: date = Field(description="When an agent was first connected.")
    projected_share: float | None = Field(
        description="What the advised policy would have saved of the spend in the 30 days before. "
        "Null if nothing was spent then, or while `is_replaying`."
    )
    is_replaying: bool
    realized_share: float | None = Field(description="Of what would have been spent since.")
    realized_usd: float | None
    cost_usd: float | None = Field(description="What was spent since.")


def since_connecting(actor: Actor, *, waits: bool = False) -> SinceConnecting | None:
    """None during the first week. With `waits`, no replay is left to the worker."""
    actor = replace(actor, is_staff=False)  # staff would see the team's spend
    day = _connected_on(actor)
    if day is None or timezone.localdate(timezone=time_zone()) - day < SHOWN_AFTER:
        return None
    promise = Promise.objects.filter(owner=actor.user_id).first()
    if promise is None:
        requests = LedgerReport(_before(actor, day)).totals.spend.requests
        if waits or requests <= MOST_REQUESTS_WHILE_WAITING:
            promise = _replay(actor, day)
        else:
            lock = f"ledger-promise:{actor.user_id}"
            promise_job.enqueue(actor, lock, viewer=msgspec.to_builtins(actor), day=str(day))
    totals = LedgerReport(LedgerScope(actor, day, without_demo=True)).totals
    ours, spend = totals.of_source(SavingSource.KRAMWEB), totals.spend
    without_us = spend.cost_pico + ours.net_pico
    return SinceConnecting(
        day=day,
        projected_share=promise.share if promise else None,
        is_replaying=promise is None,
        realized_share=ours.net_pico / without_us if without_us > 0 else None,
        realized_usd=None if ours.net_usd is None else float(ours.net_usd),
        cost_usd=None if spend.cost_usd is None else float(spend.cost_usd),
    )


def _connected_on(actor: Actor) -> date | None:
    if actor.client:
        return None  # its token sees only a part of what the promise is about
    if promise := Promise.objects.filter(owner=actor.user_id).first():
        return promise.day
    # A connection holds only when it was last seen, and on a team server there is none.
    seen = Connection.objects.filter(owner=actor.user_id).aggregate(at=Min("last_seen_at"))
    # With a join, SQLite would walk all of the owner's sessions.
    own = Session.objects.filter(pk=OuterRef("session"), owner=actor.user_id)
    taken = Compaction.objects.filter(Exists(own), is_in_agent=True)
    moments = filter(None, (seen["at"], taken.aggregate(first=Min("at"))["first"]))
    return min((moment.astimezone(time_zone()).date() for moment in moments), default=None)


def _before(actor: Actor, day: date) -> LedgerScope:
    return LedgerScope(actor, day - LOOKS_BACK, day - timedelta(days=1), without_demo=True)


def _replay(actor: Actor, day: date) -> Promise:
    """With the assumed read-backs, as the user would have seen it then."""
    outcome = run_replay(_before(actor, day), Policy.advised(), is_auto=True, rate=ASSUMED_RATE)
    share = float((outcome.net_usd or 0) / outcome.real_usd) if outcome.real_usd else None
    values = {"day": day, "share": share}
    return Promise.objects.get_or_create(owner_id=actor.user_id, defaults=values)[0]


@jobs.kind("ledger-promise")
def promise_job(run: jobs.Run, viewer: Json, day: str) -> Json:
    actor = Actor(**viewer)
    # A page that waits for the figure asks again while the first job runs.
    if not Promise.objects.filter(owner=actor.user_id).exists():
        _replay(actor, date.fromisoformat(day))
    return {}
