"""Phi nodes, as in SSA form, for every kind of value that paths can disagree about.

The IR has none of its own. So each path writes its value to a variable, an array or a stored list,
and the code after the join reads it from there.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from wgfuse.compiler import dtypes
from wgfuse.compiler.dtypes import Classes
from wgfuse.compiler.frontend.item_layouts import ChoiceLayout, Layout, RecordLayout
from wgfuse.compiler.frontend.memory import arrays, capacities, layouts, packing, stored
from wgfuse.compiler.frontend.numbers import scalars
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import (
    Array,
    Choice,
    Conflict,
    Identity,
    Int,
    Number,
    Record,
    Ref,
    Reservation,
    Scalar,
    Specialisations,
    Storage,
    Stored,
    assemble,
    is_scalar,
    key_of,
    parts,
    same,
)
from wgfuse.compiler.ir import nodes as ir


@dataclass
class Moves:
    """The copies of mutable things along one path. They all happen at once."""

    arrays: list[tuple[Array, Array]] = field(default_factory=list)
    identities: list[tuple[Identity, Identity]] = field(default_factory=list)


class Phi:
    """A merged value. Two phis are equal if one could stand in for the other."""

    def write(self, cx: Context, value: Any, moves: Moves) -> None:
        """Emits what a path must do to hand over its value."""

    def read(self, cx: Context) -> object:
        """Emits what is needed to pick the value up where the paths have met."""
        raise NotImplementedError


@dataclass(eq=False)
class Invariant(Phi):
    """A value that is the same on every path, so it needs no variable."""

    value: object

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Invariant):
            return False
        return (is_conflict(self) and is_conflict(other)) or same(self.value, other.value)

    def read(self, cx: Context) -> object:
        return self.value


@dataclass
class NumberPhi(Phi):
    classes: Classes
    specialisations: Specialisations = field(compare=False)
    variable: ir.Local = field(compare=False)
    plain: ir.Local = field(default_factory=lambda: ir.Local(ir.BOOL), compare=False)
    boxed: bool = False

    def write(self, cx: Context, value: Scalar, moves: Moves) -> None:
        dtype = dtypes.dtype_of(self.classes)
        scalars.check_widening(cx, value, dtype)
        cx.store(self.variable, scalars.operand(cx, value, dtype))
        if dtypes.numpys(self.classes) is None:
            cx.store(self.plain, scalars.plain_flag(cx, value))

    def read(self, cx: Context) -> Number:
        number = Number(
            cx.load(self.variable, self.variable.type), self.classes, self.specialisations
        )
        if dtypes.numpys(self.classes) is None:
            number.plain = cx.load(self.plain, ir.BOOL)
        if self.boxed:
            cx.boxed.add(number)
        return number


class CountPhi(NumberPhi):
    """An integer that is sure to fit in 32 bits."""

    def __init__(self, specialisations: Specialisations, name: str) -> None:
        super().__init__(frozenset([int]), specialisations, ir.Local(ir.I32, None, name))

    def write(self, cx: Context, value: Scalar, moves: Moves) -> None:
        cx.store(self.variable, scalars.offset(cx, scalars.to_int(cx, value)))


@dataclass
class CompoundPhi(Phi):
    cls: type
    fields: list[Phi]

    def write(self, cx: Context, value: object, moves: Moves) -> None:
        if self.cls is Record and isinstance(kind := self.fields[0], Invariant):
            value = promoted(kind.value, value)
        for phi, part in zip(self.fields, parts(value) or (), strict=True):
            phi.write(cx, part, moves)

    def read(self, cx: Context) -> object:
        return assemble(self.cls, [phi.read(cx) for phi in self.fields])


def promoted(cls: Any, value: object) -> object:
    """A number as an instance of a surrogate that numbers promote to, as they do to `complex`.

    Its imaginary part is the integer 0, so one that is widened shows that the number may be real.
    """
    return Record(cls, (value, 0)) if is_scalar(value) and cls.original == "complex" else value


@dataclass
class ChoicePhi(Phi):
    atoms: list[Invariant]
    tag: NumberPhi
    payload: Phi | None

    def write(self, cx: Context, value: object, moves: Moves) -> None:
        cx.speculated = True
        atoms = tuple(atom.value for atom in self.atoms)
        self.tag.write(cx, layouts.tag_for(cx, value, atoms), moves)
        keys = set(map(key_of, atoms))
        for option in cx.state.options(value).values():
            if self.payload and key_of(option) not in keys:
                self.payload.write(cx, option, moves)

    def read(self, cx: Context) -> object:
        atoms = tuple(atom.value for atom in self.atoms)
        choice = Choice(self.tag.read(cx), atoms, self.payload and self.payload.read(cx))
        return choice if len(choice.options) > 1 else choice.options[0]


class LengthPhi(CountPhi):
    """A count that is never negative."""

    def read(self, cx: Context) -> Number:
        return Number(
            cx.op("max", super().read(cx).operand, ir.ZERO), specialisations=self.specialisations
        )


def _int(cx: Context, phi: Phi) -> Int:
    value = phi.read(cx)
    assert isinstance(value, int | Number)
    return value


@dataclass
class VaryingArrayPhi(Phi):
    """An array whose shape only the kernel will know."""

    kind: tuple[object, ...]
    shape: list[Phi]
    reservation: Reservation = field(compare=False)
    storage: Storage = field(compare=False)
    _latest: Array | None = field(default=None, compare=False)

    def write(self, cx: Context, value: Array, moves: Moves) -> None:
        cx.speculated = True
        for phi, size in zip(self.shape, value.shape, strict=True):
            phi.write(cx, size, moves)
        capacities.require(cx, self.reservation, arrays.size(cx, value.shape))
        if value.storage is not self.storage or not same(value, self._latest):
            moves.arrays.append((self._array(cx, value.shape), value))
        moves.identities.append((self.storage, value.storage))

    def read(self, cx: Context) -> Array:
        self._latest = self._array(cx, tuple(_int(cx, phi) for phi in self.shape))
        return self._latest

    def _array(self, cx: Context, shape: tuple[Int, ...]) -> Array:
        return Array(self.storage, 0, shape, arrays.dense_strides(cx, shape))


@dataclass
class ListPhi(Phi):
    """The contents of a list, stored."""

    layout: Layout
    writable: bool
    base: Phi
    extra: int
    start: Phi
    target: Stored = field(compare=False)
    exclusive: bool = field(compare=False)  # No other move can be reading the target's columns.
    head: Int = field(default=0, compare=False)  # The base that `read` last gave.

    def write(self, cx: Context, value: Any, moves: Moves) -> None:
        cx.speculated = True
        items = value if isinstance(value, Stored) else tuple(value.values())
        in_place = isinstance(items, Stored) and items.columns is self.target.columns
        if not isinstance(self.base, Invariant):
            size = stored.length(cx, items) if isinstance(items, Stored) else len(items)
            self.base.write(cx, size, moves)
        self.start.write(cx, value.start if in_place else 0, moves)
        source = target = dataclasses.replace(self.target, base=0, extra=0, start=0)
        if not in_place and self.exclusive:
            packing.extended(cx, target, items)
        elif not in_place:
            ready = isinstance(items, Stored) and items.start == 0 and items.layout == self.layout
            source = value if ready else packing.extended(cx, stored.empty(cx, self.layout), items)
            target = stored.grown(cx, target, stored.length(cx, source))
            columns = (stored.as_columns(cx, each) for each in (target, source))
            moves.arrays += zip(*columns, strict=True)
        if layouts.is_mutable(self.layout):
            pairs = zip(target.columns, source.columns, strict=True)
            moves.identities += [(new.storage, old.storage) for new, old in pairs]

    def read(self, cx: Context) -> Stored:
        self.head = _int(cx, self.base)
        start = _int(cx, self.start)
        return dataclasses.replace(self.target, base=self.head, extra=self.extra, start=start)


@dataclass
class ArrayPhi(Phi):
    layout: tuple[object, ...]
    target: Array = field(compare=False)

    def write(self, cx: Context, value: Array, moves: Moves) -> None:
        moves.arrays.append((self.target, value))
        moves.identities.append((self.target.storage, value.storage))

    def read(self, cx: Context) -> Array:
        return self.target


@dataclass
class ReadOnlyPhi(Phi):
    """An array that is read-only on some paths, or on all."""

    array: Phi
    writable: Phi

    def write(self, cx: Context, value: Array, moves: Moves) -> None:
        self.array.write(cx, value, moves)
        self.writable.write(cx, value.writable, moves)

    def read(self, cx: Context) -> object:
        array: Any = self.array.read(cx)
        return dataclasses.replace(array, writable=self.writable.read(cx))


@dataclass
class RefPhi(Phi):
    cls: type
    fields: dict[Hashable, Phi] | ListPhi
    target: Ref = field(compare=False)

    def write(self, cx: Context, value: Ref, moves: Moves) -> None:
        moves.identities.append((self.target, value))
        contents = cx.state.contents(value)
        if isinstance(self.fields, ListPhi):
            self.fields.write(cx, contents, moves)
            return
        assert not isinstance(contents, Conflict | Stored)
        for key, phi in self.fields.items():
            phi.write(cx, contents[key], moves)

    def read(self, cx: Context) -> Ref:
        fields = self.fields
        cx.state.heap[self.target] = (
            fields.read(cx)
            if isinstance(fields, ListPhi)
            else {key: phi.read(cx) for key, phi in fields.items()}
        )
        return self.target


def atoms_in(phi: Phi | Layout | None) -> list[object]:
    """The strings and the like among which its parts choose."""
    match phi:
        case ChoicePhi(atoms, _, payload):
            return [*(atom.value for atom in atoms), *atoms_in(payload)]
        case ChoiceLayout():
            return [*phi.atoms, *atoms_in(phi.payload)]
        case CompoundPhi(_, inner) | RecordLayout(_, _, inner):
            return [atom for each in inner for atom in atoms_in(each)]
        case RefPhi(_, dict() as fields):
            return [atom for each in fields.values() for atom in atoms_in(each)]
        case RefPhi(_, ListPhi(layout)) | ListPhi(layout):
            return atoms_in(layout)
    return []


def is_conflict(phi: Phi) -> bool:
    return isinstance(phi, Invariant) and isinstance(phi.value, Conflict)


def copy_arrays(cx: Context, copies: Sequence[tuple[Array, Array]]) -> None:
    """Copies as if all at once: `a, b = b, a` must not read what it has just written."""
    copies = [(target, source) for target, source in copies if not same(target, source)]
    targets = {target.storage for target, _ in copies}
    staged = []
    for target, source in copies:
        if source.storage in targets:
            temporary = arrays.new(cx, source.storage.type, source.shape)
            arrays.transfer(cx, temporary, source)
            source = temporary
        staged.append((target, source))
    for target, source in staged:
        arrays.transfer(cx, target, source)
