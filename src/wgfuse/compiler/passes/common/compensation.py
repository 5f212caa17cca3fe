"""Keeps the error of NumPy's long sums from growing with their length, as its pairwise sums do.

Each block of terms is added in order, and the blocks with Kahan's compensation. This comes after
teams are formed, which see a plain sum, and whose lanes may each have too few terms to need it.
"""

from __future__ import annotations

import math
from collections import Counter

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.nodes import I32, ZERO, Local, i32
from wgfuse.compiler.ir.ops import append, load
from wgfuse.compiler.passes.analysis.long_loops import LoopCosts

BLOCK = 16

Code = list[ir.Statement]


def compensate_sums(kernel: ir.Kernel) -> bool:
    """Returns whether it found any that are long."""
    if not any(map(_is_sum, ir.written(kernel.body))):
        return False
    nests: dict[ir.For, list[tuple[ir.Store, ir.For]]] = {}
    _find(kernel.body, (), LoopCosts(kernel), nests)
    before: dict[ir.Statement, Code] = {}
    in_place: dict[ir.Statement, Code] = {}
    for inner, sums in nests.items():
        excesses = {total: Local(total.value.type, None, "excess") for total, _ in sums}
        for total, outer in sums:
            zero = ir.const(excesses[total].type, 0)
            before.setdefault(outer, []).append(ir.Store(excesses[total], ZERO, zero))
        in_place[inner] = _in_blocks(inner, excesses)
    ir.rewrite(kernel.body, lambda it: [*before.get(it, ()), *in_place.get(it, [it])])
    return bool(nests)


def _is_sum(memory: ir.Memory) -> bool:
    return isinstance(memory, Local) and memory.compensated


def _find(
    block: Code,
    around: tuple[ir.For, ...],
    costs: LoopCosts,
    nests: dict[ir.For, list[tuple[ir.Store, ir.For]]],
) -> None:
    """For each innermost loop of a long sum, notes a store to it, and its outermost loop."""
    for statement in block:
        if isinstance(statement, ir.For):
            for total in _sums_in(statement):
                inside = _count(statement)[total.memory]
                nest = [it for it in (*around, statement) if _count(it)[total.memory] == inside]
                if math.prod(costs.most(it.count) for it in nest) > ir.SHORT_SUM:
                    nests.setdefault(statement, []).append((total, nest[0]))
        for inner in ir.blocks(statement):
            _find(
                inner,
                (*around, statement) if isinstance(statement, ir.For) else around,
                costs,
                nests,
            )


def _count(loop: ir.For) -> Counter[ir.Memory]:
    return Counter(access.memory for access in ir.accesses(loop.body))


def _sums_in(loop: ir.For) -> list[ir.Store]:
    """One store for each sum that the loop carries, and that no loop inside it adds to."""
    inner = (each for each in ir.walk(loop.body) if isinstance(each, ir.For | ir.Loop))
    deeper = {memory for each in inner for memory in ir.written(each.body)}
    first: dict[ir.Memory, ir.Access] = {}
    stores: dict[ir.Memory, ir.Store] = {}
    for access in ir.accesses(loop.body):
        carried = isinstance(first.setdefault(access.memory, access), ir.Load)
        own = _is_sum(access.memory) and access.memory not in deeper
        if carried and own and isinstance(access, ir.Store):
            stores[access.memory] = access
    return [store for store in stores.values() if isinstance(store.index, ir.Const)]


def _in_blocks(loop: ir.For, excesses: dict[ir.Store, Local]) -> Code:
    out: Code = []
    code, count = out, loop.count
    if not (isinstance(count, ir.Const) and count.value <= BLOCK):
        count = append(out, "max", count, ZERO)
        blocks = append(out, "udiv", append(out, "add", count, i32(BLOCK - 1)), i32(BLOCK))
        out.append(outer := ir.For(ir.Value(I32, hint="block"), blocks, [], location=loop.location))
        code, index, loop.index = outer.body, loop.index, ir.Value(I32, hint="i")
        first = append(code, "mul", outer.index, i32(BLOCK))
        loop.count = append(code, "min", append(code, "sub", count, first), i32(BLOCK))
        loop.body.insert(0, ir.Let(index, "add", (first, loop.index)))
    parts = {total.memory: Local(total.value.type, None, "part") for total in excesses}
    places = {total: (total.memory, total.index) for total in excesses}
    for access in ir.accesses(loop.body):
        if access.memory in parts:
            access.memory, access.index = parts[access.memory], ZERO
    code += [ir.Store(part, ZERO, ir.const(part.type, 0)) for part in parts.values()]
    code.append(loop)
    for total, excess in excesses.items():
        memory, place = places[total]
        assert isinstance(memory, Local)
        term, so_far = append(code, "rounded", load(code, parts[memory])), load(code, memory, place)
        due = append(code, "rounded", append(code, "sub", term, load(code, excess)))
        result = append(code, "rounded", append(code, "add", so_far, due))
        lost = append(
            code, "sub", append(code, "rounded", append(code, "sub", result, so_far)), due
        )
        lost = append(code, "select", append(code, "isfinite", result), lost, ir.const(due.type, 0))
        code += [ir.Store(memory, place, result), ir.Store(excess, ZERO, lost)]
    return out
