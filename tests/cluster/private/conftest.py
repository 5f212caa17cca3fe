import pytest
from support.network import is_private
from support.rooms import Hub


@pytest.fixture(scope="session", autouse=True)
def private_network():
    if not is_private():
        pytest.exit("Run these tests under .ci/private-network.", 1)


@pytest.fixture
def hub(database):
    yield (hub := Hub(database))
    hub.stop()
