"""What the first page shows below the last day's sessions. Each leaves out those already listed."""

from django.db.models import F, Q, QuerySet

from core_app import compiled
from core_app.access import Actor
from sessions_app.models import Compaction, Session
from sessions_app.models.session import is_colleagues_demo
from sessions_app.rules.transcript import Relation
from sessions_app.storage.listing import SessionFilter, list_sessions

# Half of the most common window. A larger window has room for it, but it costs just as much.
HEAVY_TOKENS = 100_000
ROWS = 6


def latest_sessions(actor: Actor, listed: list[Session]) -> list[Session]:
    return list(list_sessions(actor, SessionFilter()).exclude(pk__in=_ids(listed))[:ROWS])


def worth_compacting(actor: Actor, listed: list[Session]) -> list[Session]:
    return _heavy(actor.user_id, _ids(listed))


@compiled.query
def _heavy(user_id: int, left_out: list[int]) -> QuerySet[Session]:
    heavy = Q(context_used__gt=HEAVY_TOKENS) | Q(context_used__gt=F("window") / 2)
    sessions = list_sessions(Actor(user_id), SessionFilter()).filter(heavy)
    resumed = Q(compactions__state=Compaction.State.RESUMED) & ~Q(prepared_parts={})
    return sessions.exclude(pk__in=left_out).exclude(resumed)[:ROWS]


def recent_compactions(actor: Actor, listed: list[Session]) -> list[Compaction]:
    """The newest of each session."""
    shown = Compaction.objects.visible_to(actor).standing().exclude(session__in=_ids(listed))
    newest = (
        shown.filter(is_copy=False, session__deleted_at=None)
        .exclude(is_colleagues_demo(actor, "session__"))
        .select_related("session__folder__project")
        .light()
        .defer("session__cursor", "session__folder__packed_evidence")
        .order_by("-at")[: 5 * ROWS]
    )
    by_session: dict[int, Compaction] = {}
    for compaction in newest:
        by_session.setdefault(compaction.session_id, compaction)
    return list(by_session.values())[:ROWS]


def _ids(sessions: list[Session]) -> list[int]:
    """With those that they carry on, which a reader takes for the same."""
    resumed = (s.parent_id for s in sessions if s.relation == Relation.RESUME and s.parent_id)
    return [*(session.pk for session in sessions), *resumed]
