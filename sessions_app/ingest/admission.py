"""Decides whether what was read may be stored: not if it is excluded, or was deleted."""

from collections.abc import Iterable
from enum import Enum, auto

from msgspec.structs import replace

from core_app.config import config
from sessions_app.ingest.excluded import ExcludedSessions
from sessions_app.models import Session, Source
from sessions_app.rules.packing.shapes import ParsedChunk, ReadOutcome, ReadTask
from sessions_app.rules.transcript import Relation
from sessions_app.storage import family, removal
from sessions_app.storage.cursor import last_activity

Deletion = Session.Deletion


class Verdict(Enum):
    STORE = auto()
    RESTORE = auto()  # its deleted session comes back
    UNDECIDED = auto()  # a later chunk of the file will tell
    HELD_BACK = auto()  # the file is read again at the end of the sync
    EXCLUDED = auto()
    DELETED = auto()


class Admission:
    """Lasts for one sync."""

    def __init__(self, *, restore: bool) -> None:
        self.restore = restore
        self.excluded = ExcludedSessions()
        self.held_back: dict[str, ReadTask] = {}
        self._held_back_before: set[str] = set()
        self._admitted: set[str] = set()
        self._used_again: set[str] = set()
        self._has_deleted_parents = False

    def begin_group(self, group: Iterable[tuple[ReadTask, ReadOutcome]]) -> None:
        """Follow the settings, and ask once for all of a transaction's deleted parents."""
        if config().exclude != self.excluded.entries:
            self.excluded = ExcludedSessions()
        uids = {
            _parent_uid(task, parsed)
            for task, parsed in group
            if isinstance(parsed, ParsedChunk) and parsed.info.relation is Relation.SUBAGENT
        }
        deleted = Session.objects.filter(uid__in=uids).exclude(deletion="") if uids else ()
        self._has_deleted_parents = bool(deleted)

    def excluded_folder(self, task: ReadTask, parsed: ParsedChunk, session: Session | None) -> str:
        folder = self.excluded.folder_of_log(parsed.info.cwd, task.path)
        if folder or not self.excluded.rules:
            return folder
        known_parent = session and session.parent and session.parent.uid
        return self.excluded.folder_of_lineage(known_parent or _parent_uid(task, parsed))

    def judge(self, task: ReadTask, parsed: ParsedChunk, session: Session | None) -> Verdict:
        if self.excluded_folder(task, parsed, session):
            return Verdict.EXCLUDED
        if session and session.deleted_at:
            return self._judge_deleted(task, parsed, session)
        if session is None and parsed.info.relation:
            if not self.restore and self.deleted_parent(task, parsed):
                return Verdict.DELETED
            # The newest file is read first, so a fork comes before its parent.
            if self.awaits_parent(task, parsed) and task.name not in self._held_back_before:
                return self._hold_back(task)
        self._admitted.add(parsed.session_uid)
        return Verdict.STORE

    def deleted_parent(self, task: ReadTask, parsed: ParsedChunk) -> Session | None:
        """A subagent's parent, if a user deleted it. One that only expired is in use again."""
        if parsed.info.relation is not Relation.SUBAGENT or not self._has_deleted_parents:
            return None
        return Session.objects.filter(
            uid=_parent_uid(task, parsed), deletion__in=(Deletion.CHOSEN, Deletion.WITH_PARENT)
        ).first()

    def awaits_parent(self, task: ReadTask, parsed: ParsedChunk) -> bool:
        """Whether a parent that has not been read yet may turn out to be excluded."""
        uid = _parent_uid(task, parsed) if self.excluded.rules else ""
        if not uid or uid in self._admitted:
            return False
        return not Session.objects.filter(uid=uid).exists()

    def take_held_back(self) -> list[ReadTask]:
        """The files that were held back. The oldest come first, as parents tend to be older."""
        tasks, self.held_back = self.held_back, {}
        self._held_back_before.update(tasks)
        return sorted(tasks.values(), key=lambda task: task.modified)

    def withdraw_orphans(self, owner_id: int) -> set[str]:
        """Purge the sessions that were stored before their excluded parent. Returns their ids."""
        orphans = Session.objects.filter(owner_id=owner_id, awaits_parent=True, parent=None)
        refused = Source.objects.exclude(excluded_uid="").values("excluded_uid")
        unwanted = [
            orphan
            for orphan in orphans.filter(parent_uid__in=refused)
            if self.excluded.folder_of_lineage(orphan.parent_uid)
        ]
        for session in unwanted:
            unwanted += (child for child in session.children.all() if child not in unwanted)
        removal.purge_sessions(unwanted[::-1])
        return {session.uid for session in unwanted}

    def _judge_deleted(self, task: ReadTask, parsed: ParsedChunk, session: Session) -> Verdict:
        if session.deletion == Deletion.EXPIRED and not self.restore:
            # A file that was only touched, moved or copied is not in use.
            newest = last_activity(parsed.batch.cursor)
            if newest and newest > session.last_active_at:
                self._used_again.add(session.uid)
            if session.uid not in self._used_again:
                return Verdict.DELETED if parsed.is_last else Verdict.UNDECIDED
        elif session.deletion != Deletion.LIFTED and not self.restore:
            return Verdict.DELETED
        return Verdict.RESTORE if parsed.is_first else self._hold_back(task)

    def _hold_back(self, task: ReadTask) -> Verdict:
        self.held_back[task.name] = replace(task, earlier=None)
        return Verdict.HELD_BACK


def _parent_uid(task: ReadTask, parsed: ParsedChunk) -> str:
    return family.parent_uid_of(task.owner_id, parsed.agent, parsed.info)
