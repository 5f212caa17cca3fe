"""Reads one of many values that are alike, by an index that only the kernel will know.

The values' numbers are constants or arguments, so they are already in a buffer or can be put in
one. What the index picks is built like any one of the values, from a load for each of its numbers.
So the code does not grow with how many there are.

An object that is built in this way is a copy. If the function changes it or its original, or is
refused for any reason, evaluation starts again with the decision `NoTable` for that place.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Iterator, Mapping, Sequence
from enum import Enum
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from wgfuse.compiler import dtypes
from wgfuse.compiler.frontend.live import introspection
from wgfuse.compiler.frontend.live.guards import parts_of
from wgfuse.compiler.frontend.live.host import MISSING, may_change
from wgfuse.compiler.frontend.memory import arrays, layouts, stored
from wgfuse.compiler.frontend.numbers import inequalities, scalars
from wgfuse.compiler.frontend.state import protocols
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.state.decisions import EVERY_ATTRIBUTE, NoTable
from wgfuse.compiler.frontend.values import (
    Access,
    Array,
    BoundMethod,
    Choice,
    Conflict,
    Identity,
    Number,
    Range,
    Record,
    Ref,
    Scalar,
    Scope,
    Stored,
    assemble,
    classes_of,
    distinct,
    is_atom,
    is_scalar,
    parts,
    same,
    specialisations_of,
    type_of,
)
from wgfuse.compiler.ir import nodes as ir

# Up to this many values are searched by comparing with each. They also stay out of a table if some
# are integers and others floats, so that each keeps its type.
FEW = 64
_EXACT = range(-(2**53), 2**53)
_UNREAD = Conflict("has not been read", "Name it in the function.", None)


class _Unlike(Exception):
    """The values differ in more than their numbers."""


class _Computed(Exception):
    """Some of the values are no constants or arguments, so no buffer has them."""


def entry(
    cx: Context, values: Sequence[object], index: Number, decision: NoTable | None = None
) -> object:
    """`values[index]`, which must be in range. `MISSING` if they are few, or are not alike."""
    decision = decision or decision_here(cx)
    if len(values) <= stored.SHORT or cx.write_out or decision in cx.decisions:
        return MISSING
    state, code = cx.state, list[ir.Statement]()
    reader = _Reader(cx, index, decision)
    try:
        cx.state = state.fork()
        with cx.inside(code):
            value = reader.read(values)
    except (_Unlike, _Computed):
        cx.state = state
        return MISSING
    cx.block += code
    cx.tabled |= dict.fromkeys(reader.identities, decision)
    if len(values) <= stored.MAX_WRITTEN:
        cx.rolled.add(decision)
    return value


def holds(cx: Context, values: Sequence[object]) -> bool:
    """Whether `entry` can read them."""
    with cx.trial():
        return entry(cx, values, Number(ir.Value(ir.I32))) is not MISSING


def are_many_numbers(cx: Context, values: Sequence[object]) -> bool:
    """Whether a loop is a better way to search them than a comparison with each."""
    one_class = all(map(is_scalar, values)) and len(set(map(type, values))) == 1
    return len(values) > FEW and one_class and holds(cx, values)


def decision_here(cx: Context) -> NoTable:
    return NoTable(tuple(frame.node for frame in cx.frames))


def is_copy(cx: Context, value: object) -> bool:
    """Whether it may have come from a table."""
    return isinstance(value, Ref) and not cx.state.aliasing.of(value).isdisjoint(cx.marks.values())


def serial_of(cx: Context, value: object) -> Scalar | None:
    """A number that two objects share if they are one. None for a copy that a join has made."""
    if isinstance(value, Ref):
        if value in cx.picked:
            return cx.picked[value]()
        if cx.state.aliasing.of(value):
            return None
    return _serial(cx, value)


def _serial(cx: Context, value: object) -> int:
    return cx.serials.setdefault(id(value), (len(cx.serials), value))[0]


class _Reader:
    def __init__(self, cx: Context, index: Number, decision: NoTable) -> None:
        self._cx = cx
        self._index = index
        self._decision = decision
        self._around: list[set[int]] = []  # The `id`s of the objects that are being taken apart.
        self.identities: list[Identity] = []  # What must not change from here on.

    def read(self, values: Sequence[Any]) -> object:
        first = values[0]
        if all(same(first, value) for value in values):
            return first
        if any(map(_is_option, values)):
            return self._choice(values)
        if all(map(is_scalar, values)):
            return self._number(values)
        if len(set(map(type, values))) > 1 or len(self._around) > layouts.MAX_DEPTH:
            raise _Unlike
        if isinstance(first, Array):
            return self._array(values)
        if isinstance(first, tuple | Record | BoundMethod | Range):
            rows = [parts(value) or () for value in values]
            classes = {value.cls for value in values} if isinstance(first, Record) else ()
            if len(set(map(len, rows))) > 1 or len(classes) > 1:
                raise _Unlike
            return assemble(type(first), [self.read(each) for each in zip(*rows, strict=True)])
        if _is_live_object(first) or (isinstance(first, Ref) and not isinstance(first, Scope)):
            return self._object(values)
        raise _Unlike

    # Numbers

    def _constant(self, values: Sequence[Any]) -> Scalar:
        """Picks among constants that all have one class."""
        first = values[0]
        if all(same(first, value) for value in values):
            return first  # type: ignore[no-any-return]
        try:
            table = self._cx.host.table(np.array(values, type_of(first).numpy))
        except OverflowError:
            raise _Unlike from None
        if isinstance(table, Conflict):
            raise _Unlike
        number = arrays.load(self._cx, table, [self._index])
        assert isinstance(number, Number)
        return Number(number.operand, classes_of(first))

    def _argument(self, values: Sequence[Any]) -> Number:
        """Picks among arguments that have one class, and are held alike in one buffer."""
        cx, type = self._cx, values[0].operand.type
        words = [cx.words[value.operand] for value in values]
        place = scalars.to_int(cx, self._constant([word.index // type.words for word in words]))
        return Number(cx.load(words[0].buffer, type, scalars.offset(cx, place)), values[0].classes)

    def _source(self, value: Scalar) -> Hashable:
        if not isinstance(value, Number):
            return classes_of(value)
        if not isinstance(value.operand, ir.Value) or value.operand not in self._cx.words:
            raise _Computed
        return value.classes, value.operand.type, self._cx.words[value.operand].buffer

    def _number(self, values: Sequence[Scalar]) -> Scalar:
        """Numbers of each class and source have a table of their own, and another picks one."""
        cx, sources = self._cx, list(map(self._source, values))
        examples = dict(zip(sources, values, strict=True))
        classes = dtypes.merged(*map(classes_of, examples.values()))
        if not dtypes.can_merge(classes):
            raise _Unlike
        if dtypes.narrower(classes) and (len(values) <= FEW or any(map(_is_long, values))):
            raise _Computed
        numbers = []
        for source, example in examples.items():
            own = [
                x if each == source else example for x, each in zip(values, sources, strict=True)
            ]
            numbers.append(
                self._argument(own) if isinstance(example, Number) else self._constant(own)
            )
        tags = {source: tag for tag, source in enumerate(examples)}
        tag, number = self._constant([tags[source] for source in sources]), numbers[0]
        for other in range(1, len(numbers)):
            here = inequalities.holds(cx, "eq", tag, other)
            number = scalars.select(cx, here, numbers[other], number)
        return number

    def _size(self, values: Sequence[Any]) -> Any:
        """Picks among sizes. Like an argument's, it becomes a constant if a new array needs it."""
        size = self.read(values)
        if isinstance(size, Number):
            return dataclasses.replace(size, specialisations=specialisations_of(*values) or None)
        return size

    # Structures

    def _choice(self, values: Sequence[object]) -> Choice:
        atoms, tags = distinct(filter(_is_option, values))
        others = [value for value in values if not _is_option(value)]
        payload = None
        if others:
            payload = self.read([others[0] if _is_option(value) else value for value in values])
        numbered = iter(tags)
        tag = self._constant([next(numbered) if _is_option(x) else len(atoms) for x in values])
        assert isinstance(tag, Number)
        if len(values) <= stored.MAX_WRITTEN:
            tag.specialisations = frozenset([self._decision])
        return Choice(tag, atoms, payload)

    def _array(self, views: Sequence[Array]) -> Array:
        def signature(view: Array) -> Hashable:
            storage = view.storage
            kind = storage.memory, storage.stored, storage.c_ordered, classes_of(view)
            return *kind, len(view.shape), view.listed, view.writable

        first = views[0]
        if any(view.storage.access in (Access.PRIVATE, Access.OUTPUT) for view in views):
            raise _Computed
        if len(set(map(signature, views))) > 1:
            raise _Unlike
        storage = dataclasses.replace(
            first.storage, access=Access.PRIVATE, known=None, born=ir.now()
        )
        self._note(storage, [view.storage for view in views])
        return dataclasses.replace(
            first,
            storage=storage,
            offset=self._size([view.offset for view in views]),
            shape=tuple(map(self._size, zip(*(view.shape for view in views), strict=True))),
            strides=tuple(map(self._size, zip(*(view.strides for view in views), strict=True))),
        )

    def _object(self, values: Sequence[Any]) -> Ref:
        cx, own = self._cx, set(map(id, values))
        classes = {value.cls if isinstance(value, Ref) else type(value) for value in values}
        if len(classes) > 1 or not all(map(own.isdisjoint, self._around)):
            raise _Unlike
        cls, originals = classes.pop(), [value for value in values if isinstance(value, Ref)]
        if any(map(cx.state.aliasing.of, originals)):
            raise _Computed
        held = [cx.state.contents(x) for x in originals] or self._attributes(values)
        self._around.append(own)
        try:
            copy = cx.new(cls, self._contents(cls, held))
        finally:
            self._around.pop()
        self._note(copy, originals)
        cx.picked[copy] = lambda: self._constant([_serial(cx, value) for value in values])
        return copy

    def _note(self, copy: Identity, originals: Sequence[Identity]) -> None:
        """A copy is an alias of the table's mark, and so is any copy that a join makes of it."""
        cx = self._cx
        mark = cx.marks.setdefault(self._decision, Ref(object, {}, born=-1))
        cx.state.aliasing = cx.state.aliasing.linked([copy], [mark])
        self.identities += [mark, *originals]

    def _attributes(self, values: Sequence[object]) -> list[dict[Hashable, object]]:
        """Reads the attributes of objects that are globals, or are inside one.

        Each read needs a guard and may put an array in the kernel. So an attribute is left unread
        unless its name appears in a function inlined so far, or in a method of the class.
        """
        cx, host = self._cx, self._cx.host
        members = (each for base in type(values[0]).__mro__ for each in vars(base).values())
        methods = (part for each in members for part in parts_of(each) or (each,))
        functions = [*cx.functions, *(each for each in methods if isinstance(each, FunctionType))]
        named = {name for function in functions for name in _names_in(function.__code__)}

        def attribute(value: object, name: str) -> object:
            if name not in named and EVERY_ATTRIBUTE not in cx.decisions:
                cx.attributes_unread = True
                return _UNREAD
            return host.adopt(protocols.live_attribute(cx, value, name, in_case=True))

        return [
            {
                name: attribute(value, name)
                for name in host.guard(value, ("names",), introspection.attribute_names)
            }
            for value in values
        ]

    def _contents(self, cls: type, held: Sequence[Any]) -> Mapping[Hashable, object] | Stored:
        if not all(isinstance(each, Mapping) for each in held):
            raise _Unlike
        keys = list(held[0])
        alike = all(same(tuple(each), tuple(keys)) for each in held)
        if cls is list and (not alike or len(keys) > stored.SHORT):
            return self._rows([tuple(each.values()) for each in held])
        if not alike:
            raise _Unlike
        read = self.read if cls is list else self._member
        return {key: read([each[key] for each in held]) for key in keys}

    def _member(self, values: Sequence[object]) -> object:
        """An attribute may differ in kind from one object to the next, so long as it is unused."""
        try:
            return self.read(values)
        except _Unlike:
            return Conflict(
                "differs in kind or in shape among the items of a long list",
                "Give every item the same kind of value there.",
                frozenset([self._decision]),
            )

    def _rows(self, rows: Sequence[Sequence[object]]) -> Stored:
        """Lists of constants, of any lengths, are parts of one."""
        whole = stored.table(self._cx, [item for row in rows for item in row])
        if whole is None or layouts.is_mutable(whole.layout):
            raise _Unlike
        if any(column.widened for column in layouts.columns(whole.layout)):
            raise _Unlike
        lengths = list(map(len, rows))
        starts = np.cumsum([0, *lengths[:-1]]).tolist()
        return stored.part(self._cx, whole, self._size(starts), self._size(lengths))


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)


def _is_long(value: Scalar) -> bool:
    """Whether it is an integer that a float may not hold."""
    if isinstance(value, Number):
        return value.operand.type.words > 1 and not value.operand.type.floating
    return type_of(value).integer and int(value) not in _EXACT


def _is_live_object(value: object) -> bool:
    cls = type(value)
    users = cls is SimpleNamespace or (may_change(cls) and not introspection.is_foreign(cls))
    users = users and not isinstance(cls.__getattribute__, FunctionType)
    return is_atom(value) and users and introspection.attribute_names(value) is not None


def _is_option(value: object) -> bool:
    """Whether it has no numbers to take apart, as a string or a function has none."""
    return is_atom(value) and (isinstance(value, str | Enum) or not _is_live_object(value))
