"""`map`, `filter`, `itertools` and their kin, as generators in the subset."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from wgfuse.compiler.frontend.operations import lists
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.library.primitives import expect, primitive
from wgfuse.compiler.library.registry import OMITTED, stands_in
from wgfuse.core.errors import Unsupported


def numbered(source: Any, start: Any) -> Iterator[Any]:
    for item in source:
        yield start, item
        start += 1


def zipped(lazy: Any, place: int, others: Any) -> Iterator[Any]:
    """`zip`, with a generator at `place`. It is asked for no more items than Python would ask."""
    before, after = others[:place], others[place:]
    if not all(map(len, before)):
        return
    for i, item in enumerate(lazy):
        if any(i == len(each) for each in after):
            return
        yield *[each[i] for each in before], item, *[each[i] for each in after]
        if any(i + 1 == len(each) for each in before):
            return


@stands_in(map, consumes=True)
def _map(function: Any, first: Any, /, *others: Any) -> Iterator[Any]:
    if others:
        return (function(*items) for items in zip(first, *others))  # noqa: B905
    return (function(item) for item in first)


@stands_in(filter, consumes=True)
def _filter(function: Any, iterable: Any, /) -> Iterator[Any]:
    return (item for item in iterable if (item if function is None else function(item)))


@stands_in(next, consumes=True)
def _next(iterator: Any, default: Any = OMITTED, /) -> Any:
    sized = isinstance(iterator, list | tuple | range | dict | str | np.ndarray)
    expect(not sized, "`next` needs an iterator, not {}.", "Wrap it in `iter(...)`.", iterator)
    for item in iterator:
        return item
    if default is OMITTED:
        raise StopIteration
    return default


@stands_in(functools.reduce, consumes=True)
def _reduce(function: Any, iterable: Any, initial: Any = OMITTED, /) -> Any:
    held = None if initial is OMITTED else (initial,)
    for item in iterable:
        held = (item if held is None else function(held[0], item),)
    if held is None:
        raise TypeError("reduce() of empty iterable with no initial value")
    return held[0]


@stands_in(itertools.accumulate, consumes=True)
def _accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Iterator[Any]:
    total = initial
    if total is not None:
        yield total
    for item in iterable:
        total = item if total is None else total + item if func is None else func(total, item)
        yield _set_by_now(total)


def _set_by_now(value: Any) -> Any:
    if value is None:
        raise TypeError("`accumulate` cannot carry None in a kernel")
    return value


@stands_in(itertools.pairwise, consumes=True)
def _pairwise(iterable: Any, /) -> Iterator[Any]:
    """It reads each item only when it gets there, as the loop's body may change later ones."""
    items = iterable if isinstance(iterable, list | np.ndarray) else list(iterable)
    count = len(items)
    if count:
        earlier = items[0]
        for i in range(1, count):
            item = items[i]
            yield earlier, item
            earlier = item
            if len(items) != count:
                raise Unsupported("this loop changes the length of its list. Loop over a copy")


@stands_in(itertools.chain, consumes=True)
def _chain(*iterables: Any) -> Iterator[Any]:
    for iterable in iterables:
        yield from iterable


@stands_in(itertools.product, consumes=True)
def _product(*iterables: Any, repeat: int = 1) -> Iterator[Any]:
    return _combined((), tuple([list(each) for each in iterables]) * repeat)


def _combined(chosen: Any, pools: Any) -> Iterator[Any]:
    if not pools:
        yield chosen
        return
    for item in pools[0]:
        yield from _combined((*chosen, item), pools[1:])


@stands_in(itertools.combinations, consumes=True)
def _combinations(iterable: Any, r: int) -> Iterator[Any]:
    return _chosen((), list(iterable), 0, r)


def _chosen(chosen: Any, pool: Any, first: int, r: int) -> Iterator[Any]:
    if len(chosen) == r:
        yield chosen
        return
    for i in range(first, len(pool)):
        yield from _chosen((*chosen, pool[i]), pool, i + 1, r)


@stands_in(itertools.count)
def _count(start: Any = 0, step: Any = 1) -> Iterator[Any]:
    while True:
        yield start
        start = start + step


@stands_in(itertools.repeat)
def _repeat(object: Any, times: Any = None) -> Iterator[Any]:
    return (object for _ in (itertools.count(0, 0) if times is None else range(times)))


@stands_in(itertools.cycle, consumes=True)
def _cycle(iterable: Any, /) -> Iterator[Any]:
    items = list(iterable)
    while items:
        yield from items


@stands_in(itertools.islice, consumes=True)
def _islice(iterable: Any, first: Any, second: Any = OMITTED, step: Any = None, /) -> Iterator[Any]:
    start, stop = (0, first) if second is OMITTED else (first or 0, second)
    if start < 0 or (stop is not None and stop < 0) or (step is not None and step < 1):
        raise ValueError("the bounds of `islice` must not be negative, nor its step zero")
    if stop == 0:
        return
    for i, item in enumerate(iterable):
        if i >= start and (step is None or (i - start) % step == 0):
            yield item
        if i + 1 == stop:
            return


@stands_in(itertools.takewhile, consumes=True)
def _takewhile(predicate: Any, iterable: Any, /) -> Iterator[Any]:
    for item in iterable:
        if not predicate(item):
            return
        yield item


@stands_in(itertools.starmap, consumes=True)
def _starmap(function: Any, iterable: Any, /) -> Iterator[Any]:
    return (function(*args) for args in iterable)


@stands_in(method=(zip, "*"))
def _transposed(iterable: Any, /, strict: bool = False) -> Iterator[Any]:
    """`zip(*iterable)`. Its items are lists, not tuples, if they are too long to write out."""
    rows = list(iterable)
    if _is_written_out(rows):
        return zip(*rows[:1], *rows[1:], strict=strict)
    return iter([[row[i] for row in rows] for i in range(len(rows[0]))])


@primitive
def _is_written_out(cx: Context, items: object) -> bool:
    return isinstance(lists.held(cx, items), tuple)
