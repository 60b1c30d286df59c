import shutil

import pytest

from tests.agent_cli.clis import Agents, install
from tests.product import require


def pytest_addoption(parser):
    parser.addoption(
        "--every-session", action="store_true", help="resume each long session of the corpus"
    )


@pytest.fixture
def agents(home, provider):
    require(shutil.which("npm"), "no npm to install the agents with")
    install()
    return Agents(home, provider)
