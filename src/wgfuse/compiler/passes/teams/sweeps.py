"""The first sweep of a scan, in which each lane finds the total of its own passes."""

from __future__ import annotations

from typing import Any

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.copying import copied
from wgfuse.compiler.passes.analysis.liveness import needed_by
from wgfuse.compiler.passes.analysis.parallel_loops import recipe_for
from wgfuse.compiler.passes.teams.folds import Code
from wgfuse.compiler.passes.teams.partials import Partial
from wgfuse.compiler.passes.teams.regions import FEW_SCANNED, code_size
from wgfuse.compiler.passes.teams.turns import Turns

MAX_UNROLLED_SIZE = 4000
COSTLY_TERM = 16  # Statements.


def first_sweep(turns: Turns, scan: Partial, chunk: int | None) -> Code:
    """A copy of the turns that only updates the scan.

    If a lane has few passes, it keeps their costly terms, which `turns` then no longer computes.
    """
    new: dict[Any, Any] = {}
    size = (chunk or 0) * code_size([turns.loop])
    fits = chunk is not None and chunk <= FEW_SCANNED and size <= MAX_UNROLLED_SIZE
    terms = _costly_terms(turns, scan) if fits else []
    kept = {let: ir.Local(let.result.type, chunk, "terms") for let in terms}
    straight = not any(isinstance(each, ir.For) for each in ir.walk(turns.mask.then))
    turns.steps.unroll |= bool(kept) and straight
    step = turns.steps.index
    ir.splice([turns.loop], {it: [it, ir.Store(kept[it], step, it.result)] for it in kept})
    code = copied([turns.loop], new)
    needed = recipe_for(code, *scan.variables, *kept.values())
    ir.rewrite(
        [turns.loop], lambda it: [] if getattr(it, "memory", None) in kept.values() else [it]
    )
    ir.splice([turns.loop], {it: [ir.Load(it.result, kept[it], step)] for it in kept})
    return ir.rewrite(code, lambda statement: [statement] if statement in needed else [])


def _costly_terms(turns: Turns, scan: Partial) -> list[ir.Let]:
    """The numbers that a pass brings to the scan, leaving out those of its inner loops."""
    body, web = turns.mask.then, scan.fold.web
    inner = (each for each in ir.walk(body) if isinstance(each, ir.For))
    repeated = {each for loop in inner for each in ir.walk(loop.body)}
    updates = web.statements & recipe_for(body, *scan.variables)
    brought = {x for each in updates for x in ir.operands(each)} - web.values
    lets = (it for it in ir.walk(body) if isinstance(it, ir.Let) and it.result in brought)

    def cost(let: ir.Let) -> int:
        needed = needed_by(body, lambda each: each is let)
        return code_size([each for each in needed if not ir.blocks(each)])

    terms = [let for let in lets if let not in repeated and cost(let) >= COSTLY_TERM]
    return terms + [let for let in _tests_on_the_way(body, terms) if let not in repeated]


def _tests_on_the_way(body: Code, terms: list[ir.Let]) -> list[ir.Let]:
    """Those of the checks for which the last sweep would do the terms' work again."""
    work, changing = needed_by(body, terms.__contains__), ir.written(body)
    tests = {each.failed for each in ir.walk(body) if isinstance(each, ir.Check)}
    found = []
    for let in ir.walk(body) if terms else ():
        if isinstance(let, ir.Let) and let.result in tests and let not in terms:
            needed = needed_by(body, {let}.__contains__)
            steady = all(getattr(each, "memory", None) not in changing for each in needed)
            shared = [each for each in needed & work if not ir.blocks(each)]
            found += [let] if steady and code_size(shared) >= COSTLY_TERM else []
    return found
