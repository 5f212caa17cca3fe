"""The classes of Python's and NumPy's numbers, and NumPy's rules of promotion (NEP 50).

These say what a number means. How a kernel holds it is a type of the IR, which `Formats` chooses.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from wgfuse.compiler.ir import nodes as ir
from wgfuse.core.precision import Precision
from wgfuse.core.words import kernel_dtype


class DType(Enum):
    BOOL = "bool"
    INT8 = "int8"
    UINT8 = "uint8"
    INT16 = "int16"
    UINT16 = "uint16"
    INT32 = "int32"
    UINT32 = "uint32"
    INT64 = "int64"
    UINT64 = "uint64"
    FLOAT32 = "float32"
    FLOAT64 = "float64"

    def __init__(self, name: str) -> None:
        self.numpy: np.dtype[Any] = np.dtype(name)
        self.cls: type = self.numpy.type
        self.floating = self.numpy.kind == "f"
        self.integer = self.numpy.kind in "iu"
        self.bits = 8 * self.numpy.itemsize
        # The least and the greatest, if it is not a float.
        self.limits = (int(np.iinfo(name).min), int(np.iinfo(name).max)) if self.integer else (0, 1)


BOOL, INT32, UINT32, INT64 = DType.BOOL, DType.INT32, DType.UINT32, DType.INT64
UINT64, FLOAT32, FLOAT64 = DType.UINT64, DType.FLOAT32, DType.FLOAT64

# The classes that CPython might give a number. There are several if that depends on the path taken.
Classes = frozenset[type]
PYTHON = (bool, int, float)
_PYTHON_BY_KIND = {"b": bool, "i": int, "u": int, "f": float}


@functools.cache
def dtype_for(dtype: np.dtype[Any]) -> DType:
    """The `DType` for one of NumPy's. It raises `TypeError` if no kernel can hold that."""
    return DType(kernel_dtype(dtype).name)


@functools.lru_cache(maxsize=256)
def plain_class(cls: type) -> type:
    """The class that one of its subclasses, such as an `IntEnum`, computes as."""
    if issubclass(cls, np.generic):
        return dtype_for(np.dtype(cls)).cls
    return next(base for base in PYTHON if issubclass(cls, base))


@functools.cache
def dtype_of(classes: Classes) -> DType:
    """The dtype that NumPy would give an array made of numbers of these classes."""
    return dtype_for(np.result_type(*classes))


def common(dtypes: Iterable[DType]) -> DType:
    return dtype_of(frozenset(dtype.cls for dtype in dtypes))


def can_store(result: DType, target: DType) -> bool:
    """Whether NumPy lets an operation write its result to an array, as `+=` and `out=` do."""
    return bool(np.can_cast(result.numpy, target.numpy, "same_kind"))


@functools.cache
def of_kind(classes: Classes, numpy: bool) -> Classes:
    """The classes that the same numbers have in NumPy, or in Python."""
    dtypes = map(np.dtype, classes)
    return frozenset(each.type if numpy else _PYTHON_BY_KIND[each.kind] for each in dtypes)


@functools.cache
def merged(*sets: Classes) -> Classes:
    """The classes of a number that may be any of several. A float32 among others is widened."""
    classes = frozenset[type]().union(*sets)
    if np.float32 in classes and classes - {np.float32, bool, np.bool_}:
        return classes - {np.float32} | {np.float64}
    return classes


def can_merge(classes: Classes) -> bool:
    """No integer type holds both a uint64 and a number that may be negative."""
    return np.uint64 not in classes or len(classes) == 1


@functools.cache
def promoted(*operands: Classes) -> Classes:
    """The classes that an operation may give. Python's own numbers take the width of NumPy's."""

    def one(classes: tuple[type, ...]) -> type:
        if all(cls in PYTHON for cls in classes):
            return max(classes, key=PYTHON.index)
        return np.result_type(*(cls() if cls in PYTHON else cls for cls in classes)).type

    return merged(frozenset(map(one, itertools.product(*operands))))


@functools.cache
def as_floats(classes: Classes) -> Classes:
    """The classes that a function of floats gives. NumPy's small integers give float64."""
    floats = (
        float if cls in PYTHON else cls if cls is np.float32 else np.float64 for cls in classes
    )
    return merged(frozenset(floats))


@functools.cache
def as_integers(classes: Classes) -> Classes:
    """The classes that arithmetic gives, where a boolean counts as 0 or 1."""
    integers: dict[type, type] = {bool: int, np.bool_: np.int8}
    return frozenset(integers.get(cls, cls) for cls in classes)


@functools.cache
def narrower(classes: Classes) -> frozenset[DType]:
    """The dtypes that the number has on some paths, where it is held in a wider one."""
    return frozenset(dtype_of(frozenset([cls])) for cls in classes) - {dtype_of(classes)}


@functools.cache
def numpys(classes: Classes) -> bool | None:
    """Whether it is one of NumPy's scalars. None if that depends on the path."""
    found = {cls not in PYTHON for cls in classes}
    return found.pop() if len(found) == 1 else None


_MACHINE_TYPES = {BOOL: ir.BOOL, UINT32: ir.U32, UINT64: ir.U64, FLOAT32: ir.F32, FLOAT64: ir.F64}


class Formats(NamedTuple):
    """How one kernel holds each dtype."""

    precision: Precision
    int64: bool  # If not, it holds int64 in 32 bits, and faults if a number outgrows them.

    def type(self, dtype: DType) -> ir.Type:
        if dtype.floating and self.precision:
            dtype = DType(self.precision)
        return ir.I64 if dtype is INT64 and self.int64 else _MACHINE_TYPES.get(dtype, ir.I32)
