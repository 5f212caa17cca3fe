"""A loop that runs ahead of its exits and its checks must still stop where Python does."""

from random import Random

import pytest
from support.effort import rarely
from support.interpreted import SETTINGS, after_each_pass, assert_every_pass_keeps_the_meaning
from support.oracle import assert_same, in_cpython
from support.random_programs import function_from
from support.tuned import compiled_for, in_hardware_tuning

import wgfuse
from wgfuse.compiler.targets import gpu as gpu_target


def random_loop(random):
    def name():
        return random.choice("ab")

    leave = random.choice(["break", "return a, -b, i"])
    lines = [
        f"{name()} = (a * {random.randint(2, 9)} + b + i) & 255",
        f"if {name()} & 31 == {random.randint(0, 31)}: {leave}",
        f"if {name()} & 1: a, b = b, a",
        random.choice(["assert a != 77", "b ^= 3", "if a < 9 and b > 99: break"]),
    ]
    random.shuffle(lines)
    head = random.choice(["for i in range(limit):", "while (i := i + 1) < limit:"])
    body = ["a, b, i = row, 1, 0", head, *(f"    {line}" for line in lines), "return a, b, i"]
    source = "def loop(row, limit):\n" + "".join(f"    {line}\n" for line in body)
    return function_from(source, "loop")


def raises(function, *args):
    try:
        function(*args)
    except AssertionError:
        return True
    return False


@pytest.mark.parametrize(
    "seed", [seed if seed in (0, 1, 2, 29) else rarely(seed) for seed in range(40)]
)
def test_random_loops(seed, monkeypatch):
    random, changed, speculate = Random(seed), [], gpu_target.speculate_loops

    def speculate_loops(kernel):
        changed.append(speculate(kernel))
        return changed[-1]

    monkeypatch.setattr(gpu_target, "speculate_loops", speculate_loops)
    setting = SETTINGS["nvidia"]._replace(fuel=random.choice([9, 300]))
    limit = random.choice([-1, 5, 16, 45, 70])
    function = random_loop(random)
    raising = [row for row in range(9) if raises(function, row, limit)]
    fine = [row for row in range(9) if row not in raising]
    assert_every_pass_keeps_the_meaning(setting, function, fine, limit)
    assert any(changed)
    if raising:
        for run in after_each_pass(setting, function, raising, limit):
            exceptions = [site.exception for site in run.faults.values()]
            assert exceptions == [AssertionError] * len(run.rows), run.after


def test_a_pass_that_python_never_makes_cannot_raise():
    def countdown(n, stop):
        total = 0.0
        while n != stop:
            total += 720_720 / n
            n -= 1
        return total

    device, function = in_hardware_tuning(), wgfuse.fuse(countdown)
    assert compiled_for(device, function, [1], 0).kernel.variants[0].source.count("720720") > 4
    assert_same(function.map(range(40), 0, device=device), in_cpython(countdown, range(40), 0))
    with pytest.raises(ZeroDivisionError, match=r"row 1\)"):
        function.map(range(-1, 40), -1, device=device)


@pytest.mark.parametrize("bad", [3, 60])
def test_an_integer_that_outgrows_32_bits_comes_before_the_fault_that_it_would_cause(bad, device):
    """Cut to 32 bits, the product is zero after 16 passes."""

    def quotients(x, bad):
        total = 0
        for i in range(22):
            x, total = x * 4, total + i
            total += 1000 // x + 10 // (i - bad)
        return total

    function = wgfuse.fuse(quotients)
    if bad < 22:
        with pytest.raises(ZeroDivisionError):
            function.map([1, 3], bad, device=device)
    else:
        assert_same(function.map([1, 3], bad, device=device), in_cpython(quotients, [1, 3], bad))
