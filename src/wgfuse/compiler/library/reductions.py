"""NumPy's reductions. Each works on a view, so its length may be known only at run time."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import numpy as np

from wgfuse.compiler.frontend import arrays, operators, scalars
from wgfuse.compiler.frontend.arrays import Indices
from wgfuse.compiler.frontend.context import Context
from wgfuse.compiler.frontend.values import Array, Scalar, is_scalar
from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.library.registry import handles
from wgfuse.compiler.library.shapes import axis_of

Reduction = Callable[[Context, Array], Scalar]


def _reduces(*originals: object, method: str) -> Callable[[Reduction], Reduction]:
    """Extends a reduction of a whole array with `axis` and `keepdims`."""

    def register(whole: Reduction) -> Reduction:
        @handles(*originals, method=method)
        def handler(
            cx: Context, a: object, axis: object = None, *, keepdims: object = False
        ) -> object:
            array = arrays.as_array(cx, a)
            every = range(len(array.shape))
            if axis is None:
                gone = list(every)
            else:
                given = axis if isinstance(axis, tuple) else (axis,)
                gone = sorted({axis_of(cx, each, len(every)) for each in given})
            kept = [each for each in every if each not in gone]

            def part(axes: list[int]) -> Array:
                shape, strides = array.shape, array.strides
                return arrays.view(array, [shape[i] for i in axes], [strides[i] for i in axes])

            def entry(at: Indices) -> Scalar:
                offset = arrays.position(cx, array.offset, at, part(kept).strides)
                result = whole(cx, dataclasses.replace(part(gone), offset=offset))
                return scalars.as_kind(result, True)

            if scalars.constant(cx, operators.truth(cx, keepdims), "`keepdims`"):
                shape = [1 if i in gone else array.shape[i] for i in every]
                return arrays.generate(cx, shape, lambda at: entry(tuple(at[i] for i in kept)))
            if is_scalar(a) and whole in (_any, _all):  # Keeps a known number known.
                return scalars.cast(cx, a, ir.BOOL)
            return arrays.generate(cx, part(kept).shape, entry) if kept else entry(())

        return whole

    return register


def _accumulator(cx: Context, array: Array) -> ir.Type:
    """NumPy adds booleans and uint32 up in 64 bits, so here they fault before they wrap."""
    return ir.F32 if array.storage.type is ir.F32 else ir.I32


@_reduces(np.sum, method="sum")
def _sum(cx: Context, array: Array) -> Scalar:
    type = _accumulator(cx, array)
    return arrays.total(cx, array.shape, type, lambda at: arrays.load(cx, array, at))


@_reduces(np.mean, method="mean")
def _mean(cx: Context, array: Array) -> Scalar:
    total = arrays.total(cx, array.shape, ir.F32, lambda at: arrays.load(cx, array, at))
    return scalars.divide(cx, total, arrays.size(cx, array.shape))


def _fold(cx: Context, array: Array, start: Scalar, step: Callable[..., Scalar]) -> Scalar:
    return arrays.fold(
        cx, array.shape, [start], lambda at, result: [step(result, arrays.load(cx, array, at))]
    )[0]


@_reduces(np.prod, method="prod")
def _prod(cx: Context, array: Array) -> Scalar:
    one = scalars.cast(cx, 1, _accumulator(cx, array))
    return _fold(cx, array, one, lambda a, b: scalars.arithmetic(cx, "mul", a, b))


@_reduces(np.any, method="any")
def _any(cx: Context, array: Array) -> Scalar:
    return _fold(cx, array, False, lambda a, b: scalars.bitwise(cx, "or", a, scalars.truth(cx, b)))


@_reduces(np.all, method="all")
def _all(cx: Context, array: Array) -> Scalar:
    return _fold(cx, array, True, lambda a, b: scalars.bitwise(cx, "and", a, scalars.truth(cx, b)))


def _first(cx: Context, array: Array, name: str) -> Scalar:
    occupied = scalars.truth(cx, arrays.size(cx, array.shape))
    scalars.require(cx, occupied, ValueError, f"{name} of an empty array")
    return arrays.load(cx, array, [0] * len(array.shape))


def _extreme(cx: Context, array: Array, op: str) -> Scalar:
    first = _first(cx, array, op)
    return _fold(cx, array, first, lambda a, b: scalars.extreme(cx, op, a, b, numpy=True))


@_reduces(np.min, np.amin, method="min")
def _min(cx: Context, array: Array) -> Scalar:
    return _extreme(cx, array, "min")


@_reduces(np.max, np.amax, method="max")
def _max(cx: Context, array: Array) -> Scalar:
    return _extreme(cx, array, "max")


def _position(cx: Context, array: Array, name: str, beats: str) -> Scalar:
    """Where the first extreme value is. As in NumPy, the first NaN beats everything."""
    dense = [arrays.size(cx, array.shape[axis + 1 :]) for axis in range(len(array.shape))]

    def step(at: Indices, best: Scalar, where: Scalar) -> list[Scalar]:
        value = arrays.load(cx, array, at)
        ahead = scalars.truth(cx, scalars.compare(cx, beats, value, best))
        settled = scalars.is_nan(cx, best)
        takes = scalars.either(cx, ahead, scalars.is_nan(cx, value))
        takes = scalars.truth(cx, scalars.bitwise(cx, "and", takes, scalars.negate(cx, settled)))
        here = arrays.position(cx, 0, at, dense)
        return [scalars.select(cx, takes, value, best), scalars.select(cx, takes, here, where)]

    return arrays.fold(cx, array.shape, [_first(cx, array, name), 0], step)[1]


@_reduces(np.argmin, method="argmin")
def _argmin(cx: Context, array: Array) -> Scalar:
    return _position(cx, array, "argmin", "lt")


@_reduces(np.argmax, method="argmax")
def _argmax(cx: Context, array: Array) -> Scalar:
    return _position(cx, array, "argmax", "gt")
