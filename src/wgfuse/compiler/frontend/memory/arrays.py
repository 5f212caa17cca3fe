"""Arrays as strided views of storage, and whole-array operations as loops over their elements.

Loops stay loops here. Whether to unroll them into registers is a later pass's choice.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterable, Sequence

from wgfuse.compiler import dtypes
from wgfuse.compiler.dtypes import BOOL, INT64, DType
from wgfuse.compiler.frontend.live.host import strides_of
from wgfuse.compiler.frontend.memory import capacities
from wgfuse.compiler.frontend.memory.capacities import MAX_ELEMENTS
from wgfuse.compiler.frontend.numbers import arithmetic, inequalities, scalars
from wgfuse.compiler.frontend.state.context import Context, Unreachable
from wgfuse.compiler.frontend.state.decisions import BROADCASTS
from wgfuse.compiler.frontend.values import (
    Array,
    Int,
    Number,
    Range,
    Reservation,
    Scalar,
    Storage,
    classes_of,
    is_widened,
    may_be_bool,
    type_of,
)
from wgfuse.compiler.frontend.wording import shape_text, widening_text
from wgfuse.compiler.inputs import Word
from wgfuse.compiler.ir import nodes as ir
from wgfuse.core.errors import UnequalLengths

Indices = tuple[Int, ...]


def ints(shape: Sequence[Int]) -> tuple[int, ...]:
    """A shape that is already known in full."""
    sizes = tuple(size for size in shape if isinstance(size, int))
    assert len(sizes) == len(shape)
    return sizes


def settled(cx: Context, size: object, role: str = "The size of a new array") -> Int:
    """A size, which is a constant if the arguments that all rows share decide it."""
    number = scalars.index(cx, size, role)
    if isinstance(number, Number):
        if cx.write_out:
            return scalars.constant(cx, number, role)
        if all(isinstance(each, Word) for each in number.specialisations or ()):
            cx.retry_with(number.specialisations)
        cx.speculated = True
    return number


def fixed(cx: Context, shape: Sequence[object]) -> tuple[int, ...]:
    """A shape that must be known at compile time."""
    sizes = tuple(scalars.constant(cx, size, "The size of this array") for size in shape)
    if any(size < 0 for size in sizes):
        cx.fault(ValueError, "negative dimensions are not allowed")
    if math.prod(sizes) > MAX_ELEMENTS:
        cx.refuse(
            f"An array of shape {shape_text(sizes)} is too large: each row would need its own, "
            f"and the limit is {MAX_ELEMENTS:,} elements.",
            "Keep running totals in a loop, not every intermediate value.",
        )
    return sizes


def allocate(
    cx: Context, type: DType, shape: tuple[int, ...], name: str = "", listed: bool = False
) -> Array:
    """A new array. The caller must write every element."""
    local = ir.Local(cx.formats.type(type), max(math.prod(shape), 1), name)
    return Array(Storage(local, type, local.type), 0, shape, strides_of(shape), listed)


def new(cx: Context, type: DType, shape: Sequence[object]) -> Array:
    """A new array of a shape that the program gave. The caller must write every element."""
    return _planned(cx, shape)[1](type)


def _planned(cx: Context, shape: Sequence[object]) -> tuple[Indices, Callable[[DType], Array]]:
    """The sizes of a new array, and the means to make it once its type is known."""
    sizes = tuple(settled(cx, size) for size in shape)
    width = math.prod(fixed(cx, [size for size in sizes if isinstance(size, int)]))
    if scalars.known(*sizes):
        return sizes, lambda type: allocate(cx, type, ints(sizes))
    reservation, items = Reservation(), list[Scalar]([1])
    for size in sizes:
        if isinstance(size, Number):
            natural = inequalities.holds(cx, "le", 0, size)
            scalars.require(cx, natural, ValueError, "negative dimensions are not allowed")
            items[0] = arithmetic.binary(cx, "mul", items[0], size)
    capacities.require(cx, reservation, scalars.to_int(cx, items[0]))
    strides = dense_strides(cx, sizes)
    return sizes, lambda type: Array(
        capacities.storage(cx, reservation, type, width), 0, sizes, strides
    )


def dense_strides(cx: Context, shape: Sequence[Int]) -> Indices:
    return tuple(size(cx, shape[axis + 1 :]) for axis in range(len(shape)))


def inherit_widening(result: Array, sources: Iterable[Scalar | Array]) -> None:
    """Marks a new array that has its type only because some of its sources were widened."""
    deciding = [source for source in sources if type_of(source) is result.storage.type]
    if deciding and all(map(is_widened, deciding)):
        result.storage.mixed = dtypes.merged(*map(classes_of, deciding))


def is_mask(cx: Context, value: object) -> bool:
    """Whether it is an array of booleans, for an operation that treats integers differently."""
    if isinstance(value, Array) and value.storage.type.integer and may_be_bool(value):
        cx.refuse(
            f"This holds {widening_text(classes_of(value))}, and here they mean different things.",
            "Start it with `False` in place of 0, or convert it with `np.array(..., dtype=int)`.",
        )
    return isinstance(value, Array) and value.storage.type is BOOL


def view(array: Array, shape: Sequence[Int], strides: Sequence[Int]) -> Array:
    return dataclasses.replace(array, shape=tuple(shape), strides=tuple(strides))


def read_only(array: Array) -> Array:
    return dataclasses.replace(array, writable=False)


def check_writable(cx: Context, array: Array) -> None:
    scalars.require(cx, array.writable, ValueError, "assignment destination is read-only")


def size(cx: Context, shape: Sequence[Int]) -> Int:
    total: Int = 1
    for length in shape:
        total = scalars.address(cx, "mul", total, length)
    return total


# Elements


def position(cx: Context, start: Int, indices: Sequence[Int], strides: Sequence[Int]) -> Int:
    for index, stride in zip(indices, strides, strict=True):
        start = scalars.address(cx, "add", start, scalars.address(cx, "mul", index, stride))
    return start


def range_item(cx: Context, items: Range, index: Int) -> Int:
    """The item of a range at an index that is within it."""
    parts = [items.start, items.step, items.length]
    if scalars.known(*parts):
        start, step, length = ints(parts)
        parts.append(start + step * length)
    wide = any(map(scalars.is_wide, parts))
    step_taken = scalars.address(cx, "mul", index, items.step, wide)
    return scalars.address(cx, "add", items.start, step_taken, wide)


def row_of(cx: Context, array: Array, index: Int) -> Array:
    """A view at one place of the first axis, which must be in range."""
    offset = position(cx, array.offset, [index], array.strides[:1])
    return dataclasses.replace(view(array, array.shape[1:], array.strides[1:]), offset=offset)


def _fetch(cx: Context, array: Array, indices: Sequence[Int]) -> Scalar:
    storage, at = array.storage, position(cx, array.offset, indices, array.strides)
    if storage.known and isinstance(at, int) and 0 <= at - storage.known[0] < storage.known[1].size:
        return scalars.as_kind(storage.known[1][at - storage.known[0]], not array.listed)
    value = cx.load(storage.memory, storage.stored, scalars.offset(cx, at))
    value.hint = cx.view_names.get(array, "")
    specialisations = at.specialisations if storage.known and isinstance(at, Number) else None
    return Number(value, classes_of(array), specialisations)


def put(cx: Context, array: Array, indices: Sequence[Int], value: Scalar) -> None:
    type = array.storage.type
    stored = scalars.operand(cx, scalars.cast(cx, value, type), type)
    at = position(cx, array.offset, indices, array.strides)
    stored = scalars.converted(cx, stored, array.storage.stored)
    cx.store(array.storage.memory, stored, scalars.offset(cx, at))


def load(cx: Context, array: Array, indices: Sequence[Int]) -> Scalar:
    """An element, at indices that are known to be in range."""
    cx.note_read(array.storage)
    return _fetch(cx, array, indices)


def item(cx: Context, whole: Array, part: Array) -> Scalar | Array:
    """What indexing gives: a view, or a number if no dimension is left."""
    if part.shape:
        return part
    cx.view_names[part] = cx.view_names.get(whole, "")
    return load(cx, part, ())


def each(
    cx: Context, shape: Sequence[Int], body: Callable[[Indices], object], disjoint: bool = False
) -> None:
    """Emits nested loops over `shape`. Unlike `control.loop`, it evaluates the body once.

    With `disjoint`, the caller vouches that no pass touches an element that another sets.
    """

    def nest(indices: Indices) -> None:
        if len(indices) == len(shape):
            body(indices)
        elif (length := shape[len(indices)]) == 1:
            nest((*indices, 0))
        else:
            loop = ir.For(ir.Value(ir.I32), scalars.offset(cx, length), [], location=cx.location())
            loop.disjoint = disjoint
            cx.emit(loop)
            state, depth, trail = cx.state.fork(), len(cx.frames), cx.trail
            try:
                with cx.inside(loop.body, repeats=True):
                    nest((*indices, Number(loop.index)))
            except Unreachable:  # The body is certain to fault, if it runs at all.
                if isinstance(length, int) and length > 0:
                    raise
                del cx.frames[depth:]
                cx.state, cx.trail = state, trail
            # The scope of a closure that a pass made has values that are not defined out here.
            for ref in [ref for ref in cx.state.heap if ref not in state.heap]:
                del cx.state.heap[ref]

    nest(())


def transfer(cx: Context, target: Array, source: Array) -> None:
    """A copy that the program did not ask for, and so neither a read nor a write."""
    each(cx, target.shape, lambda at: put(cx, target, at, _fetch(cx, source, at)))


def fill(cx: Context, target: Array, value: Scalar | Array) -> None:
    """Writes a number, or an array of the same shape, to memory that the program cannot see yet."""
    if isinstance(value, Array):
        cx.note_read(value.storage)
        transfer(cx, target, value)
    else:
        each(cx, target.shape, lambda at: put(cx, target, at, value))


# Whole arrays


def generate(cx: Context, shape: Sequence[object], element: Callable[[Indices], Scalar]) -> Array:
    """A new array of whatever type `element` gives."""
    (sizes, make), made = _planned(cx, shape), list[Array]()

    def one(at: Indices) -> None:
        value = element(at)
        made.append(make(type_of(value)))
        put(cx, made[0], at, value)
        made[0].storage.c_ordered = len(sizes) < 2
        if is_widened(value):
            made[0].storage.mixed = classes_of(value)

    each(cx, sizes, one)
    return made[0] if made else make(INT64)  # If it gets here, there are no elements.


def stack_rows(
    cx: Context, count: Int, row: Callable[[Int], Scalar | Array], type: DType | None
) -> Array:
    """A new array of whatever shape `row` gives at each index."""
    models: list[Scalar | Array] = []
    with cx.inside([]):  # Only to learn the shape.
        each(cx, [Number(ir.Value(ir.I32))], lambda at: models.append(row(at[0])))
    model = models[0] if models else 0.0
    result = new(cx, type or type_of(model), (count, *fixed(cx, shape_of(model))))

    each(cx, result.shape[:1], lambda at: fill(cx, row_of(cx, result, at[0]), row(at[0])))
    if type is None:
        inherit_widening(result, [model])
    return result


def copy(cx: Context, array: Array, type: DType | None = None, *, c_ordered: bool = False) -> Array:
    def element(at: Indices) -> Scalar:
        value = load(cx, array, at)
        return scalars.cast(cx, value, type) if type else value

    result = generate(cx, array.shape, element)
    result.storage.c_ordered |= c_ordered
    return result


def copy_or_view(cx: Context, array: Array) -> Array:
    """A copy in C order, for where NumPy may return either a copy or a view."""
    return in_place_of_view(cx, copy(cx, array, c_ordered=True), array)


def in_place_of_view(cx: Context, result: Array, source: Array) -> Array:
    """`result`, noted as a possible alias of the array that NumPy would give a view of."""
    pair = [(result.storage, source.storage)]
    cx.state.aliasing = cx.state.aliasing.after_copies(pair, lambda _: True)
    return result


def shape_of(value: Scalar | Array) -> tuple[Int, ...]:
    return value.shape if isinstance(value, Array) else ()


def shapes_text(*shapes: Sequence[Int]) -> str:
    return " and ".join(shape_text(tuple(shape)) for shape in shapes)


def broadcast_shapes(cx: Context, *shapes: Sequence[Int]) -> Indices:
    shapes = tuple([settled(cx, size) for size in shape] for shape in shapes)
    result = []
    for sizes in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
        constants = {size for size in sizes if isinstance(size, int)} - {1}
        if len(constants) > 1:
            cx.refuse(
                f"Shapes {shapes_text(*shapes)} cannot be broadcast together.",
                "Along each axis, counted from the last, the sizes must be equal or 1.",
            )
        common: Int = next(iter(constants), 1)
        for size in dict.fromkeys(size for size in sizes if isinstance(size, Number)):
            common = _broadcast(cx, common, size, max(map(len, shapes)))
        result.append(common)
    return tuple(reversed(result))


def equal_sizes(cx: Context, a: Int, b: Int) -> bool | Number:
    return a is b or inequalities.holds(cx, "eq", a, b)


def _may_stretch(cx: Context, dimensions: int) -> bool:
    """Whether a size that only the kernel knows may be 1, where others are not.

    That is rare among vectors, and to allow for it hides from the passes which element is read.
    """
    return dimensions > 1 or BROADCASTS in cx.decisions


def _assume_equal(cx: Context, a: Int, b: Int) -> None:
    scalars.require(cx, equal_sizes(cx, a, b), UnequalLengths, "these vectors differ in length")


def _broadcast(cx: Context, a: Int, b: Number, dimensions: int) -> Int:
    if a == 1:
        return b
    if not _may_stretch(cx, dimensions):
        _assume_equal(cx, a, b)
        return a
    single = equal_sizes(cx, a, 1)
    fits = scalars.either(
        cx, scalars.either(cx, equal_sizes(cx, a, b), equal_sizes(cx, b, 1)), single
    )
    scalars.require(cx, fits, ValueError, "operands could not be broadcast together")
    return scalars.to_int(cx, scalars.select(cx, single, b, a))


def element(cx: Context, value: Scalar | Array, at: Indices, shape: Sequence[Int]) -> Scalar:
    """The element of `value` that broadcasting to `shape` puts at `at`."""
    if not isinstance(value, Array):
        return value
    indices = []
    for axis, size in enumerate(value.shape, -len(value.shape)):
        if isinstance(size, int):
            indices.append(0 if size == 1 else at[axis])
        elif not _may_stretch(cx, len(shape)):
            indices.append(at[axis])
        else:  # Put this way, the test folds away wherever the two sizes prove to be one value.
            whole = equal_sizes(cx, size, shape[axis])
            indices.append(scalars.to_int(cx, scalars.select(cx, whole, at[axis], 0)))
    return load(cx, value, indices)


def fitted(cx: Context, source: Scalar | Array, shape: Indices, target: Storage) -> Scalar | Array:
    """`source`, checked to broadcast to `shape`, and safe to read while `target` is written."""
    if not isinstance(source, Array):
        return source
    while len(source.shape) > len(shape) and source.shape[0] == 1:
        source = view(source, source.shape[1:], source.strides[1:])
    fitting = [len(source.shape) <= len(shape)]
    for own, wanted in zip(source.shape[::-1], shape[::-1], strict=False):
        if own is not wanted and own != 1:
            own, wanted = settled(cx, own), settled(cx, wanted)
            fits = scalars.either(cx, equal_sizes(cx, own, wanted), equal_sizes(cx, own, 1))
            if isinstance(own, Number) and not _may_stretch(cx, len(shape)):
                _assume_equal(cx, own, wanted)
            elif isinstance(fits, Number):
                scalars.require(cx, fits, ValueError, "the values do not fit the target's shape")
            fitting.append(fits is not False)
    if not all(fitting):
        cx.refuse(
            f"Values of shape {shape_text(source.shape)} do not fit a target of shape "
            f"{shape_text(shape)}.",
            "Slice the target, or the values, so that the shapes agree.",
        )
    return copy(cx, source) if source.storage is target else source


def write(cx: Context, target: Array, value: Scalar | Array) -> None:
    """Broadcasts `value` into an array that is known to be writable."""
    source, shape = fitted(cx, value, target.shape, target.storage), target.shape
    each(cx, shape, lambda at: put(cx, target, at, element(cx, source, at, shape)))
    cx.note_write(target.storage, target.listed)
