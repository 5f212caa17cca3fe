"""What must be refused, and what must never pass for a result."""

import math
import re

import pytest
import wgpu
from support import language
from support.language import (
    assert_greedy,
    assert_logits,
    shrink_hardware_tiling,
    small,
    tokens,
)
from support.llm_files import save_safetensors
from support.tuned import at_default_limits

from wgfuse import DeviceError, WgfuseWarning
from wgfuse.llm import Model, ModelError, loading


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"temperature": -1}, ValueError, "`temperature` must be from 0 to 1,000, not -1."),
        ({"temperature": math.nan}, ValueError, "`temperature` must be from 0 to 1,000, not nan."),
        ({"top_p": "0.9"}, TypeError, "`top_p` must be a number, not '0.9'."),
        ({"top_p": 90}, ValueError, "`top_p` must be from 0 to 1, not 90."),
        ({"top_p": True}, TypeError, "`top_p` must be a number, not True."),
        ({"top_k": 0.5}, TypeError, "`top_k` must be an integer, not 0.5."),
        ({"repetition_penalty": 0}, ValueError, "`repetition_penalty` must be from 0.001 to"),
        ({"max_tokens": -1}, ValueError, "`max_tokens` must be at least 0, not -1."),
        ({"max_new_tokens": 5}, TypeError, "There is no option `max_new_tokens`."),
        ({"seed": 1.5}, TypeError, "`seed` must be an integer, not 1.5."),
        ({"stop": [2]}, TypeError, "Ids go in `stop_ids`."),
        ({"stop": ""}, ValueError, "A `stop` string cannot be empty."),
        ({"stop_ids": [300]}, ValueError, "has the token 300, but the model's ids are 0 to 299."),
        ({"prompt": ""}, ValueError, "The prompt is empty."),
        ({"prompt": [-1]}, ValueError, "`prompt` has the token -1"),
        ({"prompt": [[1, 2]]}, TypeError, "Give one prompt, or use `generate_batch`."),
        ({"prompt": [{"role": "user"}]}, TypeError, "For messages, use `chat`."),
        ({"prompt": [1.0]}, TypeError, "`prompt` must hold integers, not float."),
        ({"prompt": b"Hi"}, TypeError, "`prompt` must be token ids, not bytes."),
    ],
)
def test_bad_arguments_are_refused_at_the_call(llama, options, error, message):
    with pytest.raises(error, match=re.escape(message)):
        llama.generate(**{"prompt": "Hi", **options})


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"quantize": "q4"}, ValueError, '`quantize` must be "int4" or "int8", not \'q4\'.'),
        ({"cache": "f32"}, ValueError, '`cache` must be "f16" or "int8", not \'f32\'.'),
        ({"context": 2000}, ValueError, "`context` is 2,000, but the model was made for 1,024"),
        ({"device": "cpu"}, DeviceError, "cannot use the CPU runner"),
    ],
)
def test_bad_ways_to_load(llama_folder, options, error, message):
    with pytest.raises(error, match=re.escape(message)):
        Model.load(llama_folder, **options)


def test_auto_takes_an_adapter_even_a_software_one(llama_folder):
    assert Model.load(llama_folder).device.kind in ("gpu", "software")


def test_no_tokens_are_asked_for(llama):
    reply = llama.generate("Hi", max_tokens=0)
    assert (list(reply), reply.finish_reason) == ([], "length")


def test_a_model_with_no_tokenizer(load, tmp_path):
    model = load(save_safetensors(oracle := small(), tmp_path))
    assert_logits(model, oracle, tokens(3))
    with pytest.raises(ModelError, match=r"no tokenizer\.json.*`logits` and `generate_ids` work"):
        model.generate("Hi")


def test_a_context_is_limited_by_the_binding_that_holds_it(tmp_path):
    folder = save_safetensors(small(max_position_embeddings=2**24), tmp_path)
    assert language.load(folder, device=at_default_limits()).context == 2**27 // (2 * 2 * 16 * 2)
    with pytest.raises(DeviceError, match="can hold only 1,048,576 tokens"):
        language.load(folder, device=at_default_limits(), context=2**21)


def refuse(**_):
    """As wgpu does when an NVIDIA GPU is full."""
    raise wgpu.GPUValidationError("Caused by: In wgpuDeviceCreateBuffer. Not enough memory left.")


def test_a_cache_that_has_no_room_to_grow(llama, oracle, monkeypatch):
    assert_greedy(llama, oracle, tokens(20), 2)
    llama._engines.main.runner.device.pool.empty()
    with monkeypatch.context() as patch:
        patch.setattr(llama._engines.main.runner.device.native, "create_buffer", refuse)
        with pytest.raises(DeviceError, match="cannot grow to hold 300 tokens"):
            list(llama.generate_ids(tokens(300)))
    assert_greedy(llama, oracle, tokens(300), 2)


def test_a_model_too_large_for_the_device(shrink, llama_folder, modest_gpu, monkeypatch):
    with monkeypatch.context() as patch:
        # A real GPU is probed first, which takes a buffer too.
        patch.setattr(modest_gpu, "info", type(modest_gpu.info)("Card", "gpu", "", ""))
        patch.setattr(modest_gpu, "tuning", at_default_limits(hardware=True).tuning)
        shrink_hardware_tiling(patch, shrink)
        patch.setattr(modest_gpu.native, "create_buffer", refuse)
        with pytest.raises(DeviceError, match=r'too large for .* that much free.*quantize="int4"'):
            language.load(llama_folder, device=modest_gpu)
    # A software adapter would grant it.
    monkeypatch.setattr(loading, "_host_words", lambda: 1000)
    modest_gpu.info = type(modest_gpu.info)("Pipe", "software", "", "")
    with pytest.raises(DeviceError, match=r"too large for Pipe: it needs .* this machine has"):
        language.load(llama_folder, device=modest_gpu)


@pytest.mark.parametrize("value", [math.nan, math.inf, 1e30])
@pytest.mark.parametrize("name", ["layers.0.self_attn.q_proj", "layers.1.mlp.gate_proj", "norm"])
def test_a_weight_that_is_not_finite(load, name, value, tmp_path):
    oracle = small()
    oracle.model.get_submodule(name).weight.view(-1)[5] = value
    model = load(save_safetensors(oracle, tmp_path))
    for call in model.logits, lambda ids: list(model.generate_ids(ids)):
        with pytest.raises(ModelError, match="not finite"):
            call(tokens(20))


@pytest.mark.parametrize("value", [math.nan, math.inf, 1e9])
def test_a_weight_that_cannot_be_quantised(load, value, tmp_path):
    oracle = small()
    oracle.model.layers[0].mlp.up_proj.weight[5, 5] = value
    with pytest.raises(ModelError, match="not finite, or are too large to quantise"):
        load(save_safetensors(oracle, tmp_path), "int4")


def test_a_value_beyond_f16_raises_and_an_int8_cache_holds_it(load, tmp_path):
    oracle = small()
    oracle.model.layers[1].self_attn.v_proj.weight.mul_(1e5)
    oracle.model.layers[1].self_attn.o_proj.weight.mul_(1e-5)
    folder = save_safetensors(oracle, tmp_path)
    with pytest.raises(ModelError, match=r'too large for the f16 cache\. Use cache="int8"'):
        load(folder).logits(tokens(9))
    assert_logits(load(folder, cache="int8"), oracle, tokens(9), f16_cache=False)


@pytest.mark.parametrize("loss", ["a dispatch", "some workgroups", "the last dispatch"])
def test_work_that_the_driver_dropped(loss, llama, oracle, monkeypatch):
    device = llama._engines.main.runner.device
    route = device.queue.submitter

    def lossy(steps, copies, staging):
        if steps:
            first, second, third, *rest = steps
            steps = {
                "a dispatch": [first, third, *rest],
                "some workgroups": [first, second, third._replace(width=1), *rest],
                "the last dispatch": steps[:-1],
            }[loss]
        return route(steps, copies, staging)

    with monkeypatch.context() as patch:
        patch.setattr(device.queue, "submitter", lossy)
        with pytest.raises(DeviceError, match="so there is no result"):
            list(llama.generate_ids(tokens(40), max_tokens=1))
    assert_greedy(llama, oracle, tokens(40), 5)


def test_a_loop_that_the_driver_cuts_short(load, tmp_path):
    """Lavapipe 22 cuts this one. Any other driver must get it right."""
    oracle = small(hidden_size=4, head_dim=16, intermediate_size=2**17, num_hidden_layers=1)
    model = load(save_safetensors(oracle, tmp_path))
    try:
        assert_logits(model, oracle, tokens(2))
    except DeviceError as error:
        assert "cut a loop short" in str(error)
        assert model.device.kind == "software"


def test_a_file_whose_end_was_never_written(load, tmp_path):
    file = save_safetensors(small(), tmp_path) / "model.safetensors"
    file.write_bytes(file.read_bytes()[:-9000] + bytes(9000))
    with pytest.warns(WgfuseWarning, match="all zeros, as in a file that was only partly copied"):
        load(tmp_path)


def test_a_version_of_tokenizers_with_another_api(load, llama_folder, monkeypatch):
    monkeypatch.setattr("tokenizers.__version__", "1.0.0")
    with pytest.raises(ImportError, match='pip install "tokenizers<1"'):
        load(llama_folder)
