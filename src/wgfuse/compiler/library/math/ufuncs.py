"""Makes a function of numbers into one of NumPy's ufuncs, or into one of `math`'s functions."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from wgfuse.compiler import dtypes
from wgfuse.compiler.dtypes import FLOAT64
from wgfuse.compiler.frontend.flow import control
from wgfuse.compiler.frontend.memory import arrays
from wgfuse.compiler.frontend.numbers import arithmetic, scalars
from wgfuse.compiler.frontend.operations import coercion
from wgfuse.compiler.frontend.operations.operators import Function
from wgfuse.compiler.frontend.state import protocols
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import Array, Number, Scalar, is_numpy, is_scalar, type_of
from wgfuse.compiler.frontend.wording import describe
from wgfuse.compiler.library.math import domain_errors
from wgfuse.compiler.library.primitives import number_from, primitive
from wgfuse.compiler.library.registry import F, handles

_Parameter = inspect.Parameter
_UFUNC_OPTIONS = (
    _Parameter("out", _Parameter.POSITIONAL_OR_KEYWORD, default=None),
    _Parameter("where", _Parameter.KEYWORD_ONLY, default=True),
)


def _taking(count: int, handler: F, *options: _Parameter) -> F:
    """Gives a handler a signature, by which wrong calls are refused."""
    parameters = [_Parameter(name, _Parameter.POSITIONAL_ONLY) for name in ["cx", *"xyz"[:count]]]
    handler.__signature__ = inspect.Signature([*parameters, *options])  # type: ignore[attr-defined]
    return handler


def as_number(cx: Context, value: object) -> Scalar:
    if isinstance(value, Array) and not value.shape:
        return arrays.load(cx, value, ())
    if value is None:
        protocols.not_set(cx, "this function")
    if not is_scalar(value):
        hint = "For each element, use NumPy's function." if isinstance(value, Array) else ""
        cx.refuse(f"This function takes a number, not {describe(value)}.", hint)
    return value


def define_plain(original: object, count: int, function: Function) -> None:
    def handler(cx: Context, *values: object) -> object:
        numbers = [scalars.as_kind(as_number(cx, value), False) for value in values]
        return scalars.as_kind(domain_errors.checked(cx, original, function, numbers), False)

    handles(original)(_taking(count, handler))


def define_ufunc(original: object, count: int, function: Function) -> None:
    def handler(cx: Context, *values: object, out: object = None, where: object = True) -> object:
        values, out = values[:count], values[count] if values[count:] else out
        if where is not True:
            return _where_chosen(cx, function, values, out, where)
        result: Any = coercion.elementwise(cx, function, *values)
        return deliver(cx, scalars.as_kind(result, True) if is_scalar(result) else result, out)

    options = _UFUNC_OPTIONS if isinstance(original, np.ufunc) else ()
    handles(original)(_taking(count, handler, *options))


def _where_chosen(
    cx: Context, function: Function, values: tuple[object, ...], out: object, where: object
) -> object:
    if out is None:
        cx.refuse(
            "With `where=` and no `out=`, the other elements would hold anything.",
            "Pass `out=np.zeros_like(...)` too.",
        )

    def element(cx: Context, chosen: Scalar, old: Scalar, *numbers: Scalar) -> Scalar:
        def new() -> Scalar:
            value = function(cx, *numbers)
            return scalars.cast(cx, value, _target(cx, out, value).storage.type)

        result: Any = control.branch(cx, scalars.truth(cx, chosen), new, lambda: old)
        return scalars.as_kind(result, True)

    return deliver(cx, coercion.elementwise(cx, element, where, out, *values), out)


def _target(cx: Context, out: object, result: Scalar | Array) -> Array:
    if not isinstance(out, Array) or out.listed:
        cx.refuse(f"`out=` must be an array, not {describe(out)}.")
    held, given = out.storage.type, type_of(result)
    if not dtypes.can_store(given, held):
        cx.refuse(
            f"`out=` holds {held.value}, and NumPy would refuse to store "
            f"{given.value} results in it.",
            "Create it with `dtype=float`.",
        )
    return out


@primitive
def deliver(cx: Context, result: Any, out: object) -> object:
    """What a function that has an `out=` returns."""
    if out is None:
        return result
    coercion.assign(cx, _target(cx, out, result), result)
    return out


def computes(*originals: Callable[..., Any], floats: bool = True) -> Callable[[F], F]:
    """A function of numbers, written in the subset, is compiled wherever an original is called.

    An original that is a ufunc broadcasts. With `floats`, the arguments are made floats first.
    Where they are all known, the original itself works the result out, unless it raises.
    """

    def register(function: F) -> F:
        for original in originals:
            define = define_ufunc if isinstance(original, np.ufunc) else define_plain
            define(original, function.__code__.co_argcount, _compiled(function, original, floats))
        return function

    return register


def _compiled(function: object, original: Callable[..., Any], floats: bool) -> Function:
    def compute(cx: Context, *numbers: Scalar) -> Any:
        if scalars.known(*numbers):
            errors = ArithmeticError, TypeError, ValueError
            with contextlib.suppress(*errors), np.errstate(all="ignore"):
                found = original(*numbers)
                return np.float64(found) if isinstance(found, np.float16) else found
        if not floats:
            type = scalars.promote(*numbers)
            given = [
                scalars.as_kind(x, True) if is_numpy(x) else scalars.cast(cx, x, type)
                for x in numbers
            ]
            return cx.call(function, given, {})
        # Unless float32 was asked for, its functions are worked out in float64 and then rounded.
        watching, cx.watches_range = cx.watches_range, False  # Its float32 form has other steps.
        result = number_from(cx, function, *(scalars.cast(cx, x, FLOAT64) for x in numbers))
        cx.watches_range = watching
        if isinstance(result, Number):
            arithmetic.watch_range(cx, result.operand)
        type = dtypes.dtype_of(dtypes.as_floats(scalars.promoted(*numbers)))
        return scalars.cast(cx, result, type) if type_of(result).floating else result

    return compute
