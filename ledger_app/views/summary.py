"""The ledger's front page, its downloads and the panels that other pages load."""

from datetime import timedelta

import msgspec
from django.http import Http404, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_safe

from core_app.access import ActorRequest
from ledger_app import charts, export, upkeep
from ledger_app.limits import leading_limits
from ledger_app.payback import projections
from ledger_app.promises import since_connecting
from ledger_app.reports import LedgerReport, ReportRow, sum_by
from ledger_app.rules.figures import Figures
from ledger_app.rules.grouping import DIMENSIONS, Grouping
from ledger_app.scope import LedgerScope
from ledger_app.splits import Split
from ledger_app.views.selection import DEFAULT_DAYS, LedgerSelection
from live_app.injections import count_hints
from live_app.models import Injection
from sessions_app.rules.transcript import Relation


@require_safe
def ledger(request: ActorRequest) -> HttpResponse:
    selection = LedgerSelection(request, DEFAULT_DAYS)
    selection.widen_if_empty()
    scope, today, yesterday = selection.scope, selection.today, selection.today - timedelta(1)
    recent = LedgerReport(scope.on_days(yesterday, today)).rows(Grouping.DAY)
    by_day = {row.key: row for row in recent}
    split = _split(selection)
    report, by, unit = selection.report, selection.by, selection.unit
    groupings = [each for each in Grouping if each in selection.choices or each not in DIMENSIONS]
    is_of_another = scope.person not in ("", request.user.get_username())
    return selection.render(
        "ledger.html",
        totals=selection.report.totals,
        yesterday=by_day.get(yesterday, ReportRow()),
        yesterday_query=selection.query_for_days(yesterday, yesterday),
        today=by_day.get(today, ReportRow()),
        chart=charts.bars(report, by, unit, split, selection.query_for_days),
        split=split.by.value if split else "savings",
        splits=[*selection.choices, "savings"],
        legend=selection.legend(split) if split else [],
        table=selection.table(by, split),
        groupings=[grouping.value for grouping in groupings],
        is_unused=report.totals.is_empty
        and not LedgerReport(LedgerScope(request.actor)).last_day(),
        projections=projections(scope),
        limits=[] if is_of_another else leading_limits(request.actor),
        since=since_connecting(request.actor),
        has_demo=scope.has_demo(),
    )


def _split(selection: LedgerSelection) -> Split | None:
    """By project, unless there is only one to tell apart."""
    is_one_project = selection.scope.project or len(selection.choices["project"]) < 2
    by = selection.given.get("split", "model" if is_one_project else "project")
    return None if by == "savings" else Split(selection.report, Grouping(by), selection.unit)


@require_safe
def download(request: ActorRequest, extension: str) -> HttpResponse:
    selection = LedgerSelection(request)
    upkeep.catch_up()
    if extension == "csv":
        body = export.as_csv(selection.scope, selection.by).encode("utf-8-sig")
        response = HttpResponse(body, "text/csv; charset=utf-8")
    elif extension == "json":
        document = export.as_json(selection.scope, selection.by)
        body = msgspec.json.Encoder(decimal_format="number").encode(document)
        response = HttpResponse(body, "application/json")
    else:
        raise Http404
    name = f"ledger-by-{selection.by}.{extension}"
    response["Content-Disposition"] = content_disposition_header(True, name) or ""
    return response


@require_safe
def session_panel(request: ActorRequest, uid: str) -> HttpResponse:
    upkeep.catch_up_soon()
    scope = LedgerScope.of(request.actor, session=uid)
    entries = LedgerScope(request.actor).entries()
    subagents = entries.filter(session__parent=scope.session, session__relation=Relation.SUBAGENT)
    report = LedgerReport(scope)
    context = {
        "session": scope.session,
        "totals": report.totals,
        "unpriced": [cause.model for cause in report.unpriced() if cause.model],
        "subagents": Figures.total(figures for *_, figures in sum_by(subagents, "model")),
        "projections": projections(scope),
        "hints": count_hints(scope.by_session(Injection.objects.all())),
    }
    return render(request, "ledger/panels.html#session", context)


@require_safe
def week_panel(request: ActorRequest) -> HttpResponse:
    upkeep.catch_up_soon()
    week = LedgerScope(request.actor, timezone.localdate() - timedelta(6))
    totals, latest = LedgerReport(week).totals, None
    if totals.is_empty:  # after an idle week, all time says more than three zeros
        everything = LedgerReport(LedgerScope(request.actor))
        totals, latest = everything.totals, everything.last_day()
    is_team = request.user.is_authenticated and week.has_colleagues
    context = {"totals": totals, "latest": latest, "is_team": is_team}
    return render(request, "ledger/panels.html#week", context)
