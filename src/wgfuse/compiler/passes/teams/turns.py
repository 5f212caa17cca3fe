"""The loop in which each lane, or each workgroup, makes its own passes of a nest."""

from __future__ import annotations

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.nodes import I32, ZERO, Operand, Value, i32
from wgfuse.compiler.ir.ops import append
from wgfuse.compiler.passes.analysis.indices import AffineIndex
from wgfuse.compiler.passes.teams.folds import Code
from wgfuse.compiler.passes.teams.regions import Layout, Nest


class Turns:
    """`loop` runs `mask` for each slot of `lane`, and that runs the nest's body if it is a pass."""

    def __init__(
        self, out: Code, nest: Nest, layout: Layout, lane: Operand, lanes: int, cover: int = 0
    ) -> None:
        """It goes through at least `cover` slots. What it needs beforehand is added to `out`."""
        self._nest, self._layout, outer = nest, layout, nest.loops[0]
        slots: Operand = i32(layout.slots or 0)
        if layout.slots is None:
            slots = append(
                out, "mul", append(out, "max", outer.count, ZERO), i32(layout.strides[0])
            )
        if layout.chunk:
            chunk: Operand = i32(layout.chunk)
            count = _rounded_up(out, append(out, "max", slots, i32(cover)), layout.chunk * lanes)
        else:
            chunk, count = append(out, "or", _rounded_up(out, slots, lanes), i32(1)), i32(1)
        self.steps = ir.For(Value(I32, hint="step"), chunk, [], unroll=not nest.parallel.scans)
        self.loop = ir.For(Value(I32, hint="turn"), count, [], born=outer.born)
        self.loop.location = outer.location

        turn, step, code = self.loop.index, self.steps.index, self.loop.body
        first = append(code, "add", append(code, "mul", turn, i32(lanes)), lane)
        first = append(code, "mul", first, chunk)
        code.append(self.steps)
        code, self.slot = self.steps.body, Value(I32, hint="slot")
        code.append(ir.Let(self.slot, "add", (first, step)))
        self.own_pass = append(code, "add", append(code, "mul", turn, chunk), step)
        self._place = append(code, "sub", self.slot, i32(layout.offset))
        started = append(code, "le", i32(layout.offset), self.slot)
        real = append(code, "and", started, append(code, "lt", self.slot, slots))
        self.mask = ir.If(self._counters(code, lane, lanes, real), outer.body)
        code.append(self.mask)
        ir.splice(outer.body, {loop: loop.body for loop in nest.loops[1:]})

    def _counters(self, out: Code, lane: Operand, lanes: int, real: Operand) -> Operand:
        """Defines the nest's counters, and returns whether the slot is that of a pass."""
        layout, loops = self._layout, self._nest.loops
        # If a turn is a whole number of rows, a lane stays in one column, as the code then shows.
        rows, odd = divmod(lanes, layout.strides[0])
        if not odd and not layout.offset and layout.chunk == 1:
            rest, first = lane, append(out, "mul", self.own_pass, i32(rows))
        else:
            rest, first = append(out, "max", self._place, ZERO), ZERO
        for loop, stride in zip(loops, layout.strides, strict=True):
            out.append(ir.Let(loop.index, "add", (append(out, "udiv", rest, i32(stride)), first)))
            rest, first = append(out, "umod", rest, i32(stride)), ZERO
            if loop is not loops[0]:
                real = append(out, "and", real, append(out, "lt", loop.index, loop.count))
        return real

    def without_division(self, out: Code, index: AffineIndex) -> Operand | None:
        """An index from the slot itself, if it moves with that."""
        counters = [loop.index for loop in self._nest.loops]
        factors = [index.terms.get(each, 0) for each in counters]
        if len(counters) == 1 or factors != [factors[-1] * it for it in self._layout.strides]:
            return None
        start = append(out, "mul", self._place, i32(factors[-1]))
        return append(out, "add", start, index.without(counters).computed(out))


def _rounded_up(out: Code, count: Operand, size: int) -> Operand:
    return append(out, "udiv", append(out, "add", count, i32(size - 1)), i32(size))
