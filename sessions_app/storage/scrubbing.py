"""What a user deletes may hold secrets, so it must not linger in the database's files.

Removing rows leaves words in the index's segments, in the unused parts of pages, and in the
write-ahead log.
"""

import time

from django.db import connection
from django.db.models import F
from django.dispatch import receiver

from artifacts_app.signals import artifact_removing
from core_app import database, jobs, limits
from core_app.models import Job
from core_app.shapes import Json
from sessions_app.models import Housekeeping
from sessions_app.storage.search_index import index, long_texts

PAUSE_SECONDS = 0.12  # lets other writers in, such as a connected agent with no server
# A rewrite keeps other writers waiting, so that of a larger database is left to the clean-up.
REWRITTEN_AT_ONCE_BYTES = 256 * limits.MIB


def note_erasure() -> None:
    Housekeeping.change(erasures=F("erasures") + 1)


@receiver(artifact_removing)
def scrub_soon(**_: object) -> None:
    note_erasure()
    scrub_job.enqueue(None, scrub_job.name)


def scrub_if_due() -> None:
    state = Housekeeping.load()
    if state.erasures > state.scrubbed_erasures and _is_quickly_rewritten():
        scrub_job.enqueue(None, scrub_job.name)


def run_waiting_job() -> None:
    """For a command that has erased something, since there may be no worker."""
    if Job.objects.filter(kind=scrub_job.name, state=Job.State.QUEUED).exists():
        scrub_job.run_here(None, scrub_job.name)


@jobs.kind("scrub-index")
def scrub_job(run: jobs.Run) -> Json:
    scrub(run, thoroughly=_is_quickly_rewritten())
    return {}


def scrub(run: jobs.Run, *, thoroughly: bool) -> None:
    """Unless it is done `thoroughly`, scraps may stay in the unused parts of pages."""
    state = Housekeeping.load()
    if state.erasures <= state.scrubbed_erasures:
        return
    with database.failures_explained():
        while long_texts.remove_some_unwanted():
            time.sleep(PAUSE_SECONDS)
        for _ in index.backend().scrub():
            time.sleep(PAUSE_SECONDS)
            run.check()
        if connection.in_atomic_block:
            return
        if thoroughly:
            database.vacuum()
        database.empty_write_ahead_log()
    if thoroughly:
        Housekeeping.change(scrubbed_erasures=state.erasures)


def _is_quickly_rewritten() -> bool:
    return connection.vendor == "sqlite" and database.size_in_bytes() <= REWRITTEN_AT_ONCE_BYTES
