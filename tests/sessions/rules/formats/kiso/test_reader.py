import json

import msgspec
import pytest

from sessions_app.rules.context.branches import active_messages
from sessions_app.rules.formats.feeding import read_chunk
from sessions_app.rules.formats.kiso.reader import KisoReader
from sessions_app.rules.formats.layouts import RecordChunk
from sessions_app.rules.transcript import Kind, Purpose, TokenUsage
from tests.sessions.rules.formats.importing import requests_in
from tests.sessions.rules.formats.outcome import read
from tests.sessions.rules.formats.samples import save

STOP = {"type": "stop"}


def lines(*events):
    return [
        {"runId": "run-1", "ts": 1772359200000 + seq, "event": {"seq": seq} | event}
        for seq, event in enumerate(events)
    ]


def user(content, **more):
    return {"type": "user_input", "content": content, **more}


def text(delta):
    return {"type": "text_delta", "text": delta}


def call(call_id, name="read_file"):
    return {"type": "tool_call_end", "callId": call_id, "name": name, "input": {"path": "a.py"}}


def result(call_id, content, **more):
    return {"type": "tool_result", "callId": call_id, "content": content, **more}


def usage(total, cached, written=None):
    counts = {"inputTokens": total, "cacheRead": cached, "cacheWrite": written}
    return {"type": "usage", "outputTokens": 5} | counts


@pytest.fixture
def log(tmp_path):
    return lambda *events: read(save(tmp_path / "fix-login.jsonl", lines(*events)))


def test_deltas_make_one_message_of_blocks(log):
    thinking, end = {"type": "thinking", "text": "Hm"}, {"type": "text_end"}
    outcome = log(user("Go"), thinking, thinking, text("On"), text("e"), end, text("Two"))
    assert outcome.texts == ["Go", "One\n\nTwo"]
    assert outcome.context[1].thinking == "HmHm"
    assert outcome.reader.info.source_id == "fix-login"


def test_results_follow_their_response_in_call_order_and_input_waits(log):
    events = [call("a"), call("b"), result("b", "B"), text("Done"), STOP, user("And")]
    assert log(user("Go"), *events, result("a", "A")).texts == ["Go", "Done", "A", "B", "And"]


def test_abandoned_output_goes_with_its_results_but_is_still_spend(log):
    abandon = {"type": "model_output_abandoned", "voidFromSeq": 0}
    void = [usage(50, 0), call("a"), call("b"), result("a", "A"), abandon, result("b", "B")]
    outcome = log(user("Go"), *void, text("Again"), STOP)
    assert outcome.texts == ["Go", "Again"]
    assert outcome.spend == TokenUsage(input=50, output=5)


@pytest.mark.parametrize(("content", "texts"), [("New", ["New", "Ok"]), (None, ["Ok"])])
def test_input_can_be_replaced_or_removed(log, content, texts):
    change = {"type": "user_input_replaced", "replaces": 0, "content": content}
    assert log(user("Old"), change, text("Ok"), STOP).texts == texts


def test_the_summary_that_covers_most_replaces_what_it_covers(log):
    turns = [event for n in "123" for event in (user(f"Ask {n}"), text(f"Say {n}"), STOP)]
    summaries = [{"type": "summarized", "coversToSeq": n, "summary": f"To {n}"} for n in (2, 5, 2)]
    assert log(*turns, *summaries).texts == ["To 5", "Ask 3", "Say 3"]


def test_microcompaction_spares_pinned_edit_and_later_results(log):
    calls = [call("a"), call("b"), call("c", "edit_file"), call("d"), STOP]
    results = [result("a", "A"), result("b", "B", tags=["do-not-compact"]), result("c", "C")]
    clear = {"type": "microcompacted", "beforeSeq": 8}
    texts = log(user("Go"), *calls, *results, result("d", "D"), clear).texts
    assert texts[2:] == ["[old tool output cleared: read_file a.py]", "B", "C", "D"]


def test_an_old_compaction_replaces_results_by_number_or_call(log):
    cleared = [{"eventSeq": 3, "callId": "b", "content": "1"}, {"callId": "b", "content": "2"}]
    events = [call("a"), call("b"), STOP, result("a", "A"), result("b", "B")]
    assert log(*events, {"type": "compacted", "cleared": cleared}).texts[1:] == ["1", "2"]


@pytest.mark.parametrize(
    ("counts", "fresh"), [((1000, 900), 100), ((100, 900), 100), ((1000, 900, 50), 1000)]
)
def test_input_includes_the_cache_except_on_the_anthropic_route(log, counts, fresh):
    assert log(user("Go"), text("Ok"), usage(*counts), STOP).spend.input == fresh


def test_a_gap_is_reported_and_a_repeated_number_loses_nothing(log):
    outcome = log(user("One"), user("Two", seq=0))
    assert outcome.texts == ["One", "Two"]
    assert [(p.line, p.skipped) for p in outcome.problems] == [(2, False)]


def test_the_files_beside_a_log_give_its_model_folder_and_summary_cost(log, tmp_path):
    profile = {"modelId": "m-1", "workspace": "/shop", "provider": {"apiId": "anthropic-messages"}}
    save(tmp_path / "fix-login.meta.json", [{"profile": profile}])
    trace = [{"kind": "header"}, {"kind": "summary", "canonical": {"input": 70, "output": 7}}]
    save(tmp_path / "traces" / "fix-login.jsonl", trace)
    summary = {"type": "summarized", "coversToSeq": 3, "summary": "So far"}
    end = {"type": "terminal", "outcome": {"kind": "completed"}}
    outcome = log(
        user("A skill", via={"line": "/ship"}), text("Ok"), usage(90, 9), STOP, summary, end
    )
    info = outcome.reader.info
    assert (info.model, info.cwd, info.title, info.outcome) == (
        "m-1",
        "/shop",
        "/ship",
        "completed",
    )
    costs = [(request.purpose, request.usage.input) for request in outcome.requests]
    assert costs == [(Purpose.TURN, 90), (Purpose.SUMMARY, 70)]


def test_stopping_after_any_line_changes_nothing(log):
    huge = call("a") | {"input": {"limit": 10**30}}
    events = [user("Go"), usage(9, 0), text("A"), huge, result("a", "R"), text("B"), STOP]
    reader, seen = KisoReader(), []
    for line in lines(*events):
        seen += read_chunk(reader, RecordChunk(b"", [(1, json.dumps(line).encode())], [], 1))[0]
        reader = msgspec.msgpack.decode(msgspec.msgpack.encode(reader), type=KisoReader)
    whole = log(*events)
    assert (active_messages(seen), requests_in(seen)) == (whole.messages, whole.requests)


def in_kisos_shape(message):
    shape = {"role": message.role, "text": message.text, "reasoning": message.thinking}
    shape["calls"] = [(call.id, call.name, call.arguments) for call in message.calls]
    return shape | {"callId": message.call_id, "isError": message.is_error}


def assert_same_as_kisos(context, log):
    expected = json.loads(log.with_suffix(".context.json").read_bytes())
    assert len(context) == len(expected), log.name
    for ours, theirs in zip(context, expected, strict=True):
        if ours.kind is Kind.SUMMARY:
            assert theirs["content"].endswith(f"\n{ours.text}")
            continue
        blocks = theirs.get("blocks", [])
        assert in_kisos_shape(ours) == {
            "role": theirs["role"],
            "text": theirs.get("content") or "\n\n".join(b["text"] for b in blocks if "text" in b),
            "reasoning": theirs.get("reasoning", ""),
            "calls": [(b["callId"], b["name"], b["input"]) for b in blocks if "callId" in b],
            "callId": theirs.get("callId", ""),
            "isError": theirs.get("isError", False),
        }


@pytest.mark.corpus
def test_contexts_match_kisos_own(corpus):
    logs = sorted((corpus / "origin" / "kiso").glob("*.jsonl"))
    assert logs
    for log in logs:
        assert_same_as_kisos(read(log).context, log)


def test_only_events_of_an_unknown_type_are_counted(log):
    outcome = log(user("Go"), {"type": "permission_decided"}, {"type": "hologram"})
    assert outcome.reader.info.unknown_records == {"hologram": 1}


@pytest.mark.parametrize("name", ["run.jsonl", "run.JSONL", "run.Jsonl.GZ", "run.JSON"])
def test_the_case_of_the_ending_has_no_part_in_the_id(tmp_path, name):
    assert KisoReader.start(tmp_path / name).info.source_id == "run"
