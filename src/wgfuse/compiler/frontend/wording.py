"""Puts values into words, for messages."""

from __future__ import annotations

from wgfuse.compiler import dtypes
from wgfuse.compiler.dtypes import Classes, DType
from wgfuse.compiler.frontend.values import (
    Array,
    Choice,
    Int,
    Kept,
    Number,
    OneShot,
    Record,
    class_of,
)


def describe(value: object) -> str:
    """A value in words, for a message."""
    if value is None:
        return "None"
    if isinstance(value, Array) and not value.listed:
        return f"an array of shape {shape_text(value.shape)}"
    if isinstance(value, tuple):
        return f"a tuple of {len(value)}"
    if isinstance(value, Choice):
        return " or ".join(dict.fromkeys(map(describe, value.options)))
    if isinstance(value, OneShot) or class_of(value) is Kept:
        return "an iterator"
    name = value.cls.title if isinstance(value, Record) else class_of(value).__name__
    return f"{'an' if name[0] in 'aeioAEIO' else 'a'} {name}"


def shape_text(shape: tuple[Int, ...]) -> str:
    sizes = ["n" if isinstance(size, Number) else str(size) for size in shape]
    return f"({', '.join(sizes)}{',' if len(sizes) == 1 else ''})"


def widening_text(classes: Classes) -> str:
    """What a widened array holds, for a message."""
    narrow = min(dtypes.narrower(classes), key=list(DType).index)
    return f"{narrow.value} on one path and {dtypes.dtype_of(classes).value} on another"
