"""The loop in which each lane, or each workgroup, makes its own passes of a nest."""

from __future__ import annotations

import dataclasses
import math
from collections import Counter

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.copying import copied, own_locals
from wgfuse.compiler.ir.nodes import I32, ZERO, Operand, Value, i32
from wgfuse.compiler.ir.ops import append, combined
from wgfuse.compiler.passes.analysis.indices import AffineIndex
from wgfuse.compiler.passes.teams.folds import Code
from wgfuse.compiler.passes.teams.regions import SHORT_PASS, Layout, Nest, code_size

MANY_TURNS = 4
SHORT_LOOP = 16


class Turns:
    """`loop` runs `mask` for each slot of `lane`, and that runs the nest's body if it is a pass."""

    def __init__(
        self, out: Code, nest: Nest, layout: Layout, lane: Operand, lanes: int, cover: int = 0
    ) -> None:
        """It goes through at least `cover` slots. What it needs beforehand is added to `out`."""
        self._nest, self._layout, outer = nest, layout, nest.loops[0]
        slots: Operand = i32(layout.slots or 0)
        if not isinstance(outer.count, ir.Const):
            whole = append(
                out, "mul", append(out, "max", outer.count, ZERO), i32(layout.strides[0])
            )
            slots = append(out, "add", whole, i32(layout.offset))
        self._slots, self._lane, self._lanes = slots, lane, lanes
        if layout.chunk:
            chunk: Operand = i32(layout.chunk)
            most = slots if layout.slots is None else i32(max(layout.slots, cover))
            count = _rounded_up(out, most, layout.chunk * lanes * layout.across)
            count = append(out, "mul", count, i32(layout.across))
        else:
            chunk, count = append(out, "or", _rounded_up(out, slots, lanes), i32(1)), i32(1)
        self.steps = ir.For(Value(I32, hint="step"), chunk, [], unroll=not nest.parallel.scans)
        self.loop = ir.For(Value(I32, hint="turn"), count, [], born=outer.born)
        self.loop.location = outer.location

        turn, step, code = self.loop.index, self.steps.index, self.steps.body
        # Lanes meet within each turn of a scan, so `loop` makes one turn, and `rounds` repeats it.
        self.rounds: ir.For | None = None
        if nest.parallel.scans and layout.chunk and layout.turns(lanes) != 1:
            self.rounds = dataclasses.replace(self.loop, body=[])
            self.loop.index, self.loop.count = Value(I32, hint="once"), i32(1)
        self.loop.body.append(self.steps)
        # The lanes stand in lines as wide as a strip's grid, or else as the nest's own if they can.
        width = layout.pitch
        if layout.chunk == 1 and lanes % (layout.strides[0] // layout.across) == 0:
            width = layout.strides[0] // layout.across
        line, column = (append(code, op, lane, i32(width)) for op in ("udiv", "umod"))
        band, part = (append(code, op, turn, i32(layout.across)) for op in ("udiv", "umod"))
        self.place = band, part  # Those of the turn, in the grid.
        line = append(code, "add", append(code, "mul", band, i32(lanes // width)), line)
        column = append(code, "add", append(code, "mul", part, i32(width)), column)
        width *= layout.across
        if (chunks := _chunks_in_line(nest, layout)) > 1:
            line, column = (append(code, op, line, i32(chunks)) for op in ("udiv", "umod"))
            column = append(code, "add", append(code, "mul", column, chunk), step)
            width = layout.strides[0]
        else:
            line = append(code, "add", append(code, "mul", line, chunk), step)
        self.slot = Value(I32, hint="slot")
        code.append(ir.Let(self.slot, "add", (append(code, "mul", line, i32(width)), column)))
        self.own_pass = append(code, "add", append(code, "mul", turn, chunk), step)
        self._place = append(code, "sub", self.slot, i32(layout.offset))
        down, across = divmod(layout.offset, width)
        if width == layout.strides[0] and across + _extent(nest, layout) <= width:
            tests = _between(code, line, down, append(code, "add", outer.count, i32(down)))
            tests += _between(code, column, across, i32(width))
            first, rest = (
                append(code, "sub", line, i32(down)),
                append(code, "sub", column, i32(across)),
            )
        else:
            tests = _between(code, self.slot, layout.offset, slots)
            place = append(code, "max", self._place, ZERO)
            first, rest = (
                append(code, op, place, i32(layout.strides[0])) for op in ("udiv", "umod")
            )
        code.append(ir.Let(outer.index, "add", (first, ZERO)))
        for loop, stride in zip(nest.loops[1:], layout.strides[1:], strict=True):
            whole = append(code, "max", rest, ZERO) if stride > 1 else rest
            code.append(ir.Let(loop.index, "udiv", (whole, i32(stride))))
            tests.append(append(code, "lt", loop.index, loop.count))
            rest = append(code, "umod", whole, i32(stride))
        real = combined(code, "and", tests)
        self.mask = ir.If(real, outer.body)
        code.append(self.mask)
        ir.splice(outer.body, {loop: loop.body for loop in nest.loops[1:]})

    def _is_dense(self) -> bool:
        """Whether the passes have the first slots, in order."""
        layout, counts = self._layout, self._nest.inner_counts
        dense = tuple(math.prod(counts[at:]) for at in range(len(counts) + 1))
        return layout.strides == dense and layout.offset == 0 and layout.pitch == 1

    def can_unswitch(self) -> bool:
        """Whether each chunk has either all its slots idle, or none."""
        chunk, whole = (
            self._layout.chunk or 1,
            getattr(self._slots, "value", self._layout.strides[0]),
        )
        return self._is_dense() and self._layout.across == 1 and chunk > 1 and whole % chunk == 0

    def unswitch(self) -> None:
        """Tests each chunk once, so that no branch parts its passes."""
        out, busy = Code(), self.mask.then
        number = append(
            out, "add", append(out, "mul", self.loop.index, i32(self._lanes)), self._lane
        )
        chunks = append(out, "udiv", self._slots, self.steps.count)
        self.mask.condition, self.mask.then = ir.FALSE, []
        idle = copied([self.steps], {}) if self.mask.otherwise else []
        self.mask.condition, self.mask.then, self.mask.otherwise = ir.TRUE, busy, []
        out.append(ir.If(append(out, "lt", number, chunks), [self.steps], idle))
        self.loop.body[:1] = out

    def can_peel(self) -> bool:
        """Whether only the last of many short turns has idle slots."""
        layout, inside = self._layout, list(ir.walk(self.mask.then))
        if not (layout.chunk and self._is_dense()):
            return False
        if isinstance(self._slots, ir.Const) and not self._slots.value % (
            self._lanes * layout.chunk
        ):
            return False
        size = written_out = code_size(self.mask.then)
        for loop in (each for each in inside if isinstance(each, ir.For | ir.Loop)):
            count = loop.count if isinstance(loop, ir.For) else None
            if not isinstance(count, ir.Const) or count.value > SHORT_LOOP:
                return False
            written_out += (count.value - 1) * code_size(loop.body)
        many = (layout.turns(self._lanes) or MANY_TURNS) >= MANY_TURNS
        return (
            many and size <= SHORT_PASS and written_out <= 2 * SHORT_PASS and not self.loop.unroll
        )

    def peeled(self, counts: Counter[ir.Memory]) -> Code:
        """The full turns, which need no mask and so can overlap, and then the last."""
        loop, out = self.loop, Code()
        full = append(out, "udiv", self._slots, i32(self._lanes * (self._layout.chunk or 1)))
        own = {local: dataclasses.replace(local) for local in own_locals(loop, counts)}
        last = copied(loop.body, {**own, loop.index: full})
        loop.count, self.mask.condition = full, ir.TRUE
        return [*out, loop, *last]

    def without_division(self, out: Code, index: AffineIndex) -> Operand | None:
        """An index from the slot itself, if it moves with that."""
        counters = [loop.index for loop in self._nest.loops]
        factors = [index.terms.get(each, 0) for each in counters]
        if len(counters) == 1 or factors != [factors[-1] * it for it in self._layout.strides]:
            return None
        start = append(out, "mul", self._place, i32(factors[-1]))
        return append(out, "add", start, index.without(counters).computed(out))


def _chunks_in_line(nest: Nest, layout: Layout) -> int:
    """If no chunk crosses from one pass of the outer loop to the next, how many each such pass has.

    A lane's passes then share that loop's counter, so the loads of their neighbours can coincide.
    """
    chunk, line = layout.chunk or 1, layout.strides[0]
    plain = layout.pitch == layout.across == 1 and not nest.parallel.scans
    return line // chunk if plain and chunk > 1 and line % chunk == 0 else 0


def _rounded_up(out: Code, count: Operand, size: int) -> Operand:
    return append(out, "udiv", append(out, "add", count, i32(size - 1)), i32(size))


def _between(out: Code, value: Operand, least: int, stop: Operand) -> list[Operand]:
    return [append(out, "le", i32(least), value), append(out, "lt", value, stop)]


def _extent(nest: Nest, layout: Layout) -> int:
    """The slots that one pass of the outermost loop spans."""
    return 1 + sum(
        (n - 1) * it for n, it in zip(nest.inner_counts, layout.strides[1:], strict=True)
    )
