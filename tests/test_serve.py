"""The one command, as real processes."""

import signal
import socket
import subprocess
from urllib.request import urlopen

import psutil
import pytest

from tests.logs import ClaudeLog
from tests.product import wait_for


def get(product, path):
    with urlopen(product.url + path) as response:
        return response.read().decode()


def worker_of(server):
    return wait_for(lambda: psutil.Process(server.pid).children())[0]


def test_it_imports_keeps_watching_and_outlives_its_worker(product):
    log = ClaudeLog().user("Count the invoices").reply("Twelve.")
    log.write(product.home)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with product.serving("--port", port) as server:
            assert (
                f"Port {port} is taken; using {product.url.rpartition(':')[2]}." in product.output()
            )
            wait_for(lambda: "Count the invoices" in get(product, "/sessions/"))

            log.user("And the refunds?").reply("Two.").write(product.home)
            wait_for(lambda: "4 messages" in get(product, "/sessions/"))

            second = product.popen("--no-browser", stderr=subprocess.PIPE, text=True)
            assert (
                f"already running on this data folder at {product.url}" in second.communicate()[1]
            )

            worker_of(server).kill()
            ClaudeLog().user("Rename the module").reply("Done.").write(product.home)
            wait_for(lambda: "Rename the module" in get(product, "/sessions/"))

            family = psutil.Process(server.pid).children(recursive=True)
            server.send_signal(signal.SIGINT)
            assert server.wait(60) == 0
            assert [process for process in family if process.is_running()] == []
    assert not (product.store / "url").exists()
    assert "Traceback" not in product.output()


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX signals")
def test_the_worker_does_not_outlive_a_killed_server(product):
    with product.serving() as server:
        worker = worker_of(server)
        server.kill()
        wait_for(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
