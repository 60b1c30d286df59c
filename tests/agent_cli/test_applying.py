"""Compact on a page and `compact --apply`, as the real Claude Code takes them."""

import pytest
from playwright.sync_api import expect

from tests.agent_cli.test_connected_claude import (
    DONE,
    HEADING,
    RULE,
    earlier_session,
    shell,
    stored,
    texts,
)
from tests.product import assert_accessible, wait_for
from tests.provider import Reply

pytestmark = pytest.mark.agent_cli
expect.set_options(timeout=60_000)

COMPACTIONS = "SELECT strategy, state, is_in_agent FROM sessions_app_compaction ORDER BY id"


@pytest.fixture
def provider(strict_provider):
    strict_provider.default = DONE
    return strict_provider


@pytest.fixture
def claude(connected_claude):
    return connected_claude


def next_request(claude, terminal, prompt):
    terminal.enter(prompt)
    return wait_for(lambda: [r for r in claude.provider.requests if prompt in r.text])[-1]


def test_a_click_on_compact_shrinks_the_running_agents_next_request(claude, product, page):
    log = earlier_session(claude)
    product.json("sync")
    [session] = product.json("sessions")
    with product.serving(), claude.terminal(f"--resume {log.session_id}") as terminal:
        full = next_request(claude, terminal, "First question")
        terminal.wait_for("Done.")
        terminal.type("Half of a")
        page.goto(f"{product.url}/sessions/{session['id']}/")
        page.get_by_role("button", name="Compact", exact=True).dblclick()
        expect(page.locator(".compact-button")).to_contain_text("Compacted:")
        assert_accessible(page)
        [(after,)] = stored(product, "SELECT tokens_after FROM sessions_app_compaction")
        assert 0 <= product.json("context", session["id"])["held"] - after < 1000

        small = next_request(claude, terminal, " second question")
        assert len(str(small.body["messages"])) < len(str(full.body["messages"])) / 4
        assert "Half of a second question" in small.text
        assert RULE in small.text
        assert stored(product, COMPACTIONS) == [("digest", "applied", True)]

        wait_for(lambda: "Done." in claude.log.read_text().partition("second question")[2])
        page.locator("#history").get_by_role("button", name="Undo").click()
        expect(page.get_by_text("This is a copy with the full context")).to_be_visible()
        command = page.locator("#resume-command").inner_text()
        page.goto("about:blank")
    [copied] = claude.run("In the copy", options=command.partition("claude ")[2])
    assert ("output-1 " * 2000 in copied.text, "second question" in copied.text) == (True, True)
    assert stored(product, COMPACTIONS) == [("digest", "applied", True)]
    copy = product.json("sessions")[0] if product.json("sync") else None
    for each, saves in ((session, True), (copy, False)):
        totals = product.json("ledger", "--session", each["id"])["totals"]
        assert bool(totals["by_source"]["kramweb"]["avoided_tokens"]) == saves


def test_it_waits_for_the_session_to_be_opened_and_for_a_turn_to_end(claude, product):
    log = earlier_session(claude)
    product.json("sync")
    pruned = product.json("compact", log.session_id, "--apply", "--strategy", "prune")
    assert "when you next open" in pruned["message"]
    with claude.terminal(f"--resume {log.session_id}") as terminal:
        wait_for(lambda: stored(product, COMPACTIONS) == [("prune", "applied", True)])
        claude.provider.script(shell("until [ -e go ]; do sleep 0.1; done; echo arrived-since"))
        request = next_request(claude, terminal, "Take your time")
        assert request.text.count("old tool output cleared") == pruned["replaced"]

        states = "SELECT reported FROM sessions_app_session"
        wait_for(lambda: stored(product, states) == [("turn",)])
        digest = product.json("compact", log.session_id, "--apply", "--focus", "step7")
        assert "in the middle of a turn" in digest["message"]
        (claude.folder / "go").touch()
        wait_for(lambda: stored(product, COMPACTIONS)[1] == ("digest", "applied", True))
        sent = "\n".join(texts(next_request(claude, terminal, "And after that")))
        assert digest["summary"] in sent
        assert "\narrived-since" in sent


def test_a_headless_run_takes_it_after_its_turn(claude, product):
    log = earlier_session(claude)
    product.json("sync")
    product.json("compact", log.session_id, "--apply")

    def once_ordered(_):
        # The prompt went through the agent's queue too.
        wait_for(lambda: claude.log.read_text().count('"operation":"enqueue"') > 1)
        return shell("true")

    claude.run("A prompt comes first.", once_ordered, Reply(text="The turn's answer."))
    [request] = claude.run("Go on.")
    assert HEADING in request.text
    assert "A prompt comes first." in request.text


def test_it_is_still_taken_after_the_extension_has_reloaded(claude, product):
    log, debug = earlier_session(claude), claude.folder / "debug.log"
    with claude.terminal(f"-c --debug-file {debug}"):
        wait_for(lambda: stored(product, "SELECT 1 FROM live_app_connection"))
        claude.connect("--hints")
        wait_for(lambda: "kramweb@skills-dir reloaded" in debug.read_text())
        product.json("compact", log.session_id, "--apply")
        wait_for(lambda: stored(product, COMPACTIONS) == [("digest", "applied", True)])
