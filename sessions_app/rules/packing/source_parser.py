"""Turns the chunks of one source into parsed ones."""

import zlib
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import msgspec

from artifacts_app.rules.shapes import NewArtifact, is_uid
from core_app.compression import compress, decompress
from sessions_app.rules.formats.base import (
    Attachment,
    EntryLoader,
    EntryReader,
    Format,
    OutOfReach,
    Reader,
)
from sessions_app.rules.formats.feeding import RecordProblem, read_chunk
from sessions_app.rules.formats.layouts import LineCutter, RecordChunk
from sessions_app.rules.formats.long_lines import MOVED, MovedTexts
from sessions_app.rules.formats.reading import fingerprint
from sessions_app.rules.identity import session_uid
from sessions_app.rules.packing import documents
from sessions_app.rules.packing.cursor import Cursor
from sessions_app.rules.packing.documents import Outline, Revision
from sessions_app.rules.packing.marks import move_marks
from sessions_app.rules.packing.packer import pack
from sessions_app.rules.packing.positions import ReadPosition, file_blocks
from sessions_app.rules.packing.shapes import ParsedChunk, ReadTask
from sessions_app.rules.packing.side_files import SideFiles, stamp_of
from sessions_app.rules.packing.spilling import check_attachments
from sessions_app.rules.search.text import passages
from sessions_app.rules.transcript import Event, Message


def _fingerprint(problems: list[RecordProblem]) -> str:
    return fingerprint([problem.reason for problem in problems])


class SourceParser:
    """Feeds a source's chunks to its reader and packs the events, keeping the position."""

    def __init__(
        self, task: ReadTask, format: Format, earlier: ReadPosition | None, *, appendable: bool
    ) -> None:
        self.task, self.format, self.appendable = task, format, appendable
        self.is_first = earlier is None
        self.position = earlier or ReadPosition()
        self.uid = task.session_uid if earlier else ""
        self.cursor = Cursor.load(task.cursor if earlier else b"")
        self.splice = task.splice or self.position.splice
        self.moved = MovedTexts(task.owner_id)
        self.may_forget = appendable  # only then can the log be replayed up to an offset
        self.side_files = SideFiles.load(task.side_files.dump())
        if earlier:
            self.reader = self._load_reader(decompress(earlier.reader_state))
            self.reader.outline = b""  # the file proves to be a log
        else:
            self.side_files.notes |= format.notes_beside(Path(task.path))
            self.side_files.missing, self.side_files.stamps = [], {}
            self.reader = format.start_reader(Path(task.path), self.side_files.notes)

    def parse(
        self,
        chunk: RecordChunk,
        *,
        is_last: bool,
        tail: bytes = b"",
        outline: Outline | None = None,
    ) -> ParsedChunk:
        try:
            events, problems = read_chunk(self.reader, chunk)
        except OutOfReach:
            self._replay()
            events, problems = read_chunk(self.reader, chunk)
        if self.is_first and is_last and not tail and self._is_document(chunk):
            outline = outline if self._can_revise(outline, problems) else None
            if reading := documents.compare_whole(chunk.raw, events, outline or Outline()):
                return self._pack_document(reading, outline, problems, chunk.last_line)
        parsed = self._pack(events, problems, chunk.raw, chunk.last_line)
        parsed.appendable &= not chunk.is_mid_line
        parsed.is_last, parsed.tail = is_last, tail
        return parsed

    def parse_end(self, loader: EntryLoader, outline: Outline | None) -> ParsedChunk | None:
        """Read a database's session from its last unchanged mark. None if that cannot be done."""
        assert isinstance(self.reader, EntryReader), "a format has both or neither"
        if (found := documents.read_end(loader, self.reader, outline or Outline())) is None:
            return None
        reading, self.reader = found
        if outline and not self._can_revise(outline, []):
            return None
        return self._pack_document(reading, outline, [], 1)

    def _is_document(self, whole: RecordChunk) -> bool:
        """One that is written on a single line looks like the start of a log."""
        if self.splice or not self.appendable:
            return not self.splice
        return len(whole.records) == 1 and documents.head_size(whole.raw) > 0

    def _can_revise(self, outline: Outline | None, problems: list[RecordProblem]) -> bool:
        is_same_session = self._session_uid() == self.task.session_uid
        return bool(outline and is_same_session and outline.problems == _fingerprint(problems))

    def _pack_document(
        self,
        reading: documents.Reading,
        old: Outline | None,
        problems: list[RecordProblem],
        line: int,
    ) -> ParsedChunk:
        """Pack what follows the last of the old marks that holds, or all if there are none."""
        task, known = self.task, old or Outline()
        held, marks = move_marks(known.marks, reading.start, reading.stretches, task.modified_at)
        events, self.cursor = reading.events_after(held), Cursor.load(held.cursor)
        if old:
            self.side_files = SideFiles.load(task.side_files.dump())
        parsed = self._pack(events, [], reading.rest if old else reading.head + reading.rest, line)
        faults = [fault for fault in parsed.problems if fault.reason not in known.faults]
        unreported = [] if old else problems
        parsed.problems = unreported + faults
        parsed.unread_count = sum(problem.skipped for problem in unreported) + len(faults)
        outline = Outline(
            marks=marks,
            head_size=len(reading.head),
            prefixes=reading.prefixes,
            problems=_fingerprint(problems),
            faults=known.faults + [fault.reason for fault in faults],
            has_retracted=bool(parsed.batch.retracted),
        )
        if not self.appendable:
            self.reader = self.format.reader()
        self.reader.outline = msgspec.msgpack.encode(outline)
        parsed.end = ReadPosition(reading.size, line, reading.checksum, self._reader_state())
        parsed.is_last = True
        if old and task.earlier:
            parsed.is_first = False
            parsed.revision = Revision(
                checksum=task.earlier.checksum,
                mark=held,
                has_retracted=old.has_retracted,
                old_head_size=old.head_size,
                head=reading.head,
                kept=reading.kept,
            )
        return parsed

    def _source_id(self) -> str:
        return self.reader.info.source_id or Path(self.task.path).stem

    def _session_uid(self) -> str:
        identity = (self.reader.info.identity or self._source_id()) + self.task.variant
        return session_uid(self.task.owner_id, self.format.agent, identity)

    def _pack(
        self, events: list[Event], problems: list[RecordProblem], raw: bytes, line: int
    ) -> ParsedChunk:
        task, before = self.task, self.position
        self.uid = self.uid or self._session_uid()
        attached, faults = self._attachments(events)
        self.position = ReadPosition(
            before.offset + len(raw),
            line,
            zlib.crc32(raw, before.checksum),
            self._reader_state() if self.appendable else b"",
            self.splice,
        )
        is_first, self.is_first = self.is_first, False
        return ParsedChunk(
            agent=self.format.agent,
            session_uid=self.uid,
            info=msgspec.structs.replace(self.reader.info, source_id=self._source_id()),
            batch=pack(
                events,
                self.cursor,
                self.uid,
                task.modified_at,
                attached,
                postpones_index=task.postpones_index,
            ),
            problems=problems + [RecordProblem(line, fault, False) for fault in faults],
            unread_count=sum(problem.skipped for problem in problems) + len(faults),
            loose_artifacts=[artifact for artifact in attached.values() if artifact.path],
            side_files=SideFiles.load(self.side_files.dump()),
            archived=compress(raw) if raw else b"",
            start=before.offset,
            end=self.position,
            appendable=self.appendable,
            is_first=is_first,
        )

    def _load_reader(self, state: bytes) -> Reader:
        return msgspec.msgpack.decode(state, type=self.format.reader)

    def _reader_state(self) -> bytes:
        """The reader's state, trimmed so that a new message costs no more in a long session."""
        reader = self.reader
        if not self.may_forget:
            reader = self._load_reader(msgspec.msgpack.encode(reader))
        reader.forget()
        return compress(msgspec.msgpack.encode(reader))

    def _replay(self) -> None:
        """Bring a new reader to the current position. It forgets nothing during this reading."""
        if self.splice and not self.task.is_joined:
            raise OutOfReach
        self.reader = self.format.start_reader(Path(self.task.path), self.side_files.notes)
        self.may_forget = False
        lines = LineCutter(0, self.moved)
        for block in chain(file_blocks(self.task.file, 0, self.position.offset), [b"\n"]):
            read_chunk(self.reader, lines.cut(block))

    def _attachments(self, events: list[Event]) -> tuple[dict[str, NewArtifact], list[str]]:
        """The files of long output that these events name, and the faults found in them.

        Those that carry an artifact id of their own are taken with the first chunk, named or not.
        """
        messages = [event for event in events if isinstance(event, Message)]
        named = {message.attachment for message in messages if message.attachment}
        attached, faults = check_attachments(self._moved_out_of(messages), self.uid)
        if not named and not self.is_first:
            return attached, faults
        side_files, pushed = self.side_files, {file.name: file for file in self.task.pushed_files}
        found = self.format.attachments_beside(Path(self.task.path), named) | pushed
        # An id stands for one content. Any other file may change, even while it is being read.
        changeable = (name for name in named & found.keys() if not is_uid(name))
        stamps = {name: stamp_of(found[name]) for name in changeable}
        side_files.stamps = stamps | side_files.stamps
        emptied = {name for name in side_files.attached if stamps.get(name) == ""}
        wanted = [
            found[name]
            for name in found
            if (name in named and name not in emptied) or (self.is_first and is_uid(name))
        ]
        sound, more_faults = check_attachments(wanted, self.uid)
        side_files.attached |= {name: sound[name].uid for name in sound.keys() & {*named, *pushed}}
        # What an earlier reading stored stands in for a file that is gone or emptied.
        for name in named & side_files.attached.keys():
            attached[name] = NewArtifact(uid=side_files.attached[name])
        missing = sorted(named - found.keys() - attached.keys())
        side_files.missing = sorted({*side_files.missing, *missing})
        faults += more_faults + [f"The full output {name} was not found." for name in missing]
        return attached | sound, faults

    def _moved_out_of(self, messages: list[Message]) -> Iterator[Attachment]:
        """Attach to each message what was cut out of it because its line was too long."""
        for message in messages if self.moved else ():
            names = dict.fromkeys(MOVED.findall("\n".join(passages(message))))
            if known := [name for name in names if name in self.moved]:
                message.attachment = self.moved.joined(known)
                yield Attachment(name=message.attachment, path=self.moved[message.attachment])
