import threading
from queue import SimpleQueue
from types import SimpleNamespace

import pytest

from kramweb.server.threads import WarmThreads

PATIENCE = 60


@pytest.fixture
def threads():
    pool = WarmThreads(4)
    yield pool
    pool.shutdown(timeout=PATIENCE)
    assert not pool.threads


def until_idle(pool):
    while True:
        with pool.lock:
            if not pool.active_count:
                return
        threading.Event().wait(0.001)


def test_requests_in_a_row_get_the_same_thread(threads):
    served, names = SimpleQueue(), set()
    for _ in range(8):
        until_idle(threads)
        threads.add_task(SimpleNamespace(service=lambda: served.put(threading.get_ident())))
        names.add(served.get(timeout=PATIENCE))
    assert len(names) == 1


def test_requests_at_once_get_a_thread_each(threads):
    together = threading.Barrier(5, timeout=PATIENCE)
    for _ in range(4):
        threads.add_task(SimpleNamespace(service=together.wait))
    assert together.wait() in range(5)
