"""The session page, and the parts of it that load later."""

from typing import Any

from django.db.models import Min
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_safe

from kramweb.core.access import ActorRequest
from kramweb.core.forms import validated
from sessions_app.models import Session
from sessions_app.rendering.markdown import render_markdown
from sessions_app.search.service import find_in_session
from sessions_app.viewer import details, page
from sessions_app.viewer.address import AddressForm, Place, log_of, place_of, step_of
from sessions_app.viewer.log import END, Log
from sessions_app.viewer.outline import PAGE_TURNS, outline_of

PAGE_HITS = 30
NO_CONTENT = 204


def _read(request: ActorRequest, uid: str) -> tuple[Log, dict[str, Any]]:
    asked = validated(AddressForm(request.GET))
    return log_of(Session.objects.visible_to(request.actor).named(uid), asked), asked


def _part(request: ActorRequest, log: Log, name: str, context: page.Context) -> HttpResponse:
    return render(
        request, f"sessions/viewer/{name}.html", page.log_context(request.actor, log) | context
    )


def _direction(asked: dict[str, Any], size: int) -> dict[str, int]:
    """`end` asks for what comes before a position, and `start` for what comes from one on."""
    if "end" in asked:
        return {"anchor": asked["end"], "back": size}
    return {"anchor": asked.get("start", 0), "ahead": size}


@require_safe
def session_page(request: ActorRequest, uid: str, key: str = "") -> HttpResponse:
    log, asked = _read(request, uid)
    place = place_of(log.session, asked, key)
    context = page.page_context(request.actor, place, page.window_at(place), asked.get("q", ""))
    return render(request, "sessions/viewer/session.html", context)


@require_safe
def changes(request: ActorRequest, uid: str) -> HttpResponse:
    """Nothing while `revision` is current; then the page, with its transcript from `start` on."""
    log, asked = _read(request, uid)
    if asked.get("revision") == log.session.revision:
        return HttpResponse(status=NO_CONTENT)
    start = asked.get("start", END)
    rewinds = log.every_row.filter(position__gte=start, follows__isnull=False)
    if (follows := rewinds.aggregate(first=Min("follows"))["first"]) is not None:
        start = min(start, follows + 1)
    place = Place(log, END, step=step_of(log.session, asked))
    context = page.page_context(request.actor, place, log.window(start, ahead=3 * page.WINDOW_ROWS))
    return render(request, "sessions/viewer/session.html", context)


@require_safe
def transcript(request: ActorRequest, uid: str) -> HttpResponse:
    log, asked = _read(request, uid)
    window = log.window(**_direction(asked, page.WINDOW_ROWS))
    return _part(request, log, "window", page.window_context(log, window))


@require_safe
def outline(request: ActorRequest, uid: str) -> HttpResponse:
    log, asked = _read(request, uid)
    return _part(
        request, log, "outline", {"outline": outline_of(log, **_direction(asked, PAGE_TURNS))}
    )


@require_safe
def entry(request: ActorRequest, uid: str) -> HttpResponse:
    log, asked = _read(request, uid)
    opened = details.open_entry(log, asked.get("start", 0), asked)
    subagent = details.subagent_of(request.actor, log.session, opened)
    return _part(request, log, "detail", {"entry": opened, "subagent": subagent})


@require_safe
def summary(request: ActorRequest, uid: str) -> HttpResponse:
    log, asked = _read(request, uid)
    compaction = log.session.compactions.all().named(asked.get("compaction", ""))
    context = {
        "compaction": compaction,
        "summary": render_markdown(compaction.summary),
        "carried": compaction.cover.carried,
    }
    return _part(request, log, "summary", context)


@require_safe
def compactions(request: ActorRequest, uid: str) -> HttpResponse:
    log, asked = _read(request, uid)
    return _part(request, log, "history", page.history_context(log.session, asked.get("start", 0)))


@require_safe
def find(request: ActorRequest, uid: str) -> HttpResponse:
    log, asked = _read(request, uid)
    words, offset = asked.get("q", ""), asked.get("start", 0)
    found = find_in_session(log.session, words, offset=offset, limit=PAGE_HITS) if words else None
    context = {"found": found, "words": words, "terms": page.terms_of(words), "offset": offset}
    return _part(request, log, "hits", context)


@require_safe
def jump(request: ActorRequest, uid: str) -> HttpResponse:
    """Leads to the first turn or compaction from `start` on, or to the last one before `end`."""
    log, asked = _read(request, uid)
    is_turn = asked.get("to") == "turn"
    places = log.rows.filter(prompt__gt="") if is_turn else log.compactions
    names = places.values_list("key" if is_turn else "uid", flat=True)
    if "end" in asked:
        name = names.filter(position__lt=asked["end"]).last()
    else:
        name = names.filter(position__gte=asked.get("start", 0)).first()
    if name is None:
        return HttpResponse(status=NO_CONTENT)
    if is_turn:
        return redirect(f"{reverse('message', args=[log.session.uid, name])}?{log.query}")
    return redirect(f"{log.session.get_absolute_url()}?compaction={name}&{log.query}")
