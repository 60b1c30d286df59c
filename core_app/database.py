"""What SQLite and PostgreSQL each do in their own way."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import InterfaceError, OperationalError, connection, transaction

from core_app.errors import Unavailable
from core_app.home import server_file

logger = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 0.5
PAUSE_SECONDS = 0.11  # longer than a waiting writer sleeps between its tries
LONGEST_LOG_BYTES = 96 * 1024 * 1024
EMPTYING_ATTEMPTS = 60

DISK_FULL = "The database's disk is full; make room and try again."

# The database is out of reach, busy or full; the request itself was sound.
# Django lets the driver's own errors through in places, such as the end of an iteration.
_driver = connection.Database  # type: ignore[attr-defined]
FAILURES: tuple[type[Exception], ...] = (
    OperationalError,
    InterfaceError,
    _driver.OperationalError,
    _driver.InterfaceError,
)


class DamagedDatabase(Unavailable):
    def __init__(self, fault: str) -> None:
        super().__init__(
            f"The database {connection.settings_dict['NAME']} {fault}. Put a backup in its "
            "place; with no file there, `kramweb` starts a new store."
        )


def is_failure(error: BaseException | None) -> bool:
    return isinstance(error, FAILURES) or _is_damage(error)


def _is_damage(error: BaseException | None) -> bool:
    """SQLite's driver has no class for a damaged file, only a code."""
    cause = error and (error.__cause__ or error)
    return getattr(cause, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


def is_disk_full(error: BaseException) -> bool:
    cause = error.__cause__ or error
    return (
        getattr(cause, "sqlite_errorname", "") == "SQLITE_FULL"
        or getattr(cause, "sqlstate", "") == "53100"
    )


def describe_failure(error: BaseException) -> str:
    if is_disk_full(error):
        return DISK_FULL
    if _is_damage(error):
        return str(DamagedDatabase(f"is damaged ({error})"))
    return f"The database failed: {' '.join(str(error).split()).rstrip('.')}."


def refusal(error: BaseException) -> Unavailable:
    """The error to show a visitor. The details may name hosts, so they go only to the log."""
    logger.warning("%s", describe_failure(error))
    if _is_damage(error):
        return Unavailable("The database is damaged; `kramweb doctor` says more.")
    busy = "The database is busy or out of reach; try again."
    return Unavailable(DISK_FULL if is_disk_full(error) else busy)


@contextmanager
def failures_explained() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if _is_damage(error):
            raise DamagedDatabase(f"is damaged ({error})") from error
        if is_failure(error):
            raise Unavailable(describe_failure(error)) from error
        raise


@contextmanager
def one_moment() -> Iterator[None]:
    """Let every read inside see the same snapshot of the database, without blocking writers."""
    if connection.in_atomic_block:
        yield
    elif connection.vendor == "sqlite":
        # Not `atomic`, which is set up to take the write lock.
        with connection.cursor() as cursor:
            cursor.execute("BEGIN DEFERRED")
        try:
            yield
        finally:
            connection.rollback()
    else:
        with transaction.atomic():
            with connection.cursor() as cursor:
                cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            yield


@contextmanager
def checkpointing_meanwhile() -> Iterator[None]:
    """For a long run of writes: another thread moves SQLite's log into the database file.

    The writer would otherwise spend a seventh of its time waiting for the disk.
    """
    if connection.vendor != "sqlite" or connection.in_atomic_block:
        yield
        return
    finished = threading.Event()

    def keep_checkpointing() -> None:
        try:
            while not finished.wait(CHECKPOINT_SECONDS):
                _pragma("wal_checkpoint(PASSIVE)")
        except FAILURES:
            pass  # the writer meets the same failure, and reports it
        finally:
            connection.close()

    usual = _pragma("wal_autocheckpoint")
    # The log starts over only after the writer's own checkpoint, which then has little to do.
    _pragma(f"wal_autocheckpoint={LONGEST_LOG_BYTES // _pragma('page_size')}")
    thread = threading.Thread(target=keep_checkpointing, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
        _pragma(f"wal_autocheckpoint={usual}")


def let_others_write() -> None:
    """For between transactions. SQLite has no queue for its write lock, so it takes a pause."""
    if connection.vendor == "sqlite" and not connection.in_atomic_block and server_file().exists():
        time.sleep(PAUSE_SECONDS)


def size_in_bytes() -> int:
    if connection.vendor == "sqlite":
        return _pragma("page_count") * _pragma("page_size")
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_database_size(current_database())")
        return int(cursor.fetchone()[0])


def vacuum() -> None:
    """SQLite writes its file anew from the live rows. PostgreSQL frees the dead ones for reuse."""
    with connection.cursor() as cursor:
        # PostgreSQL's statistics quote sample values.
        cursor.execute("VACUUM" if connection.vendor == "sqlite" else "VACUUM (ANALYZE)")


def empty_write_ahead_log() -> None:
    """Truncate SQLite's log, which holds earlier versions of pages and so deleted text."""
    if connection.vendor != "sqlite":
        return
    # Writers wait while this waits for readers, so it tries briefly and often.
    usual = _pragma("busy_timeout")
    _pragma("busy_timeout=100")
    try:
        for _ in range(EMPTYING_ATTEMPTS):
            is_busy = _pragma("wal_checkpoint(TRUNCATE)")
            if not is_busy:
                return
            time.sleep(CHECKPOINT_SECONDS)
    finally:
        _pragma(f"busy_timeout={usual}")
    raise Unavailable("Another process keeps the database busy; try again.")


def _pragma(text: str) -> int:
    with connection.cursor() as cursor:
        cursor.execute(f"PRAGMA {text}")
        return int(cursor.fetchone()[0])
