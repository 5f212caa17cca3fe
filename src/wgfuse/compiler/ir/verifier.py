"""Checks that a kernel keeps the IR's rules. The tests run it after every pass."""

from __future__ import annotations

import functools

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.ops import LANES, OPS, result_type


class InvalidKernel(Exception):
    """A pass, or the front end, has a fault."""


def verify(kernel: ir.Kernel) -> None:
    _Verifier(kernel).block(kernel.body, [], in_loop=False)


class _Verifier:
    def __init__(self, kernel: ir.Kernel) -> None:
        self._scratch = kernel.scratch
        self._defined = {kernel.thread}
        self._visible = {kernel.thread}

    def block(self, block: list[ir.Statement], labels: list[ir.Label], in_loop: bool) -> None:
        own: list[ir.Value] = []
        for statement in block:
            if problem := self._problem(statement, labels, in_loop):
                raise InvalidKernel(f"{problem}: {statement!r:.300}")
            if isinstance(statement, (ir.Let, ir.Load)):
                self._define(statement.result)
                own.append(statement.result)
            elif isinstance(statement, ir.If):
                self.block(statement.then, labels, in_loop)
                self.block(statement.otherwise, labels, in_loop)
            elif isinstance(statement, ir.For):
                self._define(statement.index)
                self.block(statement.body, labels, in_loop=True)
                self._visible.remove(statement.index)
            elif isinstance(statement, ir.Loop):
                self.block(statement.body, labels, in_loop=True)
            elif isinstance(statement, ir.Block):
                self.block(statement.body, [*labels, statement.label], in_loop)
        self._visible.difference_update(own)

    def _define(self, value: ir.Value) -> None:
        if value in self._defined:
            raise InvalidKernel(f"A value is defined twice: {value!r}")
        self._defined.add(value)
        self._visible.add(value)

    def _problem(self, statement: ir.Statement, labels: list[ir.Label], in_loop: bool) -> str:
        # The commonest statements are told apart with `isinstance`, which is quicker than `match`.
        types = []
        for operand in ir.operands(statement):
            if isinstance(operand, ir.Value) and operand not in self._visible:
                return "An operand is not defined here"
            types.append(operand.type)
        if isinstance(statement, ir.Let):
            if statement.op == "lane" and not isinstance(statement.args[1], ir.Const):
                return "A lane is not chosen by a constant"
            return _operation_problem(statement.op, statement.result.type, *types)
        if isinstance(statement, ir.Load):
            return self._access_problem(statement, statement.result.type)
        if isinstance(statement, ir.Store):
            return self._access_problem(statement, statement.value.type)
        match statement:
            case ir.Check() | ir.If() if types[0] is not ir.BOOL:
                return "A condition is not a bool"
            case ir.For(index) if {index.type, *types} != {ir.I32}:
                return "A loop does not count in i32"
            case ir.Exit(label) if label not in labels:
                return "An exit is outside its block"
            case ir.Break() if not in_loop:
                return "A break is outside any loop"
        return ""

    def _access_problem(self, access: ir.Access, type: ir.Type) -> str:
        if access.index.type is not ir.I32:
            return "An index is not an i32"
        memory = access.memory
        if isinstance(memory, ir.Local) and memory.type is not type and memory not in self._scratch:
            return "A local is accessed as another type"
        return ""


@functools.cache
def _operation_problem(name: str, result: ir.Type, *types: ir.Type) -> str:
    if name not in OPS:
        return "There is no such operation"
    op = OPS[name]
    if name == "lane":
        fits = types[0] in LANES
    else:
        rest = set(types[len(op.leading) :])
        fits = types[: len(op.leading)] == op.leading and len(rest) <= 1 and rest <= op.takes
    if not fits:
        return "An operation has operands of the wrong types"
    right = result_type(name, [ir.Value(type) for type in types])
    return "" if result is right else "A result has the wrong type"
