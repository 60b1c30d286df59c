"""Stores what the parsers read. Each chunk lands whole, with the record of how far it got."""

import logging
from collections import defaultdict
from pathlib import Path

from django.db import transaction
from msgspec.structs import replace

from artifacts_app import store
from artifacts_app.rules.shapes import NewArtifact, StorageFailed
from artifacts_app.storage import flushing_meanwhile
from core_app import database, wide_rows
from core_app.errors import KramwebError
from core_app.jobs import Run
from sessions_app import signals
from sessions_app.ingest import sources, titles
from sessions_app.ingest.admission import Admission, Verdict
from sessions_app.ingest.duplicates import DuplicateFile
from sessions_app.ingest.folders import demo_folder
from sessions_app.ingest.pool import TaskOutcome
from sessions_app.ingest.report import SyncReport
from sessions_app.ingest.revisions import OldEnd
from sessions_app.models import Session, Source
from sessions_app.models.source import PUSHED_PREFIX
from sessions_app.rules.formats.other_agents import agent_refused
from sessions_app.rules.formats.registry import FORMATS
from sessions_app.rules.packing.shapes import (
    ParsedChunk,
    ReadFailure,
    ReadOutcome,
    ReadTask,
    Unchanged,
)
from sessions_app.storage import (
    compactions,
    family,
    moved_keys,
    pins,
    removal,
    requests,
    restoring,
    scrubbing,
    status,
    superseded,
    windows,
    work,
    writer,
)
from sessions_app.storage.projects import FolderBatch
from sessions_app.storage.search_index import index

logger = logging.getLogger(__name__)

State = Source.State
# No file is to blame for these.
STORE_FAILURES: tuple[type[Exception], ...] = (*database.FAILURES, StorageFailed)


class Importer:
    def __init__(self, run: Run, report: SyncReport, *, restore: bool) -> None:
        self.run, self.report = run, report
        self.admission = Admission(restore=restore)
        self.restored_paths: set[str] = set()  # the files of restored sessions and their subagents
        # Files that claim a session which another file holds.
        self.duplicates: dict[str, DuplicateFile] = {}
        self.dropped: set[str] = set()  # files whose further chunks are not wanted
        self.folders: set[str] = set()
        self.changed: set[str] = set()  # the ids of sessions
        self.has_window_evidence = False
        self.has_refused = False
        self.has_replaced_old_reading = False

    def store(self, group: list[TaskOutcome]) -> None:
        """One transaction for all. If a file spoils it, that file fails alone."""
        try:
            self._commit(group)
        except STORE_FAILURES:
            raise
        except Exception as error:
            self.run.check()
            if len(group) > 1:
                for result in group:
                    self.store([result])
                return
            task = group[0][0]
            logger.debug("Could not store %s", task.name, exc_info=True)
            reason = f"The file could not be stored ({type(error).__name__}: {error})."
            self._commit([(task, ReadFailure(reason, may_pass=True))])
            self.dropped.add(task.name)

    def _commit(self, group: list[TaskOutcome]) -> None:
        with transaction.atomic(), flushing_meanwhile(), index.gathering():
            self.run.check()
            self.admission.begin_group(group)
            writing = _ImportTransaction(self, group)
            admitted = writing.admitted(group)
            writing.save_artifacts(admitted)
            for task, outcome in admitted:
                if isinstance(outcome, ParsedChunk):
                    writing.store_chunk(task, outcome)
                elif isinstance(outcome, Unchanged):
                    writing.unchanged(task)
                elif isinstance(outcome, ReadFailure):
                    writing.failure(task, outcome)
            writing.finish()
        self.report.add(writing.report)
        self.dropped |= writing.dropped


class _ImportTransaction:
    """Stores one group of outcomes. The importer takes its results over only if it commits."""

    def __init__(self, importer: Importer, group: list[TaskOutcome]) -> None:
        self.importer = importer
        uids = {outcome.session_uid for _, outcome in group if isinstance(outcome, ParsedChunk)}
        self.sessions = {session.uid: session for session in writer.locked_sessions(list(uids))}
        self.sources = sources.live_sources([task for task, _ in group])  # under that lock
        self.evidence = windows.Evidence()
        self.request_keys = _stored_request_keys(importer.run.actor.user_id, group)
        self.offsets: dict[str, int] = {}  # where each file's latest chunk in this group ends
        self.old_ends: dict[str, OldEnd] = {}  # of rewritten documents, by name
        self.unlinked: set[str] = set()
        self.sharing: list[int] = []
        self.report, self.changes = SyncReport(), writer.LedgerChanges()
        self.dropped: set[str] = set()
        self.demo_folder = demo_folder()
        self.working_folders = FolderBatch(importer.run.actor.user_id)

    def admitted(self, group: list[TaskOutcome]) -> list[TaskOutcome]:
        passed = [(task, outcome) for task, outcome in group if self._admit(task, outcome)]
        # A file's later chunk may have shown that the earlier ones are not wanted either.
        return [(task, outcome) for task, outcome in passed if task.name not in self.dropped]

    def _admit(self, task: ReadTask, parsed: ReadOutcome) -> bool:
        """Whether to store it. If not, this records why."""
        if task.name in self.dropped or task.name in self.importer.dropped:
            return False
        if not isinstance(parsed, ParsedChunk):
            return True
        admission, source = self.importer.admission, self.sources[task.name]
        if self._is_overtaken(task, parsed):
            self.dropped.add(task.name)
            self.report.unchanged += 1
            return False
        session = self.sessions.get(parsed.session_uid)
        verdict = admission.judge(task, parsed, session)
        if verdict is Verdict.EXCLUDED:
            source.excluded_uid = parsed.session_uid
            folder = admission.excluded_folder(task, parsed, session)
            self._refuse(source, task, State.EXCLUDED, folder, SyncReport.EXCLUDED)
        elif verdict is Verdict.DELETED:
            source.session = session or self._create_deleted(task, parsed)
            self._refuse(source, task, State.DELETED, "", SyncReport.DELETED)
        elif verdict is Verdict.HELD_BACK:
            self.dropped.add(task.name)
        elif verdict is Verdict.RESTORE and session:
            self.importer.restored_paths.update(restoring.revive(session))
        elif parsed.revision:
            return self._admit_revision(task, parsed, session)
        return verdict in (Verdict.STORE, Verdict.RESTORE)

    def _admit_revision(self, task: ReadTask, parsed: ParsedChunk, session: Session | None) -> bool:
        """A document that cannot simply get a new end is read again, from its start."""
        if old_end := session and OldEnd.replaced_by(parsed, session, self.sources[task.name]):
            self.old_ends[task.name] = old_end
        else:
            self.importer.admission.held_back[task.name] = replace(task, may_revise=False)
            self.dropped.add(task.name)
        return bool(old_end)

    def _is_overtaken(self, task: ReadTask, parsed: ParsedChunk) -> bool:
        """Whether the file was read further meanwhile, by `catching_up`, which takes no lock."""
        if task.name in self.importer.duplicates or parsed.revision:
            return False
        stored = self.sources[task.name].offset
        if parsed.is_first:
            is_overtaken = task.is_unread and stored > 0
        else:
            expected = self.offsets.get(task.name, stored)
            is_overtaken = 0 < expected != parsed.start and parsed.appendable
        self.offsets[task.name] = parsed.end.offset
        return is_overtaken

    def _create_deleted(self, task: ReadTask, parsed: ParsedChunk) -> Session:
        """An empty row for a deleted session's new subagent, which keeps its own subagents out."""
        parent = self.importer.admission.deleted_parent(task, parsed)
        assert parent, "nothing else keeps a new session out"
        info = replace(parsed.info, title="")
        session = writer.new_session(
            parsed.session_uid, task.owner_id, parsed.agent, info, parent.folder
        )
        family.name_parent(session, info)
        session.git_branch = session.moved_to = session.outcome = ""
        session.is_erased = True
        session.save()
        family.link([session.uid])
        removal.hide([session.pk], Session.Deletion.WITH_PARENT)
        session.refresh_from_db()
        self.sessions[session.uid] = session
        return session

    def save_artifacts(self, group: list[TaskOutcome]) -> None:
        held: dict[str, list[NewArtifact]] = defaultdict(list)
        for _, parsed in group:
            if isinstance(parsed, ParsedChunk):
                holder = Session(uid=parsed.session_uid).holder
                held[holder] += (*parsed.batch.artifacts, *parsed.loose_artifacts)
        store.save_many(self.importer.run.actor.user_id, held)

    def finish(self) -> None:
        for session_id, since in requests.settle_shared(self.sharing):
            self.changes.note(session_id, since)
        family.link(self.unlinked)
        work.find_own_starts({*self.changes, *(session.pk for session in self.sessions.values())})
        status.follow_subagents(self.sessions.values())
        for uid in self.unlinked:
            pins.inherit(self.sessions[uid])
        self.working_folders.save()
        self.changes.announce()

    def unchanged(self, task: ReadTask) -> None:
        source = self.sources[task.name]
        source.fingerprint = task.fingerprint
        source.save(update_fields=["fingerprint"])
        self.report.unchanged += 1

    def failure(self, task: ReadTask, failure: ReadFailure) -> None:
        self.importer.duplicates.pop(task.name, None)
        source = self.sources[task.name]
        if failure.is_foreign and self._offer_to_other_apps(task, source):
            return
        if failure.is_empty and source.state == State.READ and source.offset:
            self.unchanged(task)  # emptied, and what it held is archived
        elif source.offset and (refusal := _refusal(source, failure)):
            self.report.pass_over(task.name, refusal, is_named=task.is_named)
            sources.freeze(source, task, refusal)
        elif failure.is_empty or (failure.is_foreign and not source.offset):
            self.report.pass_over(task.name, failure.reason, is_named=task.is_named)
            sources.mark(source, task, State.IGNORED, failure.reason)
        else:
            self.report.fail(task.name, failure.reason)
            sources.mark(source, task, State.FAILED, failure.reason, retry=failure.may_pass)

    def _offer_to_other_apps(self, task: ReadTask, source: Source) -> bool:
        """A file that is no session may be another app's, such as a ledger. True if one took it."""
        try:
            answers = signals.unknown_file_found.send(None, owner_id=task.owner_id, path=task.file)
        except KramwebError as error:
            self.report.fail(task.name, str(error))
            sources.mark(source, task, State.FAILED, str(error))
            return True
        if is_taken := any(answer for _, answer in answers):
            self.report.imported += 1
            sources.mark(source, task, State.READ)
        return is_taken

    def store_chunk(self, task: ReadTask, parsed: ParsedChunk) -> None:
        if duplicate := self.importer.duplicates.get(task.name):
            return duplicate.add(parsed)
        source = self.sources[task.name]
        session = self.sessions.get(parsed.session_uid)
        self.importer.folders.add(str(Path(task.path).parent))
        if parsed.batch.titles:
            titles.suggest(task.owner_id, task.path, parsed.batch.titles)
        is_new = session is None
        if session is None:
            if parsed.is_last and not _has_content(parsed):
                return self._nothing_in(source, task, parsed)
            session = self._create_session(task, parsed)
        elif parsed.is_first and not task.takes_over and _is_held_elsewhere(session, source):
            self.importer.duplicates[task.name] = DuplicateFile(task, parsed)
            return
        if parsed.is_first:
            source = self.sources[task.name] = self._start_reading(
                source, session, task, is_new=is_new
            )
        self._write(source, session, task, parsed, is_new=is_new)

    def _refuse(self, source: Source, task: ReadTask, state: str, reason: str, told: str) -> None:
        self.dropped.add(task.name)
        self.importer.has_refused = True
        self.report.pass_over(task.name, told, is_named=task.is_named)
        sources.mark(source, task, state, reason)

    def _nothing_in(self, source: Source, task: ReadTask, parsed: ParsedChunk) -> None:
        if skipped := next((problem for problem in parsed.problems if problem.skipped), None):
            self.failure(
                task,
                ReadFailure(f"No message could be read. Line {skipped.line}: {skipped.reason}"),
            )
        else:
            self.failure(task, ReadFailure("The file holds no message.", is_empty=True))

    def _create_session(self, task: ReadTask, parsed: ParsedChunk) -> Session:
        folder = self.working_folders.get(parsed.info.cwd)
        session = writer.new_session(
            parsed.session_uid, task.owner_id, parsed.agent, parsed.info, folder
        )
        session.is_demo = Path(task.path).is_relative_to(self.demo_folder)
        family.name_parent(session, parsed.info)
        session.awaits_parent = self.importer.admission.awaits_parent(task, parsed)
        wide_rows.save(session)
        self.sessions[session.uid] = session
        self.unlinked.add(session.uid)
        return session

    def _start_reading(
        self, old: Source, session: Session, task: ReadTask, *, is_new: bool
    ) -> Source:
        """A new source for a reading from the start. What was read before becomes superseded."""
        is_outdated = old.agent in FORMATS and old.reader_version < FORMATS[old.agent].version
        if not is_new:
            sources.holders(session).update(state=State.SUPERSEDED, reader_state=b"")
            if is_outdated and _covers(task, old):
                for session_id in requests.withdraw(session):
                    self.changes.note(session_id, None)
            writer.start_generation(session)
            self.changes.note(session.pk, None)
        if old.offset and is_outdated and old.reader_version:  # no reader saw a log just joined
            scrubbing.note_erasure()  # the index keeps the old reading's room until it is scrubbed
            self.importer.has_replaced_old_reading = True
        if old.offset:
            Source.objects.filter(pk=old.pk).update(state=State.SUPERSEDED, reader_state=b"")
        elif old.pk:
            old.delete()
        return Source(
            owner_id=task.owner_id,
            path=task.path,
            member=task.member,
            variant=task.variant,
            session=session,
            generation=session.generation,
        )

    def _write(
        self, source: Source, session: Session, task: ReadTask, parsed: ParsedChunk, *, is_new: bool
    ) -> None:
        old_end = self.old_ends.pop(task.name, None)
        has_news = bool(parsed.archived or old_end) or source.state != State.READ
        if old_end:
            old_end.remove(self.changes)
        sources.advance(source, task, parsed)
        self.report.skipped_lines += sum(problem.skipped for problem in parsed.problems)
        for problem in parsed.problems if task.is_named else ():
            self.report.warn(task.name, f"Line {problem.line}: {problem.reason}")
        if not has_news:
            self.report.unchanged += 1
            return
        writer.describe(session, parsed.info)
        if not is_new and parsed.info.cwd:
            folder = self.working_folders.get(parsed.info.cwd)
            if folder.pk != session.folder_id:
                session.folder = folder
                self.changes.note(session.pk, None)
        if parsed.info.cwd:
            is_elsewhere = session.is_demo or task.path.startswith(PUSHED_PREFIX)
            self.working_folders.learn(parsed.info, is_from_here=not is_elsewhere)
        if not is_new and family.name_parent(session, parsed.info):
            session.save(update_fields=family.PARENT_FIELDS)
            self.unlinked.add(session.uid)
        keys = {bill.request.key for bill in parsed.batch.bills}
        has_new_bills = keys.isdisjoint(self.request_keys)
        self.request_keys |= keys
        writer.write_batch(session, parsed.batch, self.changes, has_new_bills=has_new_bills)
        if old_end:
            old_end.follow_up(self.changes)
        if session.started_at is None:
            session.last_active_at = task.modified_at
        if parsed.is_last:
            if task.reads_again:
                moved_keys.fold_repeats(session)
            self._finish_session(session, old_end)
        self.importer.has_window_evidence |= bool(parsed.batch.compactions)
        writer.save(
            session, self.evidence, has_compactions=not is_new or bool(parsed.batch.compactions)
        )

    def _finish_session(self, session: Session, old_end: OldEnd | None) -> None:
        self.report.imported += 1
        self.report.sessions.append(session.uid)
        self.importer.changed.add(session.uid)
        if session.shares_requests:
            self.sharing.append(session.pk)
        if old_end.may_repeat_history() if old_end else session.generation:
            superseded.drop_repeated(session)
            if requests.drop_renamed(session):
                self.changes.note(session.pk, None)
            for session_id in requests.rejoin_deleted(session) if session.shares_requests else ():
                self.changes.note(session_id, None)
            compactions.reattach_ours(session)
            sources.drop_repeated(session)


def _stored_request_keys(owner_id: int, group: list[TaskOutcome]) -> set[str]:
    """Asked once for all chunks, since few of them repeat a request."""
    keys: dict[str, list[str]] = defaultdict(list)
    for _, parsed in group:
        if isinstance(parsed, ParsedChunk):
            keys[parsed.agent] += [bill.request.key for bill in parsed.batch.bills]
    return {key for agent in keys for key in requests.stored_keys(owner_id, agent, keys[agent])}


def _refusal(source: Source, failure: ReadFailure) -> str:
    """Why the file is refused as another agent's, now or before; blank if it is not."""
    return next(filter(agent_refused, (failure.reason, source.reason)), "")


def _has_content(parsed: ParsedChunk) -> bool:
    """A resumed file may hold only its summary, and a fork only the name of its history."""
    batch, info = parsed.batch, parsed.info
    is_handover = info.resumed_compaction and batch.compactions
    return bool(batch.rows or batch.bills or is_handover or info.awaits_history)


def _covers(task: ReadTask, old: Source) -> bool:
    """Whether a new reading has all that the old one had. A document that changed may have less."""
    has_only_grown = old.appendable and task.earlier is not None
    is_same_file = old.fingerprint == task.fingerprint
    return bool(old.offset) and (task.is_joined or has_only_grown or is_same_file)


def _is_held_elsewhere(session: Session, source: Source) -> bool:
    return any(holder != source for holder in sources.holders(session).only("pk"))
