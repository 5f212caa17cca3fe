import dataclasses
import functools
import io
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import resumable
from support.effort import examples, rarely
from support.searches import each_method, each_method_and_runner

import wgfuse
from wgfuse.evolve.checkpoints import checkpoint, rescoring
from wgfuse.evolve.problem import METHODS
from wgfuse.workloads.functions import rastrigin

BOX = [(-5, 5)] * 3
FROZEN = Path(__file__).with_name("checkpoints")


def valley(x, centre):
    return np.sum(np.cumsum(x - centre) ** 2) if x[0] < 4 else np.nan


def search(path, generations, f=valley, bounds=BOX, **options):
    options = {
        "args": np.ones(len(bounds)),
        "population": 16,
        "seed": 3,
        "device": "gpu",
        **options,
    }
    return wgfuse.minimize(f, bounds, generations=generations, checkpoint=path, **options)


@each_method_and_runner(quick=["de", "cma"])
def test_ten_generations_and_ten_more_are_twenty(tmp_path, method, device):
    options = {"method": method, "population": 16, "seed": 3, "device": device}
    for name, run in ("plain", search), ("noisy", resumable.search):
        assert run(tmp_path / name, 10, **options).nit == 10
        whole = run(None, 20, **options).to_json()
        assert run(tmp_path / name, 20, **options).to_json() == whole
        assert run(tmp_path / name, 20, **options).to_json() == whole, "with nothing left to do"


@each_method(quick=["de"])
@settings(max_examples=3)
@given(stops=st.lists(st.integers(1, 40), min_size=1, max_size=4))
def test_a_run_may_be_cut_anywhere(tmp_path_factory, method, stops):
    path = tmp_path_factory.mktemp("cuts") / "run.npz"
    for stop in [*sorted(stops), 40]:
        result = search(path, stop, method=method)
    assert result.to_json() == search(None, 40, method=method).to_json()


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("bounds", "population", "cut"),
    [
        ([(-5, 5)] * 320, 5, 7),  # The package decomposes its matrix only now and then.
        ([(-5, 5, "int")] * 3, 64, 150),  # It has scaled its axes, and has started again.
    ],
)
def test_cma_keeps_no_state_that_a_checkpoint_lacks(tmp_path, bounds, population, cut):
    def run(name, generations):
        search(tmp_path / name, generations, bounds=bounds, method="cma", population=population)
        with np.load(tmp_path / name) as arrays:
            return dict(arrays)

    run("cut", cut)
    np.testing.assert_equal(run("cut", 2 * cut), run("whole", 2 * cut))


def test_a_checkpoint_gives_the_defaults_and_takes_new_limits(tmp_path):
    path, unset = tmp_path / "run", {"method": None, "population": None, "seed": None}
    first = search(path, 5, method="snes", seed=11)
    whole = search(None, 200, method="snes", seed=first.seed, patience=3, tol=0.5)
    for _ in range(2):
        resumed = search(path, 200, patience=3, tol=0.5, on_fault="infeasible", **unset)
        assert resumed.message == whole.message
    assert resumed.history.tolist()[:5] == first.history.tolist()
    assert "already holds" in search(path, 2, **unset).message


def test_it_resumes_on_another_device(tmp_path):
    first = search(tmp_path / "run", 10)
    result = search(tmp_path / "run", 100, device="cpu")
    assert result.history[:10].tolist() == first.history.tolist()
    assert result.fun < 1e-6


def test_an_error_in_a_callback_loses_nothing(tmp_path):
    with pytest.raises(ZeroDivisionError):
        search(tmp_path / "run", 20, callback=lambda r: 1 // (7 - r.nit))
    seen = []
    search(tmp_path / "run", 9, callback=lambda r: seen.append(r.nit))
    assert seen == [8, 9]


KILLED = """
import sys
from support import resumable
from wgfuse.evolve.runs import base

base.SAVE_SECONDS, base.MAX_SAVING_SHARE = 0, 1e9  # So that it is nearly always writing.
report = lambda r: print(r.nit, flush=True)
resumable.search(sys.argv[1], 10**6, population=4000, seed=0, device="gpu", callback=report)
"""


@pytest.mark.thorough
def test_kill_9_loses_no_checkpoint(tmp_path):
    path, reported = tmp_path / "run.npz", 0
    for delay in 0.0, 0.013, 0.031:
        command, folder = [sys.executable, "-c", KILLED, path], Path(__file__).parents[1]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as child:
            assert int(child.stdout.readline()) - reported in (1, 2)
            child.stdout.readline()
            time.sleep(delay)
            child.kill()
            reported = max([reported + 2, *map(int, child.stdout)])
        with np.load(path) as arrays:
            assert len(arrays["history"]) >= reported
            reported = len(arrays["history"])
    options = {"generations": reported + 3, "population": 4000, "seed": 0, "device": "gpu"}
    (tmp_path / ".run.npz.0123abcd.tmp").write_text("half a checkpoint")
    assert (
        resumable.search(path, **options).to_json() == resumable.search(None, **options).to_json()
    )
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ({"method": "ga"}, "method: de there, ga here"),
        ({"population": 8}, "population: 16 there, 8 here"),
        ({"seed": 4}, "seed: 3 there, 4 here"),
        ({"islands": 3}, "islands: 1 there, 3 here"),
        ({"bounds": BOX[:2]}, "parameters: 3 there, 2 here"),
        ({"bounds": [(-5, 5 + 1e-12)] * 3}, "`bounds`"),
        ({"integrality": True}, "`bounds`"),
        ({"x0": [0, 0, 0]}, "`x0`"),
        ({"args": np.array([1, 1, 1 + 1e-12])}, "`args`"),
        ({"f": lambda x, centre: 2 * valley(x, centre)}, "the objective's code"),
    ],
)
def test_a_checkpoint_from_another_problem_is_refused(tmp_path, change, difference):
    search(path := tmp_path / "run", 2)
    before = path.read_bytes()
    with pytest.raises(
        wgfuse.CheckpointError, match=f"another problem. It differs in {difference}"
    ):
        search(path, 4, **change)
    with pytest.raises(wgfuse.CheckpointError, match="direction: minimize there, maximize here"):
        wgfuse.maximize(valley, BOX, args=np.ones(3), checkpoint=path)
    assert path.read_bytes() == before


def rewritten(data, **changes):
    with np.load(io.BytesIO(data)) as arrays:
        np.savez(out := io.BytesIO(), **{**arrays, **changes})
    return out.getvalue()


def newer(data):
    header = json.dumps({"format": "wgfuse-checkpoint", "version": 6}).encode()
    return rewritten(data, header=np.frombuffer(header, np.uint8))


class Bomb:
    def __reduce__(self):
        return pytest.fail, ("A checkpoint was unpickled.",)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: b"date,close\n", "is not a wgfuse checkpoint"),
        (lambda data: data[: len(data) // 2], "is damaged"),
        (lambda data: rewritten(data, costs=np.zeros(3)), "is damaged: its array `costs`"),
        (lambda data: rewritten(data, costs=np.zeros(16, "f")), "is damaged: its array `costs`"),
        (lambda data: rewritten(data, costs=np.array([Bomb()])), "is damaged"),
        (newer, "format version 6.*Upgrade wgfuse"),
    ],
)
def test_a_bad_file_is_refused_and_left_alone(tmp_path, spoil, message):
    search(path := tmp_path / "run", 2)
    path.write_bytes(data := spoil(path.read_bytes()))
    with pytest.raises(wgfuse.CheckpointError, match=message):
        search(path, 4)
    assert path.read_bytes() == data


@examples(10, 40)
@given(st.floats(0, 1, exclude_max=True), st.integers(1, 255))
def test_a_changed_byte_is_harmless_or_refused(tmp_path_factory, place, flip):
    search(path := tmp_path_factory.mktemp("flip") / "run", 2)
    data = bytearray(path.read_bytes())
    data[int(place * len(data))] ^= flip
    path.write_bytes(data)
    try:
        assert search(path, 4).to_json() == search(None, 4).to_json()
    except wgfuse.CheckpointError:
        assert path.read_bytes() == data


def test_paths(tmp_path):
    (tmp_path / "empty").touch()
    assert search(tmp_path / "empty", 2).nit == 2
    with pytest.raises(FileNotFoundError, match="missing"):
        search(tmp_path / "missing" / "run", 2)
    with pytest.raises(IsADirectoryError):
        search(tmp_path, 2)


@each_method(quick=["de"])
@pytest.mark.parametrize(
    ("version", "dtype"),
    [rarely(1, "float32"), rarely(2, "float32"), (3, "float64"), (4, "float64"), (5, "float64")],
)
def test_a_checkpoint_of_each_format_resumes(tmp_path, method, version, dtype):
    path = shutil.copy(FROZEN / f"v{version}-{method}.npz", tmp_path)
    with np.load(path) as arrays:
        history = arrays["history"].tolist()
    result = resumable.search(path, 80, device="gpu")
    assert (result.method, result.dtype, result.history[:5].tolist()) == (method, dtype, history)
    assert result.x == pytest.approx({"n": 4, "rate": 0.5, "bias": -0.25}, abs=0.05)


def test_a_built_in_tasks_checkpoint_of_the_first_format_ends_as_a_search_in_float32(tmp_path):
    path = shutil.copy(FROZEN / "v1-task-rastrigin.npz", tmp_path)
    options = {"bounds": [(-5.12, 5.12)] * 3, "generations": 12, "device": "gpu"}
    resumed = wgfuse.minimize(rastrigin, checkpoint=path, **options)
    whole = wgfuse.minimize(rastrigin, population=16, seed=0, dtype="float32", **options)
    assert resumed.history[-1] < resumed.history[4]
    # The file's own generations were rounded by another device.
    np.testing.assert_allclose(resumed.history, whole.history, rtol=1e-4)


@pytest.mark.parametrize(("dtype", "other"), [("float32", "float64"), ("float64", "float32")])
def test_a_checkpoint_keeps_its_precision(tmp_path, dtype, other):
    search(path := tmp_path / "run", 2, dtype=dtype)
    with pytest.raises(wgfuse.CheckpointError, match=f'asks for {other}.* pass dtype="{dtype}"'):
        search(path, 4, dtype=other)
    assert search(path, 4).to_json() == search(None, 4, dtype=dtype).to_json()


def test_a_checkpoint_may_widen_what_its_objective_asks_for_but_never_narrow_it(tmp_path):
    search(tmp_path / "wide", 2, dtype="float64")
    assert search(tmp_path / "wide", 4, wgfuse.fuse(valley, dtype="float32")).dtype == "float64"
    search(tmp_path / "narrow", 2, dtype="float32")
    with pytest.raises(wgfuse.CheckpointError, match="is of a search in float32"):
        search(tmp_path / "narrow", 4, wgfuse.fuse(valley, dtype="float64"))


def through_a_default(optimum):
    class Options(NamedTuple):
        centre: float = optimum

    return {"f": lambda x: (x[0] - Options().centre) ** 2}


def through_a_factory(optimum):
    @dataclasses.dataclass
    class Options:
        centre: list = dataclasses.field(default_factory=lambda: [optimum])

    return {"f": lambda x: (x[0] - Options().centre[0]) ** 2}


def through_a_distribution(optimum):
    return {"f": lambda x, law: (x[0] - law.mean) ** 2, "args": NormalDist(optimum)}


def through_the_last_digits(optimum):
    table = np.array([1 + optimum * 2.0**-40])
    return {"f": lambda x: (x[0] - float((table[0] - 1) * 2.0**40)) ** 2}


def through_a_cached_array(optimum):
    """No digest shows this one."""
    table = functools.cache(lambda: np.ones(1))
    table()[0] = optimum
    return {"f": lambda x: (x[0] - table()[0]) ** 2}


def through_an_error(optimum):
    return {"f": lambda x: (x[0] - 1) ** 2 + 0 / float(optimum - 5)}


def through_a_penalty_at_the_optimum(optimum):
    return {"f": lambda x: (x[0] - 1) ** 2 + (optimum - 1) * (abs(x[0] - 1) < 0.5)}


def under_noise(optimum, seed=1):
    f = lambda x, rng: (x[0] - optimum) ** 2 + 0.01 * rng.normal()
    return {"f": f, "args": wgfuse.Random(seed)}


def under_noise_with_no_seed(optimum):
    return under_noise(optimum, None)


def as_a_later_release(monkeypatch):
    """Its compiler reads other things, so that all digests differ."""
    monkeypatch.setattr(checkpoint, "toolchain", lambda: {"wgfuse": "later"})
    monkeypatch.setattr(checkpoint, "fingerprint", lambda _: (str(time.time_ns()), ""))


@pytest.mark.parametrize(
    "problem",
    [
        *(through_a_default, through_a_factory, through_a_distribution, through_the_last_digits),
        *(through_a_cached_array, through_an_error, through_a_penalty_at_the_optimum),
        *(under_noise, under_noise_with_no_seed),
    ],
)
def test_the_optimum_has_moved(tmp_path, monkeypatch, problem):
    def run(problem, generations):
        options = {"args": (), "device": "cpu", **problem}
        return search(tmp_path / "run", generations, bounds=[(-9, 9)], **options)

    first, moved = problem(1.0), problem(5.0)
    assert run(first, 30).x == pytest.approx([1], abs=0.01)
    for generations in 31, 32:
        before = (tmp_path / "run").read_bytes()
        with pytest.raises(wgfuse.CheckpointError, match="is from another problem"):
            run(moved, 40)
        assert (tmp_path / "run").read_bytes() == before
        assert run(first, generations).nit == generations
        as_a_later_release(monkeypatch)


@pytest.mark.parametrize("version", [*map(rarely, [1, 2, 3, 5]), 4])
def test_a_checkpoint_of_each_format_is_refused_for_another_problem(tmp_path, monkeypatch, version):
    path = shutil.copy(FROZEN / f"v{version}-de.npz", tmp_path)
    monkeypatch.setattr(resumable, "SCALE", 2.1)
    with pytest.raises(wgfuse.CheckpointError, match=r"differs in (the objective or )?`args`"):
        resumable.search(path, 80, device="cpu")


@pytest.mark.thorough
@pytest.mark.parametrize("method", METHODS)
def test_on_the_same_device_every_stored_score_comes_again(tmp_path, monkeypatch, method):
    def check(run, _):
        points, costs = run.last_generation()
        again = run.score(points, run.generation - 1, forgiving=False)
        checked.append(again.tolist() == costs.tolist())

    checked = []
    monkeypatch.setattr(rescoring, "mismatch", check)
    options = {"method": method, "population": 16, "seed": 3, "device": "cpu", "islands": 3}
    for generations in 1, 2, 3, 4:
        resumable.search(tmp_path / "run", generations, migration_interval=2, **options)
    assert checked == [True] * 3


def forced_by_chaos(x):
    y = 0.3
    for _ in range(100):
        y = 3.99 * np.sin(np.pi * y) / 4
    return y + x[0] ** 2


@pytest.mark.thorough
def test_equal_digests_let_any_objective_change_its_device(tmp_path):
    options = {"f": forced_by_chaos, "args": (), "dtype": "float32"}
    search(tmp_path / "run", 20, **options)
    assert search(tmp_path / "run", 21, device="cpu", **options).nit == 21


def chaotic(x):
    y = 0.5 + x[0] / 20
    for _ in range(60):
        y = 3.9 * np.sin(np.pi * y) / 4
    return y


def at_a_constraint(x):
    return np.inf if np.exp(x[0]) / 3 + x[1] ** 2 > 1.1 else -x[0] - x[1]


@pytest.mark.thorough
@pytest.mark.parametrize("f", [chaotic, at_a_constraint, rastrigin])
def test_rounding_alone_refuses_no_checkpoint(tmp_path, monkeypatch, f):
    options = {"f": f, "args": (), "dtype": "float32"}
    first = search(tmp_path / "run", 150, **options)
    as_a_later_release(monkeypatch)
    resumed = search(tmp_path / "run", 151, device="cpu", **options)
    assert resumed.history[:150].tolist() == first.history.tolist()
