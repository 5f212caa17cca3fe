"""Bounds on floats: each is NaN, or lies within its bounds.

They only ever choose between two ways of computing the same thing, never a program's path.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.bounds import ANY, Bounds, corners, hull

ROUNDS = 3  # Each carries what is known one step further round a loop.
_SLACK = 1e-5  # Relative. It covers rounding, in whatever order a driver does the arithmetic.
_FLOAT32_MAX = 3.4e38


def _quotient(a: Bounds, b: Bounds) -> Bounds:
    return corners(operator.truediv)(a, b) if b[0] > 1e-30 or b[1] < -1e-30 else ANY


_RULES: dict[str, Callable[..., Bounds]] = {
    "add": corners(operator.add),
    "sub": corners(operator.sub),
    "mul": corners(operator.mul),
    "div": _quotient,
    # The evaluator uses these results only where neither operand is NaN.
    "min": corners(min),
    "max": corners(max),
    "neg": lambda a: (-a[1], -a[0]),
    "abs": lambda a: (0.0, max(-a[0], a[1])),
    "mod": lambda _, b: (min(b[0], 0.0), max(b[1], 0.0)),
    "rounded": lambda a: a,
    "shuffle": lambda _, a: a,
    "swap": lambda _, a: a,
    "select": lambda _, a, b: hull(a, b),
    "sin": lambda _: (-1.0, 1.0),
    "cos": lambda _: (-1.0, 1.0),
    "tanh": lambda _: (-1.0, 1.0),
    "atan2": lambda _, __: (-math.pi, math.pi),
    "to_f32": lambda _: (-(2.0**32), 2.0**32),
}


def float_bounds(kernel: ir.Kernel) -> Callable[[ir.Operand], Bounds]:
    found: dict[ir.Operand, Bounds] = {}
    nan_tests: dict[ir.Operand, ir.Operand] = {}
    stored: dict[ir.Memory, Bounds] = {}

    def of(operand: ir.Operand) -> Bounds:
        if isinstance(operand, ir.Const) and not math.isnan(operand.value):
            return float(operand.value), float(operand.value)
        return found.get(operand, ANY)

    for _ in range(ROUNDS):
        held, stored = stored, {}
        for statement in ir.walk(kernel.body):
            match statement:
                case ir.Let(result, "isnan", (tested,)):
                    nan_tests[result] = tested
                case ir.Let(result, "select", (test, yes, no)) if nan_tests.get(test) is yes:
                    found[result] = of(no)
                case ir.Let(result, op, args) if result.type is ir.F32 and op in _RULES:
                    found[result] = _loosened(_RULES[op](*map(of, args)))
                case ir.Load(result, memory) if result.type is ir.F32:
                    found[result] = held.get(memory, ANY)
                case ir.Store(ir.Local() as local, _, value) if value.type is ir.F32:
                    stored[local] = hull(stored.get(local, of(value)), of(value))
    return of


def _loosened(bounds: Bounds) -> Bounds:
    low, high = min(bounds[0], _FLOAT32_MAX), max(bounds[1], -_FLOAT32_MAX)
    return (
        -math.inf if low < -_FLOAT32_MAX else low - _SLACK * abs(low),
        math.inf if high > _FLOAT32_MAX else high + _SLACK * abs(high),
    )
