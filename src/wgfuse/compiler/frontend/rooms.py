"""Memory for arrays and lists whose size only the kernel will know.

Each gets a room. Its capacity is estimated once the whole kernel has been seen, and every use of it
is checked, so a poor estimate can cost an error but never a wrong answer.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from wgfuse.compiler.dtypes import DType
from wgfuse.compiler.frontend import scalars
from wgfuse.compiler.frontend.context import Context
from wgfuse.compiler.frontend.estimates import Estimates
from wgfuse.compiler.frontend.values import Int, Number, Storage
from wgfuse.compiler.ir import nodes as ir
from wgfuse.core.errors import OutOfRoom
from wgfuse.core.program import FaultSite

MAX_ELEMENTS = 2**24
SPARE = 4096  # Items, for what has no bound.
GROWING = 16  # Times as many, at most, for what would reach its bound by growing on every pass.


@dataclass(eq=False)
class Room:
    widths: dict[ir.Local, int] = field(default_factory=dict)  # Elements for each item.
    queue: bool = False  # Items leave at the front, so it is likely to stay short.

    def storage(self, cx: Context, type: DType, width: int, name: str = "") -> Storage:
        memory = ir.Local(cx.formats.type(type), 1, name)
        self.widths[memory] = max(width, 1)
        return Storage(memory, type, memory.type)


def capacity(cx: Context, room: Room) -> Number:
    value = cx.op("add", ir.ZERO, ir.ZERO)
    cx.rooms[cx.block[-1]] = room, None
    return Number(value)


def need(cx: Context, room: Room, items: Int) -> None:
    """Faults unless the room holds this many."""
    count = scalars.offset(cx, items)
    cx.check(cx.op("lt", capacity(cx, room).operand, count), OutOfRoom, "")
    cx.rooms[cx.block[-1]] = room, count


def settle(cx: Context, body: list[ir.Statement], spare: int) -> bool:
    """Gives each room its capacity, and says whether any has `spare` for want of a bound.

    A `spare` above the default is the least that any gets.
    """
    if not cx.rooms:
        return False
    statements = list(ir.walk(body))
    read = {statement.memory for statement in statements if isinstance(statement, ir.Load)}
    uses = [(statement, *cx.rooms[statement]) for statement in statements if statement in cx.rooms]
    estimates = Estimates(body, cx.words)
    sizes, guessed = {room: 1 for _, room, _ in uses}, False
    for _, room, count in uses:
        if count is not None and not read.isdisjoint(room.widths):
            cx.try_remedies(estimates.arguments_that_bound(count))
            size = _estimate(estimates, room, count, spare)
            sizes[room], guessed = max(sizes[room], size), guessed or size == spare
    for room, size in sizes.items():
        sizes[room] = size = min(size, MAX_ELEMENTS // max(room.widths.values(), default=1))
        for memory, width in room.widths.items():
            memory.size = size * width
    for statement, room, _ in uses:
        if isinstance(statement, ir.Let):
            statement.args = ir.const(ir.I32, sizes[room]), ir.ZERO
        elif isinstance(statement, ir.Check):
            statement.site = FaultSite(OutOfRoom, _message(sizes[room]), statement.site.location)
            if read.isdisjoint(room.widths):  # Such as a history that nothing looks at.
                statement.failed = ir.FALSE
    return guessed


def _estimate(estimates: Estimates, room: Room, count: ir.Operand, spare: int) -> int:
    certain = estimates.most(count, counting=False)
    if certain <= MAX_ELEMENTS:
        return math.ceil(certain)
    counted = estimates.most(count, counting=True)
    if math.isinf(counted):
        return spare
    likely = math.ceil(min(counted, spare if room.queue else max(spare, SPARE) * GROWING))
    return max(likely, spare) if spare > SPARE else likely


def _message(size: int) -> str:
    return (
        f"this list or array outgrew its room of {size:,} items. Keep running totals in its place, "
        "or make an array of a fixed size with `np.zeros`"
    )
