"""Gives the float64 divisions and square roots in loops quick forms, which have no branches.

NVIDIA's driver ends each of its own with a branch for extreme operands, among which it counts a
numerator of zero. So no two overlap, and each works out its divisor's reciprocal afresh. Here a
*stretch* of code first runs with forms that are correctly rounded for all ordinary operands. One
branch then runs it again as it was written, if any operand was extreme.
"""

from __future__ import annotations

import dataclasses
import functools
from collections import Counter
from collections.abc import Container
from typing import Any

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.copying import copied
from wgfuse.compiler.ir.ops import COSTLY, ORDINARY, append, combined
from wgfuse.compiler.passes.analysis.invariants import PINNED

MAX_IN_KERNEL = 128  # With more, the driver would take too long to compile both forms.
MAX_IN_STRETCH = 8  # Their operands need registers until the branch.
MAX_REPEATED = 100  # The statements of a stretch that may have to run again.

Code = list[ir.Statement]


def quicken_quotients(kernel: ir.Kernel) -> bool:
    """Returns whether it changed any. What must be hidden from the driver's algebra already is."""
    loops = (each for each in ir.walk(kernel.body) if isinstance(each, ir.For | ir.Loop))
    slow = {each for loop in loops for each in ir.walk(loop.body) if _is_slow(each)}
    if not 0 < len(slow) <= MAX_IN_KERNEL:
        return False
    uses, changed = ir.use_counts(kernel.body), False
    for block in ir.all_blocks(kernel.body):
        start = 0
        while start < len(block):
            code, repeated = _stretch(block[start:], slow) if block[start] in slow else ([], [])
            if code and not _is_lone_reciprocal(repeated):
                end, changed = start + len(code), True
                block[start:end] = code = _in_both_forms(code, repeated, uses)
            start += len(code) or 1
    return changed


def _is_slow(statement: ir.Statement) -> bool:
    if not isinstance(statement, ir.Let):
        return False
    return statement.op in ("div", "sqrt") and statement.result.type is ir.F64


def _is_lone_reciprocal(repeated: Code) -> bool:
    """The driver's own code does as well for that."""
    match repeated:
        case [ir.Let(_, "div", (ir.Const(), _))]:
            return True
    return False


def _stretch(code: Code, slow: Container[ir.Statement]) -> tuple[Code, Code]:
    """The longest that the code starts with, and those of its statements that quick forms affect.

    It ends with a slow operation, and before anything that could not be undone.
    """
    affected: set[object] = set()  # Values and locals.
    repeated, ends = Code(), list[tuple[int, int]]()
    for count, statement in enumerate(code, 1):
        safe = statement not in slow and affected.isdisjoint(ir.operands(statement))
        match statement:
            case ir.Let() | ir.Check() if safe:
                continue
            case ir.Load(_, memory) | ir.Store(memory) if safe and memory not in affected:
                continue
            case ir.Let(result, op) if op not in COSTLY | PINNED:
                affected.add(result)
            case ir.Store(ir.Local() as local, index) if index not in affected:
                affected.add(local)
            case _:
                break
        repeated.append(statement)
        ends += [(count, len(repeated))] if statement in slow else []
        if len(ends) == MAX_IN_STRETCH or len(repeated) == MAX_REPEATED:
            break
    return code[: ends[-1][0]], repeated[: ends[-1][1]]


def _in_both_forms(stretch: Code, repeated: Code, uses: Counter[ir.Operand]) -> Code:
    """Later code gets what it needs from either form through variables."""
    inside, out, tests = ir.use_counts(stretch), Code(), list[ir.Operand]()
    made = (each.result for each in repeated if isinstance(each, ir.Let))
    held = {it: ir.Local(it.type, None, it.name) for it in made if uses[it] > inside[it]}
    exact: dict[Any, Any] = {}
    again = copied(repeated, exact)
    again += [ir.Store(variable, ir.ZERO, exact[value]) for value, variable in held.items()]

    quick: dict[ir.Operand, ir.Operand] = {value: dataclasses.replace(value) for value in held}
    ir.substitute(stretch, quick)
    for let in stretch:
        if isinstance(let, ir.Let) and _is_slow(let):
            first, *divisors = let.args
            tests.append(_is_ordinary(out, first, signed=bool(divisors), zero=True))
            tests += [_is_ordinary(out, each, signed=True, zero=False) for each in divisors]
            let.op += "_ordinary"
        out.append(let)
    out += [ir.Store(variable, ir.ZERO, quick[value]) for value, variable in held.items()]
    ordinary = combined(out, "and", tests)
    out.append(ir.If(append(out, "not", ordinary), again))
    return out + [ir.Load(value, variable) for value, variable in held.items()]


def _is_ordinary(out: Code, x: ir.Operand, signed: bool, zero: bool) -> ir.Operand:
    """It goes by the bits, which is quicker than to compare floats, and safe for NaN."""
    word = functools.partial(ir.const, ir.U32)
    least, most = (ir.const(ir.F64, it).bits >> 32 << signed for it in (1 / ORDINARY, ORDINARY))
    high = append(out, "high_word", x)
    above = append(out, "sub", append(out, "shl", high, word(1)) if signed else high, word(least))
    within = append(out, "lt", above, word(most - least))
    if not zero:
        return within
    bits = append(out, "or", append(out, "and", high, word(2**31 - 1)), append(out, "low_word", x))
    return append(out, "or", within, append(out, "eq", bits, word(0)))
