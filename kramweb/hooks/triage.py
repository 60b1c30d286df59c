"""Most tool calls need nothing from us. Telling so must cost little more than starting Python."""

import os
from collections.abc import Sequence
from typing import Any

HINTS, SWAP_OUTPUT = "--hints", "--swap-output"
EDIT_TOOLS = ("Edit", "Write", "MultiEdit", "NotebookEdit")
TODO_TOOLS = ("TodoWrite", "TaskCreate", "TaskUpdate")
# More than a slice of an artifact, so that reading one back is never swapped again.
SWAPPED_CHARACTERS = 10_000


def has_work(arguments: Sequence[str], event: dict[str, Any]) -> bool:
    home, *flags = arguments
    name, tool = event["hook_event_name"], event.get("tool_name")
    if name not in ("PostToolUse", "PostToolUseFailure", "UserPromptSubmit"):
        return True
    is_followed = name == "PostToolUseFailure" or tool in EDIT_TOOLS + TODO_TOOLS
    stem = state_stem(home, event["session_id"], event.get("agent_id"))
    return bool(
        (HINTS in flags and is_followed)
        or (SWAP_OUTPUT in flags and long_output(tool, event.get("tool_response")))
        or os.path.exists(f"{stem}.due")  # noqa: PTH110 (pathlib is slow to load)
    )


def state_stem(home: str, session_id: str, agent_id: str | None) -> str:
    name = "".join(filter(str.isalnum, session_id + (agent_id or "")))
    return f"{home}/hooks/sessions/{name[:200]}"


def long_output(tool: object, response: object) -> str:
    """Blank if it is short, or Claude Code has itself moved it to a file."""
    if tool != "Bash" or not isinstance(response, dict):
        return ""
    if response.get("persistedOutputPath") or response.get("isImage"):
        return ""
    output = "\n".join(filter(None, (response.get("stdout"), response.get("stderr"))))
    return output if len(output) > SWAPPED_CHARACTERS else ""
