"""Chooses how a GPU computes the functions that it has no accurate instruction for.

Each has a general form in the WGSL library, and a shorter one with no branch for operands that
are known to be tame. An angle that has been wrapped, or a speed that has been clipped, is.
"""

from __future__ import annotations

import math

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.float_bounds import float_bounds

SMALL_ANGLE = 8192.0  # As in `wg_sincos`.
MODERATE_DIVISOR = 2.0**126  # As in `wg_div`.


def choose_forms(kernel: ir.Kernel) -> None:
    bounds = float_bounds(kernel)

    def magnitude(operand: ir.Operand) -> float:
        return max(map(abs, bounds(operand)))

    def change(statement: ir.Statement) -> list[ir.Statement]:
        match statement:
            case ir.Let(result, "sin" | "cos" as op, (angle,)):
                # Both come from one pair, so that those of one angle share most of the work.
                pair, lane = ir.Value(ir.Type.F32X2, hint="sincos"), ir.const(ir.I32, op == "cos")
                form = "sincos_small" if magnitude(angle) <= SMALL_ANGLE else "sincos"
                return [ir.Let(pair, form, (angle,)), ir.Let(result, "lane", (pair, lane))]
            case ir.Let(result, "div", (a, ir.Const() as b)) if _has_exact_reciprocal(b.value):
                return [ir.Let(result, "mul", (a, ir.const(ir.F32, 1 / b.value)))]
            case ir.Let(_, "div", (_, b)) if magnitude(b) <= MODERATE_DIVISOR:
                statement.op = "div_moderate"
            case ir.Let(result, "mod", (a, b)) if result.type is ir.F32:
                (low, high), period = bounds(a), bounds(b)[0]
                if -period < low and high < 2 * period and magnitude(b) < math.inf:
                    statement.op = "mod_near"
        return [statement]

    ir.rewrite(kernel.body, change)


def _has_exact_reciprocal(value: float) -> bool:
    fraction, exponent = math.frexp(value)
    return abs(fraction) == 0.5 and abs(exponent) < 120
