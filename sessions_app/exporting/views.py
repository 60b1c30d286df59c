from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.views.decorators.http import require_safe

from kramweb.core.access import ActorRequest
from kramweb.core.errors import KramwebError
from sessions_app.exporting.forms import FORMAT_CHOICES, ExportForm
from sessions_app.exporting.options import ExportFormat
from sessions_app.exporting.service import export_session
from sessions_app.models import Session


@require_safe
def export(request: ActorRequest, uid: str) -> HttpResponseBase:
    """The choices, or with `format` the download."""
    session = Session.objects.visible_to(request.actor).named(uid)
    form, error = ExportForm(request.GET), ""
    if form.is_valid():
        try:
            return export_session(session, **form.cleaned_data).as_download()
        except KramwebError as refusal:
            error = str(refusal)
    elif "format" in request.GET:
        error = str(form.errors["format"][0])
    formats = {
        format: words
        for format, words in FORMAT_CHOICES.items()
        if session.is_imported or format is not ExportFormat.ORIGINAL
    }
    values = {"session": session, "formats": formats, "chosen": form.cleaned_data, "error": error}
    return render(request, "sessions/exporting/export.html", values, status=400 if error else 200)
