"""The quicker float64 division and square root that NVIDIA's driver gets."""

import itertools
import random

import numpy as np
import pytest
from support.hard_numbers import float_pairs
from support.interpreted import SETTINGS, assert_every_pass_keeps_the_meaning
from support.tuned import in_teams

from wgfuse import fuse
from wgfuse.compiler.targets import target_of


def near_ties(count):
    """Quotients and roots that lie as near as any can to halfway between two floats."""
    rng, unit = random.Random(0), 2**54
    for _ in range(count):
        divisor, miss = rng.randrange(2**52, 2**53) | 1, rng.choice([-3, -1, 1, 3])
        halfway = miss * pow(divisor, -1, unit) % unit
        yield (halfway * divisor - miss) // unit * 2.0 ** rng.randint(-60, 60), divisor
        miss, halfway = 1 + 8 * rng.randint(-count, count), 1
        for bit in range(3, 55):  # By Hensel's lifting, its square comes to end in `miss`.
            halfway += (halfway**2 - miss >> bit & 1) << bit - 1
        yield ((unit - halfway % 2**53) ** 2 - miss) // unit * 4.0 ** rng.randint(-80, 30), 3


EDGES = [0.0, 5e-324, 1.0, 1.7e308, np.inf, np.nan]
EDGES += [m * 2.0**e for e in (-481, -480, -1, 0, 479, 480) for m in (1, 2 - 2**-52)]
EDGES += [-each for each in EDGES]
PAIRS = [*near_ties(2_000), *itertools.product(EDGES, repeat=2)]
A, B = np.hstack([float_pairs(2_000), np.array(PAIRS, float).T])


# Only those in loops get quick forms. Each of these loops makes one pass.


def quotient(a, b, passes):
    for _ in range(passes):
        a = a / b
    return (a,)


def root(a, b, passes):
    for _ in range(passes):
        a = np.sqrt(a)
    return (a,)


def by_constants(a, b, passes):
    for _ in range(passes):
        a, b = a / -0.1, b / 1.9999999999999998
    return a, b


def in_one_stretch(a, b, passes):
    kept = np.zeros(40)
    for i in range(passes):
        kept[i] = np.sqrt(b)
        a, b = a / kept[0] / b, 1 / b
    return a, b, kept[0]


FUNCTIONS = pytest.mark.parametrize("function", [quotient, root, by_constants, in_one_stretch])


def distances(function, device):
    """From NumPy's results, in units in the last place."""
    with np.errstate(all="ignore"):
        expected = np.array([function(a, b, 1) for a, b in zip(A, B, strict=True)]).T
    found = np.array(fuse(function).map(A, B, 1, in_axes=(0, 0, None), device=device))
    np.testing.assert_array_equal(np.isnan(found), np.isnan(expected))
    return abs(found.view(np.int64) - expected.view(np.int64))[~np.isnan(expected)]


@FUNCTIONS
def test_every_bit_is_numpys(function):
    assert not distances(function, "gpu").any()


@FUNCTIONS
def test_any_adapter_can_check_all_but_the_last_bits(function):
    """Those need an `fma` that rounds once, and lavapipe's rounds twice."""
    device = in_teams(1)
    compiled = fuse(function)._call((A, B, 1), {}, (0, 0, None)).compile(target_of(device, 1))
    assert "_ordinary_f64(" in compiled.kernel.variants[0].source
    assert distances(function, device).max() <= 4


@FUNCTIONS
@pytest.mark.parametrize("b", [3.0, 0.0, 2.0**480])
def test_extreme_operands_get_the_plain_forms(function, b):
    """The interpreter gives nonsense for the quick ones."""
    setting, a = SETTINGS["nvidia"]._replace(dtype=None), np.array([0.0, -7.0, 2.0**-481, np.inf])
    with np.errstate(all="ignore"):
        assert_every_pass_keeps_the_meaning(setting, function, a, np.float64(b), 2)


@pytest.mark.numeric
def test_a_constant_divisor_does_not_become_a_factor(device):
    """NVIDIA's driver would also drop the step that mends the product."""
    x = np.arange(1, 1000, dtype=np.float32)
    thirds, wholes = fuse(lambda x: (x / 3, 41 * x / 41), dtype="float32").map(x, device=device)
    np.testing.assert_array_equal(thirds, x / 3)
    np.testing.assert_array_equal(wholes, x)
