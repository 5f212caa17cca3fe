"""Which parameters reach the model, which are refused, and what becomes of junk."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.effort import examples

from wgfuse.api.body import MAX_BYTES

CHAT, COMPLETE = "/v1/chat/completions", "/v1/completions"
HELLO = {"role": "user", "content": "Hello"}
BODY = {"messages": [HELLO], "prompt": "Hello"}
DEFAULTS = {
    "temperature": None,
    "top_k": None,
    "top_p": None,
    "repetition_penalty": None,
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
    "seed": None,
    "stop": [],
}
UNSUPPORTED = {
    "tool_choice": "required",
    "functions": [{"name": "f"}],
    "logprobs": 0,
    "top_logprobs": 2,
    "logit_bias": {"5": -100},
    "response_format": {"type": "json_object"},
    "suffix": "end",
    "best_of": 2,
    "modalities": ["text", "audio"],
    "min_p": 0.1,
    "guided_choice": ["yes", "no"],
    "guided_regex": "a+",
    "bad_words": ["four"],
    "allowed_token_ids": [5],
    "min_tokens": 3,
    "use_beam_search": True,
    "include_stop_str_in_output": True,
    "truncate_prompt_tokens": 5,
    "typical_p": 0.9,
    "mirostat": 2,
    "dry_multiplier": 0.8,
    "format": "json",
}
OPTIONAL = [
    *DEFAULTS,
    *UNSUPPORTED,
    *["model", "n", "echo", "stream", "stream_options", "chat_template_kwargs"],
    *["max_tokens", "max_completion_tokens", "n_predict", "repeat_penalty", "stop_token_ids"],
    *["tools", "think", "reasoning", "options", "continue_final_message", "add_generation_prompt"],
    *["ignore_eos", "skip_special_tokens"],
]


def passed(server, path=CHAT, **fields):
    """The keyword arguments that the model got."""
    response = server.send(path, {**BODY, **fields})
    assert response.status == 200, response.error
    return server.model.replies[-1].settings


def test_nulls_leave_the_defaults(server):
    chat = {**DEFAULTS, "messages": [HELLO], "max_tokens": None, "template_variables": None}
    for fields in [{}, dict.fromkeys(OPTIONAL)]:
        assert passed(server, **fields) == chat
        assert passed(server, COMPLETE, **fields) == {**DEFAULTS, "max_tokens": 16}


@pytest.mark.parametrize("path", [CHAT, COMPLETE])
def test_settings_reach_the_model(server, path):
    fields = {"temperature": 0, "top_k": 5, "top_p": 0.5, "repetition_penalty": 1.1, "seed": -3}
    fields |= {"presence_penalty": 1, "frequency_penalty": -1, "stop": ["a", "b"], "max_tokens": 9}
    assert passed(server, path, **fields).items() >= fields.items()
    assert passed(server, path, max_tokens=9, max_completion_tokens=2.0)["max_tokens"] == 2
    assert passed(server, path, stop="end")["stop"] == ["end"]
    assert passed(server, path, stop=["", "end"])["stop"] == ["end"]
    assert passed(server, path, top_k=-1)["top_k"] == 0


@pytest.mark.parametrize("path", [CHAT, COMPLETE])
@pytest.mark.parametrize(
    ("fields", "settings"),
    [
        ({"n_predict": 3, "repeat_penalty": 1.2}, {"max_tokens": 3, "repetition_penalty": 1.2}),
        ({"options": {"num_predict": 3, "top_k": 4}, "top_k": 5}, {"max_tokens": 3, "top_k": 5}),
        ({"max_tokens": -1, "seed": -1}, {"max_tokens": None, "seed": None}),
        ({"stop_token_ids": [7]}, {"stop_ids": {2, 7}}),
        ({"ignore_eos": True}, {"stop_ids": set()}),
        ({"skip_special_tokens": False}, {"skip_special_tokens": False}),
    ],
)
def test_other_servers_fields_are_honoured(server, path, fields, settings):
    assert passed(server, path, **fields).items() >= settings.items()


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        (CHAT, {"temprature": 0}),
        (CHAT, {"do_sample": False}),
        (CHAT, {"web_search_options": {}}),
        (CHAT, {"add_special_tokens": True}),
        (CHAT, {"repeat_last_n": 64, "repeat_penalty": 1.1}),
        (CHAT, {"tool_choice": {"type": "function", "function": {"name": "f"}}}),
        (COMPLETE, {"add_special_tokens": False}),
        (COMPLETE, {"continue_final_message": True}),
        (COMPLETE, {"tools": [{"type": "function", "function": {"name": "f"}}]}),
    ],
)
def test_a_field_that_would_have_no_effect_is_refused(server, path, fields):
    response = server.send(path, {**BODY, **fields})
    assert (response.status, response.error["param"]) == (400, next(iter(fields)))
    assert not server.model.replies


def test_the_server_can_be_told_to_ignore_a_field(start):
    server = start(ignore=["min_p", "client_version"])
    assert passed(server, min_p=0.05, client_version="2") == passed(server)


def test_messages_become_plain(server):
    parts = [{"type": "text", "text": "One"}, {"type": "text", "text": "Two"}]
    messages = [
        {"role": "developer", "content": parts},
        {"role": "assistant", "content": None, "tool_calls": [], "refusal": None},
        {**HELLO, "name": "Ann"},
    ]
    got = passed(server, messages=messages, chat_template_kwargs={"enable_thinking": False})
    assert got["template_variables"] == {"enable_thinking": False}
    assert got["messages"] == [
        {"role": "system", "content": "One\nTwo"},
        {"role": "assistant", "content": ""},
        {**HELLO, "name": "Ann"},
    ]


def test_the_forms_of_a_prompt(server):
    for prompt in ["a", [1, 2], ["b", "c"], [[3], [4, 5]]]:
        passed(server, COMPLETE, prompt=prompt)
    assert server.model.ran == ["a", [1, 2], "b", "c", [3], [4, 5]]


def test_choices_have_seeds_that_differ_and_repeat(server):
    for seed in [5, 5, 6]:
        passed(server, n=3, seed=seed)
    seeds = [reply.settings["seed"] for reply in server.model.replies]
    assert seeds[0] == 5 and seeds[:3] == seeds[3:6]
    assert len({seed % 2**32 for seed in seeds[3:]}) == 6


@pytest.mark.parametrize("name", UNSUPPORTED)
def test_what_cannot_be_done_is_refused_by_name(server, name):
    for path in [CHAT, COMPLETE]:
        response = server.send(path, {**BODY, name: UNSUPPORTED[name]})
        assert (response.status, response.error["param"]) == (400, name)
        assert f"`{name}` is not supported" in response.error["message"]


def test_neutral_and_harmless_fields_pass(server):
    plain = passed(server)
    for neutral in [False, [], {}, "none"]:
        assert passed(server, **dict.fromkeys(UNSUPPORTED, neutral)) == plain
    fields = {"response_format": {"type": "text"}, "tool_choice": "auto", "best_of": 1}
    fields |= {"user": "ann", "metadata": {"a": "b"}, "store": True, "parallel_tool_calls": True}
    assert passed(server, **fields) == plain
    fields = {"min_p": 0.0, "typical_p": 1, "mirostat": 0, "mirostat_tau": 5, "repeat_last_n": 64}
    fields |= {"cache_prompt": True, "keep_alive": "5m", "options": {"num_ctx": 4096}}
    fields |= {"chat_id": "1", "features": {"web_search": False}, "files": [], "a_new_one": None}
    assert passed(server, **fields) == plain


@pytest.mark.parametrize(
    ("message", "param"),
    [
        ("Hello", "messages[1]"),
        ({"role": "function", "content": "4"}, "messages[1].role"),
        ({"role": ["user"], "content": "4"}, "messages[1].role"),
        ({"role": "user"}, "messages[1].content"),
        ({"role": "user", "content": [{"type": "image_url"}]}, "messages[1].content[0].type"),
        ({"role": "user", "content": [{"type": "text"}]}, "messages[1].content[0].text"),
        (
            {"role": "assistant", "tool_calls": [{"id": "1"}]},
            "messages[1].tool_calls[0].function.name",
        ),
        ({**HELLO, "images": ["aGk="]}, "messages[1].images"),
    ],
)
def test_a_bad_message_is_pointed_at(server, message, param):
    response = server.send(CHAT, {"messages": [HELLO, message]})
    assert (response.status, response.error["param"]) == (400, param)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("messages", [None, [], "Hello", [HELLO] * 10_001]),
        ("prompt", [None, [], [[]], [-1], [True], [1.5], [2**40], [1, "a"], ["a"] * 257, "\ud800"]),
        ("temperature", [-1, 2.1, "1", True, 10**400, float("nan"), float("inf")]),
        ("max_tokens", [-3, 1.5, 10**30]),
        ("stop_token_ids", [5, [300], [-1], ["a"], [[1]]]),
        ("repeat_penalty", [0, "1"]),
        ("n", [0, 17]),
        ("seed", [2**64, "1"]),
        ("stop", [5, [5], ["a"] * 65, "a" * 1025]),
        ("stream", ["true", 1]),
        ("stream_options", [True]),
        ("model", [5]),
        ("metadata", [json.loads("[" * 64 + "]" * 64), {"\udc00": 1}]),
    ],
)
def test_a_bad_value_is_refused_by_name(server, name, values):
    for value in values:
        response = server.send(CHAT if name == "messages" else COMPLETE, {**BODY, name: value})
        assert (response.status, response.error["param"]) == (400, name), value


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "not valid JSON"),
        (b"{'prompt': 'a'}", "not valid JSON"),
        (b"[]", "must be a JSON object"),
        (b'{"prompt": "\xff"}', "not UTF-8"),
        (b'{"top_p": 1e999}', "not finite"),
        (b'{"seed": ' + b"9" * 5000 + b"}", "too many digits"),
        (b'{"a": ' + b"[" * 100_000 + b"]" * 100_000 + b"}", "nested more than 64"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_body(server, body, cause):
    response = server.send(COMPLETE, body)
    assert response.status == 400 and cause in response.error["message"]


def test_the_size_of_a_body_is_bounded(server):
    full = b'{"prompt": "a"}'.ljust(MAX_BYTES)
    assert server.send(COMPLETE, full).status == 200
    assert server.send(COMPLETE, iter([full, b" "])).status == 413
    assert server.send(COMPLETE, headers={"Content-Length": MAX_BYTES + 1}).status == 413


WORDS = ["role", "content", "type", "text", "user", "assistant", "include_usage", "\ud83d"]
WORDS += ["tool", "function", "name", "effort"]
KEYS = st.sampled_from(WORDS)
LEAVES = st.none() | st.booleans() | st.floats() | st.integers(-2, 3) | st.integers() | KEYS
JUNK = st.recursive(
    LEAVES | st.just(10**400) | st.text("a\0é\udfff", max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
MESSAGES = st.lists(st.fixed_dictionaries({"role": KEYS | JUNK, "content": JUNK}), max_size=2)
CHANGES = st.dictionaries(st.sampled_from([*OPTIONAL, *BODY]), JUNK, min_size=1, max_size=2)


@examples(50, 300)
@given(
    path=st.sampled_from([CHAT, COMPLETE]),
    body=st.binary(max_size=20)
    | CHANGES.map(lambda changes: {**BODY, **changes})
    | MESSAGES.map(lambda messages: {"messages": messages}),
)
def test_junk_is_never_the_servers_fault(server, path, body):
    assert server.send(path, body).status in (200, 400)
