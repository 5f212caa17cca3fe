"""Induction-variable substitution: a counter that each pass steps alike gets its closed form.

`k += step` makes each pass of a loop depend on the last, where `start + step * index` does not. The
position of a random stream is such a counter, if each pass makes the same number of draws.
"""

from __future__ import annotations

import dataclasses

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.nodes import INT_MAX, ZERO, Operand, Statement
from wgfuse.compiler.ir.ops import append, load
from wgfuse.compiler.passes.analysis.evolution import Evolution
from wgfuse.compiler.passes.analysis.indices import AffineIndex
from wgfuse.compiler.passes.analysis.invariants import Invariants
from wgfuse.core.errors import OutOfBits

Code = list[Statement]


def substitute_inductions(kernel: ir.Kernel) -> bool:
    """Inner loops come first, as what one adds in all is part of an outer one's step."""
    changed = False

    def change(loop: Statement) -> Code:
        nonlocal changed
        code = _substituted(loop) if isinstance(loop, ir.For) and _may_count(loop) else [loop]
        changed |= len(code) > 1
        return code

    ir.rewrite(kernel.body, change)
    return changed


def _may_count(loop: ir.For) -> bool:
    """Whether it makes all its passes, and writes an integer variable."""
    inside = list(ir.walk(loop.body))
    labels = {each.label for each in inside if isinstance(each, ir.Block)}
    return all(each.label in labels for each in inside if isinstance(each, ir.Exit)) and any(
        isinstance(each, ir.Store) and each.value.type.signed and _is_variable(each.memory)
        for each in inside
    )


def _is_variable(memory: ir.Memory) -> bool:
    return isinstance(memory, ir.Local) and memory.size is None


def _substituted(loop: ir.For) -> Code:
    evolution, invariants = Evolution([loop]), Invariants(loop)
    known = {x for each in ir.walk(loop.body) for x in ir.operands(each) if invariants.has(x)}
    before, top, after = invariants.ahead, Code(), Code()
    for variable, (head, form) in evolution.steps[loop].items():
        if not form.terms.keys() <= known:
            continue
        type, start = variable.type, load(before, variable)
        step: Operand = ir.const(type, form.constant)
        for term, factor in form.terms.items():
            part = append(before, "mul", invariants.hoisted(term), ir.const(type, factor))
            step = append(before, "add", part, step)
        if type is ir.I32 and not form.terms and 0 < form.constant <= INT_MAX:
            before += _overflow_check(loop, evolution, head, start, form.constant)

        own = dataclasses.replace(variable, born=ir.now())  # It holds nothing between passes.
        for access in ir.accesses(loop.body):
            access.memory = own if access.memory is variable else access.memory
        top.append(ir.Store(own, ZERO, _stepped(top, start, step, loop.index)))
        passes = append(after, "max", loop.count, ZERO)
        after.append(ir.Store(variable, ZERO, _stepped(after, start, step, passes)))
    loop.body[:0] = top
    return [*before, loop, *after]


def _stepped(out: Code, start: Operand, step: Operand, passes: Operand) -> Operand:
    passes = passes if start.type is ir.I32 else append(out, "to_i64", passes)
    return append(out, "add", start, append(out, "mul", passes, step))


def _overflow_check(
    loop: ir.For, evolution: Evolution, head: ir.Value, start: Operand, step: int
) -> Code:
    """Takes a rising counter's checks for 32 bits out of a loop, and returns one for its end.

    That one may come ahead of another fault, but it only has the kernel compiled with 64 bits.
    """
    tests = {each.result: each for each in ir.walk(loop.body) if isinstance(each, ir.Let)}

    def is_covered(check: ir.Check) -> bool:
        match tests.get(check.failed) if isinstance(check.failed, ir.Value) else None:
            case ir.Let(_, "lt", (ir.Const() as limit, x)) if x.type is ir.I32:
                form: AffineIndex = evolution.form(x)
                reach = form.constant + INT_MAX - limit.value
                return form.terms == {head: 1} and 0 <= form.constant <= reach <= step
        return False

    checks = [each for each in ir.walk(loop.body) if isinstance(each, ir.Check)]
    checks = [each for each in checks if each.site.exception is OutOfBits and is_covered(each)]
    if not checks:
        return []
    ir.splice(loop.body, {each: [] for each in checks})
    out = Code()
    passes = append(out, "max", loop.count, ZERO)
    too_many = append(out, "lt", ir.const(ir.I32, INT_MAX // step), passes)
    added = append(out, "mul", passes, ir.const(ir.I32, step))
    failed = append(out, "or", too_many, append(out, "add_overflows", start, added))
    return [*out, ir.Check(failed, checks[0].site)]
