"""Whatever is wrong with kramweb, the real Claude Code does as it would alone, and says why."""

import json
import shlex
import sqlite3
import sys
from contextlib import closing

import pytest

from live_app.extensions.writing import companion_command
from tests.agent_cli.test_connected_claude import (
    DONE,
    SUMMARY,
    bulk,
    configure,
    earlier_session,
    stored,
)
from tests.product import wait_for
from tests.provider import Reply

pytestmark = pytest.mark.agent_cli

OWN_WORDS = "The agent's own words."
TOO_LONG = Reply(status=400, error="prompt is too long: 250000 tokens > 200000 maximum")

# Stands in for a kramweb that has gone wrong: it answers each kind of event as it is told to.
WRONG = """
import json, sys
answers = json.loads(sys.argv[1])
print(json.dumps({"notice": {"type": "Standing", "ask_from": 1}}), flush=True)
for request in map(json.loads, sys.stdin):
    answer = answers.get(request["event"]["type"], {"type": "Done"})
    if request["event"].get("is_trial"):
        answer = answers.get("Trial", answer)
    if answer == "crash":
        print(request["event"]["type"], file=open("crashes", "a"), flush=True)
        sys.exit("It crashed.")
    print(json.dumps({"id": request["id"], "answer": answer}), flush=True)
"""


@pytest.fixture
def provider(strict_provider):
    return strict_provider


@pytest.fixture
def claude(connected_claude):
    earlier_session(connected_claude)
    return connected_claude


def go_wrong(claude, *flags, **answers):
    claude.connect(command=[sys.executable, "-c", WRONG, json.dumps(answers), *flags])


def add_extension(claude, name, code):
    for path, text in {
        ".claude-plugin/plugin.json": json.dumps({"name": name}),
        "hooks/hooks.json": '{"modules": ["./register.js"]}',
        "hooks/register.js": f"export const register = (on) => {{ {code} }}",
    }.items():
        claude.agents.write(f".claude/skills/{name}/{path}", text)


def assert_compacts_itself(claude, cause):
    [request] = claude.run("/compact the rates", SUMMARY)
    assert "the rates" in request.text
    [line] = claude.told
    assert line.startswith("kramweb left this compaction to the agent.")
    assert cause in line
    log = claude.log.read_text()
    assert OWN_WORDS in log
    assert "pluginRow" not in log


def test_missing(claude):
    claude.connect(command=[str(claude.folder / "gone" / "python")])
    with claude.terminal("-c") as terminal:
        claude.provider.script(SUMMARY, DONE)
        terminal.enter("/compact")
        terminal.wait_for("Compacted")
        terminal.enter("Go on.")
        terminal.wait_for("Done.")
        assert terminal.screen.count("It could not be started") == 1
        assert "kramweb: left this compaction" in terminal.screen
    assert OWN_WORDS in claude.provider.requests[-1].text


@pytest.mark.long
def test_locked_and_so_slow(claude):
    with closing(sqlite3.connect(claude.product.store / "kramweb.sqlite3")) as store:
        store.execute("BEGIN IMMEDIATE")
        assert_compacts_itself(claude, "no answer in 20 seconds")


def test_out_of_disk(claude):
    claude.product.json("sync")  # which also makes the store's small files
    command = shlex.join(companion_command(claude.product.store))
    claude.connect(command=["sh", "-c", f"ulimit -f 0; exec {command}"])
    assert_compacts_itself(claude, "The database failed")


def test_a_newer_store(claude):
    with closing(sqlite3.connect(claude.product.store / "kramweb.sqlite3")) as store, store:
        store.execute(
            "INSERT INTO django_migrations VALUES (999, 'core', '9999_next', '2030-01-01')"
        )
    assert_compacts_itself(claude, "A newer kramweb wrote this store")


def test_an_answer_with_an_unpaired_call(claude):
    message = {"role": "user", "text": "A digest.", "calls": []}
    call = message | {"role": "assistant", "calls": [{"id": "a", "name": "Bash", "arguments": {}}]}
    go_wrong(claude, Compact={"type": "Offer", "mark": {}, "messages": [message, call]})
    assert_compacts_itself(claude, "Its answer made no sense.")


def test_an_excluded_project(claude):
    configure(
        claude.product, f"exclude = [{json.dumps(str(claude.folder))}]\n[auto]\nenabled = true\n"
    )
    assert_compacts_itself(claude, "The settings exclude this project.")
    [request] = claude.run("Go on.", DONE, options="")
    assert "kramweb_history" not in json.dumps(request.body)
    for table in ("sessions_app_session", "live_app_connection"):
        assert stored(claude.product, f"SELECT * FROM {table}") == []


def test_a_deleted_session(claude):
    claude.product.json("sync")
    with closing(sqlite3.connect(claude.product.store / "kramweb.sqlite3")) as store, store:
        store.execute(
            "UPDATE sessions_app_session SET deleted_at = started_at, deletion = 'chosen'"
        )
    assert_compacts_itself(claude, "This session was deleted")


@pytest.mark.parametrize(
    ("info", "cause"),
    [('transcriptPath: ""', "keeps no log"), ('dataRules: ["zdr"]', "Your organization has rules")],
)
def test_a_session_that_is_not_to_be_kept(claude, info, cause):
    hook = f"async ($, e, next) => ({{ value: {{ ...(await next(e)).value, {info} }} }})"
    add_extension(claude, "rules", f'on("session.info", {hook})')
    assert_compacts_itself(claude, cause)
    assert stored(claude.product, "SELECT * FROM sessions_app_session") == []


def test_under_managed_settings_no_compaction_is_started(claude):
    managed = "-c --managed-settings " + shlex.quote('{"disableSideloadFlags": true}')
    claude.product.json("sync")
    [session] = claude.product.json("sessions")
    claude.product.json("compact", session["id"], "--apply")

    def once_ordered(_):
        ordered = "SELECT 1 FROM sessions_app_compaction WHERE details LIKE '%ordered_at%'"
        wait_for(lambda: stored(claude.product, ordered))
        return bulk(1)

    assert len(claude.run("Go on.", once_ordered, DONE, options=managed)) == 2
    claude.run("/compact", SUMMARY, options=managed)
    assert ["your organization's settings" in line for line in claude.told] == [True]


def test_a_crash_with_the_threshold_lowered_puts_it_back(claude):
    go_wrong(claude, Due={"type": "Order", "reason": "size"}, Compact="crash")
    look = Reply(text="", tool_call=("Bash", {"command": "env | grep -i compact; echo looked"}))
    requests = claude.run(
        "Go on.", look, DONE, CLAUDE_AUTOCOMPACT_PCT_OVERRIDE="1.000"
    )  # left over
    assert len(requests) == 2  # and so none for a summary
    assert "Request 1." in requests[-1].text
    assert "PCT_OVERRIDE" not in requests[-1].text
    assert ["It crashed." in line for line in claude.told] == [True]


def test_an_overflow_is_never_put_off(claude):
    go_wrong(claude, Due={"type": "Order", "reason": "size"}, Compact="crash")
    *_, request = claude.run("Go on.", TOO_LONG, SUMMARY, DONE)
    assert OWN_WORDS in request.text


def test_an_overflow_with_the_threshold_still_lowered_is_not_put_off(claude):
    # An extension ahead of ours skips the compaction that the lowered threshold starts.
    hook = '($, e, next) => (seen++ ? next(e) : { skip: "Later." })'
    add_extension(claude, "first", f'let seen = 0; on("session.compact", {hook})')
    digest = {"role": "user", "text": "A digest.", "calls": []}
    offer = {"type": "Offer", "mark": {}, "messages": [digest]}
    go_wrong(claude, Due={"type": "Order", "reason": "size"}, Trial=offer, Compact="crash")
    *_, request = claude.run("Go on.", TOO_LONG, SUMMARY, DONE)
    assert OWN_WORDS in request.text


def test_with_the_tool_denied_nothing_is_swapped_and_the_digest_names_a_command(claude):
    claude.connect("--swap-output")
    denied = "-c --disallowedTools mcp__kramweb"
    *_, request = claude.run("Go on.", bulk(1), DONE, options=denied)
    assert "101700" in request.text
    claude.run("/compact", options=denied)
    [request] = claude.run("Go on.", DONE, options=denied)
    assert "run: kramweb artifact read ID" in request.text


def test_after_a_failed_swap_the_next_calls_do_not_wait_for_one(claude):
    go_wrong(claude, "--swap-output", ToolFinished="crash")
    *_, request = claude.run("Go on.", bulk(1), bulk(2), bulk(3), DONE)
    assert "301700" in request.text
    assert (claude.folder / "crashes").read_text() == "ToolFinished\n"
