"""Makes one archived log of a session whose history lies in several files.

The newest file's source gets the whole log, with a splice, and is then read from the archive like
any other. The other files keep a source without bytes, which tells when they change.
"""

import tempfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet

from core_app import bulk, compiled
from core_app.compression import compress
from sessions_app.ingest import rejoining, sources
from sessions_app.ingest.excluded import ExcludedSessions
from sessions_app.ingest.planning import task_for
from sessions_app.models import ArchiveBlock, Session, Source
from sessions_app.rules.formats.base import JoinedFiles
from sessions_app.rules.formats.continuation import Splice
from sessions_app.rules.formats.files import CHUNK_BYTES, as_lines
from sessions_app.rules.formats.registry import FORMATS
from sessions_app.rules.identity import session_uid
from sessions_app.rules.packing.shapes import ReadTask
from sessions_app.rules.packing.side_files import SideFiles
from sessions_app.storage import merging
from sessions_app.storage.archive import position_of, side_files_of

State = Source.State


@dataclass
class _Piece:
    """A source's archive or, given `task`, its file as it is now."""

    source: Source
    log: Path
    task: ReadTask | None = None


@dataclass(frozen=True)
class Joined:
    to_read: Source | None  # None if the session gained nothing
    taken: set[str]  # the names of the files that are a part of it


def join(
    session: Session, files: Sequence[ReadTask] = (), others: Sequence[Session] = ()
) -> Joined | None:
    """Add these files, these sessions and what it inherits. None if its log is not of that kind."""
    join_files = FORMATS[session.agent].join_files
    if not (join_files and (holder := sources.holders(session).first())):
        return None
    with tempfile.TemporaryDirectory(prefix="kramweb-archive-") as folder:
        scratch = (Path(folder) / str(number) for number in count())
        held = _archived(holder, next(scratch))
        merged = [_archived(s, next(scratch)) for other in others for s in sources.holders(other)]
        arrived = [_on_disk(task, next(scratch)) for task in files]
        # Of two equal logs, the one whose file is still there may grow.
        pieces = [held, *merged, *arrived]
        pieces.sort(key=lambda piece: not (piece.task or Path(piece.source.path).exists()))
        pieces.sort(key=lambda piece: not (piece.task and piece.source == holder))
        parent = sources.holders(session.parent).first() if session.parent else None
        has_parent = parent and session.awaits_history and parent.agent == session.agent
        inherited = _archived(parent, next(scratch)).log if parent and has_parent else None
        target = next(scratch)
        found = join_files([piece.log for piece in pieces], inherited, target)
        if not found or held.log not in found.key_prefixes:
            return None
        pieces = [piece for piece in pieces if piece.log in found.key_prefixes]
        taken = {piece.task.name for piece in pieces if piece.task}
        return Joined(_store(session, held, pieces, found, target), taken)


def split_sessions(owner_id: int) -> Iterator[tuple[Session, list[Session]]]:
    """Each session with those that an older reader made of its other files."""
    variants = sources.outdated().filter(owner_id=owner_id, offset__gt=0).exclude(variant="")
    by_uid: dict[str, list[Session]] = {}
    for other in Session.objects.filter(pk__in=variants.values("session"), deleted_at=None):
        by_uid.setdefault(session_uid(owner_id, other.agent, other.source_id), []).append(other)
    # A merged session is read again, which an excluded one is not.
    excluded = ExcludedSessions().stored() if by_uid else ()
    for session in Session.objects.filter(uid__in=bulk.listed(by_uid), deleted_at=None):
        if all(each.pk not in excluded for each in (session, *by_uid[session.uid])):
            yield session, by_uid[session.uid]


@compiled.query
def _any_awaiting(uids: list[str]) -> QuerySet[Session, Any]:
    """One of these sessions or their children that lacks its history. Few do."""
    related = Session.objects.filter(Q(uid__in=uids) | Q(parent_uid__in=uids))
    return related.filter(awaits_history=True).values_list("pk")[:1]


def earlier_files(changed: Collection[str]) -> list[Path]:
    """Files that may hold the start of these sessions, and that a sync has passed over."""
    if not _any_awaiting(list(changed)):
        return []
    lacking = Source.objects.filter(
        session__uid__in=bulk.listed(changed), session__awaits_history=True, offset__gt=0
    )
    rows = lacking.exclude(state=State.SUPERSEDED).values_list("agent", "path")
    local = [(agent, Path(path)) for agent, path in rows if Path(path).is_absolute()]
    return [file for agent, path in local for file in FORMATS[agent].earlier_files(path)]


def awaiting_history(owner_id: int, changed: Collection[str] | None) -> list[Session]:
    """The forks that may now get their history, as they or their parents have `changed`."""
    if changed is not None and not _any_awaiting(list(changed)):
        return []
    forks = Session.objects.filter(owner_id=owner_id, awaits_history=True, deleted_at=None)
    if changed is not None:
        uids = bulk.listed(changed)
        forks = forks.filter(Q(uid__in=uids) | Q(parent_uid__in=uids))
    return list(forks.exclude(parent=None).order_by("started_at"))


def _archived(source: Source, scratch: Path) -> _Piece:
    whole = scratch.with_suffix(".archived")
    return _Piece(
        source, _plain(rejoining.from_archive(task_for(source), source, whole).file, scratch)
    )


def _on_disk(task: ReadTask, scratch: Path) -> _Piece:
    return _Piece(sources.live_sources([task])[task.name], _plain(task.file, scratch), task)


def _plain(path: Path, scratch: Path) -> Path:
    """A copy as plain UTF-8 lines, which the agent does not write to meanwhile."""
    with scratch.open("wb") as copy:
        copy.writelines(as_lines(path))
    return scratch


@transaction.atomic
def _store(
    session: Session, held: _Piece, pieces: list[_Piece], found: JoinedFiles, log: Path
) -> Source | None:
    session = Session.objects.select_for_update().get(pk=session.pk)
    if session.deleted_at:
        return None
    holder, newest = held.source, next(piece for piece in pieces if piece.log == found.newest)
    others = [piece for piece in pieces if piece is not held and not piece.task]
    has_moved = newest.source != holder and not Path(holder.path).exists()
    is_same = not (others or has_moved) and _end(log) == (holder.offset, holder.checksum)
    head = held if is_same and newest.source != holder else newest
    side_files = _side_files(pieces)
    merging.prefix_keys(session, found.plain_key, found.key_prefixes[held.log])
    for piece in others:
        assert piece.source.session
        merging.merge(piece.source.session, session, found.plain_key, found.key_prefixes[piece.log])
    for piece in sorted(pieces, key=lambda piece: bool(piece.task)):
        if piece.task and piece.source.offset and piece.source != holder:
            _supersede(piece)
        if piece.source.path != head.source.path:
            _keep_as_part(piece, session)
    source = head.source
    if head is newest:
        source.splice = _splice(newest, found, log)
    if head.task:
        source.fingerprint = head.task.fingerprint
    is_read = (
        is_same and holder.state != State.READING and not (head.task and head.task.reads_again)
    )
    if not is_read:
        _archive(source, session, log)
    source.side_files, source.tail = side_files.dump(), b""
    source.save()
    return None if is_read else source


def _side_files(pieces: list[_Piece]) -> SideFiles:
    side_files = SideFiles()
    for piece in sorted(pieces, key=lambda piece: bool(piece.task)):
        own = piece.task.side_files if piece.task else side_files_of(piece.source)
        side_files.notes |= own.notes
    return side_files


def _supersede(piece: _Piece) -> None:
    """The file held another session before, whose archive stays."""
    old = piece.source
    Source.objects.filter(pk=old.pk).update(state=State.SUPERSEDED, reader_state=b"")
    piece.source = Source(owner_id=old.owner_id, path=old.path)


def _keep_as_part(piece: _Piece, session: Session) -> None:
    source = piece.source
    ArchiveBlock.objects.filter(source=source.pk).delete()
    Source(
        pk=source.pk,
        owner_id=source.owner_id,
        path=source.path,
        session=session,
        state=State.READ,
        fingerprint=piece.task.fingerprint if piece.task else source.fingerprint,
    ).save()


def _archive(source: Source, session: Session, log: Path) -> None:
    """No reader has version 0, so the log is read again even if this sync is killed."""
    source.session, source.generation, source.agent = session, session.generation, session.agent
    source.state, source.reason, source.variant, source.appendable = State.READ, "", "", True
    source.reader_version, source.reader_state = 0, b""
    source.offset, source.checksum = _end(log)
    source.save()
    source.blocks.all().delete()
    with log.open("rb") as file:
        for offset in range(0, source.offset, CHUNK_BYTES):
            source.blocks.create(offset=offset, data=compress(file.read(CHUNK_BYTES)))


def _splice(newest: _Piece, found: JoinedFiles, log: Path) -> Splice:
    """Where the joined log and the newest file run alike."""
    old = (None if newest.task else position_of(newest.source).splice) or Splice(0, 0, 0)
    there = max(found.start_there, old.offset)
    offset, checksum = _end(log, found.start_here + there - found.start_there)
    return Splice(offset, checksum, old.file_offset + there - old.offset)


def _end(log: Path, most: int | None = None) -> tuple[int, int]:
    """The size and checksum of the log, or of its start."""
    size, checksum = log.stat().st_size if most is None else most, 0
    with log.open("rb") as file:
        while data := file.read(min(size - file.tell(), CHUNK_BYTES)):
            checksum = zlib.crc32(data, checksum)
        return file.tell(), checksum
