"""Generators, `itertools` and the built-ins that take functions."""

import functools
import itertools
import operator

import numpy as np

import wgfuse
from support.programs.cases import FLOATS, INTS, SERIES, case


def _decay(level, rate):
    while True:
        yield level
        level *= rate


def _two_kinds(n):
    yield 1
    for i in range(n):
        yield 0.5 * i
        if i == 5:
            return


@case(INTS)
def generator_functions(n):
    total = 0.0
    for i, level in enumerate(_decay(100.0, 0.5), 1):
        if level < n + 5:
            break
        if i % 2:
            continue
        total += level
    first = next((x for x in _two_kinds(n) if x > 1), -1)
    return total, sum(_two_kinds(n)), first, sum(itertools.islice(_decay(1.0, 0.5), 1, n + 6, 2))


def _mean(values):
    values = list(values)
    return sum(values) / len(values)


@case(FLOATS, SERIES)
def iterators_with_names(x, series):
    squares = (value * x for value in series)
    pairs = zip(series, map(abs, series - x), strict=False)
    kept = filter(lambda value: value > x, series)
    x += 1
    return _mean(squares), sum(a * b for a, b in pairs), len(list(kept))


@case(FLOATS, SERIES)
def tools(x, series):
    totals = list(itertools.accumulate(series))
    peaks = list(itertools.accumulate(series, max, initial=x))
    steps = [b - a for a, b in itertools.pairwise(series)]
    grid = sum(i * j * x for i, j in itertools.product(range(3), series[:20]))
    pairs = sum(a * b for a, b in itertools.combinations(series[:6], 2))
    folded = functools.reduce(lambda s, v: (s[0] + v, s[1] * 0.5 + x), series, (0, 1.0))
    scale = functools.partial(operator.mul, x)
    chained = sum(map(scale, itertools.chain(series, [1, 2], itertools.repeat(x, 3))))
    cycled = [a * b for a, b in zip(series, itertools.cycle([1, -1]), strict=0)]
    early = sum(itertools.takewhile(lambda v: v < 2.5, series))
    top = max(zip(series, range(40), strict=True), key=operator.itemgetter(0))
    return totals[-1], peaks, np.array(steps), grid, pairs, folded, chained, sum(cycled), early, top


@case(range(5), wgfuse.Random(3))
def a_generator_draws_no_more_than_is_asked_of_it(n, rng):
    before = [a * b for a, b in zip(range(n), (rng.random() for _ in range(9)), strict=False)]
    after = [a * b for a, b in zip((rng.random() for _ in range(9)), range(n), strict=False)]
    return sum(before), sum(after), rng.random()
