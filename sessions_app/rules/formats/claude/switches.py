"""How to make Claude Code stop sending an item."""

import glob

from sessions_app.rules.carried.items import Switch, command_on, quoted
from sessions_app.rules.listed import Item, ItemKind

_EVERYWHERE = "For every project, add this to `~/.claude/settings.json`."
_HERE = "For one project, add it to `.claude/settings.local.json` there."
_CONNECTOR = "claude_ai_"
# Claude Code names an extension's tool like a server's, though `claude mcp` does not know it.
_OWN_SWITCHES = [
    Switch(
        "This is how Claude Code reads back what kramweb compacted, so keep it while you are "
        "connected. It goes when you disconnect.",
        "kramweb hooks uninstall --agent claude",
    ),
    Switch("If you added `kramweb mcp` as a server, remove that.", "claude mcp remove kramweb"),
]


def plugin_of(item: Item) -> str:
    """Claude Code puts a plugin's name before those of its skills and servers."""
    if item.kind is ItemKind.SERVER and item.name.startswith("plugin_"):
        return item.source.split(":")[1] if ":" in item.source else item.name.split("_")[1]
    prefix, found, _ = item.name.partition(":")
    is_folder = "/" in prefix or item.source in ("userSettings", "projectSettings")
    return prefix if item.kind is ItemKind.SKILL and found and not is_folder else ""


def switches(item: Item) -> list[Switch]:
    if plugin := plugin_of(item):
        disable = ("claude", "plugin", "disable")
        return [
            Switch(
                "Turn the plugin off. Its agents and hooks go too.", command_on(plugin, *disable)
            ),
            Switch(
                "Or for one project only, run this there.",
                command_on(plugin, *disable, "--scope", "local"),
            ),
        ]
    match item.kind:
        case ItemKind.SKILL:
            setting = {"skillOverrides": {item.name: "user-invocable-only"}}
            how = f"Hide it from the model; you can still type it. {_EVERYWHERE} {_HERE}"
            return [Switch(how, quoted(setting))]
        case ItemKind.FILE:
            setting_of_file = {"claudeMdExcludes": [glob.escape(item.source.replace("\\", "/"))]}
            how = "Or leave it out: add this to `.claude/settings.local.json` in the project."
            shorten = Switch("Shorten it, or move what is rarely needed into a skill.")
            is_memory = item.source.endswith("MEMORY.md")
            setting_text = quoted({"autoMemoryEnabled": False} if is_memory else setting_of_file)
            return [shorten, Switch(how, setting_text)]
        case ItemKind.HOOK:
            return [_hook_switch(item)]
    return _server_switches(item)


def _server_switches(item: Item) -> list[Switch]:
    if item.name == "kramweb":
        return _OWN_SWITCHES
    if item.name.startswith(_CONNECTOR):
        name = item.source or "claude.ai " + item.name.removeprefix(_CONNECTOR).replace("_", " ")
        how = f"It is a connector of your claude.ai account. {_EVERYWHERE} {_HERE}"
        return [Switch(how, quoted({"deniedMcpServers": [{"serverName": name}]}))]
    name = item.source or item.name
    return [
        Switch(
            "Remove it, from your own settings or the project's. Run this in the project.",
            command_on(name, "claude", "mcp", "remove"),
        ),
        Switch(
            "Or keep it, and turn it off in one project: add this to "
            "`.claude/settings.local.json` there.",
            quoted({"deniedMcpServers": [{"serverName": name}]}),
        ),
    ]


def _hook_switch(item: Item) -> Switch:
    if "CLAUDE_PLUGIN_ROOT" in item.source:
        return Switch(
            "It is a plugin's. Type this in Claude Code to see whose, then turn that plugin off "
            "with `claude plugin disable NAME`.",
            "/hooks",
        )
    return Switch(
        "Make it print less, or delete its entry under `hooks` in the settings. "
        "Type this in Claude Code to see which file has it.",
        "/hooks",
    )
