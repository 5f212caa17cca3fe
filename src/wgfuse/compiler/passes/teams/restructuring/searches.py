"""Rewrites a loop that may be left early, if no pass affects whether a later one leaves it.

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
    carried = flow_of(loop.body).reads
    fresh = [each for each in serial.variables if each not in carried]
    dependent = influenced(statements, {each for each in serial.lasting if each not in fresh})
    if any(isinstance(each, ir.Exit) for each in dependent):
        return None
    checks = {each for each in statements if isinstance(each, ir.Check) and each not in dependent}
    probed = needed_by(loop.body, lambda each: each in checks or isinstance(each, ir.Exit))
    if not serial.can_speculate(probed):
        return None

    out, stop = Code(), Local(I32, None, "stop")
    count = append(out, "max", loop.count, ZERO)
    out += [ir.Store(stop, ZERO, count), _rounds(serial, probed, fresh, count, stop)]
    found = append(out, "min", append(out, "max", load(out, stop), ZERO), count)
    before, index = serial.stretch(out, ZERO, found)
    before.body += serial.one_pass(index, only=set(statements) - checks - _leaving(loop.body))
    out.append(ir.If(append(out, "lt", found, count), serial.one_pass(found)))
    return out


def _rounds(
    serial: SerialLoop, probed: set[ir.Statement], fresh: list[Local], count: Operand, stop: Local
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
    own = {variable: Local(variable.type) for variable in fresh}
    probe.body.append(_probe(serial.one_pass(index, own, probed), index, stop))
    code.append(ir.If(append(code, "lt", load(code, stop), count), [ir.Exit(block.label)]))
    return block


def _probe(body: Code, index: Operand, stop: Local) -> ir.Block:
    """A pass that only notes its index where it would leave or fault."""
    block, inside = ir.Block(body), _labels(body)

    def note() -> Code:
        out: Code = []
        out.append(ir.Store(stop, ZERO, append(out, "min", load(out, stop), index)))
        return [*out, ir.Exit(block.label)]

    def change(statement: ir.Statement) -> Code:
        if isinstance(statement, ir.Check):
            return [ir.If(statement.failed, note())]
        leaves = isinstance(statement, ir.Exit) and statement.label not in inside
        return note() if leaves else [statement]

    ir.rewrite(body, change)
    return block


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
