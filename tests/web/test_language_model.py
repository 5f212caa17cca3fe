"""A language model's `Program`, unchanged, in the browser's runner."""

import dataclasses
from importlib import resources

from support.language import load, small, take_integers, tokens
from support.llm_files import save_gguf
from support.tint import complaints
from support.tuned import at_default_limits

from wgfuse.core.program import Buffer
from wgfuse.llm.engines.choice import SCHEDULES
from wgfuse.llm.tensor import Type

RUN = """async ([source, program, prompt, count]) => {
    const module = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
    const { Runner } = await import(module);
    const adapter = await navigator.gpu.requestAdapter();
    const device = await adapter.requestDevice();
    const runner = await Runner.load(device, program);
    runner.write("sequence", Uint32Array.of(prompt - 1));
    await runner.run("prefill");
    runner.write("sequence", Uint32Array.of(prompt));
    await runner.run("decode", count);
    return [...new Uint32Array(await runner.read("tokens", prompt, count))];
}"""


def awkward(folder, device, cache, schedule="layered"):
    """It needs every kernel, and its Q, K and V differ in format."""
    types = lambda name: Type.Q8_0 if "attn_v" in name else Type.Q5_1 if "ffn" in name else Type.F16
    path = save_gguf(small("qwen3", num_hidden_layers=1), folder / "model.gguf", types)
    return load(path, device=device, cache=cache, schedule=schedule)


def test_the_browser_samples_the_same_tokens(browser, tmp_path, monkeypatch):
    model = awkward(tmp_path, take_integers(monkeypatch), "int8")
    options = {"temperature": 0.9, "top_k": 50, "top_p": 0.9, "repetition_penalty": 1.2}
    engine, (job,) = model._plan([tokens(12)], 6, {"seed": 5, "stop_ids": [], **options})
    engine._seat(job, returning=False)
    held = {name: engine.runner.read(name) for name in model.program.buffers}
    buffers = {name: Buffer(len(words), words) for name, words in held.items()}
    program = dataclasses.replace(model.program, buffers=buffers).to_json()
    source = (resources.files("wgfuse.web") / "static" / "runner.js").read_text(encoding="utf-8")

    (tmp_path / "blank.html").write_text("<!doctype html>")
    with browser.new_page() as page:
        page.goto((tmp_path / "blank.html").as_uri())
        found = page.evaluate(RUN, [source, program, 12, 6])
    assert found == list(engine.tokens(job))


def test_chromium_accepts_every_kernel(browser, tmp_path, monkeypatch):
    ways = [("int8", "layered"), *(("f16", schedule) for schedule in SCHEDULES)]
    models = [
        awkward(tmp_path, at_default_limits(hardware), *way)
        for hardware in (True, False)
        for way in ways
    ]
    models.append(awkward(tmp_path, take_integers(monkeypatch), "f16"))
    kernels = [kernel for model in models for kernel in model.program.kernels.values()]
    sources = {variant.source for kernel in kernels for variant in kernel.variants}
    assert any("dot4I8Packed" in source for source in sources)
    assert list(complaints(browser, tmp_path, sources).values()) == []
