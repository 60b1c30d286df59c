from datetime import timedelta
from decimal import Decimal

import pytest
from django.template.loader import render_to_string
from django.test import Client
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from core_app.charts import Scale, nice_ticks
from core_app.templatetags import ui


@pytest.mark.parametrize(
    ("dollars", "shown"),
    [
        (None, "—"),
        (0, "$0.00"),
        (0.001, "<$0.01"),
        (-0.00234, "\N{MINUS SIGN}$0.002"),
        (Decimal("-1.2"), "−$1.20"),
        (1234.5, "$1,234.50"),
    ],
)
def test_money_never_shows_an_unknown_or_a_loss_as_zero(dollars, shown):
    assert ui.money(dollars) == shown


def test_counts_and_shares():
    assert [ui.tokens(n) for n in (None, 0, 1250, -142_300)] == ["—", "0", "1.2k", "−142k"]
    assert [ui.percent(n, 1000) for n in (None, 1, 610)] == ["—", "<1%", "61%"]
    assert ui.percent(5, 0) == ui.filesize(None) == ui.number(None) == "—"


@pytest.mark.parametrize(
    ("minutes", "shown"), [(0, "just now"), (5, "5 min ago"), (150, "2 h ago"), (3000, "2 d ago")]
)
def test_recent_times_are_relative(minutes, shown):
    assert f">{shown}</time>" in ui.ago(timezone.now() - timedelta(minutes=minutes))


@given(st.integers(-(10**9), 10**9), st.integers(0, 10**9))
def test_a_few_ticks_enclose_the_range(low, length):
    ticks = nice_ticks(low, low + length)
    assert ticks[0] <= low <= low + length <= ticks[-1]
    assert 2 <= len(ticks) <= 7


def test_a_scale_of_no_extent_maps_to_its_start():
    assert (Scale(0, 10, 100, 0)(4), Scale(3, 3, 100, 0)(3)) == (60, 100)


def test_error_pages_say_what_happened(db):
    client = Client(enforce_csrf_checks=True)
    assert "no page at this address" in client.get("/nowhere/").text
    assert "This form has expired" in client.post("/sessions/any/star/").text
    assert "Something broke" in render_to_string("500.html")  # as Django does, with no request
