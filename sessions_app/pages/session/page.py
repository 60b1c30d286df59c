"""Gathers what the session page shows."""

from collections.abc import Sequence
from typing import Any

from core_app.access import Actor
from sessions_app.models import Compaction, Session
from sessions_app.pages.session.address import TranscriptPosition
from sessions_app.pages.session.breakdown import breakdown_of
from sessions_app.pages.session.chart import chart_of
from sessions_app.pages.session.entries import (
    CompactionMarker,
    TranscriptEntry,
    TranscriptItem,
    transcript_of,
)
from sessions_app.pages.session.log import END, RowWindow, ViewedLog
from sessions_app.pages.session.outline import PAGE_TURNS, outline_of
from sessions_app.rules.reasons import Reason
from sessions_app.rules.rendering.markdown import render_markdown
from sessions_app.rules.search.query import parse
from sessions_app.rules.status.calls import plan_of
from sessions_app.rules.transcript import Role
from sessions_app.storage.archive import current_source
from sessions_app.storage.status import last_messages

PAGE_COMPACTIONS = 8
SHOWN_RELATIVES = 100

TemplateContext = dict[str, Any]


def _target_entry(
    entries: list[TranscriptItem],
    position: TranscriptPosition,
    terms: Sequence[str],
) -> TranscriptEntry | CompactionMarker | None:
    """The entry to scroll to and mark, or None if the page opens at its start or end."""
    if position.row_position == END or not (
        position.row_position or position.row or position.compaction
    ):
        return None
    if position.compaction:
        markers = (
            e
            for e in entries
            if isinstance(e, CompactionMarker) and e.compaction == position.compaction
        )
        return next(markers, None)
    messages = [entry for entry in entries if isinstance(entry, TranscriptEntry)]
    own = [e for e in messages if position.row and position.row in (e.row, e.result_row)]
    # A message can make several entries. Prefer one with a search term, and put thinking last.
    own.sort(key=lambda entry: (not any(map(entry.mentions, terms)), entry.kind == "thinking"))
    # If this view hides the message, take the next one that it shows.
    later = (entry for entry in messages if entry.position >= position.row_position)
    return own[0] if own else next(later, messages[-1] if messages else None)


def page_context(
    actor: Actor, position: TranscriptPosition, window: RowWindow, words: str = ""
) -> TemplateContext:
    log, session = position.log, position.log.session
    visible = Session.objects.visible_to(actor)
    relatives = visible.filter(parent=session, is_warmup=False).order_by(
        "relation", "started_at", "pk"
    )
    terms = terms_of(words)
    entries = transcript_of(log, window)
    if target := _target_entry(entries, position, terms):
        target.is_target = True
    return {
        **history_context(session),
        "window": window,
        "entries": entries,
        "position": position,
        "opens_at_end": position.row_position == END,
        "gauge": session.gauge,
        "chart": chart_of(log, position.step),
        "breakdown": breakdown_of(log, position.step),
        "outline": outline_of(log, position.row_position, back=PAGE_TURNS, ahead=PAGE_TURNS),
        "source": current_source(session),
        "parent": visible.filter(pk=session.parent_id).first() if session.parent_id else None,
        "relatives": list(relatives.only("uid", "title", "relation")[:SHOWN_RELATIVES]),
        "superseded": _superseded_generation(log),
        "terms": terms,
        "plan_html": _pending_plan_html(session),
    }


def _pending_plan_html(session: Session) -> str:
    """The plan that waits for approval, if a call holds it. In a reply it shows already."""
    if session.state.reason is not Reason.PLAN:
        return ""
    replies = (each for each in reversed(last_messages(session)) if each.role is Role.ASSISTANT)
    calls = next((reply.calls for reply in replies), [])
    return render_markdown("\n\n".join(map(plan_of, calls)).strip())


def terms_of(words: str) -> list[str]:
    return [term.text for term in parse(words).terms] if words else []


def _superseded_generation(log: ViewedLog) -> int | None:
    """The generation before the one that is shown, if any of its messages remain."""
    shown = log.session.generation if log.generation is None else log.generation
    earlier = log.session.messages.filter(generation__lt=shown).order_by("generation")
    return earlier.values_list("generation", flat=True).last() if shown else None


def history_context(session: Session, skip: int = 0) -> TemplateContext:
    """One page of the session's compactions, newest first, including undone and failed ones."""
    compactions = session.compactions.filter(is_abandoned=False).without_handovers()
    newest = compactions.light().order_by("-position", "-pk")
    page = list(newest[skip : skip + PAGE_COMPACTIONS + 1])
    has_ours = any(compaction.origin == Compaction.Origin.KRAMWEB for compaction in page)
    # Only kramweb's latest compaction can be undone.
    undoable = compactions.ours().standing().values_list("uid", flat=True)
    return {
        "compactions": page[:PAGE_COMPACTIONS],
        "next_compactions": skip + PAGE_COMPACTIONS if len(page) > PAGE_COMPACTIONS else None,
        "undoable_uid": undoable.last() if has_ours else None,
    }
