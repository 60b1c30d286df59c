"""The record of each file: what became of it, and how far it was read."""

from django.db.models import QuerySet

from kramweb.core import bulk
from kramweb.core.text import column_text
from sessions_app.formats.registry import FORMATS
from sessions_app.ingest.reading import Piece, Task
from sessions_app.models import ArchiveBlock, Message, Session, Source

State = Source.State
PROBLEMS_KEPT = 50


def source_of(task: Task) -> Source:
    identity = {"owner_id": task.owner_id, "path": task.path, "member": task.member}
    live = Source.objects.filter(**identity).exclude(state=State.SUPERSEDED)
    return live.defer("reader_state").first() or Source(**identity)


def holders(session: Session) -> QuerySet[Source]:
    """The source that the session is being read from, if any."""
    return session.sources.filter(offset__gt=0).exclude(state=State.SUPERSEDED)


def mark(source: Source, task: Task, state: str, reason: str = "", *, retry: bool = False) -> None:
    source.state, source.reason = state, column_text(reason, 2000)
    source.fingerprint = "" if retry else task.fingerprint
    source.save()


def advance(source: Source, task: Task, piece: Piece) -> None:
    progress = piece.progress
    source.agent, source.reader_version = piece.agent, FORMATS[piece.agent].version
    source.appendable, source.tail = piece.appendable, piece.tail
    source.offset, source.line, source.checksum = progress.offset, progress.line, progress.checksum
    source.reader_state = progress.reader_state
    source.skipped_lines += sum(problem.skipped for problem in piece.problems)
    source.problems += [
        problem._replace(reason=column_text(problem.reason, 400))._asdict()
        for problem in piece.problems[: PROBLEMS_KEPT - len(source.problems)]
    ]
    mark(source, task, State.READ if piece.is_last else State.READING)
    if piece.archived:
        block = (source.pk, piece.start, progress.offset - piece.start, piece.archived)
        bulk.insert(ArchiveBlock, ("source", "offset", "size", "data"), [block])


def drop_repeated(session: Session) -> None:
    """Some agents rewrite a whole document for each message: keep only those that lost one."""
    with_history = Message.objects.filter(session=session, generation__lt=session.generation)
    session.sources.filter(state=State.SUPERSEDED, generation__lt=session.generation).exclude(
        generation__in=with_history.values("generation")
    ).delete()
