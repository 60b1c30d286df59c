"""What a tool does, whichever agent names it."""

from enum import StrEnum
from typing import Any

from kramweb.core.config import config
from sessions_app.transcript import ToolCall


class Action(StrEnum):
    READ = "read"
    EDIT = "edit"
    RUN = "run"


_NAMES = {
    Action.READ: "read read_file read_many_files list_dir list_directory ls glob grep find "
    "search_text search_file_content grep_search",
    Action.EDIT: "write edit multiedit notebookedit write_file edit_file replace "
    "str_replace_editor apply_patch",
    Action.RUN: "bash shell exec exec_command write_stdin shell_command local_shell "
    "run_shell_command",
}
_ACTIONS = {name: action for action, names in _NAMES.items() for name in names.split()}
_PATH_ARGUMENTS = ("file_path", "path", "filePath", "notebook_path", "absolute_path")


def action_of(tool: str) -> Action | None:
    """`config.toml` may name the user's own tools."""
    name = tool.lower()
    if name in _ACTIONS or not name:
        return _ACTIONS.get(name)
    return next((Action(a) for own, a in config().tools.items() if own.lower() == name), None)


def path_of(arguments: Any) -> str:
    values = map(arguments.get, _PATH_ARGUMENTS) if isinstance(arguments, dict) else ()
    return next((value for value in values if value and isinstance(value, str)), "")


def command_of(arguments: Any) -> str:
    """The shell command of a run tool's call."""
    if isinstance(arguments, dict):
        arguments = arguments.get("command") or arguments.get("cmd")
    if isinstance(arguments, list):
        words = [str(word) for word in arguments]
        is_wrapped = len(words) == 3 and words[1] in ("-c", "-lc")
        return words[2] if is_wrapped else " ".join(words)
    return arguments if isinstance(arguments, str) else ""


def cleared_placeholder(call: ToolCall) -> str:
    """What the model sees in the place of a result that was cleared."""
    values = call.arguments.values() if isinstance(call.arguments, dict) else [call.arguments]
    subject = next((value for value in values if value and isinstance(value, str)), "")
    return f"[old tool output cleared: {call.name} {subject}".rstrip() + "]"
