"""Searches in which one workgroup, or several, score each candidate, against the CPU's."""

import math

import numpy as np
import pytest
from support.effort import rarely
from support.tuned import EAGER_WORKGROUPS, in_workgroups, planning

import wgfuse
from wgfuse.evolve.runs import device_run
from wgfuse.runtime import pace

BOUNDS = [(0, 0.45), (0, 0.1)]
DATA = np.random.default_rng(0).normal(size=40)
OPTIONS = {"population": 4, "generations": 4, "seed": 1}


def spread(p, x):
    mean = np.mean(x * p[0])
    return np.sum((x / np.sum((x - mean) ** 2) - p[1]) ** 2)


def noisy(p, rng, draws):
    return sum((p[0] + p[1] * rng.random() - 0.3) ** 2 for _ in range(draws))


def logarithms(p, x):
    return sum(math.log(0.01 * value + p[0] - 0.2) + p[1] for value in x) ** 2


def cubes(p, count):
    return sum(i**3 * int(1e6 * p[0]) for i in range(count)) + p[1]


SEARCHES = {
    "noise": (noisy, {"args": (wgfuse.Random(1), 40)}),
    "forgiven faults": (logarithms, {"args": (DATA,), "on_fault": "infeasible"}),
    "wide integers": (cubes, {"args": (40,)}),
    "islands": (spread, {"args": (DATA,), "islands": 2, "migration_interval": 2}),
}


@pytest.fixture
def teams(monkeypatch):
    """The threads that each of the test's searches on a GPU has given a candidate."""
    found, built = [], device_run._built

    def recording(problem, limits, device, shard):
        plan, builder = built(problem, limits, device, shard)
        found.extend([builder.compiled["evaluate"].lanes] * (device.language == "wgsl"))
        return plan, builder

    monkeypatch.setattr(device_run, "_built", recording)
    with planning(EAGER_WORKGROUPS):
        yield found


def assert_as_on_the_cpu(function, device, **options):
    found, expected = (
        wgfuse.minimize(function, BOUNDS, device=each, **OPTIONS | options)
        for each in (device, "cpu")
    )
    for field in "x", "fun", "history", "nonfinite":
        assert found[field] == pytest.approx(expected[field], rel=1e-6), field


@pytest.mark.parametrize(
    ("name", "groups"),
    [
        ("forgiven faults", 1),
        ("wide integers", 2),
        rarely("noise", 2),
        rarely("islands", 1),
    ],
)
def test_a_search_gives_what_it_does_on_the_cpu(teams, name, groups):
    function, options = SEARCHES[name]
    assert_as_on_the_cpu(function, in_workgroups(8, groups), **options)
    assert teams == [8 * groups]


@pytest.mark.thorough
def test_a_fault_names_the_first_candidate_that_raises(teams):
    def message(device):
        with pytest.raises(ValueError, match="candidate") as caught:
            wgfuse.minimize(logarithms, BOUNDS, args=(DATA,), device=device, **OPTIONS)
        return str(caught.value)

    assert message(in_workgroups(8, 2)) == message("cpu")
    assert teams == [16]


def test_submits_end_with_a_generation_so_that_progress_is_seen(teams, monkeypatch):
    monkeypatch.setattr(pace, "SUBMIT_SECONDS", math.inf)
    monkeypatch.setattr("wgfuse.runtime.runner.MAX_DISPATCHES", 120)
    monkeypatch.setattr(device_run, "MAX_DISPATCHES", 16)  # The history's ring must be read often.
    options = OPTIONS | {"args": (DATA,), "generations": 60, "device": in_workgroups(8, 2)}
    one_by_one = wgfuse.minimize(spread, BOUNDS, callback=lambda _: None, **options)
    assert wgfuse.minimize(spread, BOUNDS, **options).history.tolist() == [*one_by_one.history]
    assert teams == [16, 16]


@pytest.mark.thorough
def test_a_checkpoint_is_scored_again_by_the_search_s_own_kernel(teams, tmp_path, monkeypatch):
    options = OPTIONS | {"args": (DATA,), "device": in_workgroups(8, 2)}
    whole = wgfuse.minimize(spread, BOUNDS, **options)
    options["checkpoint"] = tmp_path / "search.npz"
    wgfuse.minimize(spread, BOUNDS, **options | {"generations": 2})
    compiled, compile_kernel = [], wgfuse.fusion.cache.compile_kernel
    monkeypatch.setattr(
        "wgfuse.fusion.cache.compile_kernel",
        lambda request, *rest: compiled.append(request.name) or compile_kernel(request, *rest),
    )
    assert wgfuse.minimize(spread, BOUNDS, **options).history.tolist() == whole.history.tolist()
    assert "evaluate" not in compiled


@pytest.mark.thorough
def test_a_population_with_no_room_for_workgroups_does_without(teams, monkeypatch):
    device = in_workgroups(8, 2)
    monkeypatch.setattr(device, "max_binding_words", 2**14)
    assert_as_on_the_cpu(spread, device, args=(DATA,), population=512, generations=1)
    assert teams == [1]
