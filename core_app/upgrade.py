"""Brings the database to this version of the program."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from django.core.management import call_command
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.dispatch import Signal
from filelock import FileLock

from core_app.backups import new_backup_path
from core_app.database import DamagedDatabase, failures_explained
from core_app.errors import KramwebError
from core_app.home import ensure_home
from core_app.new_store import create_tables

LOCK_KEY = int.from_bytes(b"upgrades")

# Sent after migrations ran, for repairs that need today's code.
store_upgraded = Signal()


@contextmanager
def _one_process_at_a_time() -> Iterator[None]:
    if connection.vendor == "sqlite":
        with FileLock(ensure_home() / "migrate.lock"):
            yield
        return
    # Hosts that start together share the database, and perhaps no folder.
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [LOCK_KEY])
    try:
        yield
    finally:
        connection.close()  # which unlocks, whatever state a failure left it in


def upgrade_store(say: Callable[[str], None] = lambda _: None) -> None:
    with failures_explained(), _one_process_at_a_time():
        _refuse_emptied_file()
        executor = MigrationExecutor(connection)
        loader = executor.loader
        known = {*loader.disk_migrations}
        known.update(old for new in loader.disk_migrations.values() for old in new.replaces)
        if unknown := sorted(loader.applied_migrations.keys() - known):
            raise KramwebError(
                f"A newer kramweb wrote this store (migration {'.'.join(unknown[0])}); "
                "upgrade this one to open it."
            )
        if not executor.migration_plan(loader.graph.leaf_nodes()):
            return
        if not loader.applied_migrations:
            with _all_or_nothing():
                create_tables(executor)
            return
        say("Upgrading the store. Stop any kramweb that was started before the upgrade.")
        if connection.vendor == "sqlite":
            copy_sqlite(new_backup_path())
        with _all_or_nothing():
            call_command("migrate", verbosity=0, interactive=False, skip_checks=True)
            store_upgraded.send(None)


def _refuse_emptied_file() -> None:
    """SQLite takes an empty file for a new database, and would delete the log beside it."""
    file = Path(connection.settings_dict["NAME"])
    if connection.vendor == "sqlite" and file.is_file() and not file.stat().st_size:
        raise DamagedDatabase("is an empty file")


@contextmanager
def _all_or_nothing() -> Iterator[None]:
    """One transaction for all changes of the schema.

    Django records a migration only after it has committed the migration's changes. A kill in
    between would leave a store that fails with "table already exists" at every start.
    """
    # SQLite changes a schema only with foreign keys off, and cannot turn them off in a transaction.
    with connection.constraint_checks_disabled(), transaction.atomic():
        yield


def copy_sqlite(target: Path) -> None:
    """Write a consistent copy of the database, while other processes keep writing to it."""
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    partial = target.with_suffix(".partial")
    partial.unlink(missing_ok=True)
    try:
        with connection.cursor() as cursor:
            cursor.execute("VACUUM INTO %s", [str(partial)])
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
