"""What the items of a stored list have in common, and how one is taken apart into columns."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from typing import Any

import numpy as np

from wgfuse.compiler import dtypes
from wgfuse.compiler.dtypes import BOOL
from wgfuse.compiler.frontend.item_layouts import ChoiceLayout, ColumnLayout, Layout, RecordLayout
from wgfuse.compiler.frontend.memory import arrays
from wgfuse.compiler.frontend.numbers import inequalities, scalars
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.state.heap import State
from wgfuse.compiler.frontend.values import (
    Array,
    Choice,
    Identity,
    Int,
    Number,
    Record,
    Ref,
    Scalar,
    Specialisations,
    Stored,
    assemble,
    classes_of,
    distinct,
    is_atom,
    is_scalar,
    key_of,
    same,
    specialisations_of,
)
from wgfuse.compiler.frontend.wording import describe
from wgfuse.compiler.ir import nodes as ir

MAX_DEPTH = 8
MAX_COMPARED = 16  # Tags that are translated one by one. For more, there is a table.


class Unstorable(Exception):
    """Says what the list holds, to follow the words "it holds"."""

    def __init__(self, held: str, specialisations: Specialisations = None) -> None:
        self.held = held
        self.specialisations = specialisations


_TAGS, _FLAGS = ColumnLayout(frozenset([int])), ColumnLayout(frozenset([bool]))


def of(state: State, value: object, depth: int = 0) -> Layout:
    if depth > MAX_DEPTH:
        raise Unstorable(f"structures nested over {MAX_DEPTH} deep")
    if value is None or isinstance(value, str | Enum):
        return ChoiceLayout((value,), None)
    if is_scalar(value):
        return ColumnLayout(classes_of(value))
    if isinstance(value, Choice):
        if not all(map(is_atom, value.atoms)):
            raise Unstorable(describe(value))
        return common(of(state, option, depth + 1) for option in value.options)
    if isinstance(value, Array):
        shape = _fixed(value.shape)
        return ColumnLayout(classes_of(value), shape, value.listed)
    if isinstance(value, tuple | Record):
        cls, items = (type(value), value) if isinstance(value, tuple) else (value.cls, value.fields)
        return RecordLayout(
            cls, tuple(range(len(items))), tuple(of(state, x, depth + 1) for x in items)
        )
    contents = state.contents(value) if isinstance(value, Ref) else None
    if isinstance(contents, Stored):
        length = contents.base + contents.extra if isinstance(contents.base, int) else contents.base
        return _row(contents.layout, _fixed([length]))
    if not isinstance(value, Ref) or not isinstance(contents, Mapping):
        raise Unstorable(describe(value))
    layouts = tuple(of(state, item, depth + 1) for item in contents.values())
    if value.cls is list and layouts and all(map(_is_row_item, layouts)):
        return _row(common(layouts), (len(layouts),))
    return RecordLayout(value.cls, tuple(contents), layouts, mutable=True)


def _fixed(shape: Iterable[Int]) -> tuple[int, ...]:
    sizes = tuple(shape)
    if not scalars.known(*sizes):
        raise Unstorable("items whose own length varies", specialisations_of(*sizes))
    return arrays.ints(sizes)


def _is_row_item(layout: Layout) -> bool:
    return isinstance(layout, ColumnLayout) and (layout.listed or not layout.shape)


def _row(item: Layout, length: tuple[int, ...]) -> ColumnLayout:
    if not isinstance(item, ColumnLayout) or not _is_row_item(item):
        raise Unstorable("long lists of structures")
    return dataclasses.replace(item, shape=(*length, *item.shape), listed=True, viewed=True)


def common(layouts: Iterable[Layout]) -> Layout:
    """Merges layouts pairwise, as each merge goes through all the strings that have been met."""
    some = list(layouts)
    half = len(some) // 2
    return merge(common(some[:half]), common(some[half:])) if half else some[0]


def merge(a: Layout, b: Layout) -> Layout:
    """The layout that can hold the items of both."""
    if a == b:
        return a
    if isinstance(a, ChoiceLayout) or isinstance(b, ChoiceLayout):
        one, other = (x if isinstance(x, ChoiceLayout) else ChoiceLayout((), x) for x in (a, b))
        payloads = [each.payload for each in (one, other) if each.payload]
        return ChoiceLayout(
            distinct(one.atoms + other.atoms)[0], common(payloads) if payloads else None
        )
    if (
        isinstance(a, RecordLayout)
        and isinstance(b, RecordLayout)
        and (a.cls, a.keys) == (b.cls, b.keys)
    ):
        return dataclasses.replace(a, layouts=tuple(map(merge, a.layouts, b.layouts)))
    if (
        isinstance(a, ColumnLayout)
        and isinstance(b, ColumnLayout)
        and (a.shape, a.listed) == (b.shape, b.listed)
    ):
        classes = dtypes.merged(a.classes, b.classes)
        if dtypes.can_merge(classes):
            return ColumnLayout(classes, a.shape, a.listed, a.viewed and b.viewed)
    raise Unstorable("items that differ in kind or in shape")


def unviewed(layout: Layout) -> Layout:
    """The same layout, but with its arrays and lists read as copies and not as views."""
    if isinstance(layout, RecordLayout):
        inner = tuple(map(unviewed, layout.layouts))
        return dataclasses.replace(layout, layouts=inner)
    if isinstance(layout, ChoiceLayout):
        return ChoiceLayout(layout.atoms, layout.payload and unviewed(layout.payload))
    return dataclasses.replace(layout, viewed=False) if layout.shape else layout


def columns(layout: Layout) -> list[ColumnLayout]:
    if isinstance(layout, RecordLayout):
        return [column for each in layout.layouts for column in columns(each)]
    if isinstance(layout, ChoiceLayout):
        return [_TAGS, *(columns(layout.payload) if layout.payload else ())]
    return [layout, _FLAGS] if layout.flagged else [layout]


def is_mutable(layout: Layout) -> bool:
    if isinstance(layout, RecordLayout):
        return layout.mutable or any(map(is_mutable, layout.layouts))
    if isinstance(layout, ChoiceLayout):
        return layout.payload is not None and is_mutable(layout.payload)
    return bool(layout.shape)


def tag_for(cx: Context, value: object, atoms: tuple[object, ...]) -> Scalar:
    """Which of `atoms` a value is, or one past the last if it is none of them."""
    if not isinstance(value, Choice):
        return next((i for i, atom in enumerate(atoms) if same(atom, value)), len(atoms))
    places = {key_of(atom): i for i, atom in enumerate(atoms)}
    tags = [places.get(key_of(option), len(atoms)) for option in value.options]
    if tags == list(range(len(tags))):
        return value.tag
    if len(tags) > MAX_COMPARED:  # The tag of a choice that has not been set may be any number.
        table = cx.host.table(np.array(tags))
        assert isinstance(table, Array)
        at = scalars.address(cx, "min", scalars.address(cx, "max", value.tag, 0), len(tags) - 1)
        return scalars.to_int(cx, arrays.load(cx, table, [at]))
    tag: Scalar = tags[-1]
    for old, new in enumerate(tags[:-1]):
        here = inequalities.holds(cx, "eq", value.tag, old)
        tag = scalars.select(cx, here, new, tag)
    return tag


def flatten(cx: Context, layout: Layout, value: Any, held: list[Identity]) -> list[object]:
    """What goes in each column, or None for nothing. `held` gets the mutable things inside."""
    if isinstance(layout, ChoiceLayout):
        tag = tag_for(cx, value, layout.atoms)
        payload = value.payload if isinstance(value, Choice) else value
        if layout.payload is None:
            return [tag]
        if payload is None or isinstance(payload, str | Enum):
            return [tag, *[None] * len(columns(layout.payload))]
        return [tag, *flatten(cx, layout.payload, payload, held)]
    if isinstance(layout, ColumnLayout):
        held += _identities(cx, value)
        if layout.flagged:
            flag = scalars.plain_flag(cx, value)
            return [value, flag == ir.TRUE if isinstance(flag, ir.Const) else Number(flag)]
        return [value]
    if isinstance(value, Ref):
        held.append(value)
        value = cx.contents(value).values()
    pairs = zip(layout.layouts, value.fields if isinstance(value, Record) else value, strict=True)
    return [leaf for inner, item in pairs for leaf in flatten(cx, inner, item, held)]


def _identities(cx: Context, value: object) -> list[Identity]:
    if not isinstance(value, Ref):
        return [value.storage] if isinstance(value, Array) else []
    contents = cx.held(value)
    if isinstance(contents, Stored):
        return [value, *(column.storage for column in contents.columns if column.shape[1:])]
    return [value, *(each for item in contents.values() for each in _identities(cx, item))]


def build(cx: Context, layout: Layout, leaves: Iterator[Any], made: list[Identity]) -> object:
    """The reverse of `flatten`. `made` gets the mutable things that it makes."""
    if isinstance(layout, ChoiceLayout):
        tag: Any = scalars.to_int(cx, next(leaves))
        payload = layout.payload and build(cx, layout.payload, leaves, made)
        choice = Choice(tag, layout.atoms, payload)
        single = len(choice.options) == 1
        return (
            choice
            if isinstance(tag, Number) and not single
            else choice.options[0 if single else tag]
        )
    if isinstance(layout, ColumnLayout):
        leaf = next(leaves)
        if layout.shape:
            return leaf
        plain = next(leaves) if layout.flagged else not dtypes.numpys(layout.classes)
        if isinstance(leaf, Number):
            return Number(
                leaf.operand, layout.classes, leaf.specialisations, scalars.operand(cx, plain, BOOL)
            )
        return scalars.as_kind(leaf, not plain)
    items = [build(cx, inner, leaves, made) for inner in layout.layouts]
    if layout.mutable:
        made.append(cx.new(layout.cls, dict(zip(layout.keys, items, strict=True))))
        return made[-1]
    if issubclass(layout.cls, tuple):
        return assemble(layout.cls, items)
    return Record(layout.cls, tuple(items))


def unstorable(error: Unstorable) -> tuple[str, str]:
    return (
        f"is long, or has a length or an index that depends on the data, and it holds {error.held}",
        "Give it items that are alike: numbers, or tuples, arrays or objects of one shape.",
    )


def repeats(items: tuple[object, ...] | Stored) -> bool:
    """Whether one mutable thing may be in two places."""
    if isinstance(items, Stored):
        return False
    mutable = [x.storage if isinstance(x, Array) else x for x in items if not is_scalar(x)]
    return len(set(map(id, mutable))) < len(mutable) or any(isinstance(x, tuple) for x in items)
