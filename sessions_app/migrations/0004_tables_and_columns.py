"""The new tables and columns of version 1.1. The next migration fills them."""

from django.apps.registry import Apps
from django.conf import settings
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

MOVED_TO_LIVE_APP = ("Injection", "Mining", "Note", "Receipt", "StoredMessage", "StoredSession")


def store_words_in_their_key(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    """Otherwise SQLite keeps each word twice, in the table and in its key's index."""
    if editor.connection.vendor == "sqlite":
        model = apps.get_model("sessions_app", "SessionWord")
        sql, _ = editor.table_sql(model)
        editor.execute(f"DROP TABLE {model._meta.db_table}")
        editor.execute(f"{sql} WITHOUT ROWID")


def id_column() -> tuple[str, "models.Field[int, int]"]:
    return "id", models.BigAutoField(
        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
    )


class Migration(migrations.Migration):
    dependencies = [
        ("artifacts_app", "0001_initial"),
        ("sessions_app", "0003_folders_and_projects"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]
    operations = [
        # These tables stay as they are, under their names.
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RenameModel("Message", "MessageRow"),
                migrations.AlterModelTable("MessageRow", "sessions_app_message"),
                *map(migrations.DeleteModel, MOVED_TO_LIVE_APP),
            ]
        ),
        migrations.RenameField("session", "cache_seconds", "cache_write"),
        migrations.RemoveConstraint(model_name="pushedblock", name="pushed_offset"),
        migrations.AddField(
            "compaction", "agent_threshold", models.PositiveBigIntegerField(null=True)
        ),
        migrations.AddField("compaction", "answers_agent", models.BooleanField(default=False)),
        migrations.AddField("compaction", "awaits_agent", models.BooleanField(default=False)),
        migrations.AddField("compaction", "is_in_agent", models.BooleanField(default=False)),
        migrations.AddField("compaction", "pin_states", models.JSONField(default=list)),
        migrations.AddField(
            "pushedblock", "side_file", models.CharField(blank=True, max_length=255)
        ),
        migrations.AddField("pushedblock", "tool", models.CharField(blank=True, max_length=200)),
        migrations.AddField(
            "request", "reader_version", models.PositiveSmallIntegerField(default=1)
        ),
        migrations.AddField("request", "region", models.CharField(blank=True, max_length=40)),
        migrations.AddField("request", "service_tier", models.CharField(blank=True, max_length=40)),
        migrations.AddField("request", "speed", models.CharField(blank=True, max_length=40)),
        migrations.AddField("request", "web_searches", models.PositiveBigIntegerField(default=0)),
        migrations.AddField("session", "asks_permission", models.BooleanField(default=True)),
        migrations.AddField("session", "awaits_history", models.BooleanField(default=False)),
        migrations.AddField("session", "awaits_parent", models.BooleanField(default=False)),
        migrations.AddField("session", "awaits_survey", models.BooleanField(default=False)),
        migrations.AddField(
            "session", "billed_model", models.CharField(blank=True, max_length=200)
        ),
        migrations.AddField(
            "session",
            "deletion",
            models.CharField(
                blank=True,
                choices=[
                    ("chosen", "Chosen"),
                    ("parent", "With Parent"),
                    ("expired", "Expired"),
                    ("lifted", "Lifted"),
                ],
                max_length=10,
            ),
        ),
        migrations.AddField("session", "dismissed_at", models.DateTimeField(null=True)),
        migrations.AddField("session", "effort", models.CharField(blank=True, max_length=200)),
        migrations.AddField("session", "ending", models.CharField(blank=True, max_length=12)),
        migrations.AddField("session", "heard_at", models.DateTimeField(null=True)),
        migrations.AddField("session", "is_erased", models.BooleanField(default=False)),
        migrations.AddField("session", "lacks_work", models.BooleanField(default=False)),
        migrations.AddField("session", "moved_to", models.CharField(blank=True, max_length=600)),
        migrations.AddField("session", "own_from", models.PositiveIntegerField(default=0)),
        migrations.AddField("session", "packed_ending", models.BinaryField(default=b"")),
        migrations.AddField("session", "prepared_parts", models.JSONField(default=dict)),
        migrations.AddField("session", "provider", models.CharField(blank=True, max_length=200)),
        migrations.AddField("session", "reported", models.CharField(blank=True, max_length=12)),
        migrations.AddField(
            "session", "reported_at", models.DateTimeField(db_index=True, null=True)
        ),
        migrations.AddField("session", "restored_at", models.DateTimeField(null=True)),
        migrations.AddField("session", "secret_count", models.PositiveIntegerField(default=0)),
        migrations.AddField("session", "sifted_generation", models.PositiveIntegerField(default=0)),
        migrations.AddField("session", "subagent_busy_at", models.DateTimeField(null=True)),
        migrations.AddField(
            "source", "excluded_uid", models.CharField(blank=True, db_index=True, max_length=16)
        ),
        migrations.AddField("source", "logged_totals", models.BinaryField(default=b"")),
        migrations.AddField("source", "side_files", models.BinaryField(default=b"")),
        migrations.AddField("source", "splice", models.JSONField(null=True)),
        migrations.AddField("source", "unknown_records", models.JSONField(default=dict)),
        migrations.AddField("source", "unread_count", models.PositiveIntegerField(default=0)),
        migrations.AlterField("session", "cache_write", models.PositiveIntegerField(default=0)),
        migrations.AddIndex(
            model_name="compaction",
            index=models.Index(fields=["trigger", "-tokens_before"], name="compaction_largest"),
        ),
        migrations.AddIndex(
            model_name="compaction",
            index=models.Index(
                fields=["-at"], condition=models.Q(state="ready"), name="compaction_ready"
            ),
        ),
        migrations.AddIndex(
            model_name="compaction",
            index=models.Index(
                fields=["at"],
                condition=models.Q(is_in_agent=True),
                name="compaction_in_agent",
            ),
        ),
        migrations.AddIndex(
            model_name="request",
            index=models.Index(
                condition=models.Q(("purpose", "summary")),
                fields=["session"],
                name="request_summaries",
            ),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(
                condition=models.Q(("is_demo", True)), fields=["owner"], name="session_demo"
            ),
        ),
        migrations.AddIndex(
            model_name="source",
            index=models.Index(
                condition=models.Q(("unread_count__gt", 0)),
                fields=["session"],
                name="source_with_unread",
            ),
        ),
        migrations.AddConstraint(
            model_name="pushedblock",
            constraint=models.UniqueConstraint(
                fields=("owner", "path", "side_file", "offset"), name="pushed_offset"
            ),
        ),
        migrations.CreateModel(
            name="Housekeeping",
            fields=[
                id_column(),
                ("retention_days", models.PositiveIntegerField(null=True)),
                ("trusted_time", models.DateTimeField(null=True)),
                ("doubted_time", models.DateTimeField(null=True)),
                ("erasures", models.PositiveBigIntegerField(default=0)),
                ("scrubbed_erasures", models.PositiveBigIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="LongText",
            fields=[
                (
                    "artifact",
                    models.OneToOneField(
                        on_delete=models.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to="artifacts_app.artifact",
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[("due", "Due"), ("indexed", "Indexed"), ("damaged", "Damaged")],
                        db_index=True,
                        default="due",
                        max_length=10,
                    ),
                ),
                ("is_saved", models.BooleanField(default=False)),
                ("start", models.PositiveBigIntegerField(default=0)),
                ("end", models.PositiveBigIntegerField(default=0)),
                ("has_ends_only", models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            name="LongOutput",
            fields=[
                id_column(),
                ("is_scanned", models.BooleanField(db_index=True, default=False)),
                (
                    "message",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=models.DO_NOTHING,
                        to="sessions_app.messagerow",
                    ),
                ),
                (
                    "text",
                    models.ForeignKey(
                        on_delete=models.CASCADE, related_name="outputs", to="sessions_app.longtext"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="FormerId",
            fields=[
                id_column(),
                ("uid", models.CharField(max_length=16, unique=True)),
                ("key_prefix", models.CharField(blank=True, max_length=20)),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=models.CASCADE,
                        related_name="former_ids",
                        to="sessions_app.session",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="LimitReading",
            fields=[
                id_column(),
                ("agent", models.CharField(max_length=20)),
                ("pool", models.CharField(blank=True, max_length=60)),
                ("kind", models.CharField(max_length=60)),
                ("percent_used", models.FloatField()),
                ("resets_at", models.DateTimeField(null=True)),
                ("first_at", models.DateTimeField()),
                ("last_at", models.DateTimeField()),
                (
                    "owner",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=models.CASCADE,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=models.CASCADE,
                        related_name="limit_readings",
                        to="sessions_app.session",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["owner", "agent", "-last_at"], name="reading_recent")
                ],
            },
        ),
        migrations.CreateModel(
            name="ActiveQuarter",
            fields=[
                id_column(),
                ("quarter", models.IntegerField(db_index=True)),
                ("position", models.PositiveIntegerField()),
                (
                    "session",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=models.CASCADE,
                        related_name="quarters",
                        to="sessions_app.session",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("session", "quarter"), name="quarter_once")
                ],
            },
        ),
        migrations.CreateModel(
            name="Deed",
            fields=[
                id_column(),
                ("kind", models.CharField(max_length=12)),
                ("name", models.CharField(blank=True, max_length=600)),
                ("verb", models.CharField(blank=True, max_length=10)),
                ("title", models.CharField(blank=True, max_length=600)),
                ("added", models.PositiveIntegerField()),
                ("removed", models.PositiveIntegerField()),
                ("mark", models.BigIntegerField()),
                ("at", models.DateTimeField()),
                ("generation", models.PositiveIntegerField()),
                ("position", models.PositiveIntegerField()),
                ("key", models.CharField(blank=True, max_length=200)),
                ("call_key", models.CharField(blank=True, max_length=200)),
                ("call_id", models.CharField(blank=True, max_length=200)),
                (
                    "session",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=models.CASCADE,
                        related_name="deeds",
                        to="sessions_app.session",
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["kind"], name="deed_kind")],
                "constraints": [
                    models.UniqueConstraint(fields=("session", "mark"), name="deed_once")
                ],
            },
        ),
        migrations.CreateModel(
            name="Secret",
            fields=[
                id_column(),
                ("uid", models.CharField(max_length=16, unique=True)),
                ("kind", models.CharField(max_length=40)),
                ("masked", models.CharField(max_length=40)),
                ("dismissed_at", models.DateTimeField(null=True)),
                (
                    "owner",
                    models.ForeignKey(on_delete=models.CASCADE, to=settings.AUTH_USER_MODEL),
                ),
            ],
        ),
        migrations.CreateModel(
            name="SessionWord",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "session",
                        "stem",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                # The key's columns come first, or SQLite 3.40's integrity check sees NULLs.
                (
                    "session",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=models.CASCADE,
                        related_name="+",
                        to="sessions_app.session",
                    ),
                ),
                ("stem", models.TextField()),
                ("position", models.IntegerField()),
                ("in_prompts", models.IntegerField()),
                ("in_replies", models.IntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="Sighting",
            fields=[
                id_column(),
                (
                    "message",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=models.DO_NOTHING,
                        related_name="+",
                        to="sessions_app.messagerow",
                    ),
                ),
                (
                    "secret",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=models.CASCADE,
                        related_name="sightings",
                        to="sessions_app.secret",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("secret", "message"), name="sighting_once")
                ],
            },
        ),
        migrations.CreateModel(
            name="MaskingScan",
            fields=[
                (
                    "session",
                    models.OneToOneField(
                        on_delete=models.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="sessions_app.session",
                    ),
                ),
                ("read_to", models.BigIntegerField(default=0)),
                ("messages", models.JSONField(default=list)),
            ],
        ),
        migrations.CreateModel(
            name="ItemUse",
            fields=[
                id_column(),
                ("position", models.PositiveIntegerField()),
                ("kind", models.CharField(max_length=20)),
                ("name", models.CharField(blank=True, max_length=400)),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=models.CASCADE,
                        related_name="item_uses",
                        to="sessions_app.session",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Listing",
            fields=[
                id_column(),
                ("position", models.PositiveIntegerField()),
                ("key", models.CharField(blank=True, max_length=200)),
                ("slot", models.CharField(blank=True, max_length=200)),
                ("packed", models.BinaryField()),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=models.CASCADE,
                        related_name="listings",
                        to="sessions_app.session",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="PostponedBlock",
            fields=[
                (
                    "block",
                    models.OneToOneField(
                        db_constraint=False,
                        on_delete=models.DO_NOTHING,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="sessions_app.bodyblock",
                    ),
                ),
                ("message_pks", models.JSONField()),
                ("size", models.PositiveBigIntegerField()),
                ("outputs", models.JSONField()),
                (
                    "owner",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=models.CASCADE,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.RunPython(
            store_words_in_their_key, migrations.RunPython.noop, hints={"outside_models": True}
        ),
    ]
