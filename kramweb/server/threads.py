"""Gives each request to the web server's thread that worked last.

A thread has its own connection to the database, and its own cache of SQLite's pages. Waitress
would take its threads in turn, so that each request met the coldest cache, and all of them filled.
"""

import threading

from waitress.task import ThreadedTaskDispatcher


class WarmThreads(ThreadedTaskDispatcher):
    def __init__(self, count: int) -> None:
        super().__init__()
        self.queue_cv = _NewestFirst(self.lock)
        self.set_thread_count(count)


class _NewestFirst(threading.Condition):
    def __init__(self, lock: threading.Lock) -> None:
        super().__init__(lock)
        self._shared_lock, self._waiting = lock, list[threading.Condition]()

    def wait(self, timeout: float | None = None) -> bool:
        self._waiting.append(own := threading.Condition(self._shared_lock))
        try:
            return own.wait(timeout)
        finally:
            if own in self._waiting:
                self._waiting.remove(own)

    def notify(self, n: int = 1) -> None:
        for _ in range(min(n, len(self._waiting))):
            self._waiting.pop().notify()

    def notify_all(self) -> None:
        self.notify(len(self._waiting))
