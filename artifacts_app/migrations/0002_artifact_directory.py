from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("artifacts_app", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="artifact",
            name="directory",
            field=models.CharField(blank=True, max_length=600),
        ),
    ]
