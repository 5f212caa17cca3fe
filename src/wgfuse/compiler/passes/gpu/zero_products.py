"""Tries a loop first without its products by zero, such as those of a sparse constant matrix.

`x * 0` is not zero if `x` is infinite or NaN, and its sign follows `x`. So the quick copy of the
loop works on variables of its own, and notes whatever could make it differ from the original: a
factor that is not finite, a zero whose sign could show, or a fault. The original then runs after
all, and no result changes.
"""

from __future__ import annotations

import dataclasses
from collections import Counter
from typing import Any

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.copying import copied
from wgfuse.compiler.ir.ops import COSTLY, append, load
from wgfuse.compiler.passes.analysis.long_loops import weight

MIN_SAVED = 32  # Statements in a pass.
MIN_SHARE_SAVED = 1 / 3
MAX_STATEMENTS = 4_000  # The driver has to compile both loops.
# Of the loop's floats, the share that later code may read. If that is most of them, it reads a
# whole matrix, whose zeros would bring on the second run every time.
MAX_SHARE_READ = 1 / 3

_DIVISIONS = {"div", "div_moderate", "div_fast"}
# The sign of a zero operand shows at most in that of a zero result. Divisors are watched.
_BLIND = {"add", "sub", "mul", "neg", "abs", "min", "max", "select", "lt", "le", "eq", "rounded"}
_BLIND |= {"isnan", "isinf", "isfinite", "floor", "ceil", "trunc", "rint", "sqrt", "log2", "log10"}
_BLIND |= {"to_f32", "to_f64", "to_i32", "to_i64"} | _DIVISIONS | COSTLY - {"pow", "atan2"}

Code = list[ir.Statement]


def skip_zero_products(kernel: ir.Kernel) -> bool:
    """Returns whether any loop now has a quick copy."""
    lets = (each for each in ir.walk(kernel.body) if isinstance(each, ir.Let))
    products = {x.result: x.args[0] for x in lets if x.op == "mul" and _is_zero(x.args[1])}
    if len(products) < MIN_SAVED // 4 or kernel.lanes > 1:
        return False
    loads = Counter(each.memory for each in ir.walk(kernel.body) if isinstance(each, ir.Load))
    new: dict[ir.Statement, Code] = {}
    for loop in ir.walk(kernel.body):
        if isinstance(loop, ir.For) and all(map(_may_repeat, ir.walk(loop.body))):
            inside = Counter(x.memory for x in ir.walk(loop.body) if isinstance(x, ir.Load))
            if code := _with_quick_copy(kernel, loop, products, set(loads - inside)):
                new[loop] = code
    ir.splice(kernel.body, new)
    return bool(new)


def _is_zero(operand: ir.Operand) -> bool:
    return isinstance(operand, ir.Const) and operand.type.floating and operand.value == 0


def _may_repeat(statement: ir.Statement) -> bool:
    match statement:
        case ir.Let(_, op, args):
            return op in _BLIND or not any(arg.type.floating for arg in args)
        case ir.Load(_, ir.Buffer()) | ir.Check() | ir.If():
            return True
        case ir.Load(_, ir.Local(size=None)) | ir.Store(ir.Local(size=None)):
            return True
    return False


def _with_quick_copy(
    kernel: ir.Kernel,
    loop: ir.For,
    products: dict[ir.Value, ir.Operand],
    read_elsewhere: set[ir.Memory],
) -> Code | None:
    stored = (each.memory for each in ir.walk(loop.body) if isinstance(each, ir.Store))
    own = {x: dataclasses.replace(x) for x in stored if isinstance(x, ir.Local)}
    floats = [variable for variable in own if variable.type.floating]
    shown = [variable for variable in floats if variable in read_elsewhere]
    if len(shown) > MAX_SHARE_READ * len(floats):
        return None
    new: dict[Any, Any] = dict(own)
    (quick,) = copied([loop], new)
    assert isinstance(quick, ir.For)
    doubt = ir.Local(ir.BOOL, None, "doubt")
    factors = _drop_zeros(quick.body, products)
    carried, implied = _watched_at_the_end(quick.body)
    _watch(quick.body, [factor for factor in factors if factor not in implied], doubt)
    before, after = (sum(weight(kernel, x) for x in ir.walk(it.body)) for it in (loop, quick))
    if before - after < max(MIN_SAVED, MIN_SHARE_SAVED * before) or before > MAX_STATEMENTS:
        return None

    code: Code = [ir.Store(doubt, ir.ZERO, ir.FALSE)]
    for variable, copy in own.items():
        code.append(ir.Store(copy, ir.ZERO, load(code, variable)))
    code.append(quick)
    for copy in carried:
        _note(code, doubt, append(code, "not", append(code, "isfinite", load(code, copy))))
    for variable in shown:
        zero = ir.const(variable.type, 0)
        _note(code, doubt, append(code, "eq", load(code, own[variable]), zero))
    accept: Code = []
    for variable, copy in own.items():
        accept.append(ir.Store(variable, ir.ZERO, load(accept, copy)))
    code.append(ir.If(load(code, doubt), [loop], accept))
    return code


def _note(out: Code, doubt: ir.Local, reason: ir.Operand) -> None:
    out.append(ir.Store(doubt, ir.ZERO, append(out, "or", load(out, doubt), reason)))


def _drop_zeros(body: Code, products: dict[ir.Value, ir.Operand]) -> list[ir.Operand]:
    """Returns the factors that it took to be finite. Some products are from before the loop."""
    same: dict[ir.Operand, ir.Operand] = {}
    factors: dict[ir.Operand, None] = {}
    for let in ir.walk(body):
        if not isinstance(let, ir.Let) or not let.result.type.floating:
            continue
        zero = ir.const(let.result.type, 0)
        if let.op in ("add", "sub", "mul"):
            for arg in let.args:
                if isinstance(arg, ir.Value) and arg in products:
                    same[arg], factors[products[arg]] = zero, None
        match let.op, [same.get(arg, arg) for arg in let.args]:
            case "mul", [a, b] if _is_zero(a) or _is_zero(b):
                same[let.result], factors[b if _is_zero(a) else a] = zero, None
            case "add" | "sub", [a, b] if _is_zero(b):
                same[let.result] = a
            case "add", [a, b] if _is_zero(a):
                same[let.result] = b
    ir.rewrite(body, lambda x: [] if isinstance(x, ir.Let) and x.result in same else [x])
    ir.substitute(body, same)
    return list(factors)


def _watched_at_the_end(body: Code) -> tuple[list[ir.Local], set[ir.Operand]]:
    """Variables, and the values that were finite in every pass if those end up finite.

    A sum or a product is finite only if its operands are, so NaN and infinity last once they have
    got into a variable that feeds itself.
    """
    stores = Counter(each.memory for each in ir.walk(body) if isinstance(each, ir.Store))
    first: dict[ir.Memory, ir.Value] = {}
    last: dict[ir.Local, ir.Operand] = {}
    for each in body:
        match each:
            case ir.Load(result, memory) if memory not in last:
                first[memory] = result
            case ir.Store(ir.Local() as variable, _, value) if value.type.floating:
                last |= {variable: value} if stores[variable] == 1 else {}
    carried = [variable for variable in last if variable in first]
    while True:
        implied = {last[variable] for variable in carried}
        for each in reversed(body):
            if isinstance(each, ir.Let) and each.result in implied:
                implied.update(each.args if each.op in ("add", "sub", "mul", "neg") else ())
        lasting = [variable for variable in carried if first[variable] in implied]
        if lasting == carried:
            return carried, implied
        carried = lasting


def _watch(body: Code, factors: list[ir.Operand], doubt: ir.Local) -> None:
    def tested(factor: ir.Operand) -> Code:
        out: Code = []
        _note(out, doubt, append(out, "not", append(out, "isfinite", factor)))
        return out

    def change(statement: ir.Statement) -> Code:
        out: Code = [statement]
        match statement:
            case ir.Check(failed):
                _note(out := [], doubt, failed)
            case ir.Let(result, op, (_, divisor)) if op in _DIVISIONS:
                _note(out, doubt, append(out, "eq", divisor, ir.const(result.type, 0)))
        if isinstance(statement, ir.Let | ir.Load) and statement.result in left:
            del left[statement.result]
            out += tested(statement.result)
        return out

    left = dict.fromkeys(factors)
    ir.rewrite(body, change)
    body += [each for factor in left for each in tested(factor)]
