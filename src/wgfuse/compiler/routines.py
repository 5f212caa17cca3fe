"""Compiles functions of floats by themselves: the elementary ones for float64, and PyTorch's."""

from __future__ import annotations

import functools

import numpy as np

from wgfuse.compiler.dtypes import FLOAT64
from wgfuse.compiler.frontend.evaluator import Evaluator
from wgfuse.compiler.frontend.numbers import scalars
from wgfuse.compiler.frontend.state.decisions import WIDE_INTEGERS
from wgfuse.compiler.frontend.values import Number
from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.ops import append
from wgfuse.compiler.library import LIBRARY
from wgfuse.compiler.library.libm.routines import ROUTINES
from wgfuse.compiler.passes.gpu.fences import fence_floats
from wgfuse.compiler.targets import Target
from wgfuse.core.precision import Precision
from wgfuse.core.tuning import Tuning

_GIVEN, _RESULTS = ir.Buffer("given"), ir.Buffer("results", writable=True)


def routines_for(kernel: ir.Kernel, target: Target) -> dict[str, ir.Routine]:
    lets = (each for each in ir.walk(kernel.body) if isinstance(each, ir.Let))
    used = {let.op for let in lets if ir.on_float64(let)}
    wanted = (op for op in sorted(used) if op in target.own_routines)
    return {op: _float64_routine(op, type(target)) for op in wanted}


@functools.cache
def _float64_routine(op: str, kind: type[Target]) -> ir.Routine:
    return routine_of(ROUTINES[op], ROUTINES[op].__code__.co_argcount, "float64", kind)


def routine_of(
    function: object, arity: int, precision: Precision, kind: type[Target]
) -> ir.Routine:
    """`function` takes so many of NumPy's floats, gives one or a pair, and cannot raise."""
    cx = Evaluator(LIBRARY, frozenset([WIDE_INTEGERS] * (precision == "float64")), precision)
    body, type = cx.block, cx.formats.type(FLOAT64)
    words = (cx.load(_GIVEN, type, ir.const(ir.I32, place)) for place in range(arity))
    value = cx.call(function, [Number(word, frozenset([np.float64])) for word in words], {})
    for place, number in enumerate(value if isinstance(value, tuple) else (value,)):
        assert isinstance(number, Number)
        cx.store(_RESULTS, scalars.operand(cx, number, FLOAT64), ir.const(ir.I32, place))
    kernel = ir.Kernel("", ir.Value(ir.I32), (_GIVEN, 0), body, cx.host.constants(), False)
    target = kind(Tuning(workgroups=(), float64=True, strict=False))
    kernel = target.optimise(target.simplify(kernel, tables=False))
    if type is ir.F32:
        fence_floats(kernel)
    return _without_buffers(kernel, arity, type)


def _without_buffers(kernel: ir.Kernel, arity: int, type: ir.Type) -> ir.Routine:
    """What the kernel loads becomes a parameter, and what it stores becomes the result."""
    parameters = tuple(ir.Value(type, letter) for letter in "xyz"[:arity])
    loaded: dict[ir.Operand, ir.Operand] = {}
    results: dict[int, ir.Local] = {}

    def change(statement: ir.Statement) -> list[ir.Statement]:
        assert not isinstance(statement, ir.Check), "A routine cannot raise."
        match statement:
            case ir.Load(value, ir.Buffer() as buffer, ir.Const() as place) if buffer == _GIVEN:
                loaded[value] = parameters[place.value]
                return []
            case ir.Store(ir.Buffer(), ir.Const() as place, value):
                result = results.setdefault(place.value, ir.Local(type, name="result"))
                return [ir.Store(result, ir.ZERO, value)]
        return [statement]

    body = ir.rewrite(kernel.body, change)
    ir.substitute(body, loaded)
    values = [ir.Value(type) for _ in results]
    body += [ir.Load(value, results[place]) for place, value in enumerate(values)]
    result = append(body, "vector", *values) if len(values) > 1 else values[0]
    if type is ir.F32:  # Or its last operation could be regrouped with the caller's next.
        result = append(body, "fence", result)
    assert isinstance(result, ir.Value)
    return ir.Routine(parameters, body, result)
