import json

import pytest

from core_app import tokens
from kramweb.connect.installations import known
from live_app.connection.policies import policy_for
from tests.logs import ClaudeLog

NO_TRANSCRIPTS = {"CLAUDE_CODE_SKIP_PROMPT_HISTORY": "1"}
MANAGED = "managed/managed-settings.json"
UNGUARDED = {"prependPlugins": []}
MODS_ONLY = {"cc-plugin-sec-default@builtin": {"options": {"allowManagedModsOnly": True}}}


def means(answer):
    return {each["agent"]: each["means"] for each in answer["agents"]}


def test_every_agent_that_is_found_is_connected_and_put_back(kramweb, machine, actor):
    before = machine.has_all().files()
    assert kramweb.json("hooks", "install", "--dry-run", "--auto")["diff"]
    assert (machine.files(), policy_for("/work")) == (before, None)

    answer = kramweb.json("hooks", "install", "--auto", "--hints")
    assert means(answer) == {"claude": "extension", "pi": "extension", "codex": "hooks"}
    settings = machine.home / ".claude/settings.json"
    assert (answer["path"], answer["backup"], answer["changed"]) == (str(settings), None, True)
    assert (settings.read_bytes(), tokens.live(actor).count()) == (before[settings], 0)
    assert policy_for("/work")
    # Without the flag, the policy stays as it is.
    assert not kramweb.json("hooks", "install", "--hints")["changed"]
    assert policy_for("/work")

    kramweb.json("hooks", "uninstall")
    assert machine.files() == before


def test_only_the_named_agents_are_touched(kramweb, machine):
    machine.has_all()
    assert means(kramweb.json("hooks", "install", "--agent", "pi")) == {"pi": "extension"}
    kramweb.json("hooks", "uninstall", "--agent", "claude", "--agent", "codex")
    states = {each["agent"]: each["state"] for each in kramweb.json("hooks", "status")["agents"]}
    assert states == {
        "claude": "not connected",
        "pi": "not heard from yet",
        "codex": "not connected",
    }


def test_a_pi_that_never_ran_is_told_from_another_program_of_that_name(kramweb, machine):
    program = machine.has(pi="1.11.0").home / "bin/pi"
    assert "pi" not in means(kramweb.json("hooks", "install", "--dry-run"))
    program.symlink_to(program.rename(machine.write("pi-coding-agent/cli.js", "")))
    assert means(kramweb.json("hooks", "install")) == {"pi": "extension"}


def test_the_extension_replaces_the_hooks_once_claude_code_is_new_enough(kramweb, machine, actor):
    settings = machine.write(".claude/settings.json", '{ "model":"opus" }')
    machine.has(claude="2.1.286")
    answer = kramweb.json("hooks", "install")
    assert (means(answer), tokens.live(actor).count()) == ({"claude": "hooks"}, 1)
    assert "2.1.286 is too old" in answer["agents"][0]["notes"][0]

    machine.has(claude="2.1.358")
    assert means(kramweb.json("hooks", "install")) == {"claude": "extension"}
    assert (settings.read_text(), tokens.live(actor).count()) == ('{ "model":"opus" }', 0)
    (machine.home / "bin/claude").unlink()
    assert means(kramweb.json("hooks", "install")) == {"claude": "extension"}


def test_an_editors_claude_code_is_judged_by_its_logs_when_named(kramweb, home):
    path = ClaudeLog().turns(1).write(home)
    lines = [json.loads(line) | {"version": "2.1.400"} for line in path.read_text().splitlines()]
    path.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    kramweb("sync")
    assert means(kramweb.json("hooks", "install")) == {"claude": "hooks"}
    assert means(kramweb.json("hooks", "install", "--agent", "claude")) == {"claude": "extension"}


@pytest.mark.parametrize(
    ("file", "content", "expected"),
    [
        (MANAGED, {"pluginConfigs": MODS_ONLY}, "hooks"),
        (
            "managed/managed-settings.d/10.json",
            UNGUARDED | {"strictKnownMarketplaces": []},
            "hooks",
        ),
        (MANAGED, {"model": "opus"}, "hooks"),
        (MANAGED, {"prependPlugins": ["sec-default@builtin"]}, "hooks"),
        ("managed/managed-mcp.json", {"mcpServers": {}}, "hooks"),
        (".claude.json", {"oauthAccount": {"organizationType": "claude_team"}}, "hooks"),
        (MANAGED, UNGUARDED | {"allowedMarketplaces": []}, "hooks"),
        (MANAGED, UNGUARDED | {"strictPluginOnlyCustomization": ["mcp"]}, "hooks"),
        (MANAGED, {"strictPluginOnlyCustomization": ["hooks"]}, "none"),
        (MANAGED, {"strictPluginOnlyCustomization": True}, "none"),
        (MANAGED, {"env": {"CLAUDE_CODE_SAFE_MODE": "1"}}, "none"),
        (MANAGED, {"env": NO_TRANSCRIPTS}, "none"),
        (".claude/settings.json", {"env": NO_TRANSCRIPTS}, "none"),
        (MANAGED, {"allowManagedHooksOnly": True}, "none"),
        (".claude/remote-settings.json", {"disableAllHooks": True}, "none"),
        (".claude/policy-limits.json", {"compliance_taints": ["zdr"]}, "none"),
        (".claude/settings.json", {"disableAllHooks": True}, "none"),
    ],
)
def test_what_is_forbidden_is_taken_out_and_named(kramweb, machine, file, content, expected):
    machine.has(claude="2.1.358")
    kramweb("hooks", "install")
    machine.write(file, json.dumps(content))
    [claude] = kramweb.json("hooks", "install")["agents"]
    assert (claude["means"], claude["notes"][0].split()[0]) == (expected, "Your")
    assert not (machine.home / ".claude/skills").exists()


def test_an_organization_may_leave_the_guard_out(kramweb, machine):
    machine.has(claude="2.1.358")
    managed = UNGUARDED | {"env": dict.fromkeys(NO_TRANSCRIPTS, "0")}
    machine.write(MANAGED, json.dumps(managed))
    assert means(kramweb.json("hooks", "install")) == {"claude": "extension"}


@pytest.mark.parametrize("broken", [".claude/settings.json", ".claude/skills/kramweb/SKILL.md"])
def test_one_agents_trouble_does_not_stop_the_others(kramweb, machine, broken):
    path = machine.has_all().write(broken, "{mine")
    result = kramweb("hooks", "install", "--json")
    assert means(json.loads(result.stdout)) == {"claude": None, "pi": "extension", "codex": "hooks"}
    assert result.exit_code == 1
    kramweb("hooks", "uninstall")
    assert path.read_text() == "{mine"


def test_the_cost_is_told_until_automatic_compaction_is_on(kramweb, machine):
    machine.has_all()
    assert "may pay a little more" in kramweb("hooks", "install").stderr
    assert "may pay" not in kramweb("hooks", "install", "--auto").stderr
    kramweb("hooks", "install", "--no-auto")
    assert policy_for("/work") is None


def test_moved_folders_are_used_and_remembered(kramweb, machine, monkeypatch, home):
    machine.has(claude="2.1.358", codex="0.177.3")
    names = ("CLAUDE_CONFIG_DIR", "PI_CODING_AGENT_DIR", "CODEX_HOME")
    for name in names:
        (home / name).mkdir()
        monkeypatch.setenv(name, str(home / name))
    kramweb("hooks", "install")
    assert machine.files() == {}
    for name in names:
        monkeypatch.delenv(name)
    assert {each.root.name for each in known() if each.installed()} == set(names)


def test_another_database_keeps_the_hooks_that_talk_to_its_server(product, machine):
    machine.has_all()
    other = f"sqlite:///{machine.home}/other.sqlite3"
    product.environment.update(PATH=str(machine.home / "bin"), KRAMWEB_DATABASE_URL=other)
    answer = product.json("hooks", "install")
    assert means(answer) == {"claude": "hooks", "pi": "none", "codex": "none"}
    assert all("KRAMWEB_DATABASE_URL" in each["notes"][0] for each in answer["agents"])
