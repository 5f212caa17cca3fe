"""Interval arithmetic on integers and booleans: it proves index and overflow checks needless."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

from wgfuse.compiler.ir.bounds import hull
from wgfuse.compiler.ir.nodes import BOOL, I32, INT_MAX, INT_MIN, U32, UINT_MAX, Type

Interval = tuple[int, int]

FULL: dict[Type, Interval] = {BOOL: (0, 1), I32: (INT_MIN, INT_MAX), U32: (0, UINT_MAX)}


def _corners(function: Callable[[int, int], int]) -> Callable[[Interval, Interval], Interval]:
    """For a function that is monotonic in each argument."""

    def bounds(a: Interval, b: Interval) -> Interval:
        values = [function(x, y) for x in a for y in b]
        return min(values), max(values)

    return bounds


def _overflows(function: Callable[[int, int], int]) -> Callable[[Interval, Interval], Interval]:
    def bounds(a: Interval, b: Interval) -> Interval:
        low, high = _corners(function)(a, b)
        return 0, int(low < INT_MIN or high > INT_MAX)

    return bounds


def _quotient(a: Interval, b: Interval) -> Interval | None:
    if b[0] > 0 or b[1] < 0:
        return _corners(operator.floordiv)(a, b)
    return (0, a[1]) if a[0] >= 0 and b[0] >= 0 else None


def _remainder(a: Interval, b: Interval) -> Interval:
    return min(b[0] + 1, 0), max(b[1] - 1, 0)


def _shift(function: Callable[[int, int], int]) -> Callable[[Interval, Interval], Interval | None]:
    return lambda a, b: _corners(function)(a, b) if b[0] >= 0 and b[1] < 32 else None


def _and(a: Interval, b: Interval) -> Interval | None:
    highs = [high for low, high in (a, b) if low >= 0]
    return (0, min(highs)) if highs else None


def _or(a: Interval, b: Interval) -> Interval | None:
    return (0, (1 << max(a[1], b[1]).bit_length()) - 1) if min(a[0], b[0]) >= 0 else None


_RULES: dict[str, Callable[..., Interval | None]] = {
    "add": _corners(operator.add),
    "sub": _corners(operator.sub),
    "mul": _corners(operator.mul),
    "min": _corners(min),
    "max": _corners(max),
    "abs": lambda a: (max(a[0], -a[1], 0), max(-a[0], a[1])),
    "floordiv": _quotient,
    "udiv": _quotient,
    "mod": _remainder,
    "umod": _remainder,
    "add_overflows": _overflows(operator.add),
    "sub_overflows": _overflows(operator.sub),
    "mul_overflows": _overflows(operator.mul),
    "and": _and,
    "or": _or,
    "xor": _or,
    "shl": _shift(operator.lshift),
    "shr": _shift(operator.rshift),
    "lt": lambda a, b: (int(a[1] < b[0]), int(a[0] < b[1])),
    "le": lambda a, b: (int(a[1] <= b[0]), int(a[0] <= b[1])),
    "eq": lambda a, b: (0, int(a[0] <= b[1] and b[0] <= a[1])),
    "select": lambda _, a, b: hull(a, b),
    "to_i32": lambda a: a,
    "to_u32": lambda a: a,
    "below": lambda _, __, count: (0, max(count[1] - 1, 0)),
    "progress": lambda: (0, INT_MAX - 1),
}


def interval(op: str, type: Type, args: Sequence[Interval | None]) -> Interval | None:
    """What an operation can give. Floats have no interval."""
    full = FULL.get(type)
    if full is None or op not in _RULES or None in args:
        return full
    found = _RULES[op](*args)
    return found if found and full[0] <= found[0] and found[1] <= full[1] else full
