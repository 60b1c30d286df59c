import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from django.contrib.auth.models import User
from django.core.files.uploadedfile import SimpleUploadedFile

from core_app.home import home as data_folder
from sessions_app.models import Compaction, MessageRow, Session
from sessions_app.rules.transcript import Billed, Message, Role, TokenUsage
from sessions_app.storage import history
from sessions_app.storage.removal import delete_session
from sessions_app.storage.writer import record_events
from tests.logs import ClaudeLog, CodexLog
from tests.sessions.ingest.families import ClaudeSubagent, codex_subagent
from tests.team.laptop import laptop  # noqa: F401


def titles():
    return sorted(Session.objects.filter(deleted_at=None).values_list("title", flat=True))


def context(session):
    session.refresh_from_db()
    return [message.text for message in history.current_context(session)], session.context_used


@pytest.fixture
def session(kramweb, home):
    log = ClaudeLog(cwd=str(home)).turns(2).compacted("The agent's own.")
    log.turns(20, output_characters=8_000).write(home)
    kramweb.json("sync")
    return Session.objects.get()


@pytest.mark.parametrize(
    "options", [("--keep", 0), ("--keep", 3000), ("--strategy", "prune", "--keep", 0)]
)
def test_compact_delete_restore_gives_the_whole_context(kramweb, client, session, options):
    whole = context(session)
    compaction = kramweb.json("compact", session.uid, *options)
    child = kramweb.json("sync", kramweb.json("resume", session.uid)["path"])["sessions"][0]
    now = datetime.now(UTC) + timedelta(seconds=5)
    bill = Billed(key="new", usage=TokenUsage(cache_write=12_000), model=session.model, at=now)
    events = [Message(key="on", role=Role.USER, text="Go on.", at=now), bill]
    record_events(Session.objects.get(uid=child), events)
    totals = kramweb.json("ledger")["totals"]
    assert totals["by_source"]["kramweb"]["avoided_tokens"] > 0

    delete_session(session)
    kramweb.json("sync", "--restore")
    assert context(session) == whole
    assert kramweb.json("ledger")["totals"] == totals
    assert kramweb.json("doctor")["sound"]
    assert "Its text was erased" in client.get(f"/compactions/{compaction['id']}/").text


def test_a_blank_compaction_is_seen_and_mended(kramweb, session):
    whole = context(session)
    first = kramweb.json("compact", session.uid, "--keep", 20_000)
    kramweb.json("compact", session.uid, "--keep", 0, "--budget", 500)
    Compaction.objects.filter(uid=first["id"]).update(summary="", replacements={})
    assert "compactions: FAULTY" in kramweb("doctor").stdout
    kramweb.json("gc")
    assert context(session) == whole
    assert kramweb.json("doctor")["sound"]


def test_later_subagents_stay_out_and_come_back_with_their_parent(kramweb, home):
    parent = CodexLog().user("Parent")
    path = parent.write(home)
    codex_subagent(parent).user("Deleted by itself").write(home)
    kramweb.json("sync")
    for title in ("Deleted by itself", "Parent"):
        delete_session(Session.objects.get(title=title))
    child = codex_subagent(parent).user("Child")
    kramweb.json("sync", codex_subagent(child).user("Read before its parent").write(home))
    child.write(home)
    kramweb.json("sync")
    codex_subagent(child).user("Read after it").write(home)
    kramweb.json("sync")
    assert (titles(), MessageRow.objects.count()) == ([], 0)

    kramweb.json("sync", "--restore", path)
    assert titles() == ["Child", "Parent", "Read after it", "Read before its parent"]
    assert Session.objects.get(title="Parent").subagent_count == 1


@pytest.mark.parametrize("by_command", [True, False])
def test_a_deleted_upload_comes_back_the_first_time(kramweb, client, run_jobs, home, by_command):
    path = ClaudeLog().user("Uploaded").write(home / "elsewhere")

    def upload(**form):
        file = SimpleUploadedFile(path.name, path.read_bytes())
        result = client.post("/import/", {"files": file, **form}).url
        run_jobs()
        return client.get(result).text

    upload()
    delete_session(Session.objects.get())
    assert 'name="restore"' in upload()
    assert (titles(), list((data_folder() / "uploads").iterdir())) == ([], [])
    if by_command:
        assert kramweb.json("sync", "--restore", path)["failed"] == []
    else:
        assert "Imported 1 file" in upload(restore="1")
    assert titles() == ["Uploaded"]


def test_settings_import_a_deleted_session_again(kramweb, client, run_jobs, home):
    parent = ClaudeLog().user("Parent")
    parent.write(home)
    ClaudeSubagent(parent).user("Subagent").write(home)
    kramweb.json("sync")
    delete_session(Session.objects.get(title="Parent"))
    [deleted] = client.get("/settings/").context["deleted"]
    client.post(f"/settings/deleted/{deleted.uid}/restore/")
    run_jobs()
    assert titles() == ["Parent", "Subagent"]


def test_a_pushed_session_comes_back_for_its_owner_alone(laptop, client, home, settings):  # noqa: F811
    ClaudeLog().user("Pushed").write(home)
    laptop.push()
    session = laptop.arrived().get()
    delete_session(session)
    settings.REQUIRE_LOGIN = True
    for user, count in ((User.objects.create(username="other"), 0), (laptop.owner, 1)):
        client.force_login(user)
        client.post(f"/settings/deleted/{session.uid}/restore/")
        laptop.push()
        assert laptop.arrived().count() == count


@pytest.mark.long
def test_an_upgrade_mends_a_blank_compaction(product):
    log = ClaudeLog().turns(20, output_characters=8_000)
    [uid] = product.json("sync", log.write(product.home))["sessions"]
    whole = product.json("context", uid)
    product.json("compact", uid, "--keep", 0)
    assert product.popen("manage", "migrate", "sessions", "zero").wait() == 0  # so one is waiting
    with closing(sqlite3.connect(product.store / "kramweb.sqlite3")) as database, database:
        database.execute("UPDATE sessions_app_compaction SET summary = '', replacements = '{}'")
    assert product.json("context", uid)["used"] == whole["used"]
    assert product.json("doctor")["sound"]
