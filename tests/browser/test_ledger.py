from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from tests.logs import ClaudeLog
from tests.product import assert_accessible


def test_from_yesterdays_spend_to_a_compactions_arithmetic_and_a_replay(product, page, home):
    log = ClaudeLog(at=datetime.now(UTC).replace(hour=12) - timedelta(1))
    log.turns(10, output_characters=40_000).compacted("So far.").turns(20).write(home)
    product.json("sync")
    cost = product.json("ledger")["totals"]["cost_usd"]

    with product.serving():
        page.goto(f"{product.url}/ledger/")
        page.get_by_text("Keep large output out of the conversation").wait_for()
        assert_accessible(page)
        yesterday = page.get_by_role("link", name="Spent yesterday")
        expect(yesterday).to_contain_text(f"${cost:.2f}")

        yesterday.click()
        page.get_by_role("region", name="What each compaction saved").get_by_role("link").click()
        page.get_by_text("Paid back").wait_for()
        assert_accessible(page)

        page.goto(f"{product.url}/ledger/replay/")
        page.get_by_role("button", name="Run the replay").click()
        page.get_by_role("img", name="Context of each request").wait_for()
        assert_accessible(page)
        page.close()  # it polls, and the server is about to stop
