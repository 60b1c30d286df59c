import json
import re

import pytest
from django.contrib.auth.models import User

from sessions_app.ingest.sync import sync_paths
from sessions_app.models import Session
from sessions_app.rules.transcript import TokenUsage, ToolCall
from tests.logs import ClaudeLog
from tests.sessions.storage.test_status import ASK, MAKE, ago

KEY = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"


def log(title, **age):
    return ClaudeLog(at=ago(**age)).user(title)


def titles(client):
    return [row.session.title for row in client.get("/").context["board"].rows]


def test_the_longest_wait_leads_and_no_session_is_listed_twice(client, actor, home):
    log("Working", seconds=10).write(home)
    log("Finished", minutes=3).turns(1).compacted("So far.").reply("Done.").write(home)
    log("Asked just now", minutes=1).reply("Push it?").write(home)
    log("Asked long ago", hours=5).reply(calls=[ASK], usage=TokenUsage(190_000)).write(home)
    log("Asked last week", days=7).reply(calls=[ASK]).write(home)
    sync_paths(actor)
    assert titles(client) == ["Asked long ago", "Asked just now", "Finished", "Working"]
    page = client.get("/")
    assert (page.context["candidates"], page.context["compactions"]) == ([], [])
    assert len(client.get("/now/").json()["needing"]) == 2


def test_a_dismissed_row_returns_only_with_something_new(client, actor, home):
    asking = log("Deploy", minutes=5).reply("Push it?")
    asking.write(home)
    sync_paths(actor)
    url = f"{Session.objects.get().get_absolute_url()}dismiss/"
    seen = {"since": re.search(r'"since": "(.*?)"', client.get("/").text)[1]}
    assert client.post(url, {"since": "never"}).status_code == 400
    client.post(url, seen)
    assert titles(client) == []
    asking.user("Yes").reply("To which remote?").write(home)
    sync_paths(actor)
    client.post(url, seen)  # from a tab that is behind
    assert titles(client) == ["Deploy"]


def test_a_dismissed_session_shows_again_when_it_goes_on_working(client, actor, home):
    waiting = log("Build", minutes=5).reply(calls=[MAKE])
    waiting.write(home)
    sync_paths(actor)
    session = Session.objects.get()
    client.post(f"{session.get_absolute_url()}dismiss/", {"since": session.state.since.isoformat()})
    assert titles(client) == []
    waiting.result("make", "ok").write(home)
    sync_paths(actor)
    assert titles(client) == ["Build"]


def test_another_persons_wait_is_not_mine(client, actor, home):
    log("Deploy", minutes=5).reply("Push it?").write(home)
    sync_paths(actor)
    Session.objects.update(owner=User.objects.create(username="other"))
    assert client.get("/now/").json()["needing"] == []
    url = f"{Session.objects.get().get_absolute_url()}dismiss/"
    assert client.post(url, {"since": ago().isoformat()}).status_code == 403


def test_a_notification_has_no_piece_of_a_key(client, actor, home):
    for padding in (0, 208):  # the second is cut within the key
        command = f"{'x' * padding} -H token={KEY}"
        call = ToolCall("c", "Bash", {"command": command})
        log(f"Use {KEY}", minutes=5).reply(calls=[call]).write(home)
    sync_paths(actor)
    for session in Session.objects.all():
        told = client.get(f"{session.get_absolute_url()}notification/")
        assert told.json()["title"].startswith("May need approval: Use ")
        assert told.json()["body"].startswith("Bash: ")
        assert KEY[4:10] not in told.text


def test_a_notification_masks_a_password_that_an_output_named(client, actor, home):
    asking = log("Deploy", minutes=5).shell("cat .env", "DB_PASSWORD=Tr0ub4dor-and-3")
    asking.reply("Shall I log in with Tr0ub4dor-and-3?").write(home)
    sync_paths(actor)
    told = client.get(f"{Session.objects.get().get_absolute_url()}notification/")
    assert told.json()["body"] == "Shall I log in with [masked]?"


def test_deleting_a_session_erases_its_question(client, actor, home):
    log("Deploy", minutes=5).reply(calls=[ASK]).write(home)
    sync_paths(actor)
    client.post(f"{Session.objects.get().get_absolute_url()}delete/")
    assert bytes(Session.objects.get().packed_ending) == b""


def test_with_only_old_sessions_it_shows_the_latest_and_the_way_to_them(client, actor, home):
    log("Heavy", days=30).reply("Done.", usage=TokenUsage(190_000)).write(home)
    log("Light", days=40).reply("Push it?").write(home)
    sync_paths(actor)
    page = client.get("/")
    assert [row.session.title for row in page.context["earlier"]] == ["Heavy", "Light"]
    assert (page.context["candidates"], "is-urgent" in page.text) == ([], False)
    assert "2 sessions" in client.get("/now/projects/").text
    assert len(re.findall(r', 1 session"', client.get("/report/calendar/").text)) == 2
    assert 'href="/settings/agents/"' in client.get("/ledger/panels/week/").text


@pytest.mark.parametrize(
    "document",
    [
        [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "How can I help?"}],
        [{"role": "assistant", "content": "Hello."}, {"role": "user", "content": "Go on"}],
        {
            "schema_version": "ATIF-v1.2",
            "session_id": "run",
            "agent": {"name": "solver"},
            "steps": [
                {"step_id": 1, "source": "user", "message": "Solve it"},
                {
                    "step_id": 2,
                    "source": "agent",
                    "tool_calls": [{"tool_call_id": "1", "function_name": "finish"}],
                },
            ],
        },
    ],
)
def test_a_run_that_was_saved_to_a_new_file_neither_waits_nor_works(client, actor, home, document):
    path = home / "run.json"
    path.write_text(json.dumps(document))
    sync_paths(actor, [path])
    assert Session.objects.get().state.reason == "closed"
    assert titles(client) == []
