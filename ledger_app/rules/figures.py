"""The columns of the ledger. Each one adds up, so any grouping sums to the total."""

from collections.abc import Iterable
from decimal import Decimal
from enum import StrEnum
from operator import attrgetter
from typing import NamedTuple, Self

from sessions_app.rules.prices import PICO, dollars


class SavingSource(StrEnum):
    """Who is credited with a saving. Spend has no source."""

    KRAMWEB = "kramweb"
    AGENT = "agent"
    ENGRAM = "dsh-engram"


TOKEN_COLUMNS = ("input", "cache_read", "cache_write", "output")
COST_COLUMNS = (
    *("input_pico", "cache_read_pico", "cache_write_pico", "output_pico", "web_search_pico"),
)
_costs_of = attrgetter(*COST_COLUMNS)
# The items of a statement that hold others.
PARTS = {"avoided": ("spared",), "injected": ("larger", "read_back", "read_again", "extra_request")}


class Spend(NamedTuple):
    """As much of some `Figures` as a chart needs. It has thousands of these."""

    requests: int = 0
    unpriced_requests: int = 0
    tokens: int = 0
    cost_pico: int = 0

    @classmethod
    def total(cls, rows: Iterable["Spend"]) -> Self:
        return cls(*map(sum, zip(*rows, strict=True)))

    @property
    def known_tokens(self) -> int | None:
        """None for the requests of an imported ledger, which gives no sizes."""
        return None if self.requests and not self.tokens else self.tokens

    @property
    def cost_usd(self) -> Decimal | None:
        return None if 0 < self.requests == self.unpriced_requests else dollars(self.cost_pico)

    def amount(self, unit: str) -> float:
        """In dollars or tokens, to draw or rank by."""
        return self.tokens if unit == "tokens" else self.cost_pico / PICO


class Figures(NamedTuple):
    """Counts, tokens, and picodollars in the fields that end in `_pico`."""

    sessions: int = 0
    requests: int = 0
    unpriced_requests: int = 0
    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    input_pico: int = 0
    cache_read_pico: int = 0
    cache_write_pico: int = 0
    output_pico: int = 0
    web_searches: int = 0
    web_search_pico: int = 0

    lines: int = 0  # how many savings and charges were summed
    unpriced_lines: int = 0
    rewrites: int = 0
    avoided_tokens: int = 0
    injected_tokens: int = 0
    rewrite_tokens: int = 0
    rewrite_cost_tokens: int = 0  # less the share that reading them from the cache would cost
    summary_tokens: int = 0
    estimated_summary_tokens: int = 0
    avoided_pico: int = 0
    injected_pico: int = 0
    rewrite_pico: int = 0
    summary_pico: int = 0

    # A part of what was avoided: the summary calls and rewrites that the agent would have paid.
    spared_tokens: int = 0
    spared_pico: int = 0
    # Parts of what was injected, which is all that kramweb made requests carry.
    larger_tokens: int = 0
    larger_pico: int = 0
    read_back_tokens: int = 0
    read_back_pico: int = 0
    read_again_tokens: int = 0
    read_again_pico: int = 0
    extra_requests: int = 0
    extra_request_tokens: int = 0
    extra_request_pico: int = 0
    fetched_tokens: int = 0  # read back or read again, each counted once

    @classmethod
    def total(cls, rows: Iterable[Iterable[int]]) -> Self:
        return cls(*map(sum, zip(*rows, strict=True)))

    def negated(self) -> Self:
        return type(self)(*(-value for value in self))

    def without_parts(self, item: str) -> tuple[int, int]:
        """The tokens and picodollars of a statement's item that none of its `PARTS` holds."""
        tokens, pico = (
            getattr(self, f"{item}_{unit}")
            - sum(getattr(self, f"{part}_{unit}") for part in PARTS.get(item, ()))
            for unit in ("tokens", "pico")
        )
        return tokens, pico

    @property
    def is_estimated(self) -> bool:
        """Whether a part of the net rests on a call that nobody logged, or that was never made."""
        return bool(self.estimated_summary_tokens or self.spared_tokens or self.larger_tokens)

    @property
    def only_added(self) -> bool:
        """Text was injected, and nothing has been compacted."""
        compacting = self.avoided_tokens, self.larger_tokens, self.rewrites, self.summary_tokens
        return self.injected_tokens > 0 and not any(compacting)

    @property
    def tokens(self) -> int:
        return self.input + self.cache_read + self.cache_write + self.output

    @property
    def known_tokens(self) -> int | None:
        return self.brief.known_tokens

    @property
    def brief(self) -> Spend:
        return Spend(self.requests, self.unpriced_requests, self.tokens, self.cost_pico)

    @property
    def cost_pico(self) -> int:
        return sum(_costs_of(self))

    @property
    def net_pico(self) -> int:
        return self.avoided_pico - self.injected_pico - self.rewrite_pico - self.summary_pico

    @property
    def net_tokens(self) -> int:
        charges = self.injected_tokens + self.rewrite_cost_tokens + self.summary_tokens
        return self.avoided_tokens - charges

    @property
    def cost_usd(self) -> Decimal | None:
        return self.spent(self.cost_pico)

    @property
    def net_usd(self) -> Decimal | None:
        return self.saved(self.net_pico)

    def amount(self, unit: str) -> float:
        return self.brief.amount(unit)

    def spent(self, picodollars: int) -> Decimal | None:
        """A part of the spend in dollars, or None if no request has a price."""
        return None if 0 < self.requests == self.unpriced_requests else dollars(picodollars)

    def saved(self, picodollars: int) -> Decimal | None:
        """A part of the statement in dollars, or None if no line has a price."""
        return None if 0 < self.lines == self.unpriced_lines else dollars(picodollars)


# The others are zero in a row that has no source.
SPEND_COLUMNS = Figures._fields[: Figures._fields.index("lines")]
