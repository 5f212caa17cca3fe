"""Tells at run time whether the affine map of a block of passes gives its end to within rounding.

It may not if a number on the way would overflow or underflow, from the true start or from zero, or
if the map's two terms cancel, as they do at a fixed point that is not stable.
"""

from __future__ import annotations

import numpy as np

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.nodes import ZERO, Local, Operand
from wgfuse.compiler.ir.ops import append, combined, load
from wgfuse.compiler.passes.teams.restructuring.passes import Code, influenced, set_to
from wgfuse.compiler.passes.teams.restructuring.tangents import with_tangent

MAX_GROWTH = 4  # What a start adds to a block's end may be so many times the size of both.


class Guard:
    """Bounds what overflow and underflow could do to a block, for any start."""

    def __init__(self, type: ir.Type) -> None:
        self._type, self._limits = type, np.finfo(ir.STORED[type])
        self._peak = Local(type, None, "peak")  # Of the numbers on the way, from a start of zero.
        self._growth = Local(type, None, "growth")  # The most that the last few passes magnify.
        self._reach = Local(type, None, "reach")  # The peak of that.
        self._forgets = Local(ir.BOOL, None, "forgets")  # Whether some pass has a gain of zero.

    def start(self) -> Code:
        return [
            set_to(self._peak, 0),
            set_to(self._growth, 1),
            set_to(self._reach, 1),
            set_to(self._forgets, 0),
        ]

    def watch(self, body: Code, offset: Local) -> None:
        statements, one = list(ir.walk(body)), ir.const(self._type, 1)
        own = influenced(statements, {offset})
        tangents = with_tangent(body, offset, self._growth)
        new: dict[ir.Statement, Code] = {}
        for let in (each for each in statements if isinstance(each, ir.Let) and each in own):
            if let.op in ("add", "sub", "mul", "div"):
                code = new[let] = [let]
                _raise(code, self._peak, let.result)
                _raise(code, self._reach, tangents[let.result])
        ir.splice(body, new)
        size = append(body, "abs", load(body, self._growth))
        zero = append(body, "eq", size, ir.const(self._type, 0))
        body.append(
            ir.Store(self._forgets, ZERO, append(body, "or", load(body, self._forgets), zero))
        )
        larger = append(body, "select", append(body, "lt", one, size), size, one)
        body.append(ir.Store(self._growth, ZERO, larger))

    def bounds(self, out: Code) -> list[Operand]:
        """The size of a start that cannot overflow, and the share of it that underflow may cost."""
        type, limits, reach = self._type, self._limits, load(out, self._reach)
        room = append(out, "sub", ir.const(type, limits.max / 4), load(out, self._peak))
        loss = append(out, "mul", reach, ir.const(type, limits.tiny / limits.eps))
        loss = append(out, "select", load(out, self._forgets), ir.const(type, 0), loss)
        return [append(out, "div", room, reach), loss]


def is_sound(
    out: Code, start: Operand, kept: Operand, end: Operand, ceiling: Operand, loss: Operand
) -> Operand:
    """Whether a block's map gives its end to within rounding. Any NaN makes this false."""
    type = start.type
    first, last = append(out, "abs", start), append(out, "abs", end)
    scale = append(out, "mul", append(out, "add", first, last), ir.const(type, MAX_GROWTH))
    lost = append(out, "mul", loss, append(out, "add", first, ir.const(type, 1)))
    as_written = append(out, "eq", first, ir.const(type, 0))
    tests = [
        append(out, "isfinite", end),
        append(out, "lt", first, ceiling),
        append(out, "le", append(out, "abs", kept), scale),
        append(out, "or", as_written, append(out, "le", lost, last)),
    ]
    return combined(out, "and", tests)


def _raise(out: Code, peak: Local, number: Operand) -> None:
    """It passes over a NaN, which may be in a side of a choice that is not taken."""
    size, old = append(out, "abs", number), load(out, peak)
    out.append(ir.Store(peak, ZERO, append(out, "select", append(out, "lt", old, size), size, old)))
