"""What requests carry: read from each agent's listings, priced, and compared once it is gone."""

import json
import shlex
from datetime import timedelta

import msgspec
import pytest
from django.contrib.auth import get_user_model

from core_app.access import Actor
from ledger_app.carried.report import carried_in
from ledger_app.models import CarriedCost, CarriedDay, SessionStart
from ledger_app.scope import LedgerScope
from live_app.models import Connection
from live_app.rules.protocol import Breakdown, ContextPart
from sessions_app.models import ItemUse, Listing, Session
from sessions_app.rules.transcript import TokenUsage
from sessions_app.storage.removal import delete_session
from tests.logs import START, ClaudeLog, CodexLog, PiLog

READ, WRITE = 0.30e-6, 3.75e-6  # a token of claude-sonnet-4-5


def attach(log, kind, sent="", **fields):
    log.line("attachment", attachment={"type": kind, **fields}, rendered=[{"content": sent}])
    log.fresh += len(sent) // 4
    return log


def skills(log, **tokens):
    text = "".join(f"- {name}: ".ljust(4 * size - 1, "x") + "\n" for name, size in tokens.items())
    return attach(log, "skill_listing", text, content=text)


def deferred(log, *tools):
    return attach(log, "deferred_tools_delta", "\n".join(tools), addedLines=tools)


@pytest.fixture
def carried(kramweb, home):
    def run(*logs):
        for log in logs:
            log.write(home)
        kramweb("sync")
        found = json.loads(kramweb("ledger", "carried", "--json").stdout)
        return found | {"by_name": {item["name"]: item for item in found["items"]}}

    return run


def test_an_item_is_priced_as_each_request_cached_it_until_it_is_compacted(carried):
    log = ClaudeLog().user("Hi").reply("Hello.", usage=TokenUsage(cache_write=10_000, output=10))
    skills(log, deploy=1000).user("Go")
    log.reply("One.", usage=TokenUsage(cache_read=10_000, cache_write=1030, output=10))
    log.user("On").reply("Two.", usage=TokenUsage(cache_read=11_030, cache_write=20, output=10))
    # Cold, but for the system prompt, which other sessions keep warm.
    log.user("On").reply("Three.", usage=TokenUsage(cache_read=10_000, cache_write=1070))
    log.compacted("So far.").user("On").reply("Four.")
    item = carried(log)["by_name"]["deploy"]
    assert (item["requests"], item["uses"]) == (3, 0)
    assert item["tokens"] == pytest.approx(1000, abs=10)
    assert item["cost_usd"] == pytest.approx(item["tokens"] * (2 * WRITE + READ))


def test_a_listing_that_is_held_four_times_costs_four_times(carried):
    log = ClaudeLog().user("Hi").reply("Hello.")
    for _ in range(4):
        skills(log, deploy=600, review=400).user("Go").reply("Done.")
    found = carried(log)
    [repeat] = found["repeats"]
    assert (repeat["copies"], repeat["tokens"]) == (4, pytest.approx(1000, rel=0.02))
    assert repeat["cost_usd"] == pytest.approx(3000 * 3e-6 + 3000 * READ, rel=0.02)
    assert found["by_name"]["deploy"]["tokens_sent"] == pytest.approx(6000, rel=0.04)


def test_a_listing_that_follows_a_compaction_is_no_repeat(carried):
    log = skills(ClaudeLog(), deploy=600).user("Go").reply("Done.").compacted("So far.")
    found = carried(skills(log, deploy=600).user("Go").reply("Done."))
    assert (found["repeats"], found["by_name"]["deploy"]["requests"]) == ([], 2)


def test_uses_are_counted_and_unknown_for_files_and_hooks(carried):
    log = skills(ClaudeLog(), deploy=50, typed=50, idle=50, **{"kit:a": 50, "kit:b": 50})
    deferred(log, "WebFetch", "mcp__tracker__find", "mcp__plugin_kit_docs__read")
    attach(log, "instructions", "Be brief.", files=[{"path": "/work/shop/A.md", "content": "Be."}])
    output = '{"hookSpecificOutput": {"additionalContext": "Hi"}}'
    attach(log, "hook_success", hookEvent="SessionStart", command="./greet", stdout=output)
    attach(log, "hook_additional_context", "Hi there", hookEvent="SessionStart", content=["Hi all"])
    log.user("<command-name>/typed</command-name>").user("Go")
    log.tool("Skill", {"skill": "deploy"}, "Ok").tool("Skill", {"skill": "kit:a"}, "Ok")
    log.tool("mcp__tracker__find", {}, "None").tool("mcp__tracker__find", {}, "None")
    found = carried(log)
    assert {name: item["uses"] for name, item in found["by_name"].items()} == {
        "deploy": 1,
        "typed": 1,
        "idle": 0,
        "kit": 1,
        "tracker": 2,
        "./A.md": None,
        "SessionStart: ./greet": None,
    }
    assert found["unused_cost_usd"] == pytest.approx(found["by_name"]["idle"]["cost_usd"])
    assert len(found["by_name"]["kit"]["parts"]) == 3
    assert found["by_name"]["kit"]["remove"][0]["change"] == "claude plugin disable kit"


def test_the_extension_adds_only_what_the_log_lacks(carried, kramweb, home, actor):
    log = deferred(skills(ClaudeLog(), deploy=100), "mcp__lazy__find").user("Go").reply("Done.")
    log.write(home)
    kramweb("sync")
    breakdown = Breakdown(
        mcp_tools=[ContextPart("find", 900, "lazy"), ContextPart("get", 2000, "eager")],
        memory_files=[ContextPart("/work/shop/CLAUDE.md", 500, "Project")],
        skills=[ContextPart("deploy", 100, "userSettings")],
    )
    Connection.objects.create(
        owner_id=actor.user_id,
        session=Session.objects.get(),
        packed_breakdown=msgspec.to_builtins(breakdown),
    )
    found = carried()
    sizes = {name: item["tokens"] for name, item in found["by_name"].items()}
    assert sizes == {"eager": 2000, "./CLAUDE.md": 500, "deploy": 130, "lazy": 5}
    assert found["system_prompt"]["not_itemized_share"] == pytest.approx(0.75, abs=0.01)


def test_the_agents_own_count_divides_the_system_prompt(carried, client, kramweb, actor):
    assert carried(ClaudeLog().user("Go").reply("Done."))["system_prompt"]["agents_count"] is None
    session = Session.objects.get()
    sizes = {"System prompt": 3000, "System tools": 7000, "Skills": 0, "Messages": 40}
    breakdown = Breakdown(categories=[ContextPart(*pair) for pair in sizes.items()])
    Connection.objects.create(
        owner_id=actor.user_id, session=session, packed_breakdown=msgspec.to_builtins(breakdown)
    )
    assert carried()["system_prompt"]["agents_count"] == {
        "session": session.uid,
        "parts": [
            {"name": "System tools", "tokens": 7000},
            {"name": "System prompt", "tokens": 3000},
        ],
    }
    assert "System tools 7k, System prompt 3k" in kramweb("ledger", "carried").stderr
    assert "System tools" in client.get("/ledger/carried/", {"session": session.uid}).text
    assert "System tools" not in client.get("/ledger/carried/", {"agent": "codex"}).text


def test_codex_and_pi(carried):
    codex = CodexLog().user(
        "<skills_instructions>\n- `r0` = `/skills`\n- kit:ship: Ships it. (file: r0/ship/SKILL.md)"
        "\n</skills_instructions>\n<tools>\nDeferred tool namespaces:\n- mcp__docs: Docs\n</tools>",
        injected=True,
    )
    rules = "<INSTRUCTIONS>\nMine\n\n--- project-doc ---\n\nOurs\n</INSTRUCTIONS>"
    codex.user(f"# AGENTS.md instructions for /work/shop\n\n{rules}", injected=True)
    codex.user("Go").shell("cat /skills/ship/SKILL.md", "Ship.")
    codex.tool("exec", "await tools.mcp__docs__find({})", "None")
    pi = PiLog()
    listed = "<skill>\n<name>lint</name>\n<location>/s/lint/SKILL.md</location>\n</skill>"
    system = {"role": "system", "content": "", "sections": {"preamble": "Hi", "skills": listed}}
    pi.line("message", message=system | {"toolsAdded": [{"name": "mcp__wiki__get"}]})
    pi.user("Go").tool("read", {"path": "/s/lint/SKILL.md"}, "Lint.")
    pi.line("message", message=system | {"sections": {"skills": None}})
    found = carried(codex, pi.user("On").reply("Done."))["items"]
    assert {(i["agent"], i["name"], i["requests"], i["uses"]) for i in found} == {
        ("codex", "kit:ship", 2, 1),
        ("codex", "docs", 2, 1),
        ("codex", "./AGENTS.md", 2, None),
        ("codex", "~/.codex/AGENTS.md", 2, None),
        ("pi", "lint", 1, 1),
        ("pi", "wiki", 2, 0),
    }


@pytest.mark.parametrize(
    ("later", "verdict"),
    [
        ([{"lint": 100}] * 2, "smaller"),
        ([{"lint": 1800}] * 2, "less_than_expected"),
        ([{"lint": 2200}] * 2, "not_smaller"),
        ([{"lint": 100}], "too_few_sessions"),
        ([{"lint": 100}, {"deploy": 2000, "lint": 100}], None),
        ([{}] * 2, None),  # these logs list no skills at all
    ],
)
def test_sessions_are_compared_once_an_item_is_gone(carried, client, later, verdict):
    setups = [{"deploy": 2000, "lint": 100}] * 2 + later
    logs = [skills(ClaudeLog(at=START + timedelta(n)), **s) for n, s in enumerate(setups)]
    found = carried(*(log.user("Go " * 50 * n + "on").reply("Ok.") for n, log in enumerate(logs)))
    assert [removal["verdict"] for removal in found["removals"]] == [verdict] * bool(verdict)
    assert found["by_name"]["deploy"]["is_gone"] == bool(verdict)
    top = client.get("/ledger/carried/").text.partition('id="ranked"')[0]
    assert ("Since the last removal" in top) == bool(verdict)
    assert ("Too early to tell" in top) == (verdict == "too_few_sessions")
    if verdict == "smaller":
        [removal] = found["removals"]
        assert removal["tokens_before"] - removal["tokens_after"] == pytest.approx(2000, abs=50)


def test_a_hostile_name_stays_text_and_goes_with_its_session(carried, client, kramweb, actor):
    name = "-x'; rm -rf ~ <script>`$(id)`"
    fields = {"addedNames": [name], "addedBlocks": ["Use me."]}
    log = attach(ClaudeLog(), "mcp_instructions_delta", "Use me.", **fields)
    found = carried(log.user("Go").tool("Skill", {"skill": "other"}, "Ok"))
    command, setting = (way["change"] for way in found["items"][0]["remove"])
    assert shlex.split(command) == ["claude", "mcp", "remove", "--", name]
    assert json.loads(setting) == {"deniedMcpServers": [{"serverName": name}]}
    assert command in kramweb("ledger", "carried").stdout
    assert client.get("/api/v1/ledger/carried").json()["items"] == found["items"]
    page = client.get("/ledger/carried/").text
    assert ("&lt;script&gt;`$(id)" in page, "<script>`" in page) == (True, False)
    session = Session.objects.get()
    assert f"/ledger/carried/?session={session.uid}" in client.get(session.get_absolute_url()).text

    other = Actor.of(get_user_model().objects.create_user("other"))
    assert carried_in(LedgerScope(other)).items == []

    delete_session(session)
    for model in (Listing, ItemUse, CarriedCost, CarriedDay, SessionStart):
        assert not model.objects.exists()
