"""Tokenizers from folders, against transformers."""

import codecs
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.vocabularies import (
    CHATML,
    CORPUS,
    byte_level,
    save_tiny_tokenizer,
    save_tokenizer,
    sentencepiece,
    texts,
)
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from wgfuse.core.errors import ModelError
from wgfuse.llm.text.loading import absence, from_folder

HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture(
    scope="module", params=["smollm", "bytes", "pieces", "phi3", "llama", "legacy", "mistral"]
)
def pair(request, folders, loaded):
    # AutoTokenizer would rebuild SmolLM2's as GPT-2's, which splits the spaces before a digit.
    oracle = PreTrainedTokenizerFast if request.param == "smollm" else AutoTokenizer
    return loaded[request.param], oracle.from_pretrained(folders[request.param])


@settings(max_examples=50)
@given(text=texts("<|im_end|>", "<|end|>", "</s>"))
@example(text="Steps:\n\n1. Add  2")
def test_a_prompt_has_the_ids_and_the_text_that_transformers_gives(pair, text):
    ours, theirs = pair
    ids = ours.encode(text)
    assert ids == theirs(text).input_ids
    assert ours.decode(ids) == theirs.decode(ids, skip_special_tokens=True)


@settings(max_examples=25)
@given(turns=st.lists(st.tuples(st.sampled_from(["system", "user"]), texts()), min_size=1))
def test_a_chat_has_the_ids_that_transformers_gives(pair, turns):
    ours, theirs = pair
    messages = [{"role": role, "content": content} for role, content in turns]
    expected = theirs.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    assert ours.encode_chat(messages) == expected


def test_there_is_never_a_second_bos(loaded, tmp_path):
    assert loaded["pieces"].encode("<s>Hello") == loaded["pieces"].encode("Hello")
    assert loaded["pieces"].encode_chat(HELLO).count(1) == 1
    save_tokenizer(tmp_path, sentencepiece(), bos_token="<s>", chat_template="<s>{{ bos_token }}a")
    assert from_folder(tmp_path).encode_chat(HELLO).count(1) == 1


def test_stop_ids_are_the_eos_and_the_end_of_a_turn(loaded):
    assert loaded["smollm"].stop_ids == loaded["bytes"].stop_ids == (2,)
    assert loaded["phi3"].stop_ids == (2, loaded["phi3"].backend.token_to_id("<|end|>"))


def test_stored_truncation_and_padding_are_turned_off(tmp_path):
    backend = byte_level()
    expected = [backend.encode(text).ids for text in ("a", CORPUS[0])]
    backend.enable_truncation(4)
    backend.enable_padding(length=4)
    tokenizer = from_folder(save_tokenizer(tmp_path, backend))
    assert [tokenizer.encode(text) for text in ("a", CORPUS[0])] == expected


def named(*pairs):
    return [{"name": name, "template": template} for name, template in pairs]


SHOW = "{{ bos_token }}|{{ eos_token }}|{{ pad_token }}"
LAYOUTS = {
    "a token as a dict": (
        {"eos_token": {"__type": "AddedToken", "content": "<|im_end|>"}, "bos_token": None},
        {},
    ),
    "a map of special tokens": (
        {"eos_token": "<|endoftext|>"},
        {"special_tokens_map.json": '{"eos_token": {"content": "<|im_end|>"}, "pad_token": "<p>"}'},
    ),
    "tokens that only the settings list": (
        {
            "added_tokens_decoder": {"300": {"content": "<p>", "special": False, "rstrip": True}},
            "additional_special_tokens": ["<q>"],
        },
        {},
    ),
    "add_bos_token on": ({"bos_token": "<|endoftext|>", "add_bos_token": True}, {}),
    "a template file": ({}, {"chat_template.jinja": "file\n{{ messages[0].content }}\n"}),
    "named templates": ({"chat_template": named(("tool_use", "tools"), ("default", "plain"))}, {}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_settings_are_read_as_transformers_reads_them(tmp_path, layout):
    config, files = LAYOUTS[layout]
    save_tokenizer(tmp_path, byte_level(), **{"chat_template": SHOW} | config)
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    ours, theirs = from_folder(tmp_path), AutoTokenizer.from_pretrained(tmp_path)
    ids = ours.encode(text := "a <p> b <q> c")
    assert ids == theirs(text).input_ids
    assert ours.decode(ids) == theirs.decode(ids, skip_special_tokens=True)
    assert ours.stop_ids == ((theirs.eos_token_id,) if theirs.eos_token else ())
    for variables in ({}, {"tools": [{"name": "add"}]}):
        expected = theirs.apply_chat_template(HELLO, add_generation_prompt=True, **variables)
        assert ours.encode_chat(HELLO, variables) == expected["input_ids"]


def test_a_template_may_have_a_json_file_of_its_own(tmp_path, loaded):
    save_tokenizer(tmp_path, byte_level())
    (tmp_path / "chat_template.json").write_text(json.dumps({"chat_template": CHATML}))
    assert from_folder(tmp_path).encode_chat(HELLO) == loaded["bytes"].encode_chat(HELLO)


def test_files_saved_on_windows_give_the_same_ids(tmp_path, loaded):
    (save_tiny_tokenizer(tmp_path) / "chat_template.jinja").write_text(CHATML)
    for path in tmp_path.iterdir():
        path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n"))
    tokenizer = from_folder(tmp_path)
    assert tokenizer.template.source == CHATML
    assert tokenizer.encode_chat(HELLO) == loaded["bytes"].encode_chat(HELLO)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("tokenizer.json", b""),
        ("tokenizer.json", b'{"model": {"type": "BP'),
        ("tokenizer.json", b'{"model": 3}'),
        ("tokenizer.json", b'{"model": {"type": "BPE", "vocab": {"a": 0}, "merges": ["a a"]}}'),
        ("tokenizer_config.json", b"[]"),
        ("tokenizer_config.json", b'{"eos_token": {"text": "a"}}'),
        ("tokenizer_config.json", b'{"added_tokens_decoder": {"x": 1}}'),
        ("special_tokens_map.json", b"\xff\x00{"),
    ],
)
def test_a_damaged_file_is_named(folders, tmp_path, name, content):
    shutil.copytree(folders["bytes"], tmp_path, dirs_exist_ok=True)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ModelError, match=name):
        from_folder(tmp_path)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("chat_template.jinja", b"\xff\xfe"),
        ("chat_template.jinja", b"{% for %}"),
        ("chat_template.json", b"{"),
        ("tokenizer_config.json", b'{"chat_template": 3}'),
    ],
)
def test_a_damaged_template_stops_only_chat(tmp_path, loaded, name, content):
    (save_tokenizer(tmp_path, byte_level()) / name).write_bytes(content)
    tokenizer = from_folder(tmp_path)
    assert tokenizer.encode("Hello") == loaded["bytes"].encode("Hello")
    with pytest.raises(ModelError, match=name):
        tokenizer.encode_chat(HELLO)


def test_chat_without_a_template_points_to_generate(tmp_path):
    tokenizer = from_folder(save_tokenizer(tmp_path, byte_level()))
    assert tokenizer.template is None
    with pytest.raises(ModelError, match=r"no chat template.*`generate`"):
        tokenizer.encode_chat(HELLO)


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ([], "has no tokenizer.json"),
        (["tokenizer.model"], "has tokenizer.model, but"),
        (["vocab.json", "merges.txt"], "has vocab.json and merges.txt, but"),
    ],
)
def test_a_folder_without_tokenizer_json_has_a_reason(tmp_path, files, reason):
    for name in files:
        (tmp_path / name).touch()
    assert from_folder(tmp_path) is None
    assert reason in absence("tiny", tmp_path)


def test_threads_share_a_tokenizer(folders, loaded):
    chats = [[{"role": "user", "content": f"{at}" + "<|im_end|>" * (at % 2)}] for at in range(100)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(from_folder(folders["bytes"]).encode_chat, chats))
    assert together == [loaded["bytes"].encode_chat(chat) for chat in chats]
