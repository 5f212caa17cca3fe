"""Makes the sums of a few groups in one pass over the data, as for the clusters of k-means.

In `for k in range(8): centres[k] = points[labels == k].mean(axis=0)`, each group has its own pass,
after which a team must wait for the totals. With the short loop written out, those passes fuse.
"""

from __future__ import annotations

import itertools

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.copying import access_counts, draft_of, own_locals, unrolled
from wgfuse.compiler.passes.analysis.indices import Indices
from wgfuse.compiler.passes.analysis.long_loops import LoopCosts
from wgfuse.compiler.passes.common.fusion import fuse_loops, sums_only
from wgfuse.compiler.passes.manager import PassManager
from wgfuse.compiler.passes.teams.folds import Code

FEWEST_TERMS = 256
MOST_SUMS = 64  # Over all the groups. Each lane keeps its part of every one in a register.
MAX_STATEMENTS = 1500  # Of the loop once it is written out.


def sum_groups_together(kernel: ir.Kernel) -> ir.Kernel | None:
    """A copy of the kernel. None if it has no short loop of long sums."""
    if not _loops_over_groups(kernel):
        return None
    kernel = draft_of(kernel)
    indices, counts = Indices(kernel), access_counts(kernel.body)
    new: dict[ir.Statement, Code] = {}
    for loop, sums in _loops_over_groups(kernel).items():
        _sum_before_testing(loop, sums, own_locals(loop, counts), indices, kernel.thread)
        new[loop] = unrolled(loop, counts)
    ir.splice(kernel.body, new)
    passes = PassManager(kernel)
    passes.tidy()
    return passes.kernel if passes.run(fuse_loops, keep_parallel=True) else None


def _loops_over_groups(kernel: ir.Kernel) -> dict[ir.For, Code]:
    """The innermost short loops of long sums, with those. No sum reads what its loop stores."""
    costs, found = LoopCosts(kernel), dict[ir.For, Code]()
    for loop in reversed(list(ir.walk(kernel.body))):
        match loop:
            case ir.For(_, ir.Const() as groups, body) if 1 < groups.value <= MOST_SUMS:
                inside = list(ir.walk(body))
                loops = [each for each in inside if isinstance(each, ir.For)]
                long = [each for each in loops if costs.most(each.count) >= FEWEST_TERMS]
                arrays = {memory for memory in ir.written(body) if not ir.is_variable(memory)}
                if (
                    0 < groups.value * len(ir.written([*long])) <= MOST_SUMS
                    and groups.value * len(inside) <= MAX_STATEMENTS
                    and all(map(sums_only, long))
                    and arrays.isdisjoint(each.memory for each in ir.accesses([*long]))
                    and found.keys().isdisjoint(loops)
                ):
                    found[loop] = [*long]
    return found


def _sum_before_testing(
    loop: ir.For, sums: Code, own: list[ir.Local], indices: Indices, row: ir.Value
) -> None:
    """Moves sums out of a branch such as `if np.any(labels == k)`, so that they need not wait.

    A test of other sums cannot be what keeps a load within bounds, if no data decides its index.
    """
    body, counts = loop.body, access_counts(loop.body)
    totals = ir.written([each for each in body if each in sums])

    def is_of_totals(operand: ir.Operand) -> bool:
        match indices.definitions.get(operand):
            case ir.Load(_, memory):
                return memory in totals
            case ir.Let(_, _, args):
                return all(map(is_of_totals, args))
        return isinstance(operand, ir.Const)

    def is_regular(number: ir.Operand) -> bool:
        terms = indices.linear(number).terms
        return all(it in indices.loops or indices.moves_with(it) <= {row} for it in terms)

    def movable(arm: Code) -> Code:
        private = {it for it, uses in access_counts(arm).items() if uses == counts[it]}

        def may_move(statement: ir.Statement) -> bool:
            loops = (each for each in ir.walk([statement]) if isinstance(each, ir.For))
            return (
                (isinstance(statement, ir.Let | ir.Access) or statement in sums)
                and ir.written([statement]) <= private.intersection(own)
                and all(is_regular(each.index) for each in ir.accesses([statement]))
                and all(is_regular(each.count) for each in loops)
            )

        start = list(itertools.takewhile(may_move, arm))
        return start[: max((at + 1 for at, it in enumerate(start) if it in sums), default=0)]

    for branch in list(body):
        if isinstance(branch, ir.If) and is_of_totals(branch.condition):
            for arm in branch.then, branch.otherwise:
                moved, place = movable(arm), body.index(branch)
                body[place:place] = moved
                del arm[: len(moved)]
