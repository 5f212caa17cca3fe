"""The built-ins that work on structure."""

from __future__ import annotations

import operator
from typing import Any, get_args

import numpy as np

from wgfuse.compiler.frontend import calls, iteration, operators, scalars
from wgfuse.compiler.frontend.context import Context
from wgfuse.compiler.frontend.values import (
    Array,
    Enumerate,
    Int,
    Kept,
    Number,
    Once,
    OneShot,
    Range,
    Record,
    Ref,
    Reversed,
    Scalar,
    Zip,
    class_of,
    describe,
    is_numpy,
    is_scalar,
    is_widened,
    remedies_of,
    type_of,
)
from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.library import iterators
from wgfuse.compiler.library.primitives import flag
from wgfuse.compiler.library.registry import handles


@handles(range)
def _range(cx: Context, first: object, second: object = None, third: object = 1, /) -> Range:
    bounds = (0, first, third) if second is None else (first, second, third)
    start, stop, step = (scalars.index(cx, bound, "A bound of `range`") for bound in bounds)
    scalars.require(cx, scalars.truth(cx, step), ValueError, "range() arg 3 must not be zero")

    def checked(op: str, a: Scalar, b: Scalar) -> Int:
        return scalars.to_int(cx, scalars.arithmetic(cx, op, a, b))

    if step == 1:
        count = stop if start == 0 else checked("sub", stop, start)
    else:
        count = checked("sub", 0, checked("floordiv", checked("sub", start, stop), step))
    length = scalars.address(cx, "max", count, 0)
    if isinstance(start, int) and isinstance(step, int) and isinstance(length, int) and length:
        scalars.operand(cx, start + (length - 1) * step, ir.I32)  # Faults if the last overflows.
    return Range(start, step, length)


@handles(len)
def _len(cx: Context, value: object, /) -> Int:
    if isinstance(value, frozenset):
        return len(value)
    if isinstance(value, OneShot) or class_of(value) is Kept or is_scalar(value):
        hint = (
            "Index the array that it came from." if is_scalar(value) else "Wrap it in `list(...)`."
        )
        cx.refuse(f"`len` needs a sequence, not {describe(value)}.", hint)
    return iteration.items(cx, value).length


@handles(zip, consumes=True)
def _zip(cx: Context, *sources: object, strict: object = False) -> object:
    sources = tuple(iteration.opened(cx, source) for source in sources)
    strict = flag(cx, strict, "strict")
    lazy = [place for place, source in enumerate(sources) if iteration.is_lazy(source)]
    if len(lazy) > 1 or (lazy and strict):
        cx.refuse("This `zip` cannot take turns with a generator.", "Wrap it in `list(...)`.")
    if lazy:
        listed = [iteration.to_list(cx, each) for each in sources if each is not sources[lazy[0]]]
        return calls.call(cx, iterators.zipped, [sources[lazy[0]], lazy[0], tuple(listed)], {})
    if strict:
        first, *others = (iteration.items(cx, source).length for source in sources)
        for other in others:
            equal = scalars.holds(cx, "eq", first, other)
            scalars.require(cx, equal, ValueError, "zip() arguments differ in length")
    return Zip(sources)


@handles(enumerate, consumes=True)
def _enumerate(cx: Context, iterable: object, start: object = 0) -> object:
    source = iteration.opened(cx, iterable)
    if iteration.is_lazy(source):
        return calls.call(cx, iterators.numbered, [source, start], {})
    return Enumerate(source, start)


@handles(iter, consumes=True)
def _iter(cx: Context, iterable: object, /) -> Once:
    return Once(iterable)


@handles(reversed)
def _reversed(cx: Context, sequence: object, /) -> Reversed:
    return Reversed(sequence)


@handles(tuple, consumes=True)
def _tuple(cx: Context, iterable: object = (), /) -> object:
    return tuple(iteration.collect(cx, iterable))


@handles(list, method=(list, "copy"), consumes=True)
def _list(cx: Context, iterable: object = (), /) -> Ref:
    return iteration.to_list(cx, iterable)


@handles(bool)
def _bool(cx: Context, value: object = False, /) -> object:
    return scalars.as_kind(operators.truth(cx, value), False)


@handles(operator.index)
def _index(cx: Context, value: object, /) -> Int:
    return scalars.index(cx, value, "This argument")


@handles(callable)
def _callable(cx: Context, value: object, /) -> bool:
    return any("__call__" in vars(base) for base in class_of(value).__mro__)


@handles(isinstance)
def _isinstance(cx: Context, value: object, classes: Any, /) -> bool:
    wanted = classes if isinstance(classes, tuple) else get_args(classes) or (classes,)
    if not all(isinstance(each, type) for each in wanted):
        cx.refuse("`isinstance` needs a class or a tuple of classes.", "Name the classes.")
    if isinstance(value, Record):
        many = value.cls.original == "complex" and isinstance(value.fields[0], Array)
        original = "ndarray" if many else value.cls.original
        return any(each in (value.cls, object) or each.__name__ == original for each in wanted)
    if not isinstance(value, Number | np.bool_ | np.integer | np.floating):
        return issubclass(class_of(value), wanted)
    # A kernel keeps neither a NumPy scalar's width nor the class of an `IntEnum`.
    asked = [each for each in wanted if issubclass(each, int | float | np.generic)]
    answers = {
        issubclass(candidate, wanted)
        for candidate in (*_NUMBER_CLASSES, *asked)
        if is_numpy(value) in (None, issubclass(candidate, np.generic))
        and (is_widened(value) or _type_of_class(candidate) is type_of(value))
    }
    if len(answers) > 1:
        cx.refuse(
            "The exact class of this number is not known in a kernel.",
            "Convert it with `float(...)` or `int(...)`.",
            remedies_of(value),
        )
    return answers.pop()


_NUMBER_CLASSES = (
    bool,
    int,
    float,
    np.bool_,
    np.int32,
    np.int64,
    np.uint32,
    np.float32,
    np.float64,
)
_KINDS: dict[ir.Type, Any] = {
    ir.BOOL: (bool, np.bool_),
    ir.U32: np.uint32,
    ir.F32: (float, np.floating),
}


def _type_of_class(cls: type) -> ir.Type:
    return next((type for type, bases in _KINDS.items() if issubclass(cls, bases)), ir.I32)
