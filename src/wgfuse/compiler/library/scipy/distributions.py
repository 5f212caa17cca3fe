"""`scipy.stats`: the normal distribution, and the densities that likelihoods are mostly made of.

The masses follow Loader's saddle-point method, in which the large terms cancel before they round.
As in SciPy, a parameter out of range gives NaN.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from wgfuse.compiler.dtypes import FLOAT64
from wgfuse.compiler.frontend.numbers import arithmetic, scalars
from wgfuse.compiler.frontend.operations import coercion
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import Scalar
from wgfuse.compiler.intrinsics import is_single
from wgfuse.compiler.library.libm.extended import ordered_sum, product_error
from wgfuse.compiler.library.math.elementary import fitted, log1p
from wgfuse.compiler.library.math.error_functions import (
    LOG_ROOT_TAU,
    log_ndtr,
    ndtr,
    ndtri,
    normal_density,
)
from wgfuse.compiler.library.math.gamma_functions import count_remainder, stirling_remainder
from wgfuse.compiler.library.primitives import number_from
from wgfuse.compiler.library.registry import LIBRARY, handles
from wgfuse.core.philox import rounded

# The minimax polynomials in v² for (2 atanh(v) - 2v) / v³, where |v| ≤ 1/2.
_DEVIANCE_32 = (
    0.3356328, 0.11586387, 0.23284742, 0.28491023, 0.4000254,
    0.66666645,
)  # fmt: skip
_DEVIANCE_64 = (
    0.45232412031922936, -0.3400098151368915, 0.309211678178764,
    0.007966780057845282, 0.1135488691241767, 0.10230692537716513,
    0.11798349273231087, 0.13330645490876086, 0.15384763270816137,
    0.18181812781587608, 0.22222222345137227, 0.2857142856986242,
    0.40000000000009117, 0.6666666666666665,
)  # fmt: skip


def _valid(holds: Any, value: Any) -> Any:
    return np.where(holds, value, math.nan)


def _standard(x: Any, loc: Any, scale: Any) -> Any:
    return _valid(scale > 0, (x - loc) / scale)


def _normal_logpdf(x: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    return -0.5 * _standard(x, loc, scale) ** 2 - LOG_ROOT_TAU - np.log(scale)


def _normal_pdf(x: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    return normal_density(_standard(x, loc, scale)) / scale


def _deviance(k: Any, mean: Any, gap: Any) -> Any:
    """k ln(k / mean) - gap, for k > 0, where gap = k - mean."""
    v = gap / (k + mean)
    if abs(v) < 0.5:
        # The logarithm is 2 atanh(v), and the first term of its series cancels most of the gap.
        return v * (gap + k * v * v * fitted(v * v, _DEVIANCE_32, _DEVIANCE_64))
    # Where the quotient is out of range, a power of two is taken from each side.
    ratio, bits = k / mean, 75 if is_single(k) else 550
    shift = np.where(ratio == math.inf, bits, np.where(ratio == 0, -bits, 0))
    scale = np.where(ratio == math.inf, 2.0**bits, np.where(ratio == 0, 2.0**-bits, 1.0))
    return k * (np.log(rounded(k / scale) / rounded(mean * scale)) + shift * math.log(4)) - gap


def _poisson(k: Any, mean: Any) -> Any:
    """ln(meanᵏ exp(-mean) / k!), for a whole k ≥ 0."""
    peak = -LOG_ROOT_TAU - 0.5 * np.log(k) - count_remainder(k)
    return np.where(k == 0, -mean, peak - _deviance(k, mean, rounded(k - mean)))


def _surplus(hits: Any, misses: Any, p: Any) -> Any:
    """How far the hits exceed their mean, which in float64 is not rounded first."""
    if is_single(p):
        return rounded(hits - (hits + misses) * p)
    n, lost = ordered_sum(np.maximum(hits, misses), np.minimum(hits, misses))
    mean = rounded(n * p)
    return rounded(rounded(hits - mean) - (product_error(n, p, mean) + lost * p))


def _binomial(hits: Any, misses: Any, p: Any, remainder_of_hits: Any) -> Any:
    """The logarithm of the chance of so many hits and misses, in any order. `misses` is whole."""
    remainders = count_remainder(hits + misses) - remainder_of_hits - count_remainder(misses)
    # With the rarer outcome as the hit, the rounding of 1 - p is harmless.
    swap = p > 0.5
    hits, misses = np.where(swap, misses, hits), np.where(swap, hits, misses)
    n, p = hits + misses, rounded(np.where(swap, 1 - p, p))
    if (hits == 0) | (misses == 0):
        return np.where(n == 0, 0.0, n * np.where(hits == 0, log1p(-p), np.log(p)))
    gap = _surplus(hits, misses, p)
    peak = 0.5 * np.log(1 / hits + 1 / misses) - LOG_ROOT_TAU + remainders
    return peak - _deviance(hits, n * p, gap) - _deviance(misses, n * (1 - p), -gap)


def _at_count(k: Any, valid: Any, value: Any) -> Any:
    """A mass lies only on the whole numbers from 0 up."""
    return _valid(valid & ~np.isnan(k), np.where((k >= 0) & (k == np.floor(k)), value, -math.inf))


def _poisson_logpmf(k: Any, mu: Any) -> Any:
    return _at_count(k, mu >= 0, _poisson(k, mu))


def _binom_logpmf(k: Any, n: Any, p: Any) -> Any:
    valid = (n >= 0) & (n == np.floor(n)) & (p >= 0) & (p <= 1)
    value = _binomial(k, n - k, p, count_remainder(k))
    return _at_count(k, valid, np.where(k > n, -math.inf, value))


def _nbinom_logpmf(k: Any, n: Any, p: Any) -> Any:
    value = _binomial(n, k, p, stirling_remainder(n)) + np.log(n / (n + k))
    return _at_count(k, (n > 0) & (p > 0) & (p <= 1), value)


def _t_logpdf(x: Any, df: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    square, half = _standard(x, loc, scale) ** 2, 0.5 * df
    # ln(Γ(half + 1/2) / (Γ(half) √half)), which tends to zero.
    peak = stirling_remainder(half + 0.5) - stirling_remainder(half) + (half * log1p(1 / df) - 0.5)
    shape = np.where(df == math.inf, -0.5 * square, peak - (half + 0.5) * log1p(square / df))
    return _valid(df > 0, shape - LOG_ROOT_TAU - np.log(scale))


# By distribution and method. The parameters have SciPy's names and defaults.
_FORMULAS: dict[tuple[str, str], Callable[..., Any]] = {
    ("norm", "pdf"): _normal_pdf,
    ("norm", "logpdf"): _normal_logpdf,
    ("norm", "cdf"): lambda x, loc=0.0, scale=1.0: ndtr(_standard(x, loc, scale)),
    ("norm", "logcdf"): lambda x, loc=0.0, scale=1.0: log_ndtr(_standard(x, loc, scale)),
    ("norm", "sf"): lambda x, loc=0.0, scale=1.0: ndtr(-_standard(x, loc, scale)),
    ("norm", "logsf"): lambda x, loc=0.0, scale=1.0: log_ndtr(-_standard(x, loc, scale)),
    ("norm", "ppf"): lambda q, loc=0.0, scale=1.0: _valid(scale > 0, loc + scale * ndtri(q)),
    ("norm", "isf"): lambda q, loc=0.0, scale=1.0: _valid(scale > 0, loc - scale * ndtri(q)),
    ("t", "logpdf"): _t_logpdf,
    ("poisson", "logpmf"): _poisson_logpmf,
    ("binom", "logpmf"): _binom_logpmf,
    ("nbinom", "logpmf"): _nbinom_logpmf,
}
# A density with no formula of its own is the exponential of its logarithm.
_EXPONENTIALS = {"pdf": "logpdf", "pmf": "logpmf"}


def _register(module: Any) -> None:
    def define(base: type, method: str) -> None:
        # All distributions share these methods, so the receiver tells them apart.
        @handles(getattr(base, method))
        def handler(cx: Context, law: Any, /, *args: object, **kwargs: object) -> object:
            title = f"`scipy.stats.{law.name}.{method}`"
            direct = (law.name, method) in _FORMULAS
            formula = _FORMULAS.get((law.name, method if direct else _EXPONENTIALS.get(method, "")))
            if formula is None or type(law) is not type(getattr(module, law.name)):
                cx.refuse(
                    f"{title} is not supported in a kernel.",
                    "Write the formula out with `math` or `scipy.special`.",
                )
            try:
                given = inspect.signature(formula).bind(*args, **kwargs)
            except TypeError as error:
                cx.refuse(f"This call of {title} is wrong, or not supported: {error}.")
            given.apply_defaults()

            def element(cx: Context, *numbers: Scalar) -> Scalar:
                value = number_from(cx, formula, *(scalars.cast(cx, x, FLOAT64) for x in numbers))
                return value if direct else arithmetic.floating(cx, "exp", value)

            return coercion.elementwise(cx, element, *given.args)

    for method in "pdf", "logpdf", "cdf", "logcdf", "sf", "logsf", "ppf", "isf":
        define(module.rv_continuous, method)
    for method in "pmf", "logpmf":
        define(module.rv_discrete, method)


LIBRARY.optional["scipy.stats"] = _register
