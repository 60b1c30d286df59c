"""What the watcher does with a change: an import at once, at a cost that does not grow."""

from threading import Event
from types import SimpleNamespace

import pytest
from django.db import InterfaceError

from core_app import jobs
from core_app.models import Job
from sessions_app.ingest import growing as growing_module
from sessions_app.ingest import sync, watch
from sessions_app.ingest.growing import GrowingLogs
from sessions_app.ingest.sync import sync_changes, sync_lock, sync_paths
from sessions_app.models import Session
from sessions_app.rules.packing import positions
from sessions_app.storage.archive import iter_original
from tests.logs import LOGS, ClaudeLog


class Watched:
    def __init__(self, actor, home, log):
        self.actor, self.log, self.growing = actor, log, GrowingLogs()
        self.path = log.write(home)
        sync_paths(actor)

    def says(self, text):
        self.log.records.clear()
        with self.path.open("ab") as file:
            file.write(self.log.reply(text).encode())
        self.is_noticed()

    def is_noticed(self):
        sync_changes(self.actor, [self.path], self.growing)

    def edit(self, old, new):
        self.path.write_bytes(self.path.read_bytes().replace(old, new, 1))

    @property
    def is_archived(self):
        return b"".join(iter_original(Session.objects.get())) == self.path.read_bytes()


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(growing_module, "time", clock)
    return clock


@pytest.fixture
def long_log(actor, home, clock, monkeypatch):
    monkeypatch.setattr(growing_module, "CHECKED_BYTES", 2_000)
    watched = Watched(actor, home, ClaudeLog().turns(20))
    watched.says("The first, which has the log checked whole.")
    return watched


@pytest.mark.parametrize("agent", LOGS)
def test_a_message_takes_few_queries_and_no_broker(
    actor, home, agent, django_assert_max_num_queries, monkeypatch
):
    monkeypatch.setattr(jobs, "REPORT_SECONDS", float("inf"))  # a slow run would store progress
    watched = Watched(actor, home, LOGS[agent]().turns(3))
    watched.says("One.")
    with django_assert_max_num_queries(70):
        watched.says("Two.")
    assert watched.is_archived
    assert not Job.objects.unfinished().exists()


def test_messages_do_not_fill_the_table_of_jobs(actor, home):
    watched = Watched(actor, home, ClaudeLog().turns(1))
    watched.says("One.")
    before = set(Job.objects.values_list("pk", flat=True))
    watched.says("Two.")
    watched.says("Three.")
    after = set(Job.objects.values_list("pk", flat=True))
    assert len(after) == len(before)
    assert max(after) > max(before)  # which tells the pages of the change


def test_the_watcher_outlives_a_lost_connection(actor, monkeypatch):
    stop, failures = Event(), [InterfaceError("the connection is closed")]

    def start_sync(actor):
        if failures:
            raise failures.pop()
        stop.set()

    monkeypatch.setattr(watch, "start_sync", start_sync)
    monkeypatch.setattr(watch, "NEW_FOLDER_SECONDS", 0)
    monkeypatch.setattr(watch, "connection", SimpleNamespace(close=lambda: None))
    watch.watch(stop)
    assert stop.is_set()


def test_a_change_waits_for_the_end_of_another_sync(actor, home, monkeypatch):
    watched = Watched(actor, home, ClaudeLog().turns(1))
    other = Job.objects.create(kind="sync", lock=sync_lock(actor.user_id), state="running")
    waiting = SimpleNamespace(monotonic=lambda: 0, sleep=lambda _: other.delete())
    monkeypatch.setattr(sync, "time", waiting)
    watched.says("Meanwhile.")
    assert other.pk is None
    assert watched.is_archived
    assert not Job.objects.unfinished().exists()


def test_changes_behind_a_long_import_become_one_full_sync(actor, home, run_jobs, monkeypatch):
    monkeypatch.setattr(sync, "LONGEST_WAIT_SECONDS", 0)
    watched = Watched(actor, home, ClaudeLog().turns(1))
    lock = sync_lock(actor.user_id)
    other = Job.objects.create(owner_id=actor.user_id, kind="sync", lock=lock, state="running")
    for number in range(4):
        watched.says(f"Message {number}.")
    assert not watched.is_archived
    assert Job.objects.filter(state="queued").count() == 2
    other.delete()
    run_jobs()
    assert watched.is_archived


def test_a_sync_that_was_killed_is_done_by_the_worker(actor, home, run_jobs, monkeypatch):
    watched = Watched(actor, home, ClaudeLog().turns(1))
    with monkeypatch.context() as patch:
        patch.setattr(jobs, "_perform", lambda run: None)
        watched.says("Not stored yet.")
    assert Job.objects.filter(state="running").update(lease_expires_at=None) == 1
    jobs.sweep()
    run_jobs()
    assert watched.is_archived


def test_only_the_end_of_a_long_log_is_checked(long_log, monkeypatch):
    sizes, blocks = [], positions.file_blocks
    monkeypatch.setattr(
        positions,
        "file_blocks",
        lambda path, at, size: sizes.append(size) or blocks(path, at, size),
    )
    long_log.says("More.")
    assert 0 < sum(sizes) < long_log.path.stat().st_size / 10
    assert long_log.is_archived


@pytest.mark.parametrize("new", [b"Request two.", b"Req 2."])
def test_an_edit_that_moves_the_end_shows_at_once(long_log, new):
    long_log.edit(b"Request 2.", new)
    long_log.says("More.")
    assert long_log.is_archived


def test_an_edit_in_place_shows_at_once_if_nothing_was_added(long_log):
    long_log.says("More.")
    long_log.edit(b"Request 2.", b"Rewrite 2.")
    long_log.is_noticed()
    assert long_log.is_archived


@pytest.mark.parametrize("checker", ["watcher", "next message", "any other sync"])
def test_an_edit_in_place_behind_a_new_line_is_found(long_log, actor, clock, checker):
    long_log.edit(b"Request 2.", b"Rewrite 2.")
    long_log.says("More.")
    assert long_log.growing.take_due() == []
    clock.now += 1
    if checker == "watcher":
        assert long_log.growing.take_due() == [long_log.path]
        long_log.is_noticed()
    elif checker == "next message":
        long_log.says("And more.")
    else:
        sync_paths(actor)
    assert long_log.is_archived


def test_a_whole_check_that_finds_nothing_changes_nothing(long_log, actor):
    long_log.says("More.")
    revision = Session.objects.get().revision
    assert sync_paths(actor)["imported"] == 0
    assert Session.objects.get().revision == revision
