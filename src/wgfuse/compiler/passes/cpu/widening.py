"""Decides whether the CPU runs several rows at once, in the lanes of its vectors."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.ops import append
from wgfuse.compiler.ir.varying import Varying
from wgfuse.compiler.passes.analysis.indices import MEMORY, AffineIndex, Indices
from wgfuse.compiler.passes.analysis.long_loops import LoopCosts, outermost_loops, passes_of
from wgfuse.core.tuning import Tuning

MAX_WORDS = 2**14  # Of one row's arrays. Those of a group should stay in a core's cache.
LONG_WAIT = 2**26  # Fuel: about a second.
MARGIN = 0.5  # LLVM vectorises some of one row's loops too, which the estimate leaves out.

# Costs, in instructions.
COSTS = {"tanh": 16, "sincos": 24, "sincos_small": 24, "philox": 60}
ONE_BY_ONE = {"exp", "log", "log2", "log10", "pow", "atan2", "mod", "floordiv"}
CALL = 20
GATHER = 1.5  # For each row.


def widen(kernel: ir.Kernel, tuning: Tuning) -> ir.Kernel:
    """Exits must have been lowered."""
    wide = dataclasses.replace(kernel, width=tuning.widths[-1])
    if wide.width == 1 or not ir.may_repeat(kernel):
        return kernel
    varying, statements = Varying(wide).things, list(ir.walk(kernel.body))
    arrays = {
        s.memory for s in statements if isinstance(s, ir.Store) and isinstance(s.memory, ir.Local)
    }
    room = MAX_WORDS - sum(array.words for array in arrays)
    if room < 0 or _may_hold_up(kernel.body, varying, LoopCosts(kernel), checked_later=False):
        return kernel
    copies = list(_copies(kernel, room))
    copied = {load for copy in copies for load in copy.loads}

    def work(block: list[ir.Statement], width: int) -> float:
        total = 0.0
        for each in block:
            inner = sum(work(side, width) for side in ir.blocks(each))
            match each:
                case ir.Let(result, op) if op in ONE_BY_ONE:
                    total += CALL * (width if result in varying else 1)
                case ir.Let(_, op):
                    total += COSTS.get(op, 1)
                case ir.Load() | ir.Store() if each.index in varying and each not in copied:
                    total += GATHER * width
                case ir.For():
                    total += passes_of(each) * (1 + inner)
                case ir.If(condition) if width == 1 or condition not in varying:
                    total += 1 + inner / 2
                case _:
                    total += 1 + inner
        return total

    together, apart = work(kernel.body, wide.width), wide.width * work(kernel.body, 1)
    if 1 in tuning.widths and together > MARGIN * apart:
        return kernel
    for copy in copies:
        copy.make(kernel)
    return wide


def _may_hold_up(
    block: list[ir.Statement], varying: set[object], costs: LoopCosts, checked_later: bool
) -> bool:
    """Whether a row could stay in a loop for ever, or for long while a lower one is to fault."""
    for statement in reversed(block):
        checks = any(isinstance(each, ir.Check) for each in ir.walk([statement]))
        match statement:
            case ir.Loop(body) if statement in varying and not ir.diverts(body):
                return True
            case ir.For() if (
                statement in varying and checked_later and costs[statement] > LONG_WAIT
            ):
                return True
        # A check in another pass of a loop, or on the other side of a branch, may come later too.
        checked_later |= checks
        if any(
            _may_hold_up(inner, varying, costs, checked_later) for inner in ir.blocks(statement)
        ):
            return True
    return False


@dataclasses.dataclass
class _Copy:
    """Part of each row's input that a loop reads again and again, such as a policy's weights.

    Where it lies, each load has to gather from all the rows. A copy has them side by side.
    """

    loop: ir.For
    buffer: ir.Buffer
    start: AffineIndex
    loads: dict[ir.Load, AffineIndex] = dataclasses.field(
        default_factory=dict
    )  # With their offsets.
    size: int = 0

    def make(self, kernel: ir.Kernel) -> None:
        array = ir.Local(next(iter(self.loads)).result.type, self.size)
        changes: dict[ir.Statement, list[ir.Statement]] = {}
        for load, offset in self.loads.items():
            out = changes[load] = []
            out.append(ir.Load(load.result, array, offset.computed(out)))
        out = changes[self.loop] = []
        start = self.start.computed(out)
        fill = ir.For(ir.Value(ir.I32), ir.const(ir.I32, self.size), [])
        # The loop may never have come to these loads, so they must be kept within the buffer.
        index = append(fill.body, "add", start, fill.index)
        fill.body.append(ir.Load(word := ir.Value(array.type), self.buffer, index, guarded=True))
        fill.body.append(ir.Store(array, fill.index, word))
        out += [fill, self.loop]
        ir.splice(kernel.body, changes)


def _copies(kernel: ir.Kernel, room: int) -> Iterator[_Copy]:
    indices = Indices(kernel)
    for loop in outermost_loops(kernel.body):
        if not isinstance(loop, ir.For):
            continue
        inside = list(ir.walk([loop]))
        counters = {each.index for each in inside if isinstance(each, ir.For)}
        defined = {each.result for each in inside if isinstance(each, ir.Let | ir.Load)}
        found: dict[object, _Copy] = {}
        for load in inside:
            if not isinstance(load, ir.Load) or not isinstance(load.memory, ir.Buffer):
                continue
            moves, (terms, constant) = indices.moves_with(load.index), indices.linear(load.index)
            offset = AffineIndex({k: v for k, v in terms.items() if k in counters}, constant)
            start = {k: v for k, v in terms.items() if k not in counters}
            span = indices.span(offset)
            again = kernel.thread in moves and not {MEMORY, loop.index} & moves
            if again and span and span[0] >= 0 and defined.isdisjoint(start):
                key = load.memory, load.result.type, frozenset(start.items())
                copy = found.setdefault(key, _Copy(loop, load.memory, AffineIndex(start)))
                copy.loads[load], copy.size = offset, max(copy.size, span[1] + 1)
        for copy in found.values():
            if copy.size <= room:
                room -= copy.size
                yield copy
