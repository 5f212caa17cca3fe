"""Going through the items of a value: as a loop in the kernel if possible, else one by one."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

from wgfuse.compiler.frontend.flow import choices, control
from wgfuse.compiler.frontend.live.host import MISSING
from wgfuse.compiler.frontend.memory import arrays, stored, tables
from wgfuse.compiler.frontend.numbers import arithmetic, inequalities, scalars
from wgfuse.compiler.frontend.operations import lists
from wgfuse.compiler.frontend.state import names, protocols
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.state.decisions import Retry, decision_at
from wgfuse.compiler.frontend.values import (
    Array,
    Choice,
    Conflict,
    DictView,
    Enumerate,
    Generator,
    Int,
    Kept,
    Number,
    Once,
    Range,
    Ref,
    Reversed,
    Specialisations,
    Stored,
    Suspended,
    Tabulated,
    Watched,
    Zip,
    class_of,
    combine,
    is_sequence,
    same,
    specialisations_of,
)
from wgfuse.compiler.frontend.wording import describe

MAX_AUTO_UNROLLED = 128  # A longer loop would take minutes to compile if it were unrolled.
MAX_UNROLLED = 20_000  # A short comprehension that would take more steps stays a loop.

_USED = Conflict("may already have been looped over", "Keep its items with `list(...)`.", None)


@dataclass(frozen=True)
class Items:
    """Something with a length and an item at each position."""

    length: Int
    at: Callable[[Int], object]
    uniform: bool  # Whether `at` takes a position that only the kernel knows.
    most: int | None = None  # A bound on its length, if it is not uniform.
    checks: tuple[Callable[[], None], ...] = ()  # To make after each pass of a loop over it.


def opened(cx: Context, value: object) -> object:
    """What gives the items of a value. An iterator that was kept is used up by this."""
    value = choices.present(cx, value, "a loop")
    if value is None:
        protocols.not_set(cx, "a loop")
    if isinstance(value, Once):
        return opened(cx, value.source)
    if isinstance(value, Ref) and value.cls is Kept:
        source = names.usable(cx, cx.contents(value)[0], "This iterator")
        cx.replace(value, {0: _USED})
        return opened(cx, source)
    if isinstance(value, type) and issubclass(value, Enum):
        return cx.host.members(value)
    found = protocols.attempt(cx, value, "__iter__")
    return value if found is NotImplemented else opened(cx, found)


def is_lazy(value: object) -> bool:
    """Whether its items can only be had in order, and their number only at the end."""
    return isinstance(value, Generator | Suspended)


def items(cx: Context, value: object) -> Items:
    match value := opened(cx, value):
        case Range():
            return Items(value.length, functools.partial(arrays.range_item, cx, value), True)
        case Array() if value.shape:
            return Items(value.shape[0], functools.partial(_row, cx, value), True)
        case Zip(sources):
            columns = [items(cx, source) for source in sources]
            lengths = [column.length for column in columns] or [0]
            shortest = functools.reduce(functools.partial(scalars.address, cx, "min"), lengths)
            return Items(
                shortest,
                lambda i: tuple(column.at(i) for column in columns),
                all(column.uniform for column in columns),
                min((column.most for column in columns if column.most is not None), default=None),
                tuple(check for column in columns for check in column.checks),
            )
        case Enumerate(source, start):
            inner, first = items(cx, source), scalars.integer(cx, start, "The start of `enumerate`")

            def numbered(i: Int) -> object:
                return arithmetic.binary(cx, "add", i, first), inner.at(i)

            return replace(inner, at=numbered)
        case Reversed(source):
            ahead = items(cx, source)
            last = scalars.address(cx, "sub", ahead.length, 1)
            return replace(ahead, at=lambda i: ahead.at(scalars.address(cx, "sub", last, i)))
        case Tabulated(function, source):
            numbers = items(cx, source)
            return replace(numbers, at=lambda i: cx.call(function, [numbers.at(i)], {}))
        case Watched(source, changes):
            before = lists.get(cx, changes, 0)
            check = functools.partial(_check_deque, cx, changes, before)
            return replace(_listed(cx, source), checks=(check,))
        case Generator() | Suspended():
            cx.refuse("A generator cannot be used here.", "Wrap it in `list(...)`.")
    return _listed(cx, value)


def _check_deque(cx: Context, changes: Ref, before: Any) -> None:
    after: Any = lists.get(cx, changes, 0)
    unchanged = same(after, before) or inequalities.holds(cx, "eq", after, before)
    scalars.require(cx, unchanged, RuntimeError, "deque mutated during iteration")


def _row(cx: Context, array: Array, i: Int) -> object:
    return arrays.item(cx, array, arrays.row_of(cx, array, i))


def _listed(cx: Context, value: object) -> Items:
    value, part = (value.source, value.part) if isinstance(value, DictView) else (value, "keys")

    def current() -> lists.Items:
        if isinstance(value, str):
            return tuple(value)
        if isinstance(value, Ref) and value.cls is dict:
            return tuple(getattr(cx.contents(value), part)())
        if not is_sequence(value):
            cx.refuse(
                f"A kernel cannot loop over {describe(value)}.", "Loop over a list or a `range`."
            )
        return lists.held(cx, value)

    first = current()
    if is_sequence(value) or isinstance(value, str):  # A dict is never stored.
        first = lists.for_looping(cx, value if is_sequence(value) else first)
    before, tabled = current(), None
    if not isinstance(first, Stored) and tables.holds(cx, first):
        tabled = tables.decision_here(cx)

    def at(i: Int) -> object:
        now = current()
        if isinstance(first, Stored) and same(now, before):
            now = first
        if isinstance(now, Stored):
            return stored.load(cx, now, i)
        if isinstance(i, int):
            return now[i]
        if not tabled:
            return lists.get(cx, value, i)
        if (item := tables.entry(cx, now, i, tabled)) is MISSING:  # The loop has changed them.
            raise Retry(frozenset([tabled]))
        return item

    def extent() -> object:
        if not isinstance(value, Ref):
            return None
        return tuple(cx.contents(value)) if value.cls is dict else stored.extent(cx.held(value))

    def check() -> None:
        if not same(extent(), size):
            what = "keys" if class_of(value) is dict else "length"
            cx.refuse(f"This loop changes the {what} of what it loops over.", "Loop over a copy.")

    size, most = extent(), None if tabled or isinstance(first, Stored) else len(first)
    return Items(lists.count(cx, first), at, most is None, most, (check,))


def for_each(
    cx: Context, value: object, body: Callable[[object], object], unroll: bool = False
) -> None:
    """Evaluates `body` for each item. With `unroll`, once for each if they are few."""
    value = opened(cx, value)
    if isinstance(value, Choice):
        choices.over(cx, lambda option: for_each(cx, option, body, unroll), value)
        return
    if isinstance(value, Generator | Suspended):
        cx.run_generator(value, body, unroll)
        return
    source, trail = items(cx, value), cx.trail
    if source.length == 0:
        return
    here = (*trail, cx.frames[-1].node)
    peel, unrolled = decision_at("peel", here), decision_at("unroll", here)
    short = isinstance(source.length, Number) or source.length <= MAX_AUTO_UNROLLED

    def one(i: Int) -> None:
        body(source.at(i))
        for check in source.checks:
            check()

    def written_out(i: int) -> None:
        cx.trail = (*here, i)
        one(i)

    def rolled(first: int, specialisations: Specialisations) -> None:
        cx.trail = here
        count = scalars.address(cx, "sub", source.length, first)
        if count != 0:
            at = functools.partial(scalars.address, cx, "add", first)
            control.loop(cx, count, lambda i: one(at(i)), specialisations)

    def peeled() -> None:
        written_out(0)
        rolled(
            1, combine(frozenset([unrolled]), specialisations_of(source.length)) if short else None
        )

    too_large = decision_at("roll", here)
    if too_large in cx.decisions and not cx.write_out:
        cx.rolled.add(unrolled)
        unroll, cx.speculated = False, True
    cx.speculated |= unroll and not lists.is_short(cx, source.length)
    unroll = unroll and lists.is_short(cx, source.length)
    if source.most is not None and isinstance(source.length, Number) and not cx.write_out:
        for i in range(lists.few(cx, source.most)):
            inside = inequalities.holds(cx, "lt", i, source.length)
            control.branch(cx, inside, functools.partial(written_out, i), lambda: None)
    elif unroll or not source.uniform or (short and unrolled in cx.decisions):
        count, steps = lists.few(cx, source.length), cx.steps
        for i in range(count):
            written_out(i)
            if i == 0 < count - 1 and source.uniform and (cx.steps - steps) * count > MAX_UNROLLED:
                cx.retry_with(frozenset([too_large] if unroll and not cx.write_out else []))
    elif peel in cx.decisions:
        control.branch(cx, scalars.truth(cx, source.length), peeled, lambda: None)
    else:
        rolled(0, frozenset([peel]))
    cx.trail = trail


def to_list(cx: Context, value: object) -> Ref:
    """A new list of the items of a value."""
    value = opened(cx, value)
    value = value.source if isinstance(value, Watched) else value
    if is_sequence(value):
        return lists.copied(cx, value)
    found = lists.new(cx, ())
    for_each(cx, value, lambda item: lists.extend(cx, found, (item,)), unroll=True)
    return found


def collect(cx: Context, value: object) -> tuple[object, ...]:
    """All the items of a value, whose number must be known."""
    value = opened(cx, value)
    if is_sequence(value):
        return lists.written_out(cx, value)
    if not is_lazy(value):
        source = items(cx, value)
        return tuple(map(source.at, range(lists.few(cx, source.length))))
    found = to_list(cx, value)
    result = lists.written_out(cx, found)
    del cx.state.heap[found]
    return result
