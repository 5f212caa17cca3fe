"""The types of a tensor's elements. A kernel holds each as an `f32`, an `i32` or a `bool`."""

from __future__ import annotations

from typing import Literal, NamedTuple


class ElementType(NamedTuple):
    name: str
    held: Literal["f32", "i32", "bool", ""]  # Empty if no kernel can hold it.
    bytes: int

    @property
    def floating(self) -> bool:
        return self.held == "f32"

    @property
    def working(self) -> ElementType:
        """The type in which its arithmetic is done."""
        return FLOAT32 if self.floating else INT32 if self in (INT16, INT8, UINT8) else self


FLOAT32 = ElementType("float32", "f32", 4)
FLOAT16 = ElementType("float16", "f32", 2)
BFLOAT16 = ElementType("bfloat16", "f32", 2)
# An int64 result that does not fit 32 bits faults. The narrower types wrap.
INT64 = ElementType("int64", "i32", 8)
INT32 = ElementType("int32", "i32", 4)
INT16 = ElementType("int16", "i32", 2)
INT8 = ElementType("int8", "i32", 1)
UINT8 = ElementType("uint8", "i32", 1)
BOOL = ElementType("bool", "bool", 1)

DTYPES = FLOAT32, FLOAT16, BFLOAT16, INT64, INT32, INT16, INT8, UINT8, BOOL
TOO_WIDE = "an integer beyond 32 bits"


class NoKernel(Exception):
    """No kernel can do this operation, with these arguments. Its text says which of them."""
