"""Divides a row's parallel loops among a CPU's cores, and among the lanes of their vectors.

The loops stay loops, with a mark that says how they may be run. What changes is each reduction:
every part, or every lane, gets an accumulator of its own, and these are merged after the loop. How
many there are does not depend on the number of cores, so no sum does.
"""

from __future__ import annotations

from collections.abc import Collection

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir import ops
from wgfuse.compiler.ir.nodes import I32, ZERO, Local, Operand, Value, i32
from wgfuse.compiler.ir.ops import append, load
from wgfuse.compiler.passes.analysis.parallel_loops import Parallel
from wgfuse.compiler.passes.common.compensation import BLOCK
from wgfuse.compiler.passes.cpu.plans import CpuPlan
from wgfuse.compiler.passes.teams.folds import Code, Fold, Record
from wgfuse.compiler.passes.teams.partials import Partial


def fork_loops(kernel: ir.Kernel, plan: CpuPlan) -> bool:
    most_parts = max(plan.tuning.groups)
    new: dict[ir.Statement, Code] = {
        loop: _forked(loop, plan.parallel[loop], least, plan.widths.get(loop, 1), most_parts)
        for loop, least in list(plan.forks(kernel.body))
    }
    ir.splice(kernel.body, new)
    return bool(new)


def vectorise_loops(kernel: ir.Kernel, plan: CpuPlan) -> bool:
    new: dict[ir.Statement, Code] = {
        loop: _in_lanes(loop, plan.parallel[loop], width, plan.most(loop))
        for loop, width in plan.widths.items()
    }
    ir.splice(kernel.body, new)
    return bool(new)


class _Accumulators:
    """A reduction's record for each of so many parts or lanes, which are its *slots*."""

    def __init__(self, fold: Fold, loop: ir.For, slots: int) -> None:
        """The loop's passes will update `variables`, in place of the reduction's own."""
        self._fold, self._size = fold, fold.web.root.size
        self._partial = Partial(fold, loop.body, loop.index)
        self.variables = self._partial.variables
        self._arrays = [Local(type, slots * (self._size or 1), "partial") for type in fold.types]

    def start(self, out: Code) -> None:
        self._partial.start(out, list.append)

    def save(self, out: Code, slot: Operand) -> None:
        code, element, at = self._each_element(out, slot)
        for array, variable in zip(self._arrays, self.variables, strict=True):
            code.append(ir.Store(array, at, load(code, variable, element)))

    def restore(self, out: Code, slot: Operand) -> None:
        code, element, at = self._each_element(out, slot)
        for array, variable in zip(self._arrays, self.variables, strict=True):
            code.append(ir.Store(variable, element, load(code, array, at)))

    def merge(self, out: Code, into: Operand, other: Operand) -> None:
        code, element, at = self._each_element(out, into)
        pair = self._record(code, at), self._record(code, self._place(code, other, element))
        for array, value in zip(self._arrays, self._fold.combine(code, *pair), strict=True):
            code.append(ir.Store(array, at, value))

    def finish(self, out: Code) -> None:
        """Once all slots have been merged into the first."""
        code, element, at = self._each_element(out, ZERO)
        fold, record = self._fold, self._record(code, at)
        if fold.identity:
            record = fold.combine(code, [load(code, fold.web.root, element)], record)
        code += [ir.Store(x, element, value) for x, value in zip(fold.roots, record, strict=False)]

    def _record(self, out: Code, at: Operand) -> Record:
        return [load(out, array, at) for array in self._arrays]

    def _place(self, out: Code, slot: Operand, element: Operand) -> Operand:
        if not self._size:
            return slot
        return append(out, "add", append(out, "mul", slot, i32(self._size)), element)

    def _each_element(self, out: Code, slot: Operand) -> tuple[Code, Operand, Operand]:
        """Where to put the code for one element, its index, and its place in this slot."""
        if not self._size:
            return out, ZERO, slot
        loop = _loop(out, i32(self._size))
        return loop.body, loop.index, self._place(loop.body, slot, loop.index)


def _loop(out: Code, count: Operand, width: int = 1) -> ir.For:
    out.append(loop := ir.For(Value(I32, hint="i"), count, [], width=width))
    return loop


def _set_apart(loop: ir.For, private: Collection[ir.Memory]) -> None:
    """Leaves just these locals newer than the loop, which is how `private_locals` knows them.

    They keep their order among the loops inside it, as that says which loops they are private to.
    """
    loop.born = ir.now()
    inner = (each for each in ir.walk(loop.body) if isinstance(each, ir.For | ir.Loop))
    things = [*inner, *(each for each in private if isinstance(each, Local))]
    for each in sorted(things, key=lambda each: each.born):
        each.born = ir.now()


def _strips(out: Code, count: Operand, length: Operand) -> Operand:
    """How many it takes to cover a count that is not negative."""
    return append(
        out, "add", append(out, "floordiv", append(out, "sub", count, i32(1)), length), i32(1)
    )


def in_strips(out: Code, loop: ir.For, length: Operand) -> ir.For:
    """Returns a loop over strips, in whose body `loop` must be put. It then makes one strip."""
    count = append(out, "max", loop.count, ZERO)
    strips = ir.For(Value(I32, hint="strip"), _strips(out, count, length), [])
    code, index, loop.index = strips.body, loop.index, Value(I32, hint="i")
    first = append(code, "mul", strips.index, length)
    even = count != ZERO and ops.fold("mod", (count, length)) == ZERO
    loop.count = length if even else append(code, "min", append(code, "sub", count, first), length)
    loop.body.insert(0, ir.Let(index, "add", (first, loop.index)))
    return strips


def _forked(loop: ir.For, parallel: Parallel, least: int, width: int, most_parts: int) -> Code:
    out: Code = []
    reductions = [_Accumulators(Fold(web), loop, most_parts) for web in parallel.reductions]
    vectors = _strips(out, append(out, "max", loop.count, ZERO), i32(most_parts * width))
    length = append(out, "max", append(out, "mul", vectors, i32(width)), i32(least))
    parts = in_strips(out, loop, length)
    # There is always a part, so that there is an accumulator to finish with.
    parts.count, parts.forks = append(out, "max", parts.count, i32(1)), True
    loop.disjoint = not any(web.root.size for web in parallel.webs)
    variables = [x for each in reductions for x in each.variables]
    _set_apart(parts, variables)
    _set_apart(loop, parallel.private)
    for each in reductions:
        each.start(parts.body)
    parts.body.append(loop)
    for each in reductions:
        each.save(parts.body, parts.index)
    out.append(parts)
    rest = _loop(out, append(out, "sub", parts.count, i32(1)))
    for each in reductions:
        each.merge(rest.body, ZERO, append(rest.body, "add", rest.index, i32(1)))
        each.finish(out)
    return out


def _in_lanes(loop: ir.For, parallel: Parallel, width: int, most: int) -> Code:
    out: Code = []
    code, reductions = out, [_Accumulators(Fold(web), loop, width) for web in parallel.reductions]
    if any(isinstance(each, ir.Let) and each.op == "draw" for each in ir.walk(loop.body)):
        # Or `lower_draws` would unroll the loop, to let neighbouring passes share a block.
        index, loop.index = loop.index, Value(I32, hint="i")
        loop.body.insert(0, ir.Let(index, "rounded", (loop.index,)))
    if most > BLOCK * width and any(web.root.compensated for web in parallel.reductions):
        # Each lane adds a short block, and `compensate_sums` will see to the sum of those.
        out.append(blocks := in_strips(out, loop, i32(BLOCK * width)))
        code = blocks.body
    before, after = Code(), Code()
    lane = append(before, "and", loop.index, i32(width - 1))
    for each in reductions:
        each.start(code)
        fill = _loop(code, i32(width), width)
        each.save(fill.body, fill.index)
        each.restore(before, lane)
        each.save(after, lane)
    loop.body[:], loop.width = before + loop.body + after, width
    _set_apart(loop, parallel.private)
    code.append(loop)
    while reductions and (width := width // 2):
        half = _loop(code, i32(width), width)
        for each in reductions:
            each.merge(half.body, half.index, append(half.body, "add", half.index, i32(width)))
    for each in reductions:
        each.finish(code)
    return out
