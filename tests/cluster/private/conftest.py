from contextlib import closing

import pytest
from support.network import is_private
from support.rooms import Hub

from wgfuse.hub.database import Database


@pytest.fixture(scope="session", autouse=True)
def private_network():
    if not is_private():
        pytest.exit("Run these tests under .ci/private-network.", 1)


@pytest.fixture
def database(tmp_path):
    with closing(Database(tmp_path / "hub.db")) as database:
        yield database


@pytest.fixture
def hub(database):
    yield (hub := Hub(database))
    hub.stop()
