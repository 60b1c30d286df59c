"""The companion as a process."""

import json

from tests.companion import Companion, rows
from tests.logs import ClaudeLog
from tests.product import wait_for


def test_it_imports_the_session_and_keeps_what_the_agent_reports(product, home):
    product.environment["KRAMWEB_DATABASE_URL"] = "postgres://team.invalid/kramweb"
    log = ClaudeLog().turns(2)
    with Companion(product) as companion:
        assert companion.notice("Standing")["ask_from"] is None
        companion.open(log, log.write(home), version="2.1.358")
        companion.ask(
            "Report",
            status="waiting",
            waiting_for="permission prompt",
            limits=[{"kind": "five_hour", "percent_used": 23.5}],
            breakdown={"skills": [{"name": "review", "tokens": 70}]},
        )
        states = "SELECT reported FROM sessions_app_session"
        wait_for(lambda: rows(product, states) == [("permission",)])
        assert rows(product, "SELECT percent_used FROM sessions_app_limitreading") == [(23.5,)]
        connections = "SELECT agent_version, closed_at, packed_breakdown FROM live_app_connection"
        [(version, closed_at, breakdown)] = rows(product, connections)
        assert (version, closed_at) == ("2.1.358", None)
        assert json.loads(breakdown) == {"skills": [{"name": "review", "tokens": 70}]}

        companion.process.stdin.write(b"not JSON\n")
        assert "connect the agent again" in companion.reply(companion.send("Unheard"))["error"]
    assert companion.process.returncode == 0
    assert rows(product, states) == [("closed",)]
    assert rows(product, connections)[0][1]


def test_a_close_that_is_not_waited_for_is_still_recorded(product, home):
    log = ClaudeLog().turns(2)
    with Companion(product) as companion:
        companion.open(log, log.write(home))
        companion.send("Close")
    assert rows(product, "SELECT 1 FROM live_app_connection WHERE closed_at") == [(1,)]
