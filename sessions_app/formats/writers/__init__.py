"""Writing a conversation as an agent's own session file."""

from sessions_app.formats.writers.base import Writer
from sessions_app.formats.writers.claude import ClaudeWriter
from sessions_app.formats.writers.codex import CodexWriter
from sessions_app.formats.writers.pi import PiWriter

__all__ = ["WRITERS", "Writer"]

WRITERS: dict[str, type[Writer]] = {
    writer.format.agent: writer for writer in (ClaudeWriter, CodexWriter, PiWriter)
}
