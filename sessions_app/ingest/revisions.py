"""Takes a session back to a mark, so that the new end of its document can replace the old one.

If the new end says all that the old one did, the old one is removed. Otherwise it stays as
superseded history, as it would if the whole document were read anew.
"""

import zlib
from typing import Self

from django.db.models import Q

from core_app import bulk
from core_app.compression import compress, decompress
from sessions_app.models import Compaction, MessageRow, Session, Source, Step
from sessions_app.models.message import MessageQuerySet
from sessions_app.rules.packing.blocks import Bodies
from sessions_app.rules.packing.cursor import Cursor
from sessions_app.rules.packing.documents import Revision
from sessions_app.rules.packing.shapes import ParsedChunk
from sessions_app.rules.titles import title_from_prompts
from sessions_app.storage import archive, compactions, history, messages, superseded
from sessions_app.storage.writer import LedgerChanges


class OldEnd:
    """What is stored behind the mark."""

    @classmethod
    def replaced_by(cls, parsed: ParsedChunk, session: Session, source: Source) -> Self | None:
        """None if the chunk does not fit what is stored before the mark."""
        revision = parsed.revision
        if not (revision and source.offset and source.checksum == revision.checksum):
            return None  # another process has read the document meanwhile
        end = cls(parsed, revision, session, source)
        is_apart = not end._repeats_earlier_keys() and (
            end.is_held or not end._sized_a_compaction()
        )
        return end if is_apart else None

    def __init__(
        self, parsed: ParsedChunk, revision: Revision, session: Session, source: Source
    ) -> None:
        self.parsed, self.revision, self.session, self.source = parsed, revision, session, source
        self.batch, self.cursor = parsed.batch, Cursor.load(revision.mark.cursor)
        self.new_rows = {row.key: row for row in self.batch.rows}
        self.new_bills = {bill.request.key for bill in self.batch.bills}
        self.rows: list[MessageRow] = []
        if session.message_count > self.cursor.position:
            self.rows = list(self._log().filter(position__gte=self.cursor.position))
        self.steps: dict[str, Step] = {}  # by request key
        if (count := session.request_count - revision.mark.requests) > 0:
            newest = Step.objects.filter(session=session).order_by("-pk").values("pk")[:count]
            steps = Step.objects.filter(pk__in=newest).select_related("request")
            self.steps = {step.request.key: step for step in steps.only("at", "request__key")}
        agents: list[Compaction] = []
        if session.compaction_count:
            logged = Compaction.objects.filter(session=session, origin=Compaction.Origin.AGENT)
            agents = list(logged.only("key", "at", "position").order_by("position", "pk"))
        self.earlier_compactions = agents[: revision.mark.compactions]
        self.compactions = agents[revision.mark.compactions :]
        self.is_held = self.steps.keys() <= self.new_bills and self._are_rows_held()

    def _log(self) -> MessageQuerySet:
        return MessageRow.objects.of(self.session)

    def _are_rows_held(self) -> bool:
        blocks = [Bodies(block) for block in self.batch.blocks] if self.rows else []
        for row, old in zip(self.rows, history.bodies(self.rows), strict=True):
            new = self.new_rows.get(row.key)
            # The title and the active times rest on these.
            if new is None or (new.prompt, new.at, new.kind) != (row.prompt, row.at, row.kind):
                return False
            if not superseded.holds(blocks[new.block][new.slot], old):
                return False
        return True

    def _repeats_earlier_keys(self) -> bool:
        earlier = {row.key for row in self.earlier_compactions}
        if any(compaction.event.key in earlier for compaction in self.batch.compactions):
            return True
        keys = self.new_rows.keys() - {row.key for row in self.rows}
        if keys and self._log().filter(key__in=bulk.listed(keys)).exists():
            return True
        if not (bills := self.new_bills - self.steps.keys()):
            return False
        # Through their requests, and never through all of a long session's steps.
        steps = Step.objects.filter(
            request__owner=self.session.owner_id,
            request__agent=self.session.agent,
            request__key__in=bulk.listed(bills),
        )
        return self.session.pk in steps.values_list("session", flat=True)

    def _sized_a_compaction(self) -> bool:
        """Whether one of its bills may have told how much a compaction before the mark left."""
        if not (self.steps and self.earlier_compactions):
            return False
        since = Step.objects.filter(
            session=self.session,
            position__gt=self.earlier_compactions[-1].position,
            number__lt=self.cursor.step_number,
        )
        return not since.exists()

    def remove(self, changes: LedgerChanges) -> None:
        """Also gives the archive the new end."""
        session, position = self.session, self.cursor.position
        rest = decompress(self.parsed.archived) if self.parsed.archived else b""
        old_head, old_rest = archive.revise(self.source, self.revision, rest)
        if self.revision.has_retracted:
            retracted = self._log().filter(is_retracted=True, position__lt=position)
            retracted.update(is_retracted=False)
        if self.rows:
            for rows in (session.deeds, session.quarters, session.item_uses):
                rows.filter(position__gte=position).delete()
        if self.steps:
            Step.objects.filter(pk__in=bulk.listed(s.pk for s in self.steps.values())).delete()
            session.request_count -= len(self.steps)
            changes.note(session.pk, min(step.at for step in self.steps.values()))
        if self.compactions:
            Compaction.objects.filter(pk__in=bulk.listed(c.pk for c in self.compactions)).delete()
            changes.note(session.pk, min(c.at for c in self.compactions) if self.is_held else None)
        if self.is_held:
            messages.remove_loaded(session, self.rows)
        else:
            self._keep_bytes(old_head, old_rest)
            self._supersede(changes)

    def _keep_bytes(self, head: bytes, rest: bytes) -> None:
        """The start of the body stays in the source. A database's entries still make a document."""
        source = self.source
        lost = head + (rest.removeprefix(b",") if source.member else rest)
        same = ("owner_id", "path", "member", "session_id", "generation", "variant", "agent")
        Source.objects.create(
            **{name: getattr(source, name) for name in same},
            reader_version=source.reader_version,
            state=Source.State.SUPERSEDED,
            offset=len(lost),
            checksum=zlib.crc32(lost),
        ).blocks.create(offset=0, data=compress(lost))

    def _supersede(self, changes: LedgerChanges) -> None:
        """Also takes back what the old end did to the rows before the mark."""
        session, batch = self.session, self.batch
        messages.supersede_from(session, self.cursor.position, self.rows)
        self.source.generation = session.generation
        session.deeds.update(generation=session.generation)
        batch.quarters = self.revision.mark.quarters | batch.quarters
        if self.steps:
            unbilled = self.cursor.meter.waiting.values()
            estimates = {each.position: sum(each.parts.values()) for each in unbilled}
            batch.resized = estimates | batch.resized
        if session.title_origin == Session.TitleOrigin.PROMPT:
            prompts = self._log().filter(prompt__gt="").values_list("prompt", flat=True)
            session.title = title_from_prompts(prompts)
        # They are put back behind their messages once the new end is stored.
        if session.compactions.filter(origin=Compaction.Origin.KRAMWEB).update(is_abandoned=True):
            changes.note(session.pk, None)

    def follow_up(self, changes: LedgerChanges) -> None:
        """Call it once the new end is stored."""
        if not self.is_held:
            return
        has_moved = any(row.position != self.new_rows[row.key].position for row in self.rows)
        if has_moved:
            changes.note(self.session.pk, None)
        if has_moved or self.batch.compactions:
            compactions.reattach_ours(self.session)

    def may_repeat_history(self) -> bool:
        """Whether a new message may be one that is stored as superseded too."""
        session, times = self.session, {row.at for row in self.batch.rows}
        if not (self.is_held and session.generation and times):
            return not self.is_held
        alike = Q(key__in=bulk.listed(self.new_rows))
        if dated := [at for at in times if at]:
            alike |= Q(at__gte=min(dated))
        if None in times:
            alike |= Q(at=None)
        return session.messages.filter(alike, generation__lt=session.generation).exists()
