"""Deleting a session. Its text is erased, and its requests stay for the ledger."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from django.db import transaction
from django.db.models import Q, QuerySet, Sum
from django.utils import timezone

from artifacts_app import references, store
from artifacts_app.models import LEAVING_HOLDER, Artifact
from core_app import bulk, jobs, limits
from core_app.database import let_others_write
from core_app.shapes import Json
from sessions_app import signals
from sessions_app.models import (
    ArchiveBlock,
    BodyBlock,
    Compaction,
    MessageRow,
    PushedBlock,
    Session,
    Sighting,
    Source,
    SuggestedTitle,
)
from sessions_app.storage import family, messages, projects, scrubbing, secrets
from sessions_app.storage.search_index import long_texts, postponed, session_words

Deletion = Session.Deletion


# More than this would hold up whoever asked, so a job erases it.
MOST_MESSAGES_WHILE_WAITING = 3000
MOST_BYTES_WHILE_WAITING = 8 * limits.MIB
SESSIONS_AT_ONCE = 500
MESSAGES_AT_ONCE = 20_000
ROWS_PER_TRANSACTION = 1000


def delete_session(session: Session) -> None:
    delete_sessions([session.pk], Deletion.CHOSEN)
    session.refresh_from_db()


def delete_sessions(ids: Collection[int], deletion: str) -> None:
    """Delete them and their subagents. Nothing of theirs shows once this returns.

    A job erases the messages of a large deletion, since unindexing takes as long as indexing.
    """
    with transaction.atomic():
        hidden = hide(ids, deletion).filter(is_erased=False)
        if not _is_quickly_erased(hidden):
            for sessions in _sets_of(hidden):
                _erase_what_shows(sessions)
                references.withdraw([session.holder for session in sessions])
            # Under the scrub's lock, so that the files are rewritten once, at the end.
            erase_job.enqueue(None, scrubbing.scrub_job.name)
            return
    erase(hidden)


def _is_quickly_erased(sessions: QuerySet[Session]) -> bool:
    count = sessions.aggregate(count=Sum("message_count", default=0))["count"]
    logs = Source.objects.filter(session__in=sessions).aggregate(size=Sum("offset", default=0))
    artifacts = Artifact.objects.filter(session_uid__in=sessions.values("uid"))
    size = max(logs["size"], artifacts.aggregate(size=Sum("size", default=0))["size"])
    return bool(count <= MOST_MESSAGES_WHILE_WAITING and size <= MOST_BYTES_WHILE_WAITING)


@transaction.atomic
def hide(ids: Collection[int], deletion: str) -> QuerySet[Session]:
    """Mark these and their subagents as deleted, and return them. They are yet to be erased."""
    subagents = family.subagents_of(ids)
    sessions = Session.objects.filter(pk__in=bulk.listed({*ids, *subagents}))
    if deletion != Deletion.EXPIRED:
        # One that was deleted by itself stays so when its parent is restored.
        going_along = Session.objects.filter(pk__in=bulk.listed(subagents))
        going_along.exclude(deletion=Deletion.CHOSEN).update(deletion=Deletion.WITH_PARENT)
    sessions.filter(deletion="").update(deletion=deletion)
    sessions.filter(deleted_at=None).update(
        deleted_at=timezone.now(), title="", is_starred=False, pinned_keys=[]
    )
    family.count_subagents(list(sessions.values_list("parent", flat=True)))
    return sessions


@jobs.kind("erase-sessions")
def erase_job(run: jobs.Run) -> Json:
    return {"erased": finish_deletions()}


def finish_deletions() -> int:
    """Erase the sessions that are only hidden so far, and return their number."""
    return erase(Session.objects.all())


def erase(sessions: QuerySet[Session]) -> int:
    """Erase those of them that are hidden, and return their number. Safe to repeat."""
    count = 0
    for batch in _sets_of(_unerased(sessions)):
        count += len(batch)
        # Short transactions, so that other writers get their turn.
        while _erase_some(batch):
            let_others_write()
    with transaction.atomic():
        # The text of a deleted session's artifacts is needed until its messages are unindexed.
        if not _unerased(Session.objects.all()).exists():
            references.purge(LEAVING_HOLDER)
    return count


def _unerased(sessions: QuerySet[Session]) -> QuerySet[Session]:
    return sessions.filter(is_erased=False).exclude(deleted_at=None)


def _sets_of(sessions: QuerySet[Session]) -> Iterator[list[Session]]:
    """Each set has one owner."""
    by_owner: dict[int, dict[int, Session]] = defaultdict(dict)
    fields = ("uid", "owner", "agent", "source_id", "message_count", "lacks_work")
    for session in sessions.only(*fields).order_by("pk"):
        by_owner[session.owner_id][session.pk] = session
    for own in by_owner.values():
        sizes = {pk: session.message_count for pk, session in own.items()}
        for ids in bulk.sized_batches(sizes, SESSIONS_AT_ONCE, MESSAGES_AT_ONCE):
            yield [own[pk] for pk in ids]


@transaction.atomic
def _erase_some(sessions: list[Session]) -> bool:
    """One step. Returns whether another is needed."""
    # Another process may have finished some of them, as a restore does first.
    unfinished = _unerased(Session.objects.filter(pk__in=bulk.listed(s.pk for s in sessions)))
    ids = set(unfinished.order_by("pk").select_for_update().values_list("pk", flat=True))
    if not (sessions := [session for session in sessions if session.pk in ids]):
        return False
    rows = MessageRow.objects.filter(session__in=bulk.listed(ids)).only("block", "slot")
    if page := list(rows[:ROWS_PER_TRANSACTION]):
        pks = bulk.listed(row.pk for row in page)
        messages.unindex(sessions[0], page)
        Sighting.objects.filter(message__in=pks).delete()
        MessageRow.objects.filter(pk__in=pks).delete()
    if len(page) == ROWS_PER_TRANSACTION or long_texts.remove_some_unwanted():
        return True
    _erase_what_shows(sessions)
    _erase_the_rest(sessions)
    return False


def _erase_what_shows(sessions: list[Session]) -> None:
    """Erase what is reached by other ways than through its session, and gather its artifacts."""
    owner_id, holders = sessions[0].owner_id, {session.uid: session.holder for session in sessions}
    Compaction.objects.filter(session__in=sessions).update(
        summary="", replacements={}, carried=b"", error=""
    )
    # Its artifacts include those that it no longer cites, and those that a client saved for it.
    own = Artifact.objects.filter(owner_id=owner_id, session_uid__in=bulk.listed(holders))
    for saved in own.saved_by_users():
        store.give_up(saved)
    by_holder = defaultdict(list)
    for session_uid, uid in own.values_list("session_uid", "uid"):
        by_holder[holders[session_uid]].append(uid)
    references.cite(owner_id, by_holder)
    signals.sessions_erased.send(Session, sessions=sessions)


def _erase_the_rest(sessions: list[Session]) -> None:
    owner_id, ids = sessions[0].owner_id, bulk.listed(session.pk for session in sessions)
    sources = Source.objects.filter(session__in=ids)
    paths = set(sources.values_list("path", flat=True))
    ArchiveBlock.objects.filter(source__session__in=ids).delete()
    PushedBlock.objects.filter(owner_id=owner_id, path__in=bulk.listed(paths)).delete()
    postponed.of_sessions([session.pk for session in sessions]).delete()
    BodyBlock.objects.filter(session__in=ids).only("pk").delete()
    session_words.clear(*sessions)
    secrets.drop_unseen(owner_id)
    _drop_unused_titles(owner_id, {str(Path(path).parent) for path in paths})
    sources.filter(state=Source.State.SUPERSEDED).delete()
    sources.update(
        state=Source.State.DELETED,
        reason="",
        offset=0,
        reader_state=b"",
        tail=b"",
        problems=[],
        unknown_records={},
        side_files=b"",
        splice=None,
        unread_count=0,
    )
    Session.objects.filter(pk__in=ids).update(
        is_erased=True,
        cursor=b"",
        git_branch="",
        moved_to="",
        outcome="",
        ending="",
        packed_ending=b"",
        message_count=0,
        turn_count=0,
        tool_call_count=0,
        secret_count=0,
    )
    references.purge(*(session.holder for session in sessions))
    scrubbing.scrub_soon()


def _drop_unused_titles(owner_id: int, folders: set[str]) -> None:
    """A title for no stored message is about the deleted session, or came from its log."""
    suggestions = SuggestedTitle.objects.filter(owner_id=owner_id, folder__in=folders)
    keys = list(suggestions.values_list("message_key", flat=True))
    if not keys:
        return
    folders = set(suggestions.values_list("folder", flat=True))
    in_folders = Q(*(Q(path__startswith=folder) for folder in folders), _connector=Q.OR)
    sources = Source.objects.filter(in_folders, owner_id=owner_id, offset__gt=0)
    named = MessageRow.objects.filter(
        session__in=bulk.listed(sources.exclude(session=None).values_list("session", flat=True)),
        generation__in=set(sources.values_list("generation", flat=True)),
        key__in=bulk.listed(keys),
    )
    suggestions.exclude(message_key__in=bulk.listed(named.values_list("key", flat=True))).delete()


def purge_sessions(sessions: Iterable[Session]) -> None:
    """Remove every trace of these sessions, their spend included."""
    sessions = list(sessions)
    erase(hide([session.pk for session in sessions], Deletion.CHOSEN))
    for session in sessions:
        with transaction.atomic():
            signals.session_purging.send(Session, session=session)
            folder = session.folder
            session.delete()
            if not folder.sessions.exists():
                folder.delete()
                projects.regroup(session.owner_id)
