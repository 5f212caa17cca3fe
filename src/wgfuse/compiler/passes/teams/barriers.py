"""Puts a barrier wherever one lane might otherwise race with another, and nowhere else."""

from __future__ import annotations

from collections.abc import Container, Mapping
from typing import NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.analysis.dependence import Footprint

FIRST_LANE = "first lane"

Code = list[ir.Statement]


class Touch(NamedTuple):
    """What is known of an access to memory that lanes share."""

    owner: object = None  # Two accesses with the same owner give each element to the same lane.
    footprint: Footprint | None = None
    flips: bool = False  # It stores to a double buffer's spare half, which no load can see yet.


class _SharedUse(NamedTuple):
    memory: ir.Memory
    stores: bool
    touch: Touch | None  # None for the cells of a reduction, and where nothing is known.

    def races_with(self, other: _SharedUse) -> bool:
        """`other` comes later."""
        if self.memory != other.memory or not (self.stores or other.stores):
            return False
        if isinstance(self.memory, ir.Shared) and self.memory.alternates:
            return self.stores and not other.stores
        if self.stores and other.stores and not (self.touch or other.touch):
            return False  # It is always the same lane that stores to a cell.
        owner, mine, flipped = self.touch or Touch()
        other_owner, theirs, flips = other.touch or Touch()
        if flips:
            return flipped
        if owner is not None and owner == other_owner:
            return False
        return not (mine and theirs) or mine.overlaps(theirs)


Pending = dict[_SharedUse, None]  # What lanes may have done since the last barrier, in order.


def add_barriers(
    body: Code, touches: Mapping[ir.Access, Touch], apart: Container[ir.Statement], across: bool
) -> None:
    """None goes inside what lanes run `apart`. With `across`, a row has several workgroups."""
    _Placer(touches, apart, across).block(body, {})


def _repeats(statement: ir.Statement) -> bool:
    once = isinstance(statement, ir.For) and statement.count == ir.i32(1)
    return isinstance(statement, ir.For | ir.Loop) and not once


def _is_near(memory: ir.Memory) -> bool:
    return isinstance(memory, ir.Shared) and memory.in_workgroup


def _may_race(memory: ir.Memory) -> bool:
    if isinstance(memory, ir.Buffer):
        return memory.writable and not (memory.limbs or memory.write_once or memory == ir.DONE)
    return isinstance(memory, ir.Shared)


class _Placer:
    def __init__(
        self, touches: Mapping[ir.Access, Touch], apart: Container[ir.Statement], across: bool
    ) -> None:
        self._touches, self._apart, self._across = touches, apart, across
        self._at_exits: dict[ir.Label, Pending] = {}

    def _uses(self, statement: ir.Statement) -> Pending:
        return {
            _SharedUse(each.memory, isinstance(each, ir.Store), self._touches.get(each)): None
            for each in ir.accesses([statement])
            if _may_race(each.memory)
        }

    def block(self, block: Code, pending: Pending) -> Pending:
        out: Code = []
        for statement in block:
            uses = self._uses(statement)
            whole = statement in self._apart or not ir.blocks(statement)
            # A loop should not wait at every pass for what came before it.
            rivals = uses if whole or _repeats(statement) else {}
            if racing := {it.memory for it in pending if any(map(it.races_with, rivals))}:
                out.append(barrier := self._barrier(racing, pending))
                pending = _after(barrier, pending)
            out.append(statement)
            pending = self._through(statement, pending, uses if whole else None)
        block[:] = out
        return pending

    def _barrier(self, racing: set[ir.Memory], pending: Pending) -> ir.Barrier:
        """One for a workgroup's own memory is much the cheapest, so it leaves the rest pending."""
        near = all(map(_is_near, racing))
        memories = dict.fromkeys(it.memory for it in pending if _is_near(it.memory) or not near)
        return ir.Barrier(tuple(memories), across=self._across and not near)

    def _through(self, statement: ir.Statement, pending: Pending, uses: Pending | None) -> Pending:
        match statement:
            case ir.Barrier():
                # A loop's second visit may find more pending than the barrier was made for.
                near = all(map(_is_near, statement.memories))
                more = (it.memory for it in pending if _is_near(it.memory) or not near)
                statement.memories = tuple(dict.fromkeys([*statement.memories, *more]))
                return _after(statement, pending)
            case ir.Exit(label):
                self._at_exits[label] = self._at_exits.get(label, {}) | pending
                return {}
            case _ if uses is not None:
                return pending | uses
            case ir.If(_, then, otherwise):
                return self.block(then, pending) | self.block(otherwise, pending)
            case ir.Block(body, label):
                return self.block(body, pending) | self._at_exits.pop(label, {})
        assert isinstance(statement, ir.For | ir.Loop)
        first = self.block(statement.body, pending)
        if not _repeats(statement):
            return first
        if first.keys() <= pending.keys():
            return pending
        return pending | self.block(statement.body, pending | first)


def _after(barrier: ir.Barrier, pending: Pending) -> Pending:
    return {use: None for use in pending if use.memory not in barrier.memories}
