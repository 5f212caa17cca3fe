"""An objective starts with 32-bit integers, and the search goes on with 64 if it outgrows them.

The oracles are CPython, and the same search with 64 bits from its start.
"""

import dataclasses
import functools
import math
import time
import types

import numpy as np
import pytest
from support.effort import rarely
from support.searches import each_runner

import wgfuse
from wgfuse.evolve import driver, search
from wgfuse.evolve.problem import METHODS
from wgfuse.evolve.runs import device_run
from wgfuse.fusion.builder import ProgramBuilder

BOX = [(-3, 3)] * 2
SMALL = {"population": 16, "generations": 24, "seed": 1, "device": "gpu", "dtype": "float32"}


def closing_in(x, steps=3):
    """Its integer outgrows 32 bits only near the optimum."""
    distance = x[0] ** 2 + x[1] ** 2
    count = 0
    for _ in range(steps):
        count += int(2e7 / steps / (distance + 1e-3))
    return distance + (count < 0) + 1 / (1 + count)


def noisy(x, rng):
    return closing_in(x) + rng.normal(0, 1e-3)


@pytest.fixture
def remedies(monkeypatch):
    """The stage and the generation of each fault from which a search recovers."""
    found, retry = [], device_run.Runner.retry

    def noting(runner, fault, program):
        found.append((fault.stage, fault.progress))
        retry(runner, fault, program)

    monkeypatch.setattr(device_run.Runner, "retry", noting)
    return found


def as_if_wide(monkeypatch, *args, **options):
    """The result, which must be that of a search that had 64 bits all along."""
    result, build = wgfuse.minimize(*args, **options), search.build
    monkeypatch.setattr(search, "build", lambda *given, int64: build(*given, int64=True))
    wide = wgfuse.minimize(*args, **options)
    np.testing.assert_equal(dataclasses.asdict(result), dataclasses.asdict(wide))
    return result


@pytest.mark.parametrize(
    "options",
    [
        {"method": "de"},
        *(rarely({"method": method}) for method in METHODS if method != "de"),
        rarely({"device": "cpu", "dtype": None}),
        {"on_fault": "infeasible"},
        {"target": 1e-3},
        rarely({"islands": 3, "migration_interval": 2}),
    ],
    ids=str,
)
def test_a_search_goes_on_where_an_integer_outgrew_32_bits(options, monkeypatch, remedies):
    result = as_if_wide(monkeypatch, closing_in, BOX, **SMALL | options)
    ((_, generation),) = remedies
    assert 0 < generation < result.nit and result.nonfinite == 0
    assert result.fun == pytest.approx(closing_in(result.x), rel=1e-5)


@pytest.mark.thorough
def test_so_does_one_whose_threads_have_paused(modest_gpu, monkeypatch, remedies):
    modest_gpu.max_fuel = 20
    as_if_wide(monkeypatch, closing_in, BOX, args=30, **SMALL | {"device": modest_gpu})
    assert len(remedies) == 1


@pytest.mark.thorough
def test_so_does_the_final_selection_of_a_noisy_one(monkeypatch, remedies):
    def lucky(x, rng):
        return x[0] ** 2 + 1 / int(1 + 1.2e9 / rng.uniform(0.55, 1.55))

    as_if_wide(monkeypatch, lucky, BOX, args=wgfuse.Random(0), **SMALL | {"generations": 2})
    assert [stage for stage, _ in remedies] in (["choose"], ["score"])


@pytest.mark.thorough
def test_a_checkpoint_from_after_that_resumes_to_the_same_result(tmp_path, remedies):
    run = functools.partial(wgfuse.minimize, noisy, BOX, args=wgfuse.Random(0), **SMALL)
    run(checkpoint=tmp_path / "run.npz", generations=20)
    assert len(remedies) == 1
    resumed, whole = run(checkpoint=tmp_path / "run.npz"), run()
    assert (resumed.fun, resumed.history.tolist()) == (whole.fun, whole.history.tolist())


@each_runner
def test_an_integer_to_a_negative_power_is_a_float(device):
    def miss(p):
        return abs(2 ** p["k"] - 0.125) + (p["n"] ** 5 > 10**11)

    bounds = {"k": (-8, 8, "int"), "n": (0, 200, "int")}
    result = wgfuse.minimize(miss, bounds, **SMALL | {"device": device, "dtype": None})
    assert result.x["k"] == -3 and result.fun == miss(result.x) == 0


def test_beyond_64_bits_a_candidate_raises_or_is_infeasible():
    def power(x):
        return -math.log(int(x[0]) ** 9)

    with pytest.raises(OverflowError) as caught:
        wgfuse.minimize(power, [(1, 200)], **SMALL)
    assert int(caught.value.candidate[0]) ** 9 >= 2**63
    result = wgfuse.minimize(power, [(1, 200)], on_fault="infeasible", **SMALL)
    assert int(result.x[0]) == 127


def test_the_objective_stays_the_one_that_the_search_began_with():
    def shifted(x):
        return closing_in(x) + shift

    def change(_):
        nonlocal shift
        shift += 1.0

    shift = 0.0
    with pytest.raises(wgfuse.CompileError, match="32 bits") as caught:
        wgfuse.minimize(shifted, BOX, callback=change, **SMALL)
    assert "a global that it reads has changed" in caught.value.__notes__[0]


def test_a_time_limit_does_not_count_compiling_again(monkeypatch, remedies):
    def slowly(*args):
        clock.monotonic = lambda: time.monotonic() + 10**6
        return recompiled(*args)

    clock, recompiled = types.SimpleNamespace(monotonic=time.monotonic), ProgramBuilder.recompiled
    monkeypatch.setattr(ProgramBuilder, "recompiled", slowly)
    for module in driver, device_run:
        monkeypatch.setattr(module, "time", clock)
    result = wgfuse.minimize(closing_in, BOX, time_limit=10**5, **SMALL)
    assert remedies and result.nit == SMALL["generations"]
