"""Reads what a ledger page's address asks for."""

from datetime import date, timedelta
from functools import cached_property
from typing import Any

from django.core.paginator import Page, Paginator
from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.utils.http import urlencode

from core_app import bulk
from core_app.access import ActorRequest
from core_app.forms import validated
from core_app.shapes import Json
from ledger_app import charts, upkeep
from ledger_app.forms import RANGES, LedgerQueryForm
from ledger_app.reports import LedgerReport, ReportRow
from ledger_app.rules.figures import SavingSource
from ledger_app.rules.grouping import DIMENSIONS, Grouping
from ledger_app.scope import LedgerScope
from ledger_app.splits import Part, Split, label_of
from sessions_app.models import Project
from sessions_app.rules.formats.registry import agent_label

DEFAULT_DAYS = "30"
PAGE_ROWS = 50
_FILTERS = ("project", "agent", "model", "person", "session")


class LedgerSelection:
    """The scope, unit and grouping of a page, and the addresses of the pages that it links to."""

    ranges = RANGES

    def __init__(self, request: ActorRequest, default_days: str = "all") -> None:
        self.request = request
        self.given = given = validated(LedgerQueryForm(request.GET))
        self.is_current = upkeep.catch_up_soon()
        self.unit = given.get("unit", "usd")
        self.by = Grouping(given.get("by", "day"))
        self.today = timezone.localdate()
        self.has_dates = "since" in given or "until" in given
        self.days = "" if self.has_dates else given.get("days", default_days)
        range_start = self.today - timedelta(int(self.days) - 1) if self.days.isdigit() else None
        filters = {name: given[name] for name in _FILTERS if name in given}
        self.scope = LedgerScope.of(
            request.actor,
            first_day=given.get("since", range_start),
            last_day=given.get("until"),
            **filters,
        )
        self.report = LedgerReport(self.scope)
        self.is_widened = False

    def widen_if_empty(self) -> None:
        """Show all time if the default range is empty and older days are not."""
        if self.report.totals.is_empty and not self.has_dates and "days" not in self.given:
            self.days, self.scope = "all", self.scope.on_days(None, None)
            self.report = LedgerReport(self.scope)
            self.is_widened = not self.report.totals.is_empty

    @property
    def is_filtered(self) -> bool:
        return any(name in self.given for name in _FILTERS)

    @cached_property
    def choices(self) -> dict[str, list[tuple[str, str]]]:
        """For each filter, the values and labels that would show something."""
        offered = {}
        for by in DIMENSIONS:
            names, chosen = self.scope.spent_in(by), getattr(self.scope, by)
            if by is Grouping.PROJECT:
                projects = Project.objects.visible_to(self.scope.actor).filter(merged_into=None)
                offered[by.value] = projects.filter(path__in=bulk.listed(names)).choices(chosen)
            elif by is not Grouping.PERSON or chosen or len(names) > 1:
                label = agent_label if by is Grouping.AGENT else str
                offered[by.value] = [(n, label(n)) for n in sorted({*names, chosen} - {""})]
        return offered

    @property
    def kept(self) -> Json:
        """What the filters' form passes on unchanged."""
        names = ("by", "split", "unit", "kind", "session")
        return {name: self.given[name] for name in ("days", *names) if name in self.given}

    @property
    def query(self) -> str:
        """The scope and the unit, to carry to another page."""
        return self.query_with({})

    def query_with(self, changes: dict[str, Any]) -> str:
        dates = {"from": self.given.get("since"), "to": self.given.get("until")}
        kept = {name: self.given.get(name) for name in (*_FILTERS, "unit")}
        values = {"days": self.days} | dates | kept | changes
        return urlencode({name: value for name, value in values.items() if value})

    def query_for_days(self, first: date, last: date) -> str:
        return self.query_with({"days": None, "from": first, "to": last})

    def query_for(self, row: ReportRow, by: Grouping) -> str:
        """The address of a row's statement, or blank if it has none."""
        if by.is_period:
            return self.query_for_days(*self.scope.days_in(by, row.key))
        name = row.key or (row.label if by is Grouping.PROJECT else "")
        if by is not Grouping.PROJECT and row.key == SavingSource.ENGRAM:
            return self.query_with({"agent": row.key})
        return self.query_with({by.value: name}) if name and not row.is_deleted else ""

    def render(self, template: str, **context: Any) -> HttpResponse:
        return render(self.request, f"ledger/{template}", {"selection": self, **context})

    def page(self, rows: Any, size: int = PAGE_ROWS) -> Page[Any]:
        return Paginator(rows, size).get_page(self.request.GET.get("page"))

    def legend(self, split: Split) -> list[tuple[Part, str]]:
        return [
            (part, self.query_for(part.row, split.by) if part.row else "") for part in split.parts
        ]

    def table(self, by: Grouping, split: Split | None = None, size: int = PAGE_ROWS) -> Json:
        """What `ledger/table.html` shows. A source that saved nothing has no column."""
        everything = self.report.rows(by)
        page, sources = self.page(everything, size), [s for s, _ in self.report.totals.savings]
        largest = max((row.spend.amount(self.unit) for row in everything), default=0)
        periods = split.periods(by) if split and by.is_period else {}
        colours = split.series if split and split.by is by else {}
        rows = []
        for row in page:
            whole = Part("", colours.get(row.key, "series-neutral"), row.spend.brief)
            parts = periods.get(row.key, [whole])
            rows.append(
                {
                    "row": row,
                    "label": label_of(row, by),
                    "query": self.query_for(row, by),
                    "savings": [row.of_source(source) for source in sources],
                    "bar": charts.strip(parts, largest, self.unit),
                    "most": max(parts, key=lambda part: part.figures.amount(self.unit)).label,
                }
            )
        names_most = any(row["most"] for row in rows)
        return {
            "by": by.value,
            "page": page,
            "rows": rows,
            "sources": sources,
            "names_most": names_most,
        }
