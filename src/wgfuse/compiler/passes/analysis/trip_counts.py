"""Guesses how many passes each loop will make, from the magnitudes of the call's arguments."""

from __future__ import annotations

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.ops import fold
from wgfuse.compiler.passes.analysis.indices import Indices
from wgfuse.compiler.passes.analysis.long_loops import UNKNOWN_PASSES, LoopCosts

WHILE_PASSES, BRIEF_PASSES = 32, 2
LONGEST_BOUND = 2**24  # A larger bound comes from a type's range, and says nothing of the data.
MAX_DEPTH = 24


class TripCounts:
    def __init__(self, kernel: ir.Kernel, indices: Indices) -> None:
        self._kernel, self._indices, self._costs = kernel, indices, LoopCosts(kernel)
        self._guesses: dict[ir.Operand, ir.Const | None] = {}

    def most(self, loop: ir.For) -> int:
        """Unlike a guess, this is certain, and asks nothing of the arguments."""
        return self._costs.most(loop.count)

    def largest(self, operand: ir.Operand) -> int:
        """A certain bound on the size of an integer."""
        return max(map(abs, self._costs.interval(operand) or ir.LIMITS[operand.type]))

    def __getitem__(self, loop: ir.For | ir.Loop) -> int:
        if isinstance(loop, ir.Loop):
            return BRIEF_PASSES if loop.brief else WHILE_PASSES
        if loop.rare:
            return 0
        guess, most = self._guess(loop.count, MAX_DEPTH), self.most(loop)
        if guess and guess.value > 0:
            return min(int(guess.value), most)
        return most if most <= LONGEST_BOUND else UNKNOWN_PASSES

    def _guess(self, operand: ir.Operand, depth: int) -> ir.Const | None:
        if isinstance(operand, ir.Const):
            return operand
        if operand not in self._guesses and depth:
            self._guesses[operand] = self._derive(operand, depth - 1)
        return self._guesses.get(operand)

    def _derive(self, value: ir.Value, depth: int) -> ir.Const | None:
        if loop := self._indices.loops.get(value):
            return ir.i32(self[loop] // 2)
        match self._indices.definitions.get(value):
            case ir.Load(_, ir.Buffer() as buffer, ir.Const() as index) if value.type.signed:
                found = self._kernel.magnitude(buffer, index.value * value.type.words)
                return None if found is None else ir.const(value.type, found)
            case ir.Let(_, op, args):
                guesses = [self._guess(arg, depth) for arg in args]
                known = [each for each in guesses if each]
                if len(known) == len(args):
                    return fold(op, known)
                if op == "sub" and guesses[0]:  # A length, less a window that the row chooses.
                    return guesses[0]
                if op in ("min", "max", "select") and known and known[-1].type is value.type:
                    return known[-1] if known[-1].value > 1 else None
        return None
