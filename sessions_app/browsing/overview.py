"""What the first page draws attention to."""

from dataclasses import dataclass
from datetime import timedelta

from django.db.models import F, Q
from django.utils import timezone

from kramweb.core.access import Actor
from kramweb.core.text import short_count
from sessions_app.gauge import Gauge
from sessions_app.listing import SessionFilter, list_sessions
from sessions_app.models import Compaction, Session

ACTIVE = timedelta(minutes=15)
# Half of the most common window. In a larger one it is below every tier, and costs the same.
HEAVY_TOKENS = 100_000
ROWS = 6


@dataclass(frozen=True)
class Candidate:
    session: Session
    reason: str


def recent_sessions(actor: Actor) -> tuple[list[Session], bool]:
    """The sessions that are active now, or else the latest; and which of the two they are."""
    latest = list(list_sessions(actor, SessionFilter())[: 2 * ROWS])
    active = [s for s in latest if timezone.now() - s.last_active_at < ACTIVE]
    return active or latest[:ROWS], bool(active)


def worth_compacting(actor: Actor) -> list[Candidate]:
    heavy = Q(context_used__gt=HEAVY_TOKENS) | Q(context_used__gt=F("window") / 2)
    sessions = list_sessions(actor, SessionFilter()).filter(heavy, owner_id=actor.user_id)
    return [Candidate(session, _reason(Gauge.of(session))) for session in sessions[:ROWS]]


def _reason(gauge: Gauge) -> str:
    if gauge.tier in ("hard", "emergency"):
        size = f"{gauge.percent}% full, so the agent will soon compact it and forget"
    else:
        size = f"Every request carries {short_count(gauge.used)} tokens"
    cache = "The cache is cold, so now is the cheapest moment." if gauge.is_cache_cold else ""
    return f"{size}. {cache}".strip()


def recent_compactions(actor: Actor) -> list[Compaction]:
    shown = Compaction.objects.visible_to(actor).standing()
    return list(
        shown.filter(is_copy=False, session__deleted_at=None)
        .select_related("session")
        .defer("summary", "replacements", "carried", "details", "session__cursor")
        .order_by("-at")[:ROWS]
    )
