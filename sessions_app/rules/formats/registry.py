"""Every format, by agent. A new agent's folder is imported here and nowhere else."""

from sessions_app.rules.formats import (
    atif,
    claude,
    codex,
    copilot,
    gemini,
    kiso,
    kram,
    messages,
    opencode,
    pi,
    qwen,
)
from sessions_app.rules.formats.base import Format
from sessions_app.rules.formats.writing import SessionWriter

# The first that recognizes a file reads it, so the loosest come last.
_PACKAGES = (kiso, kram, atif, opencode, copilot, qwen, gemini, claude, codex, pi, messages)

FORMATS: dict[str, Format] = {package.FORMAT.agent: package.FORMAT for package in _PACKAGES}

SAVED_AFTERWARDS = tuple(agent for agent, format in FORMATS.items() if format.is_saved_afterwards)

# Grows with each new or improved reader. Files that held no session are then tried again.
READERS_VERSION = sum(format.version for format in FORMATS.values())


def writers() -> dict[str, type[SessionWriter]]:
    """The agents in which a session can be resumed, each with its writer."""
    return {agent: format.writer for agent, format in FORMATS.items() if format.writer}


def format_of(writer: SessionWriter) -> Format:
    return next(FORMATS[agent] for agent, cls in writers().items() if isinstance(writer, cls))


def agent_label(agent: str) -> str:
    return FORMATS[agent].label if agent in FORMATS else agent
