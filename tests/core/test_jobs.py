import socket
from datetime import timedelta

import pytest
from django.db import OperationalError
from django.utils import timezone

from kramweb.core import jobs, leases
from kramweb.core.errors import KramwebError
from kramweb.core.models import Job

calls = []


@jobs.kind("test-echo")
def echo(run, word=""):
    calls.append(word)
    run.report({"word": word})
    run.check()
    return {"word": word}


@jobs.kind("test-failing")
def failing(run, how):
    raise {"clear": KramwebError("No such thing."), "bug": KeyError("x")}.get(
        how, OperationalError("the server went away")
    )


@pytest.fixture(autouse=True)
def no_calls_yet():
    calls.clear()


def fresh(job):
    job.refresh_from_db()
    return job


def test_a_job_delivered_twice_runs_once(actor):
    job = echo.enqueue(actor, "a", word="hello")
    jobs.execute(job.pk)
    jobs.execute(job.pk)
    assert calls == ["hello"]
    assert (fresh(job).state, job.result, job.progress) == ("done", *[{"word": "hello"}] * 2)


def test_a_waiting_job_serves_the_same_request_again(actor):
    first = echo.enqueue(actor, "a", word="one")
    assert echo.enqueue(actor, "a", word="one") == first
    assert echo.enqueue(actor, "a", word="two") != first


def test_jobs_with_one_lock_never_overlap(actor):
    first, second = (echo.enqueue(actor, "a", word=word) for word in ("one", "two"))
    assert leases.claim(first.pk)
    assert leases.claim(second.pk) is None
    assert leases.claim(echo.enqueue(actor, "b").pk)


@pytest.mark.parametrize(
    "abandonment",
    [
        {"lease_expires_at": timezone.now() - timedelta(seconds=1)},
        {"holder": f"{socket.gethostname()} 1 1.0 another-process-had-this-id"},
    ],
)
def test_the_sweep_requeues_an_abandoned_job(actor, abandonment):
    job = leases.claim(echo.enqueue(actor, "a").pk)
    jobs.sweep()
    assert fresh(job).state == "running"
    Job.objects.update(**abandonment)
    jobs.sweep()
    assert fresh(job).state == "queued"


def test_a_job_that_keeps_dying_is_given_up(actor):
    job = echo.enqueue(actor, "a")
    while claimed := leases.claim(job.pk):
        leases.release(claimed, "it died.")
    assert (fresh(job).state, job.error) == ("failed", "Gave up after 8 attempts: it died.")


def test_a_process_that_lost_its_lease_must_stop(actor):
    job = leases.claim(echo.enqueue(actor, "a").pk)
    leases.release(job, "it was slow.")
    assert leases.claim(job.pk)
    with pytest.raises(jobs.LeaseLost):
        jobs.Run(job).check()


def test_a_command_takes_over_the_lock_of_a_dead_process(actor):
    leases.claim(echo.enqueue(actor, "a", word="again").pk)
    Job.objects.update(lease_expires_at=timezone.now())
    assert echo.run_here(actor, "a", word="again") == {"word": "again"}
    assert not Job.objects.unfinished().exists()


def test_cancelling(actor):
    waiting, running = echo.enqueue(actor, "a"), leases.claim(echo.enqueue(actor, "b").pk)
    jobs.cancel(waiting)
    jobs.cancel(running)
    jobs.execute(waiting.pk)
    assert (fresh(waiting).state, calls) == ("cancelled", [])
    with pytest.raises(KramwebError, match="cancelled"):
        jobs.Run(running).check()


@pytest.mark.parametrize(("how", "told"), [("clear", "^No such thing.$"), ("bug", "KeyError")])
def test_a_failure_names_its_cause(actor, how, told):
    with pytest.raises(KramwebError, match=told):
        failing.run_here(actor, "a", how=how)


@pytest.mark.django_db(transaction=True)
def test_a_database_fault_puts_the_job_back(actor):
    job = failing.enqueue(actor, "a", how="database")
    jobs.execute(job.pk)
    assert (fresh(job).state, job.attempts) == ("queued", 1)
