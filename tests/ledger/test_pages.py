"""What the ledger's pages show: the culprit, the reasons, and figures that agree."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from django.contrib.auth.models import User
from django.urls import reverse
from django.utils import timezone

from artifacts_app import store
from core_app.access import Actor
from ledger_app import upkeep
from ledger_app.rules.colours import COLOURS, colours_for
from ledger_app.views import selection
from sessions_app.ingest.sync import sync_paths
from sessions_app.models import Session
from sessions_app.rules.limits.windows import LimitWindow
from sessions_app.rules.transcript import TokenUsage
from sessions_app.storage.limits import record_limits
from tests.ledger.test_surfaces import text_of
from tests.logs import ClaudeLog

MONDAY = datetime(2026, 3, 2, 12, tzinfo=UTC)


def spending(project, dollars, day=0, model=""):
    """Sonnet's fresh input costs $3 a million."""
    log = ClaudeLog(cwd=f"/work/{project}", at=MONDAY + timedelta(day), model=model)
    return log.user(f"Work on {project}.").reply(
        "Done.", usage=TokenUsage(round(dollars * 10**6 / 3))
    )


def on(first, last=None):
    return {"from": f"2026-03-{first:02}", "to": f"2026-03-{last or first:02}"}


def legend_of(page):
    return {part.label: part.series for part, _ in page.context["legend"]}


def test_bars_are_split_by_project_with_steady_colours_and_a_tail(client, kramweb, imported):
    for index in range(8):
        imported(spending(f"p{index}", 0.03 * (index + 1), day=index % 2))
    page = client.get("/ledger/")
    legend = legend_of(page)
    assert list(legend) == ["p7", "p6", "p5", "p4", "p3", "p2", "2 others"]
    assert len(set(legend.values())) == 7
    assert "p6\t$0.21" in page.context["chart"]["columns"][0]["tip"]
    assert [row["most"] for row in page.context["table"]["rows"]] == ["p7", "p6"]
    assert legend_of(client.get("/ledger/", on(3)))["p3"] == legend["p3"]

    answered = client.get("/api/v1/ledger", {"split": "project"}).json()
    assert answered == kramweb.json("ledger", "--split", "project")
    for day in answered["days"]:
        assert sum(part["cost_usd"] for part in day["split"]) == pytest.approx(day["cost_usd"])
    assert "· p7" in kramweb("ledger", "--split", "project").stdout
    assert client.get("/ledger/", {"split": "savings"}).context["chart"]["legend"]


def test_two_that_share_a_colour_are_told_apart_and_the_older_keeps_it():
    by_age = [str(index) for index in range(COLOURS + 2)]
    assert colours_for([str(COLOURS), "0", "1"], by_age) == {"0": 1, "1": 2, str(COLOURS): 3}


def test_a_bar_opens_only_its_days_and_a_filter_offers_only_what_was_spent(client, imported):
    imported(spending("before", 0.3))
    imported(spending("within", 0.06, day=2))
    page = client.get("/ledger/", on(3, 5) | {"by": "week"})
    (bar,) = page.context["chart"]["columns"]
    assert bar["tip"].startswith("3 Mar 2026 to 5 Mar 2026\t$0.06")
    assert "$0.06 for 1 request" in text_of(client.get(f"/ledger/statement/?{bar['query']}"))
    assert page.context["selection"].choices["project"] == [("within", "within")]


@pytest.mark.parametrize("path", ["statement", "findings", "replay", "requests"])
def test_every_page_explains_a_backwards_range(client, imported, path):
    query = on(2, 1) | {"session": imported(spending("shop", 0.3)).uid}
    assert "“From” is after “to”" in text_of(client.get(f"/ledger/{path}/", query))


def test_a_day_says_why_and_no_finding_costs_more_than_it(client, kramweb, imported):
    for day in (-3, -2, -1):
        imported(spending("quiet", 0.03, day))
    log = ClaudeLog(at=MONDAY).user("Build it.").shell("make", "noise " * 30_000).turns(1)
    log.wait(days=1).user("Back.").reply("Hi.", usage=TokenUsage(cache_write=90_000))
    imported(log.turns(40))

    whole = kramweb.json("ledger", "findings", "--kind", "large_output")["findings"][0]
    shares = []
    for day in (2, 3):
        why = kramweb.json("ledger", "details", "--from", on(day)["from"], "--to", on(day)["to"])
        assert client.get("/api/v1/ledger/details", on(day)).json() == why | {"sessions_waiting": 0}
        assert all(0 < cause["cost_usd"] <= why["cost_usd"] for cause in why["causes"])
        assert sum(why["paid_for"].values()) == pytest.approx(why["cost_usd"])
        shares += [one["cost_usd"] for one in why["findings"] if one["kind"] == "large_output"]
    assert len(shares) == 2
    assert sum(shares) == pytest.approx(whole["cost_usd"])
    assert (why["usual_day_usd"], why["cache_misses"]["count"]) == (0.03, 1)

    page = text_of(client.get("/ledger/statement/", on(3)))
    assert all(words in page for words in ("a usual day costs $0.03", "Build it.", "shop"))
    assert "Saved by" not in page
    assert "1 cache miss cost" in text_of(client.get("/ledger/panels/findings/", on(3)))
    assert "Cache misses: 1" in kramweb("ledger", "details").stdout


def test_no_findings_says_what_could_not_be_checked(client, kramweb, imported):
    imported(spending("shop", 0.3, model="homemade"))
    client.post(reverse("session-delete", args=[imported(spending("shop", 0.3, day=1)).uid]))
    imported(spending("shop", 0.3, day=2))
    for day, expected in (
        (2, "1 request with no price could not be checked."),
        (3, "1 request of deleted sessions could not be checked."),
        (4, "No costly habit stands out in 1 request. Compacting may still save money."),
    ):
        days = ("--from", on(day)["from"], "--to", on(day)["to"])
        assert kramweb("ledger", "findings", *days).stderr.strip() == expected
        for path in ("findings", "panels/advice", "panels/findings"):
            assert expected in text_of(client.get(f"/ledger/{path}/", on(day)))


def test_every_request_sums_to_the_cost_details(client, kramweb, imported, monkeypatch):
    log = ClaudeLog(at=MONDAY).turns(8, output_characters=15_000).compacted("So far.").turns(8)
    session = imported(log)
    totals = kramweb.json("ledger")["totals"]
    assert totals["summary_usd"] > 0
    monkeypatch.setattr(selection.LedgerSelection.page, "__defaults__", (8,))
    pages = [
        client.get("/ledger/requests/", {"session": session.uid, "page": number + 1})
        for number in range(-(-totals["requests"] // 8))
    ]
    for name, key in (("cost", "cost_usd"), ("net", "net_usd")):
        pico = sum(page.context["here"][name] for page in pages)
        assert Decimal(pico) / 10**12 == Decimal(str(totals[key]))
    assert f"{totals['requests']} requests ${totals['cost_usd']:.4f}" in text_of(pages[0])


def test_an_old_replay_has_its_date_and_says_when_the_cost_has_moved(client, imported, run_jobs):
    imported(spending("shop", 0.3))
    url = client.post("/ledger/replay/", {"advised": "on"}).url
    run_jobs()
    page = text_of(client.get(url))
    assert re.search(r"Worked out on \d+ \w+ \d{4}", page)
    assert "changed since" not in page
    client.post("/settings/prices/", {"model": Session.objects.get().model, "input": "6"})
    assert "the real cost is now $0.60" in text_of(client.get(url))


@pytest.fixture
def team(db, home, settings):
    """Two people. Each has a demo, and the member's shares a folder with real work."""
    settings.REQUIRE_LOGIN = True
    lead = User.objects.create(username="lead", is_staff=True)
    member = User.objects.create(username="member")
    for user, project, dollars, is_demo in (
        (lead, "shop", 0.03, False),
        (lead, "demo", 0.12, True),
        (member, "blog", 0.06, False),
        (member, "blog", 0.24, True),
    ):
        log = spending(project, dollars)
        sync_paths(Actor.of(user), [log.write(home)])
        Session.objects.filter(source_id=log.session_id).update(is_demo=is_demo)
    upkeep.catch_up()
    return lead, member


def by_person(client, **filters):
    answer = client.get("/ledger/export.json", {"by": "person", **filters}).json()
    return {row["person"]: row["cost_usd"] for row in answer["persons"]}


def test_staff_see_each_person_and_no_demo_in_the_teams_figures(client, team):
    client.force_login(team[0])
    assert by_person(client) == {"member": 0.06, "lead": 0.03}
    assert by_person(client, person="member") == {"member": 0.06}
    assert by_person(client, person="lead") == {"lead": 0.03}
    assert client.get("/ledger/", {"person": "leak"}).status_code == 404
    assert "The team spent" in text_of(client.get("/ledger/panels/week/"))
    page = client.get("/ledger/", {"split": "person"})
    assert list(legend_of(page)) == ["member", "lead"]
    assert "demo" not in text_of(page)

    Session.objects.filter(owner=team[1]).update(is_demo=True)  # now no team is left
    assert by_person(client) == {"lead": 0.15}
    assert "made-up demo sessions" in text_of(client.get("/ledger/"))


def test_others_learn_nothing_by_person(client, team):
    client.force_login(team[1])
    assert by_person(client) == {"member": 0.3}
    assert "lead" not in text_of(client.get("/ledger/", {"by": "person", "split": "person"}))
    for path in ("", "statement/", "findings/", "export.json"):
        for name in ("lead", "leak"):
            answer = client.get(f"/ledger/{path}", {"person": name})
            assert (answer.status_code, "Only staff can see" in answer.text) == (403, True)
    assert by_person(client, person="member") == {"member": 0.3}
    assert "team" not in text_of(client.get("/ledger/panels/week/"))


def test_staff_are_shown_their_own_demo_and_no_colleagues(client, team):
    client.force_login(team[0])
    page = client.get("/sessions/").text
    shown = {(s.owner.username, s.is_demo) for s in Session.objects.all() if s.uid in page}
    assert shown == {("lead", False), ("lead", True), ("member", False)}
    assert "member" in text_of(client.get("/now/projects/"))


def test_staff_are_shown_no_artifact_of_a_colleagues_demo(client, team):
    for session in Session.objects.all():
        name = f"{session.owner.username}-{'demo' if session.is_demo else 'work'}.txt"
        store.save(Actor.of(session.owner), [name.encode()], session_uid=session.uid, label=name)
    for user, expected in (
        (team[0], {"lead-work", "lead-demo", "member-work"}),
        (team[1], {"member-work", "member-demo"}),
    ):
        client.force_login(user)
        page = client.get("/artifacts/")
        assert set(re.findall(r"(\w+-\w+)\.txt", page.text)) == expected
        assert page.context["count"] == len(expected)


def test_my_limits_do_not_head_another_persons_ledger(client, team):
    own = Session.objects.get(owner=team[0], is_demo=False)
    record_limits(own, [LimitWindow("five_hour", 40)], timezone.now())
    client.force_login(team[0])
    assert [
        "Five-hour" in text_of(client.get("/ledger/", {"person": name}))
        for name in ("", "lead", "member")
    ] == [True, True, False]


def test_the_command_owns_up_to_a_demo_and_to_a_filter_that_finds_nothing(kramweb, actor, home):
    sync_paths(actor, [spending("shop", 0.03).write(home)])
    assert "demo" not in kramweb("ledger").stderr
    assert "No request matches these filters" in kramweb("ledger", "--agent", "pi").stderr
    Session.objects.update(is_demo=True)
    assert "made-up demo sessions" in kramweb("ledger").stderr


def test_pages_call_an_agent_by_its_name(client, actor, home):
    sync_paths(actor, [spending("shop", 0.3).write(home)])
    page = client.get("/ledger/", {"by": "agent", "split": "agent"})
    assert list(legend_of(page)) == ["Claude Code"]
    assert "claude " not in text_of(page)
    assert ">$0.20</text>" in page.text
