"""What a search could not look at, so that finding nothing is not taken for proof."""

from django.db.models import Count, Q, Sum

from artifacts_app.models import Artifact
from core_app.access import Actor
from core_app.text import counted
from sessions_app.models import LongText, Source
from sessions_app.models.session import SessionQuerySet
from sessions_app.search.candidates import SearchFilter, sessions_searched
from sessions_app.storage.search_index import postponed

_SESSIONS_NAMED = 3
_REASONS = {
    LongText.State.DUE: "still being indexed",
    LongText.State.DAMAGED: "whose content is damaged",
}


def describe_gaps(actor: Actor, wanted: SearchFilter, among: SessionQuerySet | None = None) -> str:
    """One sentence, or blank if all was searched."""
    sessions = sessions_searched(actor, wanted, among).order_by()
    gaps = _long_texts(actor, wanted, sessions)
    if waiting := postponed.count_sessions(sessions):
        gaps.insert(0, f"{counted(waiting, 'session')} still being indexed")

    sources = Source.objects.filter(unread_count__gt=0, session__in=sessions)
    current = sources.exclude(state=Source.State.SUPERSEDED)
    if unread := dict(current.values_list("session__uid").annotate(Sum("unread_count"))):
        named = ", ".join(sorted(unread)[:_SESSIONS_NAMED])
        more = len(unread) - _SESSIONS_NAMED
        gaps.append(
            f"log lines or output files that could not be read ({sum(unread.values()):,}), "
            f"in session {named}{f' and {more:,} more' * (more > 0)}"
        )
    return f"Not searched: {'; '.join(gaps)}." if gaps else ""


def _long_texts(actor: Actor, wanted: SearchFilter, sessions: SessionQuerySet) -> list[str]:
    texts = LongText.objects.filter(state__in=_REASONS)
    if not texts.exists():  # as is usual, and the query below takes milliseconds to build
        return []
    seen = Q(outputs__message__session__in=sessions)
    if not (wanted.session or wanted.project or wanted.agent):
        seen |= Q(is_saved=True, artifact__in=Artifact.objects.visible_to(actor))
    counts = texts.filter(seen).values_list("state").annotate(count=Count("pk", distinct=True))
    return [f"{counted(count, 'long text')} {_REASONS[state]}" for state, count in counts]
