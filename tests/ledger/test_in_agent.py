"""Compactions that a running agent took, and what it then read back, as they are booked."""

import csv
import io
from dataclasses import replace
from datetime import timedelta

import pytest
from django.utils import timezone

from ledger_app import promises, upkeep
from ledger_app.models import BookedSession
from ledger_app.read_back_rates import measured_rate
from ledger_app.replays import run_replay
from ledger_app.reports import LedgerReport
from ledger_app.scope import LedgerScope
from live_app.injections import record_injection
from sessions_app.models import Compaction, Session
from sessions_app.rules.compaction.read_backs import ASSUMED_RATE
from sessions_app.rules.policy.policy import Policy
from sessions_app.rules.transcript import Billed, Message, Role, TokenUsage, ToolCall
from sessions_app.signals import usage_changed
from sessions_app.storage.cursor import end_position
from sessions_app.storage.removal import delete_session
from sessions_app.storage.writer import record_events
from tests.logs import ClaudeLog

MODEL = "claude-opus-4-7"


class Agent:
    """Each request is booked as it arrives, five minutes less a second after the one before."""

    def __init__(self, session):
        self.session, self.at, self.context = session, session.last_active_at, 90_000

    def calls(self, *calls, tokens=1_000):
        self.at += timedelta(seconds=299)
        key = f"r{self.session.step_count}"
        made = [ToolCall(f"{key}.{n}", *call) for n, call in enumerate(calls)]
        usage = TokenUsage(cache_read=self.context - 1_000, cache_write=1_000)
        results = (
            Message(key=call.id, role=Role.TOOL, call_id=call.id, text="word" * tokens, at=self.at)
            for call in made
        )
        reply = Message(key=key, role=Role.ASSISTANT, calls=made, at=self.at)
        bill = Billed(key=key, usage=usage, model=MODEL, at=self.at, first_key=key)
        record_events(self.session, [reply, bill, *results])
        self.context += tokens * len(calls)
        return self

    def takes_compaction(self, **fields):
        at, position = self.at + timedelta(seconds=1), end_position(self.session)
        Compaction.objects.create(
            uid=f"c{position}",
            session=self.session,
            at=at,
            position=position,
            origin="kramweb",
            state="applied",
            covers=True,
            is_in_agent=True,
            tokens_before=self.context,
            **{"agent_threshold": 100_000} | fields,
        )
        usage_changed.send(Compaction, changes={self.session.pk: at})
        self.context = 40_000
        return self


@pytest.fixture
def agent(imported, home):
    return Agent(imported(ClaudeLog(cwd=str(home), model=MODEL).turns(1)))


def booked(actor):
    return LedgerReport(LedgerScope(actor)).totals.of_source("kramweb")


READ, WORK = ("Read", {"file_path": "a.py"}), ("Bash", {"command": "make"})
HISTORY = ("mcp__kramweb__kramweb_history", {"query": "rule"})


def test_only_what_we_folded_is_charged_when_it_is_read_again(agent, actor):
    agent.calls(READ).calls(READ).takes_compaction()
    agent.calls(("Read", {"file_path": "new.py"})).calls(WORK)
    assert booked(actor).injected_tokens == 0
    agent.calls(("Bash", {"command": "cat ./a.py"}), WORK).calls(READ).calls(WORK)
    figures = booked(actor)
    assert figures.fetched_tokens == pytest.approx(1_000, rel=0.05)
    assert (figures.read_again_tokens, figures.extra_requests) == (2 * figures.fetched_tokens, 0)
    assert upkeep.differences() == []


def test_every_surface_shows_the_new_lines_and_they_sum(agent, actor, kramweb, client):
    agent.calls(READ).takes_compaction().calls(HISTORY).calls(READ).calls(WORK)
    agent.calls(WORK, tokens=20_000).calls(WORK).calls(WORK)
    figures = booked(actor)
    assert figures.extra_requests == 2
    assert min(figures.read_back_pico, figures.spared_pico, figures.larger_pico) > 0
    assert upkeep.differences() == []

    ours = kramweb.json("ledger")["totals"]["by_source"]["kramweb"]
    charges = ours["injected_usd"] + ours["rewrite_usd"] + ours["summary_usd"]
    assert ours["net_usd"] == pytest.approx(ours["avoided_usd"] - charges)
    parts = ("larger", "read_back", "read_again", "extra_request")
    assert ours["injected_usd"] == pytest.approx(sum(ours[f"{part}_usd"] for part in parts))
    rows = csv.DictReader(io.StringIO(kramweb("ledger", "--csv").stdout))
    assert sum(int(row["extra_requests"]) for row in rows) == 2
    statement = client.get("/ledger/statement/").text
    assert all(name in statement for name in ("Larger context", "Read back", "Extra requests"))
    audit = client.get(f"/ledger/compactions/{Compaction.objects.get().uid}/")
    assert audit.context["audit"].figures == figures
    assert "a default" in audit.text
    assert "Extra request" in client.get(f"/ledger/requests/?session={agent.session.uid}").text

    delete_session(agent.session)
    upkeep.rebuild()
    assert booked(actor) == figures
    assert "last_read" not in BookedSession.objects.get().lookups


def test_the_agents_habit_comes_from_earlier_logs_and_then_stays(agent, imported, actor, home):
    def logged(summary):
        log = ClaudeLog(cwd=str(home), model=MODEL).turns(2)
        imported(log.compacted(summary).user("More.").reply("Done."))

    logged("Made up.")
    Session.objects.exclude(pk=agent.session.pk).update(is_demo=True)
    logged("word" * 2_000)
    agent.calls(WORK).takes_compaction(answers_agent=True, trigger="manual").calls(WORK)
    habit, figures = BookedSession.objects.get(session=agent.session).agent_habit, booked(actor)
    assert (habit["samples"], habit["summary_tokens"]) == (1, pytest.approx(2_000, abs=100))
    logged("Short.")
    upkeep.rebuild()
    assert booked(actor) == figures


def test_the_rate_is_assumed_until_five_compactions_have_shown_it(agent, actor):
    for _ in range(5):
        assert measured_rate(actor.user_id) == ASSUMED_RATE
        agent.context = 90_000
        agent.calls(WORK).takes_compaction(agent_threshold=10**6).calls(HISTORY).calls(WORK)
    rate = measured_rate(actor.user_id)
    assert (rate.tokens, rate.requests) == (pytest.approx(1_000, rel=0.05), 1)
    assert "measured on 5 of your compactions" in rate.description

    def charged_to(actor):
        return run_replay(LedgerScope(actor), Policy.advised()).read_backs

    assert charged_to(actor) == rate
    assert charged_to(replace(actor, client="bot", reads_imported=False)) == ASSUMED_RATE
    Session.objects.update(is_demo=True)
    assert charged_to(actor) == ASSUMED_RATE


def test_after_a_week_the_promise_stands_beside_what_was_booked(agent, actor, kramweb, client):
    agent.at = timezone.now().replace(hour=9) - timedelta(days=12)
    first_day = str(timezone.localdate(agent.at) - timedelta(days=1))
    for _ in range(16):
        agent.calls(WORK, tokens=10_000)
    promised = kramweb.json("ledger", "replay", "--advised", "--from", first_day)
    assert kramweb.json("ledger")["since_connecting"] is None
    agent.at += timedelta(days=3)
    agent.takes_compaction(agent_threshold=10**6).calls(WORK).calls(WORK)

    since = kramweb.json("ledger")["since_connecting"]
    assert since == client.get("/api/v1/ledger").json()["since_connecting"]
    assert since["projected_share"] == pytest.approx(promised["net_usd"] / promised["real_usd"])
    saved = since["realized_usd"]
    assert saved == float(booked(actor).net_usd) > 0 < since["projected_share"]
    assert since["realized_share"] == pytest.approx(saved / (saved + since["cost_usd"]))
    assert f"{since['realized_share']:.1%}" in client.get("/ledger/").text
    assert f"${saved:.2f}" in client.get("/ledger/panels/week/").text


def test_the_page_asks_again_while_the_worker_works_out_a_promise(
    agent, client, run_jobs, monkeypatch
):
    monkeypatch.setattr(promises, "MOST_REQUESTS_WHILE_WAITING", 1)
    agent.at = timezone.now().replace(hour=9) - timedelta(days=12)
    agent.calls(WORK).calls(WORK)
    agent.at += timedelta(days=3)
    agent.takes_compaction().calls(WORK)
    assert '<dd id="projected" hx-get="/ledger/"' in client.get("/ledger/").text
    run_jobs()
    assert '<dd id="projected">0' in client.get("/ledger/").text


def test_the_demo_is_no_part_of_a_promise(agent, imported, kramweb):
    agent.at = timezone.now().replace(hour=9) - timedelta(days=9)
    agent.calls(WORK).takes_compaction().calls(WORK)
    for days in (12, 3):
        demo = imported(ClaudeLog(at=timezone.now() - timedelta(days)).turns(2))
        Session.objects.filter(pk=demo.pk).update(is_demo=True)
    since = kramweb.json("ledger")["since_connecting"]
    own = kramweb.json("ledger", "--session", agent.session.uid, "--from", since["day"])
    assert since["cost_usd"] == own["totals"]["cost_usd"]
    assert since["projected_share"] is None


def test_a_later_compaction_changes_nothing_that_was_booked_before(agent, actor):
    agent.calls(HISTORY).calls(WORK).calls(WORK).calls(WORK).calls(WORK)
    record_injection(agent.session, "hint", 50, at=agent.at + timedelta(seconds=1))
    agent.calls(HISTORY).calls(WORK).calls(WORK).calls(WORK).calls(WORK)
    agent.takes_compaction(agent_threshold=10**6).calls(WORK)
    assert booked(actor).extra_requests == 1
    assert upkeep.differences() == []
