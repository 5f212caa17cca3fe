"""Chooses how to compute the functions that a processor has no accurate instruction for.

Each has a general form, and a shorter one with no branch for operands that
are known to be tame. An angle that has been wrapped, or a speed that has been clipped, is. With
fast math, the hardware's own instructions will do.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.ops import append
from wgfuse.compiler.passes.float_bounds import float_bounds

SMALL_ANGLE = 8192.0  # As in `wg_sincos`.
NATIVE_ANGLE = 7.0  # The sum of two wrapped angles.
MODERATE_DIVISOR = 2.0**126  # As in `wg_div`.


def choose_forms(kernel: ir.Kernel, fast_math: bool) -> None:
    bounds = float_bounds(kernel)
    definitions = {each.result: each for each in ir.walk(kernel.body) if isinstance(each, ir.Let)}

    def magnitude(operand: ir.Operand) -> float:
        return max(map(abs, bounds(operand)))

    def change(statement: ir.Statement) -> list[ir.Statement]:
        match statement:
            case ir.Let(result, "sin" | "cos" as op, (angle,)):
                # Both come from one pair, so that those of one angle share most of the work.
                pair, lane = ir.Value(ir.Type.F32X2, hint="sincos"), ir.const(ir.I32, op == "cos")
                form = "sincos_small" if magnitude(angle) <= SMALL_ANGLE else "sincos"
                if fast_math:
                    form = "sincos_native" if magnitude(angle) <= NATIVE_ANGLE else "sincos_fast"
                return [ir.Let(pair, form, (angle,)), ir.Let(result, "lane", (pair, lane))]
            case ir.Let(result, "div", (a, ir.Const() as b)) if _has_exact_reciprocal(b.value):
                return [ir.Let(result, "mul", (a, ir.const(ir.F32, 1 / b.value)))]
            case ir.Let(_, "div" | "tanh") if fast_math:
                statement.op += "_fast"
            case ir.Let(_, "div", (_, b)) if magnitude(b) <= MODERATE_DIVISOR:
                statement.op = "div_moderate"
            case ir.Let(result, "mod", (a, b)) if result.type is ir.F32:
                (low, high), period = bounds(a), bounds(b)[0]
                if -period < low and high < 2 * period and magnitude(b) < math.inf:
                    statement.op = "mod_near"
            case ir.Let(_, "select"):
                return _by_comparison(statement, definitions)
        return [statement]

    ir.rewrite(kernel.body, change)


def _by_comparison(let: ir.Let, definitions: Mapping[Any, ir.Let]) -> list[ir.Statement]:
    """`min` and `max` test each operand for NaN. One comparison gives the first if either is."""

    def parts(operand: ir.Operand) -> tuple[str, tuple[ir.Operand, ...]]:
        found = definitions.get(operand)
        return (found.op, found.args) if found else ("", ())

    test, a, rest = let.args
    if parts(test) != ("isnan", (a,)):
        return [let]
    second_test, if_second = None, a
    if parts(rest)[0] == "select":
        second_test, if_second, rest = parts(rest)[1]
    op, pair = parts(rest)
    if op not in ("min", "max") or a not in pair:
        return [let]
    b = pair[pair[0] == a]
    if second_test and (parts(second_test) != ("isnan", (b,)) or if_second not in pair):
        return [let]
    out: list[ir.Statement] = []
    choice = append(out, "lt", *((b, a) if op == "min" else (a, b))), b, a
    if second_test and if_second == b:  # NumPy's gives the NaN.
        choice = second_test, b, append(out, "select", *choice)
    return [*out, ir.Let(let.result, "select", choice)]


def _has_exact_reciprocal(value: float) -> bool:
    fraction, exponent = math.frexp(value)
    return abs(fraction) == 0.5 and abs(exponent) < 120
