"""Spares the watcher from checking all of a long log for each line that is added to it.

It checks that the file is the same one, has grown, and ends as before. That misses only an edit in
place that keeps the length. So the log's fingerprint is stored with a mark, which makes any other
sync check it whole, and the watcher does so itself within a time that grows with the log.
"""

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sessions_app.rules.formats.continuation import Splice
from sessions_app.rules.packing.positions import goes_on_from, point_near_end
from sessions_app.rules.packing.shapes import ReadTask

CHECKED_BYTES = 1_000_000  # at the end of a log, every time
BYTES_A_SECOND = 2_000_000  # of whole checks; a core does some five hundred times that
UNCHECKED = ":unchecked"


@dataclass
class _Checked:
    point: Splice  # up to here the file is trusted
    inode: int
    size: int
    until: float
    is_owed_a_check: bool = False


class GrowingLogs:
    """Lasts as long as one watch, and is used by its thread alone."""

    def __init__(self) -> None:
        self._checked: dict[Path, _Checked] = {}

    def vouch_for(self, task: ReadTask) -> None:
        """Check the start of a long log, in place of its reader. If in doubt, leave that to it."""
        earlier, checked = task.earlier, self._checked.pop(task.file, None)
        if not (earlier and task.appendable and earlier.offset > CHECKED_BYTES):
            return
        with suppress(OSError):
            status, now = task.file.stat(), time.monotonic()
            if (
                checked
                and now < checked.until
                and status.st_ino == checked.inode
                and status.st_size > checked.size
            ):
                checked.size, checked.is_owed_a_check = status.st_size, True
            else:
                point = point_near_end(task.file, earlier, CHECKED_BYTES)
                until = now + status.st_size / BYTES_A_SECOND
                checked = _Checked(point, status.st_ino, status.st_size, until)
            if goes_on_from(task.file, checked.point, earlier):
                self._checked[task.file], task.has_only_grown = checked, True
                task.fingerprint += UNCHECKED if checked.is_owed_a_check else ""

    def take_due(self) -> list[Path]:
        """The logs whose whole check can wait no longer."""
        now = time.monotonic()
        expired = {path: one for path, one in self._checked.items() if one.until <= now}
        for path in expired:
            del self._checked[path]
        return [path for path, one in expired.items() if one.is_owed_a_check]
