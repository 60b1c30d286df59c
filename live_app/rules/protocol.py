"""What an agent's extension and its companion say to each other, one JSON object a line.

The extension sends a `Request`, and gets one `Reply` with the same id, in any order. The companion
also sends a `Notice` of its own accord. An event, answer or notice has its class's name as `type`.
Each request names its session, so a new companion needs no introduction.
"""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Raw, Struct

from core_app.shapes import NO_NUL, Json
from sessions_app.rules.limits.windows import LimitWindow, is_plausible
from sessions_app.rules.status.states import Reported
from sessions_app.rules.transcript import Role, ToolCall

# No policy acts on a smaller context, whatever its size is set to and however cold the cache.
SMALLEST_ASKED = 25_000
# With the session's folder behind it, an extension adds this to the companion's command.
FOLDER_FLAG = "--folder="
# An extension adds this if its agent kills the companion as it quits, with no time to say so.
OUTLIVE_FLAG = "--outlive"

_Count = Annotated[int, Meta(ge=0, le=10**12)]
_Path = Annotated[str, Meta(pattern=NO_NUL)]
_SubagentId = Annotated[str, Meta(max_length=90, pattern=NO_NUL)]


class Tagged(Struct, tag=True, kw_only=True):
    pass


class AgentSession(Struct, frozen=True, kw_only=True):
    agent: str  # as in `FORMATS`
    id: Annotated[str, Meta(min_length=1, max_length=200, pattern=NO_NUL)]  # the agent's own
    path: _Path  # of its log; blank if it keeps none
    cwd: _Path
    version: str = ""
    # That an organization has set, such as "zdr". None if Claude Code does not know.
    data_rules: tuple[str, ...] | None = ()


class Figures(Struct, frozen=True, kw_only=True):
    """The agent's own, in tokens. None where it does not say."""

    used: _Count | None = None
    window: _Count | None = None
    threshold: _Count | None = None  # where it compacts when left alone
    compacts_itself: bool = True  # False if the user turned that off
    is_threshold_chosen: bool = False  # by the user
    is_threshold_settled: bool = True  # Claude Code's may still drop, until its first reply


class ContextPart(Struct, frozen=True, omit_defaults=True):
    name: str
    tokens: Annotated[int, Meta(ge=-(10**12), le=10**12)]  # free space may be overdrawn
    source: str = ""  # such as a tool's server, or where a skill comes from


class Breakdown(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """What fills the context, by the agent's own count. It is stored, so field names must stay."""

    categories: list[ContextPart] = []
    mcp_tools: list[ContextPart] = []
    memory_files: list[ContextPart] = []
    skills: list[ContextPart] = []


# Notices.


class Order(Tagged):
    """Compact now, ahead of the agent's own time. The `Compact` that follows repeats it."""

    reason: str
    compaction: str = ""  # the id of a stored one to take, in place of a new digest


class Standing(Tagged):
    """The first line that a companion writes. It comes again whenever it changes."""

    ask_from: int | None = None  # with a context of this many tokens, send `Due`; None for never
    is_left_alone: bool = False  # every `Compact` and `CallTool` would be refused


# Events, each with its answers.


class Done(Tagged):
    """The answer where there is nothing to say."""


class Report(Tagged):
    """What has changed. Send one when a session opens. The answer need not be waited for."""

    status: Reported | None = None
    waiting_for: str = ""
    figures: Figures | None = None
    limits: list[LimitWindow] = []
    limit_headers: dict[str, str] = {}  # in their place, from an agent that does not read them
    breakdown: Breakdown | None = None
    problem: str = ""  # what the extension had to tell the user


class Close(Tagged):
    """The agent quits, or goes on to another session."""


class Due(Tagged):
    """A request is about to be made. The answer is an `Order`, or `Done`."""

    figures: Figures = Figures()
    is_new_turn: bool = False  # a prompt has come, which the log may still lack
    last_key: str = ""  # as in `Compact`
    # Within a turn, these spare most requests the wait for an import.
    rounds: list[list[ToolCall]] = []  # the calls of the last two
    added_characters: _Count = 0  # by the last round, which `figures` may lack


class Compact(Tagged):
    """The answer is an `Offer` or `Declined`. After an error, do as after `Declined`."""

    cause: Literal["manual", "threshold", "overflow"] | Order
    focus: str = ""
    last_key: str = ""  # the id of the conversation's newest record, which the log must hold
    figures: Figures = Figures()
    is_trial: bool = False  # the offer will not be taken, so nothing is kept
    may_be_overflow: bool = False  # then even an order that fails is left to the agent
    has_tool: bool = True  # False if the agent's rules keep our tool from the model


class OfferedMessage(Struct, kw_only=True):
    key: str  # of the message that it repeats; blank for the summary
    role: Role  # never the system's
    text: str
    calls: list[ToolCall] = []
    call_id: str = ""
    is_error: bool = False


class Offer(Tagged):
    """The context to go on with. What it leaves out is archived.

    It counts once the agent's log shows that it was taken, with `mark` beside it.
    """

    messages: list[OfferedMessage]  # the whole context; each call has its result right behind it
    summary: str
    tail_key: str  # the first of the logged messages that stay; blank if none does
    mark: Json  # a `sessions_app.rules.transcript.AnswerMark`
    line: str  # for the user
    tokens_before: int
    tokens_after: int


class Declined(Tagged):
    line: str  # why, for the user; blank if they need not be told
    lets_agent: bool = True  # write its own summary; otherwise the context stays as it is
    focus: str = ""  # for that summary


class CallTool(Tagged):
    """The model called a tool of `launch.ts`. The answer is a `ToolAnswer`."""

    name: str
    arguments: Any = None
    subagent_id: _SubagentId = ""


class ToolAnswer(Tagged):
    text: str
    is_error: bool = False
    image: bytes = b""  # in base64
    media_type: str = ""


class ToolFinished(Tagged):
    """A result on its way to the model. The answer is a `ToolEdit`, or `Done`.

    Send it only for the calls that `triage` in `launch.ts` names, and not after an interrupt.
    """

    call: ToolCall
    output: str
    is_error: bool = False
    subagent_id: _SubagentId = ""
    has_tool: bool = True  # as in `Compact`; without it, nothing is swapped


class Prompted(Tagged):
    """With `triage.hints`: a prompt starts a turn. A `ToolEdit` may have an addition to it."""


class ToolEdit(Tagged):
    output: str | None = None  # in the result's place
    addition: str = ""  # behind it


class HookedState(Tagged):
    """From an agent that has only hooks. They race each other, so each says when it was."""

    status: Reported
    waiting_for: str
    at: Annotated[datetime, Meta(tz=True)]

    def __post_init__(self) -> None:
        if not is_plausible(self.at):
            raise ValueError(f"{self.at} is no time of a hook")


class GiveBack(Tagged):
    """The agent has just compacted by itself. The answer is a `GivenBack`."""


class GivenBack(Tagged):
    text: str  # to add to the context; it is booked already


# The lines.


class Request(Struct):
    id: int
    session: AgentSession
    event: Raw


class Reply(Struct, omit_defaults=True):
    id: int
    answer: Tagged | None = None
    error: str = ""  # one sentence for the user


class Notice(Struct):
    notice: Order | Standing
    session_id: str = ""  # blank for any
