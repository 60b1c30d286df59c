"""What the user asked for, and the rules and corrections among it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from sessions_app.compaction.digest.prose import prose_lines, sentences, shorten, size
from sessions_app.transcript import Message, Role

_HARNESS_TAGS = (
    r"system[-_]reminder|system_instruction|ide_\w+|local-command-\w+|command-\w+|bash-\w+"
    r"|task-notification|user-prompt-submit-hook|environment_context|user_instructions"
    r"|turn_aborted|subagent_notification|user_shell_command|skill"
)
_HARNESS_BLOCK = re.compile(rf"<({_HARNESS_TAGS})(?: [^<>]*)?>.*?(?:</\1>|\Z)", re.DOTALL)
_HARNESS_LINE = re.compile(r"\[Request interrupted by user[^\]]*\]")
_HARNESS_START = ("# AGENTS.md instructions", "Caveat: The messages below")
_COMMAND_ARGUMENTS = re.compile(r"<command-args>([^<]+)</command-args>")
_COMMAND_NAME = re.compile(r"<command-name>([^<]+)</command-name>")
# A user also speaks through a tool's result: by declining a call, or answering a question.
_DECLINED_WITH = re.compile(r"The user doesn't want to .{0,300}?the user said:\s*(.+)", re.DOTALL)
_ANSWERED = re.compile(r"User has answered your questions?: (.+?)(?:\. You can now.*)?$", re.DOTALL)

_RULE = re.compile(
    r"(?:^|[,;:(–—-] ?|\b(?:please|but|and|so|just|also|you|we|should|let's) )"
    r"(?:do not|don['’]?t(?! (?:know|see|have|think|understand|worry))|never(?! ?mind)|always"
    r"|avoid|stop \w+ing|only (?:use|ever|edit|change|touch|run)|use only|make sure|remember"
    r"|under no circumstances|stick (?:to|with)|no (?:new|more) )(?!\w)"
    r"|\b(?:from now on|going forward|at all times|i (?:do not|don['’]?t) want|(?:i|we) prefer"
    r"|you must|must not|must never|off[- ]limits)\b|^(?:important|rule|constraint)s?:"
    r"|\b(?:niemals|auf keinen fall|ab (?:jetzt|sofort)|bitte (?:\w+ ){0,4}(?:nicht|keine?\w?|nur)"
    r"|nie|immer(?! noch)(?<!noch immer)|stets|vermeide\w*|darfs?t? (?:\S+ ){0,5}(?:nicht|kein\w*)"
    r"|achte darauf|ausschließlich|unbedingt"
    r"|(?:ändere|verwende|benutze|nutze|lösche|fass|füge) (?:\S+ ){0,5}(?:nicht|kein\w*|nur)"
    r"|jamais|toujours|ne pas|nunca|siempre|sempre|никогда|всегда|нельзя)\b"
    r"|不要|不得|不准|不许|不能|不可以|禁止|必须|必須|务必|一定要|始终|永远|只能|只用|请勿|切勿|记住"
    r"|别[用改动删再加]|ないで|必ず|하지 ?마|반드시|절대",
    re.IGNORECASE,
)
_PREFERENCE = re.compile(
    r"\b(?:must|should(?: not|n['’]?t)|instead|rather than|no need to|has to|have to stay"
    r"|without (?:\w+ing|any)|(?:keep|leave) (?:it|the|them|all|this|that)|i (?:do not|don['’]?t) like"
    r"|(?:an)?statt(?:dessen)?|muss|müssen|soll(?:en|te)? nicht|keine[nrs]?)\b|^(?:no|use) "
    r"|而不是|改用|应该|保持|不用",
    re.IGNORECASE,
)
_CORRECTION = re.compile(
    r"(?:no+|nope|nah|wait|stop|actually|wrong|nein|falsch|halt|non|нет)(?:[,.!:]| -)"
    r"|(?:that|this)(?:'s| is) (?:wrong|not (?:what|right))|i (?:said|meant|told you)\b"
    r"|不对|不是|错了|不，|違う|いいえ",
    re.IGNORECASE,
)
_QUOTED = re.compile(r"\s*(?:>|\||//|#|[+$] |@@)|\t|    ")
_PASTED = 1200  # a longer message is mostly a log, a review or a plan
_BRIEF = 40  # a shorter one means little without the question that it answers
_LONGEST_RULE = 320


@dataclass
class UserRequest:
    text: str
    key: str = ""  # blank if it comes from an earlier summary
    question: str = ""  # what a brief "yes" answered
    reply: str = ""  # the agent's last words before the next request
    is_aside: bool = False  # said in a tool's dialog, in the middle of a turn


@dataclass
class Constraint:
    text: str
    key: str = ""
    is_firm: bool = True  # worded as a rule, where others are corrections or preferences

    @classmethod
    def of(cls, text: str, key: str = "") -> Self:
        return cls(shorten(text, _LONGEST_RULE), key, bool(_RULE.search(text.replace("*", ""))))


def typed_text(message: Message) -> str:
    """The user's own words in a message, without what the harness wrapped around them."""
    text = message.text
    if message.role is Role.TOOL:
        spoken = _DECLINED_WITH.match(text) or _ANSWERED.match(text)
        text = spoken[1] if spoken else ""
    elif not message.is_prompt or text.startswith(_HARNESS_START):
        return ""
    typed = _HARNESS_LINE.sub("", _HARNESS_BLOCK.sub("", text)).strip()
    name, arguments = _COMMAND_NAME.search(text), _COMMAND_ARGUMENTS.search(text)
    if not typed and name and arguments and len(arguments[1].split()) > 1:
        return f"{name[1]} {arguments[1].strip()}"
    return typed


def find_requests(messages: Sequence[Message]) -> list[UserRequest]:
    requests: list[UserRequest] = []
    said = ""
    for message in messages:
        if message.role is Role.ASSISTANT:
            said = "" if message.calls else message.text.strip() or said
            if requests:
                requests[-1].reply = said
        elif text := typed_text(message):
            question = _closing_question(said) if size(text) < _BRIEF else ""
            is_aside = message.role is Role.TOOL
            requests.append(UserRequest(text, message.key, question, is_aside=is_aside))
            said = ""
    return requests


def _closing_question(reply: str) -> str:
    closing = [part for line in prose_lines(reply)[-2:] for part in sentences(line)]
    return next((part for part in reversed(closing) if part.endswith(("?", "？"))), "")


def find_constraints(request: UserRequest) -> Iterator[Constraint]:
    is_typed = size(request.text) < _PASTED
    if size(request.text) <= _LONGEST_RULE and _CORRECTION.match(request.text):
        yield Constraint.of(request.text, request.key)
        return
    for line in prose_lines(request.text):
        for sentence in () if _QUOTED.match(line) else sentences(line):
            if sentence.endswith(("?", "？", ":", "{", ";")) or len(sentence) > _PASTED:
                continue
            constraint = Constraint.of(sentence, request.key)
            if constraint.is_firm or (is_typed and _PREFERENCE.search(sentence)):
                yield constraint
