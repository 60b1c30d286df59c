import pytest

from sessions_app.ingest.sync import sync_paths
from sessions_app.models import Session


@pytest.fixture
def imported(actor, home):
    """Writes a log, imports it and returns its session."""

    def load(log):
        result = sync_paths(actor, [log.write(home)])
        assert result["failed"] == []
        return Session.objects.get(source_id=log.session_id)

    return load


@pytest.fixture(autouse=True)
def no_fault_is_swallowed(caplog):
    yield
    assert [
        r.getMessage() for r in caplog.get_records("call") if r.name == "ledger_app.booking"
    ] == []
