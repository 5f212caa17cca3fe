"""Going through the items of a value: as a loop in the kernel if possible, else one by one."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from wgfuse.compiler.frontend import arrays, control, expressions, indexing, scalars, statements
from wgfuse.compiler.frontend.context import Context, Frame
from wgfuse.compiler.frontend.values import (
    Array,
    DictView,
    Enumerate,
    Generator,
    Int,
    Number,
    Range,
    Ref,
    Remedies,
    Reversed,
    Scope,
    Zip,
    combine,
    describe,
    is_sequence,
    remedies_of,
)

MAX_UNROLLED = 256  # Drivers' compile times grow faster than their input.
MAX_RESCUED = 128  # A longer loop is never written out unasked: it would take minutes to compile.
_SHORT = 16  # A longer list of constants is looped over, not written out.


@dataclass(frozen=True)
class Items:
    """Something with a length and an item at each position."""

    length: Int
    at: Callable[[Int], object]
    uniform: bool  # Whether `at` takes a position that only the kernel knows.
    lists: tuple[tuple[Ref, int], ...] = ()  # What it reads from, with lengths that must hold.


def items(cx: Context, value: object) -> Items:
    match value:
        case Range():
            origin, step = value.start, [value.step]
            return Items(value.length, lambda i: arrays.position(cx, origin, [i], step), True)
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
                tuple(entry for column in columns for entry in column.lists),
            )
        case Enumerate(source, start):
            inner, first = items(cx, source), scalars.index(cx, start, "The start of `enumerate`")

            def numbered(i: Int) -> object:
                return scalars.arithmetic(cx, "add", i, first), inner.at(i)

            return replace(inner, at=numbered)
        case Reversed(source):
            ahead = items(cx, source)
            last = scalars.address(cx, "sub", ahead.length, 1)
            return replace(ahead, at=lambda i: ahead.at(scalars.address(cx, "sub", last, i)))
        case Generator():
            cx.refuse(
                "A generator expression cannot be used here.", "Write it as a list, in brackets."
            )
    return _listed(cx, value)


def _row(cx: Context, array: Array, i: Int) -> object:
    offset = arrays.position(cx, array.offset, [i], array.strides[:1])
    row = Array(array.storage, offset, array.shape[1:], array.strides[1:], array.listed)
    return arrays.item(cx, array, row)


def _listed(cx: Context, value: object) -> Items:
    value, part = (value.source, value.part) if isinstance(value, DictView) else (value, "keys")

    def current() -> tuple[object, ...]:
        if isinstance(value, str):
            return tuple(value)
        if isinstance(value, Ref) and value.cls is dict:
            return tuple(getattr(cx.contents(value), part)())
        if not is_sequence(value):
            cx.refuse(f"A kernel cannot loop over {describe(value)}.")
        return indexing.items_of(cx, value)

    first = current()
    changeable = isinstance(value, Ref) and value.shared is None
    if len(first) > _SHORT and not changeable and (table := indexing.as_table(cx, first)):
        return items(cx, table)

    def at(i: Int) -> object:
        assert isinstance(i, int)
        return (current() if changeable else first)[i]

    return Items(len(first), at, False, ((value, len(first)),) if isinstance(value, Ref) else ())


def for_each(
    cx: Context, value: object, body: Callable[[object], object], unroll: bool = False
) -> None:
    """Evaluates `body` for each item. With `unroll`, once for each and never as a loop."""
    if isinstance(value, Generator):
        _generate(cx, value, body, unroll)
        return
    source, trail = items(cx, value), cx.trail
    if source.length == 0:
        return
    here = (*trail, cx.frames[-1].node)
    peel, unrolled = decision("peel", here), decision("unroll", here)
    short = isinstance(source.length, Number) or source.length <= MAX_RESCUED

    def written_out(i: int) -> None:
        cx.trail = (*here, i)
        body(source.at(i))
        if any(len(cx.contents(ref)) != size for ref, size in source.lists):
            cx.refuse("This loop changes the length of what it loops over.", "Loop over a copy.")

    def rolled(first: int, remedies: Remedies) -> None:
        cx.trail = here
        count = scalars.address(cx, "sub", source.length, first)
        if count != 0:
            at = functools.partial(scalars.address, cx, "add", first)
            control.loop(cx, count, lambda i: body(source.at(at(i))), remedies)

    def peeled() -> None:
        written_out(0)
        rolled(1, combine(frozenset([unrolled]), remedies_of(source.length)) if short else None)

    if unroll or not source.uniform or (short and unrolled in cx.decisions):
        for i in range(unrollable(cx, source.length)):
            written_out(i)
    elif peel in cx.decisions:
        control.branch(cx, scalars.truth(cx, source.length), peeled, lambda: None)
    else:
        rolled(0, frozenset([peel]))
    cx.trail = trail


def decision(kind: str, trail: tuple[Hashable, ...]) -> Hashable:
    """Names a way to rescue a loop whose passes cannot share one form.

    To "peel" it is to write its first pass out, which settles `last = None` and `total = 0`. If
    that is not enough, a short loop can be written out whole.
    """
    return kind, *(step for step in trail if not isinstance(step, int))


def unrollable(cx: Context, length: Int) -> int:
    count = scalars.constant(cx, length, "The number of items")
    if count > MAX_UNROLLED:
        cx.refuse(
            f"This needs {count:,} items written out one by one, and the limit is "
            f"{MAX_UNROLLED:,}.",
            "Keep them in a NumPy array, and fill it in a loop.",
        )
    return count


def collect(cx: Context, value: object) -> tuple[object, ...]:
    """All the items of a value."""
    if is_sequence(value):
        return indexing.items_of(cx, value)
    found = indexing.new_list(cx, [])

    def add(item: object) -> None:
        contents = cx.contents(found)
        cx.replace(found, {**contents, len(contents): item})

    for_each(cx, value, add, unroll=True)
    result = indexing.items_of(cx, found)
    del cx.state.heap[found]
    return result


@contextmanager
def _within(cx: Context, frame: Frame) -> Iterator[None]:
    cx.frames.append(frame)
    yield
    cx.frames.pop()


def _generate(
    cx: Context, generator: Generator, body: Callable[[object], object], unroll: bool
) -> None:
    """Runs a comprehension's clauses as nested loops, with `body` innermost."""
    node, outer = generator.node, generator.scope
    trail = cx.trail
    scope = Scope(node=node, file=outer.file, host=outer.host, parent=outer, trail=(*trail, node))
    cx.state.heap[scope] = {}
    frame = Frame(scope, node)

    def clause(depth: int) -> None:
        if depth == len(node.generators):
            with _within(cx, frame):
                if isinstance(node, ast.DictComp):
                    item: object = tuple(
                        expressions.evaluate(cx, e) for e in (node.key, node.value)
                    )
                else:
                    item = expressions.evaluate(cx, node.elt)
            body(item)
            return
        this = node.generators[depth]

        def filtered(tests: list[ast.expr]) -> None:
            if not tests:
                clause(depth + 1)
                return
            with _within(cx, frame):
                condition = expressions.test(cx, tests[0])
            control.branch(cx, condition, lambda: filtered(tests[1:]), lambda: None)

        def one(item: object) -> None:
            with _within(cx, frame):
                statements.assign(cx, this.target, item)
            filtered(this.ifs)

        with _within(cx, frame):
            source = expressions.iterable(cx, this.iter) if depth else generator.source
        cx.trail = (*cx.trail, this)
        for_each(cx, source, one, unroll)

    clause(0)
    cx.trail = trail
    if not scope.captured:
        del cx.state.heap[scope]
