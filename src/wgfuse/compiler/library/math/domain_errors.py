"""Where the functions of `math` raise. NumPy's give NaN or infinity there."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wgfuse.compiler.frontend.numbers import powers, scalars
from wgfuse.compiler.frontend.operations.operators import Function
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import Scalar

_DOMAIN, _RANGE = "math domain error", "math range error"


def _above(limit: float) -> Callable[[Any], Any]:
    return lambda x: (x > limit) & (x < math.inf)


def _further_than(limit: float) -> Callable[[Any], Any]:
    return lambda x: (abs(x) > limit) & (abs(x) < math.inf)


def _is_pole(x: Any) -> Any:
    return (x <= 0) & (x == np.floor(x))


def _has_no_remainder(x: Any, y: Any) -> Any:
    return (np.isinf(x) & ~np.isnan(y)) | ((y == 0) & ~np.isnan(x))


# The arguments for which each raises `ValueError`.
_OUTSIDE_DOMAIN: dict[object, Callable[..., Any]] = {
    math.sqrt: lambda x: x < 0,
    **dict.fromkeys([math.log, math.log2, math.log10], lambda x: x <= 0),
    math.log1p: lambda x: x <= -1,
    **dict.fromkeys([math.sin, math.cos, math.tan], lambda x: np.isinf(x)),
    **dict.fromkeys([math.asin, math.acos], lambda x: abs(x) > 1),
    math.acosh: lambda x: x < 1,
    math.atanh: lambda x: abs(x) >= 1,
    math.gamma: _is_pole,
    math.lgamma: lambda x: _is_pole(x) & np.isfinite(x),
    math.fmod: _has_no_remainder,
    math.remainder: _has_no_remainder,
}

# Those for which it raises `OverflowError`. By the argument, that can be told in float32 too.
_OUT_OF_RANGE: dict[object, Callable[..., Any]] = {
    **dict.fromkeys([math.exp, math.expm1], _above(709.782712893384)),
    math.exp2: _above(math.nextafter(1024, 0)),
    **dict.fromkeys([math.sinh, math.cosh], _further_than(710.4758600739439)),
    math.gamma: _above(171.6243769563027),
}
_MAY_OVERFLOW = {math.pow, math.ldexp, math.gamma, math.lgamma}  # For these, the result tells.


def checked(cx: Context, original: Any, function: Function, numbers: Sequence[Scalar]) -> Scalar:
    """`function` of Python's own numbers, which raises where `original` does."""
    if scalars.known(*numbers):
        try:
            result: Scalar = original(*numbers)
        except (ValueError, OverflowError) as error:
            cx.fault(type(error), str(error))
        except TypeError:
            return function(cx, *numbers)  # It is refused there.
        return result

    def forbid(failed: Any, exception: type[Exception], text: str) -> None:
        scalars.require(cx, scalars.negate(cx, scalars.truth(cx, failed)), exception, text)

    def test(predicate: object) -> object:
        floats = [scalars.as_kind(scalars.to_float(cx, x), True) for x in numbers]
        return cx.call(predicate, floats, {})

    if original in _OUTSIDE_DOMAIN:
        forbid(test(_OUTSIDE_DOMAIN[original]), ValueError, _DOMAIN)
    if original in _OUT_OF_RANGE:
        forbid(test(_OUT_OF_RANGE[original]), OverflowError, _RANGE)
    if original is math.pow:
        forbid(powers.divides_by_zero(cx, *numbers), ValueError, _DOMAIN)
        forbid(powers.is_complex(cx, *numbers), ValueError, _DOMAIN)
    result = function(cx, *numbers)
    if original in _MAY_OVERFLOW:
        forbid(powers.overflowed(cx, result, *numbers), OverflowError, _RANGE)
    return result
