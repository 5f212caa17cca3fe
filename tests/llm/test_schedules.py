"""Every schedule against transformers, and the choice among them."""

import itertools
import re

import pytest
from support import language
from support.effort import THOROUGH
from support.language import assert_greedy, assert_logits, small, tokens
from support.llm_files import save_gguf, save_safetensors
from support.tuned import at_default_limits

from wgfuse.llm import Model, ModelError, loading, random_model
from wgfuse.llm.tensor import Type
from wgfuse.llm.tiling import HARDWARE

HEADS = {"num_attention_heads": 9, "num_key_value_heads": 3, "head_dim": 24, "sliding_window": 60}
AWKWARD = {"hidden_size": 36, "intermediate_size": 1061, "vocab_size": 1101, **HEADS}
WINDOWS = {"sliding_window": 21, "use_sliding_window": True, "max_window_layers": 1}
MIXED = Type.Q5_1, Type.F16, Type.Q8_0
# The schedule, whether it is tuned for a real GPU, the model, and its file's types.
CASES = {
    "int4, with biases": ("workgroup", True, "qwen2", {}, [Type.Q4_0]),
    "one thread, mixed types": ("thread", False, "llama", {"tie_word_embeddings": True}, MIXED),
    "unfused": ("unfused", False, "qwen3", {"attention_bias": True}, [Type.F32]),
}
QUICK = set(CASES)
if THOROUGH:
    CASES["awkward sizes"] = "workgroup", True, "mistral", AWKWARD, [Type.F32]
    CASES["f16, with head norms"] = "workgroup", False, "qwen3", {}, [Type.F16]
    CASES |= {
        f"{schedule}, {family}, {kind.name}": (schedule, True, family, {}, [kind])
        for schedule, family in [("workgroup", "phi3"), ("thread", "qwen3"), ("unfused", "qwen2")]
        for kind in (Type.F32, Type.F16, Type.Q4_0)
    }


@pytest.mark.parametrize("case", CASES)
def test_logits_and_greedy_tokens(case, tmp_path):
    schedule, hardware, family, settings, types = CASES[case]
    oracle, kinds = small(family, **settings), itertools.cycle(types)
    if types == [Type.F32]:
        path = save_safetensors(oracle, tmp_path)
    else:
        path = save_gguf(oracle, tmp_path / "model.gguf", lambda name: next(kinds))
    device = at_default_limits(hardware, quickest=case not in QUICK)
    model = language.load(path, schedule=schedule, device=device)
    assert_logits(model, oracle, tokens(64))
    assert_greedy(model, oracle, tokens(11, seed=1), 12)
    assert model.schedule_for() == schedule


@pytest.mark.thorough
def test_a_workgroup_has_each_layers_own_window(load, tmp_path):
    oracle = small("qwen2", **WINDOWS)
    model = load(save_safetensors(oracle, tmp_path), schedule="workgroup")
    assert_logits(model, oracle, tokens(50))


def test_unfused_has_a_dispatch_for_each_operation(load, llama_folder):
    assert len(load(llama_folder, schedule="unfused").program.stages["decode"]) == 2 * 14 + 5


def test_auto_chooses_at_each_call(load, llama_folder, oracle, monkeypatch):
    for kind in "SOFTWARE", "HARDWARE":
        monkeypatch.setattr(loading, kind, getattr(loading, kind)._replace(costs=HARDWARE.costs))
    model = load(llama_folder, schedule="auto")
    layered, loaded = model._engines.main.runner, model.device_bytes
    assert [model.schedule_for(count) for count in (5, 900)] == ["workgroup", "layered"]
    assert_greedy(model, oracle, tokens(5), 8)
    assert layered.dispatches == 0 and model.device_bytes > loaded
    assert_greedy(model, oracle, tokens(900), 2)
    assert layered.dispatches > 0


@pytest.mark.parametrize("layers", [1, 4])
def test_a_real_gpu_takes_one_dispatch_up_to_width_128(layers):
    def favoured(width, sequences=1):
        config = random_model.make_config(width, 2, layers, None, None, 256, 2048)
        return HARDWARE.costs.favour_workgroup(config, 1, sequences)

    assert [favoured(width) for width in (32, 64, 128, 512)] == [True, True, True, False]
    assert favoured(256) == (layers == 1) and favoured(256, sequences=64)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"cache": "int8"}, 'that takes cache="f16"'),
        ({"vocab_size": 2**20}, "weights, and the most is 33,554,432"),
        ({"d_ff": 4000}, "bytes of a workgroup's memory, which has 16,384"),
    ],
)
def test_a_model_that_fits_no_workgroup(options, reason):
    with pytest.raises(
        ModelError, match=f'cannot have schedule="workgroup": .*{re.escape(reason)}'
    ):
        Model.random(32, 2, 1, schedule="workgroup", **options)


def test_auto_leaves_such_a_model_layered(load, llama_folder):
    assert load(llama_folder, schedule="auto", cache="int8").schedule_for() == "layered"
