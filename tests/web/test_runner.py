"""The runner's public API, as a page of one's own would use it."""

import json
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from support.commands import json_of
from support.pages import hosting

import wgfuse

RUN = """async ([program, body]) => {
    const { Runner, openDevice } = await import("./runner.js");
    const device = (window.device ??= await openDevice());
    const runner = await Runner.load(device, JSON.parse(program));
    const given = (0, eval)(`async (runner, device, program) => {${body}}`);
    const attempt = () => given(runner, device, JSON.parse(program));
    return attempt().catch((error) => ({ ...error, name: error.name, message: error.message }));
}"""
WORDS = 'return [...new Uint32Array((await runner.run("map", 1, { fetch: ["results"] }))[0])];'
DROPPING = """
    const pass = GPUComputePassEncoder.prototype, dispatch = pass.dispatchWorkgroups;
    pass.dispatchWorkgroups = () => {};
    await runner.run("map").finally(() => (pass.dispatchWorkgroups = dispatch));"""


def run(page, program, body=WORDS):
    return page.evaluate(RUN, [json.dumps(program.to_json()), body])


@wgfuse.fuse
def draws(row, rng):
    return rng.random(3), rng.uniform(-3, 1000.1, 3), rng.integers(-5, 2**30)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_uniform_draws_are_pythons_to_the_bit(modules, dtype):
    rng, rows = wgfuse.Random(2**63 + 12345), range(500)
    *floats, integers = zip(
        *(draws(row, rng.stream(row, dtype=dtype)) for row in rows), strict=True
    )
    expected = [
        *np.array(floats, dtype).view(np.uint32).ravel(),
        *np.int64(integers).view(np.uint32),
    ]
    assert run(modules, draws.program(rows, rng, dtype=dtype)) == expected


@wgfuse.fuse
def streaks(row, rng):
    total = 0
    for i in range(2000):
        while rng.random() < 0.875:
            total += i % 7 + int(4 * rng.random())
    return total


@pytest.mark.thorough
def test_loops_of_uneven_length_give_what_they_do_in_python(modules):
    rng, rows = wgfuse.Random(1), range(4)
    assert "waiting" in streaks.wgsl(rows, rng)
    expected = [streaks(row, rng.stream(row)) for row in rows]
    assert np.uint32(run(modules, streaks.program(rows, rng))).view(np.int64).tolist() == expected


@wgfuse.fuse
def share(x, totals):
    return int(totals[x]) // int(x)


def test_a_fault_and_what_follows_it(modules):
    program = share.program(wgfuse.to_device(np.array([1, 2, 0, 0])), np.array([5, 7, 9]))
    fault = run(modules, program)
    assert (fault["name"], fault["thread"], fault["stage"]) == ("ZeroDivisionError", 2, "map")
    assert fault["location"]["text"].strip() == "return int(totals[x]) // int(x)"

    program = share.program([1, 2], np.array([5, 7, 9]))
    body = """
        const { fromWords, toWords } = await import("./runner.js");
        await runner.run("map", 3);
        await runner.grow({ results: 6 });
        const kept = [runner.progress, ...fromWords(await runner.read("results"), "int64")];
        runner.reset();
        runner.write("results", toWords([0, 0, -8], "int64"));
        await runner.run("map");
        const rest = fromWords(await runner.read("results"), "int64", 2);
        return [...kept, runner.progress, ...rest].map(Number);"""
    assert run(modules, program, body) == [3, 7, 4, 0, 1, 4, -8]


def test_results_of_several_types_are_read_as_the_manual_says(modules):
    mixed = wgfuse.fuse(lambda x: (x > 0.15, x / 3, int(x * 10) << 60))
    body = """
        const { fromWords } = await import("./runner.js");
        const [words] = await runner.run("map", 1, { fetch: ["results"] });
        const parts = [["int32", 0], ["float64", 6], ["int64", 12]];
        return parts.map(([dtype, at]) => Array.from(fromWords(words, dtype, at, 3), String));"""
    flags, thirds, large = run(modules, mixed.program(rows := [0.1, 0.2, 0.7]), body)
    found = zip(map(int, flags), map(float, thirds), map(int, large), strict=True)
    assert list(found) == list(map(mixed, rows))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('await runner.run("toString")', "The program has no stage named toString."),
        ('await runner.run("map", 0.5)', "It cannot run 0.5 ticks."),
        ('await runner.read("nothing")', "This runner has no buffer named nothing."),
        ('await runner.read("results", 3, 2)', "results has 4 words, and not 2 from 3."),
        ('runner.write("results", new Uint8Array(3))', "results has 4 words, and not 0.75 from 0."),
        ("await runner.grow({ results: 2 ** 31 })", "This needs 8192 MiB for its results"),
        ('await Promise.all([runner.run("map"), runner.run("map")])', "This runner is running."),
        ('await runner.constructor.load(device, "{}")', "This is not a wgfuse program."),
        (
            'await runner.constructor.load(device, { format: "wgfuse-program", version: 3 })',
            "This program has format version 3, and this runner.js reads up to version 2.",
        ),
        ('(await import("./runner.js")).toWords([1], "float16")', "No buffer holds the type"),
        (DROPPING, "The GPU did not finish its work"),
    ],
)
def test_misuse_and_dropped_work_are_errors(modules, body, message):
    assert message in run(modules, share.program([1, 2], np.array([5, 7, 9])), body)["message"]


def test_a_browser_that_is_slow_to_report_still_gets_full_submits(modules):
    """Its clock moves only as Firefox's seems to: by 100 ms at each read."""
    body = """
        const [buffer, map] = [GPUBuffer.prototype, GPUBuffer.prototype.mapAsync];
        let [now, submits] = [0, 0];
        performance.now = () => now;
        buffer.mapAsync = function (mode) { now += 100; return map.call(this, mode); };
        try {
            const other = await (await navigator.gpu.requestAdapter()).requestDevice();
            const slow = await runner.constructor.load(other, program);
            await slow.run("map", 300, { onSubmit: () => void submits++ });
            return [slow.progress, submits];
        } finally { buffer.mapAsync = map; delete performance.now; }"""
    assert run(modules, share.program([1, 2], np.array([5, 7, 9])), body) == [300, 7]


def test_submits_that_are_slow_whatever_their_fuel_do_not_starve_a_long_kernel(modules):
    script = """async () => {
        const { FUEL, Pace } = await import("./runner/pace.js");
        const pace = new Pace({ fuel: FUEL.most, submitMs: 50 }, 6);
        let submits = 0;
        for (let left = 4 * pace.fuel; left > 0; submits++) {
            left -= pace.fuel;
            pace.update(1, 80, true, true);
        }
        return submits;
    }"""
    assert 4 < modules.evaluate(script) <= 64


def test_a_program_of_the_first_release_still_runs(modules):
    text = (Path(__file__).parents[1] / "runtime" / "program_v1.json").read_text(encoding="utf-8")
    body = 'await runner.run("count", 100); return [...new Int32Array(await runner.read("counts"))]'
    assert modules.evaluate(RUN, [text, body]) == [0, 100, 200]


def test_what_a_program_cannot_hold():
    with pytest.raises(ValueError, match="The batch is empty"):
        draws.program([], wgfuse.Random(0))
    with pytest.raises(TypeError, match="cannot take one"):
        wgfuse.fuse(lambda x, tally: tally.add(x, 1)).program([0], wgfuse.Tally(2))


def test_the_manuals_own_page(tab, tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/guides/custom-page.md").read_text(encoding="utf-8")
    python, html = (
        re.search(f"```{it}\n(.*?)```", manual, re.DOTALL)[1] for it in ("python", "html")
    )
    monkeypatch.chdir(tmp_path)
    Path("build.py").write_text(python, encoding="utf-8")
    Path("index.html").write_text(html, encoding="utf-8")
    steps = runpy.run_path("build.py")["steps"]
    assert json_of("export", "runner", "--out", "same.js", device=False)["bytes"] < 31_000
    assert Path("same.js").read_text("utf-8") == Path("runner.js").read_text("utf-8")
    with hosting(tmp_path) as (url, _):
        tab.goto(url)
        found = tab.wait_for_selector("output:not(:empty)").inner_text()
    assert found.split(", ") == [str(steps(n)) for n in range(1, 31)]


@pytest.mark.thorough
@pytest.mark.parametrize("hardware", [False, True])
def test_a_pytorch_model(modules, modest_gpu, hardware):
    import torch
    from support.tensors import planning

    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(16, 2, 24, norm_first=True).eval()
    x = torch.randn(9, 1, 16)
    with planning(hardware=hardware):
        (program,) = wgfuse.torch.explain(layer, x, options={"device": modest_gpu}).programs()
    body = 'await runner.run("run"); return [...new Float32Array(await runner.read("output0"))];'
    expected = layer(x).detach().flatten().tolist()
    assert run(modules, program, body) == pytest.approx(expected, abs=1e-5)


# Opens a GPU whose compiler reads `wrong` for `right`, and gives what it was asked to compile.
ON_A_FAULTY_GPU = """async ([program, right, wrong]) => {
    const { Runner, openDevice } = await import("./runner.js");
    const [device, sources] = [await openDevice(), []];
    const create = device.createShaderModule.bind(device);
    device.createShaderModule = ({ code }) => {
        sources.push(code);
        return create({ code: code.replaceAll(right, wrong) });
    };
    try {
        await Runner.load(device, JSON.parse(program));
        const runner = await Runner.load(device, JSON.parse(program));
        const [words] = await runner.run("map", 1, { fetch: ["results"] });
        return { results: [...new Float32Array(words)], sources };
    } catch (error) {
        return { error: `${error}`, sources };
    }
}"""


def on_a_faulty_gpu(page, right, wrong):
    function = wgfuse.fuse(lambda x: (x + 1e9) - 1e9 + x / 41, dtype="float32")
    return page.evaluate(
        ON_A_FAULTY_GPU, [json.dumps(function.program([41.0]).to_json()), right, wrong]
    )


@pytest.mark.parametrize("strict", [False, True])
def test_a_page_checks_its_gpu_once_and_keeps_fences_only_if_it_needs_them(modules, strict):
    right = "wg_fence(big + small) - same"
    regrouped = f"select(small, {right}, wg_strict)"
    found = on_a_faulty_gpu(modules, right, regrouped if strict else right)
    assert found["results"] == [65]
    assert sum("fn check_" in source for source in found["sources"]) == 1 + strict
    assert f"const wg_strict = {str(strict).lower()};" in found["sources"][-1]


def test_a_page_refuses_a_gpu_that_gives_wrong_answers(modules):
    found = on_a_faulty_gpu(modules, "a % b", "a % b + 1")
    assert re.match("DeviceError: This GPU .* wrong answers.*: integers are exact", found["error"])
    assert all("fn check_" in source for source in found["sources"])
