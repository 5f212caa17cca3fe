"""Interval arithmetic on integers and booleans: it proves index and overflow checks needless."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

from wgfuse.compiler.ir.bounds import hull
from wgfuse.compiler.ir.nodes import (
    BOOL,
    INT_MAX,
    LIMITS,
    Operand,
    Type,
)

Interval = tuple[int, int]

FULL: dict[Type, Interval] = {BOOL: (0, 1), **LIMITS}


def _corners(function: Callable[[int, int], int]) -> Callable[[Interval, Interval], Interval]:
    """For a function that is monotonic in each argument."""

    def bounds(a: Interval, b: Interval) -> Interval:
        values = (
            function(a[0], b[0]),
            function(a[0], b[1]),
            function(a[1], b[0]),
            function(a[1], b[1]),
        )
        return min(values), max(values)

    return bounds


def _quotient(a: Interval, b: Interval) -> Interval:
    if b[0] > 0 or b[1] < 0:
        return _corners(operator.floordiv)(a, b)
    reach = max(-a[0], a[1])
    return (0, a[1]) if a[0] >= 0 and b[0] >= 0 else (-reach, reach)


def _remainder(a: Interval, b: Interval) -> Interval:
    return min(b[0] + 1, 0), max(b[1] - 1, 0)


def _and(a: Interval, b: Interval) -> Interval | None:
    highs = [high for low, high in (a, b) if low >= 0]
    return (0, min(highs)) if highs else None


def _xor(a: Interval, b: Interval) -> Interval | None:
    return (0, (1 << max(a[1], b[1]).bit_length()) - 1) if min(a[0], b[0]) >= 0 else None


def _or(a: Interval, b: Interval) -> Interval | None:
    return (bits := _xor(a, b)) and (max(a[0], b[0]), bits[1])


_RULES: dict[str, Callable[..., Interval | None]] = {
    "add": lambda a, b: (a[0] + b[0], a[1] + b[1]),
    "sub": lambda a, b: (a[0] - b[1], a[1] - b[0]),
    "mul": _corners(operator.mul),
    "min": lambda a, b: (min(a[0], b[0]), min(a[1], b[1])),
    "max": lambda a, b: (max(a[0], b[0]), max(a[1], b[1])),
    "abs": lambda a: (max(a[0], -a[1], 0), max(-a[0], a[1])),
    "floordiv": _quotient,
    "udiv": _quotient,
    "mod": _remainder,
    "umod": _remainder,
    "and": _and,
    "or": _or,
    "xor": _xor,
    "shl": _corners(operator.lshift),
    "shr": _corners(operator.rshift),
    "lt": lambda a, b: (int(a[1] < b[0]), int(a[0] < b[1])),
    "le": lambda a, b: (int(a[1] <= b[0]), int(a[0] <= b[1])),
    "eq": lambda a, b: (0, int(a[0] <= b[1] and b[0] <= a[1])),
    "select": lambda _, a, b: hull(a, b),
    **dict.fromkeys(["to_i32", "to_u32", "to_i64", "to_u64"], lambda a: a),
    "below": lambda _, __, count: (0, max(count[1] - 1, 0)),
    "progress": lambda: (0, INT_MAX - 1),
}
_OVERFLOWS = {f"{op}_overflows": _RULES[op] for op in ("add", "sub", "mul")}


def interval(
    op: str, type: Type, args: Sequence[Operand], of: Callable[[Operand], Interval | None]
) -> Interval | None:
    """What an operation can give, where `of` gives its operands' intervals. Floats have none."""
    full, rule = FULL.get(type), _RULES.get(op) or _OVERFLOWS.get(op)
    if full is None or rule is None:
        return full
    given = []
    for arg in args:
        if not (bounds := of(arg)):
            return full
        given.append(bounds)
    if op in ("shl", "shr") and not 0 <= given[1][0] <= given[1][1] < 32 * type.words:
        return full
    found = rule(*given)
    if op in _OVERFLOWS:
        return 0, int(not _within(found, FULL[args[0].type]))
    return found if _within(found, full) else full


def _within(inner: Interval | None, outer: Interval) -> bool:
    return inner is not None and outer[0] <= inner[0] and inner[1] <= outer[1]
