"""The key, and what stands in for it when there is none."""

import openai
import pytest

from wgfuse.api import create_app

PAGE = {"Origin": "https://page.example", "Content-Type": "text/plain"}


def status(server, headers):
    return server.send("/v1/completions", {"prompt": "a"}, headers).status


def test_a_key(start):
    server = start(api_key="sesame")
    assert server.client("sesame").models.list().data[0].id == server.model.name
    with pytest.raises(openai.AuthenticationError) as caught:
        server.client("sesam").models.list()
    assert caught.value.code == "invalid_api_key"
    for wrong in ["", "Bearer", "sesame", "Basic sesame", "Bearer sesame2", "Bearer sésame"]:
        assert status(server, {"Authorization": wrong}) == 401
    assert server.send("/unknown").status == 401
    assert server.send("/v1/completions", headers={"Content-Length": "100"}).status == 401
    assert server.model.replies == []
    assert status(server, {"Authorization": "bearer sesame", "Host": "llm.example", **PAGE}) == 200


@pytest.mark.parametrize("key", ["", " ", "sesame\n", "sésame"])
def test_a_key_that_no_client_could_send_is_an_error(server, key):
    with pytest.raises(ValueError, match="The API key"):
        create_app(server.model, key)


def test_plain_curl_is_served(server):
    assert status(server, {"Content-Type": "application/x-www-form-urlencoded"}) == 200


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:9000", "[::1]:8000", "127.0.0.1"])
def test_local_names_are_served(server, host):
    assert status(server, {"Host": host}) == 200


@pytest.mark.parametrize(
    "headers",
    [
        PAGE,
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Host": "page.example:8000", "Origin": "http://page.example:8000"},
        {"Host": "localhost.page.example"},
        {"Host": "127.0.0.1.page.example"},
    ],
)
def test_web_pages_are_refused(server, headers):
    response = server.send("/v1/completions", {"prompt": "a"}, headers)
    assert response.status == 403 and "--api-key" in response.error["message"]
    assert server.model.replies == []


def test_other_names_can_be_allowed(start):
    named, any_name = start(hosts=["Box"]), start(hosts=["*"])
    assert [status(named, {"Host": host}) for host in ["box:80", "other"]] == [200, 403]
    assert [status(any_name, headers) for headers in [{"Host": "other"}, PAGE]] == [200, 403]
