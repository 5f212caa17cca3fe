"""Removes the branches of a large kernel that only compute, such as those of a decision tree.

A software driver runs both sides of a branch anyway, and takes far longer to compile the branch
than a `select`. WGSL makes any index safe to load, so no side needs a guard.
"""

from __future__ import annotations

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.ops import LANES, append, load

MAX_BRANCHES = 200  # A kernel with up to so many keeps them.


def remove_branches(kernel: ir.Kernel) -> bool:
    """Whether it removed any."""
    branches = [each for each in ir.walk(kernel.body) if isinstance(each, ir.If)]
    if len(branches) <= MAX_BRANCHES:
        return False
    plain: set[ir.Statement] = set()
    for branch in reversed(branches):  # Inner ones first.
        if all(each in plain or _is_harmless(each) for each in (*branch.then, *branch.otherwise)):
            plain.add(branch)

    def visit(block: list[ir.Statement]) -> None:
        out: list[ir.Statement] = []
        for statement in block:
            if statement in plain:
                _predicate(out, [statement], ir.TRUE)
                continue
            for inner in ir.blocks(statement):
                visit(inner)
            out.append(statement)
        block[:] = out

    visit(kernel.body)
    return bool(plain)


def _is_harmless(statement: ir.Statement) -> bool:
    match statement:
        case ir.Store(ir.Local(type, None)):
            return type not in LANES
        case ir.Check(failed):
            return failed != ir.TRUE
    return isinstance(statement, ir.Let | ir.Load)


def _predicate(out: list[ir.Statement], block: list[ir.Statement], taken: ir.Operand) -> None:
    """Adds the statements to `out`, with an effect only if the path to them is `taken`."""
    for statement in block:
        match statement:
            case ir.If(condition, then, otherwise):
                _predicate(out, then, append(out, "and", taken, condition))
                _predicate(out, otherwise, append(out, "and", taken, append(out, "not", condition)))
                continue
            case ir.Store(ir.Local() as variable, _, value):
                statement.value = append(out, "select", taken, value, load(out, variable))
            case ir.Check(failed):
                statement.failed = append(out, "and", taken, failed)
        out.append(statement)
