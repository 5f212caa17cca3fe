"""Tokenizers from GGUF metadata, against their originals and against llama.cpp."""

import json
import random
import shutil
import subprocess
import unicodedata

import gguf
import pytest
from hypothesis import given, settings
from support.vocabularies import (
    CORPUS,
    FRAGMENTS,
    TAGGED,
    byte_level,
    gguf_metadata,
    sentencepiece,
    texts,
)
from tokenizers import pre_tokenizers

from wgfuse.core.errors import ModelError, WgfuseWarning
from wgfuse.llm.text.loading import from_gguf
from wgfuse.llm.text.splitting import SPLITTINGS

HELLO = [{"role": "user", "content": "Hello"}]
PHI3 = {"general.name": "Phi3"}


def sample(*specials):
    parts = [*FRAGMENTS, *[" ", *specials] * 10]
    return "".join(CORPUS + random.Random(0).choices(parts, k=1500))


def llama_cpp(folder, metadata, text):
    program = shutil.which("llama-tokenize")
    assert program, "These tests need llama.cpp's llama-tokenize on PATH."
    writer = gguf.GGUFWriter(folder / "vocabulary.gguf", "llama")
    adders = {str: writer.add_string, bool: writer.add_bool, int: writer.add_uint32}
    for key, value in metadata.items():
        adders.get(type(value), writer.add_array)(key, value)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    command = [program, "-m", folder / "vocabulary.gguf", "--stdin", "--ids", "--no-escape"]
    done = subprocess.run(command, input=text.encode(), capture_output=True, timeout=60)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def unsplit():
    """Its merges reach across words, so any cut that is missed or added changes the ids."""
    whole = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    metadata = gguf_metadata(byte_level(480, whole), bos_token_id=0, eos_token_id=2)
    for token, type in [("Ġquick", 1), ("ĠParis", 1), ("<think>", 4), ("[PAD7]", 5)]:
        if token not in metadata["tokenizer.ggml.tokens"]:  # No merge leads to these.
            metadata["tokenizer.ggml.tokens"].append(token)
            metadata["tokenizer.ggml.token_type"].append(type)
    return metadata


@pytest.mark.parametrize("name", SPLITTINGS)
def test_each_pre_tokenizer_gives_the_ids_of_llama_cpp(tmp_path, unsplit, name):
    metadata = unsplit | {"tokenizer.ggml.pre": name}
    text = sample("<|im_end|>", "<think>", "[PAD7]")
    assert from_gguf(metadata).encode(text) == llama_cpp(tmp_path, metadata, text)


@pytest.mark.parametrize(
    "more",
    [
        {},
        PHI3,
        {"tokenizer.ggml.add_space_prefix": False},
        {"tokenizer.ggml.add_bos_token": False},
        {"tokenizer.ggml.add_eos_token": True},
    ],
)
def test_sentencepiece_gives_the_ids_of_llama_cpp(tmp_path, more):
    metadata = gguf_metadata(sentencepiece()) | more
    tokens, scores = metadata["tokenizer.ggml.tokens"], metadata["tokenizer.ggml.scores"]
    for id, token in enumerate(tokens):
        if token.startswith("▁▁"):  # Runs of spaces tie for last place, as in Llama 2.
            scores[id] = -1e9
    tokens.append("<|endoftext|>")
    scores.append(0.0)
    metadata["tokenizer.ggml.token_type"].append(3)
    # Phi-3's own tokenizer strips any white space after a marker, and llama.cpp only ASCII's.
    text = sample("<|end|>", "</s>", "<s>", "<|endoftext|>").replace("\u00a0", "")
    assert from_gguf(metadata).encode(text) == llama_cpp(tmp_path, metadata, text)


@pytest.fixture(scope="module", params=["smollm", "pieces", "phi3"])
def pair(request, loaded):
    original = loaded[request.param]
    metadata = gguf_metadata(original.backend, pre="smollm", eos_token_id=2)
    metadata["tokenizer.chat_template"] = original.template.source
    return from_gguf(metadata | (PHI3 if request.param == "phi3" else {})), original


@settings(max_examples=50)
@given(text=texts("<|im_end|>", "<|end|>"))
def test_a_converted_tokenizer_equals_its_original(pair, text):
    converted, original = pair
    ids = original.encode(text)
    assert converted.encode(text) == ids
    assert converted.decode(ids) == original.backend.decode(ids)
    messages = [{"role": "user", "content": text}]
    assert converted.encode_chat(messages) == original.encode_chat(messages)


def test_qwen_composes_accents_as_its_original_does(unsplit):
    tokenizer = from_gguf(unsplit | {"tokenizer.ggml.pre": "qwen2"})
    assert tokenizer.encode(unicodedata.normalize("NFD", "café")) == tokenizer.encode("café")


@pytest.mark.parametrize("template", [TAGGED, TAGGED.removeprefix("{{ bos_token }}")])
def test_a_chat_has_one_bos_whether_or_not_the_template_writes_it(loaded, template):
    metadata = gguf_metadata(sentencepiece()) | {"tokenizer.chat_template": template}
    assert from_gguf(metadata).encode_chat(HELLO) == loaded["pieces"].encode_chat(HELLO)


def test_every_ending_stops_a_reply(unsplit):
    assert from_gguf(unsplit | {"tokenizer.ggml.eot_token_id": 1}).stop_ids == (2, 1, 0)


def test_tokens_show_by_their_type():
    tokens = ["a", "<|end|>", "<café>", "[PAD7]", "", "a", "<|user|>"]
    fields = {"model": "gpt2", "pre": "gpt-2", "tokens": tokens, "merges": []}
    fields |= {"token_type": [1, 3, 4, 5, 1, 1, 4], "bos_token_id": 2**32 - 1}
    tokenizer = from_gguf({f"tokenizer.ggml.{key}": value for key, value in fields.items()})
    assert tokenizer.encode("a<café><|user|>") == [5, 2, 6]
    assert tokenizer.decode(range(1, 8)) == "<café>a"


def test_a_file_may_have_no_vocabulary():
    assert from_gguf({}) is None
    assert from_gguf({"tokenizer.ggml.model": "none"}) is None


def test_a_file_that_names_no_pre_tokenizer_gets_a_warning():
    with pytest.warns(WgfuseWarning, match="does not name its pre-tokenizer"):
        assert from_gguf(gguf_metadata(byte_level(), pre=None)).encode("a")


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("pre", "novel", "pre-tokenizer is 'novel', which wgfuse does not know"),
        ("model", "bert", "of the kind 'bert'"),
        ("merges", ["q zzz"], "the merge 'q zzz' does not make a token"),
        ("token_type", [1], "tokens, but 1 values of token_type"),
        ("tokens", 3, "vocabulary is damaged"),
        ("eos_token_id", "two", "vocabulary is damaged"),
    ],
)
def test_a_vocabulary_that_cannot_be_used_is_refused(unsplit, key, value, message):
    with pytest.raises(ModelError, match=message):
        from_gguf(unsplit | {f"tokenizer.ggml.{key}": value})
