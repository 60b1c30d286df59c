from celery import shared_task

from kramweb.core import jobs
from sessions_app.ingest import removal, sync  # noqa: F401


@jobs.kind("tidy")
def tidy_job(run: jobs.Run) -> jobs.Json:
    return {"expired": removal.tidy()}


@shared_task
def tidy_sessions() -> None:
    tidy_job.enqueue(None, "tidy")
