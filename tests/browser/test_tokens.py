import pytest

from tests.product import assert_accessible

pytestmark = pytest.mark.browser


def test_a_token_is_made_and_revoked_and_the_reference_works_offline(product, page):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    with product.serving():
        page.goto(f"{product.url}/settings/tokens/")
        page.get_by_label("Client name").fill("review-bot")
        page.get_by_role("button", name="Create token").click()
        assert page.locator("#secret").inner_text().startswith("kw_")
        assert_accessible(page)
        page.get_by_role("button", name="Revoke review-bot").click()
        page.get_by_role("button", name="Revoke token").click()
        page.get_by_text("No tokens yet").wait_for()

        page.get_by_role("link", name="API reference").click()
        page.get_by_text("Prepare Context").wait_for()
    assert all(url.startswith((product.url, "data:")) for url in requested)
