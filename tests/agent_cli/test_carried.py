"""The changes that `ledger carried` gives take each item out of the real agent's next request."""

import json
import sys

import pytest

pytestmark = pytest.mark.agent_cli

SERVER = """
import json, sys
answers = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "tracker", "version": "1"},
        "instructions": "Okapi tickets.",
    },
    "tools/list": {"tools": [{"name": "okapi_find", "inputSchema": {"type": "object"}}]},
}
for asked in map(json.loads, sys.stdin):
    if "id" in asked:
        result = answers.get(asked["method"], {})
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}), flush=True)
"""
SKILL = "---\nname: ship\ndescription: Okapi shipping.\n---\nShip it.\n"


@pytest.fixture
def changes_after(agents, product, home):
    """Runs the agent, and gives the changes that kramweb then offers, by the item's name."""
    agents.write("server.py", SERVER)

    def run(command):
        agents.run(command, home / "shop")
        product.json("sync")
        items = product.json("ledger", "carried")["items"]
        return {i["name"]: [way["change"] for way in i["remove"] if way["change"]] for i in items}

    return run


def assert_next_request_is_smaller(agents, command):
    before = agents.provider.requests[-1].text
    agents.run(command, agents.home / "shop")
    after = agents.provider.requests[-1].text
    assert ("okapi" in before.lower(), "okapi" in after.lower()) == (True, False)
    assert len(after) < len(before)


def test_claude_code(agents, home, changes_after):
    agents.write(".claude/skills/ship/SKILL.md", SKILL)
    agents.write("shop/CLAUDE.md", "Okapi rules.")
    agents.write("market/kit/skills/ship/SKILL.md", SKILL)
    plugins = [{"name": "kit", "source": "./kit"}]
    market = {"name": "market", "owner": {"name": "tests"}, "plugins": plugins}
    agents.write("market/.claude-plugin/marketplace.json", json.dumps(market))
    agents.run("claude plugin marketplace add ./market && claude plugin install kit@market")
    for name in ("removed", "denied"):
        agents.run(f"claude mcp add -s user {name} -- {sys.executable} {home}/server.py")
    changes = changes_after("claude -p Hello")
    agents.run(f"{changes['removed'][0]} && {changes['kit'][0]}", home / "shop")
    settings = [changes["ship"][0], changes["./CLAUDE.md"][0], changes["denied"][1]]
    merged = {key: value for text in settings for key, value in json.loads(text).items()}
    agents.write("shop/.claude/settings.local.json", json.dumps(merged))
    assert_next_request_is_smaller(agents, "claude -p Hello")


def test_claude_codes_sessions_shrink_by_what_the_provider_counts(
    agents, product, home, changes_after, strict_provider
):
    agents.environment["ANTHROPIC_BASE_URL"] = strict_provider.url
    agents.write("shop/CLAUDE.md", "Okapi rules. " * 600)
    agents.run("claude -p Hello", home / "shop")
    [setting] = changes_after("claude -p Hello")["./CLAUDE.md"]
    agents.write("shop/.claude/settings.local.json", setting)
    agents.run("claude -p Hello", home / "shop")
    changes_after("claude -p Hello")
    [removal] = product.json("ledger", "carried")["removals"]
    _, before, _, after = strict_provider.sizes
    assert removal["verdict"] == "smaller"
    drop = removal["tokens_before"] - removal["tokens_after"]
    assert drop == pytest.approx(before - after, abs=20)


def test_the_extensions_own_tool_goes_by_disconnecting(connected_claude, product, changes_after):
    change = changes_after("claude -p Hello")["kramweb"][0]
    assert connected_claude.extension.exists()
    product.json(*change.split()[1:])
    assert not connected_claude.extension.exists()


def test_codex(agents, home, changes_after):
    agents.write(".codex/skills/ship/SKILL.md", SKILL.replace("ship", "okapi"))
    agents.write("shop/AGENTS.md", "Okapi rules.")
    agents.run(f"codex mcp add tracker -- {sys.executable} {home}/server.py")
    config = home / ".codex/config.toml"
    trust = f'[projects.{json.dumps(str(home / "shop"))}]\ntrust_level = "trusted"\n'
    config.write_text(f"{config.read_text()}required = true\n{trust}")  # so it waits for the server
    command = "codex exec --skip-git-repo-check --model gpt-6.3-astra Hello"
    changes = changes_after(command)
    agents.run(changes["tracker"][0])
    config.write_text(f"{config.read_text()}\n{changes['okapi'][0]}\n")
    agents.write("shop/.codex/config.toml", changes["./AGENTS.md"][0])
    assert_next_request_is_smaller(agents, command)


def test_pi(agents, home, changes_after):
    agents.write(".pi/agent/skills/ship/SKILL.md", SKILL)
    agents.write("shop/AGENTS.md", "Okapi rules.")
    agents.run(f"pi mcp add tracker --exposure direct -- {sys.executable} {home}/server.py")
    changes = changes_after("pi -p Hello")
    agents.run(changes["tracker"][0])
    hidden = SKILL.replace("name:", f"{changes['ship'][0]}\nname:")
    agents.write(".pi/agent/skills/ship/SKILL.md", hidden)
    assert_next_request_is_smaller(agents, f"{changes['./AGENTS.md'][0]} -p Hello")
