"""Bounds on floats: each is NaN, or lies within its bounds.

They choose between two ways of computing the same thing, and rule out errors that Python would
raise. They never choose a program's path.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.bounds import ANY, Bounds, corners, hull
from wgfuse.compiler.passes.analysis import ranges

ROUNDS = 3  # Each carries what is known one step further round a loop.
_SLACK = 1e-5  # Relative. It covers rounding, in whatever order a driver does the arithmetic.
_LARGEST = {ir.F32: 3.4e38, ir.F64: 1.79e308}
_TINY = 1e-30  # Any smaller number may have become zero.


def _sum(a: Bounds, b: Bounds) -> Bounds:
    low, high = a[0] + b[0], a[1] + b[1]
    return -math.inf if math.isnan(low) else low, math.inf if math.isnan(high) else high


def _quotient(a: Bounds, b: Bounds) -> Bounds:
    return corners(operator.truediv)(a, b) if b[0] > _TINY or b[1] < -_TINY else ANY


def _logarithm(a: Bounds) -> Bounds:
    return (math.log(a[0]) - _SLACK, math.log(a[1]) + _SLACK) if is_positive(a) else ANY


def is_positive(a: Bounds) -> bool:
    """Whether it is finite, and too far above zero for any device to flush it."""
    return a[0] > _TINY and a[1] < math.inf


_RULES: dict[str, Callable[..., Bounds]] = {
    "add": _sum,
    "sub": lambda a, b: _sum(a, (-b[1], -b[0])),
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
    "sqrt": lambda a: (math.sqrt(max(a[0], 0.0)), math.sqrt(max(a[1], 0.0))),
    "exp": lambda a: (0.0, math.exp(a[1]) * 1.001 if a[1] < 700 else math.inf),
    "log": _logarithm,
    "to_f32": lambda a: a,
    "to_f64": lambda a: a,
}


# These give a number for any finite operands, apart from negative ones for the last two.
_TOTAL = {"add", "sub", "mul", "neg", "abs", "rounded", "to_f32", "to_f64", "sin", "cos"}
_TOTAL |= {"sqrt", "log"}


def float_bounds(kernel: ir.Kernel) -> Callable[[ir.Operand], Bounds]:
    found: dict[ir.Operand, Bounds] = {}
    nan_tests: dict[ir.Operand, ir.Operand] = {}
    stored: dict[ir.Memory, Bounds] = {}
    integers = _integer_intervals(kernel)

    def of(operand: ir.Operand) -> Bounds:
        if isinstance(operand, ir.Const) and not math.isnan(operand.value):
            return float(operand.value), float(operand.value)
        return found.get(operand) or integers.get(operand) or ranges.FULL.get(operand.type, ANY)

    for _ in range(ROUNDS):
        held, stored = stored, {}
        for statement in ir.walk(kernel.body):
            match statement:
                case ir.Let(result, "isnan", (tested,)):
                    nan_tests[result] = tested
                case ir.Let(result, "select", (test, yes, no)) if nan_tests.get(test) is yes:
                    found[result] = of(no)
                case ir.Let(result, "mul", (a, b)) if result.type.floating and a is b:
                    least, most = max(of(a)[0], -of(a)[1], 0.0), max(map(abs, of(a)))
                    found[result] = _loosened((least * least, most * most), result.type)
                case ir.Let(result, op, args) if result.type.floating and op in _RULES:
                    found[result] = _loosened(_RULES[op](*map(of, args)), result.type)
                case ir.Load(result, memory) if result.type.floating:
                    found[result] = held.get(memory, ANY)
                case ir.Store(ir.Local() as local, _, value) if value.type.floating:
                    stored[local] = hull(stored.get(local, of(value)), of(value))
    return of


def _integer_intervals(kernel: ir.Kernel) -> dict[ir.Operand, ranges.Interval | None]:
    """What the operations alone say, such as that a draw's leading bits are below 2**24."""
    found: dict[ir.Operand, ranges.Interval | None] = {}

    def of(operand: ir.Operand) -> ranges.Interval | None:
        if isinstance(operand, ir.Const) and operand.type in ranges.FULL:
            return int(operand.value), int(operand.value)
        return found.get(operand) or ranges.FULL.get(operand.type)

    for let in ir.walk(kernel.body):
        if isinstance(let, ir.Let) and let.result.type in ir.LIMITS:
            found[let.result] = ranges.interval(let.op, let.result.type, let.args, of)
    return found


def never_nan(kernel: ir.Kernel, bounds: Callable[[ir.Operand], Bounds]) -> set[ir.Operand]:
    """The values that are worked out from integers and constants, by steps that give no NaN."""
    found: set[ir.Operand] = set()

    def is_finite(operand: ir.Operand) -> bool:
        number = isinstance(operand, ir.Const) or not operand.type.floating or operand in found
        return number and all(map(math.isfinite, bounds(operand)))

    for let in ir.walk(kernel.body):
        if isinstance(let, ir.Let) and let.op in _TOTAL and all(map(is_finite, let.args)):
            least = bounds(let.args[0])[0]
            if let.op not in ("sqrt", "log") or least >= (_TINY if let.op == "log" else 0):
                found.add(let.result)
    return found


def _loosened(bounds: Bounds, type: ir.Type) -> Bounds:
    largest = _LARGEST[type]
    low, high = min(bounds[0], largest), max(bounds[1], -largest)
    return (
        -math.inf if low < -largest else low - _SLACK * abs(low),
        math.inf if high > largest else high + _SLACK * abs(high),
    )


def may_hold(op: str, *args: Bounds) -> bool:
    """Whether a test of floats with these bounds can be true."""
    match op, args:
        case "lt", (a, b):
            return a[0] < b[1]
        case "le", (a, b):
            return a[0] <= b[1] + _TINY
        case "eq", (a, b):
            return may_hold("le", a, b) and may_hold("le", b, a)
        case "isinf", (a,):
            return any(map(math.isinf, a))
    return True
