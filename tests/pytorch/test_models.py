"""Whole models of transformers, against themselves in eager PyTorch, with no fallback."""

import re
import runpy
from pathlib import Path

import pytest
import torch
import transformers
from support.effort import rarely
from support.tensors import assert_close, compiled, moved
from torch import nn

import wgfuse.torch

TEXT = {"num_hidden_layers": 2, "num_attention_heads": 4, "hidden_size": 32, "vocab_size": 100}
TEXT |= {"intermediate_size": 48, "initializer_range": 0.2, "bos_token_id": 0, "eos_token_id": 1}
GROUPED = {**TEXT, "num_key_value_heads": 2}
SMALL = {
    "llama": GROUPED,
    "qwen2": GROUPED,
    "gpt2": TEXT,
    "bert": TEXT,
    "resnet": {
        "layer_type": "basic",
        "depths": [1, 1],
        "hidden_sizes": [8, 16],
        "embedding_size": 8,
    },
}
PUBLISHED = {
    "HuggingFaceTB/SmolLM2-135M": "llama",
    "distilbert/distilgpt2": "gpt2",
    "sentence-transformers/all-MiniLM-L6-v2": "bert",
    "microsoft/resnet-18": "resnet",
}
KINDS = {"bert": "AutoModel", "resnet": "AutoModelForImageClassification"}


def load(name):
    family = PUBLISHED.get(name, name)
    kind = getattr(transformers, KINDS.get(family, "AutoModelForCausalLM"))
    if name in PUBLISHED:
        return family, kind.from_pretrained(name, dtype=torch.float32)
    model = kind.from_config(transformers.AutoConfig.for_model(name, **SMALL[name]))
    for key, statistic in model.named_buffers():
        if "running" in key:
            statistic.uniform_(0.5, 1.5)
    return family, model.eval()


def padded_prompts():
    ids, mask = torch.randint(2, 100, (2, 7)), torch.ones(2, 7, dtype=torch.long)
    mask[1, :3] = 0
    return {"input_ids": ids, "attention_mask": mask}


def error(found, expected):
    return (found.cpu() - expected).abs().max() / expected.abs().max()


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["bert", "resnet", "llama", "gpt2", *PUBLISHED])
def test_a_forward_pass(name):
    family, model = load(name)
    side = 224 if name in PUBLISHED else 30
    given = (
        {"pixel_values": torch.randn(2, 3, side, side)} if family == "resnet" else padded_prompts()
    )
    assert error(compiled(model)(**given)[0], model(**given)[0]) < 1e-3


@pytest.mark.parametrize(
    ("name", "device", "way", "cache"),
    [
        ("qwen2", "webgpu", "compiled", "static"),
        rarely("qwen2", "webgpu", "compiled", "dynamic"),
        rarely("gpt2", "webgpu", "eager", "dynamic"),
        rarely("llama", "cpu", "compiled", "static"),
        rarely("gpt2", "cpu", "compiled", "dynamic"),
        rarely("HuggingFaceTB/SmolLM2-135M", "webgpu", "compiled", "dynamic"),
        rarely("distilbert/distilgpt2", "webgpu", "compiled", "static"),
    ],
)
def test_generate(name, device, way, cache):
    (_, model), given = load(name), padded_prompts()
    settings = {"max_new_tokens": 6, "do_sample": False, "pad_token_id": 0}
    settings |= {"return_dict_in_generate": True, "output_logits": True}
    expected = model.generate(**given, **settings)
    model.to(device)
    if way == "compiled":
        torch.compiler.reset()
        at_once = name in PUBLISHED and cache == "dynamic"  # That saves tracing 30 layers again.
        model.compile(backend="wgfuse", fullgraph=True, dynamic=at_once or None)
    with wgfuse.torch.strict():
        given = moved(given, lambda x: x.to(device))
        found = model.generate(**given, **settings, cache_implementation=cache)
    assert found.sequences.tolist() == expected.sequences.tolist()
    assert max(map(error, found.logits, expected.logits)) < 1e-3
    assert found.past_key_values.layers[0].keys.device.type == device


@pytest.mark.thorough
@pytest.mark.parametrize(("device", "norm_first"), [("cpu", True), ("webgpu", False)])
def test_pytorchs_own_encoder_with_masks(device, norm_first):
    layer = nn.TransformerEncoderLayer(8, 2, 12, 0, "gelu", batch_first=True, norm_first=norm_first)
    model, x = (
        nn.TransformerEncoder(layer, 1, enable_nested_tensor=not norm_first),
        torch.randn(2, 3, 8),
    )
    padding, future = torch.arange(3) >= torch.tensor([[3], [2]]), torch.ones(3, 3).triu(1).bool()

    def function(x, padding, future):
        attended = model.layers[0].self_attn(x, x, x, attn_mask=future)
        return model(x, future, padding), model(x, None, padding), *attended

    expected = function(x, padding, future)  # In training, it takes no fused operation.
    model.eval().to(device)
    ours = compiled(function) if device == "cpu" else function
    with wgfuse.torch.strict():
        assert_close(ours(*(each.to(device) for each in (x, padding, future))), expected)


@pytest.mark.sampled(2)
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_recurrent_layers_on_the_device(kind):
    model, x = kind(4, 4), torch.randn(3, 2, 4)
    expected = model(x)
    with wgfuse.torch.strict():
        assert_close(model.to("webgpu")(x.to("webgpu")), expected)


def test_the_logarithm_of_zero_that_t5_makes_an_integer_and_drops():
    def buckets(distance):
        return torch.where(distance < 2, distance, 2 + (distance / 2).log().long())

    assert compiled(buckets)(torch.tensor([0, 1, 40])).tolist() == [0, 1, 4]


@pytest.mark.parametrize("blocks", [(0, 2), rarely((0, 1))])
def test_the_manuals_examples(blocks, tmp_path, capsys):
    manual = (Path(__file__).parents[2] / "docs/guides/pytorch.md").read_text(encoding="utf-8")
    code = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    (tmp_path / "example.py").write_text("".join(code[number] for number in blocks))
    torch.compiler.reset()
    runpy.run_path(str(tmp_path / "example.py"))
    shown = re.search(r"```text\n(.*?)```", manual, re.DOTALL)[1]
    assert (shown if 2 in blocks else "France is Paris") in capsys.readouterr().out
