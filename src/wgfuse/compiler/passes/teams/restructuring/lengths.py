"""Drops the tests for a negative number from a count of the items that a loop has appended.

What is left of `out.append(x)`, or of `out[count] = x; count += 1`, is a scan of the count.
"""

from __future__ import annotations

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.nodes import ZERO, Operand
from wgfuse.compiler.ir.ops import append, load
from wgfuse.compiler.passes.analysis.appends import is_step
from wgfuse.compiler.passes.analysis.parallel_loops import recipe_for
from wgfuse.compiler.passes.teams.restructuring.passes import Code, SerialLoop, influenced

MAX_START = 2**24


def trust_lengths(serial: SerialLoop, kernel: ir.Kernel) -> Code | None:
    if all(map(ir.is_variable, serial.lasting)) or ir.escapes(serial.loop.body):
        return None
    naturals, needless = _naturals(kernel, serial), set[ir.Value]()
    counters = [each for each in serial.variables if each in naturals]
    for counter in counters:
        own = recipe_for(serial.loop.body, counter)
        uses = [it for it in influenced(serial.statements, {counter}) if isinstance(it, ir.Let)]
        capped = _is_capped(serial, [it for it in uses if it in own and it.result in naturals])
        tests = ("lt", "max") if capped else ("lt",)
        signs = (it for it in uses if it.op in tests and it.args[1] == ZERO)
        needless.update(it.result for it in signs if it.args[0] in naturals)
    if not needless:
        return None
    out, new = Code(), dict[object, object]()
    loop, index = serial.stretch(out, ZERO, serial.loop.count)
    loop.body += serial.one_pass(index, new)
    copies = {new[each] for each in needless}
    for let in ir.walk(loop.body):
        if isinstance(let, ir.Let) and let.result in copies:
            let.op, let.args = ("add", let.args) if let.op == "max" else ("lt", (ZERO, ZERO))
    for counter in counters:  # The code that follows may have relied on the bound.
        out.append(
            ir.Store(
                counter, ZERO, append(out, "max", load(out, counter), ir.const(counter.type, 0))
            )
        )
    return out


def _is_capped(serial: SerialLoop, lets: list[ir.Let]) -> bool:
    """One of NumPy's integers may wrap. As an index it then faults, but `max` would hide that."""
    unchecked = {let.result for let in lets if let.op == "add"}
    for statement in serial.statements:
        if isinstance(statement, ir.Check):
            match serial.analysis.indices.definitions.get(statement.failed):
                case ir.Let(_, "lt", (ir.Const(), ir.Value() as bounded)):
                    unchecked.discard(bounded)
    return not unchecked


def _naturals(kernel: ir.Kernel, serial: SerialLoop) -> set[object]:
    """The integers and variables that are never negative.

    It supposes that of every variable, and gives up those that might then be given anything else.
    """
    statements, indices = list(ir.walk(kernel.body)), serial.analysis.indices
    stores = [each for each in statements if isinstance(each, ir.Store)]
    variables = {it.memory for it in stores if ir.is_variable(it.memory) and it.value.type.signed}
    while True:
        found = set[object](variables)

        def holds(operand: Operand, found: set[object] = found) -> bool:
            return operand in found or is_step(operand, indices, MAX_START)

        for statement in statements:
            match statement:
                case ir.Load(result, memory) if memory in variables:
                    found.add(result)
                case ir.Let(result, "max", args) if any(map(holds, args)):
                    found.add(result)
                case ir.Let(result, "min" | "select", (*_, a, b)) if holds(a) and holds(b):
                    found.add(result)
                case ir.Let(result, "add", (a, b)) if a in found and is_step(b, indices):
                    found.add(result)
                case ir.Let(result, "add" | "sub"):  # Such as `count - 1`, just after it has risen.
                    terms, constant = indices.linear(result)
                    if list(terms.values()) == [1] and terms.keys() <= found and not constant:
                        found.add(result)
        doubtful = {each.memory for each in stores if not holds(each.value)}
        if variables.isdisjoint(doubtful):
            return found
        variables -= doubtful
