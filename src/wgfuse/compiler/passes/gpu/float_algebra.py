"""Hides floats from the algebra that even a driver without fast math applies to them.

Each case costs an instruction, so these passes go by the patterns that tempt NVIDIA's driver. One
that takes more liberties fails `runtime/checks/`, and gets `fences` as well.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.common.algebra import COMMUTATIVE
from wgfuse.compiler.passes.gpu.workarounds import hiding
from wgfuse.core.tuning import Tuning

_STEP_FUNCTIONS = {"lt", "le", "eq", "floor", "ceil", "trunc", "rint", "to_i32", "to_i64"}
_CANCELLATION_DEPTH = 3


class _ValueNumbers:
    """Gives the same number to all values that a driver can see to be computed alike."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self._numbers: dict[object, int] = {}
        self._made: dict[ir.Operand, tuple[str, tuple[int, ...]]] = {}
        for let in ir.walk(kernel.body):
            if isinstance(let, ir.Let):
                args = list(map(self, let.args))
                self._made[let.result] = (
                    let.op,
                    (*(sorted(args) if let.op in COMMUTATIVE else args),),
                )

    def __call__(self, operand: ir.Operand) -> int:
        return self._numbers.setdefault(self._made.get(operand, operand), len(self._numbers))

    def factors(self, operand: ir.Operand) -> set[int]:
        op, args = self._made.get(operand, ("", ()))
        return set(args) if op == "mul" else set()


def keep_float_meaning(kernel: ir.Kernel) -> None:
    """Keeps a driver from algebra that holds for real numbers but not for floats.

    Drivers take `x * 0` and `x - x` for zero and `sqrt(x) ** 2` for `x`, which loses NaNs. They
    cancel `(s + y) - s`, which undoes Kahan summation, and `x + 0`, which clears the sign of a
    zero. They merge constants that then overflow, and they make `a if a < b else b` a minimum.
    They add an epsilon before the terms that it guards have cancelled. Hiding one operand costs
    one instruction.
    """
    definitions = {s.result: s for s in ir.walk(kernel.body) if isinstance(s, ir.Let)}
    number = _ValueNumbers(kernel)
    originals: dict[ir.Operand, ir.Operand] = {}  # A number that is hidden twice can still cancel.

    def terms(operand: ir.Operand, depth: int = _CANCELLATION_DEPTH) -> set[object]:
        """What a sum is made of. Any two constants could be merged, so they count as one."""
        if isinstance(operand, ir.Const):
            return {ir.Const}
        let = definitions.get(operand)
        if original := originals.get(operand):
            return terms(original, depth=0)
        if let and let.op == "mul" and isinstance(let.args[1], ir.Const):
            return {number(operand), number(let.args[0])}
        inner = let.args if let and depth and let.op in ("add", "sub", "neg") else ()
        return {number(operand)}.union(*(terms(arg, depth - 1) for arg in inner))

    def made_by(operand: ir.Operand, *ops: str) -> ir.Let | None:
        let = definitions.get(operand) if isinstance(operand, ir.Value) else None
        return let if let and let.op in ops else None

    def worth(operand: ir.Operand, other: ir.Operand) -> tuple[bool, bool, int]:
        """Of hiding one term of a sum. A product should stay free to be fused, and a part that is
        hidden can still cancel with itself inside the whole."""
        inside = terms(operand)
        return not made_by(operand, "mul"), number(other) in inside, len(inside)

    def tempting(let: ir.Let) -> int | None:
        """The position of the operand to hide."""
        match let.op, let.args:
            case "add" | "sub", (a, b) if (let.op == "sub" or a is not b) and terms(a) & terms(b):
                return int(worth(b, a) > worth(a, b))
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
        if statement.op in ("div", "div_moderate") and isinstance(statement.args[1], ir.Const):
            positions.add(1)  # Or it may become a mere product by the reciprocal.
        before = statement.args
        hidden = [hiding(statement, at)[0] for at in sorted(positions)]
        originals.update((statement.args[at], before[at]) for at in positions)
        return [*hidden, statement]

    ir.rewrite(kernel.body, hide)


def keep_brackets(kernel: ir.Kernel, tuning: Tuning) -> None:
    """Keeps a driver from regrouping float64, as NVIDIA's does in `a - b - c` and `1 / x / x`.

    That is left to it where it does no more than to fuse a product would: among plain products, and
    round a sum that has one. A driver that needs strict kernels is not left even that. A value is
    hidden where it is made, so it needs no more registers.
    """
    strict = tuning.strict and tuning.float64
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
                return strict or not fed_by(inner, "mul")
            case "mul", ir.Let(_, "mul") as inner:
                return strict or (has_constant(outer) and has_constant(inner))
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

    Drivers take `x - x` for zero, and `a < b or b <= a` for true. To take the factor out of
    `a * b + a * c` is left to them in float32, where that saves time. This comes after the passes
    above, as to hide both of two equals leaves them equal.
    """
    number = _ValueNumbers(kernel)
    comparisons: dict[frozenset[int], tuple[str, int]] = {}

    def tempts(op: str, a: ir.Operand, b: ir.Operand) -> bool:
        if number(a) == number(b):
            return op in ("sub", "div", "div_moderate", "div_fast", "lt", "le", "eq")
        if op in ("lt", "le", "eq"):
            pair, form = frozenset([number(a), number(b)]), (op, number(a))
            return comparisons.setdefault(pair, form) != form
        common = number.factors(a) & number.factors(b)
        return op in ("add", "sub") and a.type is ir.F64 and bool(common)

    def hide(statement: ir.Statement) -> list[ir.Statement]:
        match statement:
            case ir.Let(_, op, (a, b)) if a.type.floating and tempts(op, a, b):
                return hiding(statement, int(not isinstance(a, ir.Const)))
        return [statement]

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
