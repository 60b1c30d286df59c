"""What Claude Code's settings forbid, above all those that an organization manages.

Each `against_` method gives the reason as a sentence, or "".
"""

import json
import os
import plistlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

from core_app.decoding import decode_text
from core_app.shapes import Json
from sessions_app.rules.formats.reading import fields_of, items_of

_MANAGED_FOLDERS = {
    "darwin": "/Library/Application Support/ClaudeCode",
    "win32": r"C:\Program Files\ClaudeCode",
}
_DEVICE_PROFILE = Path("/Library/Managed Preferences/com.anthropic.claudecode.plist")
_OWN_FOLDER = {"source": "skills-dir"}  # how a list of marketplaces names the user's skills
_PLUGIN_ID = "kramweb@skills-dir"
_GUARD = "sec-default@builtin"
_ORGANIZATION_PLANS = ("claude_team", "claude_enterprise")
_LOCKABLE = ("skills", "agents", "hooks", "mcp")
_NO_TRANSCRIPTS = ("CLAUDE_CODE_SKIP_PROMPT_HISTORY",)
_NO_HOOKS = ("CLAUDE_CODE_SAFE_MODE", "CLAUDE_CODE_SIMPLE")


class ClaudeLimits:
    def __init__(self, settings_path: Path) -> None:
        self.root = settings_path.parent
        self.own = _read(settings_path)
        self.managed = [_read(path) for path in _managed_files(self.root)]
        # Claude Code keeps here what the organization last told it.
        self.policy = _read(settings_path.with_name("policy-limits.json"))

    def limits_transcripts(self) -> bool:
        return bool(
            self.policy.get("compliance_taints")
            or any(self._managed("dataRules"))
            or 0 in self._managed("cleanupPeriodDays")
            or _variable_on(self.managed, _NO_TRANSCRIPTS)
        )

    def against_everything(self) -> str:
        if self.limits_transcripts():
            return "Your organization limits the keeping of transcripts, so nothing is installed."
        for name in ("disableAllHooks", "allowManagedHooksOnly"):
            if any(self._managed(name)):
                return f"Your organization forbids extensions and hooks ({name})."
        if name := _variable_on(self.managed, _NO_HOOKS):
            return f"Your organization forbids extensions and hooks ({name})."
        if self.own.get("disableAllHooks"):
            return "Your settings turn off extensions and hooks (disableAllHooks)."
        if name := _variable_on([self.own], _NO_TRANSCRIPTS):
            return f"Your settings keep no transcripts ({name}), so nothing is installed."
        return ""

    def against_extension(self) -> str:
        guards = (
            fields_of(fields_of(plugin).get("options"))
            for plugins in self._managed("pluginConfigs")
            for plugin in fields_of(plugins).values()
        )
        forbids = {
            "allowManagedModsOnly": any(
                each.get("allowManagedModsOnly") for each in (*guards, *self.managed)
            ),
            "strictKnownMarketplaces": not all(self._names_own_folder("strictKnownMarketplaces")),
            "allowedMarketplaces": not all(self._names_own_folder("allowedMarketplaces")),
            "blockedMarketplaces": any(self._names_own_folder("blockedMarketplaces")),
            # A lock on any one thing stops every plugin in the user's folder.
            "strictPluginOnlyCustomization": any(map(self._is_locked, _LOCKABLE)),
            "enabledPlugins": any(map(_switches_us_off, self.managed)),
        }
        if name := next(filter(forbids.get, forbids), ""):
            return f"Your organization forbids your own extensions ({name})."
        if self._is_guarded():
            return (
                "Your organization's settings or plan keep your own extensions from answering a "
                f"compaction ({_GUARD})."
            )
        is_off = _switches_us_off(self.own)
        return "Your settings turn the extension off (enabledPlugins)." if is_off else ""

    def against_hooks(self) -> str:
        return "Your organization forbids your own hooks." if self._is_locked("hooks") else ""

    def _is_guarded(self) -> bool:
        """Whether Claude Code's built-in guard keeps compactions from a user's extensions."""
        if seats := self._managed("prependPlugins"):
            return any(str(name).endswith(_GUARD) for each in seats for name in items_of(each))
        has_servers = any((folder / "managed-mcp.json").is_file() for folder in _managed_folders())
        return any(self.managed) or has_servers or self._plan() in _ORGANIZATION_PLANS

    def _plan(self) -> object:
        """The record of the login lies beside the usual folder, and inside a moved one."""
        folder = self.root.parent if self.root == Path.home() / ".claude" else self.root
        return fields_of(_read(folder / ".claude.json").get("oauthAccount")).get("organizationType")

    def _names_own_folder(self, name: str) -> Iterator[bool]:
        return (_OWN_FOLDER in items_of(marketplaces) for marketplaces in self._managed(name))

    def _is_locked(self, surface: str) -> bool:
        locks = self._managed("strictPluginOnlyCustomization")
        return any(lock is True or surface in items_of(lock) for lock in locks)

    def _managed(self, name: str) -> list[Any]:
        """The value in each file that sets it. The strictest counts, whichever file wins."""
        return [each[name] for each in self.managed if each.get(name) is not None]


def _variable_on(settings: list[Json], names: tuple[str, ...]) -> str:
    """The first of these environment variables that any of the settings turns on, or ""."""
    for name, each in product(names, settings):
        if str(fields_of(each.get("env")).get(name)).strip().lower() in ("1", "true", "yes", "on"):
            return name
    return ""


def _switches_us_off(settings: Json) -> bool:
    return fields_of(settings.get("enabledPlugins")).get(_PLUGIN_ID) is False


def _managed_folders() -> set[Path]:
    usual = _MANAGED_FOLDERS.get(sys.platform, "/etc/claude-code")
    return {Path(usual), Path(os.environ.get("CLAUDE_CODE_MANAGED_SETTINGS_PATH") or usual)}


def _managed_files(root: Path) -> Iterator[Path]:
    for folder in _managed_folders():
        yield folder / "managed-settings.json"
        yield from folder.glob("managed-settings.d/*.json")
    yield from (root / "remote-settings.json", _DEVICE_PROFILE)


def _read(path: Path) -> Json:
    with suppress(OSError, ValueError, RecursionError):
        data = path.read_bytes()
        is_profile = path == _DEVICE_PROFILE
        return fields_of(plistlib.loads(data) if is_profile else json.loads(decode_text(data)))
    return {}
