"""The IR for the primitives beneath `Stream`, from `core/philox.py` and `core/sampling.py`."""

from __future__ import annotations

from collections.abc import Iterable

from wgfuse.compiler.dtypes import FLOAT64, INT64, UINT32
from wgfuse.compiler.frontend.memory import arrays
from wgfuse.compiler.frontend.numbers import arithmetic, inequalities, scalars
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import Array, Int, Number, Scalar
from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.library.numpy.shapes import sizes
from wgfuse.compiler.library.registry import element_type, handles
from wgfuse.core import philox, sampling


def words_of(cx: Context, values: Iterable[Scalar]) -> list[ir.Operand]:
    return [scalars.operand(cx, _low_bits(cx, value), UINT32) for value in values]


@handles(philox.philox)
def _philox(cx: Context, *counter_and_key: Scalar) -> tuple[Number, ...]:
    block = cx.op("philox", *words_of(cx, counter_and_key))
    return tuple(Number(cx.op("lane", block, ir.const(ir.I32, i))) for i in range(4))


@handles(philox.word_at)
def _word_at(cx: Context, *stream_and_position: Scalar) -> Number:
    *stream, position = stream_and_position
    return Number(cx.op("draw", *words_of(cx, stream), scalars.operand(cx, position, INT64)))


@handles(philox.low_bits)
def _low_bits(cx: Context, number: Scalar) -> Scalar:
    return scalars.cast(cx, scalars.as_kind(number, True), UINT32)


@handles(philox.below)
def _below(cx: Context, *words: Scalar) -> Number:
    return Number(cx.op("below", *words_of(cx, words)))


@handles(philox.runs_out)
def _runs_out(cx: Context, position: Int, skipped: Int, words: int) -> scalars.Truth:
    if scalars.known(position, skipped):
        return philox.runs_out(position, skipped, words)  # type: ignore[arg-type]
    if not cx.formats.int64:  # Counts of 32 bits overflow long before a stream ends.
        return False
    taken = scalars.address(cx, "mul", skipped, philox.WORDS, wide=True)
    last = scalars.address(cx, "sub", philox.WORDS * philox.BLOCKS - words, taken)
    return inequalities.holds(cx, "lt", last, position)


@handles(sampling.cosine)
def _cosine(cx: Context, angle: Scalar) -> Scalar:
    return arithmetic.floating(cx, "cos", angle)


@handles(sampling.unwritten)
def _unwritten(cx: Context, shape: object, dtype: object) -> Array:
    return arrays.new(cx, element_type(cx, dtype) or FLOAT64, sizes(cx, shape))
