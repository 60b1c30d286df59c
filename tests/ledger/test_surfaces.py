"""The pages, the API and the command line."""

import csv
import io
import re
from datetime import timedelta
from functools import partial

import pytest
from django.contrib.auth.models import User
from django.urls import reverse
from django.utils import timezone

from core_app import tokens
from core_app.config import config
from core_app.models import Job
from core_app.templatetags.ui import money
from kramweb.client import Policy
from ledger_app.rules.replay_flags import policy_from_flags
from sessions_app.models import Session
from sessions_app.rules.transcript import TokenUsage
from tests.agent import LocalClient
from tests.logs import ClaudeLog

HOSTILE = "=cmd()|<script>alert(1)</script>"


@pytest.fixture
def session(imported):
    """Yesterday's, with a compaction, a large output, a repeated read and a long pause."""
    noon = timezone.localtime().replace(hour=12) - timedelta(1)
    log = ClaudeLog(at=noon, cwd="/work/-shop").user(HOSTILE)
    log.turns(8, output_characters=15_000).compacted("So far.")
    for _ in range(2):
        log.tool("Read", {"file_path": "a.py"}, "a line of code\n" * 1_000)
    log.shell("make", "noise " * 10_000).turns(20)
    return imported(
        log.wait(hours=2).user("Back.").reply("Hi.", usage=TokenUsage(cache_write=90_000))
    )


def text_of(response):
    assert response.status_code == 200
    assert "<script>alert" not in response.text
    return " ".join(re.sub(r"<[^>]+>", " ", response.text).split())


def test_every_surface_shows_the_same_figures(client, kramweb, session):
    report = kramweb.json("ledger")
    cost, net = (money(str(report["totals"][name])) for name in ("cost_usd", "net_usd"))
    compaction = session.compactions.get().uid

    assert f"Spent yesterday {cost}" in text_of(client.get("/ledger/"))
    assert client.get("/api/v1/ledger").json() == report == client.get("/ledger/export.json").json()
    assert cost in kramweb("ledger").stdout
    for url in (
        "/ledger/",
        "/ledger/statement/",
        reverse("ledger-week"),
        reverse("session-ledger", args=[session.uid]),
    ):
        assert cost in text_of(client.get(url))
        assert net in text_of(client.get(url))
    for name in ("ledger-compaction", "compaction-ledger"):
        page = text_of(client.get(reverse(name, args=[compaction])))
        assert net in page
        assert "Paid back on request" in page


@pytest.mark.parametrize(
    "by", ["day", "week", "month", "project", "agent", "model", "session", "person"]
)
def test_each_row_opens_a_statement_of_its_own_figures(client, kramweb, session, by):
    (row,) = client.get("/api/v1/ledger", {"by": by}).json()[f"{by}s"]
    page = client.get("/ledger/", {"by": by, "unit": "tokens"})
    (query,) = (each["query"] for each in page.context["table"]["rows"])
    assert by in row
    assert f"{row['net_tokens']:,}" in text_of(client.get(f"/ledger/statement/?{query}"))


def test_requests_show_their_arithmetic(client, session):
    page = text_of(client.get("/ledger/requests/", {"session": session.uid}))
    assert "read × $0.3/M" in page
    assert re.search(r"Rewrite [\d,]+ × \$2.7/M = −\$", page)


@pytest.mark.parametrize(
    ("url", "queries"),
    [
        ("/ledger/", 23),
        ("/ledger/statement/", 25),
        ("/api/v1/ledger", 11),
        ("/ledger/panels/week/", 6),
    ],
)
def test_query_counts(client, session, django_assert_num_queries, url, queries):
    with django_assert_num_queries(queries):
        assert client.get(url).status_code == 200


def test_an_empty_ledger_says_so_and_an_old_one_shows_itself(client, imported):
    assert "No requests yet" in text_of(client.get("/ledger/"))
    imported(ClaudeLog(at=timezone.now() - timedelta(400)).turns(1))
    assert "this shows all time" in text_of(client.get("/ledger/"))
    assert "Nothing was spent here" in text_of(client.get("/ledger/?days=7"))


@pytest.mark.parametrize(
    "query",
    ["from=soon", "by=year", "project=%00"],
)
@pytest.mark.parametrize("path", ["/ledger/", "/api/v1/ledger"])
def test_a_bad_address_is_refused(client, db, path, query):
    assert client.get(f"{path}?{query}").status_code in (400, 422)


def test_a_backwards_range_is_refused_by_the_api_and_explained_on_the_page(client, imported):
    imported(ClaudeLog().turns(1))
    query = "from=2026-03-02&to=2026-03-01"
    assert client.get(f"/api/v1/ledger?{query}").status_code in (400, 422)
    assert "“From” is after “to”" in client.get(f"/ledger/?{query}").text


def test_the_widest_range_is_drawn(client, session):
    for path in ("/ledger/", "/ledger/requests/", "/ledger/findings/"):
        query = {"from": "0001-01-01", "to": "9999-12-31", "session": session.uid, "page": "x"}
        assert client.get(path, query).status_code == 200


def test_csv_keeps_text_from_running_and_numbers_as_numbers(kramweb, client, session):
    (row,) = csv.DictReader(io.StringIO(kramweb("ledger", "--csv", "--by", "session").stdout))
    assert row["title"] == f"'{HOSTILE}"
    assert float(row["cost_usd"]) == kramweb.json("ledger")["totals"]["cost_usd"]
    assert b"'-shop," in client.get("/ledger/export.csv?by=project").content


def test_findings_come_from_the_worker_ranked_and_linked(client, session, run_jobs, monkeypatch):
    monkeypatch.setattr("ledger_app.reviewing.MOST_MESSAGES_WHILE_WAITING", 0)
    assert "Looking through 1 more session" in text_of(client.get(reverse("ledger-advice")))
    run_jobs()

    page = client.get("/ledger/findings/")

    found = page.context["page"]
    assert {one.kind for one in found} == {"pause", "large_output", "repeated_read"}
    assert [one.cost_usd for one in found] == sorted((one.cost_usd for one in found), reverse=True)
    assert all(session.messages.filter(key=one.message_key).exists() for one in found)
    assert page.context["causes"][0]["title"] in text_of(client.get(reverse("ledger-advice")))
    assert client.get("/api/v1/ledger/findings").json()["findings"][0]["text"] in text_of(page)


def test_the_command_finds_and_replays_without_a_server(kramweb, session):
    assert "The one thing to change" in kramweb("ledger", "findings").stdout
    assert kramweb.json("ledger", "--agent", "pi", "findings")["findings"] == []
    assert kramweb.json("ledger", "findings", "--kind", "model_switch")["findings"] == []
    same = kramweb.json("ledger", "replay", "--session", session.uid)
    assert same["replayed_usd"] == same["real_usd"] == kramweb.json("ledger")["totals"]["cost_usd"]
    assert same["curve"][-1]["replayed_usd"] == same["real_usd"]
    assert "assumes" in kramweb("ledger", "replay", "--compact-when-cold").stderr
    flags = ("--compact-at", "soft", "--compact-when-cold", "--externalize-over", "4096")
    advised = kramweb.json("ledger", "replay", *flags)
    assert advised["policy"] == {
        "compact_at": "soft",
        "compact_when_cold": True,
        "prune_over": None,
        "externalize_over": 4096,
        "model_summary": False,
        "advised": False,
    }
    assert Policy(**advised["live_policy"]) == policy_from_flags(**advised["policy"])


def test_the_advised_policy_is_replayed_alike_everywhere(kramweb, actor, client, session, run_jobs):
    printed = kramweb.json("ledger", "replay", "--advised")
    assert Policy(**printed["live_policy"]) == Policy.advised()
    assert "8,000 tokens read back and 3 extra requests (assumed)" in printed["assumption"]
    api = LocalClient(actor, reads_imported=True).django
    start = partial(api.post, "/api/v1/ledger/replays", content_type="application/json")
    job = start({"advised": True}).json()
    assert (job["state"], job["replay"]) == ("queued", None)
    url = client.post("/ledger/replay/", {"advised": "on"}).url
    run_jobs()
    assert float(client.get(url).context["outcome"].net_usd) == printed["net_usd"]
    answered = api.get(f"/api/v1/ledger/replays/{job['id']}").json()["replay"]
    assert answered | {"curve": []} == printed | {"curve": []}
    mixed = start({"advised": True, "compact_at": "hard"})
    assert "add only previews" in mixed.json()["error"]["message"]


def test_a_replay_runs_in_the_worker(client, session, run_jobs):
    url = client.post(f"/ledger/replay/?session={session.uid}", {"externalize_over": 4_096}).url
    assert "Waiting for the worker" in text_of(client.get(url))
    run_jobs()
    page = client.get(url)
    assert page.context["outcome"].net_usd > 0
    assert "Context of each request" in text_of(page)
    assert "spill_bytes=16384)" in text_of(page)
    # Version 1.0.0 stored the choices in the result too.
    job = Job.objects.get(kind="ledger-replay")
    Job.objects.filter(pk=job.pk).update(result=job.result | {"policy": job.arguments["policy"]})
    assert client.get(url).context["outcome"] == page.context["outcome"]
    assert "greater than or equal to 1" in text_of(
        client.post("/ledger/replay/", {"prune_over": 0})
    )


def test_a_price_is_set_and_taken_back_on_its_page(client, imported):
    session = imported(
        ClaudeLog(model="homemade").user("Hi.").reply("Hi.", usage=TokenUsage(10**6))
    )
    assert "Set a price for homemade" in text_of(client.get("/ledger/"))
    url = reverse("settings-prices")
    assert "this is needed" in text_of(client.post(url, {"model": "homemade", "input": "1.1"}))

    client.post(url, {"model": "homemade", "input": "1.1", "output": "0", "window": 2 * 10**6})

    session.refresh_from_db()
    assert (str(session.cost_usd), session.window) == ("1.100000", 2 * 10**6)
    client.post(url, {"model": "homemade", "window": 3 * 10**6})
    client.post(url, {"model": "homemade", "cache_read": "0.2", "shown": "another"})
    assert "a price or a window." in text_of(client.post(url, {"model": "homemade"}))
    saved = config().models["homemade"]
    assert [str(saved.input), str(saved.cache_read), saved.window] == ["1.1", "0.2", 3 * 10**6]

    assert 'name="shown" value="homemade"' in client.get(url, {"model": "homemade"}).text
    client.post(url, {"model": "homemade", "shown": "homemade"})
    assert (config().models, Session.objects.get().cost_usd) == ({}, None)


def test_nobody_sees_anothers_ledger(client, settings, actor, session, kramweb):
    kramweb.json("ledger", "findings")
    headers = {"Authorization": f"Bearer {tokens.create(actor, 'bot')[1]}"}
    assert client.get("/api/v1/ledger", headers=headers).json()["days"] == []

    settings.REQUIRE_LOGIN = True
    client.force_login(User.objects.create(username="other"))

    assert "No requests yet" in text_of(client.get("/ledger/"))
    assert "No findings" in text_of(client.get("/ledger/findings/"))
    assert client.get(reverse("session-ledger", args=[session.uid])).status_code == 404
    assert (
        client.get(reverse("ledger-compaction", args=[session.compactions.get().uid])).status_code
        == 404
    )
    assert client.get(reverse("settings-prices")).status_code == 403


def test_the_command_knows_yesterday_by_name(kramweb, session):
    days = kramweb.json("ledger")["days"]
    assert kramweb.json("ledger", "--from", "yesterday", "--to", "yesterday")["days"] == days
    assert kramweb.json("ledger", "--from", "today")["days"] == []


def test_after_an_idle_week_the_overview_shows_all_time(client, kramweb, imported):
    imported(ClaudeLog(at=timezone.now() - timedelta(30)).turns(5))
    cost = money(str(kramweb.json("ledger")["totals"]["cost_usd"]))
    assert f"Spent in all {cost}" in text_of(client.get(reverse("ledger-week")))


def test_an_empty_day_names_the_latest_one(kramweb, session):
    latest = kramweb.json("ledger")["days"][0]["day"]
    assert latest in kramweb("ledger", "--from", "2020-01-01", "--to", "2020-01-01").stderr
