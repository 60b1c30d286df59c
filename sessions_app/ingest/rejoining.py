"""Puts a session's whole log together again, from the archive and what is left of its file."""

import glob
import os
from pathlib import Path

from msgspec.structs import replace

from sessions_app.ingest import sources
from sessions_app.models import Source
from sessions_app.rules.formats.continuation import JoinedLog, Splice
from sessions_app.rules.formats.registry import FORMATS
from sessions_app.rules.packing.positions import ReadPosition, starts_as_before
from sessions_app.rules.packing.shapes import ReadTask
from sessions_app.storage.archive import iter_blocks, position_of

State = Source.State


def with_file(task: ReadTask, scratch: Path) -> ReadTask | None:
    """A task to read a file that no longer starts as it did. None if it holds nothing new."""
    source = sources.live_sources([task])[task.name]
    log = _archived_log(source, scratch, task)
    for rotated in _rotated(task):
        log.extend(rotated, must_overlap=True)
    splice = log.extend(task.file)
    if splice is None:
        return replace(task, earlier=None)
    is_read = source.state != State.READING and not task.reads_again
    if is_read and scratch.stat().st_size == source.offset:
        return None
    earlier = _in_the_archive(source)
    return replace(
        task, stand_in=os.fsencode(scratch), is_joined=True, splice=splice, earlier=earlier
    )


def from_archive(task: ReadTask, source: Source, scratch: Path) -> ReadTask:
    """A task to read the source again without its file."""
    log = _archived_log(source, scratch, task)
    end = log.end()
    is_same = end == (source.offset, source.checksum)
    splice = position_of(source).splice if is_same else Splice(*end, 0)
    with scratch.open("ab") as file:
        file.write(bytes(source.tail))
    return replace(task, stand_in=os.fsencode(scratch), is_joined=True, splice=splice)


def _in_the_archive(source: Source) -> ReadPosition:
    return replace(position_of(source), splice=None)


def _rotated(task: ReadTask) -> list[Path]:
    """Files such as `log.jsonl.1`, which may have lines from after the last sync."""
    path = Path(task.path)
    named_alike = path.parent.glob(f"{glob.escape(path.stem)}[.-]*") if path.is_absolute() else ()
    found = [other for other in named_alike if other != path and other.is_file()]
    return sorted(found, key=lambda other: other.stat().st_mtime)


def _archived_log(source: Source, scratch: Path, task: ReadTask) -> JoinedLog:
    """The source's bytes, after those of the earlier generations that they carry on.

    Version 1.0 superseded a log that was emptied, and a reading that is killed has only a part.
    """
    log = JoinedLog(FORMATS[source.agent], scratch)
    looks_back = source.appendable and (task.reads_again or source.state == State.READING)
    earlier = Source.objects.filter(
        session=source.session_id, agent=source.agent, state=State.SUPERSEDED, appendable=True
    )
    oldest, *later = [*earlier.order_by("generation", "pk"), source] if looks_back else [source]
    log.restart(iter_blocks(oldest))
    part = scratch.with_name("part")
    for generation in later:
        # One that is only the start of the log so far is taken for a reading that was killed.
        may_be_partial = generation != source or source.state == State.READING
        if may_be_partial and starts_as_before(scratch, _in_the_archive(generation)):
            continue
        with part.open("wb") as file:
            file.writelines(iter_blocks(generation))
        if log.extend(part) is None:
            part.replace(scratch)
    return log
