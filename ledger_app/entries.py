"""Works out the entries of some sessions from their requests and compactions."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from functools import cache
from importlib.metadata import version
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple, Self

from django.db.models import QuerySet
from msgspec import msgpack

from core_app import bulk, compiled
from core_app.config import config, time_zone
from core_app.shapes import Json
from ledger_app.context_changes import BILL_FIELDS, ContextChanges, billed
from ledger_app.rules.accounting import savings_beside, spend
from ledger_app.rules.figures import Figures
from ledger_app.rules.lines import StatementLine, total_of
from ledger_app.rules.money import current_prices
from ledger_app.rules.timeline import Followed, LedgerRequest
from ledger_app.timelines import CARRYING_ON, TimelineReader
from sessions_app.models import Request, Session
from sessions_app.rules.prices import Price
from sessions_app.rules.transcript import Relation

ARITHMETIC_VERSION = 4  # raise it with any change, and every store redoes its entries
# An entry sums this long. Every time zone's midnight falls on a quarter of an hour, so no entry
# spans two days.
SLOT = timedelta(minutes=15)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_version = cache(version)


class EntryKey(NamedTuple):
    session: int
    at: datetime
    day: date
    model: str
    source: str
    compaction_uid: str


def settings_digest() -> str:
    """A hash of all that every entry depends on: the arithmetic, prices and the time zone."""
    models = sorted(config().models.items())
    settings = (ARITHMETIC_VERSION, _version("genai-prices"), time_zone().key, models)
    return hashlib.sha256(msgpack.encode(settings)).hexdigest()[:16]


def slot_of(moment: datetime) -> datetime:
    return moment - (moment - _EPOCH) % SLOT


def counts_as_session(session: Session) -> bool:
    return session.relation != Relation.SUBAGENT and not session.is_warmup


class OpenSlot(NamedTuple):
    """Lets a busy session's booking go on from its newest request, not from the slot's start."""

    at: datetime  # of that request
    before: list[tuple[str, str, str, Figures]]  # the slot's sums, by model, source and compaction
    followed: Followed | None = None
    digest: int = 0  # of the compactions that it was followed with

    def dump(self) -> bytes:
        return msgpack.encode(self)

    @classmethod
    def load(cls, packed: bytes) -> Self | None:
        return msgpack.decode(packed, type=cls) if packed else None


def _bills(requests: QuerySet[Request]) -> QuerySet[Request, Any]:
    return requests.values_list("session", *BILL_FIELDS)


@compiled.query
def _bills_since(session_id: int, start: datetime) -> QuerySet[Request, Any]:
    return _bills(Request.objects.filter(session=session_id, at__gte=start))


@compiled.query
def _any_before(session_id: int, start: datetime) -> QuerySet[Request, Any]:
    return Request.objects.filter(session=session_id, at__lt=start).values_list("pk")[:1]


# A model, a source and a compaction: what tells apart the entries of one session and slot.
_Kind = tuple[str, str, str]


class EntryBuilder:
    """Works out each session's entries from its time in `since` on, or all if it has none.

    It may have to go further back. `starts` says from when each session's entries are redone.
    """

    def __init__(
        self,
        sessions: Sequence[Session],
        since: Mapping[int, datetime | None],
        open_slots: Mapping[int, OpenSlot | None] = {},
    ) -> None:
        self.starts: dict[int, datetime | None] = {}
        self.facts: dict[int, Json] = {}  # see `TimelineReader.facts`
        self._prices = current_prices()
        # By session, stretch and kind. A stretch is a slot, or a slot's part from `_newest` on.
        self._rows: dict[int, dict[tuple[datetime, _Kind], list[Figures]]]
        self._rows = defaultdict(lambda: defaultdict(list))
        self._newest: dict[int, datetime] = {}  # request of each session that is booked in part
        self._followed: dict[int, tuple[Followed | None, int]] = {}
        self._counted = {session.pk for session in sessions if counts_as_session(session)}
        changes = ContextChanges(sessions)
        for session in sessions:
            start = since.get(session.pk)
            reader = _reader_if_saving(session, changes, afresh=not start)
            if reader and start:
                start = reader.earliest_affected(start)
            self.starts[session.pk] = start and slot_of(start)
            opened = open_slots.get(session.pk)
            opened = opened if opened and start and opened.at <= start else None
            start = start and self._add_spend_since(session.pk, start, opened)
            if reader:
                self._add_savings(reader, start, opened)
        if whole := [pk for pk, start in self.starts.items() if start is None]:
            self._add_spend(
                _bills(Request.objects.filter(session__in=bulk.listed(whole))).iterator()
            )

    def entries(self) -> dict[EntryKey, Figures]:
        zone = time_zone()
        parts: dict[EntryKey, list[Figures]] = defaultdict(list)
        for pk, stretches in self._rows.items():
            for (at, kind), rows in stretches.items():
                parts[EntryKey(pk, slot_of(at), at.astimezone(zone).date(), *kind)] += rows
        return {
            key: rows[0] if len(rows) == 1 else Figures.total(rows) for key, rows in parts.items()
        }

    def open_slot(self, pk: int) -> OpenSlot | None:
        if (newest := self._newest.get(pk)) is None:
            return None
        before = [
            (*kind, Figures.total(rows))
            for (at, kind), rows in self._rows[pk].items()
            if slot_of(newest) == at < newest
        ]
        return OpenSlot(newest, before, *self._followed.get(pk, (None, 0)))

    def _stretch_of(self, pk: int, moment: datetime) -> datetime:
        slot, newest = slot_of(moment), self._newest.get(pk)
        return newest if newest and slot < newest <= moment else slot

    def _add_spend_since(self, pk: int, since: datetime, opened: OpenSlot | None) -> datetime:
        """Returns the time from which the session's lines have to be worked out."""
        start = slot_of(since)
        if opened:
            # Also into the next slot, so that what lies between two requests is redone once more.
            start, self.starts[pk] = opened.at, slot_of(opened.at)
            self._newest[pk] = start
            for model, source, uid, figures in opened.before:
                self._rows[pk][slot_of(start), (model, source, uid)].append(figures)
        if bills := _bills_since(pk, start):
            self._newest[pk] = max(at for _, at, *_ in bills)
        self._add_spend(bills, start)
        return start

    def _add_savings(
        self, reader: TimelineReader, start: datetime | None, opened: OpenSlot | None
    ) -> None:
        pk = reader.session.pk
        is_known = opened and opened.followed and opened.digest == reader.digest
        alone = reader.read_on(start, opened.followed if opened and is_known else None)
        if alone.timeline.habit and (newest := self._newest.get(pk)):
            number = min((r.number for r in alone.timeline.requests if r.at >= newest), default=0)
            self._followed[pk] = alone.followed_until(number), reader.digest
        by_entry: dict[tuple[datetime, _Kind], list[StatementLine]] = defaultdict(list)
        saved = savings_beside(alone, self._prices, start)
        for at, lines_then in groupby(saved, attrgetter("request.at")):
            stretch = self._stretch_of(pk, at)
            for line in lines_then:
                kind = (line.request.model, str(line.source), line.compaction_uid)
                by_entry[stretch, kind].append(line)
        for key, lines in by_entry.items():
            self._rows[pk][key].append(total_of(lines))
        self.facts[pk] = reader.facts

    def _add_spend(self, rows: Iterable[Sequence[Any]], start: datetime | None = None) -> None:
        """Bills at one price are summed first. A session is counted at its first request."""
        by_price: dict[tuple[int, datetime, str, Price | None], list[LedgerRequest]]
        by_price = defaultdict(list)
        first_requests: dict[int, tuple[datetime, str]] = {}
        for pk, *columns in rows:
            request = billed(columns)
            at, model = request.at, request.model
            by_price[pk, self._stretch_of(pk, at), model, self._prices(request)].append(request)
            if pk not in first_requests or (at, model) < first_requests[pk]:
                first_requests[pk] = (at, model)
        for (pk, stretch, model, price), bills in by_price.items():
            self._rows[pk][stretch, (model, "", "")].append(spend(bills, price))
        for pk, (at, model) in first_requests.items():
            if pk in self._counted and not (start and _any_before(pk, start)):
                self._rows[pk][self._stretch_of(pk, at), (model, "", "")].append(
                    Figures(sessions=1)
                )


def _reader_if_saving(
    session: Session, changes: ContextChanges, *, afresh: bool
) -> TimelineReader | None:
    if not (changes.has_any(session) or session.relation in CARRYING_ON):
        return None
    reader = TimelineReader(session, changes, afresh=afresh)
    is_saving = changes.has_any(session) or session.resumed_compaction_uid or reader.inherited
    return reader if is_saving else None
