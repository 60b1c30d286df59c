"""Tool calls beside their results, and the shell commands inside them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from sessions_app.context.tools import Action, action_of, command_of
from sessions_app.transcript import Message, Role, ToolCall

# Codex can run a script that calls its tools, with the commands as string literals.
_SCRIPTED_COMMAND = re.compile(r"""\bcmd"?:\s*(["'`])((?:\\.|(?!\1)[^\\])*)\1""")
_SCRIPTED_EXIT = re.compile(r'"exit_code":\s*(-?\d+)')
_HEREDOC = re.compile(r"""<<-?\s*['"]?(\w+)['"]?([^\n]*)\n.*?(?:\n\s*\1\b|\Z)""", re.DOTALL)
_SHELL_WORD = re.compile(r""""((?:\\.|[^"\\])*)"|'([^']*)'|(\d?>&\d|[;&|\n]+|\d?>+|[^\s;&|>]+)""")
_PREFIX = re.compile(r"\w+=.*|env|time|nice|nohup|sudo|timeout|\d+s?")
_DECLINED = re.compile(r"The user doesn't want to|.{0,40}(?:rejected|aborted) by (?:the )?user")


@dataclass
class Step:
    call: ToolCall
    key: str  # of the message that made the call
    position: int
    result: Message | None = None

    @property
    def action(self) -> Action | None:
        return action_of(self.call.name)

    @property
    def output(self) -> str:
        return self.result.text if self.result else ""

    @property
    def is_script(self) -> bool:
        return isinstance(self.call.arguments, str) and "tools." in self.call.arguments

    @property
    def failed(self) -> bool:
        if self.is_script and any(map(int, _SCRIPTED_EXIT.findall(self.output))):
            return True
        return bool(self.result and (self.result.is_error or self.result.exit_code))

    @property
    def declined(self) -> bool:
        return bool(_DECLINED.match(self.output))

    @property
    def succeeded(self) -> bool:
        return self.result is not None and not self.failed and not self.declined

    @cached_property
    def command(self) -> str:
        if self.action is not Action.RUN:
            return ""
        command = command_of(self.call.arguments)
        if self.is_script:
            return "; ".join(unescape(text) for _, text in _SCRIPTED_COMMAND.findall(command))
        return command

    @cached_property
    def programs(self) -> list[list[str]]:
        """The words of each simple command, without variables and wrappers in front."""
        programs: list[list[str]] = [[]]
        for double, single, bare in _SHELL_WORD.findall(_HEREDOC.sub(r"\2", self.command)):
            if bare and not bare.strip(";&|\n"):
                programs.append([])
            elif bare != "\\" and (programs[-1] or not _PREFIX.fullmatch(bare)):
                programs[-1].append(bare or double or single)
        return [words for words in programs if words and not words[0].startswith("#")]


def unescape(literal: str) -> str:
    return re.sub(r"\\(.)", lambda match: {"n": "\n", "t": "\t"}.get(match[1], match[1]), literal)


def steps_of(messages: Sequence[Message]) -> list[Step]:
    steps = []
    waiting: dict[str, Step] = {}
    for position, message in enumerate(messages):
        if message.role is Role.TOOL and message.call_id in waiting:
            waiting.pop(message.call_id).result = message
        for call in message.calls:
            waiting[call.id] = Step(call, message.key, position)
            steps.append(waiting[call.id])
    return steps
