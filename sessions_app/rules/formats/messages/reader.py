"""Message lists: OpenAI chat messages, OpenAI Responses items and Anthropic messages.

A list may be bare, one message to a line, or inside a request, a response or a trajectory.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Raw, Struct

from core_app.shapes import Json
from sessions_app.rules.formats.base import BadRecord, Reader
from sessions_app.rules.formats.content import REMEMBERED, chained_key, decode_each, flatten_any
from sessions_app.rules.formats.messages.usage import (
    TERM_NAMES,
    terms_of,
    usage_of,
)
from sessions_app.rules.formats.reading import (
    fields_of,
    fingerprint,
    remember,
    text_of,
    web_searches_in,
)
from sessions_app.rules.formats.records import (
    ANY_JSON,
    call_arguments,
    decode,
    is_array,
    parse_time,
)
from sessions_app.rules.transcript import (
    Billed,
    Event,
    Kind,
    Message,
    Purpose,
    Retracted,
    Role,
    TokenUsage,
    ToolCall,
)

_LIST_NAMES = ("messages", "history", "data", "input", "output")
_CONTENT_NAMES = {"content", "tool_calls", "function_call", "refusal"}
_CALL_ITEMS = ("function_call", "custom_tool_call")
_OUTPUT_ITEMS = ("function_call_output", "custom_tool_call_output")
_KNOWN_ITEMS = (*_CALL_ITEMS, *_OUTPUT_ITEMS, "reasoning", "web_search_call")
_ROLES = {role.value: role for role in Role} | {"developer": Role.SYSTEM, "function": Role.TOOL}
_LONGEST_OPENING = 50
_NO_ROLE = "no-role:"  # starts the key of such a message


class _ChatFunction(Struct):
    name: str | None = None
    arguments: Any = None
    input: Any = None


class ChatCall(Struct):
    """An entry of `tool_calls`."""

    id: str | None = None
    function: _ChatFunction | None = None
    custom: _ChatFunction | None = None

    def as_call(self, default_id: str) -> ToolCall:
        target = self.function or self.custom or _ChatFunction()
        arguments = target.input or call_arguments(target.arguments)
        return ToolCall(self.id or default_id, target.name or "", arguments)


class _ListItem(Struct):
    role: str | None = None
    type: str | None = None
    content: Any = None
    refusal: str | None = None
    reasoning_content: Any = None
    tool_calls: list[ChatCall] | None = None
    function_call: _ChatFunction | None = None
    tool_call_id: str | None = None
    tool_call_ids: list[str] | None = None
    name: str | None = None
    model: str | None = None
    usage: dict[str, Any] | None = None
    service_tier: Any = None
    timestamp: Any = None
    created_at: Any = None
    # Responses items.
    call_id: str | None = None
    arguments: Any = None
    input: Any = None
    output: Any = None
    summary: Any = None
    action: Any = None

    @property
    def is_web_search(self) -> bool:
        """Opening a page and looking in it are logged alike, and cost nothing."""
        action = fields_of(self.action).get("type", "search")
        return self.type == "web_search_call" and action == "search"


class _ChatChoice(Struct):
    message: Raw


class MessagesReader(Reader):
    items: int = 0
    key: str = ""  # of the latest item
    keys: list[str] = []  # of the latest document
    response_key: str = ""  # of the response being read, which may span several items
    web_searches: int = 0  # of that response
    tools: dict[str, str] = {}  # by the ids of the unanswered calls
    # A list has no id, so one is made from its messages up to the first reply.
    opening: list[Message] = []

    def feed(self, record: bytes) -> Iterator[Event]:
        fields = decode(record, dict[str, Raw])
        if "role" in fields or not (lists := _lists(fields)):
            yield from self._read_line(decode(record, _ListItem))
        else:
            yield from self._read_document(fields, lists)

    def flush(self) -> Iterable[Event]:
        opening, self.opening = self.opening, []
        if opening:
            self.info.source_id = _conversation_id(opening)
        return opening

    def _read_line(self, item: _ListItem) -> Iterator[Event]:
        messages = self._messages(item)
        self._count_search(item)
        if self.info.source_id:
            yield from messages
        else:
            self.opening += messages
            if self.response_key or len(self.opening) >= _LONGEST_OPENING:
                yield from self.flush()
        yield from self._request_of(item, {})

    def _read_document(
        self, fields: dict[str, Raw], lists: dict[str, list[Raw]]
    ) -> Iterator[Event]:
        """Read a whole list, with its response if it has one.

        A proxy logs the conversation again with every request, so a later list replaces this one.
        """

        def value(*names: str) -> Any:
            return next((decode(fields[name], ANY_JSON) for name in names if name in fields), None)

        reply = lists.pop("output", None) or _first_choice(fields)
        history = next(iter(lists.values()), [])
        items = [item for _, item in decode_each([*history, *reply], _ListItem, self)]
        if isinstance(prompt := value("input") if not history else None, str):
            items.insert(0, _ListItem(role="user", content=prompt))
        if system := value("system", "instructions"):
            items.insert(0, _ListItem(role="system", content=system))
        created, model = value("created", "created_at"), value("model")

        read = []
        self.items, self.key, self.response_key, self.web_searches = 0, "", "", 0
        self.salvaged = ""  # a list is counted by itself
        for item in items:
            item.timestamp = item.timestamp or item.created_at or created
            read.append((item, self._messages(item), self.response_key))
        self.claim_session(_conversation_id(m for _, messages, _ in read for m in messages))
        self.info.model = text_of(model) or self.info.model
        options = fields_of(value("reasoning", "output_config"))
        self.info.effort = text_of(options.get("effort") or value("reasoning_effort"))
        terms = {name: value(name) for name in TERM_NAMES}
        earlier, self.keys = self.keys, [m.key for _, messages, _ in read for m in messages]
        if dropped := set(earlier).difference(self.keys):
            yield Retracted(sorted(dropped))
        for item, messages, self.response_key in read:
            yield from messages
            self._count_search(item)
            yield from self._request_of(item, terms)
        if not any(item.usage for item in items):
            # Without the response beside it, the usage may be that of the whole run.
            self.response_key = self.response_key if reply else ""
            billed = items[-len(reply) :] if reply else items
            self.web_searches = sum(item.is_web_search for item in billed)
            yield from self._request(fields_of(value("usage")), terms, created)

    def _count_search(self, item: _ListItem) -> None:
        is_input = item.role not in (None, "assistant") or item.type in _OUTPUT_ITEMS
        self.web_searches = 0 if is_input else self.web_searches + item.is_web_search

    def _request_of(self, item: _ListItem, terms: Json) -> Iterator[Billed]:
        self.info.model = item.model or self.info.model
        terms = terms | ({"service_tier": item.service_tier} if item.service_tier else {})
        return self._request(item.usage or {}, terms, item.timestamp or item.created_at)

    def _request(self, counts: Json, terms: Json, time: Any) -> Iterator[Billed]:
        usage = usage_of(counts)
        if usage != TokenUsage() and self.info.source_id:
            yield Billed(
                key=f"{self.info.source_id}:{self.response_key or 'total'}",
                usage=usage,
                model=self.info.model,
                at=parse_time(time),
                first_key=self.response_key,
                purpose=Purpose.TURN if self.response_key else Purpose.SIDE,
                terms=terms_of(counts, terms),
                web_searches=web_searches_in(counts) or self.web_searches,
            )

    def _messages(self, item: _ListItem) -> list[Message]:
        words = (item.content, item.tool_calls, item.call_id, item.arguments, item.output)
        key = chained_key(self.items + 1, self.key + self.salvaged, item.role, words)
        if not self.salvaged:
            self.items, self.key = self.items + 1, key
        messages = self._by_role(item, key)
        for message in messages:
            message.at = parse_time(item.timestamp or item.created_at)
            if message.role is Role.ASSISTANT:
                self.response_key = self.response_key or message.key
                message.request_key = f"response:{self.response_key}"
            else:
                self.response_key = ""
            for call in message.calls:
                remember(self.tools, call.id, call.name, REMEMBERED)
            if message.role is Role.TOOL:
                # The older `function` role has no call id, and answers the latest call.
                message.call_id = message.call_id or next(reversed(self.tools), "")
                message.tool = self.tools.pop(message.call_id, item.name or "")
        return messages

    def _by_role(self, item: _ListItem, key: str) -> list[Message]:
        """A message whose role is misspelt or missing is kept, and the user is told."""
        kept = "It is kept as injected text."
        if item.role is not None:
            if item.role.lower() not in _ROLES:
                self.problems.append(f'A message has the unknown role "{item.role[:60]}". {kept}')
            return _chat_message(item, key)
        if item.type in (None, "message") and item.content:
            self.problems.append(f"A message has no role. {kept}")
            return _chat_message(item, f"{_NO_ROLE}{key}")
        if item.type not in _KNOWN_ITEMS:
            self.note_unknown(item.type)
        return _responses_item(item, key)


def _lists(fields: dict[str, Raw]) -> dict[str, list[Raw]]:
    if "call_id" in fields:  # an item, whose `output` is a list of parts
        return {}
    names = (name for name in _LIST_NAMES if name in fields)
    return {n: decode(fields[n], list[Raw]) for n in names if is_array(fields[n])}


def _first_choice(fields: dict[str, Raw]) -> list[Raw]:
    try:
        choices = decode(fields.get("choices", b"[]"), list[_ChatChoice])
        return [choice.message for choice in choices[:1]]
    except BadRecord:
        return []


def _conversation_id(messages: Iterable[Message]) -> str:
    opening = []
    for message in messages:
        if message.key.startswith(_NO_ROLE):  # the ids that are stored were made without these
            continue
        opening.append((message.role, message.text, message.thinking, message.calls))
        if message.role is Role.ASSISTANT or len(opening) >= _LONGEST_OPENING:
            break
    return fingerprint(opening)


def _responses_item(item: _ListItem, key: str) -> list[Message]:
    if item.type in _OUTPUT_ITEMS:
        return [_result(key, item.call_id, item.output)]
    if item.type in _CALL_ITEMS:
        arguments = item.input or call_arguments(item.arguments)
        call = ToolCall(item.call_id or key, item.name or "", arguments)
        return [Message(key=key, role=Role.ASSISTANT, calls=[call])]
    if item.type == "reasoning" and (thinking := flatten_any(item.content or item.summary)[0]):
        return [Message(key=key, role=Role.ASSISTANT, thinking=thinking)]
    return []


def _chat_message(item: _ListItem, key: str) -> list[Message]:
    role = _ROLES.get((item.role or "").lower())
    if role is Role.TOOL:
        call_id = item.tool_call_id or next(iter(item.tool_call_ids or ()), None)
        return [_result(key, call_id, item.content)]
    message = Message(key=key, role=role or Role.USER, kind=Kind.PLAIN if role else Kind.INJECTED)
    calls = item.tool_calls or ([ChatCall(None, item.function_call)] if item.function_call else [])
    message.calls = [call.as_call(f"{key}.{n}") for n, call in enumerate(calls)]
    results: list[Message] = []
    thoughts, rest = [item.reasoning_content], [item.refusal]
    for n, block in enumerate(item.content if isinstance(item.content, list) else [item.content]):
        match block:
            case {"type": "tool_use"}:
                call_id = str(block.get("id") or f"{key}.{n}")
                message.calls.append(ToolCall(call_id, str(block.get("name")), block.get("input")))
            case {"type": "tool_result"}:
                results.append(
                    _result(f"{key}.{n}", block.get("tool_use_id"), block.get("content"))
                )
                results[-1].is_error = block.get("is_error") is True
            case {"type": "thinking" | "redacted_thinking"}:
                thoughts.append(block.get("thinking"))
            case _:
                rest.append(block)
    message.text, message.images = flatten_any(rest)
    message.thinking = flatten_any(thoughts)[0]
    return results if results and not (message.text or message.images) else [*results, message]


def _result(key: str, call_id: object, content: Any) -> Message:
    text, images = flatten_any(content)
    return Message(key=key, role=Role.TOOL, call_id=str(call_id or ""), text=text, images=images)


def recognizes(records: list[Any]) -> bool:
    lists = [r[name] for r in records for name in _LIST_NAMES if isinstance(r.get(name), list)]
    return any(_is_conversation(items) for items in (records, *lists))


def _is_conversation(items: list[Any]) -> bool:
    turns = [item for item in items if isinstance(item, dict) and str(item.get("role")) in _ROLES]
    # Other message shapes keep their words elsewhere, and would be read as empty.
    return bool(turns) and all(_CONTENT_NAMES & turn.keys() or len(turn) == 1 for turn in turns)
