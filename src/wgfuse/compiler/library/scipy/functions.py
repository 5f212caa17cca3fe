"""SciPy's most used functions. Each module is registered once the user has imported it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from wgfuse.compiler.library.math import elementary, error_functions, gamma_functions
from wgfuse.compiler.library.math.ufuncs import computes
from wgfuse.compiler.library.numpy import linalg, scans
from wgfuse.compiler.library.numpy.reductions import reduce, total
from wgfuse.compiler.library.primitives import as_array, each, expect, flag, kind
from wgfuse.compiler.library.registry import LIBRARY, stands_in
from wgfuse.core.philox import rounded

# scipy.special


def _expit(x: Any) -> Any:
    small = np.exp(-abs(x))
    return np.where(x < 0, small, 1.0) / (1 + small)


def _log_expit(x: Any) -> Any:
    return np.where(x < 0, x, -0.0) - elementary.log1p(np.exp(-abs(x)))


def _logit(p: Any) -> Any:
    rest = rounded(1 - p)
    middle = elementary.log1p(rounded(2 * p - 1) / rest)
    return np.where((p > 0.25) & (p < 0.75), middle, np.log(p / rest))


def _gammaln(x: Any) -> Any:
    return np.where(np.isinf(x), x, gamma_functions.lgamma(x))


def _xlogy(x: Any, y: Any) -> Any:
    return np.where((x == 0) & ~np.isnan(y), 0.0, x * np.log(y))


def _factorial(n: Any, exact: Any = False) -> Any:
    if flag(exact, "exact"):
        return math.factorial(n) if n >= 0 else 0
    return each(lambda n: np.where(n < 0, 0.0, gamma_functions.gamma(n + 1.0)), n)


def _ways(n: Any, k: Any) -> Any:
    if (k < 0) | (k > n):
        return 0.0
    result = 1.0
    for i in range(np.minimum(k, n - k)):
        result = np.rint(result * ((n - i) / (i + 1)))
    return result


def _comb(N: Any, k: Any, *, exact: Any = False) -> Any:
    whole = kind(N) != "f" and kind(k) != "f"
    expect(whole, "`comb` takes integers in a kernel.", "Use `gammaln`.")
    return (math.comb(N, k) if 0 <= k <= N else 0) if flag(exact, "exact") else each(_ways, N, k)


def _logsumexp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    def whole(part: Any) -> Any:
        top = np.max(part, initial=-math.inf)
        # The largest terms are counted apart, so that small ones are not lost against 1.
        rest = total(lambda x: np.where(x == top, 0.0, np.exp(x - top)), part)
        return top + elementary.log1p(rest + (total(lambda x: x == top, part) - 1))

    return reduce(whole, np.atleast_1d(_floats(a)), axis, keepdims)


def _floats(a: Any) -> Any:
    return as_array(a) if kind(a) == "f" else np.array(a, float)


def _softmax(x: Any, axis: Any = None) -> Any:
    weights = np.exp(np.subtract(x, np.max(x, axis, keepdims=True)))
    return weights / np.sum(weights, axis, keepdims=True)


def _log_softmax(x: Any, axis: Any = None) -> Any:
    shifted = np.subtract(x, np.max(x, axis, keepdims=True))
    return shifted - _logsumexp(shifted, axis, keepdims=True)


_UFUNCS: dict[str, Callable[..., Any]] = {
    "erf": error_functions.erf,
    "erfc": error_functions.erfc,
    "expit": _expit,
    "expm1": elementary.expm1,
    "gamma": gamma_functions.gamma,
    "gammaln": _gammaln,
    "log1p": elementary.log1p,
    "log_expit": _log_expit,
    "log_ndtr": error_functions.log_ndtr,
    "logit": _logit,
    "ndtr": error_functions.ndtr,
    "ndtri": error_functions.ndtri,
    "xlogy": _xlogy,
}


def _register_special(module: Any) -> None:
    for name, function in _UFUNCS.items():
        computes(getattr(module, name))(function)
    stands_in(module.factorial)(_factorial)
    stands_in(module.comb)(_comb)
    stands_in(module.logsumexp)(_logsumexp)
    stands_in(module.softmax)(_softmax)
    stands_in(module.log_softmax)(_log_softmax)


# scipy.linalg, scipy.integrate and scipy.signal


def _finite(check_finite: Any, *values: Any) -> None:
    for value in values:
        if check_finite and not np.all(np.isfinite(value)):
            raise ValueError("array must not contain infs or NaNs")


def _inv(a: Any, *, check_finite: Any = True) -> Any:
    _finite(check_finite, a)
    return linalg.inv(a)


def _solve(a: Any, b: Any, *, check_finite: Any = True) -> Any:
    _finite(check_finite, a, b)
    return linalg.solve(a, b)


def _det(a: Any, *, check_finite: Any = True) -> Any:
    _finite(check_finite, a)
    return linalg.det(a)


def _cholesky(a: Any, lower: Any = False, *, check_finite: Any = True) -> Any:
    _finite(check_finite, a)
    return linalg.cholesky(a, upper=not lower)


def _norm(
    a: Any, ord: Any = None, axis: Any = None, keepdims: Any = False, check_finite: Any = True
) -> Any:
    _finite(check_finite, a)
    if np.ndim(a) == 1 and axis is None and not flag(keepdims, "keepdims") and ord in (None, 2):
        return elementary.length(_floats(a))  # Unlike NumPy's, this norm does not overflow.
    return linalg.norm(a, ord, axis, keepdims)


def _register_linalg(module: Any) -> None:
    for function in _inv, _solve, _det, _cholesky, _norm:
        stands_in(getattr(module, function.__name__[1:]))(function)


def _register_integrate(module: Any) -> None:
    stands_in(module.trapezoid)(scans.trapezoid)


def _register_signal(module: Any) -> None:
    stands_in(module.lfilter)(scans.linear_filter)


LIBRARY.optional.update(
    {
        "scipy.special": _register_special,
        "scipy.linalg": _register_linalg,
        "scipy.integrate": _register_integrate,
        "scipy.signal": _register_signal,
    }
)
