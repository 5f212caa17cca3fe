"""Several lanes to a row. A software adapter would never choose that, so here it is told to."""

import re

import numpy as np
import pytest
from hypothesis import given, reject
from hypothesis import strategies as st
from support.effort import examples, rarely
from support.interpreted import SETTINGS, assert_every_pass_keeps_the_meaning
from support.oracle import assert_matches_cpython, assert_same, in_cpython
from support.programs import CASES
from support.random_arrays import LONGEST, ROW, random_arrays
from support.random_programs import is_about_aliases
from support.tuned import EAGER_SUBGROUPS, H100, in_teams, planning

import wgfuse
from wgfuse.compiler.passes.gpu import slicing
from wgfuse.compiler.targets import GpuTarget
from wgfuse.compiler.targets import gpu as gpu_target
from wgfuse.core.tuning import Tuning
from wgfuse.runtime import gpu, selection
from wgfuse.workloads import mountaincar
from wgfuse.workloads.acrobot import POLICY, acrobot_euler
from wgfuse.workloads.functions import rastrigin
from wgfuse.workloads.nbody import nbody, random_systems
from wgfuse.workloads.policy import Network

ROWS = np.random.default_rng(0).integers(-4, 8, (11, ROW)).astype(float)
DATA = np.arange(LONGEST + 18.0) % 5


@pytest.fixture
def eager():
    with planning(EAGER_SUBGROUPS):
        yield


def check_random_program(random, device):
    function, source = random_arrays(random)
    try:
        actual = wgfuse.fuse(function).map(ROWS, DATA, device=device)
    except wgfuse.CompileError as error:
        assert is_about_aliases(error), source
        reject()
    assert_same(actual, in_cpython(function, ROWS, DATA), rtol=0, atol=0, where=source)


@examples(3, thorough=80)
@given(random=st.randoms(use_true_random=True))
def test_random_array_programs(random, eager):
    check_random_program(random, in_teams(random.choice([2, 4, 8])))


@examples(1, thorough=30)
@given(random=st.randoms(use_true_random=True))
def test_teams_pause_and_go_on_together(random, eager, monkeypatch):
    monkeypatch.setattr(slicing, "SHORT_FUEL", 0)
    monkeypatch.setattr(slicing, "GRAIN", 16)
    monkeypatch.setattr(in_teams(4), "max_fuel", 8)
    check_random_program(random, in_teams(4))


@pytest.mark.sampled(16)
@pytest.mark.parametrize("name", [rarely(name) if "series" in name else name for name in CASES])
def test_the_corpus(name, eager):
    """Tuned as for a real GPU, a case on pandas can take lavapipe five minutes."""
    function, batch, shared = CASES[name]
    device = in_teams(4, quickest=name.startswith(("series", "frames")))
    assert_matches_cpython(function, batch, *shared, device=device)


@pytest.mark.parametrize("lanes", [rarely(2), 8])
def test_a_policy(lanes):
    genes = np.random.default_rng(1).normal(size=(9, POLICY.genes)).astype(np.float32)
    device, function = in_teams(lanes), wgfuse.fuse(lambda row: acrobot_euler(row, 40))
    source = function.wgsl(genes, device=device)
    assert "subgroupShuffle(" in source
    assert source.count("bitcast<f32>(inputs[") <= POLICY.genes / lanes + 16
    assert_matches_cpython(function, genes.astype(float), device=device)


def test_a_long_sum():
    rows = np.random.default_rng(2).uniform(-5, 5, (5, 1003)).astype(np.float32).astype(float)
    assert_same(
        rastrigin.map(rows, device=in_teams(8)),
        in_cpython(rastrigin, rows),
        rtol=1e-6,
        dtype="float32",
    )
    actual = rastrigin.map(rows, device=in_teams(8), dtype="float64")
    assert_same(actual, in_cpython(rastrigin, rows), rtol=1e-14)


def test_a_fault_names_its_row():
    def function(row):
        return row[int(np.sum(row * row))]

    rows = np.zeros((70, 24))
    rows[[37, 50], :7] = 2
    with pytest.raises(IndexError, match=r"row 37\)"):
        wgfuse.fuse(function).map(rows, device=in_teams(4))


def test_a_search_names_the_candidate_that_faults():
    def objective(x):
        assert np.sum(x * x) < 7
        return np.sum(x)

    with pytest.raises(AssertionError) as caught:
        wgfuse.minimize(objective, [(-1, 1)] * 16, seed=0, method="ga", device=in_teams(4))
    assert np.sum(caught.value.candidate**2) >= 7


def test_draws_and_tallies_are_those_of_one_thread():
    def function(row, tally, rng):
        tally.add(rng.integers(4), np.sum(row))
        return rng.random(5)

    tallies = [wgfuse.Tally(4) for _ in range(2)]
    team, alone = (
        wgfuse.fuse(function).map(ROWS, tally, wgfuse.Random(3), device=device)
        for tally, device in zip(tallies, [in_teams(4), "cpu"], strict=True)
    )
    assert np.array_equal(team, alone)
    assert np.array_equal(tallies[0].numpy(), tallies[1].numpy())


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        (r"wg_join_team\(wg_thread, wg_member,", "wg_join_team(wg_thread, wg_member + 1,"),
        (r"= wg_agreed\(", "= wg_agreed(u32(lane) ^ "),
    ],
    ids=["the team is not in one subgroup", "its lanes have drifted apart"],
)
def test_a_broken_team_gives_no_result(right, wrong, monkeypatch):
    emit = gpu_target.emit_wgsl

    def broken(*args):
        emitted = emit(*args)
        return emitted._replace(source=re.sub(right, wrong, emitted.source))

    monkeypatch.setattr(gpu_target, "emit_wgsl", broken)
    with pytest.raises(wgfuse.DeviceError, match="WGFUSE_LANES"):
        wgfuse.fuse(lambda row: np.sum(row)).map(ROWS, device=in_teams(4))


def test_the_environment_can_set_the_size_of_a_team(monkeypatch):
    info, adapter = next(iter(selection.adapters().items()))
    for lanes in 1, 4:
        monkeypatch.setenv("WGFUSE_LANES", str(lanes))
        assert gpu.GpuDevice(info, adapter).tuning(100).lanes == (lanes,)
    monkeypatch.setenv("WGFUSE_LANES", "3")
    with pytest.raises(wgfuse.DeviceError, match="WGFUSE_LANES must be one of"):
        gpu.GpuDevice(info, adapter)


def on_a_large_gpu(function, batch, few_rows):
    tuning = Tuning((1, 2, 4, 8, 16, 32), workgroups=(), spare_lanes=10 * few_rows, hardware=True)
    return function._call((batch,), {}, None, "float32").compile(GpuTarget(tuning))


def test_a_small_policy_gets_a_team_only_when_rows_are_few():
    genes = np.zeros((1, POLICY.genes))
    assert on_a_large_gpu(acrobot_euler, genes, few_rows=True).lanes > 1
    assert on_a_large_gpu(acrobot_euler, genes, few_rows=False).lanes == 1


@pytest.mark.parametrize("hidden", [32, rarely(67)])
def test_a_team_holds_a_large_policy_across_its_loop(hidden):
    first, second = Network(6, hidden, hidden), Network(hidden, 3, 6)

    @wgfuse.fuse
    def rollout(genes):
        x = np.ones(6)
        for _ in range(300):
            x = second.forward(
                genes[first.genes :], np.tanh(first.forward(genes[: first.genes], x))
            )
        return x[0]

    compiled = on_a_large_gpu(rollout, np.zeros((1, first.genes + second.genes)), few_rows=False)
    loop = compiled.kernel.variants[0].source.split("for (", 1)[1].split("@compute")[0]
    assert "inputs[" not in loop
    assert "for (" not in loop


def wide_rollout(target, width, rows):
    def rollout(genes):
        x, first, middle, last = np.ones(4), genes[:4], genes[4:-4], genes[-4:]
        for _ in range(200):
            x = last @ np.tanh(middle @ np.tanh(x @ first))
        return x[0]

    genes = np.zeros((1, width + 8, width))
    call = wgfuse.fuse(rollout, dtype="float32")._call((genes,), {}, None)
    call.rows = rows
    return call.compile(target).kernel.variants[0].source


@pytest.mark.parametrize("width", [96, 128])
def test_a_team_is_chosen_that_holds_the_weights_even_if_some_spill(width):
    source = wide_rollout(GpuTarget(H100._replace(spare_lanes=10)), width, rows=4096)
    assert "inputs[" not in source.split("for (", 1)[1].split("@compute")[0]


def test_a_software_adapter_keeps_the_loops_of_a_large_policy():
    """It would take seconds to compile them written out."""
    assert len(wide_rollout(GpuTarget(Tuning(workgroups=(), software=True)), 96, rows=4)) < 30_000


def test_a_triangle_of_loops_runs_from_registers():
    systems = random_systems(3, bodies=5).astype(np.float32).astype(float)
    assert on_a_large_gpu(nbody, systems, few_rows=False).scratch_words == 0
    assert_matches_cpython(nbody, systems, steps=30, device=in_teams(1))


def test_only_a_loop_with_much_arithmetic_claims_registers():
    genes, claim = np.zeros((1, POLICY.genes)), "    wg_claim_registers();"
    assert claim in acrobot_euler.wgsl(genes, device=in_teams(4))
    assert claim not in acrobot_euler.wgsl(genes, device=in_teams(8))
    assert claim not in wgfuse.fuse(lambda row: np.sum(row)).wgsl(genes, device=in_teams(4))


def pulls(row):
    """Each pair adds to a short vector of `i`, and to an item of `j`."""
    points, total = row[:21].reshape(7, 3).repeat(2, axis=0), np.zeros((14, 3))
    for i in range(14):
        for j in range(i):
            gap = points[j] - points[i]
            total[i] += (j + 1) * gap
            total[j] -= gap * gap
    return total


def episodes(row):
    """Each ends at a step of its own, and some never do."""

    def episode(x):
        for step in range(90):
            x = (x * 5 + row[1]) % 64
            if x == 8:
                return float(step)
        return -1.0

    return sum(episode(row[0] + first) for first in range(7))


@pytest.mark.parametrize("function", [pulls, episodes])
@pytest.mark.parametrize("fuel", [7, 40])
def test_every_pass_on_vector_sums_and_early_exits(function, fuel):
    setting = SETTINGS["teams"]._replace(fuel=fuel)
    assert_every_pass_keeps_the_meaning(setting, function, ROWS[:2])


@pytest.mark.parametrize("function", [pulls, episodes])
def test_lanes_that_add_to_a_vector_or_leave_early_pause_together(function, eager, monkeypatch):
    monkeypatch.setattr(slicing, "SHORT_FUEL", 0)
    monkeypatch.setattr(slicing, "GRAIN", 16)
    monkeypatch.setattr(in_teams(4), "max_fuel", 30)
    actual = wgfuse.fuse(function).map(ROWS, device=in_teams(4))
    assert_same(actual, in_cpython(function, ROWS), rtol=0, atol=0)


def test_few_rows_get_a_lane_for_each_episode_or_for_some_of_the_pairs():
    target = GpuTarget(Tuning((1, 2, 4, 8, 16, 32), workgroups=(), spare_lanes=10, hardware=True))
    genes = np.zeros((1, mountaincar.POLICY.genes), np.float32)
    calls = {mountaincar.mountaincar: (genes, wgfuse.Random(0)), nbody: (random_systems(1),)}
    assert [f._call(args, {}, None).compile(target).lanes for f, args in calls.items()] == [8, 4]
