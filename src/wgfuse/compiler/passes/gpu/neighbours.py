"""Hands an array's elements from one pass of a loop to the next in variables.

In `line[j] = min(line[j - 1], above[j - 1], above[j])`, the last pass had two of the three. A
driver cannot tell that once the arrays are in scratch, and each pass would wait for the last one's
store to come back from memory. This is scalar replacement. The stores all stay.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Mapping

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.ops import append, load
from wgfuse.compiler.passes.analysis.indices import AffineIndex
from wgfuse.compiler.passes.analysis.prover import Prover, constant, minus

MAX_REACH = 4  # Elements. Each needs a register.

Code = list[ir.Statement]


def carry_neighbours(kernel: ir.Kernel, only: Mapping[ir.For, ir.Memory] | None = None) -> bool:
    """Returns whether it changed any loop. `only` may name some, each with one of its arrays."""
    loops = [each for each in ir.walk(kernel.body) if isinstance(each, ir.For) and _plain(each)]
    groups = [(loop, group) for loop in loops for group in _by_array(loop) if len(group) > 1]
    groups = [(loop, it) for loop, it in groups if not only or only.get(loop) is it[0].memory]
    if not groups or kernel.lanes > 1:
        return False
    prover = Prover(kernel)
    runs = [(loop, run) for loop, group in groups if (run := _run_of(loop, group, prover))]
    new: dict[ir.Statement, Code] = {}
    for loop, run in runs:
        _carry(loop, *run, new)
    ir.splice(kernel.body, new)
    return bool(runs)


def _plain(loop: ir.For) -> bool:
    kinds = ir.Let, ir.Load, ir.Store, ir.Check, ir.If, ir.Block, ir.Exit
    return all(isinstance(each, kinds) for each in ir.walk(loop.body))


def _by_array(loop: ir.For) -> list[list[ir.Access]]:
    found: dict[ir.Memory, list[ir.Access]] = defaultdict(list)
    for access in ir.accesses(loop.body):
        if isinstance(access.memory, ir.Local) and access.memory.size:
            found[access.memory].append(access)
    return list(found.values())


def _run_of(
    loop: ir.For, accesses: list[ir.Access], prover: Prover
) -> tuple[AffineIndex, dict[ir.Access, int]] | None:
    """The hindmost index, and how many passes each access is ahead of that."""
    array, indices = accesses[0].memory, [prover.sum_of(access.index) for access in accesses]
    terms = indices[0].terms
    inside = {each.result for each in ir.walk(loop.body) if isinstance(each, ir.Let | ir.Load)}
    if not (step := terms.get(loop.index)) or not inside.isdisjoint(terms):
        return None
    gaps = [minus(index, indices[0]) for index in indices]
    if any(gap.terms or gap.constant % step for gap in gaps):
        return None
    passes = [gap.constant // step for gap in gaps]
    ahead = {access: each - min(passes) for access, each in zip(accesses, passes, strict=True)}
    reach, hindmost = max(ahead.values()), indices[passes.index(min(passes))]
    reused = any(isinstance(access, ir.Load) and ahead[access] < reach for access in accesses)
    if not reused or reach > MAX_REACH:
        return None
    # They will be loaded whichever branch a pass takes, and before its checks.
    assert isinstance(array, ir.Local) and array.size
    ends = hindmost, hindmost.plus(constant(step * reach))
    inside_array = all(prover.within(end, 0, array.size - 1, loop.body[0]) for end in ends)
    return (hindmost, ahead) if inside_array else None


def _carry(
    loop: ir.For, hindmost: AffineIndex, ahead: dict[ir.Access, int], new: dict[ir.Statement, Code]
) -> None:
    array, step = next(iter(ahead)).memory, hindmost.terms[loop.index]
    assert isinstance(array, ir.Local)
    held = [ir.Local(array.type, None, array.name) for _ in range(max(ahead.values()) + 1)]

    def fetch(index: AffineIndex, position: int, out: Code) -> None:
        at = index.plus(constant(step * position)).computed(out)
        out.append(ir.Store(held[position], ir.ZERO, load(out, array, at)))

    for access, position in ahead.items():
        if isinstance(access, ir.Load):
            new[access] = [ir.Load(access.result, held[position])]
        else:
            new[access] = [access, ir.Store(held[position], ir.ZERO, access.value)]
    first: Code = []
    for position in range(len(held) - 1):
        fetch(minus(hindmost, AffineIndex({loop.index: step})), position, first)
    before: Code = []
    before.append(ir.If(append(before, "lt", ir.ZERO, loop.count), first))
    new[loop] = before + new.get(loop, [loop])

    top: Code = []
    foremost = {access for access, position in ahead.items() if position == len(held) - 1}
    if not _stores_first(loop.body, foremost):
        fetch(hindmost, len(held) - 1, top)
    loop.body[:0] = top
    for behind, following in itertools.pairwise(held):
        loop.body.append(ir.Store(behind, ir.ZERO, load(loop.body, following)))


def _stores_first(block: Code, accesses: set[ir.Access]) -> bool:
    """Whether every path through a block starts its use of one element with a store."""
    for statement in block:
        if any(each in accesses or isinstance(each, ir.Exit) for each in ir.walk([statement])):
            if isinstance(statement, ir.If):
                return all(_stores_first(side, accesses) for side in ir.blocks(statement))
            return isinstance(statement, ir.Store)
    return False
