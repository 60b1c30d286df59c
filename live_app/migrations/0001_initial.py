"""Takes over six models from `sessions_app`, whose migrations made their tables, and adds one."""

import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = False

    dependencies = [
        ("core", "0001_initial"),
        ("sessions_app", "0004_tables_and_columns"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    models_taken_over = [
        migrations.CreateModel(
            name="Mining",
            fields=[
                (
                    "session",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="mining",
                        serialize=False,
                        to="sessions_app.session",
                    ),
                ),
                ("revision", models.PositiveBigIntegerField()),
            ],
            options={
                "db_table": "sessions_app_mining",
            },
        ),
        migrations.CreateModel(
            name="StoredSession",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("setup", models.BinaryField(default=b"{}")),
                ("blocks", models.BinaryField(default=b"{}")),
                ("asked_at_position", models.PositiveIntegerField(null=True)),
                ("asked_reason", models.CharField(blank=True, max_length=40)),
                ("overflowed_at_position", models.PositiveIntegerField(null=True)),
                ("reported_until", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "job",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="core.job",
                    ),
                ),
                (
                    "session",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="stored",
                        to="sessions_app.session",
                    ),
                ),
            ],
            options={
                "db_table": "sessions_app_storedsession",
            },
        ),
        migrations.CreateModel(
            name="Injection",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                ("block", models.CharField(max_length=100)),
                ("tokens", models.PositiveIntegerField()),
                ("replaced_tokens", models.PositiveIntegerField(default=0)),
                ("kind", models.CharField(blank=True, max_length=40)),
                (
                    "session",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="injections",
                        to="sessions_app.session",
                    ),
                ),
            ],
            options={
                "db_table": "sessions_app_injection",
                "indexes": [models.Index(fields=["session", "at"], name="injection_session_time")],
            },
        ),
        migrations.CreateModel(
            name="Note",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("preference", "Preference"),
                            ("fact", "Fact"),
                            ("decision", "Decision"),
                            ("procedure", "Procedure"),
                            ("error", "Error"),
                        ],
                        max_length=10,
                    ),
                ),
                ("text", models.TextField()),
                ("tags", models.JSONField(default=list)),
                ("file_path", models.CharField(blank=True, max_length=600)),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                ("message_key", models.CharField(blank=True, max_length=200)),
                ("fingerprint", models.CharField(max_length=32)),
                ("is_removed", models.BooleanField(default=False)),
                (
                    "folder",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="notes",
                        to="sessions_app.folder",
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="notes",
                        to="sessions_app.session",
                    ),
                ),
            ],
            options={
                "db_table": "sessions_app_note",
                "constraints": [
                    models.UniqueConstraint(fields=("folder", "fingerprint"), name="note_once")
                ],
            },
        ),
        migrations.CreateModel(
            name="Receipt",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=200)),
                ("fingerprint", models.CharField(max_length=64)),
                ("answer", models.JSONField(null=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "session",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="receipts",
                        to="sessions_app.session",
                    ),
                ),
            ],
            options={
                "db_table": "sessions_app_receipt",
                "constraints": [
                    models.UniqueConstraint(fields=("session", "key"), name="receipt_once")
                ],
            },
        ),
        migrations.CreateModel(
            name="StoredMessage",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("role", models.CharField(max_length=10)),
                ("packed_content", models.BinaryField()),
                ("packed_branches", models.BinaryField()),
                ("active_branch", models.PositiveIntegerField(default=0)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("superseded", models.BooleanField(default=False)),
                ("version", models.PositiveIntegerField(default=0)),
                ("derived", models.JSONField(default=list)),
                (
                    "session",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="stored_messages",
                        to="sessions_app.session",
                    ),
                ),
            ],
            options={
                "db_table": "sessions_app_storedmessage",
                "indexes": [
                    models.Index(fields=["session", "superseded", "id"], name="stored_in_order")
                ],
            },
        ),
    ]
    operations = [
        migrations.SeparateDatabaseAndState(state_operations=models_taken_over),
        migrations.CreateModel(
            name="Connection",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("agent", models.CharField(max_length=20)),
                ("agent_version", models.CharField(blank=True, max_length=200)),
                ("last_seen_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("closed_at", models.DateTimeField(null=True)),
                ("problem", models.TextField(blank=True)),
                ("problem_at", models.DateTimeField(null=True)),
                ("packed_breakdown", models.JSONField(null=True)),
                ("threshold", models.PositiveBigIntegerField(null=True)),
                ("window", models.PositiveBigIntegerField(null=True)),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, to=settings.AUTH_USER_MODEL
                    ),
                ),
                (
                    "session",
                    models.OneToOneField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="connection",
                        to="sessions_app.session",
                        to_field="uid",
                    ),
                ),
            ],
        ),
    ]
