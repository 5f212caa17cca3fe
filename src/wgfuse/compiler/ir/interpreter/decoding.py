"""Works out once what all threads of a kernel would otherwise look up at each statement."""

from __future__ import annotations

from typing import Any

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.interpreter.operations import junk, meaning, value_of

# A statement, its function, and the keys of its result and of up to two operands. A key that it
# lacks is 0. Python unpacks a plain tuple several times as fast as a named one.
Instruction = tuple[ir.Statement, Any, int, int, int]


class DecodedKernel:
    """The key of a value or a block is its `id`, as to hash a constant would take too long."""

    def __init__(self, kernel: ir.Kernel, safe_indexing: bool) -> None:
        self.kernel = kernel
        self.safe_indexing = safe_indexing
        self.initial_values: dict[int, Any] = {}
        self.blocks = {
            id(block): list(map(self._decode, block))
            for body in (kernel.body, *(routine.body for routine in kernel.routines.values()))
            for block in ir.all_blocks(body)
        }

    def _decode(self, statement: ir.Statement) -> Instruction:
        for operand in ir.operands(statement):
            if isinstance(operand, ir.Const):
                self.initial_values[id(operand)] = value_of(operand)
        if isinstance(statement, ir.Let):
            return self._operation(statement)
        if isinstance(statement, ir.Access) and isinstance(local := statement.memory, ir.Local):
            return self._private_access(statement, local)
        return _instruction(statement)

    def _operation(self, let: ir.Let) -> Instruction:
        routine = let.op in self.kernel.routines and ir.on_float64(let)
        if routine or not let.args or let.op in ("shuffle", "swap", "uniform"):
            return _instruction(let, None, id(let.result))
        function = meaning(let.op, let.args[-1].type, let.result.type, len(let.args))
        keys = map(id, let.args) if len(let.args) <= 2 else ()
        return _instruction(let, function, id(let.result), *keys)

    def _private_access(self, access: ir.Access, local: ir.Local) -> Instruction:
        """A variable is kept among the values, and holds junk until its first store."""
        if local.size is not None or access.index != ir.ZERO:
            return _instruction(access)
        self.initial_values[id(local)] = junk(local.type)
        if isinstance(access, ir.Load):
            return _instruction(access, _same, id(access.result), id(local))
        return _instruction(access, _same, id(local), id(access.value))


def _instruction(
    statement: ir.Statement, function: Any = None, result: int = 0, first: int = 0, second: int = 0
) -> Instruction:
    return statement, function, result, first, second


def _same(value: Any) -> Any:
    return value
