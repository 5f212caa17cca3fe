"""Draws from the distributions that need more than a formula. Each method is exact.

This is the subset of Python that the compiler takes. The tests of acceptance are arranged so that
nothing large cancels, which keeps them sound in float32 for means of many millions.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple


class Source(NamedTuple):
    unit: Callable[[], float]  # Uniform on [0, 1).
    decay: Callable[[], float]  # Standard exponential.
    gaussian: Callable[[], float]


_FEW = 10  # Below this mean, events are counted one by one.

# ln k! - ln(k^k e^-k), for k under 4.
_FACTORIAL_EXCESS = tuple(math.log(math.factorial(k) / k**k) + k for k in range(4))


def _log_poisson(count: int, excess: float, mean: float) -> float:
    """The logarithm of Poisson's probability of `count`, which is `excess` above the mean."""
    if count == 0:
        return -mean
    k = float(count)
    if count < len(_FACTORIAL_EXCESS):
        stirling = _FACTORIAL_EXCESS[count]
    else:
        series = (1 / 12 - (1 / 360 - 1 / (1260 * k * k)) / (k * k)) / k
        stirling = 0.5 * math.log(math.tau * k) + series
    return excess - k * math.log1p(excess / mean) - stirling


def _transformed_rejection(
    source: Source,
    mean: float,
    limit: float,
    hat: tuple[float, float, float, float, float],
    log_height: Callable[[int, float], float],
) -> int:
    """Hörmann's method for a count from 0 to `limit`: PTRS for Poisson, and BTRS for binomial."""
    a, b, shift, scale, sure = hat
    base = math.floor(mean)
    fraction = mean - base
    while True:
        u = source.unit() - 0.5 + 2.0**-25
        v = 1 - source.unit()
        edge = 0.5 - abs(u)
        reach = (2 * a / max(edge, 1e-9) + b) * u + fraction + shift
        if -base <= reach < limit + 1 - base:
            steps = math.floor(reach)
            if edge >= 0.07 and v <= sure:
                return base + steps
            if math.log(v * scale / (a / (edge * edge) + b)) <= log_height(
                base + steps, steps - fraction
            ):
                return base + steps


def poisson(source: Source, lam: float) -> int:
    if not lam >= 0:
        raise ValueError("lam < 0 or lam is NaN")
    if lam > 2e9:
        raise ValueError("lam value too large")
    mean = float(lam)
    if mean < _FEW:
        count, product, threshold = -1, 1.0, math.exp(-mean)
        while product >= threshold:
            count, product = count + 1, product * source.unit()
        return count
    b = 0.931 + 2.53 * math.sqrt(mean)
    hat = -0.059 + 0.02483 * b, b, 0.43, 1.1239 + 1.1328 / (b - 3.4), 0.9277 - 3.6224 / (b - 2)
    return _transformed_rejection(source, mean, 2.1e9, hat, lambda k, d: _log_poisson(k, d, mean))


def binomial(source: Source, n: int, p: float) -> int:
    if n < 0:
        raise ValueError("n < 0")
    if not 0 <= p <= 1:
        raise ValueError("p < 0, p > 1 or p is NaN")
    trials, rare = int(n), float(min(p, 1 - p))
    mean, count = trials * rare, 0
    if mean >= _FEW:
        count = _many_successes(source, trials, rare)
    elif mean > 0:  # The gaps between successes are geometric.
        rate, left = -math.log1p(-rare), trials
        while (gap := source.decay() / rate) < left:
            count, left = count + 1, left - int(gap) - 1
    return count if p <= 0.5 else trials - count


def _many_successes(source: Source, n: int, p: float) -> int:
    mean = n * p
    spread, mode = math.sqrt(mean * (1 - p)), math.floor(mean + p)

    def log_weight(k: int, excess: float) -> float:
        """Successes and failures are Poisson counts, given their sum."""
        return _log_poisson(k, excess, mean) + _log_poisson(n - k, -excess, n - mean)

    b, peak = 1.15 + 2.53 * spread, log_weight(mode, mode - mean)
    hat = -0.0873 + 0.0248 * b + 0.01 * p, b, 0.5, (2.83 + 5.1 / b) * spread, 0.92 - 4.2 / b
    return _transformed_rejection(source, mean, float(n), hat, lambda k, d: log_weight(k, d) - peak)


def geometric(source: Source, p: float) -> int:
    if not 0 < p <= 1:
        raise ValueError("p <= 0, p > 1 or p contains NaNs")
    wait = source.decay()
    return 1 + int(wait / -math.log1p(-p)) if p < 1 else 1


def negative_binomial(source: Source, n: float, p: float) -> int:
    if not n > 0:
        raise ValueError("n <= 0")
    if not 0 < p <= 1:
        raise ValueError("p <= 0, p > 1 or p contains NaNs")
    return poisson(source, gamma(source, n, (1 - p) / p))


def _gamma_parts(source: Source, shape: float) -> tuple[float, float]:
    """Marsaglia and Tsang's method. The draw is x exp(-y), which may be too small for a float."""
    d = (shape + 1 if shape < 1 else shape) - 1 / 3
    c = 1 / math.sqrt(9 * d)
    while True:
        x = source.gaussian()
        y = c * x
        # Written so that a NaN is accepted, and does not loop for ever.
        if not (
            y <= -1 or source.decay() < d * (y * (3 + y * (3 + y)) - 3 * math.log1p(y)) - x * x / 2
        ):
            return d * (1 + y) ** 3, source.decay() / shape if shape < 1 else 0.0


def gamma(source: Source, shape: float, scale: float) -> float:
    if shape < 0:
        raise ValueError("shape < 0")
    if scale < 0:
        raise ValueError("scale < 0")
    if shape == 0:
        return 0.0
    size, shrink = _gamma_parts(source, float(shape))
    return scale * size * math.exp(-shrink)


def beta(source: Source, a: float, b: float) -> float:
    if a <= 0 or b <= 0:
        raise ValueError("a <= 0 or b <= 0")
    x, shrink_x = _gamma_parts(source, float(a))
    y, shrink_y = _gamma_parts(source, float(b))
    least = min(shrink_x, shrink_y)
    x, y = x * math.exp(least - shrink_x), y * math.exp(least - shrink_y)
    return x / (x + y)


def chisquare(source: Source, df: float) -> float:
    if df <= 0:
        raise ValueError("df <= 0")
    return gamma(source, df / 2, 2.0)


def noncentral_chisquare(source: Source, df: float, nonc: float) -> float:
    if df <= 0 or nonc < 0:
        raise ValueError("df <= 0 or nonc < 0")
    return chisquare(source, df + 2.0 * poisson(source, nonc / 2))


def standard_t(source: Source, df: float) -> float:
    if df <= 0:
        raise ValueError("df <= 0")
    size, shrink = _gamma_parts(source, df / 2)
    return source.gaussian() * math.sqrt(df / (2 * size)) * math.exp(min(shrink / 2, 700.0))


def triangular(source: Source, left: float, mode: float, right: float) -> float:
    if left > mode or mode > right or left == right:
        raise ValueError("left <= mode <= right and left < right must hold")
    u, width = source.unit(), right - left
    if u * width <= mode - left:
        return left + math.sqrt(u * width * (mode - left))
    return right - math.sqrt((1 - u) * width * (right - mode))


def weibull(source: Source, a: float) -> float:
    if a < 0:
        raise ValueError("a < 0")
    return math.pow(source.decay(), 1 / a) if a != 0 else 0.0


def pareto(source: Source, a: float) -> float:
    if a <= 0:
        raise ValueError("a <= 0")
    return math.expm1(source.decay() / a)
