"""kramweb's extension in the real Claude Code, against a provider that checks every request."""

import json
import re
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from sessions_app.ingest.sync import sync_paths
from sessions_app.models import MessageRow, Session
from sessions_app.rules.transcript import Kind, ToolCall
from sessions_app.storage import history
from tests.logs import PIXEL, ClaudeLog
from tests.product import wait_for
from tests.provider import Reply
from tests.strict_provider import blocks_of

pytestmark = pytest.mark.agent_cli

RULE = "Never push to the main branch."
HEADING = "kramweb compacted this conversation"
DONE = Reply(text="Done.")
SUMMARY = Reply(text="<summary>The agent's own words.</summary>")


@pytest.fixture
def provider(strict_provider):
    strict_provider.default = DONE
    return strict_provider


@pytest.fixture
def claude(connected_claude):
    return connected_claude


def shell(command):
    return Reply(text="", thinking="Next.", tool_call=("Bash", {"command": command}))


def bulk(number):
    """A call with about 6,000 tokens of output."""
    return shell(f"seq {number}00000 {number}03400")


def earlier_session(claude, turns=12, **ago):
    """A session for `-c` to go on with, which ended that long ago."""
    at = datetime.now(UTC) - timedelta(seconds=8 * turns + 10, **ago)
    log = ClaudeLog(cwd=str(claude.folder), at=at).user(RULE).reply("Agreed.")
    log.turns(turns, output_characters=20_000).write(claude.agents.home)
    return log


def configure(product, text):
    (product.store / "config.toml").write_text(text)


def stored(product, query):
    with closing(sqlite3.connect(product.store / "kramweb.sqlite3", timeout=60)) as store:
        return store.execute(query).fetchall()


def read_afresh(actor, path):
    """In a store that never saw the compaction."""
    [uid] = sync_paths(actor, [path])["sessions"]
    return Session.objects.get(uid=uid)


def texts(request):
    for message in request.body["messages"]:
        for block in blocks_of(message["content"]):
            inner = blocks_of(block.get("content", [])) if "tool_use_id" in block else [block]
            yield from (part.get("text", "") for part in inner)


def assert_context_was_sent(session, request):
    shown = history.current_context(session)[:-1]  # all but the reply
    sent = "\n".join(texts(request))
    assert [m.text for m in shown if m.kind is not Kind.INJECTED and m.text not in sent] == []
    blocks = (b for m in request.body["messages"] for b in blocks_of(m["content"]))
    assert [c.id for m in shown for c in m.calls] == [b["id"] for b in blocks if "input" in b]


def test_the_extension_is_valid_and_typed(claude):
    report = claude.agents.run(f"claude plugin validate {claude.extension}").stdout
    assert "Validation passed" in report
    assert "error TS" not in report
    source = claude.extension / "hooks" / "orders.ts"
    source.write_text(source.read_text().replace("e.agent_id", "e.no_such_field"))
    report = claude.agents.run(f"claude plugin validate {claude.extension}").stdout
    assert re.search(r"error TS.*no_such_field", report)


def test_compact_is_answered_in_place_and_is_one_record(claude, provider, actor):
    (claude.folder / "CLAUDE.md").write_text("Prices are in cents.")
    (claude.folder / "chart.png").write_bytes(PIXEL)
    look = Reply(text="", tool_call=("Read", {"file_path": str(claude.folder / "chart.png")}))
    work = (*map(bulk, range(1, 6)), look, shell("echo last-output"), DONE)
    claude.run(f"Add tax. {RULE}", *work, options="")

    provider.is_rate_limited = True
    assert claude.run("/compact the tax rates") == []
    assert [line.startswith(HEADING) for line in claude.told] == [True]
    provider.is_rate_limited = False
    [request] = claude.run("Go on.")
    sent = "\n".join(texts(request))
    for text in (HEADING, "focus on: the tax rates", "Prices are in cents.", "To see it, call"):
        assert sent.count(text) == 1, text
    assert RULE in sent
    assert "301700" not in sent
    assert provider.sizes[-1] < provider.sizes[-2] - 20_000

    session = read_afresh(actor, claude.log)
    [compaction] = session.compactions.all()
    assert (compaction.origin, compaction.state) == ("kramweb", "applied")
    assert (compaction.is_in_agent, compaction.answers_agent) == (True, True)
    assert compaction.agent_threshold > 100_000
    assert session.title == f"Add tax. {RULE}"
    assert (session.turn_count, session.tool_call_count) == (2, 7)
    assert_context_was_sent(session, request)

    [request] = claude.run("In a fork.", options="-c --fork-session")
    fork = read_afresh(actor, claude.log)
    assert fork != session
    assert (fork.compaction_count, HEADING in fork.title) == (0, False)
    assert_context_was_sent(fork, request)

    [request] = claude.run("/compact --own the rates", SUMMARY)
    assert "the rates" in request.text
    assert "--own" not in request.text
    assert provider.refusals == []


def test_a_headless_run_is_recorded_as_closed(claude):
    def once_connected(_):
        wait_for(lambda: stored(claude.product, "SELECT reported FROM sessions_app_session"))
        return DONE

    claude.run("Hello.", once_connected, options="")
    wait_for(lambda: stored(claude.product, "SELECT 1 FROM live_app_connection WHERE closed_at"))
    assert stored(claude.product, "SELECT reported FROM sessions_app_session") == [("closed",)]


def test_its_own_threshold_and_an_overflow_are_answered(claude, provider, actor):
    earlier_session(claude, turns=16)
    (claude.folder / "notes.txt").write_text("An attached note.")
    low = {"CLAUDE_CODE_AUTO_COMPACT_WINDOW": "120000"}
    claude.run("Once.")
    [request] = claude.run("Just typed, with @notes.txt", **low)
    assert [text.strip() for text in texts(request)].count("Just typed, with @notes.txt") == 1
    assert request.text.count("An attached note.") == 1
    assert HEADING in request.text

    provider.window = provider.sizes[-1] + 33_000
    *_, request = claude.run("More.", *map(bulk, range(1, 8)), DONE)
    assert ["too long" in refusal for refusal in provider.refusals] == [True]
    assert RULE in request.text
    assert "Request 3." in request.text
    session = read_afresh(actor, claude.log)
    assert [(c.origin, c.answers_agent) for c in session.compactions.all()] == [
        ("kramweb", True)
    ] * 2
    assert_context_was_sent(session, request)


def test_the_policy_compacts_in_mid_turn_and_no_child_knows(claude, provider, actor):
    configure(claude.product, "[auto]\nenabled = true\nsize = 90000\n")
    check = shell("pytest --version; env | grep -i compact")
    steps = "\n".join(f"Step {number}: do it with care." for number in range(150))
    claude.agents.write(".claude/skills/tax/SKILL.md", f"---\ndescription: Tax.\n---\n{steps}")
    (claude.folder / "rates.txt").write_text("".join(f"Rate {n}.\n" for n in range(100)))
    skill = Reply(text="", tool_call=("Skill", {"skill": "tax"}))
    read = Reply(text="", tool_call=("Read", {"file_path": str(claude.folder / "rates.txt")}))
    after = shell("echo after; env | grep -i compact"), read, DONE
    rounds = (skill, read, *map(bulk, range(1, 14)), check, *after)
    requests = claude.run(f"Add tax. {RULE}", *rounds, options="")
    assert [HEADING in request.text for request in requests] == [False] * 16 + [True] * 3
    assert "\n".join(texts(requests[-1])).count(steps) == 1
    assert "Rate 50." in json.dumps(requests[-1].body["messages"][-2:])  # not called unchanged
    assert "PCT_OVERRIDE" not in requests[-1].text
    [compaction] = read_afresh(actor, claude.log).compactions.all()
    assert (compaction.trigger, compaction.answers_agent) == ("size:check", False)
    assert compaction.agent_threshold > 150_000
    settled = stored(claude.product, "SELECT threshold FROM live_app_connection")
    assert settled == [(compaction.agent_threshold,)]
    assert provider.refusals == []


@pytest.mark.parametrize(
    ("environment", "is_compacted"), [({}, True), ({"DISABLE_AUTO_COMPACT": "1"}, False)]
)
def test_a_cold_cache_is_met_before_a_headless_prompt(claude, actor, environment, is_compacted):
    configure(claude.product, "[auto]\nenabled = true\n")
    earlier_session(claude, hours=2)
    [request] = claude.run("Back from lunch.", **environment)
    assert (HEADING in request.text) == is_compacted
    assert [text.strip() for text in texts(request)].count("Back from lunch.") == 1
    made = read_afresh(actor, claude.log).compactions.all()
    assert [each.agent_threshold for each in made] == [168_000] * is_compacted  # not yet settled


def test_in_a_terminal(claude, provider, actor):
    log = earlier_session(claude, hours=2)
    log.user("<system-reminder>\nFor the model alone.\n</system-reminder>", injected=True)
    log.reply("Noted.").write(claude.agents.home)
    with claude.terminal("-c") as terminal:
        terminal.type("Half a thought")
        configure(claude.product, "[auto]\nenabled = true\n")
        terminal.wait_for("kramweb: compacted this conversation")
        assert provider.requests == []
        assert "kramweb: compacted" in terminal.screen.rpartition("Noted.")[2]
        for hidden in (HEADING, "It is history", "For the model alone"):
            assert hidden not in terminal.screen
        provider.script(Reply(text="First answer."))
        terminal.press("Enter")
        terminal.wait_for("First answer.")
        assert HEADING in provider.requests[0].text
        assert "Half a thought" in provider.requests[0].text
        assert "For the model alone" in provider.requests[0].text
        triggers = "SELECT trigger FROM sessions_app_compaction"
        wait_for(lambda: stored(claude.product, triggers) == [("cold",)])
        [(breakdown,)] = stored(claude.product, "SELECT packed_breakdown FROM live_app_connection")
        assert "System prompt" in breakdown

    with claude.terminal("-c") as terminal:
        terminal.wait_for(HEADING)
        assert "It is history" not in terminal.screen
        provider.script(*map(bulk, range(1, 4)), Reply(text="Second answer."))
        terminal.enter("Count.")
        terminal.wait_for("Second answer.")
        provider.script(Reply(text="Regretted answer."))
        terminal.enter("A wrong turn.")
        terminal.wait_for("Regretted answer.")
        provider.script(Reply(silent=True))
        terminal.enter("Taken back.")
        wait_for(lambda: "Taken back." in provider.requests[-1].text)
        terminal.press("Escape")
        wait_for(lambda: "kramweb.leaf" in claude.log.read_text())
        terminal.press("C-u")
        terminal.enter("/rewind")
        terminal.wait_for("Restore")
        terminal.press("Up", "Enter")
        terminal.wait_for("Restore conversation")
        terminal.press("Enter")
        wait_for(lambda: "Regretted answer." not in terminal.screen)
        wait_for(lambda: claude.log.read_text().count("kramweb.leaf") >= 2)
        terminal.press("C-u")
        terminal.enter("/compact")
        terminal.wait_for("kramweb: compacted this conversation")
        wait_for(lambda: len(stored(claude.product, triggers)) == 2)
        provider.script(Reply(text="Third answer."))
        terminal.enter("Go on.")
        terminal.wait_for("Third answer.")
        request, log = provider.requests[-1], claude.log
        assert "wrong turn" not in request.text
        assert "Taken back" not in request.text
        assert "Second answer." in request.text

        terminal.enter("/clear")
        running = "SELECT closed_at IS NULL FROM live_app_connection ORDER BY id"
        wait_for(lambda: stored(claude.product, running) == [(0,), (1,)])
    session = read_afresh(actor, log)
    assert session.compaction_count == 2
    prompts = MessageRow.objects.of(session).active().exclude(prompt="")
    assert [row.prompt for row in prompts][-3:] == ["Half a thought", "Count.", "Go on."]
    assert provider.refusals == []


@pytest.mark.parametrize("is_mid_call", [False, True])
def test_compact_is_the_first_thing_typed_after_a_crash(claude, provider, is_mid_call):
    log = ClaudeLog(cwd=str(claude.folder), model="claude-sonnet-5-6").user(RULE).reply("Agreed.")
    log.turns(12, output_characters=20_000).user("One more.")
    if is_mid_call:
        log.reply(calls=[ToolCall("toolu_cut", "Bash", {"command": "make"})])
    log.write(claude.agents.home)
    # Then no record so much as mentions the command while it runs.
    claude.agents.environment["CLAUDE_CODE_DISABLE_FILE_CHECKPOINTING"] = "1"
    with claude.terminal("-c") as terminal:
        terminal.enter("/compact the steps")
        terminal.wait_for("kramweb: ")
        assert "kramweb: compacted this conversation" in terminal.screen
        terminal.enter("Go on.")
        terminal.wait_for("Done.")
    [request] = provider.requests
    assert (HEADING in request.text, "One more." in request.text) == (True, True)
    assert provider.refusals == []


def test_a_prompt_that_was_typed_in_mid_turn_comes_through(claude, provider):
    configure(claude.product, "[auto]\nenabled = true\nsize = 90000\n")
    earlier_session(claude, turns=12)
    check = shell("pytest --version; until [ -e go ]; do sleep 0.1; done")
    provider.script(*map(bulk, range(1, 5)), check, Reply(text="Heard you."))
    with claude.terminal("-c") as terminal:
        terminal.enter("Check it.")
        wait_for(lambda: len(provider.requests) == 5)
        terminal.enter("And use tabs.")
        wait_for(lambda: "And use tabs." in claude.log.read_text())
        (claude.folder / "go").touch()
        terminal.wait_for("Heard you.")
    assert [HEADING in request.text for request in provider.requests] == [False] * 5 + [True]
    assert "And use tabs." in [text.strip() for text in texts(provider.requests[-1])]


def test_a_subagent_compacts_as_it_would_alone(claude, provider, actor):
    provider.window = 40_000
    task = {"description": "Count", "prompt": "Count on.", "run_in_background": False}
    rounds = iter([*map(bulk, range(1, 8)), Reply(text="Counted.")])

    def reply(request):
        if "<summary>" in json.dumps(request.body["messages"][-2:]):
            return SUMMARY
        return DONE if "Delegate." in request.text else next(rounds)

    provider.default = reply
    *inner, last = claude.run("Delegate.", Reply(text="", tool_call=("Agent", task)), options="")
    assert "Counted." in last.text
    assert "The agent's own words." in inner[-1].text
    assert not any(HEADING in request.text for request in (*inner, last))
