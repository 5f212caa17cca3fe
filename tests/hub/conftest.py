from contextlib import closing

import pytest
from fastapi.testclient import TestClient

from wgfuse.hub.app import create_app
from wgfuse.hub.database import Database


@pytest.fixture
def database(tmp_path):
    with closing(Database(tmp_path / "hub.db")) as database:
        yield database


@pytest.fixture
def client(database):
    with TestClient(create_app(database)) as client:
        yield client


@pytest.fixture
def publish(client):
    def publish(run):
        answer = client.post("/api/results", json=run)
        assert answer.status_code == 201, answer.text
        return answer.json()["id"]

    return publish
