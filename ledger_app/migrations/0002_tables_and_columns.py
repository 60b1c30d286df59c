"""The new names, tables and columns of version 1.1."""

from django.conf import settings
from django.db import migrations, models

NEW_SUMS = (
    *("web_searches", "web_search_pico"),
    *("spared_tokens", "spared_pico", "larger_tokens", "larger_pico"),
    *("read_back_tokens", "read_back_pico", "read_again_tokens", "read_again_pico"),
    *("extra_requests", "extra_request_tokens", "extra_request_pico", "fetched_tokens"),
)


def id_column() -> tuple[str, "models.Field[int, int]"]:
    return "id", models.BigAutoField(
        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
    )


class Migration(migrations.Migration):
    dependencies = [
        ("ledger_app", "0001_initial"),
        ("sessions_app", "0003_folders_and_projects"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]
    operations = [
        migrations.RenameModel("Account", "BookedSession"),
        migrations.RenameField("bookedsession", "terms", "settings_digest"),
        migrations.RenameField("bookedsession", "shape", "session_digest"),
        migrations.RenameField("bookedsession", "remembered", "message_facts"),
        migrations.RenameField("bookedsession", "project", "folder"),
        migrations.RemoveConstraint("ledgerbucket", "bucket_once"),
        migrations.RenameField("ledgerbucket", "project", "folder"),
        migrations.AddConstraint(
            "ledgerbucket",
            models.UniqueConstraint(
                fields=("day", "owner", "client", "folder", "agent", "model", "source"),
                name="bucket_once",
            ),
        ),
        *(
            migrations.AddField(
                model, name, models.BigIntegerField(default=0), preserve_default=False
            )
            for model in ("ledgerentry", "ledgerbucket")
            for name in NEW_SUMS
        ),
        migrations.AddIndex(
            "ledgerentry",
            models.Index(
                fields=["day", "session"],
                condition=models.Q(unpriced_requests__gt=0),
                name="entry_unpriced",
            ),
        ),
        migrations.AddField("bookedsession", "agent_habit", models.JSONField(null=True)),
        migrations.AddField("bookedsession", "lookups", models.JSONField(null=True)),
        migrations.AddField("bookedsession", "open_slot", models.BinaryField(default=b"")),
        migrations.CreateModel(
            name="Promise",
            fields=[
                (
                    "owner",
                    models.OneToOneField(
                        on_delete=models.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                ("day", models.DateField()),
                ("share", models.FloatField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="SessionStart",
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
                ("at", models.DateTimeField(db_index=True)),
                ("packed", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="CarriedCost",
            fields=[
                id_column(),
                ("day", models.DateField(db_index=True)),
                ("model", models.CharField(blank=True, max_length=200)),
                ("kind", models.CharField(max_length=20)),
                ("name", models.TextField()),
                ("source", models.CharField(blank=True, max_length=400)),
                ("sent", models.BigIntegerField()),
                ("unpriced", models.BigIntegerField()),
                ("pico", models.BigIntegerField()),
                ("requests", models.PositiveIntegerField()),
                ("uses", models.PositiveIntegerField()),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=models.CASCADE, related_name="+", to="sessions_app.session"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="CarriedDay",
            fields=[
                id_column(),
                ("day", models.DateField(db_index=True)),
                ("model", models.CharField(blank=True, max_length=200)),
                ("requests", models.PositiveIntegerField()),
                ("system_sent", models.BigIntegerField()),
                ("itemized_sent", models.BigIntegerField()),
                ("repeat_sent", models.BigIntegerField()),
                ("repeat_pico", models.BigIntegerField()),
                ("repeat_copies", models.PositiveIntegerField()),
                ("repeat_tokens", models.BigIntegerField()),
                ("repeat_kind", models.CharField(blank=True, max_length=20)),
                ("repeat_key", models.CharField(blank=True, max_length=200)),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=models.CASCADE, related_name="+", to="sessions_app.session"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="FindingShare",
            fields=[
                id_column(),
                ("day", models.DateField(db_index=True)),
                ("model", models.CharField(blank=True, max_length=200)),
                ("pico", models.BigIntegerField()),
                (
                    "finding",
                    models.ForeignKey(
                        on_delete=models.CASCADE, related_name="shares", to="ledger_app.finding"
                    ),
                ),
            ],
        ),
    ]
