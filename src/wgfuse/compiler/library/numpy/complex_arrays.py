"""NumPy's functions, where they are given something complex."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wgfuse.compiler.frontend.live import hints
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.syntax import calls
from wgfuse.compiler.library.math import complex_functions
from wgfuse.compiler.library.math.complex_numbers import (
    Complex,
    as_complex,
    as_numpys,
    check_not_negative_real,
    is_finite,
    power,
    product_of,
    quotient,
    typed,
    where,
)
from wgfuse.compiler.library.primitives import expect, kind
from wgfuse.compiler.library.registry import LIBRARY, array_property, stands_in

_PARTS: dict[type, type] = {complex: float, np.complex64: np.float32, np.complex128: float}
_MORE_DATA = "initial", "prepend", "append"


def _converting(part: Any) -> Callable[..., Complex]:
    def convert(real: Any = 0.0, imag: Any = None, /) -> Complex:
        z = as_complex(real if imag is None else complex(real, imag))
        return Complex(part(z.real), part(z.imag))

    return convert


_complex64 = stands_in(np.complex64)(_converting(np.float32))
_complex128 = stands_in(np.complex128)(_converting(np.float64))


def _elementary(name: str) -> Callable[[Any], Complex]:
    formula, has_cut = getattr(complex_functions, name), name in ("sqrt", "log", "log10")

    def apply(value: Any, /) -> Complex:
        if has_cut:
            check_not_negative_real(as_complex(value))
        z = as_numpys(value)
        return typed(formula(z), z)

    return apply


@stands_in(np.angle)
def _angle(z: Any, deg: Any = False) -> Any:
    angle = np.arctan2(as_complex(z).imag, as_complex(z).real)
    return np.degrees(angle) if deg else angle


@stands_in(np.real)
def _real(val: Any) -> Any:
    return as_complex(val).real if isinstance(val, Complex | list | tuple) else val


@stands_in(np.imag)
def _imag(val: Any) -> Any:
    if isinstance(val, Complex | list | tuple) or kind(val) == "f":
        return as_complex(val).imag
    return val * 0


@stands_in(np.conjugate, method="conjugate")
@stands_in(np.ndarray.conj, method="conj")
def _conjugate(z: Any, /) -> Any:
    return np.copy(z)


array_property("real")(lambda cx, a: a)
array_property("imag")(lambda cx, a: cx.call(_imag, [a], {}))


def _linear(function: Any, first: Any, *args: Any, **kwargs: Any) -> Complex:
    z = as_complex(first)
    real = function(z.real, *args, **_options(_real, kwargs))
    return Complex(real, function(z.imag, *args, **_options(_imag, kwargs)))


def _options(part: Callable[[Any], Any], given: dict[str, Any]) -> dict[str, Any]:
    """The options, with only the real or the imaginary `part` of those that hold data."""
    return {k: part(v) if k in _MORE_DATA and v is not None else v for k, v in given.items()}


def _diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Complex:
    return _linear(np.diff, a, n, axis, prepend=prepend, append=append)


def _joining(function: Any, pieces: Any, *args: Any, **kwargs: Any) -> Complex:
    real = function([as_complex(piece).real for piece in pieces], *args, **kwargs)
    return Complex(real, function([as_complex(piece).imag for piece in pieces], *args, **kwargs))


def _pairwise(function: Any, a: Any, b: Any, *args: Any) -> Complex:
    z, w = as_complex(a), as_complex(b)
    return Complex(function(z.real, w.real, *args), function(z.imag, w.imag, *args))


def _making(function: Any, first: Any, *args: Any, **kwargs: Any) -> Complex:
    real = function(first.real if isinstance(first, Complex) else first, *args, **kwargs)
    return as_complex(real)


def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Complex:
    z = as_complex(fill_value)
    return Complex(np.full(shape, z.real, dtype), np.full(shape, z.imag, dtype))


def _prod(a: Any) -> Any:
    z = as_complex(a)
    expect(np.ndim(z.real) == 1, "`np.prod` takes only a vector of complex numbers.", "Use a loop.")
    return math.prod(z, start=typed(Complex(1.0, 0.0), z))


def _polyval(p: Any, x: Any) -> Any:
    z = as_numpys(x)
    result = z * 0.0
    for coefficient in p:
        result = result * z + coefficient
    return result


_ELEMENTARY = "exp log log10 sqrt sin cos tan sinh cosh tanh"
_FORMS: dict[object, Callable[..., Any]] = {
    **{getattr(np, name): _elementary(name) for name in _ELEMENTARY.split()},
    **{getattr(np, form.__name__[1:]): form for form in (_full, _prod, _polyval, _diff)},
    **{getattr(np, form.__name__[1:]): form for form in (_angle, _real, _imag)},
    np.where: where,
    np.isfinite: lambda z: is_finite(as_complex(z)),
    np.isnan: lambda z: np.isnan(as_complex(z).real) | np.isnan(as_complex(z).imag),
    np.append: lambda a, b, axis=None: _pairwise(np.append, a, b, axis),
    np.complex64: _complex64,
    np.complex128: _complex128,
    np.absolute: lambda z: abs(as_numpys(z)),
    np.conjugate: lambda z: as_numpys(z).conjugate(),
    np.square: lambda z: as_numpys(z) ** 2,
    np.power: lambda z, w: as_numpys(power(z, w)),
    np.add: lambda z, w: as_numpys(as_complex(z) + as_complex(w)),
    np.subtract: lambda z, w: as_numpys(as_complex(z) - as_complex(w)),
    np.multiply: lambda z, w: product_of(np.multiply, z, w),
    np.divide: lambda z, w: as_numpys(quotient(z, as_complex(w))),
    np.dot: lambda z, w: product_of(np.dot, z, w),
    np.matmul: lambda z, w: product_of(np.matmul, z, w),
    np.outer: lambda z, w: product_of(np.outer, z, w),
    np.vdot: lambda z, w: product_of(np.vdot, as_complex(z).conjugate(), w),
    np.linalg.norm: lambda z, *args, **named: np.linalg.norm(abs(as_complex(z)), *args, **named),
    np.shape: lambda z: as_complex(z).shape,
    np.size: lambda z: as_complex(z).size,
    np.ndim: lambda z: as_complex(z).ndim,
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
        return _PARTS.get(value, value) if isinstance(value, type) else value

    real_dtype = any(map(_is_real_dtype, [*args[1:], *kwargs.values()]))
    args, kwargs = list(map(plain, args)), {name: plain(value) for name, value in kwargs.items()}
    if real_dtype and function in (np.zeros_like, np.empty_like, np.ones_like):
        return cx.call(function, [cx.call(_real, args[:1], {}), *args[1:]], kwargs)
    if real_dtype:
        cx.give_up("A real dtype would drop the imaginary part.", "Take `.real` first.")
    if function in _FORMS:
        return cx.call(_FORMS[function], args, kwargs)
    if function not in _BY_FAMILY or calls.adapter_for(cx, [*args[1:], *kwargs.values()]):
        cx.give_up(f"`{hints.title(function)}` is not supported for complex numbers.", Complex.hint)
    return cx.call(_BY_FAMILY[function], [function, *args], kwargs)


LIBRARY.adapters.update(dict.fromkeys([Complex, *_PARTS], _adapt))
