"""Pages that stay open while things happen, and pages that are come back to."""

import json
import re
from datetime import UTC, datetime
from itertools import count

import pytest
from playwright.sync_api import expect

from sessions_app.rules.transcript import ToolCall
from tests.logs import ClaudeLog
from tests.product import Product, assert_accessible, wait_for

pytestmark = pytest.mark.browser
expect.set_options(timeout=60_000)

ASK = ToolCall("ask", "AskUserQuestion", {"questions": [{"question": "Which port?"}]})
# Headless Chromium never hides a tab.
SET_HIDDEN = """value => {
    Object.defineProperty(document, "hidden", { value, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
}"""
numbers = count(1)


def begun_now(prompt):
    return ClaudeLog(at=datetime.now(UTC)).user(prompt)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    product = Product(tmp_path_factory.mktemp("site"))
    jumping = ClaudeLog().user("Ärger with the <b>build</b>").turns(100, output_characters=100)
    jumping.shell("cat huge.log", "the culprit\n" * 900).turns(100, output_characters=100)
    product.logs = {
        "jumping": jumping,
        "live": begun_now("Keep going").turns(40, output_characters=100),
        "asking": begun_now("Set up the proxy").reply(calls=[ASK]),
    }
    for log in product.logs.values():
        log.write(product.home)
    product.json("sync")
    ids = {session["source_id"]: session["id"] for session in product.json("sessions")}
    product.paths = {
        name: f"/sessions/{ids[log.session_id]}/" for name, log in product.logs.items()
    }
    with product.serving():
        yield product


@pytest.fixture
def tab(page, site):
    page.request.get(site.address)
    return page


def say(site, replies=1):
    """Add to the live session at once, and return the last words."""
    log = site.logs["live"]
    for _ in range(replies):
        log.reply(words := f"News {next(numbers)}.")
    log.write(site.home)
    return words


def delegate(site, name, task):
    parent = site.logs["live"]
    records = map(json.loads, begun_now(task).encode().splitlines())
    fields = {"sessionId": parent.session_id, "agentId": name, "isSidechain": True}
    path = parent.write(site.home).with_suffix("") / "subagents" / f"agent-{name}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{json.dumps(record | fields)}\n" for record in records))


def test_a_session_follows_a_flood_and_announces_news_from_afar(tab, site):
    tab.goto(site.url + site.paths["live"] + "?at=end")
    transcript, news = tab.locator("#transcript"), tab.get_by_role("button", name="New messages")
    tab.evaluate(SET_HIDDEN, True)
    last = say(site, 400)
    site.json("sync")
    tab.evaluate(SET_HIDDEN, False)
    expect(transcript.get_by_text(last)).to_be_in_viewport()
    expect(transcript.get_by_text(say(site))).to_be_in_viewport()

    tab.goto(site.url + site.paths["live"] + "?at=start")
    expect(news).to_be_hidden()
    last = say(site)
    news.click()
    expect(transcript.get_by_text(last)).to_be_in_viewport()
    expect(news).to_be_hidden()


def test_a_jump_in_the_chart_opens_its_cause_in_the_same_view(tab, site):
    tab.goto(site.url + site.paths["jumping"] + "?view=conversation")
    tips = tab.locator("#chart .hit").evaluate_all("all => all.map(hit => hit.dataset.tip)")
    sizes = [int(re.search(r"\t([\d,]+)", tip)[1].replace(",", "")) for tip in tips]
    jump = max(range(1, len(sizes)), key=lambda column: sizes[column] - sizes[column - 1])
    tab.locator("#chart .hit").nth(jump).click()
    expect(tab.locator("#transcript .output")).to_contain_text("the culprit")
    expect(tab.locator("#transcript .output")).to_be_in_viewport(ratio=0.9)
    expect(tab.locator("#toolbar [aria-current]")).to_have_text("Conversation")


def test_a_transcript_has_its_place_after_back_and_reload(tab, site):
    tab.goto(site.url + site.paths["jumping"] + "?at=end")
    entry = tab.locator("#transcript details", has_text="make step75")
    wait_for(
        lambda: (
            tab.evaluate("document.getElementById('transcript').scrollTo(0, 0)") or entry.count()
        )
    )
    entry.locator("summary").click()
    expect(entry.locator(".output")).to_be_in_viewport()

    tab.get_by_role("link", name="Start").click()
    expect(entry).to_have_count(0)
    tab.go_back()
    expect(entry.locator(".output")).to_be_in_viewport()
    tab.reload()
    expect(entry.locator(".output")).to_be_in_viewport()
    tab.get_by_role("link", name="Export").click()
    tab.wait_for_url("**/export/")
    tab.go_back()
    expect(entry.locator(".output")).to_be_in_viewport()


def test_back_brings_up_each_page_whole_and_fresh(tab, site):
    session = site.paths["jumping"]
    paths = ["/", "/sessions/", "/settings/model/", "/ledger/replay/", f"{session}compact/"]
    for path in paths:
        tab.goto(site.url + path)
        tab.evaluate("fetch(location, { headers: { 'HX-Request': 'true' } }).then(r => r.text())")
    for _ in paths[1:]:
        tab.go_back()
        expect(tab.get_by_role("navigation", name="Main")).to_be_visible()
    tab.go_forward()
    tab.goto(site.url + session)
    tab.get_by_role("button", name="Star").click()
    expect(tab.get_by_role("button", name="Starred")).to_be_visible()
    tab.go_back()
    expect(tab.locator(".starred")).to_have_count(1)


def test_the_list_goes_on_under_the_keyboard_and_unfolded_subagents(tab, site):
    delegate(site, "a1", "Look left")
    site.json("sync")
    tab.goto(f"{site.url}/sessions/")
    tab.get_by_role("button", name="1 subagent").click()
    expect(tab.get_by_role("link", name="Look left")).to_be_visible()
    tab.keyboard.press("j")
    expect(tab.locator("[data-row]:focus")).to_contain_text("Look left")

    begun_now("A newcomer").write(site.home)
    delegate(site, "a2", "Look right")
    expect(tab.get_by_role("link", name="A newcomer")).to_be_visible()
    expect(tab.get_by_role("link", name="Look right")).to_be_visible()
    expect(tab.locator("[data-row]:focus")).to_contain_text("Look left")


def test_a_forms_error_is_brought_into_view(tab, site):
    tab.set_viewport_size({"width": 390, "height": 500})
    for path, name, value in (
        ("/settings/", "retention_days", "-1"),
        ("/settings/prices/", "window", "-1"),
        ("/settings/model/", "base_url", "no address"),
    ):
        tab.goto(site.url + path)
        if "model" in path:
            tab.get_by_label("OpenAI or compatible").check()
        field = tab.locator(f"[name={name}]")
        field.fill(value)
        field.evaluate("field => field.form.noValidate = true")
        field.press("Enter")
        expect(tab.locator(".errorlist").first).to_be_in_viewport()
        expect(tab.locator(":focus")).to_have_attribute("aria-invalid", "true")
        tab.wait_for_load_state()
        tab.get_by_role("link", name="Sessions", exact=True).click()
        tab.wait_for_url("**/sessions/")
        tab.go_back()
        expect(tab.locator(f"[name={name}]")).to_be_attached()
    tab.errors[:] = [error for error in tab.errors if "status of 4" not in error]


def test_the_switcher_leads_with_who_needs_the_user_and_finds_by_typing(tab, site):
    tab.set_viewport_size({"width": 390, "height": 844})
    tab.goto(site.url + site.paths["live"])
    tab.keyboard.press("s")
    chosen = tab.get_by_role("option", selected=True)
    expect(chosen).to_contain_text("Set up the proxy")
    expect(chosen.locator(".state")).to_have_text("Asks you")
    assert tab.evaluate("document.documentElement.scrollWidth") == 390
    assert_accessible(tab)
    tab.keyboard.press("ArrowDown")
    expect(chosen).not_to_contain_text("Set up the proxy")
    tab.keyboard.type("BUILD ärger")
    tab.keyboard.press("Enter")  # maybe before the answer
    expect(tab.get_by_role("heading", level=1)).to_have_text("Ärger with the <b>build</b>")
    tab.wait_for_load_state()
    tab.keyboard.press("Control+k")
    tab.keyboard.press("Enter")
    tab.wait_for_url(f"**{site.paths['asking']}?at=end")


def test_open_pages_outlive_a_restart_and_the_demo_banner_goes_with_the_demo(product, page, home):
    log = begun_now("Before")
    log.write(home)
    with product.serving("--demo"):
        page.goto(f"{product.url}/sessions/")
        session = page.context.new_page()
        link = page.get_by_role("link", name="Before", exact=True)
        session.goto(product.url + link.get_attribute("href"))
    trouble = page.get_by_text("kramweb does not answer")
    expect(trouble).to_be_visible()
    log.reply("Meanwhile.").write(home)
    begun_now("After").write(home)
    with product.serving("--port", product.url.rpartition(":")[2]):
        expect(session.locator("#transcript").get_by_text("Meanwhile.")).to_be_visible()
        expect(page.get_by_role("link", name="After", exact=True)).to_be_visible()
        expect(trouble).to_be_hidden()

        expect(page.get_by_text("demo", exact=True).first).to_be_visible()
        session.goto(f"{product.url}/ledger/")
        banner = "These figures include made-up demo sessions."
        expect(session.get_by_text(banner)).to_be_visible()
        page.goto(product.url)
        page.get_by_role("button", name="Remove demo sessions").click()
        for each in (page, session):
            expect(each.get_by_text(banner)).to_be_hidden()
            each.close()
    page.errors[:] = [error for error in page.errors if not re.search("net::|htmx:", error)]


def test_what_precedes_the_first_prompt_is_one_line_that_links_still_reach(tab, site):
    log = ClaudeLog(at=datetime.now(UTC))
    for word in ("alpha", "bravo", "zanzibar", "delta"):
        log.user(f"<system-reminder>\nRule {word}\n</system-reminder>", injected=True)
    log.user("After the rules").write(site.home)
    site.json("sync")
    tab.goto(f"{site.url}/sessions/")
    tab.get_by_role("link", name="After the rules").click()
    lines = tab.locator("#transcript .is-injected:visible")
    fold = tab.get_by_text("4 texts that the agent added")
    expect(fold).to_be_visible()
    expect(lines).to_have_count(0)
    fold.click()
    log.reply("Understood.").write(site.home)
    expect(tab.locator("#transcript").get_by_text("Understood.")).to_be_visible()
    expect(lines).to_have_count(4)
    assert_accessible(tab)

    tab.goto(f"{site.url}/search/?q=zanzibar")
    tab.locator("main a[href*='/messages/']").first.click()
    expect(lines.locator(".output")).to_contain_text("Rule zanzibar")


def test_back_returns_to_the_row_that_the_keyboard_opened(tab, site):
    tab.goto(f"{site.url}/sessions/")
    for key in "jj":
        tab.keyboard.press(key)
    title = tab.locator("[data-row]:focus .row-title")
    opened = title.inner_text()
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("heading", level=1)).to_have_text(opened)
    tab.go_back()
    expect(title).to_have_text(opened)


def test_a_narrow_window_keeps_the_end_the_question_and_a_match_on_the_screen(tab, site):
    log = begun_now("In a narrow window").turns(12, output_characters=100)
    log.reply("The quagga is last.").reply(calls=[ASK]).write(site.home)
    site.json("sync")
    path = f"/sessions/{site.json('sessions', '--about', 'quagga')[0]['id']}/"
    last = tab.locator("#transcript").get_by_text("The quagga is last.")
    pending = tab.get_by_role("region", name="What it waits for")
    for width in (390, 900):
        tab.set_viewport_size({"width": width, "height": 844})
        tab.goto(f"{site.url}{path}?at=end")
        expect(last).to_be_in_viewport(ratio=0.9)
        expect(pending).to_be_in_viewport(ratio=0.9)
        tab.goto(f"{site.url}{path}?at=start")
        expect(pending).to_be_in_viewport(ratio=0.9)

    log.result("ask", "443").reply("Done.").write(site.home)
    expect(pending).to_be_hidden()
    expect(tab.get_by_role("button", name="New messages")).to_be_in_viewport()
    tab.goto(f"{site.url}/search/?q=quagga")
    tab.locator("main a[href*='/messages/']").first.click()
    expect(last).to_be_in_viewport()
