"""The secrets that sessions name anywhere, for masking a short text that repeats one bare.

Reading a whole archive takes many seconds, and few messages hold anything. So each message is read
once, when it is first needed, and later only those few are. If masking learns to find more, a
migration has to empty `MaskingScan`.
"""

from collections.abc import Collection, Iterator
from hashlib import sha256
from itertools import islice

import msgspec
from django.db.models import Max, Q

from core_app import bulk
from sessions_app.models import Compaction, MaskingScan, MessageRow
from sessions_app.models.message import MessageQuerySet
from sessions_app.rules.masking import learn_from_message
from sessions_app.rules.masking.finding import learn_from_text
from sessions_app.rules.masking.repeats import SeenSecrets
from sessions_app.rules.transcript import Message
from sessions_app.storage import history

SESSIONS_AT_ONCE = 50
MOST_REMEMBERED = 100_000


def seen_in(session_ids: Collection[int]) -> SeenSecrets:
    seen, ids = SeenSecrets(), bulk.listed(session_ids)
    messages = MessageRow.objects.filter(session__in=ids)
    scans = {scan.pk: scan for scan in MaskingScan.objects.filter(session__in=ids)}
    newest = dict(messages.values_list("session").annotate(Max("pk")))
    scans |= {pk: MaskingScan(session_id=pk) for pk in newest.keys() - scans.keys()}
    behind = [pk for pk in sorted(newest) if scans[pk].read_to < newest[pk]]
    scanner = _Scanner()
    for batch in bulk.batches(behind, SESSIONS_AT_ONCE):
        _read_on({pk: scans[pk] for pk in batch}, newest, scanner)
    holding = bulk.listed(pk for scan in scans.values() for pk in scan.messages)
    for _, _, message in _messages(MessageRow.objects.filter(pk__in=holding)):
        learn_from_message(message, seen)
    summaries = Compaction.objects.filter(session__in=ids, covers=True)
    for summary in summaries.values_list("summary", flat=True):
        learn_from_text(summary, seen)
    return seen


def _messages(rows: MessageQuerySet) -> Iterator[tuple[int, int, Message]]:
    """Each with its session and primary key. Whole rows would cost more than their bodies."""
    remaining = rows.values_list("session", "pk", "block", "slot").iterator(history.PAGE_ROWS)
    while page := list(islice(remaining, history.PAGE_ROWS)):
        bodies = history.bodies_at([(block, slot) for *_, block, slot in page], whole=True)
        yield from ((row[0], row[1], body) for row, body in zip(page, bodies, strict=True))


class _Scanner:
    """Agents read the same files again, and put the same text into every session."""

    def __init__(self) -> None:
        self._known: dict[bytes, bool] = {}  # by the digest of all that is searched

    def finds_any(self, message: Message) -> bool:
        arguments = [call.arguments for call in message.calls]
        searched = message.text, message.thinking, arguments, [i.url for i in message.images]
        digest = sha256(msgspec.json.encode(searched)).digest()
        if digest not in self._known:
            if len(self._known) >= MOST_REMEMBERED:
                self._known.clear()
            learn_from_message(message, found := SeenSecrets())
            self._known[digest] = bool(found)
        return self._known[digest]


def _read_on(scans: dict[int, MaskingScan], newest: dict[int, int], scanner: _Scanner) -> None:
    new = Q(session__in=[pk for pk, scan in scans.items() if not scan.read_to])
    ends = (Q(session=pk, pk__gt=scan.read_to) for pk, scan in scans.items() if scan.read_to)
    unread = MessageRow.objects.filter(Q(new, *ends, _connector=Q.OR))
    for session, pk, message in _messages(unread.order_by("session", "generation", "position")):
        if pk <= newest[session] and scanner.finds_any(message):
            scans[session].messages.append(pk)
    for pk, scan in scans.items():
        scan.read_to = newest[pk]
    MaskingScan.objects.bulk_create(
        scans.values(),
        update_conflicts=True,
        unique_fields=["session"],
        update_fields=["read_to", "messages"],
    )
