"""Fills the new tables and columns for what version 1.0 stored."""

from contextlib import suppress

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.models import F
from msgspec import msgpack

from core_app.config import BadConfig, config, config_path

NO_WRITE, STANDARD, HOURLY = 0, 300, 3600
PASSAGE_BYTES = 128 * 1024


def read_cache_writes(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    """Keep what the bills say of a session's cache, in the place of a lifetime.

    In version 1.0, 300 seconds stood both for five-minute writes and for no writes at all.
    """
    sessions = apps.get_model("sessions_app", "Session").objects
    steps = apps.get_model("sessions_app", "Step").objects
    sessions.update(cache_write=NO_WRITE)
    billed = sessions.exclude(cursor=b"").exclude(last_billed_at=None)
    for pk in list(billed.values_list("pk", flat=True)):
        session = sessions.filter(pk=pk)
        cursor = msgpack.decode(session.values_list("cursor", flat=True).get())
        writing = steps.filter(session=pk, number__isnull=False, request__cache_write__gt=0)
        counts = writing.values_list("request__cache_write", "request__cache_write_1h")
        write = NO_WRITE
        if newest := counts.order_by("number").last():
            write = HOURLY if 2 * newest[1] > newest[0] else STANDARD
        session.update(
            cache_write=write,
            billed_model=cursor.get("meter", {}).get("model", ""),
            cursor=msgpack.encode(cursor | {"cache_seconds": write}),
        )


def describe_deletions(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    """Record why each session was deleted. The worker then erases it again, fully."""
    deleted = apps.get_model("sessions_app", "Session").objects.exclude(deleted_at=None)
    # Nothing tells an expired session from one that a person deleted, so all of them stay out.
    deleted.update(deletion="chosen")
    deleted.filter(relation="subagent", deleted_at=F("parent__deleted_at")).update(
        deletion="parent"
    )
    # They are read once more, to learn which sessions their subagents and forks descend from.
    apps.get_model("sessions_app", "Source").objects.filter(state="excluded").update(
        reason="", fingerprint=""
    )
    # Exclusions now match more than the user had in mind when asking for their deletion.
    apps.get_model("core", "Job").objects.filter(kind="tidy").update(arguments={})


def keep_applied_retention(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    """The retention period stays in force if it has been applied since it was written."""
    last = (
        apps.get_model("core", "Job")
        .objects.filter(kind="tidy", state="done")
        .order_by("pk")
        .last()
    )
    applied_at = last.finished_at if last else None
    with suppress(BadConfig, FileNotFoundError):
        if applied_at and config_path().stat().st_mtime <= applied_at.timestamp():
            apps.get_model("sessions_app", "Housekeeping").objects.create(
                pk=1, retention_days=config().retention_days, trusted_time=applied_at
            )


def note_long_texts(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    """Note how far each saved artifact was indexed. A sync or the worker indexes the rest."""
    long_text = apps.get_model("sessions_app", "LongText")
    saved = apps.get_model("artifacts_app", "Artifact").objects.filter(
        references__holder="user", media_type="text/plain"
    )
    long_text.objects.bulk_create(
        long_text(
            artifact_id=pk,
            is_saved=True,
            end=size,
            has_ends_only=size >= PASSAGE_BYTES,
            state="due" if size >= PASSAGE_BYTES else "indexed",
        )
        for pk, size in saved.values_list("pk", "size")
    )


def count_unread_lines(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    sources = apps.get_model("sessions_app", "Source").objects.filter(skipped_lines__gt=0)
    sources.update(unread_count=F("skipped_lines"))


def queue_backlog(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    """A sync or the worker derives each session's deeds, word counts and secrets."""
    apps.get_model("sessions_app", "Session").objects.update(lacks_work=True, awaits_survey=True)


class Migration(migrations.Migration):
    # A migration of its own, as PostgreSQL alters no table while checks of its rows are waiting.
    dependencies = [("sessions_app", "0004_tables_and_columns")]
    operations = [
        migrations.RunPython(read_cache_writes),
        migrations.RunPython(describe_deletions),
        migrations.RunPython(keep_applied_retention),
        migrations.RunPython(note_long_texts),
        migrations.RunPython(count_unread_lines),
        migrations.RunPython(queue_backlog),
    ]
