"""Operations on a `Choice`: a tagged union, such as a value that is `None` or a price.

An operation on a choice is applied to each of its options, in a branch of its own.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

from wgfuse.compiler.frontend.flow import control
from wgfuse.compiler.frontend.live.host import MISSING
from wgfuse.compiler.frontend.memory import stored, tables
from wgfuse.compiler.frontend.numbers import inequalities
from wgfuse.compiler.frontend.state import names, protocols
from wgfuse.compiler.frontend.state.context import NO_GROWING_TEXT, Context
from wgfuse.compiler.frontend.state.decisions import NoTable
from wgfuse.compiler.frontend.values import (
    Choice,
    Number,
    Slice,
    assemble,
    parts,
    specialisations_of,
)

MAX_COMBINATIONS = 4096


def pick(
    cx: Context,
    index: Number,
    options: Sequence[Callable[[], object]],
    places: Sequence[int] | None = None,
) -> object:
    """The value of the option whose place is `index`. By default they are 0, 1, 2 and so on."""

    def among(low: int, high: int) -> object:
        if high - low == 1:
            return options[low]()
        middle = (low + high) // 2
        before = inequalities.holds(cx, "lt", index, places[middle] if places else middle)
        return control.branch(cx, before, partial(among, low, middle), partial(among, middle, high))

    value = _from_table(cx, index, options, places or range(len(options)))
    if value is MISSING:
        if len(options) > stored.SHORT:  # A loop that is written out knows the option on each pass.
            cx.retry_with(
                frozenset(x for x in index.specialisations or () if isinstance(x, NoTable))
            )
        value = among(0, len(options))
    return names.usable(cx, value, "This value")


def _from_table(
    cx: Context, index: Number, options: Sequence[Callable[[], object]], places: Sequence[int]
) -> object:
    """Does `pick` by a table look-up, if the options are many and none of them emits code."""
    if len(options) <= stored.SHORT:
        return MISSING
    start, values = cx.state, dict[int, object]()
    with cx.trial() as code:
        for place, option in zip(places, options, strict=True):
            cx.state.facts, value = start.facts, option()
            if code:
                break
            values[place] = value
        heap, aliasing = cx.state.heap, cx.state.aliasing
    if len(values) < len(options) or aliasing != start.aliasing:
        return MISSING
    if any(contents is not start.heap.get(ref) for ref, contents in heap.items()):
        return MISSING
    return tables.entry(cx, [values.get(i, value) for i in range(places[-1] + 1)], index)


def find(value: object) -> Choice | None:
    """The first choice in a value, or in the tuples and slices that it is made of."""
    if isinstance(value, Choice):
        return value
    inner = parts(value) if type(value) in (tuple, Slice) else None
    return next(filter(None, map(find, inner or ())), None)


def _with(value: object, choice: Choice, option: object) -> Any:
    if value is choice:
        return option
    inner = parts(value) if type(value) in (tuple, Slice) else None
    return assemble(type(value), (_with(x, choice, option) for x in inner)) if inner else value


def over(cx: Context, function: Callable[..., object], *values: object) -> Any:
    """`function(*values)`, where each choice among them has been made."""
    choice = find(values)
    if choice is None:
        return function(*values)

    def case(tag: int, option: object) -> object:
        cx.step()
        cx.state.facts = {**cx.state.facts, choice.tag: frozenset([tag])}
        return over(cx, function, *_with(values, choice, option))

    options = cx.state.options(choice)
    other = find(_with(values, choice, None))
    if other and (count := len(options) * len(cx.state.options(other))) > MAX_COMBINATIONS:
        cx.refuse(
            f"The values here can be combined in {count:,} ways, each of which would be worked out "
            f"at compile time. The limit is {MAX_COMBINATIONS:,}.",
            NO_GROWING_TEXT,
            specialisations_of(choice.tag, other.tag),
        )
    return pick(cx, choice.tag, [partial(case, *each) for each in options.items()], list(options))


def narrowed(cx: Context, value: object) -> object:
    """The one option of a choice that tests have left, or else the value as it is."""
    if not isinstance(value, Choice):
        return value
    first, *others = cx.state.options(value).values()
    return value if others else first


def present(cx: Context, value: object, use: str) -> object:
    """`value`, for a use that raises if it turns out to be `None`."""
    return unless_none(cx, value, partial(protocols.not_set, cx, use))


def unless_none(cx: Context, value: object, fault: Callable[[], NoReturn]) -> object:
    if not isinstance(value, Choice):
        return value
    with cx.copying():
        return over(cx, lambda option: fault() if option is None else option, value)
