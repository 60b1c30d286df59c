"""The raw token estimate. A bill, where there is one, overrules it."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import msgspec

from sessions_app.transcript import Kind, Message, Role

MESSAGE_OVERHEAD = 8
JSON_OVERHEAD = 4
IMAGE_TOKENS = 1024

CJK_RANGES = (
    "\u1100-\u11ff\u3000-\u318f\u31a0-\u31bf\u3400-\u4dbf\u4e00-\u9fff"
    "\ua960-\ua97f\uac00-\ud7ff\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff"
)
_CJK_RUN = re.compile(f"[{CJK_RANGES}]+")
# UTF-8 bytes that start no CJK character. Ruling those out is far faster than the search.
_NEVER_CJK = bytes([*range(0xE1), 0xE2])
_canonical = msgspec.json.Encoder(order="sorted")


def canonical_json(value: Any) -> str:
    return _canonical.encode(value).decode()


def text_tokens(text: str) -> int:
    may_have_cjk = not text.isascii() and text.encode(errors="replace").translate(None, _NEVER_CJK)
    cjk = sum(map(len, _CJK_RUN.findall(text))) if may_have_cjk else 0
    return cjk + (len(text) - cjk + 3) // 4


def json_tokens(value: Any) -> int:
    return text_tokens(canonical_json(value)) + JSON_OVERHEAD


def message_parts(message: Message) -> dict[str, int]:
    """A message's tokens by the part of the context that they fill."""
    parts = {_text_part(message): text_tokens(message.text) + MESSAGE_OVERHEAD}
    if message.thinking:
        parts["thinking"] = text_tokens(message.thinking)
    if message.calls:
        parts["tool_calls"] = json_tokens(message.calls)
    if message.images:
        parts["images"] = IMAGE_TOKENS * len(message.images)
    return parts


def _text_part(message: Message) -> str:
    if message.role is Role.TOOL:
        return "tool_results"
    if message.kind is Kind.SUMMARY:
        return "summary"
    return "injected" if message.kind is Kind.INJECTED else message.role.value


def message_tokens(message: Message) -> int:
    return sum(message_parts(message).values())


def context_tokens(messages: Iterable[Message]) -> int:
    return sum(map(message_tokens, messages))


def context_parts(messages: Iterable[Message], tool_schemas: Iterable[Any] = ()) -> Counter[str]:
    parts: Counter[str] = Counter()
    for message in messages:
        parts.update(message_parts(message))
    for schema in tool_schemas:
        parts["system"] += json_tokens(schema)
    return parts
