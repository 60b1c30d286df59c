"""Files as people have them, through `kramweb sync` and back out of the store."""

import json
import os

import pytest

from sessions_app.models import Request, Session
from sessions_app.storage import history
from sessions_app.storage.archive import iter_original
from tests.sessions.rules.formats.databases import CONTAINERS, connect, insert, kram_database
from tests.sessions.rules.formats.kiso.test_reader import assert_same_as_kisos
from tests.sessions.rules.formats.outcome import expected_gist, gist
from tests.sessions.rules.formats.samples import (
    BILLED,
    DOCUMENTS,
    LISTS,
    LOGS,
    SAMPLES,
    TIMES,
    Talk,
    agent_of,
    as_lines,
    sample,
    save,
)
from tests.sessions.rules.formats.savings import SAVINGS
from tests.sessions.rules.formats.test_odd_files import twice

every_format = pytest.mark.parametrize("name", SAMPLES)


@pytest.fixture
def sync(kramweb, tmp_path):
    return lambda: json.loads(kramweb("sync", tmp_path, "--json").stdout)


def contexts():
    return [gist(history.current_context(session)) for session in Session.objects.order_by("pk")]


def assert_one_whole_session(name):
    assert contexts() == [expected_gist()]
    assert Session.objects.get().agent == agent_of(name)
    assert Request.objects.count() == (2 if name in BILLED else 0)


@pytest.mark.parametrize("name", ["claude", "gemini"])
def test_a_file_saved_again_in_any_way_stays_the_same_session(sync, tmp_path, name):
    for how, saving in SAVINGS.items():
        path = save(tmp_path / "a.jsonl", saving(sample(name)))
        report = sync()
        assert (report["failed"], report["skipped_lines"]) == ([], 0), how
        assert_one_whole_session(name)
        assert b"".join(iter_original(Session.objects.get())) == path.read_bytes(), how


@every_format
def test_odd_characters_are_stored_everywhere_that_text_goes(sync, kramweb, tmp_path, name):
    records = sample(name, prompt="Fix a@@b", output="c@@d", cwd="/shop@@", id="id@@")
    odd = "\u2028".encode() + rb"\u0000\ud83d" + b"\xe9"
    save(tmp_path / "a.jsonl", as_lines(records).encode().replace(b"@@", odd))
    assert sync()["failed"] == []
    shown = "\u2028\0\ufffd\ufffd"
    assert contexts() == [expected_gist(f"Fix a{shown}b", f"c{shown}d")]
    assert kramweb.json("sessions")[0]["title"].startswith("Fix a")


def test_a_13_megabyte_line_and_a_line_of_garbage(sync, tmp_path):
    output = "x" * 13_000_000
    save(
        tmp_path / "a.jsonl", as_lines(sample("claude", output=output)).replace("\n", "\noops\n", 1)
    )
    assert sync()["skipped_lines"] == 1
    assert contexts() == [expected_gist(output=output)]


@every_format
def test_missing_usage_and_odd_times(sync, tmp_path, name):
    times = (TIMES[3].removesuffix("Z"), None, TIMES[0], None)
    save(tmp_path / "a.jsonl", sample(name, billed=False, times=times))
    assert sync()["failed"] == []
    assert (contexts(), Request.objects.count()) == ([expected_gist()], 0)


def test_a_parent_cycle(sync, tmp_path):
    records = sample("claude")
    records[0]["parentUuid"] = records[-1]["uuid"]
    save(tmp_path / "a.jsonl", records)
    sync()
    assert_one_whole_session("claude")


def test_sessions_that_are_each_others_parent(sync, kramweb, tmp_path):
    for own, parent in ("ab", "ba", "cc"):
        [export] = sample("opencode", id=own, billed=False)
        export["info"]["parentID"] = parent
        save(tmp_path / f"{own}.json", [export])
    assert sync()["imported"] == 3
    assert len(kramweb.json("sessions", "--subagents")) == 3


@pytest.mark.parametrize("name", LOGS)
def test_a_reused_tool_id(sync, kramweb, tmp_path, name):
    save(tmp_path / "a.jsonl", twice(name))
    sync()
    messages = kramweb.json("export", Session.objects.get().uid)
    results = {m["tool_call_id"]: m["content"] for m in messages if m["role"] == "tool"}
    assert list(results.values()) == ["first", "second"]


@every_format
def test_a_session_in_two_folders_and_under_a_new_name_is_one(sync, tmp_path, name):
    first = save(tmp_path / "one" / "a.jsonl", sample(name))
    save(tmp_path / "two" / "a.jsonl", sample(name))
    sync()
    assert_one_whole_session(name)
    first.rename(tmp_path / "one" / "a (renamed).jsonl")
    sync()
    assert_one_whole_session(name)


@pytest.mark.parametrize("name", LOGS | LISTS)
def test_a_file_that_grows_in_pieces_ends_up_as_a_whole_one(sync, tmp_path, name):
    whole = as_lines(sample(name)).encode()
    for end in [*range(0, len(whole), len(whole) // 4), len(whole)]:
        save(tmp_path / "a.jsonl", whole[:end])
        report = sync()
        assert (report["failed"], report["skipped_lines"]) == ([], 0)
    assert_one_whole_session(name)


@pytest.mark.parametrize("name", ["kiso", "messages-chat", "atif"])
def test_different_conversations_with_one_name_or_opening_stay_apart(sync, tmp_path, name):
    for output in ("one", "two"):
        own_id = f"run-{output}" if name == "kiso" else "run"
        save(tmp_path / output / "a.jsonl", sample(name, output=output, id=own_id))
    sync()
    assert sorted(context[2][1] for context in contexts()) == ["one", "two"]
    assert Request.objects.count() == {"kiso": 4, "atif": 3}.get(name, 0)  # the opening is shared


@pytest.mark.parametrize("name", LOGS | DOCUMENTS)
def test_copies_that_differ_only_in_their_output_are_both_kept(sync, tmp_path, name):
    outputs = ["x" * 20_000 + ending for ending in ("one", "two")]  # past the stored preview
    for n, output in enumerate(outputs):
        save(tmp_path / str(n) / "a.jsonl", sample(name, output=output))
    assert (sync()["imported"], sync()["imported"]) == (2, 0)
    assert sorted(context[2][1] for context in contexts()) == outputs


@pytest.mark.parametrize("order", [(False, True), (True, False)])
def test_the_copy_that_has_the_bills_counts(sync, tmp_path, order):
    for billed in order:
        save(tmp_path / f"{billed}.jsonl", sample("claude", billed=billed))
        sync()
    assert_one_whole_session("claude")


def test_a_copy_whose_last_message_gained_a_call_has_grown(sync, tmp_path):
    [document] = sample("gemini")
    asked, answered, *_ = document["messages"]
    save(tmp_path / "backup.json", [document | {"messages": [asked, answered | {"toolCalls": []}]}])
    sync()
    save(tmp_path / "later.json", [document])
    sync()
    assert_one_whole_session("gemini")


def test_a_gemini_session_that_gains_a_twin_is_still_one(sync, tmp_path):
    [document] = sample("gemini", output="Output that the agent masks later")
    save(tmp_path / "chats" / "session-1.json", [document | {"messages": document["messages"][:2]}])
    sync()
    save(tmp_path / "chats" / "session-1.jsonl", sample("gemini-lines"))
    sync()
    assert_one_whole_session("gemini")


@pytest.mark.parametrize("name", ["claude", "codex", "pi", "opencode"])
def test_a_windows_path_names_its_project(sync, tmp_path, name):
    save(tmp_path / "a.jsonl", sample(name, cwd="C:\\Users\\dev\\My Shop"))
    sync()
    assert Session.objects.get().project.name == "My Shop"


@pytest.mark.skipif(os.name == "nt", reason="links need privileges")
def test_a_link_loop_and_a_bad_file_stop_nothing_else(sync, tmp_path):
    save(tmp_path / "good.jsonl", sample("pi"))
    save(tmp_path / "cut.json", SAVINGS["pretty"](sample("gemini"))[:-40])
    (tmp_path / "loop").symlink_to(tmp_path)
    [failure] = sync()["failed"]
    assert (failure["path"].endswith("cut.json"), "cut short" in failure["reason"]) == (True, True)
    assert_one_whole_session("pi")


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_container_is_read_once(sync, tmp_path, name):
    CONTAINERS[name](tmp_path)
    assert (sync()["imported"], sync()["imported"]) == (1, 0)
    assert_one_whole_session(agent_of(name))


def test_a_locked_database_is_read_at_the_next_sync(sync, tmp_path, monkeypatch):
    monkeypatch.setattr("sessions_app.rules.formats.database.LOCK_WAIT_SECONDS", 0)
    with connect(kram_database(tmp_path)) as agent:
        agent.execute("BEGIN EXCLUSIVE")
        assert "locked" in sync()["failed"][0]["reason"]
    sync()
    assert_one_whole_session("kram")


def test_a_database_that_changes_only_in_its_log_is_read_again(sync, tmp_path):
    with connect(kram_database(tmp_path)) as agent:
        agent.execute("PRAGMA journal_mode=WAL")
        sync()
        insert(agent, "messages", session_id=Talk.id, role="user", content="One more")
        sync()
    assert contexts() == [[*expected_gist(), ("user", "One more", [], "")]]


@pytest.mark.corpus
def test_every_other_format_in_the_corpus_imports(kramweb, corpus):
    home = corpus / "home"
    folders = [
        home / ".gemini",
        home / ".kiso",
        home / ".local",
        corpus / "loose",
        corpus / "origin",
    ]
    report = kramweb.json("sync", *folders)
    assert (report["failed"], report["skipped_lines"]) == ([], 0)
    agents = {agent_of(name) for name in (*DOCUMENTS, *LISTS, "kiso")}
    assert set(Session.objects.values_list("agent", flat=True)) == agents
    for log in (corpus / "origin" / "kiso").glob("*.jsonl"):
        assert_same_as_kisos(history.current_context(Session.objects.get(source_id=log.stem)), log)


def test_a_fault_that_skips_no_line_is_told_by_the_sync_and_the_page(kramweb, client, tmp_path):
    chat = [*sample("messages-chat"), *[{"role": "asistant", "content": "Bye"}] * 2]
    path = save(tmp_path / "a.json", [{"messages": chat}])
    assert kramweb("sync", path).stderr.count('unknown role "asistant"') == 1
    assert 'href="#problems"' in client.get(f"/sessions/{Session.objects.get().uid}/").text
