"""Seeded pairs of 64-bit operands, rich in the cases that arithmetic gets wrong."""

import itertools

import numpy as np


def _patterns(rng, count):
    """Random 64-bit words, some with long runs of ones and zeros, which make ties and carries."""

    def run():
        return np.uint64(2**64 - 1) >> rng.integers(0, 64, count, np.uint64)

    noise = rng.integers(0, 2**64, count, np.uint64)
    kinds = [noise, noise & run(), noise & ~run(), noise | run(), run() ^ run() ^ run(), ~run()]
    return np.choose(rng.integers(0, len(kinds), count), kinds)


def _nudged(rng, words):
    return words + rng.integers(-2, 3, len(words)).view(np.uint64)


def _floats(rng, count, exponents):
    signs = rng.integers(0, 2, count, np.uint64) << np.uint64(63)
    fields = np.clip(exponents, 0, 2047).astype(np.uint64) << np.uint64(52)
    return (signs | fields | (_patterns(rng, count) & np.uint64(2**52 - 1))).view(np.float64)


def _joined(edges, groups, dtype):
    every = np.array(list(itertools.product(edges, repeat=2)), dtype).T
    a, b = (np.concatenate(side) for side in zip(every, *groups, strict=True))
    return a, b


@np.errstate(all="ignore")
def float_pairs(count, seed=0):
    """Every pair of some special values, and then `count` pairs of each of a dozen kinds."""
    rng = np.random.default_rng(seed)

    def around(centre, spread):
        return _floats(rng, count, centre + rng.integers(-spread, spread + 1, count))

    def near(x):
        return _nudged(rng, x.view(np.uint64)).view(np.float64)

    edges = [0.0, 5e-324, 1e-323, 2.0**-1022, 2.0**-1022 - 5e-324, 2.0**-1042, 2.0**-150, 0.1]
    edges += [0.5 - 2.0**-54, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 2.0**31, 2.0**52 - 0.5, 2.0**52 + 1]
    edges += [2.0**63, 2.0**128 - 2.0**103, 2.0**1023, np.finfo(float).max, np.inf, np.nan]
    anywhere = rng.integers(0, 2048, count)
    x, y, wide = around(1023, 30), around(1023, 30), around(anywhere, 0)
    whole = np.rint(around(1050, 27))
    groups = [
        (wide, around(1023, 1024)),
        (x, y),
        (around(1050, 40), around(1023, 3)),
        (wide, around(anywhere, 60)),
        (wide, -near(wide)),  # These nearly cancel.
        (around(0, 3), around(0, 55)),
        (around(2046, 2), around(2046, 55)),
        (around(20, 40), around(1023, 60)),  # Their products and quotients are about to underflow.
        (around(2040, 8), around(1023, 10)),
        (around(np.where(anywhere % 2, 885, 1150), 15), x),  # These are at the ends of float32.
        (near(x * y), y),
        (near(whole * y), y),
        (near(x * x + x * np.spacing(x) * (anywhere % 2)), x),  # Their roots are nearly ties.
    ]
    return _joined(edges + [-each for each in edges], groups, np.float64)


def integer_pairs(count, seed=0):
    """The same for uint64. View them as int64 for signed ones."""
    rng = np.random.default_rng(seed)

    def any_size():
        return _patterns(rng, count) >> rng.integers(0, 64, count, np.uint64)

    def any_sign(words):
        return np.where(rng.integers(0, 2, count), words, -words)

    edges = [0, 1, 2, 3, 2**31 - 1, 2**31, 2**32 - 1, 2**32, 2**32 + 1, 2**53 + 1, 2**63 - 1, 2**63]
    divisors = np.maximum(any_size(), np.uint64(1))
    groups = [
        (_patterns(rng, count), _patterns(rng, count)),
        (_patterns(rng, count), any_size()),
        (any_sign(any_size()), any_sign(any_size())),
        (_nudged(rng, _patterns(rng, count) // divisors * divisors), divisors),
        # Their products are about to overflow.
        (any_sign(_nudged(rng, np.uint64(2**63) // divisors)), any_sign(divisors)),
    ]
    return _joined(edges + [-each % 2**64 for each in edges], groups, np.uint64)
