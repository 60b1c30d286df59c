"""Compares the files on disk with what was read, and lists what is left to read."""

import os
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from django.db.models import QuerySet

from core_app import compiled
from core_app.errors import KramwebError
from sessions_app.ingest import retention
from sessions_app.ingest.excluded import ExcludedSessions
from sessions_app.ingest.report import SyncReport
from sessions_app.models import Session, Source
from sessions_app.rules.formats import discovery
from sessions_app.rules.formats.base import ContainedSession, Format
from sessions_app.rules.formats.other_agents import agent_refused
from sessions_app.rules.formats.registry import FORMATS, READERS_VERSION
from sessions_app.rules.packing.shapes import ReadTask
from sessions_app.rules.packing.side_files import SideFiles
from sessions_app.storage.archive import position_of, side_files_of

State = Source.State
DAY_SECONDS = 24 * 60 * 60
# For this long after a session was written, a change to its database is taken to be that write.
EXPLAINED_SECONDS = 30


class KnownSource(NamedTuple):
    pk: int
    fingerprint: str
    state: str
    reason: str
    agent: str
    reader_version: int
    side_files: bytes

    @property
    def is_outdated(self) -> bool:
        return self.agent in FORMATS and self.reader_version < FORMATS[self.agent].version

    def needs_new_reading(self, path: str) -> bool:
        """Whether the reader has improved, or a side file has come or changed."""
        if not self.agent and self.state in (State.IGNORED, State.FAILED):
            return self.reader_version != READERS_VERSION
        if self.is_outdated or self.agent not in FORMATS or not self.side_files:
            return self.is_outdated
        return SideFiles.load(self.side_files).are_behind(FORMATS[self.agent], Path(path))


@dataclass
class SyncPlan:
    files: list[ReadTask] = field(default_factory=list)
    members: list[tuple[ReadTask, Callable[[], bytes]]] = field(default_factory=list)

    @property
    def only_goes_on(self) -> bool:
        """Whether each source was read before, and by no older reader."""
        tasks = (*self.files, *(task for task, _ in self.members))
        return all(task.earlier and not task.reads_again for task in tasks)


def stored_path(path: Path) -> str:
    """A name that is not valid Unicode cannot go into the database as it is."""
    return str(path).encode(errors="backslashreplace").decode()


def _known(owner_id: int) -> QuerySet[Source, Any]:
    sources = Source.objects.filter(owner_id=owner_id).exclude(state=State.SUPERSEDED)
    return sources.values_list("path", "member", *KnownSource._fields)


@compiled.query
def _known_at(owner_id: int, paths: list[str]) -> QuerySet[Source, Any]:
    return _known(owner_id).filter(path__in=paths)


@compiled.query
def _known_members(owner_id: int, paths: list[str], members: list[str]) -> QuerySet[Source, Any]:
    return _known(owner_id).filter(path__in=paths, member__in=members)


@compiled.query
def _source(pk: int) -> QuerySet[Source]:
    return Source.objects.filter(pk=pk).select_related("session")


class Planner:
    def __init__(
        self, owner_id: int, report: SyncReport, *, named: bool, restore: bool = False
    ) -> None:
        self.owner_id, self.report, self.named, self.restore = owner_id, report, named, restore
        self.plan = SyncPlan()
        self.excluded = ExcludedSessions()
        days = retention.days_imported()
        self.oldest = time.time() - days * DAY_SECONDS if days and not named else None
        self.known: dict[tuple[str, str], KnownSource] = {}
        self.seen: set[str] = set()

    def load_known(self, paths: list[str] | None, members: list[str] | None = None) -> None:
        if paths is None:
            rows = list(_known(self.owner_id))
        elif members is None:
            rows = _known_at(self.owner_id, paths)
        else:
            rows = _known_members(self.owner_id, paths, members)
        self.known = {(row[0], row[1]): KnownSource(*row[2:]) for row in rows}

    def scan(self, roots: list[Path], *, is_full: bool, is_watched: bool = False) -> SyncPlan:
        """What to read, newest first."""
        are_files = not is_full and all(root.is_file() for root in roots)
        if are_files and is_watched:
            roots = [root for root in roots if not self._add_recent_members(root)]
        self.load_known([stored_path(root) for root in roots] if are_files else None)
        for root in roots:
            for path, status in discovery.walk(root, self._fail):
                self._consider(path, status, is_named=self.named and path == root)
        self.plan.files.sort(key=lambda task: -task.modified)
        self.plan.members.sort(key=lambda member: -member[0].modified)
        return self.plan

    def _add_recent_members(self, path: Path) -> bool:
        """Plan a database's newest sessions. True if they explain why the watcher named it.

        Looking at all of them takes as long as the database is large. A full sync does that.
        """
        name, planned = stored_path(path), len(self.plan.members)
        try:
            recent = discovery.recent_members(path)
        except KramwebError:
            return False  # the look at all of it says why
        if not recent or self.excluded.folder_of_file(name):
            return False
        self.load_known([name], [member.name[:200] for _, member in recent])
        self._add_due(name, recent)
        written = max(member.modified for _, member in recent)
        return len(self.plan.members) > planned or abs(time.time() - written) < EXPLAINED_SECONDS

    def _fail(self, path: Path, reason: str) -> None:
        self.report.fail(stored_path(path), reason)

    def _consider(self, path: Path, status: os.stat_result, *, is_named: bool) -> None:
        name = stored_path(path)
        if name in self.seen:
            return
        self.seen.add(name)
        if self.excluded.folder_of_file(name):
            return self.report.pass_over(name, SyncReport.EXCLUDED, is_named=is_named)
        # The change time also shows a rewrite that kept the size and the date, and a chmod.
        fingerprint = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
        task = ReadTask(
            owner_id=self.owner_id,
            path=name,
            stand_in=b"" if name == str(path) else os.fsencode(path),
            fingerprint=fingerprint,
            size=status.st_size,
            modified=status.st_mtime,
            is_named=is_named,
        )
        known = self.known.get((name, ""))
        is_plain_file = known and known.fingerprint == fingerprint
        may_hold_several = not is_plain_file or discovery.is_container(path)
        if not (may_hold_several and self._add_members(task, path)) and self.is_due(task):
            self.plan.files.append(task)

    def _add_members(self, container: ReadTask, path: Path) -> bool:
        """Plan the sessions of a database, and say whether the file is one."""
        try:
            members = discovery.members(path)
            self._add_due(container.path, members or ())
        except KramwebError as error:
            self.report.fail(container.path, str(error))
            return True
        return members is not None

    def _add_due(self, path: str, members: Iterable[tuple[Format, ContainedSession]]) -> None:
        for format, member in members:
            task = ReadTask(
                owner_id=self.owner_id,
                path=path,
                member=member.name[:200],
                fingerprint=member.fingerprint[:200],
                size=0,
                modified=member.modified,
                agent=format.agent,
            )
            if self.is_due(task):
                self.plan.members.append((task, member.load))

    def is_due(self, task: ReadTask) -> bool:
        """Whether the source needs reading. If not, the report says why."""
        known = self.known.get((task.path, task.member))
        if known is None:
            task.is_unread = True
            return self.oldest is None or task.modified >= self.oldest
        if known.state == State.DELETED and not self._may_come_back(task, known):
            self.report.pass_over(task.path, SyncReport.DELETED, is_named=task.is_named)
            return False
        if known.state == State.EXCLUDED and self.excluded.rules.match(known.reason):
            self.report.pass_over(task.path, SyncReport.EXCLUDED, is_named=task.is_named)
            return False
        task.reads_again |= known.needs_new_reading(task.path)
        if known.fingerprint == task.fingerprint and not task.reads_again:
            if known.state == State.READ:
                self.report.unchanged += 1
                return False
            if known.state == State.FAILED:
                self.report.fail(task.name, known.reason)
                return False
            if known.state == State.IGNORED and not task.is_named:
                self.report.pass_over(task.name, known.reason, is_named=False)
                return False
        self._carry_on(task, known)
        return True

    def _may_come_back(self, task: ReadTask, known: KnownSource) -> bool:
        if self.restore or known.fingerprint == task.fingerprint:
            return self.restore
        staying_out = (Session.Deletion.CHOSEN, Session.Deletion.WITH_PARENT)
        return not Session.objects.filter(sources=known.pk, deletion__in=staying_out).exists()

    def _carry_on(self, task: ReadTask, known: KnownSource) -> None:
        """Give the task its stored position, if the earlier reading can be continued."""
        source = _source(known.pk)[0]
        task.variant = source.variant
        session = source.session
        can_go_on = source.appendable or source.state == State.READ
        task.side_files = side_files_of(source)
        if session and source.offset and can_go_on and not agent_refused(source.reason):
            task.earlier = position_of(source)
            task.needs_archive = task.reads_again and bool(
                source.splice or session.sources.filter(state=State.SUPERSEDED).exists()
            )
            task.agent, task.appendable = source.agent, source.appendable
            task.cursor, task.session_uid = bytes(session.cursor), session.uid
            if source.appendable and task.size >= source.offset and not task.reads_again:
                task.size -= source.offset

    def left_to_the_archive(self) -> Iterable[tuple[ReadTask, Source]]:
        """What an older reader read, or a killed reading left, and no file has mended since."""
        for known in self.known.values():
            if not (known.is_outdated or known.state == State.READING):
                continue
            source = Source.objects.filter(pk=known.pk, offset__gt=0).first()
            if source is None or source.state in (State.SUPERSEDED, State.EXCLUDED):
                continue
            if source.state == State.READING:
                is_due = source.appendable and source.generation > 0
            else:
                is_whole = source.appendable or source.state == State.READ
                is_due = is_whole and source.reader_version < FORMATS[source.agent].version
            if is_due:
                yield task_for(source), source


def task_for(source: Source) -> ReadTask:
    """A task to read a source again from its start, with no file to go by."""
    return ReadTask(
        owner_id=source.owner_id,
        path=source.path,
        member=source.member,
        fingerprint=source.fingerprint if source.state == State.READ else "",
        size=source.offset,
        modified=source.session.last_active_at.timestamp() if source.session else 0,
        agent=source.agent,
        variant=source.variant,
        reads_again=True,
        side_files=side_files_of(source),
    )
