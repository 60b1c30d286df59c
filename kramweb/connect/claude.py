"""Claude Code gets the extension, or settings hooks where that cannot run."""

from pathlib import Path

from core_app.home import default_home, home
from kramweb.connect import hooks_json
from kramweb.connect.connector import (
    Connector,
    Installed,
    Means,
    Options,
    Plan,
    Version,
    other_database,
    parse_version,
)
from kramweb.connect.extension import Extension
from kramweb.hooks.events import HookOptions
from live_app.extensions.writing import OLDEST_CLAUDE
from live_app.rules.claude_limits import ClaudeLimits
from sessions_app.models import Session

COMPACTION_SECONDS, OTHER_SECONDS = 60, 15


class ClaudeConnector(Connector):
    agent = "claude"

    @property
    def path(self) -> Path:
        return self.root / "settings.json"

    @property
    def extension(self) -> Extension:
        return Extension.under(self.root, self.agent)

    def plan_install(self, options: Options) -> Plan:
        limits = ClaudeLimits(self.path)
        if reason := limits.against_everything():
            return self.refused(reason)
        reason = limits.against_extension() or other_database() or self._unfit_version(options)
        if not reason:
            without_hooks = hooks_json.plan_uninstall(self.path)
            return Plan(Means.EXTENSION, [without_hooks, self.extension.plan_install(options)])
        if also := limits.against_hooks():
            return self.refused(f"{reason} {also}")
        hooks = hooks_json.plan_install(self.path, _groups(options))
        instead = (
            "It gets hooks in place of the extension. They give back what its own summary drops, "
            "and speak only while kramweb runs."
        )
        return Plan(Means.HOOKS, [hooks, self.extension.plan_uninstall()], [reason, instead])

    def plan_uninstall(self) -> Plan:
        hooks = hooks_json.plan_uninstall(self.path)
        return Plan(Means.NONE, [self.extension.plan_uninstall(), hooks])

    def installed(self) -> Installed | None:
        if extension := self.extension.installed():
            return extension
        command = hooks_json.installed_command(self.path)
        return Installed(Means.HOOKS, command, self.path) if command else None

    def refresh(self) -> None:
        self.extension.refresh()

    def _unfit_version(self, options: Options) -> str:
        version = self.version()
        if not version and self.extension.installed():
            return ""  # an earlier install could tell
        if not version and self.agent in options.agents:
            version = self._logged_version()
        if version:
            return self.too_old(version, parse_version(OLDEST_CLAUDE))
        return (
            "No `claude` on the PATH tells its version. If you use it in an editor or the desktop "
            "app, run `kramweb sync`, then `kramweb hooks install --agent claude`."
        )

    def _logged_version(self) -> Version:
        logged_here = Session.objects.filter(sources__path__startswith=str(self.root / "projects"))
        newest = logged_here.exclude(agent_version="").order_by("last_active_at").last()
        return parse_version(newest.agent_version) if newest else ()


def _groups(options: Options) -> hooks_json.Groups:
    is_default_home = home() == default_home()
    arguments = HookOptions(home(), options.hints, options.swap_output, is_default_home).arguments()
    quick = [hooks_json.group(arguments, OTHER_SECONDS)]
    starts = "" if options.hints else "compact"
    groups = {
        "PreCompact": quick,
        "SessionStart": [hooks_json.group(arguments, COMPACTION_SECONDS, starts)],
        "PostCompact": [hooks_json.group(arguments, COMPACTION_SECONDS)],
        "UserPromptSubmit": quick,
        "PostToolUse": quick,
        "PostToolUseFailure": quick,
    }
    return groups | {"Stop": quick} if options.hints else groups
