from concurrent.futures import ThreadPoolExecutor
from queue import Empty

from kombu import Connection


def test_competing_consumers_get_each_message_once(tmp_path):
    def connect():
        options = {"path": str(tmp_path / "broker.sqlite3")}
        return Connection(transport="kramweb.core.broker:Transport", transport_options=options)

    with connect() as connection, connection.SimpleQueue("work") as queue:
        for number in range(200):
            queue.put(number)

    def drain(_):
        received = []
        with connect() as connection, connection.SimpleQueue("work", no_ack=True) as queue:
            try:
                while True:
                    received.append(queue.get_nowait().payload)
            except Empty:
                return received

    with ThreadPoolExecutor(3) as pool:
        shares = list(pool.map(drain, range(3)))
    assert sorted(number for share in shares for number in share) == list(range(200))
    assert all(share == sorted(share) for share in shares)
