"""Runs one thread until it ends, faults or pauses."""

from __future__ import annotations

from collections.abc import Generator, Mapping
from typing import Any, NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.interpreter.decoding import DecodedKernel
from wgfuse.compiler.ir.interpreter.memory import PrivateArray, Race, SharedArray, Visit, WordArray
from wgfuse.compiler.ir.interpreter.operations import junk
from wgfuse.core.program import FaultSite

MAX_PASSES = 500_000  # Of all the loops of one thread. Any more, and it is taken never to end.


class UndefinedBehaviour(Exception):
    """A kernel did something that the IR gives no meaning to, so the compiler has a fault."""


class Exchange(NamedTuple):
    """A lane's part in a shuffle, a vote or a barrier. It waits to be sent the outcome."""

    statement: ir.Let | ir.Barrier
    offer: Any = None
    source: int = 0  # The lane of its subgroup whose offer it wants.


class LaneFault(NamedTuple):
    time: int
    lane: int
    site: FaultSite


# Why a block was left early. An `ir.Label` stands for an exit, and None for reaching the end.
Jump = ir.Label | ir.Break | ir.Pause | FaultSite | None
Running = Generator[Exchange, Any, Jump]


class Thread:
    """`builtins` has the value of each operation that takes no operands, such as "fuel"."""

    def __init__(
        self,
        decoded: DecodedKernel,
        number: int,
        memories: Mapping[ir.Memory, WordArray | SharedArray],
        builtins: Mapping[str, Any],
    ) -> None:
        self._kernel, self._blocks = decoded.kernel, decoded.blocks
        self._values = {**decoded.initial_values, id(self._kernel.thread): number}
        self._lane = number % self._kernel.lanes
        self._memories: dict[ir.Memory, Any] = dict(memories)
        self._builtins = builtins
        self._safe_indexing = decoded.safe_indexing
        self._passes = 0
        self._stray: ir.Store | None = None
        self._barriers = {True: 0, False: 0}  # Those for a workgroup's memory, and the others.
        self.clock = 0
        self.fault: LaneFault | None = None  # A lane of a workgroup runs on after it.
        self.race: ir.Access | None = None
        self.steps = 0
        self.stores: list[tuple[ir.Buffer, int, str]] = []  # All lanes must make the same ones.

    def run(self) -> Running:
        jump = yield from self._block(self._kernel.body)
        # A GPU's thread may run on after a bad index, and report its fault at the end of the loop.
        if self._stray and not isinstance(jump, FaultSite) and not self.fault:
            raise UndefinedBehaviour(f"A store was out of bounds: {self._stray!r:.300}")
        return jump

    def _block(self, block: list[ir.Statement]) -> Running:
        values, jump = self._values, None
        self.steps += len(block)
        for statement, function, result, first, second in self._blocks[id(block)]:
            if second:
                values[result] = function(values[first], values[second])
            elif first:
                values[result] = function(values[first])
            elif type(statement) is ir.Load:
                values[id(statement.result)] = self._load(statement)
            elif type(statement) is ir.Store:
                self._store(statement)
            elif type(statement) is ir.Let:
                args = [values[id(arg)] for arg in statement.args]
                found = function(*args) if function else (yield from self._special(statement, args))
                values[result] = found
            elif type(statement) is ir.Check:
                if values[id(statement.failed)]:
                    site = statement.sites[values[id(statement.which)] if statement.others else 0]
                    if not self._kernel.workgroup:
                        return site
                    self.fault = self.fault or LaneFault(self.clock, self._lane, site)
            elif type(statement) is ir.If:
                taken = statement.then if values[id(statement.condition)] else statement.otherwise
                if taken and (jump := (yield from self._block(taken))):
                    break
            elif jump := (yield from self._control(statement)):
                break
        return jump

    def _special(self, let: ir.Let, args: list[Any]) -> Generator[Exchange, Any, Any]:
        if not args:
            return self._builtins[let.op]
        if let.op in ("shuffle", "swap"):
            own = self._lane % self._kernel.subgroup
            return (yield Exchange(let, args[1], args[0] ^ (own if let.op == "swap" else 0)))
        if let.op == "uniform":
            return (yield Exchange(let, args[0]))
        routine = self._kernel.routines[let.op]
        self._values.update(zip(map(id, routine.parameters), args, strict=True))
        yield from self._block(routine.body)
        return self._values[id(routine.result)]

    def _control(self, statement: ir.Statement) -> Running:
        match statement:
            case ir.For() | ir.Loop():
                return (yield from self._loop(statement))
            case ir.Block(body, label):
                jump = yield from self._block(body)
                return None if jump is label else jump
            case ir.Exit(label):
                return label
            case ir.Break():
                return statement
            case ir.Pause() if self._kernel.pauses:  # On the CPU, a thread goes on at once.
                return statement
            case ir.Barrier(memories):
                for near in {isinstance(it, ir.Shared) and it.in_workgroup for it in memories}:
                    self._barriers[near] += 1
                yield Exchange(statement)
            case ir.Tick():
                self.clock += not self.fault
        return None

    def _loop(self, loop: ir.For | ir.Loop) -> Running:
        values, indices = self._values, range(MAX_PASSES + 1)
        if isinstance(loop, ir.For):
            indices = range(values[id(loop.start)], values[id(loop.count)])
        for index in indices:
            self._passes += 1
            if self.fault and self._passes > MAX_PASSES // 100:
                break
            if self._passes > MAX_PASSES:
                raise UndefinedBehaviour(f"A thread has not ended after {MAX_PASSES:,} passes.")
            if isinstance(loop, ir.For):
                values[id(loop.index)] = index
            if jump := (yield from self._block(loop.body)):
                return None if isinstance(jump, ir.Break) else jump
        return None

    def _visit(self, memory: ir.Memory) -> tuple[Visit, ...]:
        """The further argument of an access to an array that lanes share."""
        if not isinstance(memory, ir.Shared):
            return ()
        workgroup = self._lane // self._kernel.workgroup
        return (Visit(self._lane, workgroup, self._barriers[memory.in_workgroup]),)

    def _memory(self, memory: ir.Memory) -> Any:
        if memory not in self._memories and isinstance(memory, ir.Local):
            self._memories[memory] = PrivateArray(memory)
        return self._memories[memory]

    def _load(self, load: ir.Load) -> Any:
        memory, index = load.memory, self._values[id(load.index)]
        try:
            return self._memory(memory).load(load.result.type, index, *self._visit(memory))
        except Race:
            self.race = load
            return junk(load.result.type)
        except IndexError:
            if (self._safe_indexing and not load.in_range) or load.guarded:
                return junk(load.result.type)
            raise UndefinedBehaviour(f"A load was out of bounds: {load!r:.300}") from None

    def _store(self, store: ir.Store) -> None:
        index, value = self._values[id(store.index)], self._values[id(store.value)]
        if isinstance(store.memory, ir.Buffer):
            self.stores.append((store.memory, index, repr(value)))
        try:
            memory = store.memory
            self._memory(memory).store(store.value.type, index, value, *self._visit(memory))
        except Race:
            self.race = store
        except IndexError:
            if store.in_range or not self._safe_indexing:
                raise UndefinedBehaviour(f"A store was out of bounds: {store!r:.300}") from None
            self._stray = store
