from collections.abc import Iterator
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from django import template
from django.template.defaultfilters import date as format_date
from django.utils.html import format_html
from django.utils.safestring import SafeString

from core_app.templatetags.ui import MINUS, UNKNOWN, money, tokens
from core_app.text import counted
from ledger_app.rules.figures import PARTS, Figures, Spend
from sessions_app.rules.prices import MILLION, Price, dollars
from sessions_app.rules.transcript import TokenUsage

register = template.Library()

SOURCE_NAMES = {"kramweb": "kramweb", "agent": "the agent", "dsh-engram": "dsh-engram"}


class StatementItem(NamedTuple):
    name: str
    meaning: str
    tokens: int | None
    usd: Decimal | None
    is_estimate: bool = False


@register.filter
def source_name(source: str) -> str:
    return SOURCE_NAMES[source]


@register.simple_tag
def days_name(first: date | None, last: date | None) -> str:
    start, end = format_date(first, "j M Y"), format_date(last, "j M Y")
    if first and last:
        return format_date(first, "D j M Y") if first == last else f"{start} to {end}"
    return f"From {start}" if first else f"Until {end}" if last else "All time"


@register.filter
def amount(figures: Figures | Spend, unit: str) -> float:
    return figures.amount(unit)


@register.filter
def spent(figures: Figures | Spend, unit: str) -> str:
    return tokens(figures.known_tokens) if unit == "tokens" else money(figures.cost_usd)


@register.filter
def saved(figures: Figures, unit: str) -> str:
    """The net saving, in tokens if nothing has a price."""
    if unit == "tokens":
        return tokens(figures.net_tokens)
    if figures.net_usd is None:
        return f"{tokens(figures.net_tokens)} tokens"
    return money(figures.net_usd)


@register.filter
def tone(figures: Figures, unit: str = "usd") -> str:
    """The CSS class for a net saving."""
    net = figures.net_tokens if unit == "tokens" or figures.net_usd is None else figures.net_pico
    return "good" if net > 0 else "bad" if net < 0 else "muted"


@register.filter
def share(fraction: float | None) -> str:
    return UNKNOWN if fraction is None else f"{fraction:.1%}".replace("-", MINUS)


@register.filter
def exact(picodollars: int | str | None) -> str:
    """Dollars to a hundredth of a cent, for arithmetic that a reader may repeat."""
    if not isinstance(picodollars, int):
        return UNKNOWN
    return f"{MINUS if picodollars < 0 else ''}${abs(dollars(picodollars)):,.4f}"


@register.filter
def per_million(picodollars: int) -> str:
    return f"${plain_number(dollars(picodollars * MILLION))}/M"


@register.filter
def priced_tokens(usage: TokenUsage, price: Price | None) -> list[tuple[str, int, int | None]]:
    """The terms of a bill: what, how many tokens, and picodollars for each."""
    names = ("fresh", "read", "written", "written for an hour", "output")
    terms = zip(
        names, usage.by_rate, price.token_rates if price else [None] * len(names), strict=True
    )
    return [(name, count, rate) for name, count, rate in terms if count]


@register.filter
def spend_items(figures: Figures) -> Iterator[StatementItem]:
    for field, name, meaning in (
        ("cache_read", "Cache reads", "History that the provider remembered, at a discount"),
        ("cache_write", "Cache writes", "Text that it had to read and remember"),
        ("input", "Fresh input", "Text that it read at the plain price"),
        ("output", "Output", "What the model wrote, thinking included"),
    ):
        usd = figures.spent(getattr(figures, f"{field}_pico"))
        yield StatementItem(name, meaning, getattr(figures, field), usd)
    if searches := figures.web_searches:
        meaning = f"{searches:,} run by the provider, which charges for each"
        yield StatementItem("Web searches", meaning, None, figures.spent(figures.web_search_pico))


@register.filter
def saving_items(figures: Figures) -> Iterator[StatementItem]:
    """Charges are negative, so that the items sum to the net."""
    rewrite_tokens = figures.rewrite_tokens
    changed = f"{rewrite_tokens:,} changed tokens" if rewrite_tokens else "changed history"
    extra = counted(figures.extra_requests, "request")
    for kind, name, meaning in (
        ("avoided", "Avoided", "History and output that later requests no longer sent"),
        ("spared", "The agent’s compactions spared", "Summaries and rewrites it would have paid"),
        ("larger", "Larger context", "What we kept beyond what the agent alone would have"),
        ("injected", "Injected", "Hints and notes that were added to requests"),
        ("read_back", "Read back", "Folded history and swapped output that the agent fetched"),
        ("read_again", "Read again", "Files and instructions that it had before we folded them"),
        ("extra_request", "Extra requests", f"{extra} made only to read back or read again"),
        ("rewrite", "Cache rewrites", f"The extra price of reading {changed} anew"),
        ("summary", "Summary calls", "What a model was paid to write summaries"),
    ):
        sign = 1 if kind in ("avoided", "spared") else -1
        count, pico = figures.without_parts(kind)
        if kind == "rewrite":
            count = figures.rewrite_cost_tokens
        is_unlogged = kind == "summary" and figures.estimated_summary_tokens > 0
        is_estimate = is_unlogged or kind in ("spared", "larger")
        if count or not any(kind in parts for parts in PARTS.values()):
            yield StatementItem(
                name, meaning, sign * count, figures.saved(sign * pico), is_estimate
            )


@register.filter
def backticks_as_code(text: str) -> SafeString:
    """Our own sentence, with what it has in backticks as code."""
    pieces = enumerate(text.split("`"))
    return SafeString(
        "".join(format_html("<code>{}</code>" if i % 2 else "{}", p) for i, p in pieces)
    )


def plain_number(amount: Decimal) -> str:
    return f"{amount.normalize():f}"
