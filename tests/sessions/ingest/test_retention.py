import os
from datetime import timedelta

import pytest
from django.utils import timezone

from core_app.config import config, update_config
from sessions_app.ingest import retention
from sessions_app.ingest.sync import sync_paths
from sessions_app.models import Session
from sessions_app.rules.formats import files
from sessions_app.storage.removal import delete_session
from tests.logs import ClaudeLog
from tests.sessions.ingest.families import ClaudeSubagent
from tests.team.laptop import laptop  # noqa: F401


def ago(days):
    return timezone.now() - timedelta(days)


def titles():
    return sorted(Session.objects.filter(deleted_at=None).values_list("title", flat=True))


def keep_for(days):
    update_config({"retention_days": days})
    retention.put_in_force(days)
    return retention.delete_expired()


@pytest.fixture
def sessions(actor, home):
    for age in (1, 10, 20, 40):
        ClaudeLog(at=ago(age)).user(f"{age:02} days").write(home)
    sync_paths(actor)


@pytest.fixture
def tidy_at(monkeypatch):
    start = timezone.now()

    def tidy(**offset):
        monkeypatch.setattr(timezone, "now", lambda: start + timedelta(**offset))
        return retention.delete_expired()

    return tidy


def test_setting_or_lowering_it_asks_first(sessions, client, run_jobs):
    def save(days, **more):
        response = client.post("/settings/", {"retention_days": days, **more})
        run_jobs()
        return response

    question = save(3)
    assert "Delete 3 of 4 sessions?" in question.text
    assert 'value="3"' in save(3, go_back="").text
    assert "Delete 1 of 4" in save(30, agreed=question.context["consequences"].seal).text
    assert (config().retention_days, len(titles())) == (None, 4)

    save(30, agreed=save(30).context["consequences"].seal)
    assert (config().retention_days, len(titles())) == (30, 3)
    assert save(60).status_code == 302
    assert "deletes <b>0 sessions</b> now" in save(59).text


def test_an_edit_by_hand_waits_for_a_yes(sessions, client, kramweb):
    keep_for(30)
    update_config({"retention_days": 3})
    assert retention.delete_expired() == 0
    for text in (client.get("/settings/").text, kramweb("gc").stderr):
        assert "would delete 2 sessions" in text
    assert "Delete 2 of 3" in client.post("/settings/", {"retention_days": 3}).text


def test_an_edit_that_deletes_nothing_now_applies(sessions, tidy_at):
    update_config({"retention_days": 41})
    assert [tidy_at(hours=hours) for hours in (0, 20, 40)] == [0, 0, 1]


def test_a_family_stays_while_one_of_it_is_starred_or_active(actor, home):
    for name, age in (("Starred", 40), ("Active", 1), ("Old", 40)):
        parent = ClaudeLog(at=ago(40)).user(f"{name} parent")
        parent.write(home)
        ClaudeSubagent(parent, at=ago(age)).user(name).write(home)
        ClaudeSubagent(parent, "b2", at=ago(40)).user(f"{name} sibling").write(home)
    sync_paths(actor)
    Session.objects.filter(title="Starred").update(is_starred=True)
    assert keep_for(30) == 3
    assert [title.split()[0] for title in titles()] == ["Active"] * 3 + ["Starred"] * 3


@pytest.mark.parametrize("chunk_bytes", [files.CHUNK_BYTES, 2000])
def test_an_expired_session_comes_back_when_it_is_used(kramweb, home, monkeypatch, chunk_bytes):
    monkeypatch.setattr(files, "CHUNK_BYTES", chunk_bytes)
    log = ClaudeLog(at=ago(40)).turns(3)
    path = log.write(home)
    ClaudeSubagent(log, at=ago(40)).user("Subagent").write(home)
    kramweb.json("sync")
    assert keep_for(30) == 2
    os.utime(path)
    kramweb.json("sync")
    assert titles() == []

    log.wait(days=39).turns(1).write(home)
    kramweb.json("sync")
    assert retention.delete_expired() == 0
    assert titles() == ["Request 1.", "Subagent"]
    assert Session.objects.get(relation="").message_count == 16
    assert kramweb.json("ledger")["totals"]["requests"] == 8
    assert kramweb.json("doctor")["sound"]

    delete_session(Session.objects.get(relation=""))
    log.turns(1).write(home)
    kramweb.json("sync")
    assert titles() == []


def test_a_restored_session_gets_a_whole_period(sessions, kramweb):
    keep_for(30)
    kramweb.json("sync", "--restore")
    assert (retention.delete_expired(), len(titles())) == (0, 4)


def test_a_clock_that_is_briefly_ahead_erases_nothing(sessions, tidy_at):
    keep_for(50)
    for day in (0, 3):
        assert [tidy_at(days=365 + day, hours=hours) for hours in (0, 1, 20)] == [0, 0, 0]
        assert tidy_at(days=day) == 0


def test_a_log_from_the_future_erases_nothing(sessions, actor, home):
    ClaudeLog(at=ago(-365)).user("Future").write(home)
    sync_paths(actor)
    assert keep_for(50) == 0


@pytest.mark.parametrize("then_days", [1, 7])
def test_a_laptop_that_slept_for_a_month_catches_up(sessions, tidy_at, then_days):
    keep_for(45)
    assert [tidy_at(days=30), tidy_at(days=30 + then_days)] == [0, 2]


def test_an_expired_session_comes_back_with_a_push(laptop, home):  # noqa: F811
    log = ClaudeLog(at=ago(40)).turns(1)
    laptop.push(log.write(home))
    assert keep_for(30) == 2
    laptop.push(log.wait(days=39).turns(1).write(home))
    assert laptop.arrived().get().request_count == 4
