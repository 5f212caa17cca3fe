"""Rewrites a loop that may be left early, if the test for that needs at most a running total.

A probe finds the first pass that would leave or fault, as the minimum of a parallel loop that has
no other effect. It goes in growing rounds, so that an early find costs little. The passes before
that one then run as a loop with no way out, and the pass itself runs just as it was written.
"""

from __future__ import annotations

import math

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.nodes import I32, ZERO, Local, Operand, Value, i32
from wgfuse.compiler.ir.ops import append, load
from wgfuse.compiler.passes.analysis.liveness import flow_of, needed_by
from wgfuse.compiler.passes.teams.restructuring.passes import Code, SerialLoop, influenced

FIRST_ROUND = 2048  # Passes, at most.
GROWTH_BITS = 3  # Each round ends eight times as far on as the one before.


def split_search(serial: SerialLoop) -> Code | None:
    loop, statements = serial.loop, serial.statements
    if not ir.escapes(loop.body):
        return None
    carried, leaving = flow_of(loop.body).reads, _leaving(loop.body)
    tests = needed_by(loop.body, lambda each: isinstance(each, ir.Exit))
    read = {each.memory for each in tests if isinstance(each, ir.Load)}
    scanned = [each for each in serial.variables if each in carried and each in read]
    own = [each for each in serial.variables if each not in carried or each in scanned]
    dependent = influenced(statements, {each for each in serial.lasting if each not in own})
    if not tests.isdisjoint(dependent) or not all(_is_scan(serial, it, leaving) for it in scanned):
        return None
    checks = {each for each in statements if isinstance(each, ir.Check) and each not in dependent}
    probed = tests | needed_by(loop.body, checks.__contains__)
    if not serial.can_speculate(probed):
        return None

    # Floats that are added in another order may make a test come out differently from the probe's.
    exact = not any(each.type.floating for each in scanned)
    out, stop = Code(), Local(I32, None, "stop")
    count, copies = append(out, "max", loop.count, ZERO), {it: Local(it.type) for it in own}
    out += [ir.Store(copies[each], ZERO, load(out, each)) for each in scanned]
    out += [ir.Store(stop, ZERO, count), _rounds(serial, probed, copies, count, stop)]
    found = append(out, "min", append(out, "max", load(out, stop), ZERO), count)
    before, index = serial.stretch(out, ZERO, found)
    staying = serial.one_pass(index, only=set(statements) - checks if exact else None)
    if not _drop_exits(staying) and not exact:
        return None
    before.body += staying
    if exact:
        out.append(ir.If(append(out, "lt", found, count), serial.one_pass(found)))
    return out if exact else out + _onwards(serial, found, count)


def _is_scan(serial: SerialLoop, variable: Local, leaving: set[ir.Statement]) -> bool:
    def is_root(statement: ir.Statement) -> bool:
        stores = isinstance(statement, ir.Store) and statement.memory is variable
        return (stores or isinstance(statement, ir.Exit)) and statement not in leaving

    web = serial.tracer.trace(variable)
    return bool(web and not web.observers(list(needed_by(serial.loop.body, is_root))))


def _onwards(serial: SerialLoop, first: Operand, count: Operand) -> Code:
    """The passes from one on, of which the first or the second nearly always leaves."""
    counter, code = Local(I32, None, "i"), Code()
    block, index = ir.Block([ir.Loop(code, brief=True)]), load(code, counter)
    code.append(ir.If(append(code, "le", count, index), [ir.Exit(block.label)]))
    code.append(ir.Store(counter, ZERO, append(code, "add", index, i32(1))))
    code += serial.one_pass(index)
    return [ir.Store(counter, ZERO, first), block]


def _rounds(
    serial: SerialLoop,
    probed: set[ir.Statement],
    copies: dict[Local, Local],
    count: Operand,
    stop: Local,
) -> ir.Block:
    growth = math.log2(max(serial.trips[serial.loop] / FIRST_ROUND, 1))
    last = math.ceil(growth / GROWTH_BITS)
    rounds = ir.For(Value(I32, hint="round"), i32(last + 1), [])
    block, code = ir.Block([rounds]), rounds.body
    shift = append(code, "mul", append(code, "sub", i32(last), rounds.index), i32(GROWTH_BITS))
    end = append(code, "shr", count, shift)
    start = append(code, "shr", end, i32(GROWTH_BITS))
    start = append(code, "select", append(code, "eq", rounds.index, ZERO), ZERO, start)
    probe, index = serial.stretch(code, start, append(code, "sub", end, start))
    probe.body += _probe(serial.one_pass(index, dict(copies), probed), index, stop)
    code.append(ir.If(append(code, "lt", load(code, stop), count), [ir.Exit(block.label)]))
    return block


def _probe(body: Code, index: Operand, stop: Local) -> Code:
    """A pass that only notes its index where it would leave or fault, and then runs on."""
    inside = _labels(body)

    def note() -> Code:
        out: Code = []
        out.append(ir.Store(stop, ZERO, append(out, "min", load(out, stop), index)))
        return out

    def change(statement: ir.Statement) -> Code:
        if isinstance(statement, ir.Check):
            return [ir.If(statement.failed, note())]
        leaves = isinstance(statement, ir.Exit) and statement.label not in inside
        return note() if leaves else [statement]

    return ir.rewrite(body, change)


def _drop_exits(body: Code) -> bool:
    """For a pass that is known to stay. Returns whether it now stays, whatever its tests give."""
    leaving = _leaving(body)
    exits = {each for each in leaving if isinstance(each, ir.Exit)}
    new: dict[ir.Statement, Code] = {each: [] for each in leaving}
    for branch in ir.walk(body):
        if isinstance(branch, ir.If) and branch not in leaving:
            for side, other in ir.blocks(branch), ir.blocks(branch)[::-1]:
                if side and leaving.issuperset(side) and not ir.diverts(other):
                    new[branch] = other
                    exits.difference_update(side)
    ir.splice(body, new)
    return not exits


def _labels(body: Code) -> set[ir.Label]:
    return {each.label for each in ir.walk(body) if isinstance(each, ir.Block)}


def _leaving(body: Code) -> set[ir.Statement]:
    """The statements after which a pass is sure to leave the loop."""
    inside, found = _labels(body), set[ir.Statement]()
    for block in ir.all_blocks(body):
        doomed = False
        for statement in reversed(block):
            if isinstance(statement, ir.Exit):
                doomed = statement.label not in inside
            doomed &= isinstance(statement, ir.Exit) or not ir.escapes([statement])
            if doomed:
                found.add(statement)
    return found
