"""The rows that a reader is looking at, read a window at a time."""

from copy import copy
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Self
from urllib.parse import urlencode

from sessions_app import history
from sessions_app.models import Compaction, Message, Session
from sessions_app.models.compaction import CompactionQuerySet
from sessions_app.models.message import MessageQuerySet
from sessions_app.transcript import Kind, Role

END = 2**31 - 1
# A result joins its call's line if it is within this many rows, wherever a window ends.
REACH = 40


class View(StrEnum):
    ALL = "all"
    CONVERSATION = "conversation"
    CONTEXT = "context"


@dataclass(frozen=True)
class Window:
    """The rows from `start` up to `end`, which is None at the end of the log."""

    rows: list[Message]
    before: list[Message]
    after: list[Message]
    start: int
    end: int | None


@dataclass(frozen=True)
class Log:
    session: Session
    view: View = View.ALL
    branch: int | None = None  # the last position of a branch that was left
    generation: int | None = None  # of superseded history

    @property
    def is_current(self) -> bool:
        return self.branch is None and self.generation is None

    @cached_property
    def query(self) -> str:
        view = None if self.view is View.ALL else self.view
        values = {"view": view, "branch": self.branch, "generation": self.generation}
        return urlencode({name: value for name, value in values.items() if value is not None})

    @cached_property
    def _session_then(self) -> Session:
        then = copy(self.session)
        if self.generation is not None:
            then.generation = self.generation
        return then

    @property
    def every_row(self) -> MessageQuerySet:
        """Those of this generation, on every branch."""
        return Message.objects.of(self._session_then)

    @cached_property
    def branch_rows(self) -> MessageQuerySet:
        if self.branch is None:
            return self.every_row.active()
        return history.branch_rows(self._session_then, self.branch)

    @cached_property
    def rows(self) -> MessageQuerySet:
        if self.view is View.CONTEXT:
            return history.context_rows(self.session)
        if self.view is View.CONVERSATION:
            speakers = [Role.USER, Role.ASSISTANT]
            return self.branch_rows.filter(role__in=speakers, kind=Kind.PLAIN, is_sidechain=False)
        return self.branch_rows

    @property
    def compactions(self) -> CompactionQuerySet:
        """Those to mark, without their long columns. Only the current history has any."""
        standing = Compaction.objects.filter(session=self.session).standing()
        return standing.light() if self.is_current else standing.none()

    def showing(self, row: Message) -> Self:
        """This log if it has the row, else the nearest one that does."""
        generation = None if row.generation == self.session.generation else row.generation
        is_same_history = generation == self.generation
        if is_same_history and self.rows.filter(pk=row.pk).exists():
            return self
        log = replace(self, view=View.ALL, branch=None, generation=generation)
        if row.is_abandoned or row.is_retracted:
            return replace(log, branch=log._leaf_after(row.position))
        return log

    def _leaf_after(self, position: int) -> int:
        """Where the conversation that passes through `position` was left."""
        positions = self.every_row.values_list("position", flat=True)
        starts = self.every_row.filter(follows__isnull=False, position__gt=position)
        leaf = None
        for start, follows in starts.values_list("position", "follows"):
            if leaf is None:
                leaf = positions.filter(position__lt=start).last()
            if follows == leaf:  # the agent came back and carried on
                leaf = None
        return END if leaf is None else leaf

    def window(self, anchor: int, *, back: int = 0, ahead: int = 0) -> Window:
        return read_window(self.rows, anchor, back, ahead, REACH)


def read_window(rows: MessageQuerySet, anchor: int, back: int, ahead: int, margin: int) -> Window:
    """`back` rows before the position `anchor` and `ahead` rows from it on, within margins."""
    earlier = list(rows.filter(position__lt=anchor).reverse()[: back + margin])
    later = list(rows.filter(position__gte=anchor)[: ahead + margin])
    start, end = 0, None
    if len(earlier) > back:
        start = earlier[back - 1].position if back else anchor
    if not ahead:
        end = anchor
    elif len(later) > ahead:
        end = later[ahead].position
    inside = earlier[:back][::-1] + later[:ahead]
    return Window(inside, earlier[back:][::-1], later[ahead:], start, end)
