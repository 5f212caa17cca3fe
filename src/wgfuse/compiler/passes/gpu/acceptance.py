"""Decides Metropolis's test, `u < exp(x)` or `log(u) < x`, in float32 wherever that is enough.

It is, unless `u` lies within `MARGIN` of the exponential. Only then does a thread work out the
float64s that nothing else needs, and compare them as written. So no outcome changes.
"""

from __future__ import annotations

from collections import Counter

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.nodes import F32, F64, U32, Operand, const
from wgfuse.compiler.ir.ops import append, combined
from wgfuse.compiler.passes.analysis.float_bounds import float_bounds, never_nan
from wgfuse.compiler.passes.analysis.invariants import PINNED

MARGIN = 2.0**-16  # An estimate has 20 bits, so up to 1 each side is right to within 2⁻¹⁹.
NEGLIGIBLE = 2.0**-22
REACH = 2.0**60  # No quotient of numbers within this factor of 1 leaves the range of float32.

Code = list[ir.Statement]


def screen_acceptance(kernel: ir.Kernel) -> bool:
    """Returns whether there was such a test."""
    lets = [each for each in ir.walk(kernel.body) if isinstance(each, ir.Let)]
    tests = {let for let in lets if let.op in ("lt", "le") and let.args[0].type is F64}
    if not tests or not any(let.op in ("exp", "log") for let in lets):
        return False
    screen, changed = _Screen(kernel, lets), False
    for block in ir.all_blocks(kernel.body):
        for test in [each for each in block if isinstance(each, ir.Let) and each in tests]:
            changed |= test in block and screen.apply(test, block)
    return changed


class _Screen:
    def __init__(self, kernel: ir.Kernel, lets: list[ir.Let]) -> None:
        self._kernel = kernel
        self._definitions: dict[Operand, ir.Let] = {let.result: let for let in lets}
        self._bounds = float_bounds(kernel)
        self._numbers = never_nan(kernel, self._bounds)

    def apply(self, test: ir.Let, block: Code) -> bool:
        """Returns whether it could spare this comparison its exponential or its logarithm."""
        rising = self._sides(*test.args)
        if not (sides := rising or self._sides(*test.args[::-1])):
            return False
        (u, x, function, highest), out, doubts = sides, Code(), list[Operand]()
        exponent = append(out, "min", self._estimate(out, x, doubts), const(F32, highest))
        gap = append(out, "sub", append(out, "exp", exponent), self._estimate(out, u, doubts))
        doubts.append(append(out, "le", append(out, "abs", gap), const(F32, MARGIN)))
        doubt = combined(out, "or", doubts)
        guess = append(out, "lt", *(const(F32, 0), gap)[:: 1 if rising else -1])
        if function not in (rare := self._only_for(test, block, out)):
            return False
        moved, verdict = set(rare), ir.Local(ir.BOOL, None, "accepted")
        rare.append(ir.Store(verdict, ir.ZERO, append(rare, test.op, *test.args)))
        out += [ir.Store(verdict, ir.ZERO, guess), ir.If(doubt, rare)]
        at = block.index(test)
        kept = [each for each in block[:at] if each not in moved]
        block[: at + 1] = [*kept, *out, ir.Load(test.result, verdict)]
        return True

    def _sides(self, less: Operand, more: Operand) -> tuple[Operand, Operand, ir.Let, float] | None:
        """`u`, `x`, the function of one of them, and the most of `x` that can matter."""
        match self._definitions.get(less):
            case ir.Let(_, "log", (u,)) as log if self._is_within(u, 1.001):
                return u, more, log, 1
        chance = self._uncapped(more)
        match self._definitions.get(chance):
            case ir.Let(_, "exp", (x,)) as exp if self._is_within(less, 1.001):
                return less, x, exp, int(chance is more)
        return None

    def _uncapped(self, value: Operand) -> Operand:
        """The `p` of `min(1, p)`, behind any tests for its being NaN. Otherwise `value` itself."""
        inner, tested, one = value, set[Operand](), const(F64, 1)
        while (let := self._definitions.get(inner)) and let.op == "select":
            test = self._definitions.get(let.args[0])
            if not test or test.op != "isnan":
                return value
            inner, tested = let.args[2], tested.union(test.args)
        if let and let.op == "min" and one in let.args and tested <= set(let.args):
            return let.args[let.args[0] == one]
        return value

    def _is_within(self, value: Operand, most: float) -> bool:
        low, high = self._bounds(value)
        return value in self._numbers and low >= 0 and high < most

    def _estimate(self, out: Code, value: Operand, doubts: list[Operand]) -> Operand:
        """It is off by less than 2⁻¹⁹ of the value, or negligibly, unless one of `doubts` holds."""
        match self._definitions.get(value):
            case ir.Let(_, "add", (a, b)) if self._is_within(b, NEGLIGIBLE):
                value = a
        match self._definitions.get(value):
            case ir.Let(_, "div", (a, b)):
                parts = _narrowed(out, a, doubts), _narrowed(out, b, doubts, least=1 / REACH)
                return append(out, "div_fast", *parts)
            case ir.Let(_, "mul", (a, ir.Const() as factor)) if 1 / REACH < factor.value < REACH:
                match self._definitions.get(a):
                    case ir.Let(_, "to_f64", (whole,)) if whole.type in (ir.I32, U32):
                        rough = append(out, "to_f32", whole)
                        return append(out, "mul", rough, const(F32, factor.value))
        return _narrowed(out, value, doubts)

    def _only_for(self, test: ir.Let, block: Code, estimates: Code) -> Code:
        """The operations before a test that nothing else needs."""
        uses = ir.use_counts([*self._kernel.body, *estimates])
        needed, found = Counter(test.args), Code()
        for let in reversed(block[: block.index(test)]):
            if not isinstance(let, ir.Let) or let.op in PINNED:
                continue
            if 0 < needed[let.result] == uses[let.result]:
                found.append(let)
                needed.update(let.args)
        return found[::-1]


def _narrowed(out: Code, value: Operand, doubts: list[Operand], least: float = 0) -> Operand:
    """The float32 with a float64's high word. A conversion would branch for a tiny number."""

    def word(number: float) -> ir.Const:
        return const(U32, const(F64, number).bits >> 32)

    high = append(out, "high_word", value)
    size, sign = (append(out, "and", high, const(U32, mask)) for mask in (2**31 - 1, 2**31))
    doubts.append(append(out, "le", word(REACH), size))
    doubts += [append(out, "lt", size, word(least))] if least else []
    bits = append(out, "sub", append(out, "max", size, word(2.0**-127)), word(2.0**-127))
    bits = append(out, "shl", bits, const(U32, 3))
    return append(out, "f32_from_word", append(out, "or", bits, sign))
