"""Brings the store up to date with the agents' files."""

import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import quote_from_bytes, unquote_to_bytes

from django.db import transaction
from zstandard import ZstdError

from core_app import backups, jobs
from core_app.access import Actor
from core_app.database import checkpointing_meanwhile, let_others_write
from core_app.errors import KramwebError
from core_app.models import Job
from core_app.shapes import Json
from sessions_app import signals
from sessions_app.ingest import false_forks, indexing, pool, rejoining, segments, titles
from sessions_app.ingest.folders import default_roots
from sessions_app.ingest.growing import GrowingLogs
from sessions_app.ingest.importer import Importer
from sessions_app.ingest.planning import Planner, SyncPlan, task_for
from sessions_app.ingest.pool import PARSER_STOPPED, TaskOutcome
from sessions_app.ingest.report import SyncReport
from sessions_app.models import Session, Source
from sessions_app.rules import catalog
from sessions_app.rules.formats.base import UnreadableFile
from sessions_app.rules.formats.long_lines import MovedTexts
from sessions_app.rules.formats.registry import FORMATS
from sessions_app.rules.packing.reading import read
from sessions_app.rules.packing.shapes import (
    Diverged,
    ParsedChunk,
    ReadFailure,
    ReadTask,
    Unchanged,
    is_final,
)
from sessions_app.storage import backlog, projects, removal, scrubbing, superseded, windows
from sessions_app.storage.search_index import index, long_texts

WRITING_SECONDS = 0.8  # between two pauses for other writers
MANY_FILES = 20
LONGEST_WAIT_SECONDS = 30  # of the watcher for its turn

Loader = Callable[[], bytes]


def sync_lock(owner_id: int) -> str:
    return f"sync:{owner_id}"


def sync_paths(
    actor: Actor,
    paths: Iterable[Path | str] | None = None,
    observer: jobs.Observer | None = None,
    *,
    restore: bool = False,
) -> Json:
    """Import these files and folders, or the usual ones, and return when all is searchable."""
    arguments = _arguments(paths, named=True) | ({"restore": True} if restore else {})
    return sync_job.run_here(actor, sync_lock(actor.user_id), observer, **arguments)


def start_sync(
    actor: Actor, paths: Iterable[Path | str] | None = None, *, named: bool = False
) -> Job:
    """Hand the same to the worker. A `named` file that is no session counts as failed."""
    return sync_job.enqueue(actor, sync_lock(actor.user_id), **_arguments(paths, named=named))


def sync_changes(actor: Actor, paths: Iterable[Path], growing: GrowingLogs) -> None:
    """For the watcher: import these in this thread, as soon as no other sync runs or waits.

    If it left them to the worker, busy agents would queue up syncs faster than those end.
    """
    lock, arguments = sync_lock(actor.user_id), _arguments(paths, named=False)
    deadline = time.monotonic() + LONGEST_WAIT_SECONDS
    while not sync_job.run_if_free(actor, lock, {"growing": growing}, **arguments):
        if time.monotonic() >= deadline:
            # Behind a long import, one sync of everything does for any number of changes.
            sync_job.enqueue(actor, lock, **({} if jobs.first_waiting(lock) else arguments))
            return
        time.sleep(jobs.POLL_SECONDS)


def _arguments(paths: Iterable[Path | str] | None, *, named: bool) -> Json:
    if paths is None:
        return {}
    # Quoted, since JSON cannot spell a file name that is not valid Unicode.
    quoted = (quote_from_bytes(os.fsencode(os.path.abspath(path))) for path in paths)  # noqa: PTH100
    return {"paths": sorted(quoted), "named": named}


@jobs.kind("sync")
def sync_job(
    run: jobs.Run,
    paths: list[str] | None = None,
    named: bool = False,
    restore: bool = False,
    growing: GrowingLogs | None = None,
) -> Json:
    if paths is None:
        return import_roots(run, default_roots(), restore=restore, is_full=True).as_json()
    roots = [Path(os.fsdecode(unquote_to_bytes(path))) for path in paths]
    return import_roots(run, roots, named=named, restore=restore, growing=growing).as_json()


def import_roots(
    run: jobs.Run,
    roots: list[Path],
    *,
    named: bool = False,
    restore: bool = False,
    is_full: bool = False,
    growing: GrowingLogs | None = None,
) -> SyncReport:
    """The work of any job that holds the owner's `sync_lock`.

    The watcher passes `growing`. While logs only go on, what an older release left undone can wait.
    """
    owner_id = run.actor.user_id
    report = SyncReport()
    runner = SyncRunner(run, report, restore=restore)
    if restore or is_full:
        removal.finish_deletions()  # until then, a deleted session's file passes for read
    if not growing:
        runner.merge_split_sessions()
    planner = Planner(owner_id, report, named=named, restore=restore)
    plan = planner.scan(roots, is_full=is_full, is_watched=bool(growing))
    if growing:
        if run.follows_interruption or not plan.only_goes_on:
            return import_roots(run, roots)
        for task in plan.files:
            growing.vouch_for(task)
    runner.read_plan(plan)
    # Once more, as a parser may have been killed through no fault of its file.
    if stopped := report.withdraw_failures(PARSER_STOPPED):
        files = [task.file for task in plan.files if task.name in stopped]
        again = Planner(owner_id, report, named=False, restore=restore)
        runner.read_plan(again.scan(files, is_full=False))
    # A session that came back brings its subagents, whose files may lie elsewhere.
    relatives = [path for path in map(Path, runner.importer.restored_paths) if path.exists()]
    if relatives:
        quietly = Planner(owner_id, SyncReport(), named=False)
        runner.read_plan(quietly.scan(relatives, is_full=False))
    # A session that is in use gets its first files, however old they are.
    if earlier := segments.earlier_files(runner.importer.changed):
        quietly = Planner(owner_id, SyncReport(), named=False)
        quietly.oldest = None
        runner.read_plan(quietly.scan(earlier, is_full=False))
    if is_full:
        for task, source in planner.left_to_the_archive():
            runner.read_archive(task, source)
        backups.remove_expired()  # with a sync from cron, there may never be a worker
    runner.finish(is_routine=bool(growing))
    if report.imported >= MANY_FILES:
        signals.large_import_ended.send(Session)
    return report


class SyncRunner:
    """Takes tasks through the readers and into the store, and reports how far it is."""

    def __init__(self, run: jobs.Run, report: SyncReport, *, restore: bool = False) -> None:
        self.run, self.report = run, report
        self.importer = Importer(run, report, restore=restore)
        self.progress = dict.fromkeys(("files", "files_done", "bytes", "bytes_done"), 0)
        self.paused_at = time.monotonic()
        self.diverged: list[ReadTask] = []

    def read_plan(self, plan: SyncPlan) -> None:
        size = sum(task.size for task in plan.files)
        self.progress.update(files=len(plan.files) + len(plan.members), bytes=size)
        if self.progress["files"]:
            self.run.report(self.progress)
        if pool.is_worth_processes(plan.files):
            self._read_in_processes(plan.files, size)
        else:
            self._store_all((task, outcome) for task in plan.files for outcome in read(task))
        self._store_all(
            (task, outcome) for task, load in plan.members for outcome in read(task, load)
        )
        self.settle({task.name: load for task, load in plan.members})

    def _read_in_processes(self, tasks: list[ReadTask], size: int) -> None:
        """Sessions and ledger come first. `finish` indexes what the writer had no time for."""
        index.backend().begin_import(size)
        for task in tasks:
            task.postpones_index = True
        spare_work = partial(indexing.take_one_step, self.run.actor.user_id)
        with checkpointing_meanwhile(), pool.ParserPool(tasks, spare_work).running() as groups:
            catalog.load_catalog()  # while the parsers start
            for group in groups:
                self._store(group)
        self._read_diverged()

    def read_here(self, task: ReadTask, load: Loader | None = None) -> None:
        self._store_all((task, outcome) for outcome in read(task, load))

    def _store_all(self, outcomes: Iterable[TaskOutcome]) -> None:
        for group in pool.in_groups(outcomes):
            self._store(group)
        self._read_diverged()

    def read_archive(self, task: ReadTask, source: Source) -> None:
        with tempfile.TemporaryDirectory(prefix="kramweb-archive-") as folder:
            task = rejoining.from_archive(task, source, Path(folder) / "log")
            self.read_here(task, task.file.read_bytes if task.member else None)

    def _read_diverged(self) -> None:
        tasks, self.diverged = self.diverged, []
        for task in tasks:
            if task.earlier and task.earlier.splice and self._join_files(task.session_uid, [task]):
                continue
            with tempfile.TemporaryDirectory(prefix="kramweb-archive-") as folder:
                try:
                    joined = rejoining.with_file(task, Path(folder) / "log")
                except (OSError, UnreadableFile, ZstdError) as error:
                    self._fail_to_join(task, error)
                    continue
                if joined:
                    self.read_here(joined)
                else:
                    self._store([(task, Unchanged())])

    def settle(self, loaders: Mapping[str, Loader] = {}) -> None:
        """Read the files that had to wait for the others."""
        for held in self.importer.admission.take_held_back():
            self.importer.dropped.discard(held.name)
            self.read_here(held, loaders.get(held.name))
        duplicates, self.importer.duplicates = self.importer.duplicates, {}
        by_session: dict[str, list[ReadTask]] = defaultdict(list)
        for duplicate in duplicates.values():
            by_session[duplicate.session_uid].append(duplicate.task)
        for uid, tasks in by_session.items():
            for name in self._join_files(uid, tasks):
                del duplicates[name]
        # The fullest first, so that the others are seen to be copies of it.
        for duplicate in sorted(
            duplicates.values(), key=lambda r: (-len(r.content_hashes), r.task.name)
        ):
            with transaction.atomic():
                task = duplicate.settle()
            if task:
                self.read_here(task, loaders.get(task.name))
            else:
                self.report.unchanged += 1

    def merge_split_sessions(self) -> None:
        """Comes before any reading, which would leave no sign that an older reader made them."""
        for session, others in list(segments.split_sessions(self.run.actor.user_id)):
            if FORMATS[session.agent].join_files:
                self._join(session, others=others)
            else:
                for other in others:
                    self._merge_if_copy(session, other)

    def _merge_if_copy(self, session: Session, fork: Session) -> None:
        self.run.check()
        try:
            source = false_forks.merge_if_copy(session, fork)
        except (OSError, UnreadableFile, ZstdError):
            return  # reading the damaged archive reports it
        if source:
            self.read_archive(task_for(source), source)
            session.refresh_from_db()

    def _join_files(self, uid: str, files: list[ReadTask]) -> set[str]:
        """Returns the names of those that proved to be parts of the session's log."""
        session = Session.objects.filter(uid=uid).first()
        return self._join(session, files) if session else set()

    def _join(
        self, session: Session, files: Sequence[ReadTask] = (), others: Sequence[Session] = ()
    ) -> set[str]:
        self.run.check()
        try:
            joined = segments.join(session, files, others)
        except (OSError, UnreadableFile, ZstdError) as error:
            for task in files:
                self._fail_to_join(task, error)
            return {task.name for task in files}
        if joined is None:
            return set()
        report, imported, listed = self.report, self.report.imported, list(self.report.sessions)
        if joined.to_read:
            self.read_archive(task_for(joined.to_read), joined.to_read)
            # The report counts files, and names a session once.
            report.imported = imported + len(joined.taken) + len(others)
            report.sessions = listed if session.uid in listed else report.sessions
        else:
            report.unchanged += len(joined.taken)
        return joined.taken

    def _fail_to_join(self, task: ReadTask, error: Exception) -> None:
        reason = f"The file cannot be joined to its archived part: {error}"
        self._store([(task, ReadFailure(reason, may_pass=True))])

    def _give_forks_their_history(self) -> None:
        """In rounds, since a fork that gets its history may have forks that wait for it."""
        importer, owner_id = self.importer, self.run.actor.user_id
        changed = None if self.run.follows_interruption else importer.changed
        while changed is None or changed:
            importer.changed = set()
            for fork in segments.awaiting_history(owner_id, changed):
                self._join(fork)
            changed = importer.changed

    def finish(self, *, is_routine: bool = False) -> None:
        """Apply what files say about other sessions than their own, and index what is left."""
        owner_id = self.run.actor.user_id
        self._give_forks_their_history()
        projects.place_waiting(owner_id)
        MovedTexts(owner_id).remove_files()
        # There is no telling what an interrupted sync left undone.
        is_retry = self.run.follows_interruption
        if self.importer.folders or is_retry:
            titles.apply_suggestions(owner_id, None if is_retry else self.importer.folders)
        if self.importer.has_window_evidence or is_retry:
            windows.revise_windows(owner_id)
        if self.importer.has_refused or is_retry:
            self._remove_early_children()
        self._index()
        if not is_routine:
            superseded.sift_all()
            backlog.survey_sessions(self.run.check)
        if self.importer.has_replaced_old_reading:
            with suppress(KramwebError):  # tidying tries again
                scrubbing.scrub_job.run_here(None, scrubbing.scrub_job.name)

    def _index(self) -> None:
        for done, size in indexing.catch_up(self.run.actor.user_id):
            self.progress.update(index_bytes=size, index_bytes_done=done)
            self.run.report(self.progress, at_once=not done)
            self.run.check()
            self._let_others_write()
        long_texts.catch_up(self.run.check)
        index.backend().end_import()
        backlog.scan_long_outputs(self.run.check)

    def _remove_early_children(self) -> None:
        """Remove the sessions that were stored before their parent proved to be excluded."""
        withdrawn = self.importer.admission.withdraw_orphans(self.run.actor.user_id)
        self.report.withdraw_sessions(withdrawn)
        if removal.finish_deletions() or withdrawn:
            with suppress(KramwebError):  # the import is done, and tidying tries again
                scrubbing.run_waiting_job()

    def _store(self, group: list[TaskOutcome]) -> None:
        self.diverged += [task for task, outcome in group if isinstance(outcome, Diverged)]
        group = [(task, outcome) for task, outcome in group if not isinstance(outcome, Diverged)]
        if group:
            self.importer.store(group)
        for _, outcome in group:
            self._advance("files", is_final(outcome))
            if isinstance(outcome, ParsedChunk):
                self._advance("bytes", outcome.end.offset - outcome.start)
        self.run.report(self.progress)
        self._let_others_write()

    def _let_others_write(self) -> None:
        if time.monotonic() - self.paused_at > WRITING_SECONDS:
            let_others_write()
            self.paused_at = time.monotonic()

    def _advance(self, unit: str, count: int) -> None:
        progress = self.progress
        progress[f"{unit}_done"] = min(progress[f"{unit}_done"] + count, progress[unit])
