"""`scipy.stats`: the normal distribution, and the densities that likelihoods are mostly made of.

As in SciPy, a parameter out of range gives NaN.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from wgfuse.compiler.dtypes import FLOAT64
from wgfuse.compiler.frontend import arithmetic, arrays, scalars
from wgfuse.compiler.frontend.context import Context
from wgfuse.compiler.frontend.values import Scalar
from wgfuse.compiler.library.elementary import log1p
from wgfuse.compiler.library.primitives import horner, number_from
from wgfuse.compiler.library.registry import LIBRARY, handles
from wgfuse.compiler.library.special import LOG_ROOT_TAU, STIRLING, lgamma, log_ndtr, ndtr, ndtri
from wgfuse.core.philox import rounded


def _valid(holds: Any, value: Any) -> Any:
    return np.where(holds, value, math.nan)


def _standard(x: Any, loc: Any, scale: Any) -> Any:
    return _valid(scale > 0, (x - loc) / scale)


def _normal_logpdf(x: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    return -0.5 * _standard(x, loc, scale) ** 2 - LOG_ROOT_TAU - np.log(scale)


def _stirling_error(n: Any) -> Any:
    """ln n! - ln(n^n e^-n). With it, the large terms of a likelihood cancel before they round."""
    if n < 8:
        return lgamma(n + 1) + n - np.where(n == 0, 0.0, n * np.log(n))
    return LOG_ROOT_TAU + 0.5 * np.log(n) + horner(1 / (n * n), STIRLING) / n


def _poisson(k: Any, mean: Any) -> Any:
    """ln(mean^k e^-mean / k!), for k ≥ 0."""
    gap = rounded(k - mean)
    ratio = np.where(abs(gap) < 0.5 * mean, log1p(gap / mean), np.log(k) - np.log(mean))
    return np.where(k == 0, -mean, gap - k * ratio - _stirling_error(k))


def _binomial(hits: Any, misses: Any, p: Any) -> Any:
    """Hits and misses are Poisson counts, given their sum."""
    n = hits + misses
    return _poisson(hits, n * p) + _poisson(misses, n * (1 - p)) + _stirling_error(n)


def _at_count(k: Any, valid: Any, value: Any) -> Any:
    """A mass lies only on the whole numbers from 0 up."""
    return _valid(valid & ~np.isnan(k), np.where((k >= 0) & (k == np.floor(k)), value, -math.inf))


def _poisson_logpmf(k: Any, mu: Any) -> Any:
    return _at_count(k, mu >= 0, _poisson(k, mu))


def _binom_logpmf(k: Any, n: Any, p: Any) -> Any:
    valid = (n >= 0) & (n == np.floor(n)) & (p >= 0) & (p <= 1)
    return _at_count(k, valid, np.where(k > n, -math.inf, _binomial(k, n - k, p)))


def _nbinom_logpmf(k: Any, n: Any, p: Any) -> Any:
    return _at_count(k, (n > 0) & (p > 0) & (p <= 1), _binomial(n, k, p) + np.log(n / (n + k)))


def _t_logpdf(x: Any, df: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    square, half = _standard(x, loc, scale) ** 2, 0.5 * df
    # ln(Γ(half + 1/2) / (Γ(half) √half)), which tends to zero.
    peak = _stirling_error(half + 0.5) - _stirling_error(half) + (half - 0.5) * log1p(1 / df) - 0.5
    shape = np.where(df == math.inf, -0.5 * square, peak - (half + 0.5) * log1p(square / df))
    return _valid(df > 0, shape - LOG_ROOT_TAU - np.log(scale))


# By distribution and method. The parameters have SciPy's names and defaults.
_FORMULAS: dict[tuple[str, str], Callable[..., Any]] = {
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
_EXPONENTIALS = {"pdf": "logpdf", "pmf": "logpmf"}


def _register(module: Any) -> None:
    def define(base: type, method: str) -> None:
        # All distributions share these methods, so the receiver tells them apart.
        @handles(getattr(base, method))
        def handler(cx: Context, law: Any, /, *args: object, **kwargs: object) -> object:
            title = f"`scipy.stats.{law.name}.{method}`"
            formula = _FORMULAS.get((law.name, _EXPONENTIALS.get(method, method)))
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
                return arithmetic.floating(cx, "exp", value) if method in _EXPONENTIALS else value

            return arrays.elementwise(cx, element, *given.args)

    for method in "pdf", "logpdf", "cdf", "logcdf", "sf", "logsf", "ppf", "isf":
        define(module.rv_continuous, method)
    for method in "pmf", "logpmf":
        define(module.rv_discrete, method)


LIBRARY.optional["scipy.stats"] = _register
