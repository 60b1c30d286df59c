"""Celery finds this module; importing a feature's tasks registers its jobs."""

from sessions_app.ingest import tasks as ingest_tasks  # noqa: F401
