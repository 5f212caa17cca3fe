"""A kernel's arguments, coming in from buffers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from wgfuse.compiler import dtypes, inputs
from wgfuse.compiler.dtypes import BOOL
from wgfuse.compiler.frontend.item_layouts import ColumnLayout, Layout, RecordLayout
from wgfuse.compiler.frontend.memory import arrays, layouts, packing, stored
from wgfuse.compiler.frontend.numbers import scalars
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.state.decisions import COPY_ROWS
from wgfuse.compiler.frontend.values import (
    Access,
    Array,
    Contents,
    Identity,
    Int,
    Number,
    Record,
    Ref,
    Storage,
    Stored,
    assemble,
    classes_of,
)
from wgfuse.compiler.intrinsics import Surrogate
from wgfuse.compiler.ir import nodes as ir


class ArgumentReader:
    """Turns descriptions of inputs into values."""

    def __init__(
        self, cx: Context, thread: ir.Value, value_of: Callable[[inputs.Word], object]
    ) -> None:
        self._cx = cx
        self._thread = Number(thread)
        self._value_of = value_of
        self._made: dict[inputs.Input, object] = {}
        self._owned: dict[Identity, inputs.Origin] = {}

    def value(self, given: inputs.Input) -> object:
        if given not in self._made:
            self._made[given] = self._leaf(given)
        return self._made[given]

    def check_sharing(self) -> frozenset[inputs.Origin]:
        """Gives the arguments that the function changes, once all of it has been seen."""
        cx, names = self._cx, Counter(origin.serial for origin in self._owned.values())
        for identity, origin in self._owned.items():
            if identity in cx.changed and (origin.live in cx.host.seen or names[origin.serial] > 1):
                cx.give_up(
                    "This function changes part of an argument that it can also reach another way: "
                    "as a global, through a bound method, or as a view of the same array.",
                    "Reach it one way only, or copy it inside the function.",
                )
        return frozenset(origin for each, origin in self._owned.items() if each in cx.changed)

    def _ref(self, cls: type, contents: Contents, origin: inputs.Origin | None) -> Ref:
        if origin is None or not origin.owned:
            return Ref(cls, contents)
        ref = Ref(cls)
        self._cx.state.heap[ref] = contents
        self._owned[ref] = origin
        return ref

    def _group(self, given: inputs.Group) -> object:
        items = {key: self.value(item) for key, item in given.items}
        if issubclass(given.cls, tuple):
            return assemble(given.cls, items.values())
        if issubclass(given.cls, Surrogate):
            return Record(given.cls, tuple(items.values()))
        return self._ref(given.cls, items, given.origin)

    def _listing(self, given: inputs.Listing, split: bool) -> Ref:
        """Reads a long list. With `split`, its columns have an extra first axis for the rows."""
        cx, columns = self._cx, list[Array]()
        layout = self._layout(given.item, columns, split)
        items = Stored(layout, tuple(columns), None, columns[0].shape[0])
        borrowed = any(x.shape[1:] and x.storage.access is Access.BORROWED for x in columns)
        if borrowed and COPY_ROWS in cx.decisions:
            wider = stored.widened_for_stores(cx, layout)
            items = packing.extended(cx, stored.empty(cx, wider), items)
            cx.state.aliasing = cx.state.aliasing.after_copies(
                (), lambda each: all(each is not column.storage for column in columns)
            )
        return self._ref(list, items, given.origin)

    def _layout(self, given: inputs.Input, columns: list[Array], split: bool) -> Layout:
        if isinstance(given, inputs.Group):
            inner = tuple(self._layout(item, columns, split) for _, item in given.items)
            return RecordLayout(given.cls, tuple(range(len(inner))), inner, given.cls is list)
        assert isinstance(given, inputs.ColumnInput)
        column = self._column(given, split)
        columns += [column, self._part(given.plain, split)] if given.plain else [column]
        shape = arrays.ints(column.shape[1:])
        classes = classes_of(column) if shape else given.classes or classes_of(column)
        return ColumnLayout(classes, shape, column.listed and bool(shape))

    def _column(self, given: inputs.ColumnInput, split: bool) -> Array:
        column = self._part(given.tensor, split)
        column.storage.mixed = given.classes
        column.storage.lists_numpy = bool(given.classes and dtypes.numpys(given.classes))
        return column

    def _part(self, given: inputs.ArrayInput, split: bool) -> Array:
        """What one thread sees of a tensor."""
        owned = split and (given.origin is None or given.origin.owned)
        whole = self._tensor(given, Access.BORROWED if owned else Access.SHARED)
        return arrays.row_of(self._cx, whole, self._thread) if split else whole

    def _array(self, given: inputs.ArrayInput) -> Array:
        array = self._tensor(given, Access.OUTPUT if given.buffer.writable else Access.SHARED)
        if given.origin and given.origin.owned:
            array.storage.access, array.storage.copy_decision = Access.BORROWED, given
            if given in self._cx.decisions:
                array = arrays.copy(self._cx, array)
        if given.origin:
            self._owned[array.storage] = given.origin
        return array

    def _leaf(self, given: inputs.Input) -> object:
        cx = self._cx
        match given:
            case inputs.Builtin.THREAD:
                return self._thread
            case inputs.Builtin.PROGRESS:
                return Number(cx.op("progress"))
            case inputs.Group():
                return self._group(given)
            case inputs.Listing():
                return self._listing(given, split=False)
            case inputs.Static(value):
                return cx.host.adopt(value)
            case inputs.Computed(function, args):
                return cx.call(function, [self.value(arg) for arg in args], {})
            case inputs.Word() if given in cx.decisions:
                return self._value_of(given)
            case inputs.Word(buffer, index, dtype, numpy):
                type = _type_in_buffer(given)
                word = cx.load(buffer, type, ir.const(ir.I32, index // type.words))
                cx.words[word] = given
                classes = dtypes.of_kind(frozenset([dtype.cls]), numpy)
                return Number(word, classes, frozenset([given]))
            case inputs.Row(inputs.Listing() as listing):
                return self._listing(listing, split=True)
            case inputs.Row(inputs.ArrayInput() as tensor):
                return self._row(inputs.ColumnInput(tensor, frozenset()))
            case inputs.Row(inputs.ColumnInput() as column):
                return self._row(column)
        assert isinstance(given, inputs.ArrayInput)
        return self._array(given)

    def _int(self, given: int | inputs.Word | inputs.Computed) -> Int:
        return given if isinstance(given, int) else scalars.index(self._cx, self.value(given), "")

    def _tensor(self, given: inputs.ArrayInput, access: Access) -> Array:
        shape = tuple(map(self._int, given.shape))
        strides = arrays.dense_strides(self._cx, shape)
        offset = self._int(given.offset)
        if isinstance(offset, Number):  # Nothing is gained by specialising on it.
            offset = Number(offset.operand)
        storage = Storage(
            given.buffer, given.type, _type_in_buffer(given), access, copy_decision=COPY_ROWS
        )
        return Array(storage, offset, shape, strides, given.listed)

    def _row(self, given: inputs.ColumnInput) -> object:
        cx, row = self._cx, self._column(given, split=True)
        if not row.shape:
            parts = [row, self._part(given.plain, True)] if given.plain else [row]
            leaves = (arrays.load(cx, part, ()) for part in parts)
            return layouts.build(cx, ColumnLayout(given.classes or classes_of(row)), leaves, [])
        if COPY_ROWS in cx.decisions and row.storage.access is Access.BORROWED and not row.listed:
            return arrays.copy(cx, row, c_ordered=True)
        return row


def _type_in_buffer(given: inputs.Word | inputs.ArrayInput) -> ir.Type:
    return ir.BOOL if given.type is BOOL else ir.type_for(given.stored)
