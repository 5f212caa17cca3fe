"""Complex numbers and arrays of them, as a real and an imaginary part."""

from __future__ import annotations

import cmath
import contextlib
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wgfuse.compiler.frontend import calls, hints
from wgfuse.compiler.frontend.context import Context
from wgfuse.compiler.intrinsics import Surrogate
from wgfuse.compiler.library.primitives import expect, is_known, kind
from wgfuse.compiler.library.registry import LIBRARY, array_property, stands_in

_DTYPES = (complex, np.complex64, np.complex128)
_MORE_DATA = "initial", "prepend", "append"
_LONGEST_PRODUCT = 16  # The highest power that becomes multiplications.


@dataclass(frozen=True)
class Complex(Surrogate):
    """Both parts are floats, or arrays of them with one shape."""

    title = "complex number"
    original = "complex"
    hint = "Work on `.real` and `.imag`."

    real: Any
    imag: Any

    # A real operand gets an imaginary part of zero, as in NumPy. It decides the sign of a zero in
    # the result, and with that the side of a branch cut.

    def __add__(self, other: Any) -> Complex:
        z = _as_complex(other)
        return Complex(self.real + z.real, self.imag + z.imag)

    __radd__ = __add__

    def __sub__(self, other: Any) -> Complex:
        z = _as_complex(other)
        return Complex(self.real - z.real, self.imag - z.imag)

    def __rsub__(self, other: Any) -> Complex:
        return _as_complex(other) - self

    def __neg__(self) -> Complex:
        return Complex(-self.real, -self.imag)

    def __pos__(self) -> Complex:
        return Complex(+self.real, +self.imag)

    def __mul__(self, other: Any) -> Complex:
        return _product(np.multiply if _is_array(self) else operator.mul, self, other)

    __rmul__ = __mul__

    def __matmul__(self, other: Any) -> Complex:
        return _product(np.matmul, self, other)

    def __rmatmul__(self, other: Any) -> Complex:
        return _product(np.matmul, other, self)

    def __truediv__(self, other: Any) -> Any:
        """By Smith's method, which has no square that could overflow."""
        a, b, z = self.real, self.imag, _as_complex(other)
        if not isinstance(other, Complex | list | tuple):
            zero = np.copysign(0.0, z.real)
            return Complex((a + b * zero) / z.real, (b - a * zero) / z.real)
        steep = abs(z.real) < abs(z.imag)
        large, small = np.where(steep, z.imag, z.real), np.where(steep, z.real, z.imag)
        ratio = small / np.where(large == 0, 1.0, large)
        size = large + small * ratio
        real = np.where(steep, a * ratio + b, a + b * ratio)
        return Complex(real / size, np.where(steep, b * ratio - a, b - a * ratio) / size)

    def __rtruediv__(self, other: Any) -> Any:
        return _as_complex(other) / self

    def __pow__(self, exponent: Any) -> Any:
        if is_known(exponent) and abs(exponent) <= _LONGEST_PRODUCT and exponent % 1 == 0:
            product = _power(self, abs(int(exponent)))
            return 1 / product if exponent < 0 else product
        general = _exp(_log(self) * exponent)
        zero = np.logical_and(self == 0, _as_complex(exponent).real > 0)
        return _where(exponent == 0, 1.0, _where(zero, 0.0, general))

    def __rpow__(self, base: Any) -> Any:
        return _as_complex(base) ** self

    def __eq__(self, other: Any) -> Any:
        if other is None or (isinstance(other, list | tuple) and not _is_array(self)):
            return False
        return (self.real == _as_complex(other).real) & (self.imag == _as_complex(other).imag)

    def __ne__(self, other: Any) -> Any:
        return np.logical_not(self == other)

    def __abs__(self) -> Any:
        return (
            np.hypot(self.real, self.imag) if _is_array(self) else math.hypot(self.real, self.imag)
        )

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __len__(self) -> int:
        return len(self.real)

    def __iter__(self) -> Iterator[Complex]:
        return (Complex(self.real[i], self.imag[i]) for i in range(len(self.real)))

    def __getitem__(self, key: Any) -> Complex:
        return Complex(self.real[key], self.imag[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        given = _as_complex(value)
        real, imag = np.copy(given.real), np.copy(given.imag)  # They may be views of this.
        self.real[key], self.imag[key] = real, imag

    def __copy__(self) -> Complex:
        return Complex(np.copy(self.real), np.copy(self.imag))

    copy = __copy__

    def overwrite(self, result: Complex) -> Complex:
        if not _is_array(self):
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


def _is_array(z: Complex) -> bool:
    return np.ndim(z.real) > 0


def _spread(part: Any, like: Any) -> Any:
    """A number, in the shape of another part."""
    return part if np.ndim(like) == 0 else part * np.ones(np.shape(like))


def _as_complex(value: Any) -> Complex:
    if isinstance(value, Complex):
        return value
    if isinstance(value, list | tuple):
        real = np.array([_as_complex(item).real for item in value])
        return Complex(real, np.array([_as_complex(item).imag for item in value]))
    return Complex(value * 1.0, _spread(0.0, value))


def _product(times: Callable[[Any, Any], Any], a: Any, b: Any) -> Complex:
    z, w = _as_complex(a), _as_complex(b)
    real = times(z.real, w.real) - times(z.imag, w.imag)
    return Complex(real, times(z.real, w.imag) + times(z.imag, w.real))


def _power(z: Complex, n: int) -> Complex:
    if n < 2:
        return +z if n else _as_complex(_spread(1.0, z.real))
    half = _power(z, n // 2)
    return half * half * z if n % 2 else half * half


def _where(condition: Any, yes: Any, no: Any) -> Complex:
    z, w = _as_complex(yes), _as_complex(no)
    return Complex(np.where(condition, z.real, w.real), np.where(condition, z.imag, w.imag))


# Functions


@stands_in(complex, np.complex64, np.complex128)
def _complex(real: Any = 0.0, imag: Any = None) -> Complex:
    if imag is None:
        return _as_complex(real)
    z, w = _as_complex(real), _as_complex(imag)
    return Complex(z.real - w.imag, w.real + z.imag if isinstance(real, Complex) else w.real)


@stands_in(cmath.rect)
def _rect(r: Any, phi: Any, /) -> Complex:
    return Complex(r * np.cos(phi), r * np.sin(phi))


@stands_in(cmath.phase, np.angle)
def _angle(z: Any, deg: Any = False) -> Any:
    angle = np.arctan2(_as_complex(z).imag, _as_complex(z).real)
    return np.degrees(angle) if deg else angle


@stands_in(cmath.polar)
def _polar(z: Any, /) -> Any:
    return abs(_as_complex(z)), _angle(z)


@stands_in(cmath.exp)
def _exp(z: Any, /) -> Complex:
    return _rect(np.exp(_as_complex(z).real), _as_complex(z).imag)


@stands_in(cmath.log)
def _log(z: Any, base: Any = None, /) -> Any:
    natural = Complex(np.log(abs(_as_complex(z))), _angle(z))
    return natural if base is None else natural / _log(base)


@stands_in(cmath.log10)
def _log10(z: Any, /) -> Any:
    return _log(z) / math.log(10)


@stands_in(cmath.sqrt)
def _sqrt(value: Any, /) -> Complex:
    z = _as_complex(value)
    large = np.sqrt(0.5 * abs(z) + 0.5 * abs(z.real))
    small = np.where(large == 0, 0.0, 0.5 * abs(z.imag) / large)
    imag = np.copysign(np.where(z.real < 0, large, small), z.imag)
    return Complex(np.where(z.real < 0, small, large), imag)


@stands_in(cmath.sinh)
def _sinh(value: Any, /) -> Complex:
    z = _as_complex(value)
    return Complex(np.sinh(z.real) * np.cos(z.imag), np.cosh(z.real) * np.sin(z.imag))


@stands_in(cmath.cosh)
def _cosh(value: Any, /) -> Complex:
    z = _as_complex(value)
    return Complex(np.cosh(z.real) * np.cos(z.imag), np.sinh(z.real) * np.sin(z.imag))


@stands_in(cmath.tanh)
def _tanh(value: Any, /) -> Any:
    """In a form that cannot overflow, as the quotient of sinh and cosh would."""
    z = _as_complex(value)
    t, s, c = np.tanh(z.real), np.sin(z.imag), np.cos(z.imag)
    return Complex(t, s * c / np.cosh(z.real) ** 2) / (c * c + t * t * s * s)


def _turned(function: Callable[[Any], Complex], value: Any) -> Complex:
    z = _as_complex(value)
    w = function(Complex(-z.imag, z.real))
    return Complex(w.imag, -w.real)


@stands_in(cmath.sin)
def _sin(z: Any, /) -> Complex:
    return _turned(_sinh, z)


@stands_in(cmath.tan)
def _tan(z: Any, /) -> Complex:
    return _turned(_tanh, z)


@stands_in(cmath.cos)
def _cos(z: Any, /) -> Complex:
    return _cosh(Complex(-_as_complex(z).imag, _as_complex(z).real))


@stands_in(cmath.isfinite)
def _isfinite(z: Any, /) -> Any:
    return np.isfinite(_as_complex(z).real) & np.isfinite(_as_complex(z).imag)


@stands_in(cmath.isnan)
def _isnan(z: Any, /) -> Any:
    return np.isnan(_as_complex(z).real) | np.isnan(_as_complex(z).imag)


@stands_in(np.real)
def _real(val: Any) -> Any:
    return _as_complex(val).real if isinstance(val, Complex | list | tuple) else val


@stands_in(np.imag)
def _imag(val: Any) -> Any:
    if isinstance(val, Complex | list | tuple) or kind(val) == "f":
        return _as_complex(val).imag
    return val * 0


@stands_in(np.conjugate, method="conjugate")
@stands_in(np.ndarray.conj, method="conj")
def _conjugate(z: Any, /) -> Any:
    return np.copy(z)


array_property("real")(lambda cx, a: a)
array_property("imag")(lambda cx, a: calls.call(cx, _imag, [a], {}))


# NumPy's functions, where they are given something complex


def _linear(function: Any, first: Any, *args: Any, **kwargs: Any) -> Complex:
    z = _as_complex(first)
    real = function(z.real, *args, **_options(_real, kwargs))
    return Complex(real, function(z.imag, *args, **_options(_imag, kwargs)))


def _options(part: Callable[[Any], Any], given: dict[str, Any]) -> dict[str, Any]:
    """With only one part of those that are data themselves."""
    return {k: part(v) if k in _MORE_DATA and v is not None else v for k, v in given.items()}


def _diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Complex:
    return _linear(np.diff, a, n, axis, prepend=prepend, append=append)


def _joining(function: Any, pieces: Any, *args: Any, **kwargs: Any) -> Complex:
    real = function([_as_complex(piece).real for piece in pieces], *args, **kwargs)
    return Complex(real, function([_as_complex(piece).imag for piece in pieces], *args, **kwargs))


def _pairwise(function: Any, a: Any, b: Any, *args: Any) -> Complex:
    z, w = _as_complex(a), _as_complex(b)
    return Complex(function(z.real, w.real, *args), function(z.imag, w.imag, *args))


def _making(function: Any, first: Any, *args: Any, **kwargs: Any) -> Complex:
    real = function(first.real if isinstance(first, Complex) else first, *args, **kwargs)
    return _as_complex(real)


def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Complex:
    z = _as_complex(fill_value)
    return Complex(np.full(shape, z.real), np.full(shape, z.imag))


def _prod(a: Any) -> Any:
    z = _as_complex(a)
    expect(np.ndim(z.real) == 1, "`np.prod` takes only a vector of complex numbers.", "Use a loop.")
    return math.prod(z, start=Complex(1.0, 0.0))


def _polyval(p: Any, x: Any) -> Any:
    z = _as_complex(x)
    result = z * 0.0
    for coefficient in p:
        result = result * z + coefficient
    return result


_FORMS: dict[object, Callable[..., Any]] = {
    **{getattr(np, form.__name__[1:]): form for form in (_exp, _log10, _sqrt, _where, _full)},
    **{getattr(np, form.__name__[1:]): form for form in (_sin, _cos, _tan, _sinh, _cosh, _tanh)},
    **{getattr(np, form.__name__[1:]): form for form in (_isfinite, _isnan, _prod, _polyval)},
    **{getattr(np, form.__name__[1:]): form for form in (_angle, _real, _imag, _diff)},
    np.append: lambda a, b, axis=None: _pairwise(np.append, a, b, axis),
    np.log: lambda z: _log(z),  # NumPy's second argument is `out`, not a base.
    np.complex64: _complex,
    np.complex128: _complex,
    np.absolute: lambda z: abs(_as_complex(z)),
    np.conjugate: lambda z: _as_complex(z).conjugate(),
    np.square: lambda z: _as_complex(z) ** 2,
    np.power: lambda z, w: _as_complex(z) ** w,
    np.add: lambda z, w: _as_complex(z) + _as_complex(w),
    np.subtract: lambda z, w: _as_complex(z) - _as_complex(w),
    np.multiply: lambda z, w: _product(np.multiply, z, w),
    np.divide: lambda z, w: _as_complex(z) / _as_complex(w),
    np.dot: lambda z, w: _product(np.dot, z, w),
    np.matmul: lambda z, w: _product(np.matmul, z, w),
    np.outer: lambda z, w: _product(np.outer, z, w),
    np.vdot: lambda z, w: _product(np.vdot, _as_complex(z).conjugate(), w),
    np.linalg.norm: lambda z, *args, **named: np.linalg.norm(abs(_as_complex(z)), *args, **named),
    np.shape: lambda z: _as_complex(z).shape,
    np.size: lambda z: _as_complex(z).size,
    np.ndim: lambda z: _as_complex(z).ndim,
}
_FAMILIES = {
    _linear: "array asarray copy cumsum flip mean negative ravel reshape roll sum trace "
    "transpose trapezoid",
    _joining: "concatenate stack hstack vstack",
    _making: "zeros empty ones zeros_like empty_like ones_like eye identity",
}
_BY_FAMILY = {getattr(np, x): family for family, names in _FAMILIES.items() for x in names.split()}
_BY_FAMILY[np.ndarray.astype] = _BY_FAMILY[np.astype] = _linear


def _is_real_dtype(value: object) -> bool:
    if isinstance(value, type | str | np.dtype):
        with contextlib.suppress(TypeError):  # A string may be another option.
            return np.dtype(value).kind != "c"
    return False


def _adapt(
    cx: Context, function: object, args: Sequence[object], kwargs: dict[str, object]
) -> object:
    def plain(value: object) -> object:
        return float if any(value is dtype for dtype in _DTYPES) else value

    real_dtype = any(map(_is_real_dtype, [*args[1:], *kwargs.values()]))
    args, kwargs = list(map(plain, args)), {name: plain(value) for name, value in kwargs.items()}
    if real_dtype and function in (np.zeros_like, np.empty_like, np.ones_like):
        return calls.call(cx, function, [calls.call(cx, _real, args[:1], {}), *args[1:]], kwargs)
    if real_dtype:
        cx.give_up("A real dtype would drop the imaginary part.", "Take `.real` first.")
    if function in _FORMS:
        return calls.call(cx, _FORMS[function], args, kwargs)
    if function not in _BY_FAMILY or calls.adapter_for(cx, [*args[1:], *kwargs.values()]):
        cx.give_up(f"`{hints.title(function)}` is not supported for complex numbers.", Complex.hint)
    return calls.call(cx, _BY_FAMILY[function], [function, *args], kwargs)


def _surrogate(value: Any) -> Complex | None:
    array = type(value) is np.ndarray and value.dtype.kind == "c"
    if array or isinstance(value, complex | np.complexfloating):
        return Complex(value.real, value.imag)
    return None


LIBRARY.surrogates.append(_surrogate)
LIBRARY.adapters.update(dict.fromkeys([Complex, *_DTYPES], _adapt))
