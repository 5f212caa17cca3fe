"""However a kernel arranges its blocks and its counters, it makes CPython's draws."""

import math
import random

import mpmath
import numpy as np
import pytest
from support.effort import rarely
from support.interpreted import (
    IN_WORKGROUPS,
    SETTINGS,
    Call,
    assert_every_pass_keeps_the_meaning,
    watching,
)
from support.oracle import assert_same, in_cpython
from support.random_programs import function_from
from support.tuned import in_hardware_tuning, on_one_thread

import wgfuse
from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.interpreter import operations
from wgfuse.compiler.library.libm.routines import box_muller
from wgfuse.compiler.passes.gpu import acceptance
from wgfuse.compiler.passes.teams import regions
from wgfuse.core.philox import philox

RNG = wgfuse.Random(7)
DATA = np.arange(90) ** 2

# Each gives an integer, whatever the rounding of elementary functions.
DRAWS = [
    "int(64 * {0}.random())",
    "int(64 * {0}.random())",
    "{0}.integers(100)",
    "int({0}.triangular(0, 1, 1) < 0.75)",
    "int({0}.integers(9, size=3).sum())",
    "int((({0}.random(35) < 0.5) & ({0}.random(35) < 0.5)).sum())",
]


def _statements(chance, depth, streams, looping):
    def draw():
        return chance.choice(DRAWS[: chance.choice([3, 3, 6])]).format(chance.choice(streams))

    def inside(head, loop=True, more=()):
        body = _statements(chance, depth - 1, [*streams, *more, *more], loop)
        return [head, *(f"    {line}" for line in body)]

    lines = []
    for _ in range(chance.randint(1, 3)):
        count = chance.choice(["3", "4", "n", "n + 1", "row % 4", "row - 2"])
        nested = ["for", "for", "while", "if", "spawn"] * (depth > 0)
        match chance.choice(["draw", "draw", "count", "leave", *nested]):
            case "draw":
                lines.append(f"a = (a * 7 + k + {draw()}) % 1009")
            case "count":
                lines.append(f"k {chance.choice('++-')}= {chance.choice([count, '1', 'a % 2'])}")
            case "leave" if looping:
                lines.append(f"if {draw()} % 5 == 1: {chance.choice(['break', 'continue'])}")
            case "for":
                lines += inside(f"for _ in range({count}):")
            case "while":
                lines += inside(f"while {chance.choice(streams)}.random() < 0.6:")
            case "if":
                lines += inside(f"if {chance.choice(['a', draw()])} % 2:", looping)
                lines += inside("else:", looping) if chance.random() < 0.6 else []
            case "spawn":
                source = chance.choice(["kept", f"{chance.choice(streams)}.spawn(max({count}, 0))"])
                lines += inside(f"for child{depth} in {source}:", more=[f"child{depth}"])
    return lines or ["pass"]


def random_draws(chance):
    streams = ["rng"] * 5 + ["kept[row % 2]"] * (chance.random() < 0.3)
    lines = ["a, k, kept = row, 0, rng.spawn(2)"]
    lines += _statements(chance, 2, streams, False) + _statements(chance, 2, streams, False)
    lines.append("return a, k, rng.integers(1000)")
    source = "def draws(row, rng, n):\n" + "".join(f"    {line}\n" for line in lines)
    return function_from(source, "draws"), source


@pytest.mark.parametrize("seed", [*range(5), *map(rarely, range(5, 20))])
def test_random_programs_after_every_pass(seed):
    function, source = random_draws(random.Random(seed))
    setting = list(SETTINGS.values())[seed % len(SETTINGS)]
    assert_every_pass_keeps_the_meaning(
        setting, function, range(5), RNG, 5, note=f":\n{source}", rtol=0, atol=0
    )


@pytest.mark.parametrize("seed", [20, *map(rarely, range(21, 24))])
def test_random_programs_on_each_runner(seed, device):
    function, source = random_draws(random.Random(seed))
    actual = wgfuse.fuse(function).map(range(20), RNG, 5, device=device)
    assert_same(actual, in_cpython(function, range(20), RNG, 5), rtol=0, atol=0, where=source)


def paths(row, rng, count, steps):
    total = 0.0
    for _ in range(count):
        x = 0.0
        for _ in range(steps):
            x += rng.normal(0, 1 + row)
        total += max(x, 0.0)
    return total


def arrays_in_time(row, rng, count, steps):
    total = 0.0
    for _ in range(steps):
        total += rng.random() + rng.normal(size=count).sum() + rng.random((count, 3)).max()
        total += rng.integers(7, size=count).sum() + rng.choice(DATA, count).mean()
    return total


def either_way(row, rng, count, steps):
    total = 0.0
    for _ in range(count):
        if rng.random() < 0.5:
            total += rng.normal()
        else:
            total -= rng.exponential() + rng.random()
    return total


def spawned(row, rng, count, steps):
    total = 0.0
    for child in rng.spawn(count):
        total += child.poisson(steps)
    return total


class Seen(Exception):
    pass


@pytest.mark.parametrize("setting", ["nvidia", "software"])
@pytest.mark.parametrize("function", [paths, arrays_in_time, either_way, spawned])
def test_no_pass_needs_the_last_ones_position(function, setting, monkeypatch):
    def look(target, passes, fast_math):
        loops = [each for each in ir.walk(passes.kernel.body) if isinstance(each, ir.For)]
        for loop in loops:
            first = {}
            for access in ir.accesses(loop.body):
                first.setdefault(access.memory, access)
            carried = [m for m in ir.written(loop.body) if isinstance(first[m], ir.Load)]
            assert not [each for each in carried if each.name in ("_position", "_skipped")]
        raise Seen(len(loops))

    monkeypatch.setattr(type(SETTINGS[setting].target), "_specialise", look)
    with pytest.raises(Seen, match=r"[1-9]"):
        Call(SETTINGS[setting], function, range(2), (RNG, 50, 7)).compile()


def dealt_out(row, rng, count, steps):
    total = int(rng.triangular(0, 1, 1) < 0.5)
    for _ in range(steps):
        total += rng.integers(9) + int(rng.random() < 0.5) + rng.integers(9, size=count).sum()
        total += (rng.random((count, 3)) < 0.5).sum() + int(rng.triangular(0, 1, 1) < 0.5)
    return total


@pytest.mark.parametrize("setting", IN_WORKGROUPS)
def test_a_teams_lanes_make_the_serial_draws(setting):
    assert Call(IN_WORKGROUPS[setting], dealt_out, range(2), (RNG, 45, 3)).compile().lanes > 1
    assert_every_pass_keeps_the_meaning(IN_WORKGROUPS[setting], dealt_out, range(2), RNG, 45, 3)


def lattice(row, rng, rows, columns):
    spins = np.where(rng.random((rows, columns)) < 0.5, 1.0, -1.0)
    for _ in range(row + 1):
        field = np.roll(spins, 1, 0) + np.roll(spins, -1, 1) + np.roll(spins, 2, 1)
        spins = np.where(rng.random(spins.shape) < np.exp(-spins * field / 2), -spins, spins)
    return spins


@pytest.mark.parametrize("setting", IN_WORKGROUPS)
@pytest.mark.parametrize("shape", [(5, 12), rarely((8, 8)), rarely((6, 7)), rarely((6, 6))])
def test_lanes_that_draw_for_a_grid_find_their_neighbours(shape, setting):
    assert_every_pass_keeps_the_meaning(IN_WORKGROUPS[setting], lattice, [1], RNG, *shape)


def growth(rate, rng, steps):
    size, total = 1.0, 0.0
    for _ in range(steps):
        size *= math.exp(rate * (rng.random() > 0.99) + rng.random() - 0.5)
        total += size
    return total


def test_a_scan_draws_once_and_still_raises(monkeypatch):
    setting, blocks, last = IN_WORKGROUPS["workgroup"], [], []
    thresholds = setting.thresholds | {regions: {"FEW_SCANNED": 3, "DRAWN_IN_TURN": 2}}
    setting = setting._replace(thresholds=thresholds, dtype="float32")
    assert_every_pass_keeps_the_meaning(setting, growth, [0.5], RNG, 70)
    call = Call(setting, growth, [1e3], (RNG, 256))
    with watching(setting, lambda kernel, _: last.append(kernel)):
        assert call.compile().lanes > 1
    monkeypatch.setattr(operations, "philox", lambda *it: blocks.append(it) or philox(*it))
    assert call.run(last[-1], "the last pass").faults[0].exception is OverflowError
    assert len(blocks) == len(set(blocks))


def metropolis(row, rng, top, bottom, offset):
    """Each chance lies `offset` from its draw, unless `top` or `bottom` is extreme."""
    u = rng.random()
    x = np.log(u + offset) * top
    return (
        u < np.exp(x / bottom),
        np.exp(x * 0.999999) <= u,
        u < min(1.0, np.exp(x * 1.000001)),
        np.log(rng.random()) < x,
    )


def test_an_acceptance_is_screened_only_where_that_is_safe(monkeypatch):
    scales = 1, -1, 0, 1e-45, 1e-300, 3e17, 1e40, math.inf, math.nan
    offsets = 1e-13, -1e-9, 1e-6, -1.4e-5, 1.7e-5, -2e-5, 0.3
    cases = [(a, b, 1e-9) for a in scales for b in scales]
    cases += [(a, a, offset) for a in (1, 1e-15, 3e17) for offset in offsets] * 8
    args = range(len(cases)), RNG, *np.transpose(cases)
    verdicts, apply = [], acceptance._Screen.apply
    monkeypatch.setattr(
        acceptance._Screen, "apply", lambda *it: verdicts.append(apply(*it)) or verdicts[-1]
    )
    axes = 0, None, 0, 0, 0
    actual = wgfuse.fuse(metropolis).map(*args, in_axes=axes, device=in_hardware_tuning())
    with np.errstate(all="ignore"):
        expected = [metropolis(i, RNG.stream(i), *case) for i, case in enumerate(np.array(cases))]
    assert sum(verdicts) == 4
    np.testing.assert_array_equal(np.transpose(actual), expected)


def test_a_normal_draw_has_a_routine_of_its_own():
    compiled = on_one_thread(lambda row, rng: rng.normal() + rng.exponential(), range(2), RNG)
    source = compiled.kernel.variants[0].source
    assert "wg_box_muller_f64" in source and "wg_log_positive_f64" in source
    assert "wg_log_f64" not in source


def test_that_routine_is_right_to_five_ulps():
    chance = np.random.default_rng(0)
    sizes = [1.0, 1 - 2.0**-53, 2.0**-64, *chance.random(200), *2 ** chance.uniform(-64, 0, 100)]
    angles = [1.0, *np.arange(5) * math.pi / 2, *chance.uniform(0, math.tau, len(sizes) - 6)]
    with mpmath.workdps(40):
        for x, angle in np.transpose([sizes, angles]):
            truth = mpmath.sqrt(-2 * mpmath.log(x)) * mpmath.cos(angle)
            assert abs(box_muller(x, angle) - truth) <= 5 * math.ulp(truth)


def out_of_step(row, rng, count, steps):
    """Where its blocks begin depends on the row."""
    total = sum(rng.random() for _ in range(row))
    for _ in range(count * steps):
        total += rng.normal()
    return total


def two_stretches(row, rng, count, steps):
    return rng.random() + (rng.random(count * steps) * rng.random(count * steps)).sum()


@pytest.mark.parametrize("setting", ["nvidia", "cpu"])
@pytest.mark.parametrize("function", [paths, out_of_step, two_stretches])
def test_a_block_serves_four_words(function, setting, monkeypatch):
    counters, last = [], []
    monkeypatch.setattr(operations, "philox", lambda *words: counters.append(words) or (1, 2, 3, 4))
    call = Call(SETTINGS[setting]._replace(dtype="float32"), function, [3], (RNG, 15, 22))
    with watching(SETTINGS[setting], lambda kernel, _: last.append(kernel)):
        call.compile()
    call.run(last[-1], "the last pass")
    assert 660 // 4 <= len(counters) <= 660 // 4 + 5


def counting(row, start, step, count):
    k, total = start, 0
    for _ in range(count):
        k += 1000
        total += k % 7
        for _ in range(row):
            start -= step
    return k, total, start


@pytest.mark.parametrize(
    "args", [(2**31 - 3001, 5, 3), (2**31 - 3000, 5, 3), (0, 2**29, 3), (5, 1, -4), (2**40, 1, 2)]
)
def test_counters_are_exact_past_32_bits(args, device):
    actual = wgfuse.fuse(counting).map(range(4), *args, device=device)
    assert_same(actual, in_cpython(counting, range(4), *args), rtol=0, atol=0)


def test_a_counter_still_overflows_64_bits(device):
    with pytest.raises(OverflowError, match="row 2"):
        wgfuse.fuse(counting).map(range(4), 0, 2**61, 3, device=device)
