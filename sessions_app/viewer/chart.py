"""The context of each request, stacked by kind. Coordinates are percentages of the plot."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import NamedTuple

from django.template.defaultfilters import date
from django.utils import timezone

from kramweb.core.charts import Scale, nice_ticks, points
from kramweb.core.templatetags.ui import number, tokens
from sessions_app.context.parts import LABELS, by_kind
from sessions_app.figures import sample_steps
from sessions_app.gauge import Gauge
from sessions_app.models import Step
from sessions_app.viewer.log import Log

MAX_COLUMNS = 160
# A few requests are drawn as narrow columns, not stretched over the whole width.
MIN_COLUMNS = 8
# A tier far above every request would flatten the chart.
HEADROOM = 1.7
LABEL_GAP = 11


class Band(NamedTuple):
    kind: str
    label: str
    points: str


class Column(NamedTuple):
    x: str
    number: int
    tip: str


class Rule(NamedTuple):
    y: str
    label: str


class Mark(NamedTuple):
    x: str
    uid: str
    tip: str


@dataclass(frozen=True)
class Chart:
    bands: list[Band]
    columns: list[Column]
    column_width: str
    ticks: list[Rule]
    tiers: list[Rule]
    marks: list[Mark]
    selected_x: str
    peak: int


def chart_of(log: Log, selected: Step | None) -> Chart | None:
    steps = sample_steps(log.session, MAX_COLUMNS)
    if not steps:
        return None
    peak = max(step.context for step in steps)
    limits = _limits(Gauge.of(log.session))
    top = max([peak * 1.05, 1, *(size for size in limits.values() if size <= peak * HEADROOM)])
    x = Scale(0, max(len(steps), MIN_COLUMNS), 0, 100)
    y = Scale(0, top, 100, 0)
    parts = [by_kind(step.parts) for step in steps]
    positions = [step.position for step in steps]
    numbers = [_number(step) for step in steps]

    marks = {}
    compactions = log.compactions.without_handovers()
    sizes = compactions.values_list("position", "uid", "tokens_before", "tokens_after")
    for position, uid, before, after in sizes:
        column = bisect_left(positions, position)
        marks[column] = Mark(f"{x(column)}%", uid, f"Compacted\t{tokens(before)} → {tokens(after)}")
    return Chart(
        bands=_bands(parts, x, y),
        columns=[Column(f"{x(i)}%", numbers[i], _tip(s, parts[i])) for i, s in enumerate(steps)],
        column_width=f"{x(1)}%",
        ticks=[Rule(f"{y(tick)}%", tokens(tick)) for tick in nice_ticks(0, top, 3) if tick <= top],
        tiers=_tier_rules(limits, y),
        marks=list(marks.values()),
        selected_x=f"{x(bisect_left(numbers, _number(selected)))}%" if selected else "",
        peak=peak,
    )


def _number(step: Step) -> int:
    return (step.number or 0) + 1


def _limits(gauge: Gauge) -> dict[str, int]:
    if not gauge.tiers or not gauge.window:
        return {}
    tiers = gauge.tiers
    sizes = (tiers.soft, tiers.hard, gauge.window, tiers.emergency)
    return dict(zip(("soft", "hard", "window", "emergency"), sizes, strict=True))


def _tier_rules(limits: dict[str, int], y: Scale) -> list[Rule]:
    """Those that fit, and whose label would not cover an earlier one."""
    drawn: dict[float, str] = {}
    for name, size in limits.items():
        if y(size) >= 0 and all(abs(y(size) - other) >= LABEL_GAP for other in drawn):
            drawn[y(size)] = f"{name} {tokens(size)}"
    return [Rule(f"{height}%", label) for height, label in drawn.items()]


def _bands(parts: list[dict[str, int]], x: Scale, y: Scale) -> list[Band]:
    """Each reaches down to zero, so they are drawn tallest first and leave no seams."""
    bands, heights = [], [0] * len(parts)
    for kind, label in LABELS.items():
        if any(kind in column for column in parts):
            heights = [h + column.get(kind, 0) for h, column in zip(heights, parts, strict=True)]
            edge = [(x(i + side), y(h)) for i, h in enumerate(heights) for side in (0, 1)]
            bands.append(Band(kind, label, points([(0, 100), *edge, (x(len(parts)), 100)])))
    return bands[::-1]


def _tip(step: Step, parts: dict[str, int]) -> str:
    lines = [f"{LABELS[kind]}\t{number(size)}\tkind-{kind}" for kind, size in parts.items()]
    heading = f"Request {number(_number(step))}\t{number(step.context)}"
    return "\n".join([heading, *lines[::-1], date(timezone.localtime(step.at), "j M Y, H:i")])
