"""Where paths meet: finds one form for what each left behind, and moves their values into it.

This is the whole of type inference. Numbers that differ become one variable of the widest type,
structures merge leaf by leaf, and anything else becomes a `Conflict`.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from wgfuse.compiler.frontend import arrays, scalars
from wgfuse.compiler.frontend.context import Context, Diverted
from wgfuse.compiler.frontend.state import Aliasing, State
from wgfuse.compiler.frontend.values import (
    Access,
    Array,
    Conflict,
    Identity,
    Number,
    Ref,
    Remedies,
    Scalar,
    Scope,
    Storage,
    assemble,
    combine,
    describe,
    is_numpy,
    is_scalar,
    is_widened,
    parts,
    remedies_of,
    same,
    shape_text,
    type_of,
)
from wgfuse.compiler.ir import nodes as ir

MAX_DEPTH = 32

WHOLE = object()  # As a key: all the contents of a list, dict or object.
RESULT = Ref(object)  # Holds the value that a path brings with it, such as a return value.

Cell = tuple[Ref, Hashable]
Sample = tuple[State, object]


@dataclass
class Moves:
    """The copies of mutable things along one path. They all happen at once."""

    arrays: list[tuple[Array, Array]] = field(default_factory=list)
    identities: list[tuple[Identity, Identity]] = field(default_factory=list)


class Form:
    """The shape of a merged value. Two forms are equal if one could stand in for the other."""

    def write(self, cx: Context, value: Any, moves: Moves) -> None:
        """Emits what a path must do to hand over its value."""

    def read(self, cx: Context) -> object:
        """Emits what is needed to pick the value up where the paths have met."""
        raise NotImplementedError


@dataclass(eq=False)
class Fixed(Form):
    value: object

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Fixed):
            return False
        return (is_conflict(self) and is_conflict(other)) or same(self.value, other.value)

    def read(self, cx: Context) -> object:
        return self.value


@dataclass
class NumberForm(Form):
    type: ir.Type
    numpy: bool | None
    widened: bool
    remedies: Remedies = field(compare=False)
    variable: ir.Local = field(compare=False)

    def write(self, cx: Context, value: Scalar, moves: Moves) -> None:
        cx.store(self.variable, scalars.operand(cx, value, self.type))

    def read(self, cx: Context) -> Number:
        return Number(cx.load(self.variable, self.type), self.numpy, self.remedies, self.widened)


@dataclass
class CompoundForm(Form):
    cls: type
    fields: list[Form]

    def write(self, cx: Context, value: object, moves: Moves) -> None:
        for form, part in zip(self.fields, parts(value) or (), strict=True):
            form.write(cx, part, moves)

    def read(self, cx: Context) -> object:
        return assemble(self.cls, [form.read(cx) for form in self.fields])


@dataclass
class ArrayForm(Form):
    layout: tuple[object, ...]
    target: Array = field(compare=False)

    def write(self, cx: Context, value: Array, moves: Moves) -> None:
        moves.arrays.append((self.target, value))
        moves.identities.append((self.target.storage, value.storage))

    def read(self, cx: Context) -> Array:
        return self.target


@dataclass
class RefForm(Form):
    cls: type
    fields: dict[Hashable, Form]
    target: Ref = field(compare=False)

    def write(self, cx: Context, value: Ref, moves: Moves) -> None:
        moves.identities.append((self.target, value))
        contents = cx.state.contents(value)
        assert not isinstance(contents, Conflict)
        for key, form in self.fields.items():
            form.write(cx, contents[key], moves)

    def read(self, cx: Context) -> Ref:
        cx.state.heap[self.target] = {key: form.read(cx) for key, form in self.fields.items()}
        return self.target


def is_conflict(form: Form) -> bool:
    return isinstance(form, Fixed) and isinstance(form.value, Conflict)


def unbound(remedies: Remedies) -> Conflict:
    return Conflict(
        "may not have been assigned by this point",
        "Give it a value before the branch or the loop that assigns it.",
        remedies,
    )


@dataclass(frozen=True)
class Join:
    """A place where paths meet that parted at time `since`."""

    since: int
    remedies: Remedies  # What would settle which path is taken.
    looping: bool = False  # What a loop's body made is made anew on each pass, so it cannot stay.

    def forms(
        self, start: State, states: Sequence[State], earlier: Callable[[Cell], object] | None = None
    ) -> dict[Cell, Form]:
        """A form for each cell that some path has changed since `start`.

        `earlier` may give a number that the cell is already known to hold on some path.
        """
        forms: dict[Cell, Form] = {}
        for ref in states[0].heap:
            if not all(ref in state.heap for state in states):
                continue
            before, versions = start.heap.get(ref), [state.heap[ref] for state in states]
            if earlier is None and all(version is before for version in versions):
                continue
            if not isinstance(ref, Scope) and (conflict := self._unlike(ref, versions)):
                forms[ref, WHOLE] = Fixed(conflict)
                continue
            mappings = [version for version in versions if not isinstance(version, Conflict)]
            for key in {key: None for mapping in mappings for key in mapping}:
                values = [mapping.get(key, WHOLE) for mapping in mappings]
                if any(value is WHOLE for value in values):
                    if not self.looping:  # In a loop it simply stays unassigned.
                        forms[ref, key] = Fixed(unbound(self.remedies))
                    continue
                samples = list(zip(states, values, strict=True))
                if earlier and is_scalar(values[0]) and (known := earlier((ref, key))):
                    samples.append((start, known))
                elif _unchanged(before, key, values):
                    continue
                form = self.form(samples, _name(ref, key))
                whole = is_conflict(form) and ref.cls in (list, dict)
                forms[ref, WHOLE if whole else key] = form
        return forms

    def form(self, samples: Sequence[Sample], name: str, depth: int = 0) -> Form:
        values: list[Any] = [value for _, value in samples]
        first = values[0]
        for value in values:
            if isinstance(value, Conflict):
                return Fixed(value)
        if all(same(first, value) for value in values) and self._outlives(first):
            return Fixed(first)
        if all(map(is_scalar, values)):
            return self._number(values, name)
        other = next((value for value in values if not _alike(first, value)), first)
        if other is not first or depth > MAX_DEPTH:
            return self._conflict(describe(first), describe(other))
        if isinstance(first, Array) and not self._one_storage(values):
            return self._array(values, name)
        if (fields := parts(first)) is not None:
            columns = [
                self.form([(s, (parts(v) or ())[i]) for s, v in samples], name, depth + 1)
                for i in range(len(fields))
            ]
            return next(filter(is_conflict, columns), CompoundForm(type(first), columns))
        if isinstance(first, Ref) and not isinstance(first, Scope):
            return self._ref(first, samples, name, depth)
        hint = "Only numbers and arrays can depend on the data. Use an int, or an `IntEnum`."
        return self._conflict(describe(first), "a different one", hint)

    def write(self, cx: Context, forms: Mapping[Cell, Form]) -> Aliasing:
        """Emits the current path's moves, and gives what is known of aliases after them."""
        moves = Moves()
        with contextlib.suppress(Diverted):  # A constant too large for its variable faults.
            for (ref, key), form in forms.items():
                contents = cx.state.heap[ref]
                if not isinstance(form, Fixed) and not isinstance(contents, Conflict):
                    form.write(cx, contents[key], moves)
        _copy_arrays(cx, moves.arrays)
        if not moves.identities and not self.looping:
            return cx.state.aliasing
        return cx.state.aliasing.after_copies(moves.identities, self._outlives)

    def read(self, cx: Context, forms: Mapping[Cell, Form]) -> None:
        """Brings the current state up to date with the merged values."""
        changes: dict[Ref, dict[Hashable, Any]] = {}
        for (ref, key), form in forms.items():
            changes.setdefault(ref, {})[key] = form.read(cx)
        for ref, changed in changes.items():
            contents = cx.state.heap[ref]
            if not isinstance(contents, Conflict):
                cx.state.heap[ref] = changed.get(WHOLE) or {**contents, **changed}

    def _outlives(self, value: object) -> bool:
        if isinstance(value, Number) or (self.looping and isinstance(value, Ref | Storage)):
            return value.born < self.since
        return all(map(self._outlives, parts(value) or ()))

    def _one_storage(self, views: Sequence[Array]) -> bool:
        storage = views[0].storage
        return self._outlives(storage) and all(view.storage is storage for view in views)

    def _conflict(self, one: str, other: str, hint: str = "") -> Fixed:
        return Fixed(
            Conflict(
                f"is {one} on one path and {other} on another",
                hint or "Give it the same kind of value, and the same shape, on every path.",
                self.remedies,
            )
        )

    def _unlike(self, ref: Ref, versions: Sequence[object]) -> Conflict | None:
        """The conflict, unless all versions of a container have the same keys."""
        keys: list[object] = []
        for version in versions:
            if isinstance(version, Conflict):
                return version
            assert isinstance(version, Mapping)
            keys.append(list(version) if ref.cls is dict else version.keys())
        if all(each == keys[0] for each in keys):
            return None
        if ref.cls is list:
            return Conflict(
                "has a length that is only known at run time",
                "Make an array of the full length with `np.zeros`, and assign to its elements.",
                self.remedies,
            )
        noun = "keys" if ref.cls is dict else "attributes"
        return Conflict(
            f"has {noun} that depend on the path taken",
            f"Set all of its {noun} before the branch or the loop.",
            self.remedies,
        )

    def _number(self, values: Sequence[Scalar], name: str) -> Form:
        types = set(map(type_of, values))
        if ir.U32 in types and len(types) > 1:
            hint = "They overflow differently, so use `np.uint32(...)` on every path."
            return self._conflict("a uint32", "a different kind of number", hint)
        type = scalars.widest(types)
        kinds = set(map(is_numpy, values))
        widened = len(types) > 1 or any(map(is_widened, values))
        if not self.looping:
            remedies = combine(self.remedies, remedies_of(*values))
        else:  # A guess, which costs nothing until something needs the number at compile time.
            remedies = None if type is ir.F32 else combine(self.remedies, remedies_of(values[0]))
        numpy = kinds.pop() if len(kinds) == 1 else None
        return NumberForm(type, numpy, widened, remedies, ir.Local(type, None, name))

    def _array(self, views: Sequence[Array], name: str) -> Form:
        shape = views[0].shape
        sizes = [size for view in views for size in view.shape]
        if any(isinstance(size, Number) for size in sizes):
            problem = "may be one of several arrays whose length is only known at run time"
            return Fixed(Conflict(problem, "Use slices of a fixed length.", remedies_of(*sizes)))
        for view in views:
            if view.shape != shape:
                return self._conflict(describe(views[0]), f"of shape {shape_text(view.shape)}")
        types = {view.storage.type for view in views}
        if len(types) > 1 and types != {ir.I32, ir.F32}:
            return self._conflict("an array of one dtype", "of a different dtype")
        target = arrays.allocate(scalars.widest(types), arrays.ints(shape), name, views[0].listed)
        if len(types) > 1 or any(map(is_widened, views)):
            target.storage.access = Access.WIDENED
        storage = target.storage
        storage.c_ordered = all(v.storage.c_ordered and v.strides == target.strides for v in views)
        return ArrayForm((shape, storage.type, storage.access, storage.c_ordered), target)

    def _ref(self, first: Ref, samples: Sequence[tuple[State, Any]], name: str, depth: int) -> Form:
        versions: list[Any] = [state.contents(ref) for state, ref in samples]
        if conflict := self._unlike(first, versions):
            return Fixed(conflict)
        fields = {}
        for key in versions[0]:
            column = [(s, version[key]) for (s, _), version in zip(samples, versions, strict=True)]
            fields[key] = self.form(column, f"{name}_{key}", depth + 1)
            if is_conflict(fields[key]):
                return fields[key]
        return RefForm(first.cls, fields, Ref(first.cls))


def _name(ref: Ref, key: Hashable) -> str:
    return key if isinstance(key, str) else ""


def _unchanged(before: object, key: Hashable, values: Sequence[object]) -> bool:
    return isinstance(before, Mapping) and all(value is before.get(key, WHOLE) for value in values)


def _alike(a: object, b: object) -> bool:
    if type(a) is not type(b):
        return is_scalar(a) and is_scalar(b)
    if isinstance(a, Array) and isinstance(b, Array):
        return len(a.shape) == len(b.shape) and a.listed == b.listed
    if isinstance(a, Ref) and isinstance(b, Ref):
        return a.cls is b.cls
    return len(parts(a) or ()) == len(parts(b) or ())


def _copy_arrays(cx: Context, copies: Sequence[tuple[Array, Array]]) -> None:
    """Copies as if all at once: `a, b = b, a` must not read what it has just written."""
    copies = [(target, source) for target, source in copies if not same(target, source)]
    targets = {target.storage for target, _ in copies}
    staged = []
    for target, source in copies:
        if source.storage in targets:
            spare = arrays.allocate(source.storage.type, arrays.ints(source.shape))
            arrays.transfer(cx, spare, source)
            source = spare
        staged.append((target, source))
    for target, source in staged:
        arrays.transfer(cx, target, source)
