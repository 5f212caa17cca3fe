"""Rounding to decimal places. CPython rounds a float's exact value, and NumPy scales it first."""

from __future__ import annotations

from fractions import Fraction
from typing import Any

import numpy as np

from wgfuse.compiler.frontend.flow import control
from wgfuse.compiler.frontend.numbers import arithmetic, scalars
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import Number, classes_of, is_numpy
from wgfuse.compiler.library.math import exact
from wgfuse.compiler.library.math.ufuncs import as_number, deliver
from wgfuse.compiler.library.primitives import cast_like, each, expect, kind, number_from, strong
from wgfuse.compiler.library.registry import handles, stands_in
from wgfuse.core.philox import rounded
from wgfuse.core.precision import all_floats_are_single

_MOST_PLACES, _FEWEST_PLACES = 323, -308  # Beyond these, a float stays as it is, or becomes zero.
_EXACT_TENS = np.array([float(10**n) for n in range(23)])
with np.errstate(over="ignore"):  # NumPy multiplies by ten again and again, up to infinity.
    _NUMPYS_TENS = np.cumprod([1.0, *[10.0] * 309])


def _power_of_ten(n: int) -> tuple[float, float, int]:
    """A pair between 1/2 and 1, and the power of two by which to multiply it."""
    exponent = (10**n).bit_length()
    fraction = Fraction(10**n, 2**exponent)
    return float(fraction), float(fraction - Fraction(float(fraction))), exponent


_TENS = np.array([_power_of_ten(n) for n in range(_MOST_PLACES + 1)])


def _nearest_whole(high: Any, low: Any) -> Any:
    whole = np.rint(high)
    gap = high - whole
    return np.where((abs(gap) == 0.5) & (np.sign(low) == np.sign(gap)), high + gap, whole)


def _correctly_rounded(x: Any, places: Any) -> Any:
    """A number that has over 53 bits before the last place to be kept stays as it is."""
    if 0 <= places < len(_EXACT_TENS):
        high, low = exact.two_product(x, _EXACT_TENS[places])
        return np.where(abs(high) < 2.0**53, _nearest_whole(high, low) / _EXACT_TENS[places], x)
    if (places > _MOST_PLACES) | ~np.isfinite(x):
        return x
    if places < _FEWEST_PLACES:
        return 0.0 * x
    ten_high, ten_low, ten_exponent = _TENS[abs(places)]
    ten, shift = (ten_high, ten_low), np.int32(ten_exponent if places > 0 else -ten_exponent)
    fraction, exponent = exact.split_exponent(abs(x))
    high, low = (exact.times if places > 0 else exact.over)((fraction, 0.0), ten)
    high, low = exact.scaled(high, exponent + shift), exact.scaled(low, exponent + shift)
    if high >= 2.0**53:
        return x
    whole = _nearest_whole(high, low)
    whole += np.where((abs(low) == 0.5) & (whole % 2 == 1), 2 * low, 0.0)
    size = exact.scaled_pair((exact.over if places > 0 else exact.times)((whole, 0.0), ten), -shift)
    if np.isinf(size):
        raise OverflowError("rounded value too large to represent")
    return np.copysign(size, x)


def _in_float32(x: Any, places: Any) -> Any:
    """A power of ten may be out of float32's range where the answer is not."""
    scale = 10.0 ** abs(places)
    if places < 0:
        whole = np.rint(x / scale)
        return np.where(whole == 0, whole, whole * scale)
    scaled = rounded(x * scale)
    return np.where(np.isfinite(scaled), np.rint(scaled) / scale, x)


def _to_tens(n: int, places: int) -> int:
    """The nearest multiple of a power of ten, or the even one of two."""
    if places < -19:  # Half of that power is beyond every int64.
        return 0
    tenth = int(10 ** abs(places + 1))
    tenths, rest = divmod(n, tenth)
    whole, digit = divmod(tenths, 10)
    up = (digit > 5) | ((digit == 5) & ((rest > 0) | (whole % 2 == 1)))
    return (whole + up) * 10 * tenth


def _as_python(x: Any, places: Any) -> Any:
    if kind(x) != "f":
        return _to_tens(x, places) if places < 0 else x
    if places == 0:
        return np.rint(x)
    if all_floats_are_single():
        return _in_float32(x, places)
    return _correctly_rounded(np.float64(x), places)


def _as_numpy(x: Any, places: Any) -> Any:
    """It rounds integers by way of float64."""
    if kind(x) in ("i", "u") and places >= 0:
        return x
    if places == 0:
        return np.rint(x)
    if all_floats_are_single():
        return cast_like(strong(_as_python(x if kind(x) == "f" else int(x), places)), x)
    scale = float(_NUMPYS_TENS[min(abs(places), len(_NUMPYS_TENS) - 1)])
    result = np.rint(x / scale) * scale if places < 0 else np.rint(rounded(x * scale)) / scale
    return result if kind(x) == "b" else cast_like(result, x)


@handles(round)
def _round(cx: Context, number: object, ndigits: object = None) -> object:
    x: Any = as_number(cx, number)
    if ndigits is None:
        return cx.call(int, [cx.call(_as_python, [x, 0], {})], {})
    places, x = scalars.index(cx, ndigits, "The number of digits"), arithmetic.positive(cx, x)
    if scalars.known(x, places):
        try:
            with np.errstate(all="ignore"):
                return round(x, places)  # type: ignore[arg-type]
        except OverflowError as error:
            cx.fault(OverflowError, str(error))

    def by(function: object, numpy: bool) -> Any:
        return scalars.as_kind(number_from(cx, function, scalars.as_kind(x, numpy), places), numpy)

    numpy = is_numpy(x)
    if numpy is None:
        result: Any = control.branch(
            cx, Number(x.plain), lambda: by(_as_python, False), lambda: by(_as_numpy, True)
        )
    else:
        result = by(_as_numpy if numpy else _as_python, numpy)
    if isinstance(result, Number):  # What may be an integer still may be.
        return scalars.derived(cx, result.operand, classes_of(x), x, places)
    return result


@stands_in(np.round, np.around, method="round")
def _around(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    expect(kind(decimals) in ("i", "u"), "`decimals` must be an integer, not {}.", "", decimals)
    return deliver(each(lambda x: _as_numpy(x, int(decimals)), strong(a)), out)
