"""A working directory becomes a folder, and starts as a project of its own."""

from django.apps.registry import Apps
from django.conf import settings
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

from sessions_app.rules.projects.paths import path_key


def give_each_folder_a_project(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    """They are folded when all migrations have run."""
    projects = apps.get_model("sessions_app", "Project").objects
    for folder in apps.get_model("sessions_app", "Folder").objects.all():
        folder.key = path_key(folder.path)
        folder.project = folder.own_project = projects.get_or_create(
            owner_id=folder.owner_id,
            key=folder.key,
            defaults={"path": folder.path, "default_name": folder.name, "label": folder.name},
        )[0]
        folder.save()
    editor.connection.check_constraints()  # PostgreSQL alters no table that has checks waiting


def link(related_name: str, *, null: bool) -> "models.Field[object, object]":
    return models.ForeignKey(
        "sessions_app.project", models.RESTRICT, null=null, related_name=related_name
    )


class Migration(migrations.Migration):
    dependencies = [
        ("sessions_app", "0002_search_index"),
        ("ledger_app", "0001_initial"),  # which still calls a folder a project
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RemoveConstraint("project", "project_path"),
        migrations.RemoveConstraint("note", "note_once"),
        migrations.RenameModel("Project", "Folder"),
        migrations.RenameField("session", "project", "folder"),
        migrations.RenameField("note", "project", "folder"),
        migrations.AddConstraint(
            "note", models.UniqueConstraint(fields=("folder", "fingerprint"), name="note_once")
        ),
        migrations.AddConstraint(
            "folder", models.UniqueConstraint(fields=("owner", "path"), name="folder_once")
        ),
        migrations.CreateModel(
            "Project",
            [
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("path", models.CharField(blank=True, max_length=600)),
                ("key", models.TextField(blank=True)),
                ("default_name", models.CharField(max_length=600)),
                ("label", models.TextField()),
                ("given_name", models.CharField(blank=True, max_length=200)),
                ("is_set_apart", models.BooleanField(default=False)),
                (
                    "merged_into",
                    models.ForeignKey(
                        "sessions_app.project", models.SET_NULL, null=True, related_name="merged"
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, db_index=False),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("owner", "key"), name="project_once")
                ]
            },
        ),
        migrations.AddField("folder", "awaits_grouping", models.BooleanField(default=True)),
        migrations.AddField("folder", "key", models.TextField(blank=True)),
        migrations.AddField("folder", "packed_evidence", models.JSONField(default=dict)),
        migrations.AddField("folder", "subfolder", models.TextField(blank=True)),
        migrations.AddField("folder", "project", link("folders", null=True)),
        migrations.AddField("folder", "own_project", link("own_folders", null=True)),
        migrations.RunPython(give_each_folder_a_project, migrations.RunPython.noop),
        migrations.AlterField("folder", "project", link("folders", null=False)),
        migrations.AlterField("folder", "own_project", link("own_folders", null=False)),
    ]
