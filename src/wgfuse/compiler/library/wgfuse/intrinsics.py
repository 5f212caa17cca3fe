"""The IR for each function of `compiler/intrinsics.py`."""

from __future__ import annotations

import dataclasses
import itertools

import numpy as np

from wgfuse.compiler import intrinsics
from wgfuse.compiler.dtypes import FLOAT64
from wgfuse.compiler.frontend import results
from wgfuse.compiler.frontend.memory import arrays
from wgfuse.compiler.frontend.numbers import scalars
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.state.decisions import COPY_ROWS
from wgfuse.compiler.frontend.values import Access, Array, Number, Scalar, is_scalar, type_of
from wgfuse.compiler.frontend.wording import describe
from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.library.registry import handles
from wgfuse.compiler.library.wgfuse.random import words_of
from wgfuse.core.precision import all_floats_are_single

# How a float64's high word differs from a float32.
_EXTRA_EXPONENT_BITS, _EXTRA_BIAS = ir.const(ir.U32, 3), ir.const(ir.U32, (1023 - 127) << 20)


@handles(intrinsics.own)
def _own(cx: Context, row: Array) -> Array:
    if COPY_ROWS in cx.decisions:
        return arrays.copy(cx, row)
    storage = dataclasses.replace(row.storage, access=Access.BORROWED, copy_decision=COPY_ROWS)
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
    return scalars.to_float(cx, scalars.as_kind(value, False))


@handles(intrinsics.halt)
def _halt(cx: Context) -> None:
    cx.store(ir.DONE, ir.const(ir.U32, 1))


@handles(all_floats_are_single)
def _all_floats_are_single(cx: Context) -> bool:
    return cx.formats.precision == "float32"


@handles(intrinsics.is_single)
def _is_single(cx: Context, x: Scalar) -> bool:
    return cx.formats.type(type_of(x)) is ir.F32


@handles(intrinsics.high_word)
def _high_word(cx: Context, x: Scalar) -> Scalar:
    if scalars.known(x):
        return intrinsics.high_word(x)
    word = cx.op("high_word", scalars.operand(cx, x, FLOAT64))
    return Number(cx.op("to_i32", word), frozenset([np.int32]))


@handles(intrinsics.low_word)
def _low_word(cx: Context, x: Scalar) -> Scalar:
    if scalars.known(x):
        return intrinsics.low_word(x)
    return Number(cx.op("low_word", scalars.operand(cx, x, FLOAT64)))


@handles(intrinsics.from_words)
def _from_words(cx: Context, low: Scalar, high: Scalar) -> Scalar:
    if scalars.known(low, high):
        return intrinsics.from_words(low, high)
    return Number(cx.op("f64_from_words", *words_of(cx, (low, high))), frozenset([np.float64]))


@handles(intrinsics.rough_reciprocal)
def _rough_reciprocal(cx: Context, x: Scalar) -> Scalar:
    return _widened(cx, cx.op("div_fast", ir.const(ir.F32, 1), _narrowed(cx, x)))


@handles(intrinsics.rough_reciprocal_root)
def _rough_reciprocal_root(cx: Context, x: Scalar) -> Scalar:
    return _widened(cx, cx.op("div_fast", ir.const(ir.F32, 1), cx.op("sqrt", _narrowed(cx, x))))


def _narrowed(cx: Context, x: Scalar) -> ir.Operand:
    """The float32 with a float64's high word. To move bits is quicker than to convert."""
    word = cx.op("sub", cx.op("high_word", scalars.operand(cx, x, FLOAT64)), _EXTRA_BIAS)
    return cx.op("f32_from_word", cx.op("shl", word, _EXTRA_EXPONENT_BITS))


def _widened(cx: Context, x: ir.Operand) -> Number:
    word = cx.op("add", cx.op("shr", cx.op("f32_word", x), _EXTRA_EXPONENT_BITS), _EXTRA_BIAS)
    return Number(cx.op("f64_from_words", ir.const(ir.U32, 0), word), frozenset([np.float64]))


@handles(intrinsics.bit_window)
def _bit_window(cx: Context, table: int, start: Scalar, count: int) -> tuple[Number, ...]:
    """A barrel shifter: each bit of `start` chooses whether the words move by its worth."""

    def word(value: int) -> ir.Const:
        return ir.const(ir.U32, value)

    (first,), stages = words_of(cx, (start,)), (table.bit_length() // 32).bit_length()
    words: list[ir.Operand] = [word(table >> 32 * i) for i in range(count + 2**stages)]
    for stage in reversed(range(stages)):
        stays = cx.op("eq", cx.op("and", first, word(32 << stage)), word(0))
        pairs = zip(words, words[2**stage :], strict=False)
        words = [cx.op("select", stays, *pair) for pair in pairs]
    down = cx.op("and", first, word(31))
    up = cx.op("sub", word(31), down)
    return tuple(
        Number(cx.op("or", cx.op("shr", low, down), cx.op("shl", cx.op("shl", high, word(1)), up)))
        for low, high in itertools.pairwise(words)
    )
