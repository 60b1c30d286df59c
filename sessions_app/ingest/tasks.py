from celery import shared_task

from kramweb.core import jobs
from sessions_app.ingest import removal, sync  # noqa: F401


@jobs.kind("tidy")
def tidy_job(run: jobs.Run, excluded: bool = False) -> jobs.Json:
    removal.finish_deletions()
    deleted = removal.delete_expired()
    return {"deleted": deleted + (removal.delete_excluded() if excluded else 0)}


@shared_task
def tidy_sessions() -> None:
    tidy_job.enqueue(None, "tidy")
