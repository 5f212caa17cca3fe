"""`min`, `max` and `sorted`, and `heapq` and `bisect`: what needs only `<` of its items."""

from __future__ import annotations

import ast
import bisect
import heapq
from typing import Any

import numpy as np

from wgfuse.compiler.frontend.flow import control
from wgfuse.compiler.frontend.item_layouts import ColumnLayout
from wgfuse.compiler.frontend.numbers import inequalities, scalars
from wgfuse.compiler.frontend.operations import comparisons, iteration, lists, operators
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import Array, Number, Stored, is_scalar
from wgfuse.compiler.frontend.wording import describe
from wgfuse.compiler.library.numpy.sorting import stable_order
from wgfuse.compiler.library.primitives import primitive
from wgfuse.compiler.library.registry import OMITTED, handles, stands_in
from wgfuse.core.errors import Unsupported


@handles(min, consumes=True)
def _min(cx: Context, *args: object, key: object = None, default: object = OMITTED) -> object:
    return _extreme(cx, "min", args, key, default)


@handles(max, consumes=True)
def _max(cx: Context, *args: object, key: object = None, default: object = OMITTED) -> object:
    return _extreme(cx, "max", args, key, default)


def _extreme(
    cx: Context, op: str, args: tuple[object, ...], key: object, default: object
) -> object:
    source = iteration.opened(cx, args[0]) if len(args) == 1 else args
    if key is None and default is OMITTED and not iteration.is_lazy(source):
        items = iteration.items(cx, source)
        occupied = scalars.truth(cx, items.length)
        scalars.require(cx, occupied, ValueError, f"{op}() of an empty sequence")
        return cx.call(_best_of, [op, items.at(0), source], {})
    return cx.call(_best_by, [op, source, key, default], {})


def _best_of(op: str, best: Any, iterable: Any) -> Any:
    for item in iterable:
        best = _better(op, best, item)
    return best


def _best_by(op: str, iterable: Any, key: Any, default: Any) -> Any:
    best = None
    for item in iterable:
        if key is None:
            best = (item if best is None else _better(op, best[0], item),)
            continue
        rank = key(item)
        if best is None or (rank < best[1] if op == "min" else rank > best[1]):  # type: ignore[misc]
            best = item, rank  # type: ignore[assignment]
    if best is not None:
        return best[0]
    if default is OMITTED:
        raise ValueError(f"{op}() of an empty sequence")
    return default


@primitive
def _better(cx: Context, op: str, a: object, b: object) -> object:
    if a is b and a is not None:
        return a
    if is_scalar(a) and is_scalar(b):
        return inequalities.extreme(cx, op, a, b, numpy=False)
    for value in a, b:
        if isinstance(value, Array) and not value.listed and any(n != 1 for n in value.shape):
            cx.refuse(
                f"`{op}` compares numbers, and got {describe(value)}.",
                f"For each element of arrays, use `np.{op}imum`.",
            )
    beats = operators.apply(cx, ast.Lt() if op == "min" else ast.Gt(), b, a)
    return control.branch(cx, comparisons.truth(cx, beats), lambda: b, lambda: a)


# Sorting


@handles(sorted, consumes=True)
def _sorted(
    cx: Context, iterable: object, /, *, key: object = None, reverse: object = False
) -> object:
    items = iteration.to_list(cx, iterable)
    held: Any = lists.held(cx, items)
    if isinstance(held, tuple) and key is None and not isinstance(reverse, Number):
        for kind in str, int | float:
            if all(isinstance(item, kind) for item in held):
                return lists.new(cx, sorted(held, reverse=bool(reverse)))
    return cx.call(_in_order, [items, key, reverse], {})


_unordered = primitive(comparisons.unordered)

_SORTS_NAN = (
    "this sorts a NaN, and Python leaves the items around one out of order. Leave the NaNs out, or "
    "use `np.sort`, which puts them last"
)


@primitive
def _are_many_numbers(cx: Context, ranks: object) -> bool:
    """Whether it is a long list of numbers of one class, whose sorting a team could share."""
    held = lists.held(cx, ranks)
    layout = held.layout if isinstance(held, Stored) else None
    one_class = isinstance(layout, ColumnLayout) and not layout.shape and len(layout.classes) == 1
    return cx.teams and one_class


def _in_order(items: Any, key: Any, reverse: Any) -> Any:
    """A merge sort, which is stable as Python's is."""
    ranks = items if key is None else [key(item) for item in items]
    n = len(items)
    if _are_many_numbers(ranks):
        numbers = np.array(ranks)
        if n > 1 and np.any(np.isnan(numbers)):
            raise Unsupported(_SORTS_NAN)
        return [items[i] for i in stable_order(numbers, reverse)]
    order, merged = np.zeros(n, int), np.zeros(n, int)
    for i in range(n):
        order[i] = i
    width = 1
    while width < n:
        for low in range(0, n, 2 * width):
            middle, high = min(low + width, n), min(low + 2 * width, n)
            left, right = low, middle
            for place in range(low, high):
                if left < middle and right < high:
                    a, b = ranks[order[left]], ranks[order[right]]
                    if _unordered(a, b):
                        raise Unsupported(_SORTS_NAN)
                    overtakes = a < b if reverse else b < a
                else:
                    overtakes = left == middle
                merged[place] = order[right if overtakes else left]
                right += 1 if overtakes else 0
                left += 0 if overtakes else 1
        order[:] = merged
        width *= 2
    return [items[order[i]] for i in range(n)]


@stands_in(list.sort, method=(list, "sort"))
def _sort(target: Any, /, *, key: Any = None, reverse: Any = False) -> None:
    target[:] = sorted(target, key=key, reverse=reverse)


# Sorted lists


@stands_in(bisect.bisect_right)
def _bisect_right(a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> Any:
    return _first_where(lambda item: x < (item if key is None else key(item)), a, lo, hi)


@stands_in(bisect.bisect_left)
def _bisect_left(a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> Any:
    return _first_where(lambda item: not (item if key is None else key(item)) < x, a, lo, hi)


def _first_where(holds: Any, items: Any, low: Any, limit: Any) -> Any:
    high = len(items) if limit is None else limit
    while low < high:
        middle = (low + high) // 2
        if holds(items[middle]):
            high = middle
        else:
            low = middle + 1
    return low


@stands_in(bisect.insort_right)
def _insort(a: Any, x: Any) -> None:
    a.insert(bisect.bisect_right(a, x), x)


# Heaps. Equal items end up in the same places as with Python's own.


def _rise(heap: Any, top: int, place: int, item: Any) -> None:
    while place > top and item < heap[(place - 1) // 2]:
        heap[place] = heap[(place - 1) // 2]
        place = (place - 1) // 2
    heap[place] = item


def _sink(heap: Any, top: int, item: Any) -> None:
    """Moves a gap from `top` to the bottom, and lets `item` rise from there."""
    gap = top
    while (child := 2 * gap + 1) < len(heap):
        if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
            child += 1
        heap[gap] = heap[child]
        gap = child
    _rise(heap, top, gap, item)


@stands_in(heapq.heappush)
def _heappush(heap: Any, item: Any, /) -> None:
    heap.append(item)
    _rise(heap, 0, len(heap) - 1, item)


@stands_in(heapq.heappop)
def _heappop(heap: Any, /) -> Any:
    last = heap.pop()
    return _heapreplace(heap, last) if heap else last


@stands_in(heapq.heapreplace)
def _heapreplace(heap: Any, item: Any, /) -> Any:
    first = heap[0]
    _sink(heap, 0, item)
    return first


@stands_in(heapq.heapify)
def _heapify(heap: Any, /) -> None:
    for top in reversed(range(len(heap) // 2)):
        _sink(heap, top, heap[top])
