"""Integer indices and slices: bounds checks, Python's clamping, and NumPy's basic indexing."""

from __future__ import annotations

from wgfuse.compiler.dtypes import BOOL
from wgfuse.compiler.frontend.memory import arrays
from wgfuse.compiler.frontend.numbers import inequalities, scalars
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import Array, Int, Number, Slice, is_scalar, type_of
from wgfuse.compiler.frontend.wording import describe
from wgfuse.compiler.ir import nodes as ir

_MOST_TRIMMED = 64  # A slice may start so far past an empty array's end, where nothing is read.
_RECENT = 64  # How many statements back to look for those that compute a slice's bounds.


def in_range(cx: Context, key: object, length: Int, message: str) -> Int:
    """An index counted from the start. It faults if it is out of range."""
    index = (scalars.integer if scalars.is_wide(length) else scalars.index)(cx, key, "An index")
    if isinstance(index, int) and scalars.is_wide(index) and not scalars.is_wide(length):
        cx.fault(IndexError, message)
    if isinstance(index, int):
        at = scalars.address(cx, "add", index, length) if index < 0 else index
    else:
        at = scalars.address(cx, "add", index, _if_negative(cx, index, length, 0))
    inside = scalars.both(
        cx, inequalities.holds(cx, "le", 0, at), inequalities.holds(cx, "lt", at, length)
    )
    if length == 0:
        cx.fault(IndexError, message)
    scalars.require(cx, inside, IndexError, message)
    return at


def _if_negative(cx: Context, number: Int, yes: Int, no: Int) -> Int:
    negative = inequalities.holds(cx, "lt", number, 0)
    return scalars.to_int(cx, scalars.select(cx, negative, yes, no))


def known_slice(cx: Context, key: Slice) -> slice:
    start, stop, step = (
        None if bound is None else scalars.constant(cx, bound, "A bound of this slice")
        for bound in (key.start, key.stop, key.step)
    )
    if step == 0:
        cx.fault(ValueError, "slice step cannot be zero")
    return slice(start, stop, step)


def slice_of(cx: Context, key: Slice, length: Int) -> tuple[Int, int, Int]:
    """The first index, the step and the count, with Python's clamping."""
    step = known_slice(cx, Slice(None, None, key.step)).step or 1
    low, high = (0, length) if step > 0 else (-1, scalars.address(cx, "sub", length, 1))

    def clamp(bound: object, default: Int) -> Int:
        if bound is None:
            return default
        given = scalars.integer(cx, bound, "A bound of a slice")
        given = given if scalars.is_wide(length) else scalars.clamped(cx, given)
        at = scalars.address(cx, "add", given, _if_negative(cx, given, length, 0))
        return scalars.address(cx, "min", scalars.address(cx, "max", at, low), high)

    start = clamp(key.start, low if step > 0 else high)
    stop = clamp(key.stop, high if step > 0 else low)
    span = scalars.address(cx, "sub", *((stop, start) if step > 0 else (start, stop)))
    if key.start is not None or key.stop is not None:
        span = scalars.address(cx, "max", span, 0)
    if isinstance(span, Number) and step > 0 and (width := _width(cx, key)) is not None:
        span = scalars.address(cx, "min", span, width)  # It changes nothing, but is a bound.
    rounded_up = scalars.address(cx, "add", span, abs(step) - 1)
    return start, step, scalars.address(cx, "floordiv", rounded_up, abs(step))


def _slice_of_axis(cx: Context, key: Slice, length: Int) -> tuple[Int, int, Int]:
    """`[1:]` and `[:-1]` get their counts in one form, so that the two need no broadcasting."""
    start, stop = 0 if key.start is None else key.start, key.stop
    if isinstance(length, Number) and key.step is None and isinstance(start, int):
        trimmed = 0 if stop is None else -stop if isinstance(stop, int) and stop < 0 else -1
        if min(start, trimmed) >= 0 and 0 < start + trimmed <= _MOST_TRIMMED:
            left = scalars.address(cx, "sub", length, start + trimmed)
            return int(start), 1, scalars.address(cx, "max", left, 0)
    return slice_of(cx, key, length)


def _width(cx: Context, key: Slice) -> int | None:
    """The `n` of `[-n:]`, `[i - n : i]` or `[i : i + n]`, if it is a constant."""
    if key.stop is None:
        return -key.start if isinstance(key.start, int) and key.start < 0 else None
    recent = {s.result: s for s in cx.block[-_RECENT:] if isinstance(s, ir.Let)}

    def split(bound: object) -> tuple[object, int]:
        let = recent.get(bound.operand) if isinstance(bound, Number) else None  # type: ignore[arg-type]
        if let and let.op == "to_i64":
            return split(Number(let.args[0]))
        if let and let.op in ("add", "sub") and isinstance(offset := let.args[1], ir.Const):
            base, more = split(Number(let.args[0]))
            return base, more + (offset.value if let.op == "add" else -offset.value)
        return bound.operand if isinstance(bound, Number) else object(), 0

    (one, low), (other, high) = split(key.start), split(key.stop)
    return high - low if one is other and 0 <= high - low <= ir.INT_MAX else None


def subarray(cx: Context, array: Array, key: object) -> Array:
    keys = list(key) if isinstance(key, tuple) else [key]
    missing = len(array.shape) - sum(part is not None and part is not Ellipsis for part in keys)
    ellipses = [place for place, part in enumerate(keys) if part is Ellipsis]
    if missing < 0 or len(ellipses) > 1:
        cx.refuse(f"There are too many indices for {describe(array)}.", "Give one for each axis.")
    place = ellipses[0] if ellipses else len(keys)
    keys[place : place + 1] = [Slice(None, None, None)] * missing

    offset, shape, strides, axis = array.offset, list[Int](), list[Int](), 0
    for part in keys:
        if part is None:
            shape.append(1)
            strides.append(0)
            continue
        length, stride = array.shape[axis], array.strides[axis]
        if isinstance(part, Slice):
            first, step, count = _slice_of_axis(cx, part, length)
            shape.append(count)
            strides.append(scalars.address(cx, "mul", stride, step))
        elif not is_scalar(part) or (type_of(part) is BOOL and not array.listed):
            cx.refuse(
                f"Indexing an array with {describe(part)} is not supported.",
                "Use integers, slices, and arrays of integers or booleans.",
            )
        else:
            size = f" with size {length}" if isinstance(length, int) else ""
            first = in_range(cx, part, length, f"index is out of bounds for axis {axis}{size}")
        offset = arrays.position(cx, offset, [first], [stride])
        axis += 1
    return Array(array.storage, offset, tuple(shape), tuple(strides), array.listed, array.writable)
