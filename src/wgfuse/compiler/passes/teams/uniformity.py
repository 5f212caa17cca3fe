"""Shows a browser's compiler that all the lanes of a workgroup reach each barrier together.

WGSL demands proof of that, and its analysis trusts little: nothing that came from a thread's own
number, or from memory that can be written. So where such a number decides whether a barrier is
reached, it is first broadcast, which makes it uniform beyond doubt. That also holds after a fault,
when lanes run on with numbers that may really differ.
"""

from __future__ import annotations

import dataclasses

from wgfuse.compiler.ir import nodes as ir

# These become WGSL's own operators, which keep their operands' uniformity.
_PLAIN = {"add", "sub", "mul", "min", "max", "udiv", "umod", "lt", "le", "eq"}
_PLAIN |= {"and", "or", "not", "select", "to_i32"}
_TYPES = ir.BOOL, ir.I32


def prove_uniformity(kernel: ir.Kernel) -> None:
    """Exits must have been lowered."""
    if kernel.workgroup:
        _Prover(kernel).run()


class _Prover:
    def __init__(self, kernel: ir.Kernel) -> None:
        self._kernel = kernel
        self._definitions: dict[ir.Operand, ir.Let | ir.Load | ir.For] = {}
        self._stores: dict[ir.Memory, list[ir.Store]] = {}
        # For each statement, the branches and loops that decide whether it runs.
        self._deciders: dict[ir.Statement, tuple[ir.Statement, ...]] = {}
        self._forced: dict[ir.Statement, None] = {}  # Those that must be uniform, in order.
        self._survey(kernel.body, ())
        self._doubtful: set[object] = {kernel.thread}
        self._proved: set[object] = set()
        self._broadcast: set[ir.Statement] = set()

    def _survey(self, block: list[ir.Statement], deciders: tuple[ir.Statement, ...]) -> None:
        for statement in block:
            self._deciders[statement] = deciders
            match statement:
                case ir.Let(result) | ir.Load(result) | ir.For(result):
                    self._definitions[result] = statement
                case ir.Store(memory):
                    self._stores.setdefault(memory, []).append(statement)
            if ir.blocks(statement):
                loop = isinstance(statement, ir.For | ir.Loop)
                own = (statement, *(_breaking(ir.blocks(statement)[0]) if loop else ()))
                if ir.is_collective(statement):
                    self._forced |= dict.fromkeys(own)
                for inner in ir.blocks(statement):
                    self._survey(inner, deciders + own)

    def run(self) -> None:
        known = -1
        while known < len(self._doubtful):
            known = len(self._doubtful)
            self._doubtful.update(it for s in self._deciders if (it := self._spoils(s)))
        pending: list[object] = [it for each in self._forced for it in ir.operands(each)]
        while pending:
            if (thing := pending.pop()) not in self._proved:
                self._proved.add(thing)
                pending += self._prove(thing)
        ir.rewrite(self._kernel.body, self._with_broadcast)

    def _is_source(self, statement: ir.Statement) -> bool:
        """All lanes have the same, but only a broadcast can show it. It is not needed often."""
        if isinstance(statement, ir.Let):
            return statement.op in ("place", "fuel")
        return isinstance(statement, ir.Load) and statement.memory is self._kernel.saved

    def _spoils(self, statement: ir.Statement) -> object:
        """What a statement makes doubtful, if anything."""
        doubtful = self._doubtful
        given = not doubtful.isdisjoint(ir.operands(statement))
        apart = not doubtful.isdisjoint(self._deciders[statement])
        match statement:
            case ir.Let(result) | ir.Load(result) if self._is_source(statement):
                return (apart or result.type not in _TYPES) and result
            case ir.Let(result, op, args):
                plain = op in _PLAIN and all(arg.type in _TYPES for arg in args)
                return op != "uniform" and (given or apart or not plain) and result
            case ir.Load(result, ir.Buffer() as buffer):
                return (given or apart or buffer.writable) and result
            case ir.Load(result, memory):
                return (apart or memory in doubtful or bool(getattr(memory, "size", 0))) and result
            case ir.Store(memory):
                return (given or apart) and memory
            case ir.For(index) if statement not in self._forced and given:
                doubtful.add(index)
                return statement
            case ir.If() | ir.Loop() if statement not in self._forced:
                return (given or isinstance(statement, ir.Loop)) and statement
        return None

    def _prove(self, thing: object) -> list[object]:
        """What else must be shown to be uniform, for this to be."""
        if isinstance(thing, ir.Local):
            stores = self._stores.get(thing, [])
            deciders = (each for store in stores for each in self._deciders[store])
            return [it for each in (*stores, *deciders) for it in ir.operands(each)]
        if not isinstance(thing, ir.Value):
            return []
        definition = self._definitions[thing]
        if thing in self._doubtful or self._is_source(definition):
            self._broadcast.add(definition)
            return [it for each in self._deciders[definition] for it in ir.operands(each)]
        if isinstance(definition, ir.Let) and definition.op == "uniform":
            return []
        return [*ir.operands(definition), getattr(definition, "memory", None)]

    def _with_broadcast(self, statement: ir.Statement) -> list[ir.Statement]:
        if statement not in self._broadcast:
            return [statement]
        assert isinstance(statement, ir.Let | ir.Load)
        result, statement.result = statement.result, dataclasses.replace(statement.result, name="")
        return [statement, ir.Let(result, "uniform", (statement.result,))]


def _breaking(block: list[ir.Statement]) -> list[ir.Statement]:
    """The branches that may leave the loop around them."""
    branches = [each for each in block if isinstance(each, ir.If) and ir.breaks([each])]
    inner = (found for each in branches for side in ir.blocks(each) for found in _breaking(side))
    return [*branches, *inner]
