from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("ledger_app", "0002_tables_and_columns")]

    operations = [
        # Each finding stays whole on its first day until its session is looked through again.
        migrations.RunSQL(
            [
                "INSERT INTO ledger_app_findingshare (finding_id, day, model, pico) "
                "SELECT id, day, model, pico FROM ledger_app_finding",
                "UPDATE ledger_app_bookedsession SET is_reviewed = FALSE",
            ],
            migrations.RunSQL.noop,
        ),
    ]
