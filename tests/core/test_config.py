import pytest

from kramweb.core.config import BadConfig, config, config_path, time_zone, update_config


def test_a_change_keeps_the_users_comments_and_other_keys():
    config_path().write_text('# mine\nchecks = ["just test"]\nretention_days = 3\n')
    update_config({"time_zone": "Asia/Tokyo", "retention_days": None})
    assert config_path().read_text().startswith("# mine\n")
    assert (config().checks, config().retention_days) == (["just test"], None)
    assert time_zone().key == "Asia/Tokyo"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("retention_days = ", "Invalid value"),
        ("retension_days = 3", "unknown field `retension_days`"),
        ("retention_days = 0", "retention_days"),
        ('time_zone = "Mars/Base"', "'Mars/Base' is not a time zone"),
    ],
)
def test_a_damaged_file_names_its_fault_and_is_not_overwritten(text, cause):
    config_path().write_text(text)
    with pytest.raises(BadConfig, match=cause):
        update_config({"folders": []})
    assert config_path().read_text() == text


def test_pages_and_commands_show_the_fault(client, kramweb):
    config_path().write_text("nonsense")
    assert "config.toml is not valid" in client.get("/").text
    result = kramweb("sessions")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "config.toml is not valid" in result.stderr
