import re

import pytest
from django.contrib.auth.models import User
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from core_app.access import Actor
from sessions_app.ingest.sync import sync_paths
from sessions_app.models import Session
from sessions_app.rules.transcript import (
    Billed,
    Branched,
    Cleared,
    Compacted,
    Image,
    Kind,
    Role,
    TokenUsage,
    ToolCall,
)
from sessions_app.storage.writer import start_generation
from tests.logs import ClaudeLog
from tests.sessions.pages.session.building import AT, Markup, exchange, record, reply, said, turns


def texts(response):
    entries = response.context["entries"]
    return [e.text for e in entries if e.kind in ("prompt", "reply")]


def at_message(client, session, key, **query):
    return client.get(reverse("message", args=[session.uid, key]), query)


def walk(client, url, side):
    """The ids of the transcript's entries, a window at a time, up to one end."""
    windows = []
    while url:
        page = Markup(client.get(url))
        entries = (
            e for e in page.having("data-position") if e.get("class", "").startswith("entry")
        )
        windows.append([entry["id"] for entry in entries])
        edges = (edge for edge in page.having("data-more") if "transcript" in edge["hx-get"])
        url = next((edge["hx-get"] for edge in edges if edge["data-more"] == side), None)
    return windows


@pytest.mark.parametrize("view", ["all", "conversation", "context"])
def test_windows_in_either_direction_show_every_entry_once(client, actor, view):
    parallel = [ToolCall(f"p{n}", "Read", {"path": f"{n}.py"}) for n in range(9)]
    results = [said(f"{c.id}-r", "text", Role.TOOL, call_id=c.id, tool="Read") for c in parallel]
    compacted = Compacted(key="c", summary="So far.", at=AT)
    events = [*turns(1, 19), reply("many", calls=parallel), *results, compacted, *turns(20, 70)]
    url = f"{record(actor, events).get_absolute_url()}?view={view}"

    forward = walk(client, f"{url}&at=start", "later")
    backward = walk(client, f"{url}&at=end", "earlier")

    ids = [entry for window in forward for entry in window]
    assert len(forward) > 1
    assert ids == [entry for window in backward[::-1] for entry in window]
    expected = {"all": 70 * 3 + 9 + 1, "conversation": 70 * 2 + 1, "context": 51 * 3 + 1}
    assert len(ids) == len(set(ids)) == expected[view]


@pytest.mark.parametrize(
    ("place", "queries"), [("?at=start", 21), ("messages/ask-40/", 23), ("?request=40", 25)]
)
def test_a_page_takes_the_same_queries_however_long_the_session(client, actor, place, queries):
    counts = []
    for name, length in (("short", 80), ("long", 400)):
        session = record(actor, turns(1, length), name)
        with CaptureQueriesContext(connection) as captured:
            assert len(client.get(session.get_absolute_url() + place).context["entries"]) < 100
        counts.append(len(captured))
    assert counts == [queries, queries]


def test_a_link_to_a_result_opens_at_its_call_and_numbers_the_turns(client, actor):
    response = at_message(client, record(actor, turns(1, 200)), "call-150-result")
    [target] = (entry for entry in response.context["entries"] if entry.is_target)
    assert (target.subject, target.exchange.result.text) == ("make step150", "output-150")
    items = response.context["outline"].items
    assert len(items) < 200
    assert all(item.turn.prompt == f"Request {item.number}." for item in items)


@pytest.mark.parametrize("key", ["a/b", "..", "a\nb", "50%2F", "?#", "!x", "消息"])
def test_any_key_makes_a_link(client, actor, key):
    response = at_message(client, record(actor, [said("first", "One."), said(key, "Two.")]), key)
    assert response.context["position"].row.key == key


def test_a_requests_parts_sum_to_its_bill_and_its_largest_item_is_linked(client, actor):
    read = exchange("read", "Read", {"file_path": "/work/shop/big.py"}, "word " * 2000)
    bill = Billed(key="last", usage=TokenUsage(3000, 10_060), at=AT, first_key="done")
    session = record(actor, [*turns(1, 1), *read, reply("done", "Done."), bill, *turns(2, 3)])

    response = client.get(session.get_absolute_url(), {"request": 2})

    breakdown = response.context["breakdown"]
    assert sum(share.tokens for share in breakdown.shares) == breakdown.total == 13_060
    _, entry = breakdown.largest[0]
    assert entry.subject == "big.py"
    assert f"/sessions/{session.uid}/messages/read-result/?request=2" in Markup(response).values(
        "href"
    )


def test_the_switch_leads_to_a_branch_that_was_left_and_back(client, actor):
    first = [said("ask", "Start."), reply("ok", "Ready."), said("a", "Try A."), reply("a2", "A.")]
    session = record(actor, [*first, Branched("ok"), said("b", "Try B.")])

    current = client.get(session.get_absolute_url())
    fork = current.context["entries"][-1].fork
    left = at_message(client, session, fork.previous_key)

    assert texts(current) == ["Start.", "Ready.", "Try B."]
    assert (fork.number, fork.count) == (2, 2)
    assert texts(left) == ["Start.", "Ready.", "Try A.", "A."]
    assert left.context["entries"][2].fork.next_key == "b"
    assert "Compact up to here" not in left.text


def test_the_switcher_tells_a_resumed_session_from_its_namesake(client, actor, home):
    for _ in range(3):
        ClaudeLog().user("Add tax.").reply("Done.").write(home)
    sync_paths(actor)
    shown, _, resumed = Session.objects.all()
    Session.objects.filter(pk=resumed.pk).update(relation="resume")

    choices = client.get(f"{shown.get_absolute_url()}fragments/switcher/").text

    assert (choices.count("Add tax."), choices.count("resumed")) == (2, 1)


def test_superseded_history_stays_readable(client, actor):
    session = record(actor, [said("old", "Before the rewrite.")])
    with transaction.atomic():
        start_generation(session)
        session.save()
    session = record(actor, [said("new", "After it.")])

    assert "?generation=0" in client.get(session.get_absolute_url()).text
    assert texts(client.get(session.get_absolute_url(), {"generation": 0})) == [
        "Before the rewrite."
    ]
    assert "was superseded" in at_message(client, session, "old").text


def test_the_models_view_has_the_summary_the_tail_and_placeholders(client, actor):
    compacted = Compacted(key="c", summary="So far.", tail_key="ask-3", at=AT)
    cleared = Cleared(key="x", replacements={"call-3-result": "[cleared]"}, at=AT)
    session = record(actor, [*turns(1, 3), compacted, cleared])

    response = client.get(session.get_absolute_url(), {"view": "context"})

    assert [e.kind for e in response.context["entries"]] == [
        "compaction",
        "prompt",
        "call",
        "reply",
    ]
    summary, call = (client.get(url).text for url in Markup(response).detail_urls())
    assert "So far." in summary
    assert "[cleared]" in call
    assert "output-3" not in call


def test_changes_are_nothing_until_the_revision_rises_and_reach_back_to_a_rewind(client, actor):
    session = record(actor, turns(1, 3))
    url, asked = (
        reverse("session-changes", args=[session.uid]),
        {"revision": session.revision, "start": 10},
    )
    assert client.get(url, asked).status_code == 204

    record(actor, [Branched("answer-1"), said("again", "Again.")])

    response = client.get(url, asked)
    assert texts(response) == ["Again."]
    assert response.context["window"].start == 4


def test_a_bad_line_is_shown_on_its_session(client, actor, home):
    path = ClaudeLog().turns(1).write(home)
    path.write_bytes(path.read_bytes() + b"{not json\n")
    sync_paths(actor, [path])
    text = client.get(Session.objects.get().get_absolute_url()).text
    assert "1 line skipped" in text
    assert f"Line {len(path.read_bytes().splitlines())}:" in text


@pytest.mark.parametrize(
    ("address", "status", "cause"),
    [
        ("?request=9", 404, "no request 9"),
        ("?view=sideways", 400, "view"),
        ("?near=99999999999999999999", 400, "near"),
        ("?compaction=none", 404, "no compaction"),
        ("messages/none/", 404, "no message"),
        ("messages/%00/", 404, "no message"),
        ("fragments/entry/?start=1&section=call&index=7", 404, "no longer here"),
    ],
)
def test_a_bad_address_names_its_fault(client, actor, address, status, cause):
    response = client.get(record(actor, turns(1, 1)).get_absolute_url() + address)
    assert response.status_code == status
    assert cause in response.text


def test_html_in_every_field_stays_text(client, actor):
    def hostile(field):
        return f"\"'></pre></title><hostile {field}><script>alert(1)</script>"

    edit = {
        "file_path": hostile("path"),
        "old_string": hostile("old"),
        "new_string": hostile("new"),
    }
    events = [
        said("system", hostile("system"), Role.SYSTEM),
        said(hostile("key"), hostile("prompt"), images=[Image(url=hostile("url"))]),
        said("injected", hostile("injected"), kind=Kind.INJECTED),
        reply("notice", hostile("notice"), kind=Kind.NOTICE),
        Compacted(
            key="c",
            summary=hostile("summary"),
            trigger="<hostile trigger>",
            carried=[said("k", hostile("carried"))],
        ),
        reply(
            "reply",
            f"{hostile('reply')}\n```{hostile('language')}\nx\n```",
            thinking=hostile("thinking"),
        ),
        *exchange(
            "other", hostile("tool"), {hostile("name"): [hostile("value")]}, hostile("output")
        ),
        *exchange("run", "Bash", {"command": hostile("command")}, f"\x1b[31m{hostile('color')}"),
        *exchange("edit", "Edit", edit, ""),
        *exchange("read", "Read", {"path": "a.html"}, f"1→{hostile('file')}"),
        *exchange("task", "Task", {"prompt": hostile("task")}, hostile("report")),
        *exchange(
            "todo",
            "TodoWrite",
            {"todos": [{"content": hostile("todo"), "status": hostile("status")}]},
            "",
        ),
        Billed(key="r", usage=TokenUsage(9000), model=hostile("model"), at=AT),
    ]
    fields = ("cwd", "title", "git_branch", "agent_version", "model", "outcome")
    session = record(actor, events, hostile("id"), **{field: hostile(field) for field in fields})

    page = Markup(client.get(session.get_absolute_url(), {"q": hostile("query")}))
    others = ["?request=1", "fragments/find/?q=hostile", "rename/", "delete/"]
    others += ("changes/", "fragments/work/", "fragments/diffs/")
    urls = [*page.detail_urls(), *(session.get_absolute_url() + other for other in others)]
    pages = [page, *(Markup(client.get(url)) for url in urls)]

    for tag, attributes in (element for page in pages for element in page.elements):
        assert tag != "hostile"
        assert tag not in ("script", "img") or attributes["src"].startswith("/static/")
        assert not any(name == "style" or name.startswith("on") for name in attributes)
    shown = "".join(page.text for page in pages)
    for field in (
        *(
            "system",
            "prompt",
            "url",
            "injected",
            "notice",
            "summary",
            "trigger",
            "carried",
            "reply",
        ),
        *("thinking", "tool", "name", "value", "output", "command", "color", "path", "old", "new"),
        *("file", "task", "report", "todo", "status", "id", *fields),
    ):
        assert f"<hostile {field}>" in shown


def test_rename_star_and_delete_return_only_within_the_site(client, actor):
    session = record(actor, turns(1, 1))
    url = session.get_absolute_url()

    assert client.post(f"{url}rename/", {"title": " "}).status_code == 422
    assert client.post(f"{url}rename/", {"title": "Mine", "next": "//example.com"}).url == url
    assert client.post(f"{url}star/", {"starred": "1", "next": "/sessions/"}).url == "/sessions/"
    session = record(actor, turns(2, 2), title="The agent's")
    assert (session.title, session.is_starred) == ("Mine", True)

    assert "Delete this session?" in client.get(f"{url}delete/").text
    assert client.get(url).status_code == 200
    assert client.post(f"{url}delete/").url == "/sessions/"
    assert client.get(url).status_code == 404


def test_staff_read_a_colleagues_session_but_cannot_change_it(client, actor):
    url = record(Actor.of(User.objects.create(username="other")), turns(1, 1)).get_absolute_url()
    assert "Compact up to here" not in client.get(url).text
    for change in ("rename/", "star/", "delete/"):
        assert client.post(url + change, {"title": "Taken"}).status_code == 403


@pytest.mark.corpus
def test_real_sessions_open_with_their_details(client, actor, corpus):
    files = sorted((corpus / "home").rglob("*.jsonl"), key=lambda path: path.stat().st_size)
    sync_paths(actor, files[:40:4])
    assert Session.objects.count() > 3
    for session in Session.objects.all():
        response = client.get(session.get_absolute_url())
        assert response.status_code == 200
        for url in Markup(response).detail_urls()[:8]:
            assert client.get(url).status_code == 200


def test_a_poll_takes_two_queries_and_leaves_out_the_replies_that_the_page_holds(
    client, actor, home, django_assert_num_queries
):
    sync_paths(
        actor, [ClaudeLog().user("Fix it.").reply("Held **reply**.").reply("New.").write(home)]
    )
    session = Session.objects.get()
    address = f"{session.get_absolute_url()}fragments/changes/"
    with django_assert_num_queries(2):
        assert client.get(address, {"revision": session.revision}).status_code == 204
    whole = client.get(address, {"start": 0}).text
    name, version = re.search(r'id="\w+-(1-[^"]+)"[^>]* data-version="([^"]+)"', whole).groups()
    for held, is_sent in ((f"{name}:{version}", False), (f"{name}:older", True)):
        answer = client.get(address, {"start": 0, "held": held}).text
        assert ("<strong>reply</strong>" in answer) == is_sent
        assert "<p>New.</p>" in answer


def test_a_plan_that_waits_is_shown_whole_and_as_text(client, actor, home):
    plan = "# Move over\n\n1. Add **psycopg**\n2. <img src=x onerror=alert(1)>"
    log = ClaudeLog().user("Plan it").reply(calls=[ToolCall("p", "ExitPlanMode", {"plan": plan})])
    sync_paths(actor, [log.write(home)])
    url = Session.objects.get().get_absolute_url()
    page = client.get(url)
    assert "Add <strong>psycopg</strong>" in page.text
    assert "&lt;img src=x" in page.text
    assert not Markup(page).having("onerror")
    assert page.context["entries"][-1].subject == "Move over"

    sync_paths(actor, [log.result("p", "Approved").write(home)])
    assert "psycopg" not in client.get(url).text
