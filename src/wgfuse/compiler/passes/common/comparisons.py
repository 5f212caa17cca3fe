"""Decides the comparisons of loops' counters that intervals leave open.

Most are checks of an index, or tests of whether it counts from the end: in a band or a triangle
of a table, in a branch for `i != 0`, or against a length that is known only at run time.
A slice of such a length may also have to broadcast, and so reads index `0 if n == 1 else j`. Where
`j` is below `n`, that is always `j`.
"""

from __future__ import annotations

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.analysis.indices import Indices
from wgfuse.compiler.passes.analysis.prover import Prover, minus

MAX_TRIED = 64  # Proofs are slow, so it tries only those that move with the most counters.

_COMPARISONS = {"lt", "le", "eq", "add_overflows", "sub_overflows"}


def decide_comparisons(kernel: ir.Kernel) -> bool:
    """Returns whether it decided any."""
    indices = Indices(kernel)
    candidates = [
        each
        for each in ir.walk(kernel.body)
        if isinstance(each, ir.Let) and (_compares(each) or _may_broadcast(each))
        if not indices.loops.keys().isdisjoint(indices.moves_with(each.result))
    ]
    if not candidates:
        return False
    prover = Prover(kernel)
    decided: dict[ir.Operand, ir.Operand] = {}
    innermost = sorted(candidates, key=lambda let: -len(indices.moves_with(let.result)))
    for let in filter(set(innermost[:MAX_TRIED]).__contains__, candidates):
        if outcome := _outcome(let, prover):
            decided[let.result] = decided.get(outcome, outcome)
    ir.splice(kernel.body, {let: [] for let in candidates if let.result in decided})
    ir.substitute(kernel.body, decided)
    return bool(decided)


def _compares(let: ir.Let) -> bool:
    return let.op in _COMPARISONS and let.args[0].type.signed


def _may_broadcast(let: ir.Let) -> bool:
    return let.op == "select" and let.args[1] == ir.ZERO and isinstance(let.args[2], ir.Value)


def _outcome(let: ir.Let, prover: Prover) -> ir.Operand | None:
    if let.op == "select":
        gap = minus(prover.sum_of(let.result), prover.sum_of(let.args[2]))
        return let.args[2] if prover.within(gap, 0, 0, let) else None
    if prover.rules_out(let.result, True, let):
        return ir.FALSE
    return ir.TRUE if prover.rules_out(let.result, False, let) else None
