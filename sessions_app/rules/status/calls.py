"""What a call with no result says about the session."""

from typing import Any

from msgspec import Struct

from sessions_app.rules.reasons import Reason
from sessions_app.rules.status.states import Option, Question
from sessions_app.rules.status.wording import heading_of, one_line
from sessions_app.rules.tools import Action, action_of, patch_sections, subject_of
from sessions_app.rules.transcript import ToolCall

# Names are compared in lower case, without underscores or an MCP server's prefix.
_ASKING = frozenset(
    (
        *("askuserquestion", "askuser", "askquestion", "askfollowupquestion"),
        *("requestuserinput", "question", "questionnaire"),
    )
)
_PLANNING = frozenset(("exitplanmode", "planexit"))
_DELEGATING = frozenset(("agent", "task", "subagent", "waitagent", "invokeagent", "readagent"))
_PAUSING = frozenset(("wait", "sleep", "taskoutput", "bashoutput", "writestdin", "readbash"))

# Seconds after which a call is likelier to wait for permission than to run.
_PATIENCE = {Action.READ: 20, Action.EDIT: 8}
_USUAL_PATIENCE, _MOST_PATIENCE, _ESCALATION_PATIENCE = 60, 180, 3
_MOST_QUESTIONS, _MOST_OPTIONS = 6, 8


class OpenCall(Struct, frozen=True, omit_defaults=True):
    reason: Reason
    text: str = ""
    questions: tuple[Question, ...] = ()
    patience: int | None = None  # None if it needs no permission

    @classmethod
    def of(cls, call: ToolCall) -> "OpenCall":
        name, fields = _name(call), _fields(call)
        if name in _ASKING:
            questions = questions_of(call)
            return cls(Reason.QUESTION, questions[0].text if questions else "", questions)
        if name in _PLANNING:
            return cls(Reason.PLAN, heading_of(plan_of(call)))
        subject = subject_of(call)
        subject = ", ".join(path for _, path, _ in patch_sections(subject)) or subject
        text = one_line(f"{call.name}: {subject}".removesuffix(": "))
        if call.name.lower().replace("_", "") in _DELEGATING:
            return cls(Reason.SUBAGENT, text)
        return cls(
            Reason.TOOL, text, patience=None if name in _PAUSING else _patience(call, fields)
        )


def _name(call: ToolCall) -> str:
    return call.name.rpartition("__")[2].lower().replace("_", "")


def _fields(call: ToolCall) -> dict[str, Any]:
    return call.arguments if isinstance(call.arguments, dict) else {}


def _patience(call: ToolCall, fields: dict[str, Any]) -> int:
    is_escalated = fields.get("sandbox_permissions") == "require_escalated"
    if is_escalated or fields.get("with_escalated_permissions") is True:
        return _ESCALATION_PATIENCE
    action = action_of(call.name)
    if action and action in _PATIENCE:
        return _PATIENCE[action]
    allowed = fields.get("timeout") or fields.get("timeout_ms") or fields.get("yield_time_ms")
    is_long = isinstance(allowed, int | float) and allowed > _USUAL_PATIENCE * 1000
    return _MOST_PATIENCE if is_long else _USUAL_PATIENCE


def _text(value: object, *names: str) -> str:
    """A string itself, or the first of these fields that holds one."""
    values = map(value.get, names) if isinstance(value, dict) else [value]
    return next((text for text in values if text and isinstance(text, str)), "")


def _items(value: object, *names: str) -> list[Any]:
    values = map(value.get, names) if isinstance(value, dict) else ()
    return next((items for items in values if isinstance(items, list)), [])


def plan_of(call: ToolCall) -> str:
    """The Markdown that the call asks the user to approve; nothing for other tools."""
    return _text(_fields(call), "plan", "summary") if _name(call) in _PLANNING else ""


def questions_of(call: ToolCall) -> tuple[Question, ...]:
    """What the call asks of the user; nothing for other tools."""
    fields = _fields(call) if _name(call) in _ASKING else {}
    return tuple(
        Question(one_line(text, 600), _options(asked))
        for asked in (_items(fields, "questions") or [fields])[:_MOST_QUESTIONS]
        if (text := _text(asked, "question", "prompt", "message"))
    )


def _options(asked: object) -> tuple[Option, ...]:
    return tuple(
        Option(one_line(label), one_line(_text(option, "description")) * isinstance(option, dict))
        for option in _items(asked, "options", "choices")[:_MOST_OPTIONS]
        if (label := _text(option, "label", "value"))
    )
