"""Sends each load and store of a team to where its array now is."""

from __future__ import annotations

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.nodes import I32, ZERO, Local, Operand, Value, i32
from wgfuse.compiler.ir.ops import append, load
from wgfuse.compiler.passes.analysis.dependence import Dependences
from wgfuse.compiler.passes.teams.barriers import Touch
from wgfuse.compiler.passes.teams.folds import Code
from wgfuse.compiler.passes.teams.homes import Homes


class Router:
    """`touches` gathers what the placing of barriers needs to know."""

    def __init__(self, homes: Homes, dependences: Dependences, out: Code) -> None:
        self.touches: dict[ir.Access, Touch] = {}
        self._homes, self._dependences = homes, dependences
        self._dealt = {
            array: Local(array.type, elements, array.name)
            for array, elements in homes.dealt.items()
            if isinstance(array, Local)
        }
        # For each double buffer, where its present half starts.
        self._halves = {store.memory: Local(I32, None, "half") for store in homes.flips}
        out += [ir.Store(half, ZERO, ZERO) for half in self._halves.values()]

    def to_shared(
        self, out: Code, access: ir.Access, owner: object, index: Operand | None = None
    ) -> None:
        """`index` may be a cheaper form of its own. A thread's own array stays where it is."""
        array, flips = access.memory, access in self._homes.flips
        access.memory = self._homes.shared.get(array, array)
        if not isinstance(access.memory, Local):
            footprint = None if flips else self._dependences.footprint(access)
            self.touches[access] = Touch(owner, footprint, flips)
        access.index = index or access.index
        if half := self._halves.get(array):
            start = self._spare(out, array) if flips else load(out, half)
            access.index = append(out, "add", start, access.index)

    def to_registers(self, out: Code, access: ir.Access, own_pass: Operand) -> bool:
        """Returns whether its array is dealt out among the lanes."""
        if access.memory not in self._dealt:
            return False
        owned = self._homes.owners[access]
        start = append(out, "mul", own_pass, i32(owned.size))
        access.memory = self._dealt[access.memory]
        access.index = append(out, "add", start, owned.within.computed(out))
        return True

    def half_size(self, array: ir.Memory) -> int:
        return self._homes.shared[array].size // 2

    def keep(self, out: Code, array: ir.Memory, slot: Value, owner: object) -> None:
        """Copies to a double buffer's spare half an element that no pass stores."""
        shared, code = self._homes.shared[array], Code()
        old = append(code, "add", load(code, self._halves[array]), slot)
        new = append(code, "add", self._spare(code, array), slot)
        read = ir.Load(Value(shared.type), shared, old)
        write = ir.Store(shared, new, read.result)
        self.touches |= {read: Touch(owner), write: Touch(owner, flips=True)}
        inside = append(out, "lt", slot, i32(self.half_size(array)))
        out.append(ir.If(inside, [*code, read, write]))

    def flip(self, out: Code, array: ir.Memory) -> None:
        out.append(ir.Store(self._halves[array], ZERO, self._spare(out, array)))

    def _spare(self, out: Code, array: ir.Memory) -> Operand:
        return append(out, "sub", i32(self.half_size(array)), load(out, self._halves[array]))
