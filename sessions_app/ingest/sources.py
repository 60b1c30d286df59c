"""The record of each file: what became of it, and how far it was read."""

import msgspec
from django.db.models import Q, QuerySet

from core_app import bulk, compiled, wide_rows
from core_app.text import column_text
from sessions_app.models import ArchiveBlock, MessageRow, Session, Source
from sessions_app.rules.formats.registry import FORMATS, READERS_VERSION
from sessions_app.rules.packing.shapes import ParsedChunk, ReadTask

State = Source.State
PROBLEMS_KEPT = 50


def live_sources(tasks: list[ReadTask]) -> dict[str, Source]:
    """Each task's source by its name, unsaved if it is new."""
    owner_id = tasks[0].owner_id
    found = {t.name: Source(owner_id=owner_id, path=t.path, member=t.member) for t in tasks}
    stored = _live(owner_id, list({t.path for t in tasks}), list({t.member for t in tasks}))
    return found | {str(source): source for source in stored}


@compiled.query
def _live(owner_id: int, paths: list[str], members: list[str]) -> QuerySet[Source]:
    stored = Source.objects.filter(owner_id=owner_id, path__in=paths, member__in=members)
    return stored.exclude(state=State.SUPERSEDED)


def outdated() -> QuerySet[Source]:
    """Those that an older reader read."""
    older = (Q(agent=agent, reader_version__lt=format.version) for agent, format in FORMATS.items())
    return Source.objects.filter(Q(*older, _connector=Q.OR))


def holders(session: Session) -> QuerySet[Source]:
    """The source that the session is being read from, if any."""
    return session.sources.filter(offset__gt=0).exclude(state=State.SUPERSEDED)


def mark(
    source: Source, task: ReadTask, state: str, reason: str = "", *, retry: bool = False
) -> None:
    if state != State.EXCLUDED:
        source.excluded_uid = ""
    if not source.agent:
        source.reader_version = READERS_VERSION
    source.state, source.reason = state, column_text(reason, 2000)
    source.fingerprint = "" if retry else task.fingerprint
    wide_rows.save(source)


def freeze(source: Source, task: ReadTask, refusal: str) -> None:
    """Keep what an earlier release made of another agent's log, and say so on its session."""
    if source.reason != refusal:
        reason = f"{refusal} It was taken for another format, so parts are missing here."
        source.problems = [{"line": 1, "reason": reason, "skipped": False}, *source.problems]
    source.reader_version = FORMATS[source.agent].version
    mark(source, task, State.IGNORED, refusal)


def advance(source: Source, task: ReadTask, parsed: ParsedChunk) -> None:
    end = parsed.end
    source.agent, source.reader_version = parsed.agent, FORMATS[parsed.agent].version
    source.appendable, source.tail = parsed.appendable, parsed.tail
    source.offset, source.line, source.checksum = end.offset, end.line, end.checksum
    source.reader_state, source.splice = end.reader_state, end.splice
    source.side_files = parsed.side_files.dump()
    unknown, totals = parsed.info.unknown_records, parsed.info.logged_totals
    source.unknown_records = {column_text(name): unknown[name] for name in unknown}
    source.logged_totals = msgspec.msgpack.encode(totals) if totals else b""
    source.skipped_lines += sum(problem.skipped for problem in parsed.problems)
    source.unread_count += parsed.unread_count
    source.problems += [
        problem._replace(reason=column_text(problem.reason, 400))._asdict()
        for problem in parsed.problems[: PROBLEMS_KEPT - len(source.problems)]
    ]
    mark(source, task, State.READ if parsed.is_last else State.READING)
    if parsed.archived and not parsed.revision:
        block = (source.pk, parsed.start, parsed.archived)
        bulk.insert(ArchiveBlock, bulk.by_field(("source", "offset", "data"), [block]))


def drop_repeated(session: Session) -> None:
    """Delete archived versions of a file that hold nothing the newest one lacks.

    Some agents rewrite their whole document for each message, and would fill the archive.
    """
    with_history = MessageRow.objects.filter(session=session, generation__lt=session.generation)
    session.sources.filter(state=State.SUPERSEDED, generation__lt=session.generation).exclude(
        generation__in=with_history.values("generation")
    ).delete()
