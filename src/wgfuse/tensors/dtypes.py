"""The types of a tensor's elements. A kernel holds each as an `f32`, an `i32` or a `bool`."""

from __future__ import annotations

from typing import Literal, NamedTuple


class DType(NamedTuple):
    name: str
    held: Literal["f32", "i32", "bool", ""]  # Empty if no kernel can hold it.
    bytes: int

    @property
    def floating(self) -> bool:
        return self.held == "f32"

    @property
    def working(self) -> DType:
        """The type in which its arithmetic is done."""
        return FLOAT32 if self.floating else INT32 if self in (INT16, INT8, UINT8) else self


FLOAT32 = DType("float32", "f32", 4)
FLOAT16 = DType("float16", "f32", 2)
BFLOAT16 = DType("bfloat16", "f32", 2)
INT64 = DType("int64", "i32", 8)  # A result that leaves 32 bits faults. The narrower types wrap.
INT32 = DType("int32", "i32", 4)
INT16 = DType("int16", "i32", 2)
INT8 = DType("int8", "i32", 1)
UINT8 = DType("uint8", "i32", 1)
BOOL = DType("bool", "bool", 1)

DTYPES = FLOAT32, FLOAT16, BFLOAT16, INT64, INT32, INT16, INT8, UINT8, BOOL
TOO_WIDE = "an integer beyond 32 bits"


class NoKernel(Exception):
    """No kernel can do this operation, with these arguments. Its text says which of them."""
