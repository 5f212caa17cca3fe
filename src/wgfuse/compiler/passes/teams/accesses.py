"""Sends each load and store of a team to where its array now is."""

from __future__ import annotations

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.nodes import ZERO, Local, Operand, Value, i32
from wgfuse.compiler.ir.ops import append, load
from wgfuse.compiler.passes.analysis.indices import AffineIndex
from wgfuse.compiler.passes.analysis.parallel_loops import ParallelLoops
from wgfuse.compiler.passes.teams.barriers import Touch
from wgfuse.compiler.passes.teams.folds import Code
from wgfuse.compiler.passes.teams.homes import Homes


class Router:
    """`touches` gathers what the placing of barriers needs to know."""

    def __init__(self, homes: Homes, analysis: ParallelLoops, out: Code) -> None:
        self.touches: dict[ir.Access, Touch] = {}
        self._homes, self._indices, self._dependences = (
            homes,
            analysis.indices,
            analysis.dependences,
        )
        self._dealt = {
            array: Local(array.type, elements, array.name)
            for array, elements in homes.dealt.items()
            if isinstance(array, Local)
        }
        self.registers = set(self._dealt.values())
        # For each double buffer, whether its second half is the present one.
        self._flipped = {store.memory: Local(ir.BOOL, None, "flipped") for store in homes.flips}
        out += [ir.Store(flag, ZERO, ir.FALSE) for flag in self._flipped.values()]

    def to_shared(
        self, out: Code, access: ir.Access, owner: object, index: Operand | None = None
    ) -> None:
        """`index` may be a cheaper form of its own. A thread's own array stays where it is."""
        array, flips = access.memory, access in self._homes.flips
        access.memory = self._homes.shared.get(array, array)
        if not isinstance(access.memory, Local):
            footprint = None if flips else self._dependences.footprint(access)
            if array in self._homes.overlaid:  # What is known of one says nothing of another.
                owner, footprint = owner and (array, owner), None
            self.touches[access] = Touch(owner, footprint, flips)
        if padding := self._homes.paddings.get(array):
            gaps = append(out, "mul", self._row(out, access, padding.pitch), i32(padding.gap))
            index = append(out, "add", access.index, gaps)
        access.index = index or access.index
        if array in self._flipped:
            access.index = append(out, "add", self._start(out, array, spare=flips), access.index)

    def _row(self, out: Code, access: ir.Access, pitch: int) -> Operand:
        """If it can, it takes the index apart, which is cheaper than to divide it."""
        if self._dependences.footprint(access):
            index = self._indices.linear(access.index)
            whole = {term: n // pitch for term, n in index.terms.items() if n % pitch == 0}
            low, high = self._dependences.span(access, index.without(whole))
            if low // pitch == high // pitch:
                return AffineIndex(whole, low // pitch).computed(out)
        return append(out, "udiv", append(out, "max", access.index, ZERO), i32(pitch))

    def to_registers(self, out: Code, access: ir.Access, own_pass: Operand) -> bool:
        """Returns whether its array is dealt out among the lanes."""
        if access.memory not in self._dealt:
            return False
        owned = self._homes.owners[access]
        start = append(out, "mul", own_pass, i32(owned.size))
        access.memory = self._dealt[access.memory]
        access.index = append(out, "add", start, owned.within.computed(out))
        return True

    def is_shared(self, array: ir.Memory) -> bool:
        return array in self._homes.shared

    def half_size(self, array: ir.Memory) -> int:
        return self._homes.shared[array].size // 2 - 2 * self._homes.margins[array]

    def keep(self, out: Code, array: ir.Memory, slot: Value, owner: object) -> None:
        """Copies to a double buffer's spare half an element that no pass stores."""
        code: Code = []
        self.replace(code, array, slot, owner, self.present(code, array, slot, owner))
        out.append(ir.If(append(out, "lt", slot, i32(self.half_size(array))), code))

    def present(self, out: Code, array: ir.Memory, slot: Value, owner: object) -> Value:
        """Loads a lane's own element of a double buffer."""
        shared, start = self._homes.shared[array], self._start(out, array, spare=False)
        out.append(read := ir.Load(Value(shared.type), shared, append(out, "add", start, slot)))
        self.touches[read] = Touch(owner)
        return read.result

    def replace(
        self, out: Code, array: ir.Memory, slot: Value, owner: object, value: Operand
    ) -> None:
        """Stores a lane's own element in a double buffer's spare half."""
        place = append(out, "add", self._start(out, array, spare=True), slot)
        out.append(write := ir.Store(self._homes.shared[array], place, value))
        self.touches[write] = Touch(owner, flips=True)

    def flip(self, out: Code, array: ir.Memory) -> None:
        flag = self._flipped[array]
        out.append(ir.Store(flag, ZERO, append(out, "not", load(out, flag))))

    def _start(self, out: Code, array: ir.Memory, spare: bool) -> Operand:
        first = self._homes.margins[array]
        second = first + self._homes.shared[array].size // 2
        starts = (first, second) if spare else (second, first)
        return append(out, "select", load(out, self._flipped[array]), *map(i32, starts))
