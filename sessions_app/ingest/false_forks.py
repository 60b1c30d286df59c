"""Mends a session that an older version split in two, as it took an unfinished copy for a fork."""

import tempfile
from pathlib import Path

from django.db import transaction
from msgspec.structs import replace

from sessions_app.ingest import rejoining, sources
from sessions_app.ingest.duplicates import DuplicateFile
from sessions_app.ingest.planning import task_for
from sessions_app.models import Session, Source
from sessions_app.rules.packing.reading import read
from sessions_app.rules.packing.shapes import ParsedChunk
from sessions_app.storage import merging


def merge_if_copy(session: Session, fork: Session) -> Source | None:
    """Make them one if either holds all of the other. Returns the source to read it from again."""
    own, other = (
        sources.holders(s).filter(state=Source.State.READ).first() for s in (session, fork)
    )
    if not (own and other and (duplicate := _as_duplicate(other, session))):
        return None
    adds, lacks = duplicate.compare(session)
    if adds and lacks:
        return None
    fuller, copy = (other, own) if adds else (own, other)
    with transaction.atomic():
        both = Session.objects.select_for_update().filter(deleted_at=None)
        locked = both.in_bulk([session.pk, fork.pk])
        if len(locked) < 2:
            return None
        session, fork = locked[session.pk], locked[fork.pk]
        if session.parent_id == fork.pk:
            session.parent, session.relation = fork.parent, fork.relation
        merging.merge(fork, session)
        copy.blocks.all().delete()
        Source(
            pk=copy.pk,
            owner_id=copy.owner_id,
            path=copy.path,
            member=copy.member,
            fingerprint=copy.fingerprint,
            state=Source.State.IGNORED,
            reason=f"A copy of {fuller}.",
        ).save()
        # No reader has version 0, so the log is read again even if this sync is killed.
        fuller.session, fuller.generation = session, session.generation
        fuller.variant, fuller.reader_version = "", 0
        fuller.save()
    return fuller


def _as_duplicate(source: Source, session: Session) -> DuplicateFile | None:
    """The fork's archive, read as a second file that claims the session."""
    duplicate = None
    with tempfile.TemporaryDirectory(prefix="kramweb-archive-") as folder:
        task = replace(task_for(source), variant="")
        task = rejoining.from_archive(task, source, Path(folder) / "log")
        for parsed in read(task, task.file.read_bytes if task.member else None):
            if not isinstance(parsed, ParsedChunk) or parsed.session_uid != session.uid:
                return None
            if duplicate:
                duplicate.add(parsed)
            else:
                duplicate = DuplicateFile(task, parsed)
    return duplicate
