"""A session's single requests, each with its cost and its savings."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, time, timedelta

from django.db.models import Max, Min, QuerySet
from django.utils import timezone

from core_app.config import time_zone
from core_app.days import moment_of
from core_app.shapes import Json
from ledger_app.context_changes import BILL_FIELDS, billed
from ledger_app.rules.accounting import savings
from ledger_app.rules.lines import SUMMARY_CALLS, StatementLine, total_of
from ledger_app.rules.money import Unpriced, current_prices, why_unpriced
from ledger_app.rules.timeline import LedgerRequest
from ledger_app.scope import LedgerScope
from ledger_app.timelines import TimelineReader
from sessions_app.models import Request
from sessions_app.rules.catalog import price_listing_of
from sessions_app.rules.prices import price_for
from sessions_app.rules.terms import name_under
from sessions_app.rules.transcript import Terms, TokenUsage


def requests_in(scope: LedgerScope) -> QuerySet[Request]:
    rows = scope.by_session(Request.objects.all()).order_by("at", "pk")
    if scope.first_day:
        rows = rows.filter(at__gte=moment_of(scope.first_day, time.min))
    if scope.last_day:
        rows = rows.filter(at__lte=moment_of(scope.last_day, time.max))
    return rows.filter(model=scope.model) if scope.model else rows


def unpriced_in(scope: LedgerScope, models: Sequence[str]) -> list[Unpriced]:
    """Why requests to these models have no price. The largest of each kind stands for the rest."""
    if not models:
        return []
    paid = scope.entries().filter(unpriced_requests__gt=0).values("session")
    rows = requests_in(scope).filter(session__in=paid, model__in=models).order_by()
    alike = ("model", *Terms.__struct_fields__)
    reasons, unsettled = set(), set()
    for model, *terms in rows.values_list(*alike).distinct():
        # Where the catalog lacks the model, the size and time of a bill make no difference.
        if price_listing_of(model) or price_for(model, terms=Terms(*terms)):
            unsettled.add(model)
        else:
            bill = LedgerRequest(timezone.now(), model, TokenUsage(), terms=Terms(*terms))
            reasons.add(why_unpriced(bill))
    largest = {f"most_{name}": Max(name) for name in BILL_FIELDS if name not in alike}
    kinds = rows.filter(model__in=unsettled).values(*alike).annotate(**largest)
    bills = (
        billed(row.get(f"most_{name}", row.get(name)) for name in BILL_FIELDS) for row in kinds
    )
    prices = current_prices()
    return sorted(reasons.union(why_unpriced(bill) for bill in bills if prices(bill) is None))


def itemize(
    scope: LedgerScope,
    requests: Sequence[Request],
    since: datetime | None = None,
    until: datetime | None = None,
) -> list[Json]:
    """Consecutive requests of the scope's session, each with its cost and its savings.

    A summary call is charged to its compaction and to no request, so each from `since` up to
    `until` has a row of its own.
    """
    start = since or scope.entries().aggregate(first=Min("at"))["first"]
    if scope.session is None or start is None:
        return []
    prices, zone, (first, last) = current_prices(), time_zone(), scope.days
    timeline = TimelineReader(scope.session).read(start, until and until + timedelta(seconds=1))
    rows: list[Json] = []
    # A line does not know its request's row, so the time and the context match them up.
    lines: dict[tuple[datetime, int], list[StatementLine]] = defaultdict(list)
    for line in savings(timeline, prices, start):
        call = line.request
        is_in_days = first <= call.at.astimezone(zone).date() <= last
        if line.kind not in SUMMARY_CALLS:
            lines[call.at, call.usage.context].append(line)
        elif is_in_days and scope.model in ("", call.model) and (not until or call.at < until):
            rows.append({"at": call.at, "name": call.model, "lines": [line]})
    for request in requests:
        bill = billed(getattr(request, name) for name in BILL_FIELDS)
        price = prices(bill)
        row = {
            "at": request.at,
            "request": request,
            "name": name_under(bill.model, bill.terms),
            "price": price,
            "pico": price and bill.cost(price),
            "unpriced": None if price else why_unpriced(bill),
            "lines": lines.pop((bill.at, bill.usage.context), []),
        }
        rows.append(row)
    rows.sort(key=lambda row: row["at"])
    return [row | {"saving": total_of(row["lines"])} for row in rows]
