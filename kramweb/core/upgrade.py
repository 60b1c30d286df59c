"""Brings the database to this version of the program."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone
from filelock import FileLock

from kramweb.core.database import failures_explained
from kramweb.core.errors import KramwebError
from kramweb.core.home import ensure_home

LOCK_KEY = int.from_bytes(b"upgrades")


@contextmanager
def _alone() -> Iterator[None]:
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


def upgrade_store() -> None:
    with failures_explained(), _alone():
        executor = MigrationExecutor(connection)
        loader = executor.loader
        known = {*loader.disk_migrations}
        known.update(old for new in loader.disk_migrations.values() for old in new.replaces)
        if unknown := sorted(loader.applied_migrations.keys() - known):
            raise KramwebError(
                f"A newer kramweb wrote this store (migration {'.'.join(unknown[0])}); "
                "upgrade this one to open it."
            )
        if plan := executor.migration_plan(loader.graph.leaf_nodes()):
            # A first start that was cut short has nothing to save.
            is_upgrade = all((m.app_label, m.name[:4]) != ("core", "0001") for m, _ in plan)
            if is_upgrade and connection.vendor == "sqlite":
                stamp = f"{timezone.now():%Y%m%d-%H%M%S}"
                copy_sqlite(ensure_home() / "backups" / f"before-upgrade-{stamp}.sqlite3")
            call_command("migrate", verbosity=0, interactive=False, skip_checks=True)


def copy_sqlite(target: Path) -> None:
    """One moment of the database, while others keep writing to it."""
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    partial = target.with_suffix(".partial")
    partial.unlink(missing_ok=True)
    try:
        with connection.cursor() as cursor:
            cursor.execute("VACUUM INTO %s", [str(partial)])
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
