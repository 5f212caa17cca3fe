"""Requests take turns, and one whose client has gone holds up nobody."""

import json
import threading

import openai
import pytest


def occupy(site, **fields):
    """A request that is running, and stays so until its reply is let go or closed."""
    site.model.script = ["Wait", ..., "ed"]
    connection = site.begin("first", **fields)
    reply = site.model.reply_to("first")
    assert site.happens(reply.held)
    site.model.script = ["Quick"]
    return connection, reply


def text_of(connection):
    return json.load(connection.getresponse())["choices"][0]["text"]


def test_requests_run_in_order_and_the_one_too_many_is_refused(site, client):
    first, reply = occupy(site)
    waiting = []
    for prompt in ["second", "third"]:
        waiting.append(site.begin(prompt))
        assert site.model.reply_to(prompt)
    messages = [{"role": "user", "content": "fourth"}]
    for stream in [False, True]:
        with pytest.raises(openai.RateLimitError, match="--queue") as caught:
            client.chat.completions.create(model="", messages=messages, stream=stream)
        assert caught.value.response.headers["retry-after"] == "1"
    assert client.models.list().data[0].id == site.model.name
    assert (site.model.ran, len(site.model.replies)) == (["first"], 3)
    reply.go.set()
    assert list(map(text_of, [first, *waiting])) == ["Waited", "Quick", "Quick"]
    assert site.model.ran == ["first", "second", "third"]


def test_with_no_queue_one_client_is_never_refused(start):
    site = start(queue=0)
    assert {site.send("/v1/completions", {"prompt": "a"}).status for _ in range(30)} == {200}
    occupy(site)
    assert site.send("/v1/completions", {"prompt": "a"}).status == 429


def test_a_bad_request_does_not_wait_for_its_turn(site):
    _, reply = occupy(site)
    assert site.send("/v1/completions", {"prompt": "x" * 1001}).status == 400
    assert reply.finish_reason is None


@pytest.mark.parametrize("stream", [False, True])
def test_leaving_stops_the_running_reply_and_its_other_choices(site, stream):
    first, reply = occupy(site, stream=stream, n=2)
    second = site.begin("second")
    first.close()
    assert text_of(second) == "Quick"
    assert (reply.finish_reason, site.model.ran) == ("cancelled", ["first", "second"])
    assert site.model.replies[1].closed.is_set()


@pytest.mark.parametrize("stream", [False, True])
def test_leaving_frees_a_place_in_the_queue(site, stream):
    first, reply = occupy(site)
    second = site.begin("second", stream=stream)
    waiting = site.model.reply_to("second")
    second.close()
    assert site.holds(1) and waiting.closed.is_set()
    reply.go.set()
    assert (text_of(first), site.model.ran) == ("Waited", ["first"])


def test_tokenising_blocks_nobody_and_may_be_left(site, client):
    began, go = threading.Event(), threading.Event()
    site.model.before = lambda: (began.set(), site.happens(go))
    site.model.script = [...]
    connection = site.begin("slow")
    assert site.happens(began)
    assert client.models.list().data and not site.model.replies
    connection.close()
    go.set()
    assert site.holds(0) and site.model.replies[0].finish_reason in (None, "cancelled")


def test_leaving_in_the_middle_of_the_body_logs_nothing(start, caplog):
    site = start()
    connection = site.connect()
    connection.request("POST", "/v1/completions", b'{"pro', {"Content-Length": "100"})
    assert site.send("/v1/completions", {"prompt": "a"}).status == 200
    connection.close()
    site.stop()
    assert caplog.text == ""


def test_a_client_that_stops_reading_holds_up_neither_others_nor_the_end(start, caplog):
    site = start()
    site.model.script = ["x" * 2**20] * 15  # More than the sockets' buffers hold.
    site.begin("stalled", stream=True)
    assert site.model.reply_to("stalled")
    site.model.script = ["Quick"]
    assert text_of(site.begin("second")) == "Quick"
    site.stop()
    assert caplog.text == ""


def test_stopping_tells_every_client(start):
    site = start()
    first, reply = occupy(site, stream=True)
    second = site.begin("second")
    assert site.model.reply_to("second")
    site.stop()
    assert first.getresponse().read().endswith(b'"code":"shutting_down"}}\n\n')
    assert second.getresponse().status == 503
    assert (reply.finish_reason, site.model.ran) == ("cancelled", ["first"])
