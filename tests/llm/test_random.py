"""`Model.random` and `Model.benchmark`."""

import re

import numpy as np
import pytest
from support.language import assert_greedy, assert_logits, small, tokens
from support.llm_files import TINY
from support.tuned import at_default_limits

from wgfuse.llm import ContextError, Model, ModelError, random_model

NAMES = "hidden_size", "num_attention_heads", "num_hidden_layers", "num_key_value_heads"
# That of the other tests' Llama, whose kernels it then shares.
SHAPE = (*(TINY[name] for name in NAMES), TINY["intermediate_size"], TINY["vocab_size"], 256)


def random(schedule="workgroup", **options):
    sizes = dict(zip(("n_kv_heads", "d_ff", "vocab_size", "context"), SHAPE[3:], strict=True))
    device = at_default_limits()
    return Model.random(*SHAPE[:3], **sizes, schedule=schedule, device=device, **options)


def in_transformers(weights):
    import torch

    oracle = small(rope_parameters={"rope_type": "default", "rope_theta": random_model.ROPE_BASE})
    tensors = [weights.embedding]
    for layer in weights.layers:
        tensors += [*(it.matrix for it in layer.linears), layer.attention_norm, layer.ffn_norm]
    tensors += [weights.norm, weights.head]
    for parameter, tensor in zip(oracle.parameters(), tensors, strict=True):
        parameter.copy_(torch.tensor(tensor.floats()).view_as(parameter))
    return oracle


@pytest.mark.parametrize("schedule", ["workgroup", "layered"])
def test_it_is_a_llama(schedule):
    oracle = in_transformers(
        random_model.make_model(random_model.make_config(*SHAPE), "f32", 7).weights
    )
    model = random(schedule, seed=7)
    assert_logits(model, oracle, tokens(20))
    assert len(set(assert_greedy(model, oracle, tokens(3), 20))) > 10
    assert not np.allclose(model.logits([1]), random(schedule, seed=8).logits([1]))


def test_a_row_is_the_same_however_it_is_read():
    head = random_model.make_model(random_model.make_config(*SHAPE), "f16", 0).weights.head
    np.testing.assert_array_equal(head.floats(17, 40), head.floats()[17:40])


def test_its_tokens_are_bytes():
    tokenizer, text = random().tokenizer, "Año 9\n日本"
    assert tokenizer.encode(text) == list(text.encode())
    assert tokenizer.decode([*text.encode(), 299]) == text


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"d_model": 100}, ValueError, "`d_model` is 100. It must be a multiple of 16"),
        ({"n_heads": 0}, ValueError, "`n_heads` must be at least 1, not 0."),
        ({"n_layers": 2.0}, TypeError, "`n_layers` must be an integer, not 2.0."),
        ({"n_layers": 10**12}, ModelError, "It must be 1 to 1,024."),
        ({"d_model": 2**40}, ModelError, "It must be 1 to 131,072."),
        ({"n_kv_heads": 3}, ModelError, "2 query heads cannot share 3 key heads"),
        ({"dtype": "int4"}, ValueError, "See also `quantize`."),
        ({"schedule": "fused"}, ValueError, '`schedule` must be "auto", "layered", '),
    ],
)
def test_bad_shapes(options, error, message):
    with pytest.raises(error, match=re.escape(message)):
        Model.random(**options)


@pytest.mark.parametrize(("schedule", "dispatches"), [("layered", 14), ("workgroup", 1 / 6)])
def test_a_benchmark_counts_the_work_after_the_first_token(schedule, dispatches):
    model = random(schedule)
    found = model.benchmark(runs=3, tokens=3, prompt_tokens=2, sequences=3, warm_up=0)
    assert found.dispatches_per_token == pytest.approx(dispatches)
    assert 0 < found.slowest <= found.tokens_per_second <= found.fastest
    assert (found.schedule, found.device_bytes) == (schedule, model.device_bytes)
    assert f"by the {schedule} schedule on {model.device}" in str(found)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"runs": 0}, ValueError, "`runs` must be at least 1, not 0."),
        ({"tokens": 1}, ValueError, "`tokens` must be at least 2, not 1."),
        ({"tokens": 256}, ContextError, "come to 257, and the context holds 256."),
        ({"warm_up": float("inf")}, ValueError, "`warm_up` must be from 0 to 3,600 seconds"),
    ],
)
def test_bad_benchmarks(options, error, message):
    with pytest.raises(error, match=re.escape(message)):
        random().benchmark(**options)
