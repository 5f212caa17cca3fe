"""Faults that users of other engines have reported.

One BOS is tested in text/, and a download that was cut in formats/test_hub.py.
"""

import gc
import json

import pytest
import wgpu
from support import language
from support.language import (
    assert_greedy,
    assert_logits,
    save_reciter,
    small,
    tokens,
)
from support.llm_files import save_safetensors
from support.tuned import at_default_limits

from wgfuse.llm import ContextError

IM_START, IM_END = 1, 2


def test_attention_scores_beyond_f16(load, tmp_path):
    oracle = small()
    for layer in oracle.model.layers:
        layer.self_attn.q_proj.weight.mul_(1000)
        layer.self_attn.k_proj.weight.mul_(1000)
    assert_logits(load(save_safetensors(oracle, tmp_path)), oracle, tokens(12))


def test_an_activation_whose_square_is_beyond_f16(load, tmp_path):
    oracle = small()
    oracle.model.embed_tokens.weight[:, 7] = 795
    assert_logits(load(save_safetensors(oracle, tmp_path)), oracle, tokens(12))


def test_an_emoji_that_spans_tokens_comes_whole(load, tmp_path):
    model = load(save_reciter(tmp_path, lambda encode: [*encode("Q🦒!"), IM_END]))
    reply = model.generate("Q")
    assert list(reply) == ["🦒", "!"]
    assert (len(reply.token_ids), reply.finish_reason) == (6, "stop")


@pytest.mark.parametrize("last", [0, IM_END])
def test_either_of_two_stop_ids(load, last, tmp_path):
    save_reciter(tmp_path, lambda encode: [*encode("Q1"), last, *encode("2")])
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": [0, IM_END]}))
    model = load(tmp_path)
    reply = model.generate("Q")
    assert ("".join(reply), reply.finish_reason, reply.token_ids[-1]) == ("1", "stop", last)
    assert "".join(model.generate("Q", max_tokens=3, stop_ids=[])) == "12"


def test_more_stop_ids_than_the_device_holds(load, tmp_path):
    model = load(save_reciter(tmp_path, lambda encode: [3, 4, 290, 5]))
    assert list(model.generate_ids([3], stop_ids=range(200, 291))) == [4, 290]


@pytest.mark.parametrize(
    ("stop", "text", "reason"),
    [("23", "1", "stop"), (["9", "<|im_start|>"], "1234", "stop"), ("56x", "123456", "length")],
)
def test_stop_strings_that_span_tokens_or_name_a_special_one(load, stop, text, reason, tmp_path):
    model = load(save_reciter(tmp_path, lambda encode: [*encode("Q1234"), IM_START, *encode("56")]))
    reply = model.generate("Q", stop=stop, max_tokens=7)
    assert ("".join(reply), reply.text, reply.finish_reason) == (text, text, reason)


@pytest.mark.parametrize("context", [32, 37])
def test_a_prompt_and_reply_longer_than_the_context(load, context, llama_folder, oracle):
    model = load(llama_folder, context=context)
    expected = assert_greedy(model, oracle, tokens(20), context - 20)
    reply = model.generate(tokens(20), max_tokens=1000, stop_ids=[])
    "".join(reply)
    assert (reply.token_ids, reply.finish_reason) == (expected, "length")
    assert_logits(model, oracle, tokens(context))
    with pytest.raises(ContextError, match=f"{context} tokens, which leaves no room for a reply"):
        model.generate(tokens(context))
    with pytest.raises(ContextError, match=f"the context holds {context}"):
        model.logits(tokens(context + 1))


@pytest.mark.thorough
def test_a_tensor_above_the_default_binding_limit_with_qwens_vocabulary(tmp_path):
    sizes = {"vocab_size": 151_936, "hidden_size": 224, "head_dim": 16, "num_hidden_layers": 1}
    oracle, device = small("qwen2", tie_word_embeddings=True, **sizes), at_default_limits()
    assert oracle.lm_head.weight.nbytes > 2**27 == 4 * device.max_binding_words
    assert not device.features
    model = language.load(save_safetensors(oracle, tmp_path), device=device)
    assert_logits(model, oracle, [151_935, 0, 149_000])
    best = assert_greedy(model, oracle, [151_935], 1)
    assert list(model.generate_ids([151_935], max_tokens=1, temperature=5, top_k=1)) == best


@pytest.mark.thorough
def test_memory_stays_flat_over_a_thousand_calls(llama):
    def after(calls):
        for call in calls:
            prompt = tokens(60 if call % 50 == 0 else 1, seed=call)
            next(llama.generate(prompt, max_tokens=1, temperature=1), None)
        gc.collect()
        counts = wgpu.diagnostics.wgpu_native_counts.get_dict()
        return llama.device_bytes, counts["Buffer"]["count"], len(gc.get_objects())

    (size, buffers, objects), later = after(range(300)), after(range(300, 1000))
    assert later[:2] == (size, buffers)
    assert later[2] < objects + 100


def test_a_model_that_is_dropped_gives_its_memory_back(load, llama_folder):
    def buffers():
        device.pool.empty()
        return wgpu.diagnostics.wgpu_native_counts.get_dict()["Buffer"]["count"]

    device = load(llama_folder)._engines.main.runner.device
    load(llama_folder).logits([3])
    gc.collect()
    before = buffers()
    model = load(llama_folder)
    next(model.generate_ids([3]))
    assert buffers() > before
    del model
    assert buffers() == before
