"""How the ledger looks up prices and rounds."""

from collections.abc import Callable
from fractions import Fraction
from functools import cache
from math import floor
from typing import NamedTuple

from core_app.config import MAX_PRICE
from ledger_app.rules.timeline import LedgerRequest
from sessions_app.rules.prices import MILLION, PICO, Price, price_for, tariff_for
from sessions_app.rules.terms import name_under

USUAL_CACHED_SHARE = Fraction(1, 10)  # stands in where a model has no price
# No provider bills a request so much. A damaged log must not overflow the sums.
LARGEST_COST = 5_000 * PICO
# A smaller request cannot cost that much at any price, so its cost need not be checked.
_SAFE_TOKENS = LARGEST_COST * MILLION // (MAX_PRICE * PICO)


def round_half_up(value: Fraction) -> int:
    return floor(value + Fraction(1, 2))


def cached_share(price: Price | None) -> Fraction:
    """The cache-read price as a share of the input price."""
    if price is None or not price.input:
        return USUAL_CACHED_SHARE
    return min(Fraction(price.cache_read, price.input), Fraction(1))


PriceList = Callable[[LedgerRequest], Price | None]


def current_prices() -> PriceList:
    """Prices by the settings of this moment. Keep it for one piece of work.

    A request has a price only if all of it has one, so that no cost is silently too low.
    """
    tariff = cache(tariff_for)

    def price_of(request: LedgerRequest) -> Price | None:
        usage, searches = request.usage, request.web_searches
        price = tariff(request.model, request.terms).price(request.at, usage.context)
        if price is None or (searches and price.web_search is None):
            return None
        is_large = searches or usage.context + usage.output > _SAFE_TOKENS
        return None if is_large and request.cost(price) > LARGEST_COST else price

    return price_of


class Unpriced(NamedTuple):
    """Why a request has no price."""

    model: str  # the name to set a price for; blank if none would help
    reason: str


def why_unpriced(request: LedgerRequest) -> Unpriced:
    model, name = request.model, name_under(request.model, request.terms)
    if not model:
        return Unpriced("", "Some logs do not name their model.")
    price = price_for(model, request.at, terms=request.terms)
    if price is None and price_for(model, request.at):
        return Unpriced(name, f"{name} has no known price: only the standard one is listed.")
    if price is None:
        return Unpriced(name, f"{name} has no known price.")
    if request.web_searches and price.web_search is None:
        return Unpriced(model, f"The web searches of {model} have no known price.")
    return Unpriced("", f"A bill of {model} is too large to be true.")
