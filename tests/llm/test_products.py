"""The logits of `decode`, whose products on a real GPU are not those of a prompt."""

import itertools
import math

import gguf
import numpy as np
import pytest
from support import language
from support.effort import rarely
from support.language import (
    CLOSE,
    expected_logits,
    small,
    take_integers,
    tokens,
    worst_error,
)
from support.llm_files import save_gguf
from support.tuned import at_default_limits

from wgfuse.llm import ModelError
from wgfuse.llm.tensor import Type
from wgfuse.runtime import dot_speed

NARROW = {
    "attn_q": Type.Q4_K,
    "attn_k": Type.Q5_0,
    "attn_v": Type.Q6_K,
    "attn_output": Type.Q4_1,
    "ffn_gate": Type.Q4_0,
    "ffn_up": Type.Q5_K,
    "ffn_down": Type.Q5_1,
    "output": Type.Q6_K,
    "token_embd": Type.F32,
}


def save_narrow(oracle, folder):
    return save_gguf(oracle, folder / "model.gguf", lambda name: NARROW[name.split(".")[-2]])


def uneven(ffn_groups=3):
    sizes = {"hidden_size": 256, "intermediate_size": 32 * ffn_groups, "vocab_size": 301}
    return small(num_hidden_layers=1, **sizes)


def decoded_error(model, oracle, ids):
    list(model.generate_ids(ids, max_tokens=1))
    found = model._engines.main.runner.read("logits", 0, 301).view(np.float32)
    return worst_error(found[None], expected_logits(oracle, ids, f16_cache=True)[-1:])


def by_integers(model):
    kernels = (model.program.kernels[each.kernel] for each in model.program.stages["decode"])
    return sum("dot4I8Packed" in kernel.source_for("wgsl") for kernel in kernels)


# With 257 groups, a team makes two passes, and has a lane to spare in the second.
@pytest.mark.parametrize(
    ("integers", "ffn_groups", "shrink"),
    [
        (True, 257, True),
        *(rarely(it, groups, False) for it in (False, True) for groups in (3, 257)),
    ],
)
def test_every_narrow_format(integers, ffn_groups, shrink, tmp_path, monkeypatch):
    oracle = uneven(ffn_groups)
    model = language.load(
        save_narrow(oracle, tmp_path), device=take_integers(monkeypatch, integers, shrink)
    )
    assert by_integers(model) == 5 * integers
    assert decoded_error(model, oracle, tokens(1)) < CLOSE
    assert decoded_error(model, oracle, tokens(3)) < CLOSE


@pytest.mark.parametrize("inputs", ["outliers", "zeros", "tiny"])
def test_integers_follow_the_size_of_each_group(inputs, shrink, tmp_path, monkeypatch):
    oracle = uneven()
    gains = oracle.model.layers[0].post_attention_layernorm.weight
    if inputs == "outliers":
        gains[5], gains[200] = 800, -3000
    else:
        gains[32:96] *= {"zeros": 0, "tiny": 1e-35}[inputs]
    model = language.load(
        save_narrow(oracle, tmp_path), device=take_integers(monkeypatch, shrink=shrink)
    )
    assert decoded_error(model, oracle, tokens(1)) < CLOSE


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_rounding_hides_no_number_that_is_not_finite(value, shrink, tmp_path, monkeypatch):
    path = save_narrow(uneven(), tmp_path)
    stored = {each.name: each.data for each in gguf.GGUFReader(path, "r+").tensors}
    stored["blk.0.ffn_norm.weight"][5] = value
    stored["blk.0.ffn_norm.weight"].flush()
    with pytest.raises(ModelError, match="not finite"):
        list(
            language.load(path, device=take_integers(monkeypatch, shrink=shrink)).generate_ids([7])
        )


def test_the_probe_for_dot_products_runs():
    assert 0 < dot_speed.dot_cost(at_default_limits()) < math.inf


@pytest.mark.parametrize(("cost", "fast"), [(1, True), (2, True), (8, False)])
def test_the_probe_sees_through_a_rising_clock_and_pauses(cost, fast, monkeypatch):
    turns = itertools.count()

    def timer(device, operation):
        def seconds(passes):
            turn = next(turns)
            work = passes * (cost if "dot4" in operation else 1) * max(6 - turn / 5, 1)
            return 3e-4 + 3e-8 * work + 0.05 * (turn % 7 == 0)

        return seconds

    monkeypatch.setattr(dot_speed, "_timer", timer)
    assert dot_speed.has_fast_dots(None) == fast
