import pytest

from tests.ledger.test_carried import skills
from tests.logs import ClaudeLog

pytestmark = pytest.mark.browser


def test_an_opened_row_stays_open_when_the_figures_catch_up(product, page, home):
    skills(ClaudeLog(), deploy=900, lint=100).user("Go").reply("Done.").write(home)
    product.json("sync")
    with product.serving():
        page.goto(f"{product.url}/ledger/carried/")
        page.get_by_text("lint", exact=True).click()
        before = page.locator("#carried").element_handle()
        # What the page does by itself while a running session waits to be looked through.
        page.evaluate(
            """htmx.ajax("GET", location.href,
              {target: "#carried", select: "#carried", swap: "outerHTML"})"""
        )
        assert not before.evaluate("element => element.isConnected")
        assert page.locator(".carried-item[open] .row-title").all_inner_texts() == ["lint"]
        page.close()  # or it polls a server that has stopped
