import pytest

from tests.product import assert_accessible

pytestmark = pytest.mark.browser

WHITE, BLACK = "rgb(255, 255, 255)", "rgb(17, 18, 22)"


def background(page):
    return page.evaluate("getComputedStyle(document.body).backgroundColor")


def choose(page, theme):
    page.get_by_label("Theme").click()
    page.get_by_role("button", name=theme).click()


def test_a_chosen_theme_outlasts_the_page_and_the_systems(product, page):
    with product.serving():
        page.goto(f"{product.url}/settings/")
        choose(page, "Dark")
        assert background(page) == BLACK
        assert page.evaluate("document.activeElement.ariaLabel") == "Theme"

        page.add_init_script(
            """new MutationObserver(() => {
              if (document.body) window.first ??= document.documentElement.dataset.theme ?? "";
            }).observe(document, {childList: true, subtree: true})"""
        )
        page.reload()
        assert (page.evaluate("first"), background(page)) == ("dark", BLACK)
        page.get_by_label("Theme").click()
        assert page.get_by_role("button", pressed=True).inner_text() == "Dark"
        assert_accessible(page)
        page.keyboard.press("Escape")

        page.emulate_media(color_scheme="dark")
        choose(page, "Light")
        assert background(page) == WHITE
        choose(page, "System")
        assert background(page) == BLACK
        page.close()  # or it polls a server that has stopped


def test_a_phone_has_the_tabs_of_settings_in_one_row(product, page):
    with product.serving():
        page.set_viewport_size({"width": 390, "height": 844})
        page.goto(f"{product.url}/settings/")
        tabs = page.get_by_role("navigation", name="Settings").get_by_role("link").all()
        assert (len(tabs), len({tab.bounding_box()["y"] for tab in tabs})) == (7, 1)
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        page.close()


def test_the_login_page_has_the_choice_of_theme(product, page):
    with product.serving("--require-login"):
        page.goto(f"{product.url}/login/")
        choose(page, "Dark")
        assert background(page) == BLACK
        assert_accessible(page)
        page.close()
