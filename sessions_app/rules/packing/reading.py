"""Reads one source into chunks that are ready to store. Runs without Django."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice

from core_app.errors import KramwebError
from sessions_app.rules.formats.base import (
    EmptyFile,
    EntryLoader,
    OutOfReach,
    UnknownFormat,
    UnreadableFile,
)
from sessions_app.rules.formats.files import open_records
from sessions_app.rules.formats.layouts import RecordChunk
from sessions_app.rules.formats.registry import FORMATS
from sessions_app.rules.packing.documents import Outline
from sessions_app.rules.packing.positions import starts_as_before
from sessions_app.rules.packing.shapes import (
    Diverged,
    ParsedChunk,
    ReadFailure,
    ReadOutcome,
    ReadTask,
    Unchanged,
)
from sessions_app.rules.packing.source_parser import SourceParser


def read(task: ReadTask, load_member: Callable[[], bytes] | None = None) -> Iterator[ReadOutcome]:
    """Parsed chunks up to a last one, or up to a failure."""
    try:
        yield from _read_member(task, load_member) if load_member else _read_file(task)
    except OutOfReach:
        yield Diverged()
    except UnknownFormat as error:
        yield ReadFailure(str(error), is_foreign=True, is_empty=isinstance(error, EmptyFile))
    except KramwebError as error:
        yield ReadFailure(str(error), may_pass=bool(load_member))
    except OSError as error:
        yield ReadFailure(f"The file cannot be read: {error.strerror or error}.", may_pass=True)
    except MemoryError:
        yield ReadFailure("There was not enough memory to read the file.", may_pass=True)
    except Exception as error:
        yield ReadFailure(f"The file could not be read ({type(error).__name__}: {error}).")


def _read_member(task: ReadTask, load: Callable[[], bytes]) -> Iterator[ReadOutcome]:
    earlier, outline = None if task.reads_again else task.earlier, _outline_to_revise(task)
    known = earlier and (earlier.offset, earlier.checksum)
    format = FORMATS[task.agent]
    parser = SourceParser(task, format, None, appendable=False)
    if isinstance(load, EntryLoader) and (parsed := parser.parse_end(load, outline)):
        yield Unchanged() if known == (parsed.end.offset, parsed.end.checksum) else parsed
        return
    content = load()
    if known == (len(content), zlib.crc32(content)):
        yield Unchanged()
    else:
        parser = SourceParser(task, format, None, appendable=False)
        chunk = RecordChunk(content, [(1, content)], [], 1)
        yield parser.parse(chunk, is_last=True, outline=outline)


def _read_file(task: ReadTask) -> Iterator[ReadOutcome]:
    """Go on from the stored position if the file only grew."""
    path, earlier = task.file, task.earlier
    has_only_grown = earlier and (task.has_only_grown or starts_as_before(path, earlier))
    if earlier and not has_only_grown and (revised := _revise_file(task)):
        yield revised
        return
    lacks_start = task.needs_archive or not has_only_grown
    if earlier and task.appendable and lacks_start and not task.is_joined:
        yield Diverged()
        return
    if not has_only_grown or task.reads_again:
        earlier = None
    if earlier and not task.appendable:
        if path.stat().st_size == earlier.offset:
            yield Unchanged()
            return
        earlier = None
    at = (earlier.file_offset, earlier.line, FORMATS[task.agent]) if earlier else (0, 0, None)
    with open_records(path, *at) as file:
        parser = SourceParser(task, file.format, earlier, appendable=file.appendable)
        chunks = file.chunks(parser.moved)
        # Stay one chunk ahead, to know which is the last.
        chunk = next(chunks, None) or RecordChunk(b"", [], [], at[1])
        for following in chunks:
            yield parser.parse(chunk, is_last=False)
            chunk = following
        yield parser.parse(chunk, is_last=True, tail=file.tail)


def _revise_file(task: ReadTask) -> ParsedChunk | None:
    """The changed end of a document that was rewritten. None if it takes a new reading."""
    if (outline := _outline_to_revise(task)) is None:
        return None
    with suppress(UnreadableFile), open_records(task.file) as file:
        chunks = list(islice(file.chunks(), 2))
        is_alike = (file.format.agent, file.appendable) == (task.agent, task.appendable)
        if is_alike and len(chunks) == 1 and not file.tail:
            parser = SourceParser(task, file.format, None, appendable=file.appendable)
            parsed = parser.parse(chunks[0], is_last=True, outline=outline)
            return parsed if parsed.revision else None
    return None


def _outline_to_revise(task: ReadTask) -> Outline | None:
    if task.earlier and task.may_revise and not (task.reads_again or task.is_joined):
        return Outline.within(task.earlier.reader_state)
    return None
