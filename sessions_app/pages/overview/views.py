from http import HTTPStatus

from django import forms
from django.http import HttpResponse, JsonResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe
from django_htmx.http import trigger_client_event

from core_app.access import ActorRequest
from core_app.forms import validated
from sessions_app.compaction.button import Buttons
from sessions_app.demo.service import demo_sessions
from sessions_app.models import Session
from sessions_app.pages.onboarding.views import welcome
from sessions_app.pages.overview import highlights
from sessions_app.pages.overview.board import Board, BoardRow
from sessions_app.pages.overview.notifications import notification_of
from sessions_app.storage import status
from sessions_app.storage.listing import list_projects, load_other_owners

PROJECT_ROWS = 5


class DismissForm(forms.Form):
    since = forms.DateTimeField()  # of the state that the user saw, which may have moved on


@require_safe
def overview_page(request: ActorRequest) -> HttpResponse:
    actor, board = request.actor, Board.whole(request.actor)
    listed = [row.session for row in board.rows]
    earlier = [] if listed else highlights.latest_sessions(actor, board.dismissed)
    listed += earlier
    if not (listed or board.dismissed):
        return welcome(request)
    load_other_owners(actor, earlier)
    candidates = highlights.worth_compacting(actor, listed)
    context = {
        "board": board,
        "earlier": [BoardRow(session, session.state) for session in earlier],
        "has_demo": demo_sessions(actor).exists(),
        "candidates": candidates,
        "buttons": Buttons(listed + candidates),
        "compactions": highlights.recent_compactions(actor, listed + candidates),
    }
    return render(request, "sessions/pages/overview/overview.html", context)


@require_safe
def projects_panel(request: ActorRequest) -> HttpResponse:
    """It counts every session, so it is not part of the page that reloads with each change."""
    projects = list_projects(request.actor).select_related("owner")[:PROJECT_ROWS]
    return render(request, "sessions/pages/overview/overview.html#projects", {"projects": projects})


@require_safe
@never_cache
def pulse(request: ActorRequest) -> HttpResponse:
    """Polled once for all of a browser's tabs."""
    board = Board.light(request.actor)
    needing = [row.session.uid for row in board.needing]
    return JsonResponse({"version": board.version, "needing": needing})


@require_safe
@never_cache
def notification(request: ActorRequest, uid: str) -> HttpResponse:
    return JsonResponse(notification_of(Session.named(request.actor, uid)))


@require_POST
def dismiss(request: ActorRequest, uid: str) -> HttpResponse:
    session = Session.named(request.actor, uid)
    session.require_changeable_by(request.actor)
    status.dismiss(session, validated(DismissForm(request.POST))["since"])
    return trigger_client_event(HttpResponse(status=HTTPStatus.NO_CONTENT), "sessions-changed")
