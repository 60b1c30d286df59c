"""What the writer asks a parser to read, and what it gets back."""

import os
from datetime import UTC, datetime
from pathlib import Path

from msgspec import Struct, field

from artifacts_app.rules.shapes import NewArtifact
from sessions_app.rules.formats.base import (
    Attachment,
)
from sessions_app.rules.formats.continuation import Splice
from sessions_app.rules.formats.feeding import RecordProblem
from sessions_app.rules.packing.documents import Revision
from sessions_app.rules.packing.packer import Batch
from sessions_app.rules.packing.positions import ReadPosition
from sessions_app.rules.packing.side_files import SideFiles
from sessions_app.rules.transcript import SessionInfo


class ReadTask(Struct, kw_only=True):
    """One file, or one session of a database, for a parser to read."""

    owner_id: int
    path: str
    member: str = ""
    fingerprint: str
    size: int
    modified: float
    is_named: bool = False  # by the user, so anything but a session is an error
    agent: str = ""  # known for a member, and for a source that was read before
    stand_in: bytes = b""  # a file to read in the place of `path`
    variant: str = ""  # tells apart two files that differ and claim the same session
    takes_over: bool = False  # from another file with the same session
    may_revise: bool = True  # store only the changed end of a rewritten document

    postpones_index: bool = False  # as it is part of a large import
    is_unread: bool = False  # when it was planned
    earlier: ReadPosition | None = None
    has_only_grown: bool = False  # the planner has checked that already
    reads_again: bool = False  # from the start, since the reader or a side file is newer
    needs_archive: bool = False  # since that reading starts before the file does
    is_joined: bool = False  # `stand_in` is the whole log, put together from the archive
    splice: Splice | None = None  # of the file to that whole log
    side_files: SideFiles = field(default_factory=SideFiles)
    pushed_files: list[Attachment] = []
    appendable: bool = False
    cursor: bytes = b""
    session_uid: str = ""

    @property
    def name(self) -> str:
        return f"{self.path}#{self.member}" if self.member else self.path

    @property
    def modified_at(self) -> datetime:
        return datetime.fromtimestamp(max(self.modified, 0), UTC)

    @property
    def file(self) -> Path:
        return Path(os.fsdecode(self.stand_in) or self.path)


class ParsedChunk(Struct, tag=True, kw_only=True):
    """A stretch of a source, ready to store in one transaction."""

    agent: str
    session_uid: str
    info: SessionInfo
    batch: Batch
    problems: list[RecordProblem]
    unread_count: int  # lines and attachments whose text is not stored
    loose_artifacts: list[NewArtifact] = []  # attachments that no message may name
    side_files: SideFiles
    archived: bytes
    start: int
    end: ReadPosition
    appendable: bool
    is_first: bool  # of a reading from the start of the file
    is_last: bool = False
    tail: bytes = b""
    revision: Revision | None = None  # set if it replaces the end of a rewritten document


class Unchanged(Struct, tag=True):
    pass


class Diverged(Struct, tag=True):
    """It takes the archive to read this file, and only the writer has that."""


class ReadFailure(Struct, tag=True):
    reason: str
    is_foreign: bool = False  # no session at all
    is_empty: bool = False
    may_pass: bool = False  # worth another try even if the file stays the same


ReadOutcome = ParsedChunk | Unchanged | Diverged | ReadFailure


def is_final(outcome: ReadOutcome) -> bool:
    return not isinstance(outcome, ParsedChunk) or outcome.is_last
