"""The ways to call a fused function, when one workgroup or several run each row."""

import numpy as np
import pytest
from support.effort import rarely
from support.oracle import assert_same, in_cpython
from support.tuned import EAGER_WORKGROUPS, in_workgroups, planning

import wgfuse
from wgfuse.core.program import DEFAULT_BINDING_WORDS
from wgfuse.fusion import cache, parts

RATES, START = np.linspace(0.1, 0.4, 7), 1 + np.sin(np.linspace(0, np.pi, 40))


@pytest.fixture(params=[2, rarely(1)])
def team(request):
    with planning(EAGER_WORKGROUPS):
        yield in_workgroups(8, request.param)


def cooled(rate, start, steps):
    u = start.copy()
    for _ in range(steps):
        u[1:-1] += rate * (u[2:] - 2 * u[1:-1] + u[:-2])
    return u, u.sum()


def test_a_batch_in_parts_with_progress_and_resident_results(team, monkeypatch):
    monkeypatch.setattr(parts, "PART_WORDS", 600)
    function, shares = wgfuse.fuse(cooled), []
    assert "workgroup" in function.explain(RATES, START, 5, device=team)
    found = function.map(RATES, START, 5, device=team, resident=True, progress=shares.append)
    assert_same(tuple(map(np.asarray, found)), in_cpython(cooled, RATES, START, 5))
    assert len(shares) > 2 and shares == sorted(shares) and shares[-1] == 1


@pytest.mark.thorough
def test_a_row_adds_to_a_tally_once_and_not_in_each_lane(team):
    def count(scale, values, tally):
        total = 0.0
        for value in values:
            tally.add(int(10 * scale * value))
            total += value
        tally.add(9)
        return total

    found, expected = wgfuse.Tally(10), wgfuse.Tally(10)
    totals = wgfuse.fuse(count).map(RATES, START, found, device=team)
    assert_same(totals, np.array([count(rate, START, expected) for rate in RATES]))
    assert np.asarray(found).tolist() == np.asarray(expected).tolist()


@pytest.mark.thorough
def test_a_list_that_outgrows_its_room(team):
    def repeated(times, values):
        kept = []
        while len(kept) < times:
            kept.append(values[len(kept) % len(values)])
        return sum(value * value for value in kept)

    rows = [3, 5000, 7]
    assert_same(
        wgfuse.fuse(repeated).map(rows, START, device=team), in_cpython(repeated, rows, START)
    )


def squares(factor, count):
    return sum(factor * i * i for i in range(count))


def test_a_loop_over_sizes_compiles_once_for_each_magnitude(team, monkeypatch):
    compiled, compile_kernel = [], cache.compile_kernel
    monkeypatch.setattr(
        cache, "compile_kernel", lambda *given: compiled.append(1) or compile_kernel(*given)
    )
    function = wgfuse.fuse(squares)
    for count in [*range(8, 128, 7)] * 2:
        found = function.map([1, 2], count, device=team)
        assert found.tolist() == [squares(1, count), squares(2, count)]
    assert len(compiled) == 2


def test_a_program_does_without_workgroups_if_only_then_it_fits_any_gpu():
    function, threads = wgfuse.fuse(cooled, dtype="float32"), {}
    for rows in 10, 100_000:
        program = function.program(np.zeros(rows), np.ones(200), 1000)
        assert program.buffers["scratch"].words <= DEFAULT_BINDING_WORDS
        threads[rows] = program.stages["map"][0].threads // rows
    assert threads[10] > 1 and threads[100_000] == 1
