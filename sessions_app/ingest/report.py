from typing import Any, ClassVar

import msgspec

from core_app.text import counted
from sessions_app.rules.formats.other_agents import agent_refused

SESSIONS_LISTED = 20
WARNINGS_LISTED = 20


class FailedFile(msgspec.Struct):
    path: str
    reason: str


class SyncReport(msgspec.Struct):
    """What a sync did, in files. One session of a database counts as a file."""

    DELETED: ClassVar[str] = "Its session was deleted; `kramweb sync --restore` brings it back."
    EXCLUDED: ClassVar[str] = "The settings exclude its folder or project."

    imported: int = 0
    unchanged: int = 0
    ignored: int = 0  # no session, a copy of one, excluded or deleted
    skipped_lines: int = 0
    failed: list[FailedFile] = []
    warnings: list[FailedFile] = []  # the first few faults in named files that were imported
    sessions: list[str] = []  # the ids of the first few that were imported
    unsupported_agents: list[str] = []  # whose logs were among the ignored

    def fail(self, path: str, reason: str) -> None:
        self.failed.append(FailedFile(path, reason))

    def warn(self, path: str, reason: str) -> None:
        warning = FailedFile(path, reason)
        if len(self.warnings) < WARNINGS_LISTED and warning not in self.warnings:
            self.warnings.append(warning)

    def withdraw_failures(self, reason: str) -> set[str]:
        """The paths that failed for this reason, which no longer count as failed."""
        paths = {failed.path for failed in self.failed if failed.reason == reason}
        self.failed = [failed for failed in self.failed if failed.reason != reason]
        return paths

    def withdraw_sessions(self, uids: set[str]) -> None:
        """Count as ignored the imported sessions that proved to be excluded after all."""
        count = len(uids.intersection(self.sessions))
        self.sessions = [uid for uid in self.sessions if uid not in uids]
        self.imported, self.ignored = self.imported - count, self.ignored + count

    def pass_over(self, path: str, reason: str, *, is_named: bool) -> None:
        """Whoever names a file expects it to be imported, and is told why it was not."""
        if is_named:
            self.fail(path, reason)
        else:
            self.ignored += 1
            if (agent := agent_refused(reason)) and agent not in self.unsupported_agents:
                self.unsupported_agents.append(agent)

    def add(self, other: "SyncReport") -> None:
        for name in self.__struct_fields__:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        del self.sessions[SESSIONS_LISTED:], self.warnings[WARNINGS_LISTED:]
        self.unsupported_agents = sorted(set(self.unsupported_agents))

    def as_json(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self))


def describe_sync(report: dict[str, Any]) -> str:
    """A report in words, as its job stored it."""
    if not (agents := report.get("unsupported_agents")):
        return _describe_counts(report)
    passed_over = f"Passed over logs that kramweb does not read: {', '.join(agents)}."
    return f"{_describe_counts(report)} {passed_over}"


def _describe_counts(report: dict[str, Any]) -> str:
    counts = {
        "unchanged": report["unchanged"],
        "failed": len(report["failed"]),
    }
    extras = "".join(f", {count:,} {what}" for what, count in counts.items() if count)
    if skipped := report["skipped_lines"]:
        extras += f", {counted(skipped, 'unreadable line')} skipped"
    if not (report["imported"] or extras):
        return "Found no session logs to import."
    return f"Imported {counted(report['imported'], 'file')}{extras}."
