"""Induction-variable substitution: a counter that each pass steps alike gets its closed form.

`k += step` makes each pass of a loop depend on the last, where `start + step * index` does not. The
position of a random stream is such a counter, if each pass makes the same number of draws.
"""

from __future__ import annotations

import dataclasses

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.nodes import INT_MAX, ZERO, Operand, Statement, i32
from wgfuse.compiler.ir.ops import append, load
from wgfuse.compiler.passes.analysis.evolution import Evolution, difference
from wgfuse.compiler.passes.analysis.invariants import Invariants
from wgfuse.core.errors import OutOfBits

MAX_RISE = 256  # A merged check may ask for 64 bits when a counter is so far short of needing them.
MAX_COUNTERS = 8  # A check is compared with so many earlier ones.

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
    return not ir.escapes(loop.body) and any(
        isinstance(each, ir.Local) and each.size is None and each.type.signed
        for each in ir.written(loop.body)
    )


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
    checks = []
    for check, (x, limit) in _limit_checks(loop.body).items():
        terms, offset = evolution.form(x)
        if terms == {head: 1} and 0 <= offset <= offset + INT_MAX - limit <= step:
            checks.append(check)
    if not checks:
        return []
    ir.splice(loop.body, {each: [] for each in checks})
    out = Code()
    passes = append(out, "max", loop.count, ZERO)
    too_many = append(out, "lt", i32(INT_MAX // step), passes)
    added = append(out, "mul", passes, i32(step))
    failed = append(out, "or", too_many, append(out, "add_overflows", start, added))
    return [*out, ir.Check(failed, checks[0].site)]


def _limit_checks(block: Code) -> dict[ir.Check, tuple[Operand, int]]:
    """The checks that an integer has room in 32 bits to rise, with it and the most it may be."""
    tests: dict[Operand, tuple[Operand, int]] = {}
    found = {}
    for statement in ir.walk(block):
        match statement:
            case ir.Let(result, "lt", (ir.Const() as limit, x)) if x.type is ir.I32:
                tests[result] = x, limit.value
            case ir.Check(failed, site, ()) if site.exception is OutOfBits and failed in tests:
                found[statement] = tests[failed]
    return found


def merge_overflow_checks(kernel: ir.Kernel, evolution: Evolution) -> None:
    """Where a counter rises several times in a row, the first check makes room for them all."""
    checks = _limit_checks(kernel.body)
    limits: dict[ir.Check, int] = {}  # Of those that stay.

    def visit(block: Code, earlier: list[ir.Check]) -> None:
        for statement in block:
            if isinstance(statement, ir.Check) and statement in checks:
                x, limit = checks[statement]
                for first in earlier[-MAX_COUNTERS:]:
                    rise = difference(evolution.form(x), evolution.form(checks[first][0]))
                    bounds = evolution.bounds(rise)
                    if bounds and bounds[0] >= 0 and limit - bounds[1] >= INT_MAX - MAX_RISE:
                        limits[first] = min(limits[first], limit - bounds[1])
                        break
                else:
                    limits[statement], earlier = limit, [*earlier, statement]
            for inner in ir.blocks(statement):
                visit(inner, earlier)

    visit(kernel.body, [])
    changes: dict[Statement, Code] = {check: [] for check in checks}
    for check, limit in limits.items():
        out = changes[check]
        out.append(ir.Check(append(out, "lt", i32(limit), checks[check][0]), check.site))
    ir.splice(kernel.body, changes)
