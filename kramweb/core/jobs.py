"""Work that survives a kill.

Pages and the API hand a job to Celery with `enqueue`; a command runs it with `run_here`.
A job may be started again after an interruption, so its function must be safe to repeat.
"""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any

from django.conf import settings
from django.db import InterfaceError, OperationalError, connection, transaction
from django.utils import timezone
from django.utils.module_loading import import_string

from kramweb.core import leases
from kramweb.core.access import Actor
from kramweb.core.errors import Cancelled, KramwebError
from kramweb.core.models import Job

logger = logging.getLogger(__name__)

Json = dict[str, Any]
Observer = Callable[[Json], None]

POLL_SECONDS = 0.1
REPORT_SECONDS = 0.3
HISTORY = timedelta(days=30)


class LeaseLost(Exception):
    """Another process took the job over; this one must write nothing more."""


class Run:
    """What a job's function is given."""

    def __init__(self, job: Job, observer: Observer | None = None) -> None:
        self.job = job
        self._observer = observer
        self._reported_at = 0.0

    @property
    def actor(self) -> Actor:
        """Who asked for the job."""
        assert self.job.owner_id is not None, "a scheduled job has no actor"
        return Actor(self.job.owner_id, client=self.job.client)

    def report(self, progress: Json, *, at_once: bool = False) -> None:
        """Publish progress. Reports that come in quick succession are not all stored."""
        if self._observer:
            self._observer(progress)
        if at_once or time.monotonic() - self._reported_at > REPORT_SECONDS:
            self._reported_at = time.monotonic()
            leases.renew(self.job, progress=progress)

    def check(self) -> None:
        """Raise if the job should stop. Call it in the transaction that stores the outcome."""
        cancelled = leases.held(self.job).values_list("cancel_requested", flat=True).first()
        if cancelled is None:
            raise LeaseLost
        if cancelled:
            raise Cancelled("The job was cancelled.")


@dataclass(frozen=True)
class JobKind:
    name: str
    function: Callable[..., Json]

    def enqueue(self, actor: Actor | None, lock: str, **arguments: Any) -> Job:
        job = self._queued(actor, lock, arguments)
        transaction.on_commit(partial(dispatch, job.pk))
        return job

    def run_here(
        self, actor: Actor | None, lock: str, observer: Observer | None = None, **arguments: Any
    ) -> Json:
        """Wait for the lock, run the job in this process and return its result."""
        leases.release_abandoned()
        job = self._queued(actor, lock, arguments)
        try:
            while not job.is_finished:
                if claimed := leases.claim(job.pk):
                    _perform(claimed, observer)
                else:
                    time.sleep(POLL_SECONDS)
                    leases.release_abandoned()
                job.refresh_from_db()
        except KeyboardInterrupt:
            cancel(job)
            raise
        if job.state != Job.State.DONE:
            raise KramwebError(job.error or "The job was cancelled.")
        return dict(job.result)

    def _queued(self, actor: Actor | None, lock: str, arguments: Json) -> Job:
        """A job that is still waiting serves everyone who asks for the same thing."""
        identity = {
            "kind": self.name,
            "lock": lock,
            "owner_id": actor.user_id if actor else None,
            "client": actor.client if actor else "",
        }
        for job in Job.objects.filter(state=Job.State.QUEUED, **identity):
            if job.arguments == arguments:
                return job
        return Job.objects.create(arguments=arguments, **identity)


_kinds: dict[str, JobKind] = {}


def kind(name: str) -> Callable[[Callable[..., Json]], JobKind]:
    """Declare `function(run, **arguments) -> result` as a job. Both sides are JSON."""

    def register(function: Callable[..., Json]) -> JobKind:
        _kinds[name] = JobKind(name, function)
        return _kinds[name]

    return register


def execute(job_id: int) -> None:
    """Run a delivered job. A second delivery finds nothing to claim."""
    if job := leases.claim(job_id):
        _perform(job, None)


def _perform(job: Job, observer: Observer | None) -> None:
    outcome: Json
    try:
        with leases.renewed(job):
            result = _kinds[job.kind].function(Run(job, observer), **job.arguments)
        outcome = {"state": Job.State.DONE, "result": result}
    except LeaseLost:
        return
    except Cancelled:
        outcome = {"state": Job.State.CANCELLED}
    except KeyboardInterrupt:
        leases.held(job).update(state=Job.State.CANCELLED, finished_at=timezone.now())
        raise
    except KramwebError as error:
        outcome = {"state": Job.State.FAILED, "error": str(error)}
    except (OperationalError, InterfaceError) as error:
        logger.warning("The database failed during %s: %s", job, error)
        connection.close_if_unusable_or_obsolete()
        leases.release(job, f"the database failed ({error}).")
        return
    except OSError as error:
        outcome = {"state": Job.State.FAILED, "error": f"The job failed: {error}."}
    except Exception as error:
        logger.exception("%s failed", job)
        outcome = {"state": Job.State.FAILED, "error": f"The job failed unexpectedly: {error!r}."}
    leases.held(job).update(finished_at=timezone.now(), **outcome)
    waiting = Job.objects.filter(state=Job.State.QUEUED, lock=job.lock).order_by("pk").first()
    if waiting:
        dispatch(waiting.pk)


def dispatch(job_id: int) -> None:
    from kombu.exceptions import KombuError

    try:
        app = import_string(settings.JOBS_CELERY_APP)
        app.send_task("kramweb.core.tasks.run_job", [job_id], retry=False)
    except KombuError as error:
        logger.warning("Job %s waits for the broker to come back: %s", job_id, error)


def cancel(job: Job) -> None:
    """A waiting job ends at once; a running one at its next `Run.check`."""
    row = Job.objects.filter(pk=job.pk)
    row.filter(state=Job.State.QUEUED).update(state=Job.State.CANCELLED, finished_at=timezone.now())
    row.filter(state=Job.State.RUNNING).update(cancel_requested=True)


def sweep() -> None:
    """Requeue the jobs of dead processes, resend those that wait, and forget old ones."""
    leases.release_abandoned()
    busy = Job.objects.filter(state=Job.State.RUNNING).values("lock")
    waiting = Job.objects.filter(state=Job.State.QUEUED).exclude(lock__in=busy)
    for job_id in waiting.order_by("pk").values_list("pk", flat=True):
        dispatch(job_id)
    old = Job.objects.filter(finished_at__lt=timezone.now() - HISTORY)
    if old.exists():
        old.delete()
