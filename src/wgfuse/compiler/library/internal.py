"""The primitives of wgfuse's own kernels and of `Random`."""

from __future__ import annotations

import dataclasses

from wgfuse.compiler import intrinsics
from wgfuse.compiler.frontend import arrays, results, scalars
from wgfuse.compiler.frontend.context import COPY_ROWS, Context
from wgfuse.compiler.frontend.values import Access, Array, Number, Scalar, describe, is_scalar
from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.library.registry import handles
from wgfuse.core import philox


@handles(intrinsics.own)
def _own(cx: Context, row: Array) -> Array:
    if COPY_ROWS in cx.decisions:
        return arrays.copy(cx, row)
    storage = dataclasses.replace(row.storage, access=Access.BORROWED, remedy=COPY_ROWS)
    return dataclasses.replace(row, storage=storage)


@handles(intrinsics.as_score, keeps=True)
def _as_score(cx: Context, objective: object, value: object) -> Scalar:
    depth = len(cx.frames)
    results.point_at(cx, objective)
    value = results.present(cx, value)
    if isinstance(value, Array) and all(size == 1 for size in value.shape):
        value = arrays.load(cx, value, [0] * len(value.shape))
    if not is_scalar(value):
        cx.refuse(
            f"An objective must return one number, and this one returns {describe(value)}.",
            "Return the score alone.",
        )
    del cx.frames[depth:]
    return scalars.to_float(cx, value)


@handles(intrinsics.halt)
def _halt(cx: Context) -> None:
    cx.store(ir.DONE, ir.const(ir.U32, 1))


def _words(cx: Context, values: tuple[Scalar, ...]) -> list[ir.Operand]:
    words = (scalars.cast(cx, scalars.as_kind(value, True), ir.U32) for value in values)
    return [scalars.operand(cx, word, ir.U32) for word in words]


@handles(philox.philox)
def _philox(cx: Context, *counter_and_key: Scalar) -> tuple[Number, ...]:
    block = cx.op("philox", *_words(cx, counter_and_key))
    return tuple(Number(cx.op("lane", block, ir.const(ir.I32, i)), True) for i in range(4))


@handles(philox.below)
def _below(cx: Context, *words: Scalar) -> Number:
    return Number(cx.op("below", *_words(cx, words)), True)
