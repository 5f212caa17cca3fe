"""A language model's kernels, before Chromium's WGSL compiler."""

import pytest
from support.language import load, small, take_integers
from support.llm_files import save_gguf
from support.tint import complaints
from support.tuned import at_default_limits

from wgfuse.llm.engines.choice import SCHEDULES
from wgfuse.llm.tensor import Type


def awkward(folder, device, cache, schedule):
    """It needs every kernel, and its Q, K and V differ in format."""
    types = lambda name: Type.Q8_0 if "attn_v" in name else Type.Q5_1 if "ffn" in name else Type.F16
    path = save_gguf(small("qwen3", num_hidden_layers=1), folder / "model.gguf", types)
    return load(path, device=device, cache=cache, schedule=schedule)


@pytest.mark.thorough
def test_chromium_accepts_every_kernel(browser, tmp_path, monkeypatch):
    ways = [("int8", "layered"), *(("f16", schedule) for schedule in SCHEDULES)]
    models = [
        awkward(tmp_path, at_default_limits(hardware), *way)
        for hardware in (True, False)
        for way in ways
    ]
    for shrink in False, True:
        device = take_integers(monkeypatch, shrink=shrink)
        models.append(awkward(tmp_path, device, "f16", "layered"))
    kernels = [kernel for model in models for kernel in model.program.kernels.values()]
    sources = {variant.source for kernel in kernels for variant in kernel.variants}
    assert any("dot4I8Packed" in source for source in sources)
    assert list(complaints(browser, tmp_path, sources).values()) == []
