"""What OpenAI's own client makes of the answers."""

import json

import openai
import pytest
from openai.types import Completion
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from wgfuse.core.errors import DeviceError, ModelError

# The client says this of its own method for /v1/completions.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated$:DeprecationWarning")

CHAT = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hello"}]}
TEXT = "Canberra \u2028é😀\n\n"
USAGE = {
    "prompt_tokens": 5,
    "completion_tokens": 4,
    "total_tokens": 9,
    "prompt_tokens_details": {"cached_tokens": 1},
}


def events(response):
    *found, rest = response.data.decode().split("\n\n")
    assert rest == "" and all(event.startswith("data: ") for event in found)
    return [event.removeprefix("data: ") for event in found]


def test_models(server, client):
    (listed,) = client.models.list()
    assert (listed.id, listed.object, listed.context_length) == ("makers/tiny-1.5", "model", 1000)
    assert client.models.retrieve("makers/tiny-1.5") == listed
    assert server.send("/v1/models/makers/tiny-1.5", method="GET").status == 200
    with pytest.raises(openai.NotFoundError, match=r"makers/tiny-1\.5") as caught:
        client.models.retrieve("gpt-4o")
    assert caught.value.code == "model_not_found"


def test_a_chat_answers_to_any_name_with_the_true_one(server, client):
    answer = ChatCompletion.model_validate(client.chat.completions.create(**CHAT).to_dict())
    (choice,) = answer.choices
    assert (choice.message.content, choice.finish_reason) == (TEXT, "stop")
    assert (answer.model, answer.id[:9]) == ("makers/tiny-1.5", "chatcmpl-")
    assert answer.usage.to_dict() == USAGE


@pytest.mark.parametrize("usage", [False, True])
def test_the_chunks_of_a_chat(server, usage):
    body = {**CHAT, "stream": True, "stream_options": {"include_usage": usage}}
    response = server.send("/v1/chat/completions", body)
    assert response.getheader("content-type").startswith("text/event-stream")
    *chunks, end = events(response)
    assert end == "[DONE]"
    chunks = [json.loads(chunk) for chunk in chunks]
    assert len({ChatCompletionChunk.model_validate(chunk).id for chunk in chunks}) == 1
    if usage:
        last = chunks.pop()
        assert (last["choices"], last["usage"]) == ([], USAGE)
    assert {chunk.get("usage", "absent") for chunk in chunks} == {None if usage else "absent"}
    assert [(c["delta"], c["finish_reason"]) for chunk in chunks for c in chunk["choices"]] == [
        ({"role": "assistant", "content": ""}, None),
        *(({"content": piece}, None) for piece in server.model.script),
        ({}, "stop"),
    ]


def test_the_client_gathers_a_stream_of_several_choices(server, client):
    with client.chat.completions.stream(**CHAT, n=3) as stream:
        choices = stream.get_final_completion().choices
    assert [(c.index, c.message.content) for c in choices] == [(i, TEXT) for i in range(3)]


def test_a_piece_is_sent_before_the_next_exists(server, client):
    server.model.script = ["first", ..., "second"]
    with client.completions.create(model="", prompt="a", stream=True) as stream:
        assert next(stream).choices[0].text == "first"
        assert server.model.replies[0].text == "first"
        server.model.replies[0].go.set()
        assert [chunk.choices[0].text for chunk in stream] == ["second", ""]


def test_completions_come_prompt_by_prompt_and_count_each_prompt_once(server, client):
    request = {"model": "", "prompt": ["a", [98, 99]], "n": 2, "echo": True, "max_tokens": 1}
    answer = Completion.model_validate(client.completions.create(**request).to_dict())
    expected = ["aCan", "aCan", "bcCan", "bcCan"]
    assert [(c.index, c.text) for c in answer.choices] == list(enumerate(expected))
    assert {choice.finish_reason for choice in answer.choices} == {"length"}
    assert (answer.usage.prompt_tokens, answer.usage.completion_tokens) == (3, 4)

    options = {"include_usage": True}
    *chunks, last = client.completions.create(**request, stream=True, stream_options=options)
    texts = [""] * 4
    for chunk in chunks:
        texts[chunk.choices[0].index] += chunk.choices[0].text
    assert (texts, last.usage, last.object) == (expected, answer.usage, "text_completion")


@pytest.mark.parametrize("stream", [False, True])
def test_a_long_prompt_is_a_400(server, client, stream):
    messages = [{"role": "user", "content": "x" * 1001}]
    with pytest.raises(openai.BadRequestError, match="too long") as caught:
        client.chat.completions.create(model="", messages=messages, stream=stream)
    assert (caught.value.code, caught.value.param) == ("context_length_exceeded", "messages")
    with pytest.raises(openai.BadRequestError) as caught:
        client.completions.create(model="", prompt=["fits", "x" * 1001], stream=stream)
    assert (caught.value.param, server.model.ran) == ("prompt", [])


@pytest.mark.parametrize(
    ("kind", "status"), [(ValueError, 400), (TypeError, 400), (ModelError, 400), (KeyError, 500)]
)
def test_the_models_own_refusals(server, kind, status):
    def refuse():
        raise kind("No template.")

    server.model.before = refuse
    response = server.send("/v1/chat/completions", CHAT)
    assert response.status == status and "No template." in response.error["message"]


@pytest.mark.parametrize("kind", [DeviceError, FloatingPointError, ValueError])
def test_a_fault_is_an_error_and_the_server_goes_on(server, client, caplog, kind):
    server.model.script = ["Can", kind("It broke.")]
    with pytest.raises(openai.InternalServerError, match="It broke") as caught:
        client.chat.completions.create(**CHAT)
    assert caught.value.type == "server_error"
    seen = []
    with pytest.raises(openai.APIError, match="It broke"):
        for chunk in client.chat.completions.create(**CHAT, stream=True):
            seen.append(chunk.choices[0].delta.content)
    assert seen == ["", "Can"]
    assert "It broke." in caplog.text and "Hello" not in caplog.text
    server.model.script = ["Fine"]
    assert client.chat.completions.create(**CHAT).choices[0].message.content == "Fine"


@pytest.mark.parametrize("path", ["/", "/docs", "/redoc", "/openapi.json", "/v1/embeddings"])
def test_an_unknown_route_lists_the_known(server, path):
    response = server.send(path, method="GET")
    assert (response.status, response.error["code"]) == (404, "unknown_url")
    assert "POST /v1/chat/completions" in response.error["message"]


def test_an_unknown_method(server):
    response = server.send("/v1/completions", method="GET")
    assert (response.status, response.getheader("allow")) == (405, "POST")
