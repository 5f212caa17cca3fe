"""Splits a loop at the pass that sets a latch: a flag that only ever takes one new value.

`min(...)` of a generator has one, as does `if best is None or ...`. Up to that pass the loop is a
search, and after it the flag is a constant.
"""

from __future__ import annotations

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.nodes import I32, ZERO, Const, Local, Operand, i32
from wgfuse.compiler.ir.ops import append, load
from wgfuse.compiler.passes.analysis.long_loops import outermost_loops
from wgfuse.compiler.passes.analysis.reductions import Web
from wgfuse.compiler.passes.teams.restructuring.passes import Code, SerialLoop


def split_at_latch(serial: SerialLoop) -> Code | None:
    if ir.escapes(serial.loop.body):
        return None
    for flag in (each for each in serial.variables if not each.type.floating):
        web = serial.tracer.trace(flag)
        if web and not web.update and web.observers(serial.statements):
            match list(web.given):
                case [Const() as value]:
                    return _split(serial, web, value)
    return None


def _split(serial: SerialLoop, web: Web, value: Const) -> Code:
    out, flag = Code(), web.root
    count = append(out, "max", serial.loop.count, ZERO)
    stores = [each for each in serial.statements if isinstance(each, ir.Store)]
    last = [each for each in stores if each.memory is flag][-1]
    inner = outermost_loops(serial.loop.body)
    skips = any(isinstance(each, ir.Exit) for each in serial.statements)
    if last in serial.loop.body and last.value == value and not skips:
        out.append(ir.If(append(out, "lt", ZERO, count), serial.one_pass(ZERO)))
        done: Operand = i32(1)
    elif any(web.statements.intersection(ir.walk(each.body)) for each in inner):
        done = _while_unset(out, serial, flag, value, count)
    else:
        done = _until_set(out, serial, flag, value, count)
    rest, index = serial.stretch(out, done, append(out, "sub", count, done))
    new: dict[object, object] = {flag: Local(flag.type)}
    body = serial.one_pass(index, new)
    members = {new[each] for each in web.members}

    def settled(statement: ir.Statement) -> Code:
        if isinstance(statement, ir.Load) and statement.memory in members:
            return [ir.Store(statement.memory, ZERO, value), statement]
        return [statement]

    rest.body += ir.rewrite(body, settled)
    return out


def _while_unset(
    out: Code, serial: SerialLoop, flag: Local, value: Const, count: Operand
) -> Operand:
    """A flag that an inner loop sets is seldom unset for long, so these passes stay serial."""
    out.append(ir.Store(done := Local(I32, None, "done"), ZERO, ZERO))
    loop, index = serial.stretch(out, ZERO, count)
    loop.rare, code = True, serial.one_pass(index)
    code.append(ir.Store(done, ZERO, append(code, "add", index, i32(1))))
    loop.body.append(ir.If(append(loop.body, "eq", load(loop.body, flag), value), [], code))
    return append(out, "max", load(out, done), ZERO)


def _until_set(out: Code, serial: SerialLoop, flag: Local, value: Const, count: Operand) -> Operand:
    """Returns the number of passes that it has made."""
    done, own, search = Local(I32, None, "done"), Local(flag.type), ir.Block([])
    first = load(out, flag)
    unset = append(out, "not", append(out, "eq", first, value))
    out.append(ir.Store(done, ZERO, append(out, "select", unset, count, ZERO)))
    out.append(ir.If(unset, [search]))
    loop, index = serial.stretch(search.body, ZERO, count)
    loop.body += [ir.Store(own, ZERO, first), *serial.one_pass(index, {flag: own})]
    leave: Code = [ir.Store(flag, ZERO, value)]
    leave += [ir.Store(done, ZERO, append(leave, "add", index, i32(1))), ir.Exit(search.label)]
    loop.body.append(ir.If(append(loop.body, "eq", load(loop.body, own), value), leave))
    return append(out, "max", load(out, done), ZERO)
