"""Checks that a kernel keeps the IR's rules. The tests run it after every pass."""

from __future__ import annotations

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
            match statement:
                case ir.Let(result) | ir.Load(result):
                    self._define(result)
                    own.append(result)
                case ir.For(index, _, body):
                    self._define(index)
                    self.block(body, labels, in_loop=True)
                    self._visible.remove(index)
                case ir.Loop(body):
                    self.block(body, labels, in_loop=True)
                case ir.Block(body, label):
                    self.block(body, [*labels, label], in_loop)
                case ir.If(_, then, otherwise):
                    self.block(then, labels, in_loop)
                    self.block(otherwise, labels, in_loop)
        self._visible.difference_update(own)

    def _define(self, value: ir.Value) -> None:
        if value in self._defined:
            raise InvalidKernel(f"A value is defined twice: {value!r}")
        self._defined.add(value)
        self._visible.add(value)

    def _problem(self, statement: ir.Statement, labels: list[ir.Label], in_loop: bool) -> str:
        for operand in ir.operands(statement):
            if isinstance(operand, ir.Value) and operand not in self._visible:
                return "An operand is not defined here"
        match statement:
            case ir.Let():
                return _operation_problem(statement)
            case ir.Load(value, memory, index) | ir.Store(memory, index, value):
                if index.type is not ir.I32:
                    return "An index is not an i32"
                typed = isinstance(memory, ir.Local) and memory not in self._scratch
                if typed and isinstance(memory, ir.Local) and memory.type is not value.type:
                    return "A local is accessed as another type"
            case ir.Check(condition) | ir.If(condition) if condition.type is not ir.BOOL:
                return "A condition is not a bool"
            case ir.For(index, count, _, start):
                if {index.type, count.type, start.type} != {ir.I32}:
                    return "A loop does not count in i32"
            case ir.Exit(label) if label not in labels:
                return "An exit is outside its block"
            case ir.Break() if not in_loop:
                return "A break is outside any loop"
        return ""


def _operation_problem(let: ir.Let) -> str:
    if let.op not in OPS:
        return "There is no such operation"
    op, types = OPS[let.op], [arg.type for arg in let.args]
    if let.op == "lane":
        fits = types[0] in LANES and isinstance(let.args[1], ir.Const)
    else:
        rest = set(types[len(op.leading) :])
        fits = tuple(types[: len(op.leading)]) == op.leading and len(rest) <= 1 and rest <= op.takes
    if not fits:
        return "An operation has operands of the wrong types"
    return "" if let.result.type is result_type(let.op, let.args) else "A result has the wrong type"
