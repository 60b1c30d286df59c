"""From a compacted context to the offer that an agent's extension applies."""

from collections.abc import Collection, Sequence
from itertools import takewhile

import msgspec
from msgspec.structs import replace

from artifacts_app.rules.previews import HISTORY_TOOL, how_to_read
from live_app.rules.protocol import Offer, OfferedMessage
from sessions_app.rules.context.estimate import canonical_json
from sessions_app.rules.context.pairing import pair_calls
from sessions_app.rules.digest import markup
from sessions_app.rules.digest.listing import is_restated
from sessions_app.rules.formats.answers import HEADING
from sessions_app.rules.formats.registry import FORMATS
from sessions_app.rules.transcript import AnswerMark, Image, Kind, Message, Role
from sessions_app.rules.wire import MISSING_IMAGE, wire_arguments

OWN_SUMMARY = "--own"  # after `/compact`, it asks for the agent's own summary
# These build their context anew from the offer's text and calls. Others keep their own messages.
REBUILDING_AGENTS = ("claude",)
WITHOUT_TOOL = f"\n\nThis session lacks {HISTORY_TOOL}. To read an id, run: {how_to_read('ID')}"


def offer_of(
    agent: str,
    context: Sequence[Message],
    mark: AnswerMark,
    replaced: Collection[str] = (),
    *,
    has_tool: bool = True,
) -> Offer:
    """`context` is as the compaction leaves it, with placeholders for the keys in `replaced`."""
    before, after = mark.tokens_before or 0, mark.tokens_after or 0
    sizes = f"from {before:,} to {after:,} tokens"
    if mark.covers:
        heading = f"{HEADING} {sizes}]\n"
        ending = "" if has_tool else WITHOUT_TOOL
        context = [
            replace(m, text=heading + m.text + ending) if _is_summary(m) else m for m in context
        ]
    messages, summary = [], next((m.text for m in context if _is_summary(m)), "")
    if agent in REBUILDING_AGENTS:
        restated = [message.key for message in context if is_restated(message)]
        staying = (
            _without_images(m, history_tool_of(agent)) for m in context if m.key not in restated
        )
        messages = [_offered(m) for m in pair_calls(staying) if _says_something(m)]
        changed = [m.key for m in context if m.images or m.key in replaced]
        copies = [message.key for message in messages]
        mark = replace(mark, copies=copies, changed=changed, left_out=restated)
    elif summary:
        summary, mark = _with_pins_quoted(context, mark, history_tool_of(agent))
    return Offer(
        messages=messages,
        summary=summary,
        tail_key=mark.tail_key,
        mark=msgspec.to_builtins(mark),
        line=f"kramweb compacted this conversation {sizes}.",
        tokens_before=before,
        tokens_after=after,
    )


def history_tool_of(agent: str) -> str:
    extension = FORMATS[agent].extension
    return extension.history_tool if extension else ""


def _with_pins_quoted(
    context: Sequence[Message], mark: AnswerMark, tool: str
) -> tuple[str, AnswerMark]:
    """The agent keeps only a summary and a tail, so all else that stays goes in the first."""
    front = list(takewhile(lambda m: _is_summary(m) or m.key != mark.tail_key, context))
    index, summary = next((i, m.text) for i, m in enumerate(front) if _is_summary(m))
    head = "".join(f"{_quote(m, tool)}\n\n" for m in front[:index])
    kept = "".join(f"\n\n{_quote(m, tool)}" for m in front[index + 1 :])
    span = len(head), len(head) + len(summary)
    return head + summary + kept, replace(mark, summary_span=span)


def _quote(message: Message, tool: str) -> str:
    """Under a label of the digest's kind, which no tool's output can forge."""
    message = _without_images(message, tool)
    calls = (f"{call.name}({canonical_json(call.arguments)})" for call in message.calls)
    text = markup.quoted("\n".join(filter(None, [message.text, *calls])))
    speaker = markup.AGENT if message.role is Role.ASSISTANT else markup.HARNESS
    label = markup.label(f"{markup.USER if message.is_prompt else speaker}, pinned")
    return f"{label}\n{text}"


def _is_summary(message: Message) -> bool:
    return message.kind is Kind.SUMMARY


def _says_something(message: Message) -> bool:
    """A provider refuses an empty message, as a reply is that held nothing but thinking."""
    return bool(message.text.strip() or message.calls or message.role is Role.TOOL)


def _without_images(message: Message, tool: str) -> Message:
    if not message.images:
        return message
    text = "\n".join(filter(None, [message.text, *(_reference(i, tool) for i in message.images)]))
    return replace(message, text=text, images=[])


def _reference(image: Image, tool: str) -> str:
    if not image.artifact_id:
        return f"[An image at {image.url}]" if image.url else MISSING_IMAGE
    return f"[An image. To see it, call: {how_to_read(image.artifact_id, tool=tool)}]"


def _offered(message: Message) -> OfferedMessage:
    return OfferedMessage(
        key="" if _is_summary(message) else message.key,
        role=Role.USER if message.role is Role.SYSTEM else message.role,
        text=message.text,
        calls=[replace(call, arguments=wire_arguments(call)) for call in message.calls],
        call_id=message.call_id,
        is_error=message.is_error,
    )
