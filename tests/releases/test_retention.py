"""An upgrade deletes nothing by a retention period that the release had not yet applied."""

import os

import pytest

pytestmark = pytest.mark.long


@pytest.mark.parametrize("was_applied", [True, False])
def test_an_upgrade_keeps_only_a_period_that_was_applied(released, was_applied):
    product, database = released.restore().product, released.database
    tidied = "SET kind = 'tidy', finished_at = '2020-01-02 00:00:00'"
    assert database.run(f"UPDATE core_job {tidied} WHERE state = 'done' RETURNING id")
    settings = product.store / "config.toml"
    settings.write_text("retention_days = 30")
    if was_applied:
        os.utime(settings, (0, 0))
    product.json("sessions")
    kept = database.run("SELECT retention_days FROM sessions_app_housekeeping")
    assert ([30] in kept) == was_applied
