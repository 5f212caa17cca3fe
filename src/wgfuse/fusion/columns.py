"""Turns lists and tuples of items that are alike into arrays, and keeps their numbers' classes.

Each pass over the items runs in C, so this costs about as much as `np.asarray`.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wgfuse.compiler import dtypes
from wgfuse.compiler.dtypes import Classes
from wgfuse.compiler.frontend.memory.layouts import MAX_DEPTH
from wgfuse.compiler.library.math.complex_numbers import Complex
from wgfuse.core.precision import Precision
from wgfuse.fusion.device_array import plain_array

TO_ARRAY = "To have rows that are arrays, convert it with `np.array`."
INT64 = range(-(2**63), 2**63)

_REAL = (int, float, np.bool_, np.integer, np.floating)
_EXACT = 2.0**53  # Up to here, a float64 holds every integer.
_LONGEST_FIELDS = 256

Shape = tuple[int, ...]


class Numbers(NamedTuple):
    """One number, one array or one list of numbers, of each item."""

    array: NDArray[Any]
    classes: Classes
    listed: bool  # Whether the numbers were not in arrays.
    plain: NDArray[np.bool_] | None = None  # Which are Python's own, if only some are.


class RecordColumns(NamedTuple):
    cls: type
    columns: tuple[Numbers | RecordColumns, ...]


def class_of(items: Sequence[Any], kinds: set[type]) -> type:
    """The one that they share. All real numbers count as `float`, and all arrays as `ndarray`."""
    found = set(map(_family, kinds))
    if found == {float, complex}:
        return complex
    if len(found) > 1:
        names = " and ".join(sorted(cls.__name__ for cls in found))
        raise TypeError(f"it has {names} in the same place. Give every row one form. {TO_ARRAY}")
    return found.pop() if items else float


def _family(cls: type) -> type:
    if issubclass(cls, _REAL):
        return float
    if issubclass(cls, complex | np.complexfloating):
        return complex
    array = hasattr(cls, "__array__") and not issubclass(cls, np.generic)
    return np.ndarray if array and not hasattr(cls, "iloc") else cls


def flattened(items: Sequence[Any]) -> tuple[list[Any], int]:
    """The items of these sequences, one after another, and how many each has."""
    lengths = set(map(len, items))
    if len(lengths) > 1:
        raise ValueError(
            f"it has sequences of {min(lengths)} and of {max(lengths)} items in the same place. "
            "Pad them to one length, and pass the lengths as another argument."
        )
    return list(itertools.chain.from_iterable(items)), lengths.pop()


def columns_of(items: Sequence[Any], shape: Shape, precision: Precision) -> Numbers | RecordColumns:
    """The arrays start with the axes of `shape`, along which the items lie in C order."""
    cls = class_of(items, kinds := set(map(type, items)))
    if cls is float:
        return numbers_of(items, kinds, shape, precision)
    if cls is complex:
        parts = [z.real for z in items], [z.imag for z in items]
        return RecordColumns(Complex, tuple(columns_of(part, shape, precision) for part in parts))
    if cls is np.ndarray:
        return _stacked(items, kinds, shape)
    if not (issubclass(cls, tuple) or cls is list):
        raise TypeError(
            f"it holds {'text' if issubclass(cls, str) else f'a {cls.__name__}'}, and rows may "
            "hold only numbers, arrays, and lists and tuples of those."
        )
    if len(shape) > MAX_DEPTH:
        raise TypeError(f"it is nested over {MAX_DEPTH} deep.")
    flat, length = flattened(items)
    if cls is list and length and {_family(type(x)) for x in flat[:length]} <= {float, list}:
        inner = columns_of(flat, (*shape, length), precision)
        if isinstance(inner, Numbers) and inner.listed:
            return inner._replace(plain=None)
    if length > _LONGEST_FIELDS:
        raise TypeError(f"it has long {cls.__name__}s inside long lists or tuples. {TO_ARRAY}")
    places = (columns_of(flat[i::length], shape, precision) for i in range(length))
    return RecordColumns(cls, tuple(places))


def numbers_of(
    items: Sequence[Any], kinds: set[type], shape: Shape, precision: Precision
) -> Numbers:
    held = {np.float64 if cls is np.longdouble and precision else cls for cls in kinds}
    classes = dtypes.merged(frozenset(map(dtypes.plain_class, held or {float})))
    dtype = _common(classes)
    try:
        array = np.fromiter(items, dtype, len(items))
    except OverflowError:
        raise OverflowError("it holds an integer that does not fit in 64 bits.") from None
    if precision != "float32" and dtypes.narrower(classes) and _rounds_integers(items, array):
        raise OverflowError(
            "it has floats in the same place as integers that are too long for a float to hold. "
            "Make them all integers, or all floats."
        )
    plain = None
    if dtypes.numpys(classes) is None:
        own = {cls: not issubclass(cls, np.generic) for cls in kinds}
        plain = np.fromiter(map(own.get, map(type, items)), bool, len(items)).reshape(shape)
    return Numbers(array.reshape(shape), classes, True, plain)


def _common(classes: Classes) -> np.dtype[Any]:
    if not dtypes.can_merge(classes):
        raise TypeError("it has uint64 beside other numbers, and no type can hold both.")
    return dtypes.dtype_of(classes).numpy


def _rounds_integers(items: Sequence[Any], array: NDArray[Any]) -> bool:
    long = np.flatnonzero(abs(array) >= _EXACT) if array.dtype.kind == "f" else ()
    return any(_is_rounded(items[int(i)]) for i in long)


def _is_rounded(number: object) -> bool:
    return isinstance(number, int | np.integer) and float(number) != int(number)


def _stacked(items: Sequence[Any], kinds: set[type], shape: Shape) -> Numbers | RecordColumns:
    arrays = items if kinds == {np.ndarray} else list(map(plain_array, items))
    whole = np.array(arrays)
    whole = whole.reshape(*shape, *whole.shape[1:])
    if whole.dtype.kind == "c":
        return RecordColumns(
            Complex, tuple(Numbers(x, frozenset(), False) for x in (whole.real, whole.imag))
        )
    own = {array.dtype for array in arrays}
    if len(own) == 1:
        return Numbers(whole, frozenset(), False)
    classes = dtypes.merged(frozenset(dtypes.dtype_for(dtype).cls for dtype in own))
    return Numbers(whole.astype(_common(classes), copy=False), classes, False)


def are_alike(items: Sequence[Any], depth: int = 0) -> bool:
    """Whether a shared list loses nothing in columns, but for which numbers are ints."""
    kinds = set(map(type, items))
    cls, *others = kinds
    if kinds <= {int, float}:
        integers = [item for item in items if type(item) is int] if int in kinds else []
        fit = not integers or (min(integers) in INT64 and max(integers) in INT64)
        return fit and not (others and any(map(_is_rounded, integers)))
    if not others and issubclass(cls, bool | np.integer | np.floating):
        return True
    if others or not issubclass(cls, tuple | list | np.ndarray) or depth > 2:
        return False
    if cls is np.ndarray:
        return (
            len({(item.shape, item.dtype) for item in items}) == 1
            and items[0].ndim > 0
            and items[0].dtype.kind in "fiu"
        )
    if len(set(map(len, items))) > 1 or not items[0]:
        return False
    flat, length = flattened(items)
    if cls is list:
        return set(map(type, flat)) <= {int, float} and are_alike(flat)
    fields = issubclass(cls, tuple) and length <= _LONGEST_FIELDS
    return fields and all(are_alike(flat[i::length], depth + 1) for i in range(length))
