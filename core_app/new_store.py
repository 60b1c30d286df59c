"""Makes an empty database's tables from today's models, as Django's test runner can.

Replaying our migrations gives the same result, but takes seconds: Django builds its historical
models again after every operation. `tests/core/test_new_store.py` compares the schema and the rows
of both ways, so a migration that this way would miss fails there.
"""

from django.apps import apps
from django.core.management.sql import emit_post_migrate_signal
from django.db import connection
from django.db.migrations import RunPython
from django.db.migrations.executor import MigrationExecutor

# The hint of a `RunPython` that makes schema which no model describes, such as the search index.
OUTSIDE_MODELS = "outside_models"


def create_tables(executor: MigrationExecutor) -> None:
    """Make what the migrations would, and record them as applied."""
    newest = executor.loader.graph.leaf_nodes()
    plan = [migration for migration, _ in executor.migration_plan(newest)]
    ours = {app.label for app in apps.get_app_configs() if not app.name.startswith("django.")}
    executor.migrate([(label, name) for label, name in newest if label not in ours])

    skipped = [migration for migration in plan if migration.app_label in ours]
    with connection.schema_editor() as editor:
        for model in apps.get_models():
            if model._meta.app_label in ours:
                editor.create_model(model)
        for migration in skipped:
            for operation in migration.operations:
                if isinstance(operation, RunPython) and operation.hints.get(OUTSIDE_MODELS):
                    operation.code(apps, editor)  # type: ignore[arg-type]
    for migration in skipped:
        executor.recorder.record_applied(migration.app_label, migration.name)
    emit_post_migrate_signal(verbosity=0, interactive=False, db=connection.alias)
