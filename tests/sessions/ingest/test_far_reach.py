"""A record may point further back than a reader's stored state goes."""

import pytest

from sessions_app.ingest.sync import sync_paths
from sessions_app.models import Session
from sessions_app.rules.formats.gemini import reader as gemini_reader
from sessions_app.rules.formats.kiso import reader as kiso_reader
from sessions_app.rules.packing.source_parser import SourceParser
from sessions_app.storage import history
from tests.sessions.rules.formats.samples import save

TURNS = 2200
KEPT = ["Q0", "A0", "Q1", "A1"]


def claude():
    def line(kind, uuid, parent, text=""):
        message = {"message": {"role": kind, "content": text}} if text else {}
        return {"type": kind, "uuid": uuid, "parentUuid": parent, "sessionId": "s", **message}

    def turn(n, after):
        return [
            line("user", f"q{n}", after, f"Q{n}"),
            line("assistant", f"a{n}", f"q{n}", f"A{n}"),
            line("progress", f"p{n}", f"a{n}"),
        ]

    return lambda n: turn(n, f"p{n - 1}" if n else None), turn("x", "p1")


def codex():
    def turn(n):
        header = [{"type": "session_meta", "payload": {"id": "s"}}] * (n == 0)
        said = {"user": f"Q{n}", "assistant": f"A{n}"}
        items = ({"type": "message", "role": r, "content": [{"text": t}]} for r, t in said.items())
        return header + [{"type": "response_item", "payload": item} for item in items]

    rollback = {"type": "thread_rolled_back", "num_turns": TURNS - 2}
    return turn, [{"type": "event_msg", "payload": rollback}, *turn("x")]


def pi():
    def line(role, own, parent, text):
        message = {"role": role, "content": text}
        return {"type": "message", "id": own, "parentId": parent, "message": message}

    def turn(n, after):
        return [{"type": "session", "id": "s", "timestamp": 1}] * (n == 0) + [
            line("user", f"q{n}", after, f"Q{n}"),
            line("assistant", f"a{n}", f"q{n}", f"A{n}"),
            {"type": "label", "id": f"p{n}", "parentId": f"a{n}"},
        ]

    return lambda n: turn(n, f"p{n - 1}" if n else None), turn("x", "p1")


def gemini():
    def turn(n):
        return [{"sessionId": "s", "projectHash": "0"}] * (n == 0) + [
            {"id": f"q{n}", "type": "user", "content": f"Q{n}"},
            {"id": f"a{n}", "type": "gemini", "content": f"A{n}"},
        ]

    return turn, [{"$rewindTo": "q2"}, *turn("x")]


def kiso_events(first, *events):
    return [{"runId": "r", "event": event | {"seq": first + n}} for n, event in enumerate(events)]


def kiso_turn(n):
    said = {"type": "user_input", "content": f"Q{n}"}, {"type": "text_delta", "text": f"A{n}"}
    return kiso_events(3 * n, *said, {"type": "stop"})


@pytest.fixture(params=["at once", "as it grows", "after the file was emptied"])
def context_of(request, actor, tmp_path, monkeypatch):
    for module in (gemini_reader, kiso_reader):
        monkeypatch.setattr(module, "REMEMBERED", 1000)
    path, replays = tmp_path / "s.jsonl", []
    replay = SourceParser._replay
    monkeypatch.setattr(SourceParser, "_replay", lambda p: replays.append(replay(p)))

    def read(turn, ending):
        start = [record for n in range(TURNS - 1) for record in turn(n)]
        last = turn(TURNS - 1)
        if request.param != "at once":
            sync_paths(actor, [save(path, start)])
            start = start if request.param == "as it grows" else []
            sync_paths(actor, [save(path, start + last)])
            assert not replays, "an ordinary turn reads no history"
        assert sync_paths(actor, [save(path, start + last + ending)])["skipped_lines"] == 0
        return [message.text for message in history.current_context(Session.objects.get())]

    return read


@pytest.mark.parametrize("agent", [claude, codex, pi, gemini])
def test_a_rewind_to_the_third_prompt(context_of, agent):
    assert context_of(*agent()) == [*KEPT, "Qx", "Ax"]


def test_kiso_summarizes_only_the_first_turn(context_of):
    summary = {"type": "summarized", "coversToSeq": 2, "summary": "So far."}
    context = context_of(kiso_turn, kiso_events(3 * TURNS, summary))
    assert (context[1], len(context)) == ("Q1", 2 * TURNS - 1)


def test_kiso_takes_back_an_early_prompt(context_of):
    removal = {"type": "user_input_replaced", "replaces": 3, "content": None}
    assert context_of(kiso_turn, kiso_events(3 * TURNS, removal))[:3] == ["Q0", "A0", "A1"]


def test_pi_keeps_a_tail_from_an_early_entry_without_a_message(context_of):
    entry = {"type": "compaction", "id": "c", "parentId": f"p{TURNS - 1}", "summary": "So far."}
    context = context_of(pi()[0], [entry | {"firstKeptEntryId": "p0"}])
    assert (context[1], len(context)) == ("Q1", 2 * TURNS - 1)
