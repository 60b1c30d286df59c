"""Eight clients append to a real server while it imports and compacts.

python -m benchmarks.concurrent_clients [MESSAGES]
"""

import statistics
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import DEVNULL

from kramweb.client import Client
from tests.logs import ClaudeLog
from tests.product import Product

CLIENTS = 8


def text(number: int) -> str:
    return f"Message {number}. " + "Some words to give it a size. " * 10


def append(client: Client, count: int) -> list[float]:
    seconds = []
    for number in range(count):
        started = time.perf_counter()
        client.save_message("load", "assistant" if number % 2 else "user", text(number))
        seconds.append(time.perf_counter() - started)
    return seconds


def disturb(product: Product, client: Client, finished: threading.Event) -> tuple[int, int]:
    """Import new sessions, and compact one that is being written, until the appends end."""
    imported = compactions = 0
    while not finished.is_set():
        folder = product.home / f"batch-{imported}"
        for _ in range(20):
            ClaudeLog().turns(50).write(folder)
        imported += product.json("sync", folder)["imported"]
        session = client.list_sessions()[0].session
        compactions += product.popen("compact", session, "--keep", 0, stdout=DEVNULL).wait() == 0
        finished.wait(10)
    return imported, compactions


def main(total: int) -> None:
    each = total // CLIENTS
    with tempfile.TemporaryDirectory() as home:
        product = Product(Path(home))
        tokens = [product.json("token", "create", f"bot{n}")["token"] for n in range(CLIENTS)]
        with product.serving(), ThreadPoolExecutor(CLIENTS + 1) as pool:
            clients = [Client(product.url, token) for token in tokens]
            finished, started = threading.Event(), time.perf_counter()
            disturbance = pool.submit(disturb, product, clients[0], finished)
            try:
                waits = [s for part in pool.map(append, clients, [each] * CLIENTS) for s in part]
            finally:
                finished.set()
            elapsed = time.perf_counter() - started
            imported, compactions = disturbance.result()
            expected = [text(number) for number in range(each)]
            saved = [[row.content for row in client.list_messages("load")] for client in clients]
            seen = [[m.text for m in client.get_messages("load")] for client in clients[1:]]
    intact = all(texts == expected for texts in saved + seen)
    cuts = statistics.quantiles(waits, n=100)
    print(f"{len(waits):,} messages in {elapsed:.0f} s ({len(waits) / elapsed:.0f} a second)")
    print(f"median {cuts[49] * 1000:.0f} ms, p99 {cuts[98]:.1f} s, longest {max(waits):.1f} s")
    print(f"meanwhile: {imported} sessions imported, {compactions} compactions")
    print("none lost, doubled or out of order" if intact else "MESSAGES DIFFER")
    sys.exit(not (intact and imported and compactions))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000)
