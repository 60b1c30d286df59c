"""kramweb's extension in the real pi, against a provider that checks every request."""

import json
import re
import sqlite3
import sys
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import psutil
import pytest

from live_app.extensions.writing import companion_command
from sessions_app.models import Request
from sessions_app.rules.transcript import Purpose
from tests.agent_cli.clis import PREFIX, TSC
from tests.agent_cli.pi_process import ConnectedPi, use_claude_model
from tests.agent_cli.test_connected_claude import (
    DONE,
    HEADING,
    RULE,
    assert_context_was_sent,
    configure,
    read_afresh,
    stored,
    texts,
)
from tests.logs import PIXEL, PiLog
from tests.product import wait_for
from tests.provider import Reply

pytestmark = pytest.mark.agent_cli

OWN_SUMMARY = "context summarization assistant"
AUTO = "[auto]\nenabled = true\n"


@pytest.fixture
def provider(strict_provider):
    strict_provider.default = DONE
    return strict_provider


@pytest.fixture
def pi(agents, product, empty_store):
    return ConnectedPi(agents, product, empty_store)


def call(name, **arguments):
    return Reply(text="", thinking="Next.", tool_call=(name, arguments))


def bulk(number):
    """A call with about 8,000 tokens of output."""
    return call("bash", command=f"seq -f 'line-%.0f-of-output' {number}00000 {number}01400")


def earlier_session(pi, turns=12, **ago):
    """A session for `-c` to go on with, which ended that long ago."""
    at = datetime.now(UTC) - timedelta(seconds=8 * turns + 10, **ago)
    log = PiLog(cwd=str(pi.folder), at=at).user(RULE).reply("Agreed.")
    log.turns(turns, output_characters=20_000).write(pi.agents.home)
    return log


def write(product, statement, *values):
    with closing(sqlite3.connect(product.store / "kramweb.sqlite3", timeout=60)) as store, store:
        store.execute(statement, values)


def has_thinking(request):
    return '"signature"' in request.text


def test_the_extension_is_typed(pi):
    (pi.extension / "node_modules").symlink_to(PREFIX / "node_modules")
    options = "--strict --noUncheckedIndexedAccess --skipLibCheck --allowImportingTsExtensions"
    check = f"{TSC} --noEmit {options} --module preserve --target esnext --types node index.ts"
    pi.agents.run(check, pi.extension)
    with (pi.extension / "index.ts").open("a") as source:
        source.write('export const wrong = (pi: ExtensionAPI) => pi.on("no_event", () => {})\n')
    assert "error TS" in pi.agents.run(f"! {check}", pi.extension).stdout


def test_compact_is_answered_in_place_and_is_one_record(pi, provider, product, actor):
    image = {"type": "image", "data": b64encode(PIXEL).decode(), "mimeType": "image/png"}
    with pi.running() as running:
        running.prompt(f"Add tax. {RULE}")
        running.prompt("This is the chart.", images=[image])
        running.prompt("Prices are in cents.")
        work = (*map(bulk, range(1, 6)), call("bash", command="echo last-output"), DONE)
        *_, before = running.prompt("Count.", *work)
        first, _, third, _ = (m["entryId"] for m in running.ask("get_fork_messages")["messages"])
        wait_for(lambda: stored(product, "SELECT id FROM sessions_app_session"))
        write(
            product, "UPDATE sessions_app_session SET pinned_keys = ?", json.dumps([first, third])
        )

        provider.is_rate_limited = True
        running.ask("compact", customInstructions="the tax rates")
        provider.is_rate_limited = False
        assert provider.requests[-1] is before
        [line] = wait_for(lambda: running.notices)
        assert re.fullmatch(rf"{HEADING} from [\d,]+ to [\d,]+ tokens\.", line)

    [request] = pi.run("Go on.", Reply(text="Gone on.", thinking="Still here."))
    sent = "\n".join(texts(request))
    in_order = [RULE, HEADING, "focus on: the tax rates", "pinned]\nPrices are", "last-output"]
    assert sorted(in_order, key=sent.index) == in_order
    assert "line-300700-" not in sent
    assert (has_thinking(before), has_thinking(request)) == (True, False)
    assert provider.sizes[-1] < provider.sizes[-2] - 20_000

    session = read_afresh(actor, pi.log)
    [compaction] = session.compactions.all()
    assert (compaction.origin, compaction.state) == ("kramweb", "applied")
    assert (compaction.is_in_agent, compaction.answers_agent) == (True, True)
    assert compaction.agent_threshold == 200_000 - 16_384
    assert compaction.summary.startswith(f"[{HEADING}")
    assert "pinned]" not in compaction.summary
    assert not Request.objects.filter(purpose=Purpose.SUMMARY).exists()
    assert_context_was_sent(session, request)

    look = call("kramweb_history", id=re.search(r"\(image (\w+)\)", sent)[1])
    search = call("kramweb_history", query="line-300700-of-output")
    *_, request = pi.run("Look back.", look, search, DONE, options=f"--fork {pi.log}")
    assert image["data"] in request.text
    assert "line-300701-" in request.text
    assert "Still here." in request.text
    fork = read_afresh(actor, pi.log)
    assert (fork.parent, fork.compactions.get().is_copy) == (session, True)
    assert (provider.refusals, provider.dropped) == ([], 0)


def test_its_own_threshold_and_an_overflow_are_answered(pi, provider, actor):
    use_claude_model(pi.agents, 75_000)
    requests = pi.run(f"Add tax. {RULE}", *map(bulk, range(1, 9)), DONE)
    assert HEADING in requests[-1].text

    use_claude_model(pi.agents, 200_000)
    provider.window = provider.sizes[-1] + 36_000
    *_, request = pi.run("More.", *map(bulk, range(1, 7)), DONE)
    assert ["too long" in refusal for refusal in provider.refusals] == [True]
    assert RULE in request.text
    session = read_afresh(actor, pi.log)
    made = session.compactions.order_by("position").values_list("origin", "trigger")
    assert list(made) == [("kramweb", "auto"), ("kramweb", "overflow")]
    assert_context_was_sent(session, request)


def test_the_policy_compacts_a_cold_session_and_in_mid_turn(pi, provider, product, actor):
    configure(product, f"{AUTO}size = 60000\n")
    earlier_session(pi, hours=2)
    rounds = (*map(bulk, range(1, 8)), call("bash", command="pytest --version"), bulk(8), DONE)
    requests = pi.run("Back from lunch.", *rounds)
    assert HEADING in requests[0].text
    assert [HEADING in line for line in pi.told] == [True, True]
    session = read_afresh(actor, pi.log)
    made = session.compactions.order_by("position").values_list("trigger", "answers_agent")
    assert list(made) == [("cold", False), ("size:check", False)]
    assert_context_was_sent(session, requests[-1])
    assert provider.refusals == []


def test_the_policy_is_off_where_pi_is_not_to_compact(pi, product):
    configure(product, AUTO)
    use_claude_model(pi.agents, 200_000, compaction={"enabled": False})
    earlier_session(pi, hours=2)
    [request] = pi.run("Back from lunch.")
    assert (HEADING in request.text, pi.told) == (False, [])


def test_output_is_swapped_and_limits_and_state_are_reported(pi, provider, product):
    pi.connect("--swap-output", "--hints")
    limit = "anthropic-ratelimit-unified-5h"
    headers = (f"{limit}-utilization", "0.42"), (f"{limit}-reset", "4102444800")
    failing = call("bash", command="seq -f 'line-%.0f-of-output' 1 1000; exit 3")
    search = call("kramweb_history", query="line-500-of-output")
    running_now = "SELECT closed_at IS NULL FROM live_app_connection ORDER BY id"
    with pi.running() as running:
        _, swapped, last = running.prompt("Run it.", failing, search, Reply(headers=headers))
        assert "exited with code 3" in swapped.text
        assert ("line-501-" in swapped.text, "line-501-" in last.text) == (False, True)
        readings = "SELECT agent, kind, percent_used FROM sessions_app_limitreading"
        assert wait_for(lambda: stored(product, readings)) == [("pi", "five_hour", 42)]
        [companion] = psutil.Process(running.process.pid).children()
        companion.kill()
        wait_for(lambda: psutil.Process(running.process.pid).children() not in ([], [companion]))
        running.ask("new_session")
        wait_for(lambda: stored(product, running_now) == [(0,), (1,)])
    wait_for(lambda: stored(product, running_now) == [(0,), (0,)])


def test_a_second_failure_gets_a_hint(pi, product, home):
    earlier = PiLog(cwd=str(pi.folder)).user("Build it.")
    earlier.shell("sh check.sh", "Command exited with code 2", is_error=True)
    earlier.shell("./configure", "ok").shell("sh check.sh", "ok").write(home)
    product.json("sync")
    pi.connect("--hints")
    check = call("bash", command="sh check.sh")
    with pi.running() as running:
        running.prompt("Hello.")
        wait_for(lambda: stored(product, "SELECT id FROM sessions_app_note"))
        requests = running.prompt("Check it.", check, check, DONE)
    assert ["fixed: ran `./configure`" in each.text for each in requests] == [False, False, True]


def test_in_a_terminal(pi, provider, product, actor):
    earlier_session(pi, hours=2)
    with pi.terminal("-c") as terminal:

        def enter(text):
            terminal.press("-l", text)
            terminal.wait_for(text)
            terminal.press("Enter")

        def turn(prompt, *replies):
            provider.script(*replies)
            enter(prompt)
            terminal.wait_for(replies[-1].text)
            wait_for(lambda: "Working" not in terminal.screen)

        terminal.press("-l", "Half a thought")
        terminal.wait_for("Half a thought")
        configure(product, AUTO)
        terminal.wait_for(HEADING)
        assert provider.requests == []
        assert "It is history" not in terminal.screen
        turn(", and the rest.", *map(bulk, range(1, 5)), Reply(text="First answer."))
        assert HEADING in provider.requests[0].text
        assert "Half a thought, and the rest." in provider.requests[0].text

        turn("A wrong turn.", Reply(text="Regretted answer."))
        enter("/tree")
        terminal.wait_for("Session Tree")
        terminal.press("Up", "Up", "Enter")
        terminal.wait_for("No summary")
        terminal.press("Enter")
        wait_for(lambda: "Regretted answer." not in terminal.screen)
        enter("/compact")
        wait_for(lambda: len(stored(product, "SELECT id FROM sessions_app_compaction")) == 2)
        turn("Go on.", Reply(text="Second answer."))
        request = provider.requests[-1]
        assert "wrong turn" not in request.text
        assert "First answer." in request.text
    session = read_afresh(actor, pi.log)
    assert session.compaction_count == 2
    assert_context_was_sent(session, request)
    assert provider.refusals == []


def test_a_compaction_from_a_command_is_taken_when_idle_or_at_the_turns_end(pi, product, actor):
    earlier_session(pi)
    product.json("sync")
    [(uid,)] = stored(product, "SELECT uid FROM sessions_app_session")
    waits = call("bash", command="touch began; until [ -e go ]; do sleep 0.1; done")
    ordered = "SELECT id FROM sessions_app_compaction WHERE details LIKE '%ordered_at%'"
    product.json("compact", uid, "--apply")
    with pi.running("-c") as running, ThreadPoolExecutor() as pool:
        wait_for(lambda: running.notices)
        turn = pool.submit(running.prompt, "Count.", *map(bulk, range(1, 5)), waits, DONE)
        wait_for((pi.folder / "began").exists)
        with product.running("compact", uid, "--apply"):
            wait_for(lambda: len(stored(product, ordered)) == 2)
        (pi.folder / "go").touch()
        first, *_, last = turn.result()
        assert (HEADING in first.text, "line-100700-" in last.text) == (True, True)
        [request] = running.prompt("Go on.")
        assert "line-100700-" not in request.text
    session = read_afresh(actor, pi.log)
    assert [each.answers_agent for each in session.compactions.all()] == [False, False]
    assert_context_was_sent(session, request)


def test_its_own_summary_can_be_asked_for(pi, provider, actor):
    earlier_session(pi)
    with pi.running("-c") as running:
        running.ask("compact", customInstructions="--own the rates")
    assert all(OWN_SUMMARY in r.text and "the rates" in r.text for r in provider.requests)
    assert read_afresh(actor, pi.log).compactions.get().origin == "agent"


WRONG_ANSWER = """
import json, sys
for line in sys.stdin:
    offer = {"type": "Offer", "summary": "Wrong.", "tail_key": "no-such-entry"}
    print(json.dumps({"id": json.loads(line)["id"], "answer": offer}), flush=True)
"""


@pytest.mark.parametrize(
    ("fault", "why"),
    [
        ("missing", "could not be started"),
        ("babbling", "made no sense"),
        ("wrong", "does not fit"),
        ("out of disk", "disk|too large"),
        ("locked", "no answer in 20 seconds"),
        ("excluded", "exclude this project"),
    ],
)
def test_after_a_fault_pi_compacts_as_it_would_alone(pi, provider, product, fault, why):
    earlier_session(pi)
    no_room = ["sh", "-c", 'ulimit -f 64; exec "$@"', "sh", *companion_command(product.store)]
    commands = {
        "missing": [str(pi.folder / "no-python")],
        "babbling": ["sh", "-c", "echo Hello; cat"],
        "wrong": [sys.executable, "-c", WRONG_ANSWER],
        "out of disk": no_room,
    }
    pi.connect(command=commands.get(fault))
    if fault == "excluded":
        configure(product, f"exclude = [{json.dumps(str(pi.folder))}]\n")
    with closing(sqlite3.connect(product.store / "kramweb.sqlite3")) as store:
        if fault == "locked":
            store.execute("BEGIN IMMEDIATE")
        with pi.running("-c") as running:
            running.ask("compact")
            assert OWN_SUMMARY in provider.requests[0].text
            [line] = wait_for(lambda: running.notices)
    assert re.fullmatch(rf"kramweb left this compaction to .*({why}).*", line)
    assert stored(product, "SELECT id FROM sessions_app_compaction WHERE origin = 'kramweb'") == []


@pytest.mark.parametrize("is_missing", [True, False])
def test_the_reason_for_its_own_summary_stays_on_the_screen(pi, provider, product, is_missing):
    earlier_session(pi)
    if is_missing:
        pi.connect(command=[str(pi.folder / "gone")])
    else:
        configure(product, f"exclude = [{json.dumps(str(pi.folder))}]")
    provider.default = Reply(text="Its own words.")
    with pi.terminal("-c") as terminal:
        terminal.press("-l", "/compact now")
        terminal.wait_for("/compact now")
        terminal.press("Enter")
        wait_for(lambda: "left this compaction" in terminal.screen.partition("Compacted from")[2])
        assert terminal.screen.count("left this compaction") == 1


def test_without_kramweb_the_work_goes_on_and_one_line_says_why(pi, product):
    configure(product, AUTO)
    earlier_session(pi, hours=2)
    pi.connect(command=[str(pi.folder / "no-python"), "--swap-output"])
    requests = pi.run("Go on.", bulk(1), call("kramweb_history", query="x"), bulk(2), DONE)
    assert len(requests) == 4
    assert "line-200700-" in requests[-1].text
    [line] = pi.told
    assert "could not be started" in line


def test_an_excluded_project_does_not_carry_the_tool(pi, product):
    configure(product, f"exclude = [{json.dumps(str(pi.folder))}]\n")
    [request] = pi.run("Go on.")
    assert request.body["tools"]
    assert "kramweb_history" not in json.dumps(request.body)
