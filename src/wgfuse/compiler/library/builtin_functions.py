"""The built-ins that work on structure, and the methods of lists and dicts."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from wgfuse.compiler.frontend import calls, indexing, iteration, operators, scalars
from wgfuse.compiler.frontend.context import Context
from wgfuse.compiler.frontend.values import (
    DictView,
    Enumerate,
    Generator,
    Int,
    Number,
    OneShot,
    Range,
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
from wgfuse.compiler.library import builtin_stand_ins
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
    if isinstance(value, OneShot) or is_scalar(value):
        cx.refuse(f"`len` needs a sequence, not {describe(value)}.")
    return iteration.items(cx, value).length


@handles(zip, consumes=True)
def _zip(cx: Context, *sources: object, strict: object = False) -> Zip:
    if strict is not False:
        first, *others = (iteration.items(cx, source).length for source in sources)
        for other in others:
            equal = scalars.truth(cx, scalars.compare(cx, "eq", first, other))
            scalars.require(cx, equal, ValueError, "zip() arguments differ in length")
    return Zip(sources)


@handles(enumerate, consumes=True)
def _enumerate(cx: Context, iterable: object, start: object = 0) -> Enumerate:
    return Enumerate(iterable, start)


@handles(reversed)
def _reversed(cx: Context, sequence: object, /) -> Reversed:
    return Reversed(sequence)


@handles(tuple, consumes=True)
def _tuple(cx: Context, iterable: object = (), /) -> object:
    return tuple(iteration.collect(cx, iterable))


@handles(list, method=(list, "copy"), consumes=True)
def _list(cx: Context, iterable: object = (), /) -> Ref:
    return indexing.new_list(cx, iteration.collect(cx, iterable))


@handles(dict, method=(dict, "copy"), consumes=True)
def _dict(cx: Context, source: Any = (), /, **more: object) -> Ref:
    pairs = _items(cx, source) if class_of(source) is dict else iteration.collect(cx, source)
    entries = [iteration.collect(cx, pair) for pair in (*pairs, *more.items())]
    if any(len(entry) != 2 for entry in entries):
        cx.refuse("`dict` needs pairs of a key and a value.")
    return cx.new(dict, {indexing.dict_key(cx, key): value for key, value in entries})


@handles(bool)
def _bool(cx: Context, value: object = False, /) -> object:
    return scalars.as_kind(operators.truth(cx, value), False)


@handles(operator.index)
def _index(cx: Context, value: object, /) -> Int:
    return scalars.index(cx, value, "This argument")


@handles(isinstance)
def _isinstance(cx: Context, value: object, classes: Any, /) -> bool:
    wanted = classes if isinstance(classes, tuple) else (classes,)
    if not all(isinstance(each, type) for each in wanted):
        cx.refuse("`isinstance` needs a class or a tuple of classes.")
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


@handles(min, consumes=True)
def _min(cx: Context, first: object, *others: object) -> object:
    return _extreme(cx, "min", (first, *others) if others else first)


@handles(max, consumes=True)
def _max(cx: Context, first: object, *others: object) -> object:
    return _extreme(cx, "max", (first, *others) if others else first)


def _extreme(cx: Context, op: str, source: object) -> object:
    if isinstance(source, Generator):
        return calls.call(cx, builtin_stand_ins.best_generated, [op, source], {})
    items = iteration.items(cx, source)
    scalars.require(cx, scalars.truth(cx, items.length), ValueError, f"{op}() of an empty sequence")
    return calls.call(cx, builtin_stand_ins.best_of, [op, items.at(0), source], {})


@handles(builtin_stand_ins.better)
def _better(cx: Context, op: str, a: object, b: object) -> Scalar:
    if not is_scalar(a) or not is_scalar(b):
        cx.refuse(
            f"`{op}` compares numbers, and got {describe(b if is_scalar(a) else a)}.",
            f"For each element of arrays, use `np.{op}imum`.",
        )
    return a if a is b else scalars.extreme(cx, op, a, b, numpy=False)


@handles(list.append, method=(list, "append"))
def _append(cx: Context, target: Ref, item: object, /) -> None:
    _extend(cx, target, (item,))


@handles(list.extend, method=(list, "extend"), consumes=True)
def _extend(cx: Context, target: Ref, iterable: object, /) -> None:
    more = iteration.collect(cx, iterable)
    cx.replace(target, dict(enumerate(indexing.items_of(cx, target) + more)))


@handles(list.pop, method=(list, "pop"))
def _pop(cx: Context, target: Ref, index: object = -1, /) -> object:
    items = list(indexing.items_of(cx, target))
    position = scalars.constant(cx, index, "The index of `pop`")
    if not -len(items) <= position < len(items):
        cx.fault(IndexError, "pop index out of range")
    item = items.pop(position)
    cx.replace(target, dict(enumerate(items)))
    return item


@handles(dict.get, method=(dict, "get"))
def _get(cx: Context, source: Ref, key: object, default: object = None, /) -> object:
    return cx.contents(source).get(indexing.dict_key(cx, key), default)


def _items(cx: Context, source: Ref) -> tuple[tuple[object, object], ...]:
    return tuple(cx.contents(source).items())


@handles(dict.items, method=(dict, "items"))
def _dict_items(cx: Context, source: Ref, /) -> DictView:
    return DictView(source, "items")


@handles(dict.keys, method=(dict, "keys"))
def _dict_keys(cx: Context, source: Ref, /) -> DictView:
    return DictView(source, "keys")


@handles(dict.values, method=(dict, "values"))
def _dict_values(cx: Context, source: Ref, /) -> DictView:
    return DictView(source, "values")
