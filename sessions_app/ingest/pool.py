"""Parser processes that feed the one writer."""

import socket
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from threading import Condition, Thread

import msgspec

from sessions_app.ingest import channel, processes
from sessions_app.rules.formats.files import CHUNK_BYTES
from sessions_app.rules.packing.reading import read
from sessions_app.rules.packing.shapes import (
    ParsedChunk,
    ReadFailure,
    ReadOutcome,
    ReadTask,
    is_final,
)

# Starting a process takes about as long as reading this much.
BYTES_WORTH_A_PROCESS = 6_000_000
BYTES_LIKE_A_FILE = 20_000  # as costly to read as a file is, apart from its content
# What may wait for the writer, and so the size of its transactions.
READY_BYTES = 12_000_000
READY_RESULTS = 200
# Each transaction has some twenty queries of its own, so the writer lets a group fill up.
FILLING_SECONDS = 1.0

PARSER_STOPPED = "The process that was reading the file stopped."

TaskOutcome = tuple[ReadTask, ReadOutcome]

_tasks = msgspec.msgpack.Decoder(ReadTask)
_outcomes: msgspec.msgpack.Decoder[ReadOutcome] = msgspec.msgpack.Decoder(ReadOutcome)


def is_worth_processes(tasks: list[ReadTask]) -> bool:
    return sum(task.size + BYTES_LIKE_A_FILE for task in tasks) >= BYTES_WORTH_A_PROCESS


def in_groups(outcomes: Iterable[TaskOutcome]) -> Iterator[list[TaskOutcome]]:
    """For what is read in this process. A small file may be compressed, so sizes are as read."""
    group, size, due = [], 0, time.monotonic() + FILLING_SECONDS
    for task, outcome in outcomes:
        group.append((task, outcome))
        if isinstance(outcome, ParsedChunk):
            size += outcome.end.offset - outcome.start
        if size >= CHUNK_BYTES or len(group) >= READY_RESULTS or time.monotonic() > due:
            yield group
            group, size, due = [], 0, time.monotonic() + FILLING_SECONDS
    if group:
        yield group


def _answer(pipe: socket.socket) -> None:
    for outcome in read(channel.receive(pipe, _tasks)[0]):
        channel.send(pipe, outcome)


class ParserPool:
    """Gives groups of outcomes. Tasks start in the order given, and each one's keep theirs."""

    def __init__(self, tasks: list[ReadTask], spare_work: Callable[[], bool]) -> None:
        """`spare_work` does a little, and says whether it found any to do."""
        self.spare_work = spare_work
        self.waiting = deque(tasks)
        self.unread = len(tasks)
        self.changed = Condition()
        self.ready: list[TaskOutcome] = []
        self.ready_bytes = 0
        self.error: Exception | None = None
        self.is_closed = False

    @contextmanager
    def running(self) -> Iterator[Iterable[list[TaskOutcome]]]:
        count = processes.count_for(len(self.waiting))
        threads = [Thread(target=self._drive, daemon=True) for _ in range(count)]
        try:
            for thread in threads:
                thread.start()
            yield self._groups()
        finally:
            with self.changed:
                self.is_closed = True
                self.changed.notify_all()
            for thread in filter(Thread.is_alive, threads):
                thread.join()

    def _groups(self) -> Iterator[list[TaskOutcome]]:
        due = 0.0  # the first sessions show at once
        while group := self._next_group(due):
            due = time.monotonic() + FILLING_SECONDS
            yield group
            # A last, long file has one parser, which leaves the writer a core to spare.
            is_long = not is_final(group[-1][1])
            while is_long and self.unread == 1 and not self.ready and self.spare_work():
                pass

    def _next_group(self, due: float) -> list[TaskOutcome]:
        with self.changed:
            self.changed.wait_for(
                lambda: self._is_full() or self.unread <= 1, due - time.monotonic()
            )
            self.changed.wait_for(lambda: self.ready or self.error or not self.unread)
            if self.error:
                raise self.error
            group, self.ready, self.ready_bytes = self.ready, [], 0
            self.changed.notify_all()
        return group

    def _drive(self) -> None:
        """Keep one process busy, and replace it if a file kills it."""
        try:
            while self.waiting and not self.is_closed:
                with processes.child(_answer) as pipe:
                    self._feed(pipe)
        except Exception as error:
            with self.changed:
                self.error = error
                self.changed.notify_all()

    def _feed(self, pipe: socket.socket) -> None:
        while not self.is_closed:
            try:
                task = self.waiting.popleft()
            except IndexError:
                return
            try:
                channel.send(pipe, task)
                while not self.is_closed:
                    outcome, size = channel.receive(pipe, _outcomes)
                    self._hand_over(task, outcome, size)
                    if is_final(outcome):
                        break
            except msgspec.ValidationError as error:
                return self._hand_over(task, ReadFailure(f"The file holds an odd value: {error}."))
            except (EOFError, OSError):
                return self._hand_over(task, ReadFailure(PARSER_STOPPED, may_pass=True))

    def _hand_over(self, task: ReadTask, outcome: ReadOutcome, size: int = 0) -> None:
        with self.changed:
            self.changed.wait_for(lambda: self.is_closed or not self._is_full())
            self.ready.append((task, outcome))
            self.ready_bytes += size
            self.unread -= is_final(outcome)
            self.changed.notify_all()

    def _is_full(self) -> bool:
        return self.ready_bytes >= READY_BYTES or len(self.ready) >= READY_RESULTS
