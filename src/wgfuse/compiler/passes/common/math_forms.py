"""Chooses how to compute the functions that a processor has no accurate instruction for.

Each has a general form, and a shorter one with no branch for operands that
are known to be tame. An angle that has been wrapped, or a speed that has been clipped, is. With
fast math, the hardware's own instructions will do. A check that bounds rule out is dropped.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.ops import MODERATE_DIVISOR, SMALL_ANGLE, append, result_type
from wgfuse.compiler.passes.analysis.float_bounds import (
    float_bounds,
    is_positive,
    may_hold,
    never_nan,
)

NATIVE_ANGLE = 7.0  # The sum of two wrapped angles.
ONE_TURN = 6.3  # With room for the slack in bounds.


def choose_forms(kernel: ir.Kernel, fast_math: bool, own_routines: bool = True) -> None:
    bounds = float_bounds(kernel)
    numbers = never_nan(kernel, bounds)
    definitions = {each.result: each for each in ir.walk(kernel.body) if isinstance(each, ir.Let)}

    def magnitude(operand: ir.Operand) -> float:
        return max(map(abs, bounds(operand)))

    def possible(test: ir.Operand, holds: bool = True) -> bool:
        match definitions.get(test) if isinstance(test, ir.Value) else None:
            case ir.Let(_, "not", (inner,)):
                return possible(inner, not holds)
            case ir.Let(_, "and" | "or" as op, parts):
                return (all if holds == (op == "and") else any)(possible(x, holds) for x in parts)
            case ir.Let(_, "isnan", (tested,)) if holds:
                return tested not in numbers
            case ir.Let(_, op, args) if holds and args and args[0].type.floating:
                return may_hold(op, *map(bounds, args))
        return True

    normals = {
        result: found
        for result in (definitions if own_routines else ())
        if result.type is ir.F64 and (found := _box_muller(result, definitions))
        if found[0] in numbers and is_positive(bounds(found[0])) and magnitude(found[1]) < ONE_TURN
    }

    def change(statement: ir.Statement) -> list[ir.Statement]:
        match statement:
            case ir.Let(result, "sin" | "cos" as op, (angle,)):
                # Both come from one pair, so that those of one angle share most of the work.
                pair, lane = ir.Value(result_type("sincos", [angle]), hint="sincos"), op == "cos"
                form = "sincos_small" if magnitude(angle) <= SMALL_ANGLE[angle.type] else "sincos"
                if fast_math and angle.type is ir.F32:
                    form = "sincos_native" if magnitude(angle) <= NATIVE_ANGLE else "sincos_fast"
                return [
                    ir.Let(pair, form, (angle,)),
                    ir.Let(result, "lane", (pair, ir.const(ir.I32, lane))),
                ]
            case ir.Let(_, "log", (x,)) if own_routines and x in numbers:
                statement.op = "log_positive" if is_positive(bounds(x)) else "log"
            case ir.Let(result, "mul") if result in normals:
                return [ir.Let(result, "box_muller", normals[result])]
            case ir.Let(result, "pow", (x, ir.Const() as y)) if own_routines:
                if abs(y.value) == 1.5:
                    return _root_cubed(result, x, inverse=y.value < 0)
            case ir.Let(result, "div", (a, ir.Const() as b)) if _has_exact_reciprocal(b.value):
                return [ir.Let(result, "mul", (a, ir.const(b.type, 1 / b.value)))]
            case ir.Let(result, "div" | "tanh") if result.type is ir.F64:
                pass
            case ir.Let(_, "div" | "tanh") if fast_math:
                statement.op += "_fast"
            case ir.Let(_, "div", (a, b)) if magnitude(b) <= MODERATE_DIVISOR or magnitude(a) <= 1:
                # By a huge divisor, a small number gives a subnormal one, which may flush anyway.
                statement.op = "div_moderate"
            case ir.Let(result, "mod", (a, ir.Const() as b)) if result.type.floating:
                # Bounds do not rule out NaN, which this form would lose in a divisor.
                (low, high), period = bounds(a), float(b.value)
                if -period < low and high < 2 * period < math.inf:
                    statement.op = "mod_near"
            case ir.Let(result, "select") if outer := _extreme(result, definitions):
                return _with_fewer_tests(result, outer, _extreme(outer.a, definitions))
            case ir.Check(failed) if not possible(failed):
                return []
        return [statement]

    ir.rewrite(kernel.body, change)


def _parts(operand: ir.Operand, definitions: Mapping[Any, ir.Let]) -> tuple[Any, ...]:
    found = definitions.get(operand)
    return (found.op, *found.args) if found else ()


def _box_muller(
    value: ir.Operand, definitions: Mapping[Any, ir.Let]
) -> tuple[ir.Operand, ir.Operand] | None:
    """Recognises `sampling.gaussian`, and gives the operands of its logarithm and its cosine."""
    match _parts(value, definitions):
        case "mul", inner, cosine if _parts(cosine, definitions)[:1] == ("cos",):
            for op, *rest in ("sqrt",), ("mul", ir.const(value.type, 2)), ("abs",), ("log",):
                parts = _parts(inner, definitions)
                if parts[:1] != (op,) or list(parts[2:]) != rest:
                    return None
                inner = parts[1]
            return inner, definitions[cosine].args[0]
    return None


class _Extreme(NamedTuple):
    """`min` or `max` of floats. It gives `a` if that is NaN."""

    op: str
    a: ir.Operand
    b: ir.Operand
    b_is_nan: ir.Operand | None  # The test, if it gives `b` when that is NaN, as NumPy's does.


def _extreme(value: ir.Operand, definitions: Mapping[Any, ir.Let]) -> _Extreme | None:
    """Recognises what the front end makes of one: it tests each operand that may be NaN."""
    parts = functools.partial(_parts, definitions=definitions)
    match parts(value):
        case "select", test, a, rest if parts(test) == ("isnan", a):
            match parts(rest):
                case "min" | "max" as op, first, b if first == a:
                    return _Extreme(op, a, b, None)
                case "select", test, chosen, plain:
                    match parts(test), parts(plain):
                        case ("isnan", b), ("min" | "max" as op, *pair) if pair == [a, b]:
                            if chosen in pair:
                                return _Extreme(op, a, b, test if chosen == b else None)
    return None


def _with_fewer_tests(
    result: ir.Value, outer: _Extreme, inner: _Extreme | None
) -> list[ir.Statement]:
    out: list[ir.Statement] = []
    op, a, b, b_is_nan = outer
    if inner and all(isinstance(x, ir.Const) and not math.isnan(x.value) for x in (inner.b, b)):
        clipped = append(out, op, append(out, inner.op, inner.a, inner.b), b)
        choice = append(out, "isnan", inner.a), inner.a, clipped
    else:  # A comparison is false if either side is NaN.
        better = append(out, "lt", *((b, a) if op == "min" else (a, b)))
        choice = append(out, "or", better, b_is_nan) if b_is_nan else better, b, a
    return [*out, ir.Let(result, "select", choice)]


def _root_cubed(result: ir.Value, x: ir.Operand, inverse: bool) -> list[ir.Statement]:
    """In float32, products are more accurate than the general power. There too, -∞ counts as ∞."""
    if x.type is ir.F64:
        return [ir.Let(result, "inverse_root_cubed" if inverse else "root_cubed", (x,))]
    out: list[ir.Statement] = []
    size = append(out, "abs", x)
    base = append(out, "select", append(out, "isinf", x), size, x)
    root = append(out, "abs", append(out, "sqrt", base))
    if inverse:
        root = append(out, "div_moderate", ir.const(ir.F32, 1), root)
        size = append(out, "mul", root, root)
    return [*out, ir.Let(result, "mul", (size, root))]


def _has_exact_reciprocal(value: float) -> bool:
    fraction, exponent = math.frexp(value)
    return abs(fraction) == 0.5 and abs(exponent) < 120
