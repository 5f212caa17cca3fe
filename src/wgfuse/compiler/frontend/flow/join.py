"""Where paths meet: finds a phi for each cell that differs, and moves each path's value into it.

This is the whole of type inference. Numbers that differ become one variable of the widest type,
structures merge leaf by leaf, `None` and strings become a `Choice`, lists of differing lengths are
stored, and anything else becomes a `Conflict`.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from wgfuse.compiler import dtypes
from wgfuse.compiler.dtypes import BOOL
from wgfuse.compiler.frontend.flow.phis import (
    ArrayPhi,
    ChoicePhi,
    CompoundPhi,
    CountPhi,
    Invariant,
    LengthPhi,
    ListPhi,
    Moves,
    NumberPhi,
    Phi,
    ReadOnlyPhi,
    RefPhi,
    VaryingArrayPhi,
    copy_arrays,
    is_conflict,
    promoted,
)
from wgfuse.compiler.frontend.memory import arrays, capacities, layouts, stored
from wgfuse.compiler.frontend.numbers import scalars
from wgfuse.compiler.frontend.state.context import Context, Unreachable
from wgfuse.compiler.frontend.state.decisions import COPY_PAYLOADS
from wgfuse.compiler.frontend.state.heap import Aliasing, State
from wgfuse.compiler.frontend.values import (
    Array,
    BoundMethod,
    Choice,
    Closure,
    Conflict,
    Contents,
    Int,
    Number,
    Record,
    Ref,
    Reservation,
    Scalar,
    Scope,
    Specialisations,
    Storage,
    Stored,
    classes_of,
    combine,
    distinct,
    is_atom,
    is_scalar,
    parts,
    same,
    specialisations_of,
    unbound,
)
from wgfuse.compiler.frontend.wording import describe, shape_text
from wgfuse.compiler.ir import nodes as ir

MAX_DEPTH = 32

WHOLE = object()  # As a key: all the contents of a list, dict or object.
RESULT = Ref(object)  # Holds the value that a path brings with it, such as a return value.

Cell = tuple[Ref, Hashable]
Sample = tuple[State, object]


@dataclass(frozen=True)
class Join:
    """A place where paths meet that parted at time `since`."""

    cx: Context
    since: int
    specialisations: Specialisations  # What would settle which path is taken.
    looping: bool = False  # What a loop's body made is made anew on each pass, so it cannot stay.
    partial: bool = False  # Only some paths bring a value, and the others lack what those made.

    def phis(
        self, start: State, states: Sequence[State], earlier: Callable[[Cell], object] | None = None
    ) -> dict[Cell, Phi]:
        """A phi for each cell that some path has changed since `start`.

        `earlier` may give a number that the cell is already known to hold on some path.
        """
        phis: dict[Cell, Phi] = {}
        for ref in states[0].heap:
            if not all(ref in state.heap for state in states):
                continue
            before, versions = start.heap.get(ref), [state.heap[ref] for state in states]
            if earlier is None and all(version is before for version in versions):
                continue
            if not isinstance(ref, Scope) and (whole := self._whole(ref, states, versions, True)):
                if any(version is not before for version in versions):
                    phis[ref, WHOLE] = whole
                continue
            mappings = [version for version in versions if isinstance(version, Mapping)]
            for key in {key: None for mapping in mappings for key in mapping}:
                values = [mapping.get(key, WHOLE) for mapping in mappings]
                if any(value is WHOLE for value in values):
                    if not self.looping:  # In a loop it simply stays unassigned.
                        phis[ref, key] = Invariant(unbound(self.specialisations))
                    continue
                samples = list(zip(states, values, strict=True))
                if earlier and is_scalar(values[0]) and (known := earlier((ref, key))):
                    samples.append((start, known))
                elif _unchanged(before, key, values):
                    continue
                phi = self.phi(samples, key if isinstance(key, str) else "")
                spoiled = is_conflict(phi) and ref.cls in (list, dict)
                phis[ref, WHOLE if spoiled else key] = phi
        return phis

    def phi(self, samples: Sequence[Sample], name: str, depth: int = 0) -> Phi:
        values: list[Any] = [value for _, value in samples]
        first = values[0]
        for value in values:
            if isinstance(value, Conflict):
                return Invariant(value)
        if all(same(first, value) for value in values) and self._outlives(first):
            return Invariant(first)
        may_choose = not self.cx.write_out or self.cx.frames[-1].internal
        if may_choose and (any(map(self._is_option, values)) or self._are_references(values)):
            return self._choice(samples, name, depth)
        if all(map(is_scalar, values)):
            return self._number(values, name)
        if record := next((value for value in values if isinstance(value, Record)), None):
            samples = [(state, promoted(record.cls, value)) for state, value in samples]
            first, *_ = values = [value for _, value in samples]
        other = next((value for value in values if not _alike(first, value)), first)
        if other is not first or depth > MAX_DEPTH:
            return self._conflict(describe(first), describe(other))
        if isinstance(first, Array) and not self._one_storage(values):
            phi = self._array(values, name)
            if is_conflict(phi) or all(value.writable is True for value in values):
                return phi
            flags = [(s, value.writable) for (s, _), value in zip(samples, values, strict=True)]
            return ReadOnlyPhi(phi, self.phi(flags, f"{name}_writable"))
        if (fields := parts(first)) is not None:
            columns = [
                self.phi([(s, (parts(v) or ())[i]) for s, v in samples], name, depth + 1)
                for i in range(len(fields))
            ]
            return next(filter(is_conflict, columns), CompoundPhi(type(first), columns))
        if isinstance(first, Ref) and not isinstance(first, Scope):
            return self._ref(first, samples, name, depth)
        return self._conflict(
            describe(first), "a different one", "Choose it with an `if` where it is used."
        )

    def write(self, cx: Context, phis: Mapping[Cell, Phi]) -> Aliasing:
        """Emits the current path's moves, and gives what is known of aliases after them."""
        moves = Moves()
        with contextlib.suppress(Unreachable):  # A constant too large for its variable faults.
            for (ref, key), phi in phis.items():
                contents = cx.state.heap[ref]
                if not isinstance(phi, Invariant) and not isinstance(contents, Conflict):
                    phi.write(cx, contents if key is WHOLE else contents[key], moves)  # type: ignore[index]
            copy_arrays(cx, moves.arrays)
        if not moves.identities and not self.looping:
            return cx.state.aliasing
        return cx.state.aliasing.after_copies(moves.identities, self._outlives)

    def read(self, cx: Context, phis: Mapping[Cell, Phi]) -> None:
        """Brings the current state up to date with the merged values."""
        changes: dict[Ref, dict[Hashable, Any]] = {}
        for (ref, key), phi in phis.items():
            changes.setdefault(ref, {})[key] = phi.read(cx)
        for ref, changed in changes.items():
            contents = cx.state.heap[ref]
            if WHOLE in changed:
                cx.state.heap[ref] = changed[WHOLE]
            elif isinstance(contents, Mapping):
                cx.state.heap[ref] = {**contents, **changed}

    def _outlives(self, value: object) -> bool:
        """Whether a value was made before the paths parted, so it can still be used after them."""
        if isinstance(value, Number) or (self.looping and isinstance(value, Ref | Storage)):
            return value.born < self.since
        if self.partial and isinstance(value, Ref):
            return value.born < self.since
        return all(map(self._outlives, parts(value) or ()))

    def _one_storage(self, views: Sequence[Array]) -> bool:
        storage = views[0].storage
        return self._outlives(storage) and all(view.storage is storage for view in views)

    def _conflict(self, one: str, other: str, hint: str = "") -> Invariant:
        return Invariant(
            Conflict(
                f"is {one} on one path and {other} on another",
                hint or "Give it the same kind of value, and the same shape, on every path.",
                self.specialisations,
            )
        )

    def _is_atom(self, value: object) -> bool:
        if isinstance(value, Closure):
            return dataclasses.replace(self, partial=True)._outlives(value)
        return is_atom(value)

    def _is_reference(self, value: object) -> bool:
        """Whether it is mutable, and can stand for itself as one of the atoms of a choice."""
        if not self.cx.by_reference or self.cx.write_out or isinstance(value, Scope):
            return False
        older = dataclasses.replace(self, partial=True, looping=True)._outlives
        return isinstance(value, Ref | Array | BoundMethod) and older(value)

    def _are_references(self, values: Sequence[Any]) -> bool:
        views = all(isinstance(value, Array) for value in values) and self._one_storage(values)
        return all(map(self._is_reference, values)) and not views

    def _is_option(self, value: object) -> bool:
        return isinstance(value, Choice) or self._is_atom(value)

    def _choice(self, samples: Sequence[Sample], name: str, depth: int) -> Phi:
        options: list[object] = []
        payloads: list[Sample] = []
        without: list[State] = []
        for state, value in samples:
            before = len(payloads)
            for option in state.options(value).values():
                if not self._is_atom(option) and not self._is_reference(option):
                    payloads.append((state, option))
                else:
                    options.append(option)
            if len(payloads) > before + 1:
                return self._conflict(describe(payloads[-1][1]), "a different one")
            without += [state] * (len(payloads) == before)
        payload = None
        if payloads:
            payload = self._for_payload(payloads[0], without).phi(payloads, name, depth + 1)
            if is_conflict(payload):
                return payload
        tags = [value.tag for _, value in samples if isinstance(value, Choice)]
        specialisations = (
            self.specialisations
            if self.looping
            else combine(self.specialisations, specialisations_of(*tags))
        )
        tag = CountPhi(specialisations, f"{name}_is")
        return ChoicePhi(list(map(Invariant, distinct(options)[0])), tag, payload)

    def _for_payload(self, sample: Sample, without: Sequence[State]) -> Join:
        """The join that merges a choice's payload, given the paths that have none.

        After `closed.append(trade); trade = None`, a `trade` that is set is not in the list. So the
        payload can be a copy that has none of the aliases from those paths.
        """
        (state, value), since = sample, self.since
        if isinstance(value, Ref) and any(
            other.aliasing.of(value) - state.aliasing.of(value) for other in without
        ):
            self.cx.copies.add(COPY_PAYLOADS)
            since = min(since, value.born) if COPY_PAYLOADS in self.cx.decisions else since
        return dataclasses.replace(self, since=since, partial=True)

    def _whole(
        self, ref: Ref, states: Sequence[State], versions: Sequence[Contents], exclusive: bool
    ) -> Phi | None:
        """The phi of a container's contents, unless they can be merged key by key."""
        keys: list[object] = []
        for version in versions:
            if isinstance(version, Conflict):
                return Invariant(version)
            if isinstance(version, Mapping):
                keys.append(list(version) if ref.cls is dict else version.keys())
        if len(keys) == len(versions) and all(each == keys[0] for each in keys):
            return None
        if ref.cls is list:
            try:
                return self._list(states, versions, exclusive)
            except layouts.Unstorable as error:
                return Invariant(
                    Conflict(
                        *layouts.unstorable(error), error.specialisations or self.specialisations
                    )
                )
        noun = "keys" if ref.cls is dict else "attributes"
        problem = f"has {noun} that depend on the path taken"
        hint = f"Set all of its {noun} before the branch or the loop."
        return Invariant(Conflict(problem, hint, self.specialisations))

    def _list(self, states: Sequence[State], versions: Sequence[Any], exclusive: bool) -> Phi:
        kept = [version for version in versions if isinstance(version, Stored)]
        if self.cx.write_out and len(kept) < len(versions):
            raise layouts.Unstorable("")
        written = [
            tuple(version.values()) for version in versions if not isinstance(version, Stored)
        ]
        layout = layouts.common(
            each
            for state, version in zip(states, versions, strict=True)
            for each in (
                [version.layout]
                if isinstance(version, Stored)
                else [stored.layout_of(self.cx, item, state) for item in version.values()]
            )
        )
        if any(map(layouts.repeats, written)):
            layout = layouts.unviewed(layout)
        unmoved = len(kept) == len(versions) and all(x.columns is kept[0].columns for x in kept)
        if unmoved and kept[0].reservation is None:
            target = kept[0]
        else:  # A list stays in its own columns if it can: a copy would cost as much as its length.
            able = versions[:1] if self.looping else versions
            own = (
                x for x in able if isinstance(x, Stored) and x.reservation and x.layout == layout
            )
            target = (next(own, None) if exclusive else None) or stored.empty(self.cx, layout)
        sizes = list(map(stored.extent, versions))
        steady = all(same(size, sizes[0]) for size in sizes) and self._outlives(sizes[0])
        base = (
            Invariant(sizes[0][0])
            if steady
            else self._length([size for size, _ in sizes], "length")
        )
        starts = [x.start if isinstance(x, Stored) else 0 for x in versions]
        if not unmoved or target.columns is not kept[0].columns:
            starts.append(0)
        start = self._size(starts, "start")
        extra = sizes[0][1] if steady else 0
        return ListPhi(
            layout, target.reservation is not None, base, extra, start, target, exclusive
        )

    def _size(self, sizes: Sequence[Int], name: str) -> Phi:
        steady = all(same(size, sizes[0]) for size in sizes) and self._outlives(sizes[0])
        return Invariant(sizes[0]) if steady else self._length(sizes, name)

    def _length(self, sizes: Sequence[Int], name: str) -> Phi:
        specialisations = combine(
            self.specialisations, specialisations_of(*sizes[: 1 if self.looping else None])
        )
        return LengthPhi(specialisations, name)

    def _number(self, values: Sequence[Scalar], name: str) -> Phi:
        classes = dtypes.merged(*dict.fromkeys(map(classes_of, values)))
        if not dtypes.can_merge(classes):
            hint = "No type can hold both, so use `np.uint64(...)` on every path."
            return self._conflict("a uint64", "a different kind of number", hint)
        type = dtypes.dtype_of(classes)
        if not self.looping:
            specialisations = combine(self.specialisations, specialisations_of(*values))
        else:  # A guess, which costs nothing until something needs the number at compile time.
            specialisations = (
                None
                if type.floating
                else combine(self.specialisations, specialisations_of(values[0]))
            )
        boxed = any(value in self.cx.boxed for value in values)
        variable = ir.Local(self.cx.formats.type(type), None, name)
        return NumberPhi(classes, specialisations, variable, boxed=boxed)

    def _array(self, views: Sequence[Array], name: str) -> Phi:
        types = {view.storage.type for view in views}
        classes = dtypes.merged(*(view.storage.elements for view in views))
        if (len(types) > 1 and BOOL in types) or not dtypes.can_merge(classes):
            return self._conflict("an array of one dtype", "of a different dtype")
        type, shape = dtypes.dtype_of(classes), views[0].shape
        sizes = [size for view in views for size in view.shape]
        if scalars.known(*sizes) and all(view.shape == shape for view in views):
            target = arrays.allocate(self.cx, type, arrays.ints(shape), name, views[0].listed)
            storage = target.storage
            storage.mixed = classes
            storage.c_ordered = all(
                v.storage.c_ordered and v.strides == target.strides for v in views
            )
            return ArrayPhi((shape, classes, storage.c_ordered), target)
        if self.cx.write_out or views[0].listed:
            if not scalars.known(*sizes):
                problem = "may be one of several arrays whose length is only known at run time"
                return Invariant(
                    Conflict(problem, "Use slices of a fixed length.", specialisations_of(*sizes))
                )
            other = next(view.shape for view in views if view.shape != shape)
            return self._conflict(describe(views[0]), f"of shape {shape_text(other)}")
        reservation = Reservation()
        storage = capacities.storage(self.cx, reservation, type, 1, name)
        storage.mixed, storage.c_ordered = classes, len(shape) < 2
        axes = zip(*(view.shape for view in views), strict=True)
        dimensions = [self._size(axis, f"{name}_size") for axis in axes]
        return VaryingArrayPhi((classes,), dimensions, reservation, storage)

    def _ref(self, first: Ref, samples: Sequence[tuple[State, Any]], name: str, depth: int) -> Phi:
        states = [state for state, _ in samples]
        versions: list[Any] = [state.contents(ref) for state, ref in samples]
        if whole := self._whole(first, states, versions, exclusive=False):
            return RefPhi(list, whole, Ref(list)) if isinstance(whole, ListPhi) else whole
        fields = {}
        for key in versions[0]:
            column = [(s, version[key]) for s, version in zip(states, versions, strict=True)]
            fields[key] = self.phi(column, f"{name}_{key}", depth + 1)
            # An attribute that was of no use before stays so, and the others can still be read.
            unusable = first.cls is not list and any(isinstance(x, Conflict) for _, x in column)
            if is_conflict(fields[key]) and not unusable:
                return fields[key]
        return RefPhi(first.cls, fields, Ref(first.cls))


def _unchanged(before: object, key: Hashable, values: Sequence[object]) -> bool:
    return isinstance(before, Mapping) and all(value is before.get(key, WHOLE) for value in values)


def _alike(a: object, b: object) -> bool:
    if type(a) is not type(b):
        return is_scalar(a) and is_scalar(b)
    if isinstance(a, Array) and isinstance(b, Array):
        return len(a.shape) == len(b.shape) and a.listed == b.listed
    if isinstance(a, Ref | Record) and isinstance(b, Ref | Record):
        return a.cls is b.cls
    if isinstance(a, Closure) and isinstance(b, Closure):
        return a.node is b.node
    return len(parts(a) or ()) == len(parts(b) or ())
