"""Islands on one device. The oracles are searches with no islands, and the islands' statistics."""

import numpy as np
import pytest
from support import resumable
from support.commands import error_of, json_of, run
from support.effort import rarely
from support.searches import each_method

import wgfuse
from wgfuse.evolve.kernels.islands import island_seed
from wgfuse.evolve.kernels.ranking import Statistic
from wgfuse.evolve.problem import Islands, Limits, problem_of
from wgfuse.evolve.runs.device_run import DeviceRun
from wgfuse.runtime.selection import select
from wgfuse.workloads.functions import rastrigin

BOX = [(-5.12, 5.12)] * 10
SMALL = {"population": 16, "seed": 3, "device": "gpu"}
ON_BOTH = [("de", "gpu"), *(rarely(method, "gpu") for method in ("snes", "cma", "ga"))]
ON_BOTH += [rarely("de", "cpu"), rarely("snes", "cpu")]


def run_of(method, islands, f=rastrigin, bounds=BOX, in_room=False, args=()):
    options = {**SMALL, "method": method, "args": args, "islands": islands.count}
    options |= {"topology": islands.topology, "migration_interval": islands.interval}
    problem = problem_of(f, bounds, options, in_room=in_room, precision=None)
    return DeviceRun(problem, Limits(10**6), select("gpu"))


def advance(search, generations, migrants=None):
    """Gives each island's best cost."""
    end = search.generation + generations
    while search.generation < end:
        search.advance(end - search.generation, lambda: False, migrants or {})
    return search.islands()[1][:, Statistic.COST].copy()


@pytest.mark.parametrize(("method", "device"), ON_BOTH)
def test_islands_that_never_meet_are_separate_searches(method, device):
    options = {"method": method, "population": 16, "generations": 40, "device": device}
    options["dtype"] = "float32" if method == "ga" else "float64"
    seed = 2**64 - 5
    together = wgfuse.minimize(rastrigin, BOX, islands=3, topology="none", seed=seed, **options)
    apart = [
        wgfuse.minimize(rastrigin, BOX, seed=island_seed(seed, i), **options) for i in range(3)
    ]
    assert len({each.fun for each in apart}) == 3
    assert together.history.tolist() == np.min([each.history for each in apart], 0).tolist()
    assert together.x.tolist() == min(apart, key=lambda each: each.fun).x.tolist()
    assert together.nfev == sum(each.nfev for each in apart)


@each_method(quick=["de"])
@pytest.mark.parametrize("topology", ["ring", "full"])
def test_incumbents_go_to_the_neighbours_at_each_interval(method, topology):
    linked = run_of(method, Islands(5, topology, 7))
    before = advance(linked, 7)
    assert before.tolist() == advance(run_of(method, Islands(5, "none")), 7).tolist()
    incumbents = linked.islands()[0]
    after = advance(linked, 1)
    candidates = linked.state()["candidates"]
    for island, rows in enumerate(candidates):
        came = {i for i in range(5) if i != island and (rows == incumbents[i]).all(1).any()}
        assert came == ({(island - 1) % 5} if topology == "ring" else {*range(5)} - {island})
        assert after[island] <= before[[*came]].min()


@pytest.mark.thorough
def test_an_incumbent_that_has_not_improved_is_not_sent():
    search = run_of("ga", Islands(2, "ring", 5), lambda x: 0 * x[0] + 1)
    for generations, comes in (6, True), (5, False):
        advance(search, generations)
        rows = search.state()["candidates"][0]
        assert (rows == search.islands()[0][1]).all(1).any() == comes


@each_method(quick=["snes"])
def test_a_search_goes_on_from_a_migrant_that_is_far_ahead(method):
    def distance(p):
        return (p["n"] - 7) ** 2 + np.log(p["rate"] / 0.5) ** 2 + (p["a"] - 1) ** 2 + p["b"] ** 2

    bounds = {"n": (1, 999, "int"), "rate": (1e-9, 1e9, "log"), "a": (-99, 99), "b": (-99, 99)}
    search = run_of(method, Islands(), distance, bounds, in_room=True)
    assert advance(search, 2) > 1
    migrant = np.array([7, 0.5, 1 + 1e-10, 0.125])
    assert advance(search, 1, {(0, 0): migrant}) == pytest.approx(0.125**2)
    assert search.snapshot.incumbent.point == pytest.approx(migrant, rel=1e-14)
    if method != "de":  # Its best point is a parent, and is not scored again.
        advance(search, 1)
        assert search.costs()[0, 0] == pytest.approx(0.125**2, rel=1e-3)
    else:
        assert search.state()["parent_costs"].min() == pytest.approx(0.125**2)


@each_method(quick=["de"])
def test_a_noisy_search_with_islands_resumes_and_finds_the_optimum(tmp_path, method):
    options = {**SMALL, "method": method, "islands": 3, "migration_interval": 4}
    resumable.search(tmp_path / "run", 10, **options)
    whole = resumable.search(None, 60, **options)
    assert resumable.search(tmp_path / "run", 60, device="gpu").to_json() == whole.to_json()
    assert whole.x == pytest.approx({"n": 4, "rate": 0.5, "bias": -0.25}, abs=0.05)
    assert whole.nfev == 60 * 3 * 16 * (2 if method == "de" else 1) + (3 * 16 + 1) * 64
    with pytest.raises(wgfuse.CheckpointError, match="topology: ring there, full here"):
        resumable.search(tmp_path / "run", 70, topology="full")


@pytest.mark.thorough
@pytest.mark.parametrize(("method", "count"), [("snes", 1), ("cma", 2), ("ga", 1), ("de", 2)])
def test_a_noisy_search_ends_on_its_best_migrant_however_narrow_the_well(method, count):
    def well(x, rng):
        inside = np.max(np.abs(x - 3)) < 1e-4
        return (-1000 if inside else np.sum(x**2)) + rng.standard_normal()

    search = run_of(method, Islands(count), well, in_room=True, args=wgfuse.Random(0))
    slot = 0, search.problem.slots - 1
    for migrant in None, 3.0, None, 0.0, None:
        advance(search, 3, migrant is not None and {slot: np.full(len(BOX), migrant)})
    answer = search.answer(lambda: None)
    assert answer.point == pytest.approx(3, abs=1e-4) and answer.cost == pytest.approx(-1000, abs=1)


def test_the_stopping_rules_watch_all_islands():
    options = {**SMALL, "islands": 4, "generations": 300}
    whole = wgfuse.minimize(rastrigin, BOX, **options).history
    reached = wgfuse.minimize(rastrigin, BOX, target=whole[50], **options)
    assert reached.nit == np.argmax(whole <= whole[50]) + 1
    stalled = wgfuse.minimize(rastrigin, BOX, patience=4, **options)
    assert stalled.nit == np.argmax(whole[4:] == whole[:-4]) + 5
    stepped = wgfuse.minimize(rastrigin, BOX, callback=lambda result: result.nit == 45, **options)
    assert stepped.history.tolist() == whole[:45].tolist()


@pytest.mark.thorough
def test_a_fault_names_its_island():
    def fragile(x):
        assert x[0] < 5.0
        return -x[0]

    with pytest.raises(AssertionError, match=r"generation \d+, island \d, candidate \d+") as caught:
        wgfuse.minimize(fragile, BOX, islands=4, **{**SMALL, "method": "ga"})
    assert caught.value.candidate[0] >= 5


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"islands": 0}, ValueError, "`islands` must be from 1 to 256, not 0"),
        ({"islands": 2.5}, TypeError, "`islands` must be an integer"),
        ({"islands": 2, "topology": "star"}, ValueError, 'must be "ring", "full" or "none"'),
        ({"migration_interval": 0}, ValueError, "`migration_interval` must be from 1"),
        ({"islands": 17, "topology": "full"}, ValueError, "(?s)from 17.*16 migrants.*ring"),
        ({"room": "http://hub/room#" + "0" * 32}, TypeError, r"wgfuse.cluster.Room\(LINK\)"),
        ({"islands": 2, "cluster": "ray"}, TypeError, r"wgfuse.cluster.RayCluster\(\)"),
        ({"cluster": wgfuse.cluster.RayCluster()}, ValueError, "Pass `islands`"),
    ],
)
def test_mistakes(options, error, message):
    with pytest.raises(error, match=message):
        wgfuse.minimize(rastrigin, BOX, **SMALL, **options)


def test_a_ring_is_not_advised_to_those_who_have_one(tmp_path):
    with pytest.raises(ValueError, match=r"2 migrants at once, .* of a candidate\.$"):
        wgfuse.export(tmp_path / "page.html", rastrigin, BOX, islands=4, population=2)


@pytest.mark.thorough
def test_the_command(tmp_path):
    flags = "--islands 3 --topology full --migration-interval 5 --population 16 --seed 3".split()
    found = json_of("evolve", "rastrigin", *flags, "--generations", 12)
    options = {"islands": 3, "topology": "full", "migration_interval": 5, "generations": 12}
    assert found == wgfuse.minimize(rastrigin, BOX, **options, **SMALL).to_json()
    run("evolve", "rastrigin", *flags, "--generations", 6, "--checkpoint", tmp_path / "run")
    resumed = run("evolve", "rastrigin", "--generations", 12, "--checkpoint", tmp_path / "run")
    assert "16 candidates on each of 3 islands" in resumed.stdout
    assert f"{found['fun']:.7g}" in resumed.stdout
    assert "Give one of them" in error_of("evolve", "sphere", "--room", "a", "--hub", "b")
