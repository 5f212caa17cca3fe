"""Capacities of the arrays and lists whose size only the kernel will know.

A kernel cannot allocate, so each gets a `Reservation` of memory. Its capacity is estimated once the
whole kernel has been seen. Every use is checked, so a poor estimate can cause an error but never a
wrong answer.
"""

from __future__ import annotations

import math

from wgfuse.compiler.dtypes import DType
from wgfuse.compiler.frontend.memory.estimates import Estimates
from wgfuse.compiler.frontend.numbers import scalars
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import Int, Number, Reservation, Storage
from wgfuse.compiler.ir import nodes as ir
from wgfuse.core.errors import CapacityExceeded
from wgfuse.core.program import FaultSite

MAX_ELEMENTS = 2**24
DEFAULT_CAPACITY = 4096  # In items, for a list or an array whose length has no bound.
# A list that would reach its bound only by growing on every pass gets at most this many times the
# default capacity.
GROWING = 16


def storage(
    cx: Context, reservation: Reservation, type: DType, width: int, name: str = ""
) -> Storage:
    """Memory with `width` elements for each item of the capacity."""
    memory = ir.Local(cx.formats.type(type), 1, name)
    reservation.widths[memory] = max(width, 1)
    return Storage(memory, type, memory.type)


def capacity(cx: Context, reservation: Reservation) -> Number:
    value = cx.op("add", ir.ZERO, ir.ZERO)
    cx.capacity_uses[cx.block[-1]] = reservation, None
    return Number(value)


def require(cx: Context, reservation: Reservation, items: Int) -> None:
    """Faults unless the capacity is at least `items`."""
    count = scalars.offset(cx, items)
    cx.check(cx.op("lt", capacity(cx, reservation).operand, count), CapacityExceeded, "")
    cx.capacity_uses[cx.block[-1]] = reservation, count


def resolve(cx: Context, body: list[ir.Statement], default: int) -> bool:
    """Sets every capacity, and says whether any got `default` because it has no bound.

    A `default` above `DEFAULT_CAPACITY` is also the least that an estimate from counters gets.
    """
    if not cx.capacity_uses:
        return False
    statements = list(ir.walk(body))
    read = {statement.memory for statement in statements if isinstance(statement, ir.Load)}
    uses = [
        (statement, *cx.capacity_uses[statement])
        for statement in statements
        if statement in cx.capacity_uses
    ]
    estimates = Estimates(body, cx.words)
    sizes, guessed = {reservation: 1 for _, reservation, _ in uses}, False
    for _, reservation, count in uses:
        if count is not None and not read.isdisjoint(reservation.widths):
            cx.retry_with(estimates.arguments_that_bound(count))
            size = _estimate(estimates, reservation, count, default)
            if size == default:
                known, guessed = estimates.known_part(count), True
                size += math.ceil(known) if DEFAULT_CAPACITY // 2 < known <= MAX_ELEMENTS else 0
            sizes[reservation] = max(sizes[reservation], size)
    for reservation, size in sizes.items():
        sizes[reservation] = size = min(
            size, MAX_ELEMENTS // max(reservation.widths.values(), default=1)
        )
        for memory, width in reservation.widths.items():
            memory.size = size * width
    for statement, reservation, _ in uses:
        if isinstance(statement, ir.Let):
            statement.args = ir.const(ir.I32, sizes[reservation]), ir.ZERO
        elif isinstance(statement, ir.Check):
            statement.site = FaultSite(
                CapacityExceeded, _message(sizes[reservation]), statement.site.location
            )
            if read.isdisjoint(reservation.widths):  # Such as a history that nothing looks at.
                statement.failed = ir.FALSE
    # What nothing reads has no capacity, so the stores to it must go with its checks.
    unread = {memory for it in sizes if read.isdisjoint(it.widths) for memory in it.widths}
    ir.splice(body, {access: [] for access in ir.accesses(body) if access.memory in unread})
    return guessed


def _estimate(
    estimates: Estimates, reservation: Reservation, count: ir.Operand, default: int
) -> int:
    certain = estimates.most(count, counting=False)
    if certain <= MAX_ELEMENTS:
        return math.ceil(certain)
    counted = estimates.most(count, counting=True)
    if math.isinf(counted):
        return default
    likely = math.ceil(
        min(counted, default if reservation.queue else max(default, DEFAULT_CAPACITY) * GROWING)
    )
    return max(likely, default) if default > DEFAULT_CAPACITY else likely


def _message(size: int) -> str:
    return (
        f"this list or array outgrew its capacity of {size:,} items. Keep running totals in its "
        "place, or make an array of a fixed size with `np.zeros`"
    )
