"""Spend split by project, model, agent or person: the dearest few, and the others."""

from dataclasses import dataclass
from datetime import date

from django.db.models import Min

from ledger_app.reports import LedgerReport, ReportRow
from ledger_app.rules.colours import colours_for
from ledger_app.rules.figures import Spend
from ledger_app.rules.grouping import Grouping
from ledger_app.scope import LedgerScope
from sessions_app.rules.formats.registry import agent_label

MOST_NAMED = 6


@dataclass
class Part:
    label: str
    series: str  # the CSS class of its colour
    figures: Spend
    row: ReportRow | None = None  # None for the others


def label_of(row: ReportRow, by: Grouping) -> str:
    """Pages call an agent by its name, where commands give the id that their filter takes."""
    return agent_label(row.key) if by is Grouping.AGENT else row.label


class Split:
    def __init__(self, report: LedgerReport, by: Grouping, unit: str) -> None:
        self.report, self.by, self.unit = report, by, unit
        self._periods: dict[Grouping, dict[date, list[Part]]] = {}
        rows = [(row, spend) for row, spend in report.spend_by(by) if spend.requests]
        rows.sort(key=lambda part: -part[1].amount(unit))
        self.labels = {row.key: label_of(row, by) for row, _ in rows}
        # One more has room where "1 other" would stand.
        named = rows if len(rows) <= MOST_NAMED + 1 else rows[:MOST_NAMED]
        colours = colours_for([row.key for row, _ in named], self._by_age())
        self.series = {key: f"series-{colour}" for key, colour in colours.items()}
        self.parts = [Part(self.labels[r.key], self.series[r.key], spend, r) for r, spend in named]
        if tail := rows[len(named) :]:
            spend = Spend.total(spend for _, spend in tail)
            self.parts.append(Part(f"{len(tail):,} others", "series-neutral", spend))

    def periods(self, period: Grouping) -> dict[date, list[Part]]:
        """Each period's parts, in the legend's order."""
        if period not in self._periods:  # the chart and the table both ask
            spend = self.report.split(period, self.by)
            self._periods[period] = {start: self._parts(of) for start, of in spend.items()}
        return self._periods[period]

    def _parts(self, spend: dict[str, Spend]) -> list[Part]:
        keys = (part.row.key for part in self.parts if part.row and part.row.key in spend)
        parts = [Part(self.labels[key], self.series[key], spend[key]) for key in keys]
        if tail := [key for key in spend if key not in self.series]:
            # The tail's dearest may be this period's culprit, so it is named.
            label = self.labels.get(tail[0], tail[0])
            label += f" and {len(tail) - 1:,} more" * (len(tail) > 1)
            parts.append(Part(label, "series-neutral", Spend.total(spend[key] for key in tail)))
        return parts

    def _by_age(self) -> list[str]:
        everything = LedgerScope(self.report.scope.actor)
        column = everything.column(self.by)
        firsts = everything.stored().values_list(column).annotate(Min("day"))
        return [name for name, _ in sorted(firsts, key=lambda first: first[::-1])]
