"""Two files that claim one session: a backup, a renamed file, or the same one saved otherwise."""

import hashlib
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from sessions_app.ingest import sources
from sessions_app.models import MessageRow, Session, Source
from sessions_app.rules import transcript
from sessions_app.rules.context.estimate import canonical_json
from sessions_app.rules.formats.discovery import continued_in
from sessions_app.rules.formats.reading import remember
from sessions_app.rules.growth import is_start_of
from sessions_app.rules.packing.blocks import Bodies
from sessions_app.rules.packing.shapes import ParsedChunk, ReadTask
from sessions_app.storage import history

# How many of a log's last messages may have been unfinished when it was copied.
OPEN_MESSAGES = 20


class DuplicateFile:
    """A file whose session another file already holds.

    Of its content only hashes are kept, but for the messages with which either of the two ends.
    """

    def __init__(self, task: ReadTask, parsed: ParsedChunk) -> None:
        self.task, self.session_uid = task, parsed.session_uid
        self.content_hashes: dict[str, list[int]] = {}
        self.request_keys: set[str] = set()
        self.has_attachments = False
        self.own_end: dict[str, transcript.Message] = {}
        log = MessageRow.objects.of(Session.objects.get(uid=self.session_uid))
        self.last_keys = set(
            log.order_by("-position").values_list("key", flat=True)[:OPEN_MESSAGES]
        )
        self.at_their_end: dict[str, transcript.Message] = {}
        self.add(parsed)

    def add(self, parsed: ParsedChunk) -> None:
        for message in chain.from_iterable(map(Bodies, parsed.batch.blocks)):
            self.content_hashes[message.key] = _content_hashes(message)
            self.has_attachments |= bool(message.attachment_id)
            remember(self.own_end, message.key, message, OPEN_MESSAGES)
            if message.key in self.last_keys:
                self.at_their_end[message.key] = message
        self.request_keys.update(bill.request.key for bill in parsed.batch.bills)

    def settle(self) -> ReadTask | None:
        """Decide between the two files. Returns a task to read this one, or None to ignore it."""
        task = replace(self.task, earlier=None, takes_over=True)
        session = Session.objects.get(uid=self.session_uid)
        holder = sources.holders(session).first()
        if holder is None or continued_in(Path(holder.path)) == Path(task.path):
            return task
        adds, lacks = self.compare(session)
        if not lacks and (adds or not Path(holder.path).exists()):
            return task
        if not adds:
            source = sources.live_sources([task])[task.name]
            sources.mark(source, task, Source.State.IGNORED, f"A copy of {holder}.")
            return None
        # Each has something that the other lacks, so both are kept.
        return replace(task, variant=hashlib.sha256(task.name.encode()).hexdigest()[:16])

    def compare(self, session: Session) -> tuple[bool, bool]:
        """Whether it has anything that the session lacks, and the other way around."""
        own = set(chain.from_iterable(self.content_hashes.values()))
        stored: set[int] = set()
        ends, has_attachments = self.own_end | self.at_their_end, False
        for _, message in history.iter_log(MessageRow.objects.of(session), whole=False):
            hashes = _content_hashes(message)
            stored.update(hashes)
            has_attachments |= bool(message.attachment_id)
            # A finished message holds all that it did while it was being written.
            if (mine := ends.get(message.key)) and is_start_of(mine, message):
                stored.update(self.content_hashes[message.key])
            if mine and is_start_of(message, mine):
                own.update(hashes)
        if own != stored:
            return not own <= stored, not stored <= own
        billed = set(session.steps.values_list("request__key", flat=True))
        if billed == self.request_keys:
            return self.has_attachments and not has_attachments, False
        return not self.request_keys <= billed, not billed <= self.request_keys


def _content_hashes(message: transcript.Message) -> list[int]:
    """A hash for each part of a message, so that one which only gained a call counts as grown."""
    contents: dict[str, list[str]] = {
        "role": [message.role],
        "text": [message.artifact_id or message.text],
        "thinking": [message.thinking],
        "image": [image.artifact_id or image.url for image in message.images],
        "call": [canonical_json([call.name, call.arguments]) for call in message.calls],
    }
    return [hash((message.key, kind, v)) for kind, values in contents.items() for v in values if v]
