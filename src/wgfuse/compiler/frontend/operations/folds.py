"""Loops over arrays that carry numbers along: sums, and products of matrices."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from wgfuse.compiler import dtypes
from wgfuse.compiler.dtypes import DType
from wgfuse.compiler.frontend.memory import arrays
from wgfuse.compiler.frontend.numbers import arithmetic, scalars
from wgfuse.compiler.frontend.operations import coercion
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import Array, Int, Number, Scalar, type_of
from wgfuse.compiler.frontend.wording import describe
from wgfuse.compiler.ir import nodes as ir


def fold(
    cx: Context,
    shape: Sequence[Int],
    start: Sequence[Scalar],
    step: Callable[..., Sequence[Scalar]],
    compensated: bool = False,
    disjoint: bool = False,
) -> list[Scalar]:
    """A loop over `shape` that carries numbers: `step(indices, *carried)` gives the next ones."""
    types = list(map(type_of, start))
    variables = [
        ir.Local(cx.formats.type(type), compensated=compensated and type.floating) for type in types
    ]

    def put(values: Sequence[Scalar]) -> None:
        for variable, type, value in zip(variables, types, values, strict=True):
            cx.store(variable, scalars.operand(cx, value, type))

    def get() -> list[Scalar]:
        pairs = zip(variables, types, strict=True)
        return [Number(cx.load(each, each.type), frozenset([type.cls])) for each, type in pairs]

    put(start)
    arrays.each(cx, shape, lambda at: put(step(at, *get())), disjoint)
    return get()


def total(
    cx: Context,
    shape: Sequence[Int],
    type: DType,
    term: Callable[..., Scalar],
    accurate: bool = False,
) -> Scalar:
    """The sum of `term(indices)`: in order, or if `accurate`, as exact as NumPy's pairwise sum."""
    terms = arrays.size(cx, shape)
    long = accurate and type.floating and not (isinstance(terms, int) and terms <= ir.SHORT_SUM)
    # Adding to -0.0 changes nothing, so the first addition can go. Adding to 0.0 can.
    occupied = all(isinstance(length, int) and length > 0 for length in shape)
    zero = scalars.cast(cx, -0.0 if occupied and not long else 0.0, type)

    def step(at: arrays.Indices, so_far: Scalar) -> list[Scalar]:
        return [arithmetic.binary(cx, "add", so_far, term(at))]

    return fold(cx, shape, [zero], step, compensated=long)[0]


def count(cx: Context, shape: Sequence[Int], holds: Callable[..., Scalar]) -> Scalar:
    """How often `holds(indices)`. Unlike a sum, it cannot overflow."""

    def step(at: arrays.Indices, so_far: Number) -> list[Scalar]:
        return [scalars.address(cx, "add", so_far, scalars.to_int(cx, holds(at)))]

    return fold(cx, shape, [0], step)[0]


def matmul(cx: Context, left: object, right: object) -> Scalar | Array:
    """The product is computed row by row. Column by column is no faster on an H200."""
    a, b = coercion.as_array(cx, left), coercion.as_array(cx, right)
    if not (1 <= len(a.shape) <= 2 and 1 <= len(b.shape) <= 2):
        cx.refuse(
            f"Products of {describe(a)} and {describe(b)} are not supported.",
            "Multiply vectors and matrices, in a loop if there is a stack of them.",
        )
    inner = a.shape[-1]
    aligned = inner is b.shape[0] or arrays.equal_sizes(
        cx, arrays.settled(cx, inner), arrays.settled(cx, b.shape[0])
    )
    if aligned is False:
        cx.refuse(
            f"Shapes {arrays.shapes_text(a.shape, b.shape)} cannot be multiplied.",
            "The last size of the first must equal the first size of the second.",
        )
    scalars.require(cx, aligned, ValueError, "the shapes of this product are not aligned")
    type = dtypes.common([a.storage.type, b.storage.type])
    rows = len(a.shape) - 1
    # Added in order, many float32 terms would lose far more than they do in NumPy's blocks.
    accurate = type is DType.FLOAT32 and cx.formats.precision is None

    def entry(at: arrays.Indices) -> Scalar:
        def term(k: arrays.Indices) -> Scalar:
            x, y = arrays.load(cx, a, at[:rows] + k), arrays.load(cx, b, k + at[rows:])
            return arithmetic.binary(cx, "mul", x, y)

        return scalars.cast(cx, total(cx, [inner], type, term, accurate), type)

    shape = a.shape[:-1] + b.shape[1:]
    return arrays.generate(cx, shape, entry) if shape else entry(())
