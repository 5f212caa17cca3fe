"""Rewrites that change nothing, except that a driver then gets them right, or makes good code."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.algebra import COMMUTATIVE
from wgfuse.core.tuning import Tuning

_STEPS = {"add", "sub", "mul", "shl", "shr"}
_STEP_FUNCTIONS = {"lt", "le", "eq", "floor", "ceil", "trunc", "rint", "to_i32", "to_i64"}
_CANCELLATION_DEPTH = 3
_REMAINDER_CHAIN = 3
_MUCH_ARITHMETIC = 64  # Operations.
_LARGEST_CLAIMING_TEAM = 4


def _hiding(let: ir.Let, position: int) -> list[ir.Statement]:
    """`let`, with one operand passed through an operation that no optimiser can see into."""
    original = let.args[position]
    hidden = ir.Value(original.type)
    let.args = (*let.args[:position], hidden, *let.args[position + 1 :])
    return [ir.Let(hidden, "rounded", (original,)), let]


def hide_exit_limits(kernel: ir.Kernel) -> None:
    """Keeps Mesa from counting the passes of a loop that tests a counter it has just stepped.

    Mesa 22 tries `k += 1; if k == 0: break` on the counter's first value and not on the stepped
    one, concludes that the loop ends at once, and compiles it so. It counts nothing if it cannot
    see the limit.
    """
    stepped = {
        s.result
        for s in ir.walk(kernel.body)
        if isinstance(s, ir.Let) and s.op in _STEPS and isinstance(s.args[1], ir.Const)
    }

    def hide(statement: ir.Statement) -> list[ir.Statement]:
        match statement:
            case ir.Let(_, "lt" | "le" | "eq", args) if stepped.intersection(args):
                for position, limit in enumerate(args):
                    if isinstance(limit, ir.Const):
                        return _hiding(statement, position)
        return [statement]

    for loop in list(ir.walk(kernel.body)):
        if isinstance(loop, ir.For | ir.Loop) and ir.Break in map(type, ir.walk(loop.body)):
            ir.rewrite(loop.body, hide)


def claim_registers(kernel: ir.Kernel, tuning: Tuning) -> ir.Kernel:
    """For a loop with much arithmetic to overlap, if even then all its threads fit on the GPU."""
    arithmetic = (
        sum(isinstance(each, ir.Let) and each.result.type.floating for each in ir.walk(loop.body))
        for loop in ir.walk(kernel.body)
        if isinstance(loop, ir.For | ir.Loop)
    )
    fit = kernel.lanes <= min(tuning.spare_lanes, _LARGEST_CLAIMING_TEAM)
    claims = tuning.nvidia and fit and max(arithmetic, default=0) >= _MUCH_ARITHMETIC
    return dataclasses.replace(kernel, claims_registers=claims)


def break_remainder_chains(kernel: ir.Kernel) -> None:
    """Drivers built on LLVM take twice as long to compile a loop for each remainder in a chain."""
    depth: dict[ir.Operand, int] = {}

    def hide(statement: ir.Statement) -> list[ir.Statement]:
        if not isinstance(statement, ir.Let) or statement.result.type not in ir.LIMITS:
            return [statement]
        divides = statement.op in ("mod", "umod")
        found = max((depth.get(arg, 0) for arg in statement.args), default=0) + divides
        depth[statement.result] = 1 if found > _REMAINDER_CHAIN else found
        return _hiding(statement, 0) if found > _REMAINDER_CHAIN else [statement]

    ir.rewrite(kernel.body, hide)


def keep_float_meaning(kernel: ir.Kernel) -> None:
    """Keeps a driver from algebra that holds for real numbers but not for floats.

    Drivers take `x * 0` and `x - x` for zero and `sqrt(x) ** 2` for `x`, which loses NaNs. They
    cancel `(s + y) - s`, which undoes Kahan summation, and `x + 0`, which clears the sign of a
    zero. They merge constants that then overflow, and they make `a if a < b else b` a minimum.
    They add an epsilon before the terms that it guards have cancelled. Hiding one operand costs
    one instruction.
    """
    definitions = {s.result: s for s in ir.walk(kernel.body) if isinstance(s, ir.Let)}

    def terms(operand: ir.Operand, depth: int = _CANCELLATION_DEPTH) -> set[object]:
        """What a sum is made of. Any two constants could be merged, so they count as one."""
        if isinstance(operand, ir.Const):
            return {ir.Const}
        let = definitions.get(operand)
        inner = let.args if let and depth and let.op in ("add", "sub", "neg") else ()
        return {operand}.union(*(terms(arg, depth - 1) for arg in inner))

    def made_by(operand: ir.Operand, *ops: str) -> ir.Let | None:
        let = definitions.get(operand) if isinstance(operand, ir.Value) else None
        return let if let and let.op in ops else None

    def tempting(let: ir.Let) -> int | None:
        """The position of the operand to hide."""
        match let.op, let.args:
            case "add" | "sub", (a, b) if (let.op == "sub" or a is not b) and terms(a) & terms(b):
                return int(len(terms(b)) > len(terms(a)))
            case "add" | "sub", (a, b) if _is_zero(a) or _is_zero(b):
                return int(_is_zero(b))
            case "add" | "sub", (a, b) if _is_epsilon(b) and made_by(a, "add", "sub"):
                return 0
            case "mul" | "div" | "div_moderate" | "div_fast", (a, b):
                for position, operand in enumerate(let.args):
                    if made_by(operand, "sqrt") or _is_extreme(operand):
                        return position
            case "floordiv" | "mod", (_, b) if _is_extreme(b):
                return 1
            case "select", (test, yes, no):
                comparison = made_by(test, "lt", "le")
                return 1 if comparison and set(comparison.args) == {yes, no} else None
        return None

    deciding = _deciding_sums(definitions)

    def last_bits(let: ir.Let) -> list[int]:
        """The operands to hide so that a float64 is rounded as in CPython, where that may show."""
        if let.result.type is not ir.F64:
            return []
        products = [at for at, arg in enumerate(let.args) if made_by(arg, "mul")]
        match let.op, let.args:
            case "div", (_, ir.Const()):  # Or it may become a product by the reciprocal.
                return [1]
            case "add" | "sub", _ if let in deciding:
                return products
            case "sub", _ if len(products) == 2:  # If one is fused, equal products do not cancel.
                return products
        return []

    def hide(statement: ir.Statement) -> list[ir.Statement]:
        if not isinstance(statement, ir.Let) or not statement.result.type.floating:
            return [statement]
        found = tempting(statement)
        positions = {*last_bits(statement), *([] if found is None else [found])}
        hidden = (_hiding(statement, at)[0] for at in sorted(positions))
        return [*hidden, statement]

    ir.rewrite(kernel.body, hide)


def keep_brackets(kernel: ir.Kernel) -> None:
    """Keeps a driver from regrouping float64, as NVIDIA's does in `a - b - c` and `1 / x / x`.

    That is left to it where it does no more than to fuse a product would: among plain products, and
    round a sum that has one. A value is hidden where it is made, so it needs no more registers.
    """
    definitions = {s.result: s for s in ir.walk(kernel.body) if isinstance(s, ir.Let | ir.Load)}

    def fed_by(let: ir.Let, op: str) -> list[ir.Let]:
        made = (definitions.get(arg) for arg in let.args if isinstance(arg, ir.Value))
        return [each for each in made if isinstance(each, ir.Let) and each.op == op]

    def has_constant(let: ir.Let) -> bool:
        """A hidden one counts: two of those are still multiplied first, outside any loop."""
        hidden = (each.args[0] for each in fed_by(let, "rounded"))
        return ir.Const in map(type, (*let.args, *hidden))

    def regroups(outer: ir.Let, operand: ir.Value) -> bool:
        match outer.op, definitions.get(operand):
            case "add" | "sub", ir.Load(_, ir.Local()):  # It may hold a sum from the last pass.
                return True
            case "add" | "sub", ir.Let(_, "add" | "sub") as inner:
                return not fed_by(inner, "mul")
            case "mul", ir.Let(_, "mul") as inner:
                return has_constant(outer) and has_constant(inner)
            case "mul" | "div", ir.Let(_, "mul" | "div"):
                return True
        return False

    lets = (s for s in definitions.values() if isinstance(s, ir.Let) and s.result.type is ir.F64)
    hidden = {x for let in lets for x in let.args if isinstance(x, ir.Value) and regroups(let, x)}

    def hide(statement: ir.Statement) -> list[ir.Statement]:
        if not isinstance(statement, ir.Let | ir.Load) or statement.result not in hidden:
            return [statement]
        result, statement.result = statement.result, ir.Value(ir.F64)
        return [statement, ir.Let(result, "rounded", (statement.result,))]

    ir.rewrite(kernel.body, hide)


def keep_equals_apart(kernel: ir.Kernel) -> None:
    """Keeps a driver from using what two floats have in common, which is unsound for NaN and ∞.

    Drivers take `x - x` for zero, `a * b + a * c` for `a * (b + c)`, and `a < b or b <= a` for true.
    This comes after the passes above, as to hide both of two equal numbers leaves them equal.
    """
    numbers: dict[object, int] = {}
    made: dict[ir.Operand, tuple[str, tuple[int, ...]]] = {}
    comparisons: dict[frozenset[int], tuple[str, int]] = {}

    def number(operand: ir.Operand) -> int:
        """The same for all that are computed alike."""
        return numbers.setdefault(made.get(operand, operand), len(numbers))

    def factors(operand: ir.Operand) -> set[int]:
        op, args = made.get(operand, ("", ()))
        return set(args) if op == "mul" else set()

    def tempts(op: str, a: ir.Operand, b: ir.Operand) -> bool:
        if op in ("lt", "le", "eq"):
            pair, form = frozenset([number(a), number(b)]), (op, number(a))
            return comparisons.setdefault(pair, form) != form
        cancels = op in ("sub", "div", "div_moderate", "div_fast") and number(a) == number(b)
        return cancels or (op in ("add", "sub") and bool(factors(a) & factors(b)))

    def hide(statement: ir.Statement) -> list[ir.Statement]:
        out = [statement]
        match statement:
            case ir.Let(_, op, (a, b)) if a.type.floating and tempts(op, a, b):
                out = _hiding(statement, int(not isinstance(a, ir.Const)))
        for let in out:
            if isinstance(let, ir.Let):
                args = list(map(number, let.args))
                made[let.result] = let.op, tuple(sorted(args) if let.op in COMMUTATIVE else args)
        return out

    ir.rewrite(kernel.body, hide)


def _deciding_sums(definitions: Mapping[Any, ir.Let]) -> set[ir.Let]:
    """Those that are compared, or made whole, as in `int(100 * x + 0.5)`."""
    found: set[ir.Let] = set()
    operands = [
        arg for let in definitions.values() if let.op in _STEP_FUNCTIONS for arg in let.args
    ]
    for _ in range(_CANCELLATION_DEPTH):
        lets = filter(None, map(definitions.get, operands))
        sums = [let for let in lets if let.op in ("add", "sub", "abs") and let not in found]
        found.update(sums)
        operands = [arg for let in sums for arg in let.args]
    return found


def _is_zero(operand: ir.Operand) -> bool:
    return isinstance(operand, ir.Const) and operand.value == 0


def _is_epsilon(operand: ir.Operand) -> bool:
    return isinstance(operand, ir.Const) and abs(operand.value) <= 1e-5


def _is_extreme(operand: ir.Operand) -> bool:
    """Zero, or a factor of which a few could overflow if they were multiplied first."""
    return isinstance(operand, ir.Const) and not 1e-10 < abs(operand.value) < 1e10
