"""`map` and `minimize` on a cluster give what one device gives, whenever its workers die."""

import dataclasses
import functools
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import resumable
from support.effort import examples
from support.fake_cluster import FakeCluster
from support.searches import each_method

import wgfuse
from wgfuse.cluster import RayCluster, worker
from wgfuse.runtime import selection
from wgfuse.workloads.functions import rastrigin

BOX = [(-5.12, 5.12)] * 10
SMALL = {"population": 16, "seed": 3, "device": "gpu", "generations": 40}
DEATHS = st.sets(st.integers(0, 60), max_size=2)


@dataclasses.dataclass
class Walk:
    end: float
    steps: np.ndarray


class Lost(Exception):
    pass


@wgfuse.fuse
def walk(start, weights, rng, tally, limit=1e9):
    if start > limit:
        raise Lost("too far")
    steps = rng.normal(size=3) * weights
    tally.add(rng.integers(4))
    return Walk(start + steps.sum(), steps)


def walked(rows, **options):
    tally, weights = wgfuse.Tally(4), wgfuse.to_device([1.0, 2.0, 3.0], "gpu")
    options = {"device": "gpu", **options}
    found = walk.map(np.arange(rows, dtype=float), weights, wgfuse.Random(5), tally, **options)
    return found.end.tolist(), found.steps.tolist(), tally.numpy().tolist()


def facts(result):
    return {**result.to_json(), "device": None}


@examples(12, 100)
@given(
    st.integers(0, 70), st.integers(1, 3), st.sets(st.integers(0, 20), max_size=2), st.booleans()
)
def test_map_gives_the_rows_of_one_device(rows, workers, deaths, replaces):
    assert walked(rows, cluster=FakeCluster(workers, deaths, replaces)) == walked(rows)


@pytest.mark.sampled(2)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_map_in_either_precision_with_progress(dtype):
    shares, options = [], {"device": None, "dtype": dtype}
    found = walked(40, cluster=FakeCluster(2), progress=shares.append, **options)
    assert found == walked(40, **options) and shares == sorted(shares) and shares[-1] == 1


def test_map_raises_for_the_lowest_row_and_adds_nothing():
    tally, cluster = wgfuse.Tally(4), FakeCluster(3)
    with pytest.raises(Lost, match=r"too far \(row 38\)"):
        given = np.arange(90.0), np.ones(3), wgfuse.Random(5), tally
        walk.map(*given, limit=37.5, device="gpu", cluster=cluster)
    assert not tally.numpy().any()


def test_work_that_kills_every_worker_is_given_up():
    threads = threading.active_count()
    with pytest.raises(wgfuse.DeviceError, match="3 workers were lost to the same work"):
        walked(10, cluster=FakeCluster(2, range(10**6)))
    assert threading.active_count() == threads


def test_a_function_keeps_its_own_keyword():
    shifted = wgfuse.fuse(lambda x, cluster=0: x + cluster)
    assert shifted.map(range(2), cluster=5, device="gpu").tolist() == [5, 6]


@functools.cache
def on_one_device(**options):
    """Many examples differ only in their workers, and so have the same oracle."""
    return facts(wgfuse.minimize(rastrigin, BOX, **options))


@each_method(quick=["de"])
@examples(4, 40)
@given(
    st.integers(2, 5),
    st.sampled_from(["ring", "full"]),
    st.integers(1, 3),
    DEATHS,
    st.sampled_from([{}, {"target": 70}, {"patience": 3}]),
)
def test_islands_run_as_on_one_device(method, islands, topology, workers, deaths, rules):
    options = {"method": method, "islands": islands, "topology": topology, **SMALL, **rules}
    options |= {"migration_interval": 6, "dtype": "float32" if method == "ga" else "float64"}
    spread = wgfuse.minimize(rastrigin, BOX, cluster=FakeCluster(workers, deaths), **options)
    assert facts(spread) == on_one_device(**options)


@each_method(quick=["de"], methods=["de", "cma"])
def test_a_noisy_search_moves_between_a_cluster_and_one_device(tmp_path, method, monkeypatch):
    monkeypatch.setattr("wgfuse.evolve.runs.base.SAVE_SECONDS", 0)  # Shards are saved often.
    options = {**SMALL, "method": method, "islands": 3, "migration_interval": 4}
    whole = resumable.search(None, options.pop("generations"), **options)
    for generations, cluster in (
        (8, FakeCluster(2)),
        (13, None),
        (40, FakeCluster(2, {90, 130}, False)),
    ):
        found = resumable.search(tmp_path / "run", generations, cluster=cluster, **options)
    assert facts(found) == facts(whole) and cluster.lost
    assert found.device == f"2 × {whole.device}"


@pytest.mark.thorough
def test_each_worker_goes_on_with_64_bits_when_it_needs_them():
    def closing_in(x):
        return 1 / (1 + int(2e7 / (x @ x + 1e-3)))

    run = functools.partial(wgfuse.minimize, closing_in, BOX[:2], islands=2, **SMALL)
    spread = run(cluster=FakeCluster(2, {25}))
    assert spread.fun < 2**-31 and facts(spread) == facts(run())


def test_a_fault_names_its_island():
    def fragile(x):
        return 1 // int(x[0] < 5.1) - x[0]

    with pytest.raises(ZeroDivisionError, match=r"island \d, candidate") as caught:
        wgfuse.minimize(fragile, BOX, islands=4, cluster=FakeCluster(2), **SMALL)
    assert caught.value.candidate[0] >= 5.1


def test_each_worker_takes_its_own_gpu(monkeypatch):
    cards = [wgfuse.DeviceInfo(name, "gpu", "Vulkan", "") for name in ("A", "A #2", "A #3", "B")]
    others = [wgfuse.DeviceInfo("A", "gpu", "OpenGL", "")]
    monkeypatch.setattr(selection, "devices", lambda: cards + others)
    monkeypatch.setattr(selection, "resolve", lambda choice: cards[0])
    monkeypatch.setattr(selection, "select", lambda info: info)
    assert [worker.own_device(None, gpu) for gpu in (0, 1, 2, None)] == [*cards[:3], cards[0]]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"workers": 0}, ValueError, "`workers` must be at least 1"),
        ({"workers": 1.5}, TypeError, "`workers` must be an integer"),
        ({"timeout": "1"}, TypeError, "`timeout` must be a number"),
        ({"timeout": 0}, ValueError, "`timeout` must be a positive number"),
    ],
)
def test_mistakes(options, error, message):
    with pytest.raises(error, match=message):
        RayCluster(**options)
