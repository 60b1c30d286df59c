import pytest

from sessions_app.rules.transcript import Purpose, Role, Terms, TokenUsage
from tests.sessions.rules.formats.outcome import expected_gist, gist, read
from tests.sessions.rules.formats.samples import sample, save


@pytest.fixture
def load(tmp_path):
    return lambda records, name="file.json": read(save(tmp_path / name, records))


def test_an_id_made_from_content_survives_growth_and_renaming(load):
    def ids(keep, **changes):
        [trajectory] = sample("atif", id="run", **changes)
        trajectory["steps"] = trajectory["steps"][:keep]
        chat = sample("messages-chat", **changes)[:keep]
        files = ([trajectory], chat, [{"messages": chat}])
        return [load(records, f"{keep}.json").reader.info.source_id for records in files]

    assert ids(2) == ids(4)
    assert ids(4)[1] == ids(4)[2]
    assert not set(ids(4)) & set(ids(4, prompt="Another"))


@pytest.mark.parametrize("name", ["messages", "history", "data", "input"])
@pytest.mark.parametrize("shape", ["messages-chat", "messages-responses"])
def test_a_list_is_found_under_its_usual_names(load, name, shape):
    assert gist(load([{name: sample(shape)}]).context) == expected_gist()


def test_a_logged_completion_bills_its_reply_and_a_bare_total_is_only_spend(load):
    *messages, reply = sample("messages-chat")
    usage = {"prompt_tokens": 90, "prompt_tokens_details": {"cached_tokens": 80}}
    log = {"messages": messages, "model": "gpt-5", "usage": usage | {"completion_tokens": 5}}
    outcome = load([log | {"choices": [{"message": reply}]}])
    [request] = outcome.requests
    assert gist(outcome.context) == expected_gist()
    assert (request.usage, request.model) == (
        TokenUsage(input=10, cache_read=80, output=5),
        "gpt-5",
    )
    assert (request.purpose, request.first_key) == (Purpose.TURN, outcome.context[-1].key)
    assert load([log]).requests[0].purpose is Purpose.SIDE


def test_anthropic_blocks(load):
    image = {"type": "image", "source": {"media_type": "image/png", "data": "AAEC"}}
    failure = {"type": "tool_result", "tool_use_id": "c", "content": [image], "is_error": True}
    reply = [{"type": "thinking", "thinking": "Hm"}, {"type": "tool_use", "id": "c", "name": "see"}]
    messages = [
        {"role": "assistant", "content": reply},
        {"role": "user", "content": [failure, {"type": "novel", "n": 1}]},
    ]
    document = {"system": [{"type": "text", "text": "Be brief"}], "messages": messages}
    system, call, result, rest = load([document]).context
    assert (system.role, system.text, call.thinking) == (Role.SYSTEM, "Be brief", "Hm")
    assert (result.tool, result.is_error, result.images[0].data) == ("see", True, b"\0\1\2")
    assert rest.text == '{"n":1,"type":"novel"}'


def test_a_log_of_growing_requests_is_one_conversation_with_a_bill_for_each(load):
    def exchange(*history, reply):
        usage = {"prompt_tokens": 9}
        return {"messages": history, "choices": [{"message": reply}], "usage": usage}

    prompt, call, result, reply = sample("messages-chat")
    retried = reply | {"content": "A reply that was asked for again"}
    later = [exchange(prompt, call, result, reply=answer) for answer in (retried, reply)]
    outcome = load([exchange(prompt, reply=call), *later])
    assert (gist(outcome.context), len(outcome.requests)) == (expected_gist(), 3)


def test_a_message_that_a_later_request_brings_back_is_in_the_context(tmp_path):
    opening = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    requests = [
        {"messages": [*opening, {"role": "user", "content": text}]} for text in ("A", "B", "A")
    ]
    assert read(save(tmp_path / "proxy.jsonl", requests)).texts == ["Hi", "Hello", "A"]


def test_an_anthropic_reply_names_its_hourly_writes_terms_and_searches(load):
    usage = {
        "input_tokens": 3,
        "cache_creation_input_tokens": 900,
        "cache_creation": {"ephemeral_5m_input_tokens": 300, "ephemeral_1h_input_tokens": 600},
        "server_tool_use": {"web_search_requests": 2, "web_fetch_requests": 5},
        "speed": "standard",
        "inference_geo": "us",
    }
    reply = {"role": "assistant", "content": "Found", "usage": usage}
    asked = {"speed": "fast", "service_tier": "auto", "output_config": {"effort": "high"}}
    outcome = load([{"messages": [{"role": "user", "content": "Look"}, reply], **asked}])
    [request] = outcome.requests
    assert request.usage == TokenUsage(input=3, cache_write=900, cache_write_1h=600)
    assert (request.terms, request.web_searches) == (Terms("standard", "auto", "us"), 2)
    assert outcome.reader.info.effort == "high"


def test_an_openai_response_pays_for_its_own_searches_only(load):
    def search(kind):
        return {"type": "web_search_call", "action": {"type": kind}}

    prompt, reply = {"role": "user", "content": "Look"}, {"role": "assistant", "content": "Found"}
    response = {
        "input": [prompt, search("search"), reply, prompt],
        "output": [search("search"), search("open_page"), {"type": "hologram"}, reply],
        "usage": {"input_tokens": 90, "input_tokens_details": {"cache_write_tokens": 80}},
        "service_tier": "priority",
    }
    outcome = load([response])
    [request] = outcome.requests
    assert (request.terms, request.web_searches) == (Terms(service_tier="priority"), 1)
    assert request.usage == TokenUsage(input=10, cache_write=80)
    assert outcome.reader.info.unknown_records == {"hologram": 1}


@pytest.mark.parametrize("is_document", [False, True])
@pytest.mark.parametrize(
    ("odd", "told"),
    [({"role": "asistant"}, 'unknown role "asistant"'), ({"rol": "user"}, "no role")],
)
def test_a_message_with_a_misspelt_role_is_kept_and_named(load, odd, told, is_document):
    chat = [
        {"role": "user", "content": "One"},
        odd | {"content": "Two"},
        {"role": "assistant", "content": "Three"},
    ]
    outcome = load([{"messages": chat}] if is_document else chat)
    assert outcome.texts == ["One", "Two", "Three"]
    [problem] = outcome.problems
    assert told in problem.reason


def test_a_message_without_a_role_has_no_part_in_the_id(load):
    chat = sample("messages-chat")
    with_it = load([{"content": "Two"}, *chat], "other.json")
    assert with_it.reader.info.source_id == load(chat).reader.info.source_id
