import pytest

from sessions_app.rules.transcript import TokenUsage
from tests.sessions.rules.formats.databases import (
    add_opencode_rows,
    connect,
    opencode_database,
    opencode_rows,
    opencode_storage,
)
from tests.sessions.rules.formats.samples import OUTPUT, REPLY, save
from tests.sessions.rules.formats.test_containers import fingerprints, only


def test_a_part_changed_in_place_changes_the_fingerprint(tmp_path):
    database, session_file = opencode_database(tmp_path), opencode_storage(tmp_path)
    before = fingerprints(database), fingerprints(session_file)
    with connect(database) as agent:
        agent.execute("UPDATE part SET time_updated = 2, data = '{\"ty' WHERE id = 'msg_30'")
    save(tmp_path / "storage" / "part" / "msg_3" / "prt_0.json", '{"ty')
    for path, earlier in zip((database, session_file), before, strict=True):
        assert fingerprints(path) != earlier
        assert only(path).texts[-1] == OUTPUT
        assert "damaged part" in only(path).problems[0].reason


@pytest.mark.parametrize("column", ["message_id", "session_id", "data"])
def test_the_case_of_a_column_makes_no_difference(tmp_path, column):
    path = opencode_database(tmp_path)
    before = only(path).texts
    with connect(path) as agent:
        agent.execute(f"ALTER TABLE part RENAME COLUMN {column} TO {column.upper()}")
    assert only(path).texts == before


@pytest.mark.parametrize(("sessions", "last"), [("session", REPLY), ("session_v2", "Newer")])
def test_opencodes_older_tables_count_until_a_session_is_migrated(tmp_path, sessions, last):
    row = ("user", {"text": "Newer"})
    path = add_opencode_rows(opencode_database(tmp_path), row, sessions=sessions)
    assert only(path).texts[-1] == last


def test_opencodes_newer_rows_bring_bills_compactions_and_failures(tmp_path):
    state = {"status": "error", "input": {}, "error": {"message": "No such file"}}
    path = opencode_rows(
        tmp_path,
        ("compaction", {"status": "completed", "summary": "So far", "recent": "Lately"}),
        ("compaction", {"status": "running", "summary": "Half"}),
        ("shell", {"command": "ls", "output": {"output": "app.py"}}),
        ("assistant", {"content": [{"type": "tool", "id": "c2", "name": "read", "state": state}]}),
    )
    outcome = only(path)
    assert outcome.texts == ["So far\n\nLately", "$ ls\napp.py", "", "No such file"]
    assert outcome.context[-1].is_error
    assert outcome.spend == TokenUsage(input=200, cache_read=1800, output=20)
    assert {request.model for request in outcome.requests} == {"gpt-5"}


def test_only_rows_of_an_unknown_type_are_counted(tmp_path):
    info = only(opencode_rows(tmp_path, ("hologram", {}))).reader.info
    assert (info.unknown_records, info.provider) == ({"hologram": 1}, "openai")


def test_the_database_gives_a_sessions_own_sum(tmp_path):
    path = opencode_database(tmp_path)
    with connect(path) as agent:
        for name, tokens in (("input", 5), ("output", 2), ("reasoning", 1), ("cache_read", 9)):
            agent.execute(f"ALTER TABLE session ADD tokens_{name} DEFAULT {tokens}")
    assert only(path).reader.info.logged_totals.usage == TokenUsage(5, 9, output=3)
