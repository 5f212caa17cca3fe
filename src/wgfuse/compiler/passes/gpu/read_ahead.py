"""Hides the wait for memory, and the cost of a loop's turn, where rows are too few to hide them.

An innermost loop makes several passes at a turn, and each turn starts by loading the inputs of
the next. Neither changes the order of any arithmetic. WGSL makes it safe to load past the end.
"""

from __future__ import annotations

from typing import Any

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.copying import copied
from wgfuse.compiler.ir.ops import append
from wgfuse.compiler.passes.analysis.indices import AffineIndex, Indices
from wgfuse.compiler.passes.analysis.long_loops import LoopCosts, weight
from wgfuse.compiler.passes.gpu.store_sinking import in_row_scratch

MAX_PASSES = 16  # In a turn.
MAX_STATEMENTS = 420  # In a turn. Longer code gains nothing, and outgrows the GPU's nearest cache.
KERNEL_BUDGET = 1200  # Statements that merging may add in all.
LARGE_WORKGROUP = 512  # Its other threads hide the waits of a loop that makes only a few passes.
FEW_PASSES = 32
MAX_LOADS = 32  # Each needs a register.
LOADED_WORDS = 2**15  # Half of the registers that all a workgroup's threads can have.


def merge_passes(kernel: ir.Kernel) -> bool:
    """Whether it merged any. The costliest loops go first, while the budget lasts."""
    costs, budget = LoopCosts(kernel), KERNEL_BUDGET
    loops = [
        each for each in ir.walk(kernel.body) if isinstance(each, ir.For) and _plain(each, costs)
    ]
    merged: dict[ir.Statement, list[ir.Statement]] = {}
    for loop in sorted(loops, key=costs.__getitem__, reverse=True):
        size = sum(max(weight(kernel, each) // 2, 1) for each in ir.walk([loop]))
        varies = not isinstance(loop.count, ir.Const)
        if kernel.workgroup >= LARGE_WORKGROUP and varies and costs.most(loop.count) < FEW_PASSES:
            continue
        most = min(
            MAX_PASSES,
            costs.most(loop.count) // 2,
            min(budget, MAX_STATEMENTS) // size,
            MAX_LOADS // max(len(_early_loads(loop)), 1),
            LOADED_WORDS // max(kernel.workgroup * _words_in_flight(loop), 1),
        )
        if most > 1:
            passes = 1 << most.bit_length() - 1
            merged[loop], budget = _merged(loop, passes), budget - passes * size
    ir.splice(kernel.body, merged)
    return bool(merged)


def _plain(loop: ir.For, costs: LoopCosts) -> bool:
    """With no way out, and no array in memory, whose accesses would have to stay in order.

    It may read what a team shares, unless it is so short that a driver will write it out. It may
    also update a team's scratch, as `sink_stores` then puts all of a turn's loads first.
    """
    updates = {type(each) for each in loop.body if in_row_scratch(each)} == {ir.Load, ir.Store}
    updates &= not any(map(ir.blocks, loop.body))
    long = updates or costs.most(loop.count) > MAX_PASSES
    return _innermost(loop) and not any(
        isinstance(each, ir.Exit)
        or (isinstance(each, ir.Store) and isinstance(each.memory, ir.Buffer))
        or (isinstance(each, ir.Load | ir.Store) and getattr(each.memory, "size", None))
        for each in ir.walk(loop.body)
        if not (long and isinstance(each, ir.Load) and isinstance(each.memory, ir.Shared))
        and not (updates and in_row_scratch(each))
    )


def _words_in_flight(loop: ir.For) -> int:
    """For each pass. An early load is held for both this turn and the next."""
    loads = (each for each in ir.accesses(loop.body) if isinstance(each, ir.Load))
    far = [each for each in loads if in_row_scratch(each)]
    return sum(each.result.type.words for each in far + 2 * _early_loads(loop))


def _innermost(loop: ir.For) -> bool:
    return not any(isinstance(each, ir.For | ir.Loop) for each in ir.walk(loop.body))


def _merged(loop: ir.For, passes: int) -> list[ir.Statement]:
    """The turns, and then the passes that are left over."""
    out: list[ir.Statement] = []
    size, count = ir.const(ir.I32, passes), append(out, "max", loop.count, ir.ZERO)
    turns = ir.For(ir.Value(ir.I32, hint="turn"), append(out, "udiv", count, size), [])
    rest = ir.For(ir.Value(ir.I32, hint="i"), append(out, "umod", count, size), [])
    first = append(turns.body, "mul", turns.index, size)
    for number in range(passes):
        index = append(turns.body, "add", first, ir.const(ir.I32, number))
        turns.body += copied(loop.body, {loop.index: index})
    index = append(rest.body, "add", append(out, "mul", turns.count, size), rest.index)
    rest.body += copied(loop.body, {loop.index: index})
    return [*out, turns, rest]


def load_early(kernel: ir.Kernel) -> bool:
    """Whether any loop now does."""
    changed: dict[ir.Statement, list[ir.Statement]] = {}
    for loop in list(ir.walk(kernel.body)):
        if isinstance(loop, ir.For) and _innermost(loop):
            loads = _early_loads(loop)
            if 0 < len(loads) <= MAX_LOADS:
                changed[loop] = _loading_early(loop, loads)
    ir.splice(kernel.body, changed)
    return bool(changed)


def _loading_early(loop: ir.For, loads: list[ir.Load]) -> list[ir.Statement]:
    recipe = _recipe(loop, loads)
    held = {load: ir.Local(load.result.type, None, "ahead") for load in loads}

    def fetch(index: ir.Operand) -> list[ir.Statement]:
        new: dict[Any, Any] = {loop.index: index}
        code = copied(recipe, new)
        return code + [ir.Store(held[load], ir.ZERO, new[load.result]) for load in loads]

    top: list[ir.Statement] = [ir.Load(load.result, held[load]) for load in loads]
    following = fetch(append(top, "add", loop.index, ir.const(ir.I32, 1)))
    loop.body[:] = [*top, *following, *(each for each in loop.body if each not in held)]
    return [*fetch(ir.ZERO), loop]


def _early_loads(loop: ir.For) -> list[ir.Load]:
    """Those of every pass whose place in an input follows from the counter."""
    moving: set[ir.Operand] = {loop.index}
    loaded: set[ir.Operand] = set()  # What depends on a load of this pass.
    loads = []
    for statement in loop.body:
        match statement:
            case ir.Let(result, _, args) if not loaded.isdisjoint(args):
                loaded.add(result)
            case ir.Let(result, _, args) if not moving.isdisjoint(args):
                moving.add(result)
            case ir.Load(result, memory, index):
                loaded.add(result)
                if ir.is_input(memory) and index in moving:
                    loads.append(statement)
    return loads


def _recipe(loop: ir.For, loads: list[ir.Load]) -> list[ir.Statement]:
    """The loads, and the part of the body that they need."""
    wanted: set[ir.Operand] = {load.result for load in loads}
    recipe: list[ir.Statement] = []
    for statement in reversed(loop.body):
        if isinstance(statement, ir.Let | ir.Load) and statement.result in wanted:
            wanted.update(ir.operands(statement))
            recipe.append(statement)
    return recipe[::-1]


def add_offsets_last(kernel: ir.Kernel) -> bool:
    """Makes each index into an input a base plus a constant, so that loads can share their base.

    Returns whether it changed any.
    """
    indices = Indices(kernel)
    changed: dict[ir.Statement, list[ir.Statement]] = {}
    for load in ir.walk(kernel.body):
        if isinstance(load, ir.Load) and isinstance(load.memory, ir.Buffer):
            terms, constant = indices.linear(load.index)
            if constant and len(terms) > 2:
                out: list[ir.Statement] = []
                load.index = append(
                    out, "add", AffineIndex(terms).computed(out), ir.const(ir.I32, constant)
                )
                changed[load] = [*out, load]
    ir.splice(kernel.body, changed)
    return bool(changed)
