import pytest
from playwright.sync_api import expect

from tests.logs import ClaudeLog
from tests.product import assert_accessible

pytestmark = pytest.mark.browser


def test_the_command_for_a_new_session_is_copied(page, product):
    log = ClaudeLog(cwd=str(product.home)).turns(2)
    log.write(product.home)
    product.json("sync")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    with product.serving():
        page.goto(f"{product.url}/sessions/{log.session_id}/resume/")
        expect(page.locator("#resume-command")).to_contain_text(f"--resume {log.session_id}")
        assert_accessible(page)

        page.get_by_role("radio", name="Codex").check()
        page.get_by_role("button", name="Write the new session").click()
        page.get_by_role("button", name="Copy the command").click()
        assert_accessible(page)

        [written] = (product.home / ".codex").rglob("*.jsonl")
        copied = page.evaluate("navigator.clipboard.readText()")
        assert copied.endswith(f"codex resume {written.stem[-36:]}")
        page.close()  # before the server that it polls
