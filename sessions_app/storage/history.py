"""Reads stored messages back: their bodies, a branch, and what the model sees.

Every context of a stored session comes from here. This module picks the rows and compactions,
and `rules.context.projection` arranges them.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from django.db.models import Q, QuerySet
from msgspec.structs import replace

from artifacts_app import store
from core_app import compiled
from sessions_app.models import BodyBlock, Compaction, MessageRow, Session
from sessions_app.models.compaction import LOGGED
from sessions_app.models.message import MessageQuerySet
from sessions_app.rules import transcript
from sessions_app.rules.context.branches import left_ranges
from sessions_app.rules.context.pins import PinState, state_at, without_pinned
from sessions_app.rules.context.projection import Cover, project
from sessions_app.rules.packing.blocks import Bodies
from sessions_app.rules.transcript import Kind, Role

PAGE_ROWS = 400
# A kept response may be logged in pieces, with its results between them.
PIECES_OF_A_RESPONSE = 100
_APPLIED = Compaction.State.APPLIED
IS_SENT = Q(is_sidechain=False, is_retracted=False) & ~Q(kind=Kind.NOTICE)  # to a model


def bodies(rows: Iterable[MessageRow], *, whole: bool = False) -> list[transcript.Message]:
    """The content of these rows.

    Text that is stored as an artifact comes as a preview, and an image without its data,
    unless `whole` is asked for.
    """
    return bodies_at([(row.block_id, row.slot) for row in rows], whole=whole)


def bodies_at(places: list[tuple[int, int]], *, whole: bool = False) -> list[transcript.Message]:
    """As `bodies`, given each row's block and slot."""
    wanted: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for index, (block, slot) in enumerate(places):
        wanted[block].append((index, slot))
    found, owners = dict[int, transcript.Message](), {}
    # One block at a time: fresh memory for them all would cost as much as unpacking them.
    for pk, data, owner_id in _blocks(list(wanted)) if places else ():
        stored, owners[pk] = Bodies(data), owner_id
        found.update((index, stored[slot]) for index, slot in wanted[pk])
        del stored
    messages = [found[index] for index in range(len(places))]
    for owner_id in set(owners.values()) if whole else ():
        owned = zip(messages, places, strict=True)
        _read_back(owner_id, [m for m, (block, _) in owned if owners[block] == owner_id])
    return messages


@compiled.query
def _blocks(pks: list[int]) -> QuerySet[BodyBlock, Any]:
    return BodyBlock.objects.filter(pk__in=pks).values_list("pk", "data", "session__owner_id")


def _read_back(owner_id: int, messages: list[transcript.Message]) -> None:
    """Put the full text and image data from their artifacts into these messages."""
    images = [image for message in messages for image in message.images if image.artifact_id]
    texts = [message for message in messages if message.artifact_id]
    uids = [image.artifact_id for image in images] + [text.artifact_id for text in texts]
    payloads = store.read_payloads(owner_id, uids) if uids else {}
    for image in images:
        image.data = payloads.get(image.artifact_id, b"")
    for message in texts:
        if message.artifact_id in payloads:
            message.text = payloads[message.artifact_id].decode(errors="replace")


def iter_log(
    rows: MessageQuerySet, *, whole: bool = True
) -> Iterator[tuple[MessageRow, transcript.Message]]:
    """Each row with its body, in bounded memory."""
    remaining = rows.iterator(PAGE_ROWS)
    while page := list(islice(remaining, PAGE_ROWS)):
        yield from zip(page, bodies(page, whole=whole), strict=True)


def ranges_left_by(session: Session, leaf: int) -> list[tuple[int, int]]:
    starts = MessageRow.objects.of(session).filter(follows__isnull=False)
    return left_ranges(((p, f or 0) for p, f in starts.values_list("position", "follows")), leaf)


def branch_rows(session: Session, leaf_position: int) -> MessageQuerySet:
    """The messages that lead to the one at `leaf_position`, on any branch."""
    left = Q(
        *(Q(position__range=r) for r in ranges_left_by(session, leaf_position)), _connector=Q.OR
    )
    return MessageRow.objects.of(session).filter(position__lte=leaf_position).exclude(left)


def model_rows(session: Session, position: int | None = None) -> MessageQuerySet:
    """The rows that a model would see now, or at `position`, if nothing were compacted."""
    log = MessageRow.objects.of(session)
    rows = log.active() if position is None else branch_rows(session, position - 1)
    return rows.filter(IS_SENT)


class _ContextQuery:
    """Which rows and compactions make up the context at one point of a session."""

    def __init__(
        self,
        session: Session,
        position: int | None,
        compactions: Q,
        newest: Compaction | None = None,
        pins: PinState | None = None,
    ) -> None:
        """With `pins`, it is the context that one more compaction of ours would start from."""
        log = MessageRow.objects.of(session)
        self.rows = model_rows(session, position)
        self.compactions = Compaction.objects.filter(compactions, session=session).standing()
        self.newest = newest
        fields = ("origin", "is_in_agent", "awaits_agent", "state", "covers", "pin_states")
        in_order = [*self.compactions.only(*fields), *([newest] if newest else [])]
        self.has_compactions = bool(in_order)
        # One that is made for the agent starts from what that has, and not from those only stored.
        for_agent = [i for i, one in enumerate(in_order) if one.is_in_agent or one.awaits_agent]
        taken = max(for_agent, default=0)
        passed_over = [one.pk for one in in_order[:taken] if one.state != _APPLIED]
        self.compactions = self.compactions.exclude(pk__in=passed_over)
        # Pins overrule our newest compaction and all before it. The agent knows nothing of them,
        # and one that it took from us is fixed too.
        ours = [one for one in in_order[taken:] if not one.is_logged][-1:]
        self.pins = pins or (state_at(ours[0].pins, position) if ours else PinState())
        since = in_order[in_order.index(ours[0]) + 1 :] if ours and not pins else []
        self.unaware = {one.pk for one in since}
        covers = [one for one in in_order if one.covers and one.pk not in passed_over]
        is_cover = newest and newest.covers
        stored = self.compactions.filter(covers=True).last() if covers and not is_cover else None
        self.cover = newest if is_cover else stored
        self.cover_pins = PinState() if covers and covers[-1].pk in self.unaware else self.pins
        self.start = 0
        self.leading = 0  # where the leading system messages end
        self.kept_positions: list[int] = []
        self.summary_position = 0  # of the first message behind the summary
        if cover := self.cover:
            # In log order, SQLite would walk the whole log for these few.
            keys = [cover.tail_key, *cover.head_keys, *cover.kept_keys, *self.cover_pins.keys]
            positions = dict(log.filter(key__in=keys).order_by().values_list("key", "position"))
            self.start = positions.get(cover.tail_key, cover.position)
            self.kept_positions = sorted(p for p in positions.values() if p < self.start)
            head = {*cover.head_keys, self.cover_pins.opening}
            self.summary_position = min([self.start, *map(positions.pop, positions.keys() - head)])
            first = self.rows.exclude(role=Role.SYSTEM).values_list("position", flat=True).first()
            self.leading = self.start if first is None else min(first, self.start)

    def messages(self, whole: bool) -> list[transcript.Message]:
        return self.projected(*self.logged(whole))

    def logged(self, whole: bool) -> tuple[list[transcript.Message], list[transcript.Message]]:
        """The messages from before the tail that the cover may keep, and the tail itself."""
        earlier = bodies(self._earlier_rows(), whole=whole) if self.cover else []
        tail = iter_log(self.rows.filter(position__gte=self.start), whole=whole)
        return earlier, [body for _, body in tail]

    def projected(
        self, earlier: list[transcript.Message], tail: list[transcript.Message]
    ) -> list[transcript.Message]:
        return project(earlier, tail, self._cover_with_pins(earlier), self.replacements())

    def replacements(self, start: int | None = None) -> dict[str, str]:
        """The placeholders of the messages in view, or of all from `start` on."""
        if not self.has_compactions:
            return {}
        # A clearing from before a message cannot touch it.
        oldest = min([self.start, *self.kept_positions]) if start is None else start
        stored = self.compactions.filter(position__gte=oldest).values_list("pk", "replacements")
        newest = [(self.newest.pk, self.newest.replacements)] if self.newest else []
        found: dict[str, str] = {}
        for pk, cleared in [*stored, *newest]:
            found |= cleared if pk in self.unaware else without_pinned(cleared, self.pins.keys)
        return found

    def _cover_with_pins(self, earlier: list[transcript.Message]) -> Cover | None:
        if self.cover is None:
            return None
        cover, pins = self.cover.cover, self.cover_pins
        # An agent may carry a copy of a prompt, which the pinned original makes needless.
        back = {m.text for m in earlier if m.is_prompt and m.key in pins.keys}
        return replace(
            cover,
            head_keys=[*cover.head_keys, pins.opening],
            carried=[m for m in cover.carried if not (m.is_prompt and m.text in back)],
            kept_keys=[*cover.kept_keys, *pins.keys],
        )

    def _earlier_rows(self) -> list[MessageRow]:
        """The leading system messages, and each kept one with the rows that may belong to it."""
        rows = {row.position: row for row in self.rows.filter(position__lt=self.leading)}
        reach = 0
        for position in self.kept_positions:
            start, reach = max(position, reach), min(position + PIECES_OF_A_RESPONSE, self.start)
            nearby = self.rows.filter(position__gte=start, position__lt=reach)
            rows.update((row.position, row) for row in nearby)
        return [rows[position] for position in sorted(rows)]


def _view_at(session: Session, position: int | None) -> _ContextQuery:
    if position is None:
        return _ContextQuery(session, None, Q())
    # A past request saw only applied compactions, never one that we merely prepared.
    return _ContextQuery(session, position, Q(position__lte=position, state=_APPLIED))


def context_rows(session: Session) -> MessageQuerySet:
    """The rows in the model's view now."""
    return _rows_in(_view_at(session, None))


def still_in_context(session: Session, position: int, sent: Iterable[int]) -> set[int]:
    """Of these positions, all among its `model_rows`, those that this request still saw."""
    view = _view_at(session, position)
    return {at for at in sent if not view.leading <= at < view.start or at in view.kept_positions}


def uncleared_sizes(session: Session, position: int | None) -> list[tuple[int, int]]:
    """The tokens and position of each of those rows that no compaction has cleared."""
    view = _view_at(session, position)
    cleared, sizes = view.replacements(), _rows_in(view).values_list("tokens", "position", "key")
    return [(size, place) for size, place, key in sizes if size and key not in cleared]


def _rows_in(view: _ContextQuery) -> MessageQuerySet:
    tail = view.rows.filter(position__gte=view.start)
    earlier = [*range(view.leading), *view.kept_positions]
    if not earlier:
        return tail
    # As two subqueries, each is a range of the index, however long the session.
    kept = view.rows.filter(position__in=earlier)
    return MessageRow.objects.filter(Q(pk__in=kept) | Q(pk__in=tail)).order_by("position")


def summary_position(session: Session) -> int:
    """Where the model reads the newest summary, which is before the messages that were kept."""
    return _view_at(session, None).summary_position


def replacements(
    session: Session, position: int | None = None, *, start: int | None = None
) -> dict[str, str]:
    """What the model sees in place of cleared messages, now or at `position`, by message key."""
    return _view_at(session, position).replacements(start)


def current_context(session: Session, *, whole: bool = True) -> list[transcript.Message]:
    """The model's view after the newest compaction."""
    return _view_at(session, None).messages(whole)


def context_without_waiting(session: Session) -> list[transcript.Message]:
    """The model's view without the compactions that have not reached this session's agent."""
    return _ContextQuery(session, None, Q(state=_APPLIED)).messages(whole=True)


def context_at(session: Session, position: int) -> list[transcript.Message]:
    """The model's view in the request that was made at `position`."""
    return _view_at(session, position).messages(whole=True)


class ContextSources(NamedTuple):
    context: list[transcript.Message]
    earlier: list[transcript.Message]  # logged messages that the newest cover picks from
    tail: list[transcript.Message]  # those logged behind it, as they were logged


def context_with_sources(session: Session, pins: PinState, compactions: Q) -> ContextSources:
    """The context after these compactions, with whatever of `pins` the agent's took away."""
    view = _ContextQuery(session, None, compactions, pins=pins)
    earlier, tail = view.logged(whole=True)
    return ContextSources(view.projected(earlier, tail), earlier, tail)


def context_with(compaction: Compaction) -> list[transcript.Message]:
    """What the agent would have if it took this compaction now."""
    return _ContextQuery(compaction.session, None, LOGGED | Q(pk=compaction.pk)).messages(True)


def context_without(compaction: Compaction) -> list[transcript.Message]:
    """The context now, had neither this compaction nor a later one been made."""
    earlier = _earlier_than(compaction) & LOGGED
    return _ContextQuery(compaction.session, None, earlier).messages(whole=True)


def context_before(compaction: Compaction) -> list[transcript.Message]:
    return _view_around(compaction, included=False).messages(whole=True)


def cover_before(compaction: Compaction) -> Compaction | None:
    return _view_around(compaction, included=False).cover


def context_after(compaction: Compaction) -> list[transcript.Message]:
    """The context as this compaction left it, whether or not it still stands."""
    return _view_around(compaction, included=True).messages(whole=True)


def covered_spans(cover: Compaction) -> Iterator[tuple[Compaction, list[transcript.Message]]]:
    """Each summary up to this one, with the logged messages that it was the first to cover."""
    view = _view_around(cover, included=True)
    log, start = MessageRow.objects.of(cover.session), 0
    for each in [*view.compactions.filter(covers=True), cover]:
        tail = log.filter(key=each.tail_key).values_list("position", flat=True).first()
        end = max(min(each.position if tail is None else tail, view.start), start)
        rows = view.rows.filter(position__gte=start, position__lt=end)
        yield each, [body for _, body in iter_log(rows)]
        start = end


def _earlier_than(compaction: Compaction) -> Q:
    position = compaction.position
    return Q(position__lt=position) | Q(position=position, pk__lt=compaction.pk)


def _view_around(compaction: Compaction, *, included: bool) -> _ContextQuery:
    """The context at a compaction's place in the log, with or without that compaction."""
    position, earlier = compaction.position, _earlier_than(compaction)
    if compaction.is_logged:  # the agent knew nothing of those that only waited
        earlier &= LOGGED
    return _ContextQuery(compaction.session, position, earlier, compaction if included else None)
