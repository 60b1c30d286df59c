"""A source's own bytes, kept so that a session outlives its file."""

from collections.abc import Iterator

from django.db.models import F

from artifacts_app.models import Reference
from core_app.compression import compress, decompress
from core_app.errors import NotFound
from sessions_app.models import ArchiveBlock, MessageRow, Session, Source
from sessions_app.rules.formats.base import Notes
from sessions_app.rules.formats.continuation import Splice
from sessions_app.rules.packing.documents import Revision
from sessions_app.rules.packing.positions import ReadPosition
from sessions_app.rules.packing.side_files import SideFiles
from sessions_app.rules.transcript import Purpose, Relation, Role
from sessions_app.storage import history

# A rewritten document's last block takes up its new end until it is this large.
_FULL_BLOCK_BYTES = 32 * 1024


def current_source(session: Session) -> Source | None:
    """The source that the session's messages were read from."""
    return session.sources.filter(generation=session.generation, offset__gt=0).last()


def current_paths(sessions: list[Session]) -> dict[int, str]:
    """The path of each one's `current_source`, by session id."""
    read = Source.objects.filter(
        session__in=sessions, generation=F("session__generation"), offset__gt=0
    )
    return dict(read.order_by("pk").values_list("session", "path"))


def position_of(source: Source) -> ReadPosition:
    splice = Splice(*source.splice) if source.splice else None
    state = bytes(source.reader_state)
    return ReadPosition(source.offset, source.line, source.checksum, state, splice)


def side_files_of(source: Source) -> SideFiles:
    if source.side_files or source.session is None or not source.offset:
        return SideFiles.load(source.side_files)
    attached = _attachments_shown_by(source.session)
    notes = {name: value for name, value in _notes_shown_by(source.session).items() if value}
    return SideFiles(notes, attached)


def _attachments_shown_by(session: Session) -> dict[str, str]:
    """Version 1.0 noted them only in the messages, which it superseded if the log was emptied."""
    if not Reference.objects.filter(holder=session.holder).exists():
        return {}
    results = MessageRow.objects.filter(session=session, role=Role.TOOL)
    log = history.iter_log(results.order_by("generation", "position"), whole=False)
    return {m.attachment: m.attachment_id for _, m in log if m.attachment_id}


def _notes_shown_by(session: Session) -> Notes:
    """What version 1.0 must have read beside the log, going by the session that it made."""
    if session.agent == "claude" and session.relation == Relation.SUBAGENT:
        return {"title": session.title} if session.title_origin == Session.TitleOrigin.AGENT else {}
    if session.agent == "gemini":
        return {"cwd": session.folder.path}
    if session.agent != "kiso":
        return {}
    summaries = session.requests.filter(purpose=Purpose.SUMMARY).order_by("pk")
    counts = summaries.values_list("input", "cache_read", "cache_write", "output")
    lines = "\n".join(" ".join(map(str, row)) for row in counts)
    return {"model": session.model, "cwd": session.folder.path, "summaries": lines}


def iter_blocks(source: Source) -> Iterator[bytes]:
    """The bytes that were read."""
    blocks = ArchiveBlock.objects.filter(source=source, offset__lt=source.offset)
    for data in blocks.order_by("offset").values_list("data", flat=True).iterator(4):
        yield decompress(data)


def revise(source: Source, revision: Revision, rest: bytes) -> tuple[bytes, bytes]:
    """Give an archived document its new head and end, and return the old ones.

    The blocks between them are not touched. The head is a block of its own and its size changes,
    so the offsets only give the order.
    """
    blocks = ArchiveBlock.objects.filter(source=source)
    # What is left to load of the old document, going back from its end.
    left, old, taken = source.offset, b"", blocks.order_by("-offset")
    end_of_kept = revision.old_head_size + revision.kept
    while left > end_of_kept or not old:
        offset, data = taken.values_list("offset", "data")[0]
        block, taken = decompress(data), taken.filter(offset__lt=offset)
        left, old = left - len(block), block + old
    blocks.filter(offset__gte=offset).delete()
    first = decompress(blocks.values_list("data", flat=True).get(offset=0)) if offset else old
    if offset:
        blocks.filter(offset=0).update(data=compress(revision.head))
    stays = old[0 if offset else revision.old_head_size : end_of_kept - left]
    pieces = [] if offset else [revision.head]
    pieces += [stays, rest] if len(stays) >= _FULL_BLOCK_BYTES else [stays + rest]
    ArchiveBlock.objects.bulk_create(
        ArchiveBlock(source=source, offset=number, data=compress(piece))
        for number, piece in enumerate(filter(None, pieces) if offset else pieces, offset)
    )
    return first[: revision.old_head_size], old[end_of_kept - left :]


def iter_source(source: Source) -> Iterator[bytes]:
    yield from iter_blocks(source)
    yield bytes(source.tail)


def iter_original(session: Session) -> Iterator[bytes]:
    """The session's file, byte for byte."""
    if source := current_source(session):
        return iter_source(source)
    raise NotFound("This session was not read from a file, so it has no original.")
