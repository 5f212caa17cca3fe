"""Turns random words into draws. Each method is exact, but for rounding.

This is the subset of Python that the compiler takes. The tests of acceptance are arranged so that
nothing large cancels, which keeps them sound for means up to 2e9 in float32, and for any int64 in
float64. Conditions are joined with `&` and `|`, and counts are floats until the end, as each branch
costs a compiler time. Where a result may be infinite the functions are NumPy's, as `math`'s raise.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from wgfuse.core.philox import rounded

# 32 random bits and, for a float64, 32 more to follow them.
Word = tuple[np.uint32, np.uint32 | None]

_FEW = 10  # Below this mean, a count is drawn by inversion.
_LARGEST_MEAN = 9.223372006484771e18  # As in NumPy, ten standard deviations short of 2**63.
_LARGEST_SINGLE_MEAN = 2e9
_HALF_LOG_TAU = 0.5 * math.log(math.tau)
# What Stirling's formula lacks of ln Γ(z), from z = 1 to where its series is good enough.
_STIRLING_ERRORS = np.array(
    [math.lgamma(z) - (z - 0.5) * math.log(z) + z - _HALF_LOG_TAU for z in range(1, 17)]
)


class Source(NamedTuple):
    block: Callable[[], tuple[Word, ...]]  # Gives four fresh words.
    single: bool  # Whether the draws are those of float32.


def _sqrt(x: float) -> float:
    """NumPy's, as `math`'s would cost a kernel a check that can never fail."""
    return float(np.sqrt(x))


def _exp(x: float) -> float:
    return float(np.exp(x))


def cosine(angle: float) -> float:
    """`math`'s, to the last bit, but a kernel does not check that the angle is finite."""
    return math.cos(angle)


def unwritten(shape: Any, dtype: type) -> Any:
    """`np.empty`, which a kernel does not clear. The caller must write every element."""
    return np.empty(shape, dtype)


def unit(word: Word) -> float:
    """Uniform on [0, 1), in steps of 2**-24 or 2**-53."""
    leading, rest = word
    coarse = int(leading >> 8) * 2.0**-24
    return coarse if rest is None else coarse + int(rest >> 3) * 2.0**-53


def _fine(word: Word) -> float:
    """Uniform on (0, 1], with all its bits near zero."""
    leading, rest = word
    if rest is None:
        return float(np.float32(leading | 1)) * 2.0**-32
    return float(leading) * 2.0**-32 + float(rest | 1) * 2.0**-64


def _centred(word: Word) -> float:
    """Uniform on (-1/2, 1/2)."""
    return unit(word) - (0.5 - (2.0**-25 if word[1] is None else 2.0**-54))


def decay(word: Word) -> float:
    """Standard exponential. The tail reaches 22 or 44, which is 6.7 or 9.4 sigma for a normal."""
    return abs(float(np.log(_fine(word))))  # NumPy's needs no check of its domain.


def gaussian(first: Word, second: Word) -> float:
    """Box and Muller's transform."""
    return _sqrt(2 * decay(first)) * cosine(math.tau * unit(second))


def _log1p(source: Source, x: float) -> float:
    """In float32 it is always Kahan's form, as its last bit decides which draws a seed gives."""
    if not source.single:
        return float(np.log1p(x))
    u = rounded(1 + np.float64(x))
    return float(np.where(u == 1, x, np.log(u) * (x / np.where(u == 1, 1.0, rounded(u - 1)))))


# Counts


def _inverted(source: Source, log_none: float, top: float, slope: float) -> float:
    """The count for which ln P(0) = `log_none`, and P(k + 1) / P(k) = (top - slope k) / (k + 1)."""
    some, none = -float(np.expm1(log_none)), _exp(log_none)
    while True:
        v, count, term, beyond = _fine(source.block()[0]), 0.0, none, some
        while (v < beyond) & (term > (1e-12 if source.single else 1e-18) * some):
            term *= (top - slope * count) / (count + 1)
            count, beyond = count + 1, beyond - term
        if v >= beyond:  # Or else it fell in what rounding left over.
            return count


def _stirling_error(z: float, single: bool) -> Any:
    if single:
        return (210 + 53 / (z * z)) / (2520 * z + 720 / z)  # From its continued fraction.
    w, last = 1 / (z * z), len(_STIRLING_ERRORS)
    series = (1 / 12 - w * (1 / 360 - w * (1 / 1260 - w * (1 / 1680 - w / 1188)))) / z
    return _STIRLING_ERRORS[int(max(z, 1.0)) - 1] if z <= last else series


def _log_poisson(source: Source, count: float, excess: float, mean: float) -> float:
    """ln(√(2π mean) P(count)) by Stirling's formula, where `count` is `excess` above the mean."""
    correction = _stirling_error(count + 1, source.single)
    return float(excess + 1 - (count + 0.5) * _log1p(source, (excess + 1) / mean) - correction)


def _rejected(
    source: Source,
    mean: float,
    limit: float,
    hat: tuple[float, float, float, float, float],
    log_height: Callable[[float, float], float],
) -> tuple[Any, Any]:
    """Hörmann's transformed rejection: PTRS for Poisson, and BTRS for binomial.

    The count, from 0 to `limit`, comes in two parts, as their sum may be too long for a float32.
    """
    a, b, shift, scale, sure = hat
    base = np.floor(mean)
    fraction = rounded(mean - base)
    while True:
        words = source.block()
        u, v = _centred(words[0]), _fine(words[1])
        edge = 0.5 - abs(u)
        steps = np.floor((2 * a / edge + b) * u + (fraction + shift))
        accepted = (edge >= 0.07) & (v <= sure)
        if (not accepted) & (-base <= steps) & (steps <= limit - base):
            height = np.log(v * scale / (a / (edge * edge) + b))
            accepted = height <= log_height(base + steps, steps - fraction)
        if accepted:
            return base, steps


def poisson(source: Source, lam: float) -> int:
    mean = float(lam)
    if not (mean >= 0) & (mean <= (_LARGEST_SINGLE_MEAN if source.single else _LARGEST_MEAN)):
        raise ValueError("lam < 0, lam is NaN, or lam is above 9.2e18, or above 2e9 in float32")
    if mean < _FEW:
        base, steps = _inverted(source, -mean, mean, 0.0), 0.0
    else:
        root = _sqrt(mean)
        b = 0.931 + 2.53 * root
        scale = (1.1239 + 1.1328 / (b - 3.4)) * root * math.sqrt(math.tau)
        hat = -0.059 + 0.02483 * b, b, 0.43, scale, 0.9277 - 3.6224 / (b - 2)
        most = 2.1e9 if source.single else 2.0**63 - 1024
        base, steps = _rejected(
            source, mean, most, hat, lambda k, d: _log_poisson(source, k, d, mean)
        )
    return int(base) + int(steps)


def binomial(source: Source, n: int, p: float) -> int:
    if not (n >= 0) & (p >= 0) & (p <= 1):
        raise ValueError("n < 0, p < 0, p > 1 or p is NaN")
    whole = int(n)
    trials, rare = float(whole), float(np.fmin(float(p), 1 - float(p)))
    if source.single and trials * rare > _LARGEST_SINGLE_MEAN:
        raise ValueError("in float32, n * min(p, 1 - p) must not be above 2e9")
    if trials * rare < _FEW:
        odds = rare / (1 - rare)
        base, steps = _inverted(source, trials * _log1p(source, -rare), trials * odds, odds), 0.0
    else:
        base, steps = _many_successes(source, trials, rare)
    count = int(base) + int(steps)
    return int(np.where(p <= 0.5, count, whole - count))


def _many_successes(source: Source, n: float, p: float) -> tuple[Any, Any]:
    mean = n * p
    spread, mode = _sqrt(mean * (1 - p)), np.floor(mean + p)

    def log_weight(k: float, excess: float) -> float:
        """Successes and failures are Poisson counts, given their sum."""
        return _log_poisson(source, k, excess, mean) + _log_poisson(
            source, n - k, -excess, n - mean
        )

    def log_height(k: float, excess: float) -> float:
        return log_weight(k, excess) - log_weight(mode, mode - mean)

    b = 1.15 + 2.53 * spread
    hat = -0.0873 + 0.0248 * b + 0.01 * p, b, 0.5, (2.83 + 5.1 / b) * spread, 0.92 - 4.2 / b
    return _rejected(source, mean, n, hat, log_height)


def geometric(source: Source, p: float) -> int:
    if not (p > 0) & (p <= 1):
        raise ValueError("p <= 0, p > 1 or p contains NaNs")
    wait = decay(source.block()[0])
    return 1 + int(wait / -_log1p(source, -float(p))) if p < 1 else 1


def negative_binomial(source: Source, n: float, p: float) -> int:
    if not (n > 0) & (p > 0) & (p <= 1):
        raise ValueError("n <= 0, p <= 0, p > 1 or p contains NaNs")
    return poisson(source, gamma(source, n, (1 - float(p)) / float(p)))


# The gamma family


def _gamma_parts(source: Source, shape: float) -> tuple[float, float]:
    """Marsaglia and Tsang's method. The draw is x exp(-y), which may be too small for a float."""
    boosted = float(shape < 1)
    d = shape + boosted - 1 / 3
    c = 1 / _sqrt(9 * d)
    while True:
        words = source.block()
        x = gaussian(words[0], words[1])
        y = c * x
        if y <= -1:
            continue
        cost = d * (y * (3 + y * (3 + y)) - 3 * _log1p(source, y)) - 0.5 * x * x
        if not decay(words[2]) < cost:  # So a NaN is accepted, and does not loop for ever.
            divisor = float(np.fmax(shape, 1e-30 if source.single else 1e-300))
            return d * (1 + y) ** 3, boosted * decay(words[3]) / divisor


def gamma(source: Source, shape: float, scale: float) -> float:
    if (shape < 0) | (scale < 0):
        raise ValueError("shape < 0 or scale < 0")
    size, shrink = _gamma_parts(source, float(shape))
    return float(scale) * size * _exp(-shrink) * float(shape != 0)


def beta(source: Source, a: float, b: float) -> float:
    if (a <= 0) | (b <= 0):
        raise ValueError("a <= 0 or b <= 0")
    x, shrink_x = _gamma_parts(source, float(a))
    y, shrink_y = _gamma_parts(source, float(b))
    least = min(shrink_x, shrink_y)
    x, y = x * _exp(least - shrink_x), y * _exp(least - shrink_y)
    return x / (x + y)


def chisquare(source: Source, df: float) -> float:
    if df <= 0:
        raise ValueError("df <= 0")
    return gamma(source, float(df) / 2, 2.0)


def noncentral_chisquare(source: Source, df: float, nonc: float) -> float:
    if (df <= 0) | (nonc < 0):
        raise ValueError("df <= 0 or nonc < 0")
    return chisquare(source, float(df) + 2.0 * poisson(source, float(nonc) / 2))


def standard_t(source: Source, df: float) -> float:
    if df <= 0:
        raise ValueError("df <= 0")
    size, shrink = _gamma_parts(source, float(df) / 2)
    stretch = _sqrt(float(df) / (2 * size)) * _exp(shrink / 2)
    return stretch * gaussian(*source.block()[:2])


# By a formula


def triangular(source: Source, left: float, mode: float, right: float) -> float:
    left, mode, right = float(left), float(mode), float(right)
    if (left > mode) | (mode > right) | (left == right):
        raise ValueError("left <= mode <= right and left < right must hold")
    u, width = unit(source.block()[0]), right - left
    if u * width <= mode - left:
        return left + _sqrt(u * width * (mode - left))
    return right - _sqrt((1 - u) * width * (right - mode))


def weibull(source: Source, a: float) -> float:
    if a < 0:
        raise ValueError("a < 0")
    return float(np.power(decay(source.block()[0]), 1 / float(a))) if a != 0 else 0.0


def pareto(source: Source, a: float) -> float:
    if a <= 0:
        raise ValueError("a <= 0")
    return float(np.expm1(decay(source.block()[0]) / float(a)))
