"""Sums the ledger by day, project and so on. A report reads buckets and changes nothing."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cache, cached_property
from typing import Any

from django.db.models import Max, QuerySet, Sum

from core_app import bulk
from ledger_app import statements
from ledger_app.models import sum_of
from ledger_app.rules.engram import UNKNOWN_WORKSPACE, EngramCounts
from ledger_app.rules.figures import (
    COST_COLUMNS,
    SPEND_COLUMNS,
    TOKEN_COLUMNS,
    Figures,
    SavingSource,
    Spend,
)
from ledger_app.rules.grouping import Grouping
from ledger_app.rules.money import Unpriced
from ledger_app.scope import LedgerScope
from sessions_app.models import Folder, Project, Session
from sessions_app.rules.projects.labels import default_name

SPEND = ""  # the source of the entries that hold spend and no saving
_NOTHING = Figures()


@dataclass
class ReportRow:
    """The figures of one group, with each source kept apart."""

    key: Any = None  # a period's first day, a project's path, a session's uid, or a name
    label: str = ""
    name: str = ""  # of a project, whose label may say more
    is_deleted: bool = False
    agent: str = ""  # of a session, or of an agent's own row
    sums: dict[str, Figures] = field(default_factory=dict)  # by `SavingSource`, and `SPEND`

    @property
    def is_empty(self) -> bool:
        return not self.sums

    def of_source(self, source: str) -> Figures:
        return self.sums.get(source, _NOTHING)

    @cached_property
    def total(self) -> Figures:
        return Figures.total(self.sums.values())

    @property
    def by_source(self) -> dict[SavingSource, Figures]:
        """Always ours and the agent's; an imported ledger's only where there is one."""
        return {
            source: self.of_source(source)
            for source in SavingSource
            if source in self.sums or source is not SavingSource.ENGRAM
        }

    @property
    def savings(self) -> list[tuple[SavingSource, Figures]]:
        """The sources that saved or cost anything."""
        return [(source, figures) for source, figures in self.by_source.items() if figures.lines]

    @property
    def spend(self) -> Figures:
        return self.of_source(SPEND)


class _DailySpend:
    """The `sums` of each day and project, agent, model or person, and the projects' `labels`."""

    def __init__(self, scope: LedgerScope, by: Grouping) -> None:
        column = scope.column(by).removesuffix("__path")
        rows = (
            scope.stored()
            .filter(source=SPEND)
            .values_list("day", column)
            .annotate(
                Sum("requests"),
                Sum("unpriced_requests"),
                tokens=sum_of(TOKEN_COLUMNS),
                cost_pico=sum_of(COST_COLUMNS),
            )
        )
        paths, self.labels = {}, {}
        if by is Grouping.PROJECT:
            projects = Project.objects.filter(pk__in=bulk.listed({row[1] for row in rows}))
            paths, self.labels = {each.pk: each.path for each in projects}, projects.labels()
        self.sums = [(day, paths.get(key, key), Spend(*sums)) for day, key, *sums in rows]


class LedgerReport:
    def __init__(self, scope: LedgerScope) -> None:
        self.scope = scope
        self._daily: dict[Grouping, _DailySpend] = {}

    @cached_property
    def totals(self) -> ReportRow:
        return next(iter(self._by_day(lambda day: None)), ReportRow())

    def rows(self, grouping: Grouping) -> list[ReportRow]:
        """Periods come newest first, and the rest dearest first."""
        if grouping.is_period:
            rows = self._by_day(lambda day: grouping.period(day)[0])
            for row in rows:
                row.label = row.key.isoformat()[: 7 if grouping is Grouping.MONTH else 10]
            return sorted(rows, key=lambda row: row.label, reverse=True)
        rows = self._projects() if grouping is Grouping.PROJECT else self._named(grouping)
        return sorted(rows, key=lambda row: _dearest_first(row.key, row.total))

    def split(self, period: Grouping, by: Grouping) -> dict[date, dict[str, Spend]]:
        """Each period's spend, by the keys of `rows(by)`, the dearest first."""
        periods: dict[date, dict[str, Spend]] = defaultdict(dict)
        period_of = cache(period.period)
        for day, key, spend in self._daily_spend(by).sums:
            parts = periods[period_of(day)[0]]
            parts[key] = Spend.total([parts[key], spend]) if key in parts else spend
        return {
            start: dict(sorted(parts.items(), key=lambda part: _dearest_first(*part)))
            for start, parts in periods.items()
        }

    def spend_by(self, by: Grouping) -> list[tuple[ReportRow, Spend]]:
        """The parts of `split` over all periods, the dearest first. A row holds only names."""
        daily, parts = self._daily_spend(by), defaultdict(list)
        for _, key, spend in daily.sums:
            parts[key].append(spend)
        totals = ((key, Spend.total(spends)) for key, spends in parts.items())
        return [
            (ReportRow(key, daily.labels.get(key, key or UNKNOWN_WORKSPACE)), spend)
            for key, spend in sorted(totals, key=lambda part: _dearest_first(*part))
        ]

    def _daily_spend(self, by: Grouping) -> _DailySpend:
        if by not in self._daily:
            self._daily[by] = _DailySpend(self.scope, by)
        return self._daily[by]

    def unpriced_models(self) -> list[str]:
        if not self.totals.spend.unpriced_requests:
            return []
        unpriced = self.scope.stored().filter(unpriced_requests__gt=0).order_by("model")
        return list(unpriced.values_list("model", flat=True).distinct())

    def unpriced(self) -> list[Unpriced]:
        """Why the cost leaves some requests out."""
        return statements.unpriced_in(self.scope, self.unpriced_models())

    def _by_day(self, key_of: Callable[[date], date | None]) -> list[ReportRow]:
        sums = ((key_of(day), source, figures) for day, source, figures in self._days)
        return _group_rows(sums, ((key_of(day), counts) for day, _, counts in self._engram_days))

    def _projects(self) -> list[ReportRow]:
        column = self.scope.column(Grouping.PROJECT).removesuffix("__path")
        sums = list(sum_by(self.scope.stored(), column))
        days = [("" if w == UNKNOWN_WORKSPACE else w, row) for _, w, row in self._engram_days]
        folders = Folder.objects.visible_to(self.scope.actor).filter(path__in={w for w, _ in days})
        of_workspace = dict(folders.values_list("path", "project"))
        ids = {*of_workspace.values(), *(pk for pk, _, _ in sums)}
        projects = Project.objects.filter(pk__in=bulk.listed(ids))
        paths, labels = {each.pk: each.path for each in projects}, projects.labels()
        names = {each.path: each.name for each in projects}
        engram = ((paths[of_workspace[w]] if w in of_workspace else w, row) for w, row in days)
        rows = _group_rows(((paths[pk], *rest) for pk, *rest in sums), engram)
        for row in rows:
            row.name = names.get(row.key) or default_name(row.key)
            row.label = labels.get(row.key, row.name)
        return rows

    def _named(self, grouping: Grouping) -> list[ReportRow]:
        """By agent, model, person or session. dsh-engram gets a row of its own."""
        if grouping is Grouping.SESSION:
            sums = list(sum_by(self.scope.entries(), "session"))
        else:
            sums = list(sum_by(self.scope.stored(), self.scope.column(grouping)))
        engram = ((SavingSource.ENGRAM.value, counts) for _, _, counts in self._engram_days)
        rows = _group_rows(sums, engram)
        ids = {pk for pk, _, _ in sums} if grouping is Grouping.SESSION else ()
        sessions = Session.objects.only("uid", "title", "agent", "deleted_at").in_bulk(ids)
        for row in rows:
            row.label = row.key or UNKNOWN_WORKSPACE
            row.agent = row.key if grouping is Grouping.AGENT else ""
            if session := sessions.get(row.key):
                row.agent = session.agent
                row.key, row.is_deleted = session.uid, bool(session.deleted_at)
                row.label = "Deleted session" if row.is_deleted else str(session)
        return rows

    @cached_property
    def _days(self) -> list[tuple[date, str, Figures]]:
        return list(sum_by(self.scope.stored(), "day"))

    @cached_property
    def _engram_days(self) -> list[tuple[date, str, EngramCounts]]:
        rows = self.scope.engram_days().values_list("day", "workspace", *EngramCounts._fields)
        return [(day, workspace, EngramCounts(*counts)) for day, workspace, *counts in rows]

    def last_day(self) -> date | None:
        stored = (self.scope.stored(), self.scope.engram_days())
        days = (rows.aggregate(last=Max("day"))["last"] for rows in stored)
        return max(filter(None, days), default=None)


def _dearest_first(key: str, figures: Figures | Spend) -> tuple[int, int, str]:
    return -figures.cost_pico, -figures.tokens, key


def sum_by(rows: QuerySet[Any], column: str) -> Iterator[tuple[Any, str, Figures]]:
    """Most rows hold spend, which has a third of the columns, so those are summed apart."""
    groups = rows.order_by().values_list(column, "source")
    for kind, names in (
        (groups.filter(source=SPEND), SPEND_COLUMNS),
        (groups.exclude(source=SPEND), Figures._fields),
    ):
        for key, source, *figures in kind.annotate(*(Sum(name) for name in names)):
            yield key, source, Figures(*figures)


def _group_rows(
    sums: Iterable[Sequence[Any]], engram: Iterable[tuple[Any, EngramCounts]]
) -> list[ReportRow]:
    rows: dict[Any, ReportRow] = {}
    for key, source, figures in sums:
        known = (rows.get(key) or rows.setdefault(key, ReportRow(key))).sums
        known[source] = Figures.total([known[source], figures]) if source in known else figures
    # dsh-engram rounds after summing, so its characters are summed first.
    characters: dict[Any, EngramCounts] = defaultdict(EngramCounts)
    for key, counts in engram:
        characters[key] = characters[key].plus(counts)
    for key, counts in characters.items():
        rows.setdefault(key, ReportRow(key)).sums[SavingSource.ENGRAM] = counts.figures()
    return list(rows.values())
