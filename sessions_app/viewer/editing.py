"""Renaming, starring and deleting a session."""

from django import forms
from django.contrib import messages
from django.db.models import F
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_http_methods, require_POST
from django_htmx.http import HttpResponseClientRedirect, HttpResponseClientRefresh

from kramweb.core.access import ActorRequest
from kramweb.core.text import clip
from sessions_app.ingest.removal import delete_session
from sessions_app.models import Session


class TitleForm(forms.Form):
    title = forms.CharField(max_length=200, error_messages={"required": "Give it a title."})


@require_POST
def star(request: ActorRequest, uid: str) -> HttpResponse:
    session = _own_session(request, uid)
    session.is_starred = request.POST.get("starred") != "0"
    session.save(update_fields=["is_starred"])
    if request.htmx:
        return render(request, "sessions/viewer/header.html#star", {"session": session})
    return redirect(_next(request) or session)


@require_http_methods(["GET", "POST"])
def rename(request: ActorRequest, uid: str) -> HttpResponse:
    session = _own_session(request, uid)
    form = TitleForm(
        request.POST if request.method == "POST" else None, initial={"title": session.title}
    )
    if not form.is_valid():
        context = {"session": session, "form": form, "next": _next(request)}
        return render(
            request, "sessions/viewer/rename.html", context, status=422 if form.errors else 200
        )
    Session.objects.filter(pk=session.pk).update(
        title=clip(form.cleaned_data["title"], 200),
        title_origin=Session.TitleOrigin.USER,
        revision=F("revision") + 1,
    )
    return _leave(request, _next(request), session.get_absolute_url())


@require_http_methods(["GET", "POST"])
def delete(request: ActorRequest, uid: str) -> HttpResponse:
    session = _own_session(request, uid)
    if request.method == "GET":
        context = {"session": session, "next": _next(request)}
        return render(request, "sessions/viewer/delete.html", context)
    delete_session(session)
    messages.success(request, "The session was deleted.")
    return _leave(request, _next(request), reverse("sessions"))


def _own_session(request: ActorRequest, uid: str) -> Session:
    session = Session.objects.visible_to(request.actor).named(uid)
    session.require_changeable_by(request.actor)
    return session


def _next(request: ActorRequest) -> str:
    url = request.POST.get("next") or request.GET.get("next", "")
    return url if url.startswith("/") and url_has_allowed_host_and_scheme(url, None) else ""


def _leave(request: ActorRequest, url: str, default: str) -> HttpResponse:
    """From a dialog with nowhere else to go, the page under it is shown again."""
    if not request.htmx:
        return redirect(url or default)
    return HttpResponseClientRedirect(url) if url else HttpResponseClientRefresh()
