"""Streamed text, against the tokenizer's own decoding of the whole."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.vocabularies import texts

FAMILIES = ["smollm", "bytes", "pieces"]


def pieces(tokenizer, ids, stop=(), context=()):
    stream = tokenizer.stream(context, stop)
    return [*map(stream.push, ids), stream.flush()], stream.stopped


@pytest.mark.parametrize("name", FAMILIES)
@settings(max_examples=50)
@given(text=texts("<|im_end|>", "<|end|>", "\ufffd"), data=st.data())
def test_the_pieces_continue_the_prompt_to_the_whole(loaded, name, text, data):
    tokenizer = loaded[name]
    ids = tokenizer.encode(text)
    cut = data.draw(st.integers(0, len(ids)))
    before = pieces(tokenizer, ids[:cut])[0][:-1]
    after = pieces(tokenizer, ids[cut:], context=ids[:cut])[0]
    assert "".join(before + after) == tokenizer.backend.decode(ids)


@given(ids=st.lists(st.integers(0, 320)))
def test_any_ids_at_all_stream_as_they_decode(loaded, ids):
    assert "".join(pieces(loaded["bytes"], ids)[0]) == loaded["bytes"].backend.decode(ids)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_character_of_several_tokens_comes_whole(loaded, name):
    ids = loaded[name].encode("🦜鬱")
    assert len(ids) > 3
    assert [piece for piece in pieces(loaded[name], ids)[0] if piece] == ["🦜", "鬱"]
    assert pieces(loaded[name], ids[:-1])[0][-1] == "\ufffd"


def test_a_completion_keeps_its_leading_space_and_a_reply_does_not(loaded):
    tokenizer = loaded["pieces"]
    reply = tokenizer.encode("world")[1:]
    assert "".join(pieces(tokenizer, reply, context=tokenizer.encode("Hello"))[0]) == " world"
    assert "".join(pieces(tokenizer, reply)[0]) == "world"


def test_ids_outside_the_vocabulary_show_nothing(loaded):
    assert loaded["bytes"].decode(np.array([300, 151_935, -1, 2**40])) == ""


@settings(max_examples=300)
@given(
    text=st.text("the 🦜", max_size=20),
    stops=st.lists(st.text("the 🦜", min_size=1, max_size=3), min_size=1, max_size=3),
)
def test_the_text_ends_before_the_earliest_stop(loaded, text, stops):
    tokenizer = loaded["smollm"]
    ids = tokenizer.encode(text)
    expected = (text, False)
    for count in range(len(ids), 0, -1):
        so_far = tokenizer.backend.decode(ids[:count])
        if found := [so_far.index(stop) for stop in stops if stop in so_far]:
            expected = (so_far[: min(found)], True)
    shown, stopped = pieces(tokenizer, ids, stops)
    assert ("".join(shown), stopped) == expected


def test_only_what_may_begin_a_stop_is_held_back(loaded):
    ids = loaded["smollm"].encode("one two three two")
    assert pieces(loaded["smollm"], ids, ["two four"])[0] == ["one", " ", "two three", " ", "two"]


@pytest.mark.parametrize(
    ("text", "stops", "shown", "stopped"),
    [
        ("a<|im_start|>b", ["<|im_start|>"], "a", True),
        ("a\n<|im_start|>user b", ["\n<|im_start|>user"], "a", True),
        ("a\n<|im_start|>system", ["\n<|im_start|>user"], "a\nsystem", False),
        ("a<|im_start|>b", ["start"], "ab", False),
        ("xa<|im_start|>b", ["ab", "<|im_start|>user"], "x", True),
        ("a<|im_end|>b", ["<|im_start|>"], "ab", False),
    ],
)
def test_a_stop_string_may_name_a_special_token(loaded, text, stops, shown, stopped):
    found, ended = pieces(loaded["bytes"], loaded["bytes"].encode(text), stops)
    assert ("".join(found), ended) == (shown, stopped)


@pytest.mark.parametrize("token", ["a", "ð", "<|im_start|>"])
def test_a_stream_does_not_keep_the_reply(loaded, token):
    """What it keeps is all that a later token can cost."""
    stream = loaded["bytes"].stream((), ["aab", "<|im_start|>user"])
    for id in loaded["bytes"].encode("a") + [loaded["bytes"].backend.token_to_id(token)] * 500:
        stream.push(id)
    assert len(stream._held) < 20


def test_an_empty_stop_string_is_refused(loaded):
    with pytest.raises(ValueError, match="A stop string cannot be empty"):
        loaded["bytes"].stream((), [""])
