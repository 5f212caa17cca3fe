"""Complex numbers and arrays of them, as a real and an imaginary part.

The parts say whose number it is. If they are Python's floats, it raises where CPython's `complex`
does. If they are NumPy's, it gives infinity or NaN there.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from wgfuse.compiler import dtypes
from wgfuse.compiler.frontend.memory import arrays
from wgfuse.compiler.frontend.numbers import scalars
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import Array, Number, Scalar, is_scalar, is_widened
from wgfuse.compiler.intrinsics import Surrogate
from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.library.primitives import is_known, kind, primitive
from wgfuse.compiler.library.registry import LIBRARY
from wgfuse.core.errors import Unsupported
from wgfuse.core.precision import all_floats_are_single

_LONGEST_PRODUCT = 16  # The highest constant power whose multiplications are written out.
_HIGHEST_WHOLE_POWER = 100  # Up to here, CPython and NumPy multiply. Beyond, they use angles.
_KEEPS_REALS = sys.version_info >= (3, 14)


@dataclass(frozen=True)
class Complex(Surrogate):
    """Both parts are floats, or arrays of them with one shape."""

    title = "complex number"
    original = "complex"
    hint = "Work on `.real` and `.imag`."

    real: Any
    imag: Any

    # A real operand gets an imaginary part of zero, in NumPy and before CPython 3.14. That decides
    # the sign of a zero in the result, and with that the side of a branch cut.

    def __add__(self, other: Any) -> Complex:
        z = as_complex(other)
        imag = self.imag if _stays_real(self, other) else self.imag + z.imag
        return Complex(self.real + z.real, imag)

    __radd__ = __add__

    def __sub__(self, other: Any) -> Complex:
        z = as_complex(other)
        return Complex(self.real - z.real, self.imag - z.imag)

    def __rsub__(self, other: Any) -> Complex:
        if _stays_real(self, other):
            return Complex(other - self.real, -self.imag)
        return as_complex(other) - self

    def __neg__(self) -> Complex:
        return Complex(-self.real, -self.imag)

    def __pos__(self) -> Complex:
        return Complex(+self.real, +self.imag)

    def __mul__(self, other: Any) -> Complex:
        if _stays_real(self, other):
            return Complex(self.real * other, self.imag * other)
        return product_of(np.multiply if is_array(self) else operator.mul, self, other)

    __rmul__ = __mul__

    def __matmul__(self, other: Any) -> Complex:
        return product_of(np.matmul, self, other)

    def __rmatmul__(self, other: Any) -> Complex:
        return product_of(np.matmul, other, self)

    def __truediv__(self, other: Any) -> Any:
        z = as_complex(other)
        if _are_pythons(self, z) and z == 0:
            raise ZeroDivisionError("complex division by zero")
        if _stays_real(self, other):
            return Complex(self.real / other, self.imag / other)
        return quotient(self, other)

    def __rtruediv__(self, other: Any) -> Any:
        return as_complex(other) / self

    def __pow__(self, exponent: Any) -> Any:
        w = as_complex(exponent)
        if not _are_pythons(self, w):
            return power(self, exponent)
        if (w.imag != 0 or w.real < 0) and self == 0:
            raise ZeroDivisionError("0.0 to a negative or complex power")
        result = _power(self, exponent, operator.truediv)
        if has_overflowed(result):
            if is_known(exponent) and exponent % 1 == 0:  # CPython's product starts from 1 + 0j.
                result = product_of(operator.mul, 1.0, result)
            if has_overflowed(result):
                raise OverflowError("complex exponentiation")
        return result

    def __rpow__(self, base: Any) -> Any:
        return as_complex(base) ** self

    def __eq__(self, other: Any) -> Any:
        if other is None or (isinstance(other, list | tuple) and not is_array(self)):
            return False
        return (self.real == as_complex(other).real) & (self.imag == as_complex(other).imag)

    def __ne__(self, other: Any) -> Any:
        return (self == other) ^ True

    def __abs__(self) -> Any:
        size = np.hypot(self.real, self.imag)
        if _are_pythons(self) and has_overflowed(size) and is_finite(self):
            raise OverflowError("absolute value too large")
        return _typed(size, self.real, self.imag)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __len__(self) -> int:
        return len(self.real)

    def __iter__(self) -> Iterator[Complex]:
        return (Complex(self.real[i], self.imag[i]) for i in range(len(self.real)))

    def __getitem__(self, key: Any) -> Complex:
        return Complex(self.real[key], self.imag[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        given = as_complex(value)
        real, imag = np.copy(given.real), np.copy(given.imag)  # They may be views of this.
        self.real[key], self.imag[key] = real, imag

    def __copy__(self) -> Complex:
        return Complex(np.copy(self.real), np.copy(self.imag))

    copy = __copy__

    def overwrite(self, result: Complex) -> Complex:
        if not is_array(self):
            return result
        self[...] = result
        return self

    def conjugate(self) -> Complex:
        return Complex(+self.real, -self.imag)

    conj = conjugate

    def sum(self, axis: Any = None) -> Complex:
        return Complex(np.sum(self.real, axis), np.sum(self.imag, axis))

    def mean(self, axis: Any = None) -> Complex:
        return Complex(np.mean(self.real, axis), np.mean(self.imag, axis))

    def reshape(self, *shape: Any) -> Complex:
        return Complex(self.real.reshape(*shape), self.imag.reshape(*shape))

    @property
    def T(self) -> Complex:
        return Complex(self.real.T, self.imag.T)

    @property
    def shape(self) -> Any:
        return np.shape(self.real)

    @property
    def ndim(self) -> int:
        return np.ndim(self.real)

    @property
    def size(self) -> int:
        return np.size(self.real)


def is_array(z: Complex) -> bool:
    return np.ndim(z.real) > 0


@primitive
def _typed(cx: Context, value: Scalar | Array, *models: Scalar | Array) -> Scalar | Array:
    """`value`, as the class of float that arithmetic on the models would give."""
    classes = dtypes.as_floats(scalars.promoted(*models))  # type: ignore[arg-type]
    dtype = dtypes.dtype_of(classes)
    if isinstance(value, Array):
        return value if value.storage.type is dtype else arrays.copy(cx, value, dtype)
    if not isinstance(value, Number) and (numpy := dtypes.numpys(classes)) is not None:
        return scalars.as_kind(scalars.cast(cx, value, dtype), numpy)
    result = scalars.derived(cx, scalars.operand(cx, value, dtype), classes, *models)  # type: ignore[arg-type]
    result.specialisations = (
        value.specialisations if isinstance(value, Number) else result.specialisations
    )
    return result


def typed(z: Complex, *sources: Complex) -> Complex:
    """`z`, in the class that an operation on the sources gives."""
    models = [each.real for each in sources] + [each.imag for each in sources]
    return Complex(_typed(z.real, *models), _typed(z.imag, *models))


@primitive
def _are_pythons(cx: Context, *numbers: Any) -> bool | Number:
    parts = [part for z in numbers for part in z.fields]
    flag = scalars.plain_flag(cx, *parts) if all(map(is_scalar, parts)) else ir.FALSE
    return flag == ir.TRUE if isinstance(flag, ir.Const) else Number(flag)


def _stays_real(z: Complex, other: Any) -> Any:
    if not _KEEPS_REALS or isinstance(other, Complex | list | tuple):
        return False
    return _are_pythons(z, as_complex(other))


_is_widened = primitive(lambda cx, part: is_widened(part))


def check_not_negative_real(z: Complex) -> None:
    """Raises for a negative number that may be real, whose root or log in NumPy would be NaN."""
    if _is_widened(z.imag) and np.any((z.imag == 0) & (z.real < 0)):
        raise Unsupported(
            "this negative number is real on some paths and complex on others, and NumPy treats "
            "them differently here. Make it complex on every path, with `complex(...)`"
        )


def is_finite(z: Complex) -> Any:
    return np.isfinite(z.real) & np.isfinite(z.imag)


def has_overflowed(value: Any) -> Any:
    """Whether CPython would have overflowed. An infinity in float32 says nothing of that."""
    z = as_complex(value)
    return not all_floats_are_single() and bool(np.isinf(z.real) | np.isinf(z.imag))


def as_complex(value: Any) -> Complex:
    if isinstance(value, Complex):
        return value
    if isinstance(value, list | tuple):
        real = np.array([as_complex(item).real for item in value])
        return Complex(real, np.array([as_complex(item).imag for item in value]))
    real = value * 1.0
    return Complex(real, _typed(np.zeros(np.shape(real)) if np.ndim(real) else 0.0, real))


def as_numpys(value: Any) -> Complex:
    z = as_complex(value)
    return z if is_array(z) else typed(z, Complex(np.positive(z.real), np.positive(z.imag)))


def product_of(times: Callable[[Any, Any], Any], a: Any, b: Any) -> Complex:
    z, w = as_complex(a), as_complex(b)
    real = times(z.real, w.real) - times(z.imag, w.imag)
    return Complex(real, times(z.real, w.imag) + times(z.imag, w.real))


def _together(one: Any, other: Any) -> tuple[Complex, Complex]:
    """Both in the class of a result, so that no step of a formula is rounded more than that."""
    z, w = as_complex(one), as_complex(other)
    return typed(z, z, w), typed(w, z, w)


def quotient(dividend: Any, divisor: Any) -> Complex:
    """Divides by Smith's method, which has no square that could overflow. It never raises."""
    w, z = _together(dividend, divisor)
    a, b = w.real, w.imag
    if not isinstance(divisor, Complex | list | tuple):
        zero, size = np.copysign(0.0, z.real), z.real + 0.0
        return typed(Complex((a + b * zero) / size, (b - a * zero) / size), w, z)
    steep = abs(z.real) < abs(z.imag)
    large, small = np.where(steep, z.imag, z.real), np.where(steep, z.real, z.imag)
    zero, ratio = z == 0, small / large
    size = np.where(zero, 0.0, large + small * ratio)
    real = np.where(zero, a, np.where(steep, a * ratio + b, a + b * ratio))
    imag = np.where(zero, b, np.where(steep, b * ratio - a, b - a * ratio))
    return typed(Complex(real / size, imag / size), w, z)


def power(base: Any, exponent: Any) -> Complex:
    """A complex power that, like NumPy's, never raises."""
    z = as_complex(base)
    real = not isinstance(exponent, Complex | list | tuple) and kind(exponent) == "f"
    if real and not (is_known(exponent) and exponent % 1 == 0):
        check_not_negative_real(z)
    return _power(z, exponent, quotient)


def _power(base: Complex, exponent: Any, divide: Callable[[Any, Any], Any]) -> Complex:
    z, w = _together(base, exponent)
    if is_known(exponent) and abs(exponent) <= _LONGEST_PRODUCT and exponent % 1 == 0:
        product = _written_out(z, abs(int(exponent)))
        return typed(divide(1.0, product) if exponent < 0 else product, z, w)
    if np.any(np.isinf(w.real) | np.isinf(w.imag)):
        raise Unsupported("a kernel cannot raise a complex number to an infinite power")
    whole = (w.imag == 0) & (w.real % 1 == 0) & (abs(w.real) <= _HIGHEST_WHOLE_POWER)
    if is_array(w):
        product = _by_squaring(z, np.where(whole, abs(w.real), 0.0))
        product = where(w.real < 0, quotient(1.0, product), product)
        return typed(where(whole, product, _by_angle(z, w)), z, w)
    if not whole:
        return typed(_by_angle(z, w), z, w)
    product = typed(_by_squaring(z, abs(w.real)), z, w)
    return typed(divide(1.0, product), z, w) if w.real < 0 else product


def _written_out(z: Complex, n: int) -> Complex:
    if n < 2:
        return +z if n else as_complex(np.ones(z.shape) if is_array(z) else 1.0)
    half = _written_out(z, n // 2)
    return half * half * z if n % 2 else half * half


def _by_squaring(z: Complex, n: Any) -> Complex:
    result, square = where(n % 2 == 1, z, 1.0), z
    for bit in 2, 4, 8, 16, 32, 64:
        square = square * square
        result = where(n // bit % 2 == 1, result * square, result)
    return result


def _by_angle(z: Complex, w: Complex) -> Complex:
    size, angle = np.hypot(z.real, z.imag), np.arctan2(z.imag, z.real)
    length = np.power(size, w.real) / np.where(w.imag == 0, 1.0, np.exp(angle * w.imag))
    phase = angle * w.real + np.where(w.imag == 0, 0.0, w.imag * np.log(size))
    general = Complex(length * np.cos(phase), length * np.sin(phase))
    return where(size == 0, where(w.real > 0, 0.0, Complex(np.nan, np.nan)), general)


def where(condition: Any, yes: Any, no: Any) -> Complex:
    z, w = as_complex(yes), as_complex(no)
    return Complex(np.where(condition, z.real, w.real), np.where(condition, z.imag, w.imag))


def _surrogate(value: Any) -> Complex | None:
    array = type(value) is np.ndarray and value.dtype.kind == "c"
    if array or isinstance(value, complex | np.complexfloating):
        return Complex(value.real, value.imag)
    return None


LIBRARY.surrogates.append(_surrogate)
