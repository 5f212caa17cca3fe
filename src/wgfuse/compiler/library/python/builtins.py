"""The built-ins that work on structure, such as `len`, `zip` and `isinstance`."""

from __future__ import annotations

import collections
import operator
from enum import Enum
from typing import Any, get_args

import numpy as np

from wgfuse.compiler.frontend.live.host import MISSING
from wgfuse.compiler.frontend.numbers import arithmetic, inequalities, scalars
from wgfuse.compiler.frontend.operations import comparisons, iteration, objects
from wgfuse.compiler.frontend.state import protocols
from wgfuse.compiler.frontend.state.context import Context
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
    classes_of,
    is_list,
    is_scalar,
    is_widened,
    specialisations_of,
)
from wgfuse.compiler.frontend.wording import describe
from wgfuse.compiler.library.numpy.shapes import refuse_boxed
from wgfuse.compiler.library.primitives import flag
from wgfuse.compiler.library.python import iterators
from wgfuse.compiler.library.registry import handles, stands_in

_COMPLEX: dict[type, type] = {np.float32: np.complex64, np.float64: np.complex128}
_ORIGINALS: dict[str, type] = {"tuple": tuple, "deque": collections.deque}


@handles(range)
def _range(cx: Context, first: object, second: object = None, third: object = 1, /) -> Range:
    bounds = (0, first, third) if second is None else (first, second, third)
    start, stop, step = (scalars.integer(cx, bound, "A bound of `range`") for bound in bounds)
    scalars.require(cx, scalars.truth(cx, step), ValueError, "range() arg 3 must not be zero")

    def checked(op: str, a: Scalar, b: Scalar) -> Int:
        return scalars.to_int(cx, arithmetic.binary(cx, op, a, b))

    if step == 1:
        count = stop if start == 0 else checked("sub", stop, start)
    else:
        count = checked("sub", 0, checked("floordiv", checked("sub", start, stop), step))
    length = scalars.address(cx, "max", count, 0)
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
        listed = [  # A list or an array is not copied, as the loop's body may change it.
            each if is_list(each) or isinstance(each, Array) else iteration.to_list(cx, each)
            for each in sources
            if each is not sources[lazy[0]]
        ]
        return cx.call(iterators.zipped, [sources[lazy[0]], lazy[0], tuple(listed)], {})
    if strict:
        first, *others = (iteration.items(cx, source).length for source in sources)
        for other in others:
            equal = inequalities.holds(cx, "eq", first, other)
            scalars.require(cx, equal, ValueError, "zip() arguments differ in length")
    return Zip(sources)


@handles(enumerate, consumes=True)
def _enumerate(cx: Context, iterable: object, start: object = 0) -> object:
    source = iteration.opened(cx, iterable)
    if iteration.is_lazy(source):
        return cx.call(iterators.numbered, [source, start], {})
    return Enumerate(source, start)


@handles(iter, consumes=True)
def _iter(cx: Context, iterable: object, /) -> Once:
    return Once(iterable)


@handles(reversed)
def _reversed(cx: Context, sequence: object, /) -> Reversed:
    once = isinstance(sequence, OneShot) or class_of(sequence) is Kept
    if once and not cx.frames[-1].internal:
        cx.refuse("An iterator cannot be reversed.", "Wrap it in `list(...)`.")
    return Reversed(sequence)


@handles(tuple, consumes=True)
def _tuple(cx: Context, iterable: object = (), /) -> object:
    return tuple(iteration.collect(cx, iterable))


@handles(list, method=(list, "copy"), consumes=True)
def _list(cx: Context, iterable: object = (), /) -> Ref:
    return iteration.to_list(cx, iterable)


@handles(bool)
def _bool(cx: Context, value: object = False, /) -> object:
    return scalars.as_kind(comparisons.truth(cx, value), False)


@handles(operator.index)
def _index(cx: Context, value: object, /) -> Int:
    return scalars.integer(cx, value, "This argument")


@handles(callable)
def _callable(cx: Context, value: object, /) -> bool:
    return protocols.from_class(cx, class_of(value), "__call__") is not MISSING


@handles(isinstance)
def _isinstance(cx: Context, value: object, classes: Any, /) -> bool:
    wanted = classes if isinstance(classes, tuple) else get_args(classes) or (classes,)
    if not all(isinstance(each, type) for each in wanted):
        cx.refuse("`isinstance` needs a class or a tuple of classes.", "Name the classes.")
    refuse_boxed(cx, value)
    if isinstance(value, Record):
        maybe_real = value.cls.original == "complex" and is_widened(value.fields[1])
        if maybe_real and not cx.frames[-1].internal:
            cx.refuse(
                "This number is real on some paths and complex on others.",
                "Make it complex on every path, with `complex(...)`.",
            )
        if value.cls.original == "complex" and is_scalar(real := value.fields[0]):
            kinds = {_COMPLEX.get(cls, complex) for cls in classes_of(real)}
            answers = {value.cls in wanted or issubclass(kind, wanted) for kind in kinds}
            return _only(cx, answers, real)
        original = "ndarray" if value.cls.original == "complex" else value.cls.original
        if original in _ORIGINALS:  # An abstract base class knows only those.
            return value.cls in wanted or issubclass(_ORIGINALS[original], wanted)
        return any(each in (value.cls, object) or each.__name__ == original for each in wanted)
    if not isinstance(value, Number | np.bool_ | np.integer | np.floating):
        return any(objects.is_subclass(cx, class_of(value), each) for each in wanted)
    # A kernel keeps the class of a number, but not that of an `IntEnum`.
    classes = classes_of(value)
    asked = [x for x in wanted if issubclass(x, Enum) and issubclass(x, tuple(classes))]
    answers = {issubclass(candidate, wanted) for candidate in (*classes, *asked)}
    return _only(cx, answers, value)


def _only(cx: Context, answers: set[bool], value: object) -> bool:
    if len(answers) > 1:
        cx.refuse(
            "The exact class of this number is not known in a kernel.",
            "Convert it with `float(...)` or `int(...)`.",
            specialisations_of(value),
        )
    return answers.pop()


@stands_in(any, consumes=True)
def _any(iterable: Any, /) -> bool:
    for item in iterable:  # noqa: SIM110
        if item:
            return True
    return False


@stands_in(all, consumes=True)
def _all(iterable: Any, /) -> bool:
    for item in iterable:  # noqa: SIM110
        if not item:
            return False
    return True


@stands_in(divmod)
def _divmod(a: Any, b: Any, /) -> Any:
    return operator.floordiv(a, b), operator.mod(a, b)  # They raise, as the user's would.
