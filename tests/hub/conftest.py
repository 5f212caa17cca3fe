import pytest
from fastapi.testclient import TestClient

from wgfuse.hub.app import create_app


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
