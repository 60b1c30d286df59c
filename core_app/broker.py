"""A Celery broker in one SQLite file, so that a laptop needs no service.

A message is delivered at most once. Job rows are the truth, and a sweep resends what was lost.
"""

import os
import sqlite3
import threading
from queue import Empty
from typing import Any

from kombu.transport import virtual
from kombu.utils.json import dumps, loads

_CREATE_TABLE = "CREATE TABLE IF NOT EXISTS message (id INTEGER PRIMARY KEY, queue, body)"
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class SQLiteChannel(virtual.Channel):
    def __init__(self, connection: Any, **options: Any) -> None:
        super().__init__(connection, **options)
        self._path = connection.client.transport_options["path"]
        self._lock = threading.Lock()
        self._db = sqlite3.connect(
            self._path, timeout=30, isolation_level=None, check_same_thread=False
        )
        self._run("PRAGMA synchronous=OFF")
        self._run(_CREATE_TABLE)

    def _run(self, sql: str, *parameters: object) -> list[Any]:
        with self._lock:
            try:
                return self._db.execute(sql, parameters).fetchall()
            except sqlite3.DatabaseError as error:
                if getattr(error, "sqlite_errorcode", None) not in _DAMAGED:
                    raise
            # It holds nothing that the sweep cannot send again. Emptied in place, since other
            # processes have it open.
            os.truncate(self._path, 0)
            self._db.execute(_CREATE_TABLE)
            return self._db.execute(sql, parameters).fetchall()

    def _put(self, queue: str, message: Any, **options: Any) -> None:
        self._run("INSERT INTO message (queue, body) VALUES (?, ?)", queue, dumps(message))

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        # Look before deleting: an idle poll then takes no write lock.
        while oldest := self._run("SELECT id FROM message WHERE queue = ? LIMIT 1", queue):
            try:
                taken = self._run("DELETE FROM message WHERE id = ? RETURNING body", *oldest[0])
            except sqlite3.OperationalError:
                break  # a full disk: poll on, where an error would have Celery reconnect in a loop
            if taken:
                return loads(taken[0][0])
        raise Empty

    def _size(self, queue: str) -> int:
        return int(self._run("SELECT count(*) FROM message WHERE queue = ?", queue)[0][0])

    def _purge(self, queue: str) -> int:
        return len(self._run("DELETE FROM message WHERE queue = ? RETURNING id", queue))

    def close(self) -> None:
        super().close()
        with self._lock:
            self._db.close()


class Transport(virtual.Transport):
    Channel = SQLiteChannel
    driver_name = driver_type = "sqlite"
    polling_interval = 0.05  # a job waits half of this on average
    connection_errors = (*virtual.Transport.connection_errors, sqlite3.OperationalError)
