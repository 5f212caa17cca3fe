"""Requests take turns, and one whose client has gone holds up nobody."""

import json
import threading

import openai
import pytest


def occupy(server, **fields):
    """A request that is running, and stays so until its reply is let go or closed."""
    server.model.script = ["Wait", ..., "ed"]
    connection = server.begin("first", **fields)
    reply = server.model.reply_to("first")
    assert server.happens(reply.held)
    server.model.script = ["Quick"]
    return connection, reply


def text_of(connection):
    return json.load(connection.getresponse())["choices"][0]["text"]


def test_requests_run_in_order_and_the_one_too_many_is_refused(server, client):
    first, reply = occupy(server)
    waiting = []
    for prompt in ["second", "third"]:
        waiting.append(server.begin(prompt))
        assert server.model.reply_to(prompt)
    messages = [{"role": "user", "content": "fourth"}]
    for stream in [False, True]:
        with pytest.raises(openai.RateLimitError, match="--queue") as caught:
            client.chat.completions.create(model="", messages=messages, stream=stream)
        assert caught.value.response.headers["retry-after"] == "1"
    assert client.models.list().data[0].id == server.model.name
    assert (server.model.ran, len(server.model.replies)) == (["first"], 3)
    reply.go.set()
    assert list(map(text_of, [first, *waiting])) == ["Waited", "Quick", "Quick"]
    assert server.model.ran == ["first", "second", "third"]


def test_with_no_queue_one_client_is_never_refused(start):
    server = start(queue=0)
    assert {server.send("/v1/completions", {"prompt": "a"}).status for _ in range(30)} == {200}
    occupy(server)
    assert server.send("/v1/completions", {"prompt": "a"}).status == 429


def test_a_bad_request_does_not_wait_for_its_turn(server):
    _, reply = occupy(server)
    assert server.send("/v1/completions", {"prompt": "x" * 1001}).status == 400
    assert reply.finish_reason is None


@pytest.mark.parametrize("stream", [False, True])
def test_leaving_stops_the_running_reply_and_its_other_choices(server, stream):
    first, reply = occupy(server, stream=stream, n=2)
    second = server.begin("second")
    first.close()
    assert text_of(second) == "Quick"
    assert (reply.finish_reason, server.model.ran) == ("cancelled", ["first", "second"])
    assert server.model.replies[1].closed.is_set()


@pytest.mark.parametrize("stream", [False, True])
def test_leaving_frees_a_place_in_the_queue(server, stream):
    first, reply = occupy(server)
    second = server.begin("second", stream=stream)
    waiting = server.model.reply_to("second")
    second.close()
    assert server.holds(1) and waiting.closed.is_set()
    reply.go.set()
    assert (text_of(first), server.model.ran) == ("Waited", ["first"])


def test_tokenising_blocks_nobody_and_may_be_left(server, client):
    began, go = threading.Event(), threading.Event()
    server.model.before = lambda: (began.set(), server.happens(go))
    server.model.script = [...]
    connection = server.begin("slow")
    assert server.happens(began)
    assert client.models.list().data and not server.model.replies
    connection.close()
    go.set()
    assert server.holds(0) and server.model.replies[0].finish_reason in (None, "cancelled")


def test_leaving_in_the_middle_of_the_body_logs_nothing(start, caplog):
    server = start()
    connection = server.connect()
    connection.request("POST", "/v1/completions", b'{"pro', {"Content-Length": "100"})
    assert server.send("/v1/completions", {"prompt": "a"}).status == 200
    connection.close()
    server.stop()
    assert caplog.text == ""


def test_a_client_that_stops_reading_holds_up_neither_others_nor_the_end(start, caplog):
    server = start()
    server.model.script = ["x" * 2**20] * 15  # More than the sockets' buffers hold.
    server.begin("stalled", stream=True)
    assert server.model.reply_to("stalled")
    server.model.script = ["Quick"]
    assert text_of(server.begin("second")) == "Quick"
    server.stop()
    assert caplog.text == ""


def test_stopping_tells_every_client(start):
    server = start()
    first, reply = occupy(server, stream=True)
    second = server.begin("second")
    assert server.model.reply_to("second")
    server.stop()
    assert first.getresponse().read().endswith(b'"code":"shutting_down"}}\n\n')
    assert second.getresponse().status == 503
    assert (reply.finish_reason, server.model.ran) == ("cancelled", ["first"])
