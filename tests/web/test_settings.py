"""What a page makes of other settings, against a search that was built with them."""

import json

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from support.effort import examples

from wgfuse.core.formula import Formula
from wgfuse.core.program import Program
from wgfuse.evolve import search
from wgfuse.evolve.problem import limits_of, problem_of
from wgfuse.fusion.builder import ProgramBuilder
from wgfuse.runtime.gpu import DEFAULT_LIMITS
from wgfuse.web.settings import left_open

APPLY = """async ([program, recipe, settings]) => {
    const { resized, writeWords } = await import("./search/formula.js");
    const writes = [];
    const write = (name, data, at) => writes.push([name, at, [...new Uint32Array(data)]]);
    writeWords({ write }, recipe.words, settings);
    return JSON.stringify([resized(JSON.parse(program), recipe, settings), writes]);
}"""


def objective(x):
    return np.sum(np.cumsum(np.tile(x, 400)))  # It needs scratch memory.


def built(builder, method, islands, population, seed, change=lambda problem: problem):
    bounds = [(1, 9, "int"), (0, 1), (0, 1)]
    options = {"method": method, "population": population, "seed": seed, "islands": islands}
    problem = problem_of(objective, bounds, options, in_room=True, precision=builder.precision)
    problem = change(problem)
    program = search.build(problem, limits_of({}), builder, 16).program
    return program, builder.recipe(program)


@pytest.mark.parametrize(
    ("method", "islands", "dtype"),
    [("de", 1, None), ("snes", 1, "float32"), ("ga", 1, None), ("snes", 3, None)],
)
@examples(2, 12)
@given(st.integers(4, 3000) | st.integers(4, 3_000_000), st.integers(0, 2**64 - 1))
@example(4, 2**64 - 1)
def test_a_page_builds_what_python_would(modules, method, islands, dtype, population, seed):
    builder = ProgramBuilder(precision=dtype)
    program, recipe = built(builder, method, islands, 512, 0, left_open)
    assert program.buffers["scratch"].words
    values = {"population": population, "seed low": seed % 2**32, "seed high": seed >> 32}
    given = [json.dumps(program.to_json()), json.loads(json.dumps(recipe)), values]
    changed, writes = json.loads(modules.evaluate(APPLY, given))
    found = Program.from_json(changed)
    expected, _ = built(builder.with_the_same_kernels(), method, islands, population, seed)
    assert (found.stages, found.buffers) == (expected.stages, expected.buffers)
    assert changed["kernels"] == json.loads(json.dumps(expected.to_json()["kernels"]))
    data = {name: it.data.tolist() for name, it in found.buffers.items() if it.data is not None}
    for (name, index, words), (_, _, stored, _) in zip(writes, recipe["words"], strict=True):
        if stored == "float64":  # NumPy adds up a long sum in another order than a page does.
            ours, exact = np.uint32(words), expected.buffers[name].data[index : index + 2]
            assert ours.view(float) == pytest.approx(exact.view(float), rel=1e-10)
            words = exact.tolist()
        data[name][index : index + len(words)] = words
    assert data == {name: expected.buffers[name].data.tolist() for name in data}


@pytest.mark.parametrize("method", ["de", "snes", "ga"])
def test_every_kernel_keeps_to_a_browsers_limit_on_buffers(method):
    """In integers, float64 takes long enough for more kernels to need scratch memory."""
    program, _ = built(ProgramBuilder(), method, 3, 512, 0)
    most = DEFAULT_LIMITS["max-storage-buffers-per-shader-stage"] - 1  # The status is one more.
    assert max(len(kernel.bindings) for kernel in program.kernels.values()) <= most


@pytest.mark.parametrize(
    "use", [bool, int, range, np.arange, lambda n: min(n, 2), lambda n: n == 2]
)
def test_nothing_can_depend_on_a_formula_unseen(use):
    with pytest.raises(TypeError):
        use(Formula(3, "population") + 1)
