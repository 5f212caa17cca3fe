"""The benchmarks' own problems are what they claim to be."""

import importlib
import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.effort import rarely

import wgfuse

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
BBOB = runpy.run_path(str(BENCHMARKS / "bbob.py"))

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(BENCHMARKS)
    cases, oracle, ours, styles, with_numpy = map(
        importlib.import_module,
        ["contest.cases", "contest.oracle", "contest.ours", "peers.styles", "peers.with_numpy"],
    )
    machine, catalogue, checks, suite_results, numpy_peer = map(
        importlib.import_module,
        ["contest.machine", "suite.catalogue", "suite.checks", "suite.results", "suite.with_numpy"],
    )

CASES = [
    cases.Case("acrobot-euler", 2, 30),
    cases.Case("acrobot-euler", 2, 30, hidden=(5, 4)),
    cases.Case("backtest", 2, 30),
    cases.Case("mountaincar", 2, 200),
    cases.Case("nbody", 2, 3),
    cases.Case("rastrigin", 2, 30),
    cases.Case("sphere", 2, 30),
]


@pytest.mark.parametrize("number", BBOB["FUNCTIONS"])
def test_each_bbob_function_is_cocos(number):
    for dimensions in 2, 10:
        for index in range(1, 16):
            assert BBOB["coco_error"](number, dimensions, index, BBOB["FUNCTIONS"][number]) < 1e-9


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_peers_compute_what_the_workload_does_in_plain_python(case):
    workload, *shared = ours.call_of(case, np.float64)
    expected = [
        workload(row, *(x.stream(i) if isinstance(x, wgfuse.Random) else x for x in shared))
        for i, row in enumerate(np.float64(case.batch()))
    ]
    function, batch, shared = case.problem()
    batch = [np.float64(with_numpy.rows_last(array)) for array in batch]
    for style in styles.Arrays(np), styles.WrittenOut(np), with_numpy.NumPy():
        found = function(style, *batch, *map(np.float64, shared))
        np.testing.assert_allclose(np.moveaxis(found, -1, 0), expected, rtol=1e-9)
    assert with_numpy.per_step(case)(1).dtype == np.float32


def test_the_oracle_counts_the_rows_that_are_wrong():
    case = cases.Case("sphere", 4, 8)
    right = with_numpy.per_step(case)(1)
    attempts = [right, right * [1, 1.001, 1, np.nan], right[1:]]
    verdicts = oracle.judge(case, attempts, with_numpy.in_float64)
    assert [verdict["wrong"] for verdict in verdicts] == [0, 2, 4]


def test_the_oracle_refuses_rows_that_share_their_random_points():
    case = cases.Case("pi", 200, 100)
    right = with_numpy.per_step(case)(1)
    verdicts = oracle.judge(case, [right, np.full(200, 79)], with_numpy.in_float64)
    assert [verdict["wrong"] for verdict in verdicts] == [0, 200]


def test_the_statistics_of_the_experiment_on_migration():
    islands = runpy.run_path(str(BENCHMARKS / "islands.py"))
    ours, theirs = np.array([1.0, 2, 3, 4, 6]), np.array([5.0, 7, 8, 9, 10])
    ratio, least, most, wins, p = islands["compare"](ours, theirs)
    # Ours is lower in 24 of 25 pairs. Of the 252 orders, 2 at each end are that extreme.
    assert (ratio, wins, p) == pytest.approx((3 / 8, 24 / 25, 4 / 252)) and least < ratio < most
    assert islands["holm"]([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])


@pytest.mark.thorough
def test_the_hand_written_tracks_agree_with_ours(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    script = runpy.run_path(str(BENCHMARKS / "tracks.py"))
    problem = script["ENERGY"], 2000, 0, script["VOXELS"], script["EXTENT"]
    theirs = script["tracks_numba"].simulate(*problem)
    script["check"]("wgfuse", script["ours"]("cpu")(*problem), theirs)
    with pytest.raises(AssertionError, match="differs in its dose"):
        script["check"]("mirrored", (theirs[0], theirs[1][..., ::-1], theirs[2]), theirs)


@pytest.mark.parametrize("work", ["lorenz", rarely("price_path"), rarely("acrobot_euler")])
def test_each_precision_is_checked_and_timed(work, tmp_path):
    saved = tmp_path / "precision.json"
    options = ["--quick", "--work", work, "--only", "runner", "gpu", "--out", saved]
    command = [sys.executable, BENCHMARKS / "precision.py", *options]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    (records,) = json.loads(saved.read_text())["records"].values()
    assert {"CPU runner, float64", "GPU, float32", "GPU, emulated float64"} <= records.keys()
    for name, record in records.items():
        assert record["agreeing"] == 1 and min(record["single"]) > 0 and f"| {name} |" in printed


def test_float32_results_do_not_pass_for_float64_ones(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    precision = importlib.import_module("precision")
    work = next(precision.works(quick=True))
    right = np.array([work.in_cpython(row, "float64") for row in range(len(work.batch))])
    judge, rounded = precision.Judge(work), np.float32(right)
    assert judge(right, "float64")["agreeing"] == judge(rounded, "float32")["agreeing"] == 1
    with pytest.raises(AssertionError, match="rows agree"):
        judge(np.float64(rounded), "float64")


@pytest.mark.parametrize("name", catalogue.PROGRAMS)
def test_each_everyday_program_gives_cpythons_results(name):
    case = catalogue.Case(name, "tiny", "float64")
    found = wgfuse.fuse(case.program.function).map(*case.arguments(), device="cpu")
    expected = checks.in_cpython(case)
    np.testing.assert_allclose(checks.compared(found)[expected.lines], expected.results, rtol=1e-10)


def judge_of(name):
    """A judge of the program's tiny setting, and NumPy's results for that."""
    case = catalogue.Case(name, "tiny", "float64")
    _, run = next(numpy_peer.forms(case))
    return checks.Judge(case.program, checks.in_cpython(case)), checks.compared(run())


def test_everyday_results_must_agree_with_cpython_in_their_precision():
    judge, right = judge_of("wave")
    assert judge(right, "float64", "one", same_draws=False) == ["CPython"]
    rounded = np.float32(right)
    assert judge(rounded, "float32", "two", same_draws=False) == ["CPython", "one in float64"]
    for wrong, dtype in (rounded, "float64"), (right * [[1], [1], [1.1]], "float32"):
        with pytest.raises(checks.Wrong, match="rows differ from CPython"):
            judge(wrong, dtype, "three", same_draws=False)


def test_everyday_results_from_another_generator_must_have_the_same_distribution():
    judge, _ = judge_of("price_path")
    first, second = np.random.default_rng(0).normal(100, 10, (2, 1000, 1))
    judge(first, "float64", "one", same_draws=False)
    assert judge(second, "float64", "two", same_draws=False) == ["one in float64"]
    for wrong in second + 4, np.full_like(second, 100):
        with pytest.raises(checks.Wrong, match="distribution differs"):
            judge(wrong, "float64", "three", same_draws=False)


def test_everyday_times_are_merged_into_their_file_and_an_overrun_is_a_lower_bound(tmp_path):
    saved, slow = tmp_path / "everyday.json", catalogue.Case("wave", "tiny-cpu", "float32")
    earlier = suite_results.Results(saved)
    earlier.begin(machine.describe(wgfuse.devices()[-1], cpu=True, tiny=True))
    earlier.add(slow, "wgfuse", {"over": 3}, 0)
    earlier.add(slow, "NumPy", {"single": [0.4, 0.5, 0.6]}, 0)
    options = "--cpu --program heat --rows tiny --dtype float32 --only wgfuse numpy --workers 1"
    command = [sys.executable, BENCHMARKS / "everyday.py", *options.split(), "--out", saved]
    subprocess.run(command, check=True, capture_output=True)
    merged, quick = suite_results.Results(saved), slow._replace(name="heat")
    assert merged.get(quick, "wgfuse")["agrees with"] == ["CPython", "NumPy in float32"]
    summary = "| float32 | NumPy | 1 of 1 | > 6.00 | > 6.00 | `wave`, tiny-cpu |"
    assert summary in merged.markdown([slow], ["NumPy", "Numba"])
