"""The geometry of the ledger's charts. x is in percent of the width, and y in pixels.

The places of bars are given as text: there are thousands, and a template is slow to write a float.
"""

from collections.abc import Callable, Sequence
from datetime import date, timedelta
from typing import NamedTuple

from django.template.defaultfilters import date as format_date
from django.utils import timezone

from core_app.charts import Scale, nice_ticks, points
from core_app.shapes import Json
from core_app.templatetags.ui import MINUS, tokens
from ledger_app.reports import LedgerReport, ReportRow
from ledger_app.rules.figures import SavingSource, Spend
from ledger_app.rules.grouping import Grouping
from ledger_app.splits import Part, Split
from ledger_app.templatetags.ledger import days_name, saved, source_name, spent
from sessions_app.rules.prices import PICO

TOP, BOTTOM = 8, 168
MOST_BARS = 120
BAR_SHARE, WIDEST_BAR = 0.7, 6
DATE_LABELS = 4
SERIES = {
    SavingSource.KRAMWEB: "series-good",
    SavingSource.AGENT: "series-neutral",
    SavingSource.ENGRAM: "series-3",
}


class Segment(NamedTuple):
    """A part of a bar. One with a negative amount hangs below the axis."""

    label: str
    series: str
    amount: float
    figure: str


def bars(
    report: LedgerReport,
    by: Grouping,
    unit: str,
    split: Split | None,
    query_for_days: Callable[[date, date], str],
) -> Json | None:
    """Each period's spend: split, or else whole with what was saved on top of it."""
    days = [row.key for row in report.rows(Grouping.DAY)]  # newest first
    if not days:
        return None
    # A chosen range is drawn whole, but for empty days in the future or long before any spend.
    first = max(report.scope.first_day or days[-1], days[-1] - timedelta(MOST_BARS))
    last = days[0]
    if report.scope.first_day:
        last = max(last, min(report.scope.days[1], timezone.localdate()))
    period = _period_for(by, (last - first).days)
    starts = [period.period(last)[0]]
    while starts[-1] > first and len(starts) < MOST_BARS:
        starts.append(period.period(starts[-1] - timedelta(1))[0])
    starts.reverse()

    rows = {row.key: row for row in report.rows(period)}
    if split:
        segments = {
            start: [_spend(part.label, part.series, part.figures, unit) for part in parts]
            for start, parts in split.periods(period).items()
        }
    else:
        segments = {start: _with_savings(row, unit) for start, row in rows.items()}
    stacks = {start: _stack(segments.get(start, [])) for start in starts if start in rows}
    ends = [end for stack in stacks.values() for _, *both in stack for end in both]
    y, ticks = _axis(min([0, *ends]), max([0, *ends]), unit)
    width = 100 / len(starts)
    bar_width = round(min(width * BAR_SHARE, WIDEST_BAR), 3)
    pattern = "M Y" if period is Grouping.MONTH or (last - first).days > 300 else "j M"
    columns = [
        {
            "query": query_for_days(*report.scope.days_in(period, start)),
            "x": str(round(index * width, 3)),
            "bar_x": str(round((index + 0.5) * width - bar_width / 2, 3)),
            "tip": _tip(report, rows[start], period, segments.get(start, []), unit),
            "segments": [
                _rectangle(series, y(high), y(low)) for series, low, high in stacks[start]
            ],
        }
        for index, start in enumerate(starts)
        if start in rows
    ]
    stride = -(-len(starts) // DATE_LABELS)
    labels = [
        (round((index + 0.5) * width, 2), format_date(starts[index], pattern))
        for index in range(stride // 2, len(starts), stride)
    ]
    drawn = {series for stack in stacks.values() for series, _, _ in stack}
    names = {"series-1": "Spent", "series-bad": "Lost by compacting"}
    names |= {series: f"Saved by {source_name(source)}" for source, series in SERIES.items()}
    return {
        "period": period,
        "columns": columns,
        "width": str(round(width, 3)),
        "bar_width": str(bar_width),
        "ticks": ticks,
        "labels": labels,
        "legend": [
            (series, name) for series, name in names.items() if series in drawn and not split
        ],
    }


def _rectangle(series: str, top: float, bottom: float) -> dict[str, str]:
    return {"series": series, "y": str(top), "height": str(max(round(bottom - top, 2), 0.5))}


def strip(parts: Sequence[Part], largest: float, unit: str) -> list[tuple[str, str, str]]:
    """A bar that lies in a row: the series, x and width of each part."""
    x = Scale(0, largest, 0, 100)
    stack = _stack([_spend(part.label, part.series, part.figures, unit) for part in parts])
    return [(series, str(x(low)), str(x(high - low))) for series, low, high in stack]


def lines(real: Sequence[float], replayed: Sequence[float], unit: str) -> Json:
    """For an SVG whose view box is 100 wide."""
    y, ticks = _axis(0, max([0, *real, *replayed]), unit)
    x = Scale(0, len(real) - 1, 0, 100)
    return {
        "real": points((x(index), y(value)) for index, value in enumerate(real)),
        "replayed": points((x(index), y(value)) for index, value in enumerate(replayed)),
        "ticks": ticks,
    }


def _period_for(by: Grouping, days: int) -> Grouping:
    """The period that was asked for, or a longer one if that would need too many bars."""
    if by is Grouping.MONTH or days >= 7 * MOST_BARS:
        return Grouping.MONTH
    return Grouping.WEEK if by is Grouping.WEEK or days >= MOST_BARS else Grouping.DAY


def _spend(label: str, series: str, figures: Spend, unit: str) -> Segment:
    return Segment(label, series, figures.amount(unit), spent(figures, unit))


def _with_savings(row: ReportRow, unit: str) -> list[Segment]:
    segments = [_spend("Spent", "series-1", row.total.brief, unit)]
    for source, figures in row.savings:
        net = figures.net_tokens if unit == "tokens" else figures.net_pico / PICO
        series = "series-bad" if net < 0 else SERIES[source]
        segments.append(
            Segment(f"Saved by {source_name(source)}", series, net, saved(figures, unit))
        )
    return segments


def _stack(segments: list[Segment]) -> list[tuple[str, float, float]]:
    """The series, bottom and top of each segment of a bar."""
    stack, top, bottom = [], 0.0, 0.0
    for _, series, amount, _ in segments:
        if amount > 0:
            stack.append((series, top, top + amount))
            top += amount
        elif amount < 0:
            stack.append((series, bottom + amount, bottom))
            bottom += amount
    return stack


def _axis(
    low: float, high: float, unit: str
) -> tuple[Callable[[float], float], list[tuple[float, str]]]:
    values = nice_ticks(low, high)
    y = Scale(values[0], values[-1], BOTTOM, TOP)
    return y, [(y(value), _tick(value, unit)) for value in values]


def _tick(value: float, unit: str) -> str:
    if unit == "tokens":
        return tokens(value)
    size = f"{abs(value):,g}"
    cents = "0" * (size[-2:-1] == ".")  # $0.20, not $0.2
    return f"{MINUS * (value < 0)}${size}{cents}"


def _tip(
    report: LedgerReport, row: ReportRow, period: Grouping, segments: list[Segment], unit: str
) -> str:
    heading = f"{days_name(*report.scope.days_in(period, row.key))}\t{spent(row.total, unit)}"
    # A name comes from a log, and tabs and line ends are the tip's own syntax.
    rows = (f"{' '.join(one.label.split())}\t{one.figure}\t{one.series}" for one in segments[::-1])
    return "\n".join([heading, *rows])
