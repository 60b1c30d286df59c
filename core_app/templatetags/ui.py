"""Figures, times and icons, written the same way on every page."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from decimal import Context, Decimal
from functools import cache

from django import template
from django.http import HttpRequest
from django.template.defaultfilters import date, filesizeformat
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString

from core_app.charts import Scale, points
from core_app.forms import DayRangeForm
from core_app.icons import ICONS
from core_app.text import clip, short_count

register = template.Library()

UNKNOWN = "—"
MINUS = "−"

# A template passes "" for a variable that is missing.
Figure = int | float | Decimal | str | None


@register.filter
def tokens(count: Figure) -> str:
    if count is None or isinstance(count, str):
        return UNKNOWN
    return short_count(round(count)).replace("-", MINUS)


@register.filter
def number(count: Figure) -> str:
    if count is None or isinstance(count, str):
        return UNKNOWN
    return f"{round(count):,}".replace("-", MINUS)


@register.filter
def money(dollars: Figure) -> str:
    """Dollars and cents. Neither an unknown amount nor a tiny one shows as zero."""
    if dollars is None or dollars == "":
        return UNKNOWN
    amount = Decimal(dollars)
    size = abs(amount)
    if 0 < size < Decimal("0.005"):
        # A minus before "<" cannot be read, so a tiny loss shows its first digit.
        return f"{MINUS}${Context(prec=1).plus(size):f}" if amount < 0 else "<$0.01"
    return f"{MINUS if amount < 0 else ''}${size:,.2f}"


@register.filter
def percent(part: Figure, whole: Figure = 1) -> str:
    if part is None or isinstance(part, str) or not whole:
        return UNKNOWN
    share = float(part) / float(whole)
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}".replace("-", MINUS)


@register.filter
def filesize(size: int | str | None) -> str:
    return UNKNOWN if size is None or isinstance(size, str) else filesizeformat(size)


@register.filter
def clipped(text: object, length: int) -> str:
    return clip(str(text), length)


@register.filter
def value_for(mapping: Mapping[str, object], key: str) -> object:
    return mapping.get(key)


@register.filter
def section(route: str) -> str:
    """The part of the site that a URL pattern is in: its first segment."""
    return route.partition("/")[0]


@register.filter
def ago(moment: datetime | None) -> str:
    """A <time> that says "2 h ago", or the date once that is clearer."""
    if not moment:
        return UNKNOWN
    local = timezone.localtime(moment)
    return format_html(
        '<time datetime="{}" title="{}">{}</time>',
        moment.isoformat(timespec="seconds"),
        date(local, "j M Y, H:i:s T"),
        _relative(local, timezone.localtime()),
    )


@register.filter
def time_from_now(moment: datetime) -> str:
    """How far off it is, either way, as "2 h 5 min"."""
    minutes = int(abs(timezone.now() - moment).total_seconds()) // 60
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = ((days, "d"), (hours, "h")) if days else ((hours, "h"), (minutes, "min"))
    return " ".join(f"{count} {unit}" for count, unit in parts if count) or "<1 min"


def _relative(moment: datetime, now: datetime) -> str:
    minutes = int(now.timestamp() - moment.timestamp()) // 60
    if not -1 <= minutes < 7 * 24 * 60:
        return date(moment, "j M" if moment.year == now.year else "j M Y")
    for unit, size in (("d", 24 * 60), ("h", 60), ("min", 1)):
        if minutes >= size:
            return f"{minutes // size} {unit} ago"
    return "just now"


@register.inclusion_tag("core/day_range.html")
def day_range(request: HttpRequest, *, shortcuts: bool = False) -> dict[str, object]:
    """The From and To of a filter, as the page's address has them."""
    form = DayRangeForm(request.GET, auto_id=False)
    form.full_clean()
    today, yesterday, week, month = (
        (timezone.localdate() - timedelta(days)).isoformat() for days in (0, 1, 6, 29)
    )
    spans = {
        "Any date": (None, None),
        "Today": (today, today),
        "Yesterday": (yesterday, yesterday),
        "Last 7 days": (week, None),
        "Last 30 days": (month, None),
    }
    return {
        "form": form,
        "query": request.GET,
        "shortcuts": shortcuts and spans,
    } | form.cleaned_data


@register.simple_tag
@cache
def icon(name: str) -> SafeString:
    return format_html(
        '<svg class="icon icon-{}" viewBox="0 0 16 16" aria-hidden="true"><path d="{}"/></svg>',
        name,
        ICONS[name],
    )


@register.simple_tag
def sparkline(values: Sequence[float]) -> SafeString:
    """A line across the box, from zero up to the largest value."""
    if len(values) == 1:
        values = [*values, *values]
    x, y = Scale(0, len(values) - 1, 0, 80), Scale(0, max([0, *values]), 19, 1)
    return format_html(
        '<svg class="sparkline" viewBox="0 0 80 20" preserveAspectRatio="none" aria-hidden="true">'
        '<polyline points="{}"/></svg>',
        points((x(index), y(value)) for index, value in enumerate(values)),
    )
