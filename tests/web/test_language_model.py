"""A language model's `Program`, unchanged, in the browser's runner."""

import dataclasses
from importlib import resources

from support.language import load, shrink_hardware_tiling, small, tokens
from support.llm_files import save_gguf
from support.tint import complaints
from support.tuned import at_default_limits

from wgfuse.core.program import Buffer
from wgfuse.llm.tensor import Type

RUN = """async ([source, program, subgroups, prompt, count]) => {
    const module = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
    const { Runner, openDevice } = await import(module);
    const adapter = await navigator.gpu.requestAdapter();
    const device = await (subgroups ? openDevice() : adapter.requestDevice());
    const runner = await Runner.load(device, program);
    runner.write("sequence", Uint32Array.of(prompt - 1));
    await runner.run("prefill");
    runner.write("sequence", Uint32Array.of(prompt));
    await runner.run("decode", count);
    const made = new Uint32Array(await runner.read("tokens", prompt, count));
    return [device.features.has("subgroups"), [...made]];
}"""


def awkward(folder, device, cache):
    """It needs every kernel, and its Q, K and V differ in format."""
    types = lambda name: Type.Q8_0 if "attn_v" in name else Type.Q5_1 if "ffn" in name else Type.F16
    path = save_gguf(small("qwen3", num_hidden_layers=1), folder / "model.gguf", types)
    return load(path, device=device, cache=cache)


def test_the_browser_samples_the_same_tokens(browser, tmp_path, monkeypatch):
    shrink_hardware_tiling(monkeypatch)
    model = awkward(tmp_path, at_default_limits(hardware=True), "int8")
    options = {"temperature": 0.9, "top_k": 50, "top_p": 0.9, "repetition_penalty": 1.2}
    job = model._job(tokens(12), 6, {"seed": 5, "stop_ids": [], **options})
    engine = model._engines.main
    engine._seat(job, returning=False)
    held = {name: engine.runner.read(name) for name in model.program.buffers}
    buffers = {name: Buffer(len(words), words) for name, words in held.items()}
    program = dataclasses.replace(model.program, buffers=buffers).to_json()
    source = (resources.files("wgfuse.web") / "static" / "runner.js").read_text(encoding="utf-8")

    (tmp_path / "blank.html").write_text("<!doctype html>")
    with browser.new_page() as page:
        page.goto((tmp_path / "blank.html").as_uri())
        found = [page.evaluate(RUN, [source, program, wanted, 12, 6]) for wanted in (True, False)]
    expected = list(engine.tokens(job))
    assert found == [[True, expected], [False, expected]]


def test_chromium_accepts_every_variant(browser, tmp_path):
    sources = {
        "".join(f"enable {feature};" for feature in variant.requires) + variant.source
        for hardware in (True, False)
        for cache in ("f16", "int8")
        for kernel in awkward(tmp_path, at_default_limits(hardware), cache).program.kernels.values()
        for variant in kernel.variants
    }
    assert any(source.startswith("enable subgroups;") for source in sources)
    assert list(complaints(browser, tmp_path, sources).values()) == []
