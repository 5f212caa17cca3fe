"""Cuts a block into segments, and tells which are the same code but for what they work on."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from wgfuse.compiler.ir import nodes as ir

Variable = ir.Value | ir.Local

PERIODS_TRIED = 4  # For each length of pattern.


class Segment:
    """Neighbouring statements. Two of one `shape` differ only in the lists that follow it."""

    def __init__(self, code: list[ir.Statement]) -> None:
        self.code = code
        self.constants: list[ir.Const] = []  # In the order of the text.
        self.checks: list[ir.Check] = []
        self.variables: list[Variable] = []  # Its locals, and the values that it is given.
        self.results = [each.result for each in code if isinstance(each, ir.Let | ir.Load)]
        self._numbers: dict[object, int] = {}
        self.shape = tuple(map(self._shape, ir.walk(code)))

    def _shape(self, statement: ir.Statement) -> Hashable:
        operands = tuple(map(self._operand, ir.operands(statement)))
        own: object = None
        match statement:
            case ir.Let(result, op, args):
                own = op, self._number(result), args[1] if op == "lane" else None
            case ir.Load(result, memory):
                own = self._operand(memory), self._number(result), result.type
            case ir.Store(memory):
                own = self._operand(memory)
            case ir.Check(_, site, others):
                self.checks.append(statement)
                own = (site, others) if others else site.exception
            case ir.For(index):
                own = self._number(index)
            case ir.Loop(_, brief):
                own = brief
            case ir.Block(_, label):
                own = self._number(label)
            case ir.Exit(label):
                own = self._numbers.get(label, label)
        return type(statement), own, operands, *map(len, ir.blocks(statement))

    def _number(self, thing: object) -> int:
        return self._numbers.setdefault(thing, len(self._numbers))

    def _operand(self, thing: ir.Operand | ir.Memory) -> Hashable:
        if isinstance(thing, ir.Buffer | ir.Shared):
            return thing
        if isinstance(thing, ir.Const):
            self.constants.append(thing)
            return thing.type.value
        if thing not in self._numbers:
            self.variables.append(thing)
        kind = getattr(thing, "size", 0), getattr(thing, "compensated", False)
        return self._number(thing), thing.type.value, kind


def periodic_runs(block: list[ir.Statement], repeats: int) -> Iterator[range]:
    """Stretches whose statements are like those a period before. A range's step is its period."""
    numbering: dict[Hashable, int] = {}
    shapes = (Segment([statement]).shape for statement in block)
    kinds = np.array([numbering.setdefault(shape, len(numbering)) for shape in shapes])
    for period in _likely_periods(kinds, len(block) // repeats):
        matches = np.concatenate([[False], kinds[period:] == kinds[:-period], [False]])
        edges = np.flatnonzero(np.diff(matches)).reshape(-1, 2)
        for start, end in edges[edges[:, 1] - edges[:, 0] >= (repeats - 1) * period].tolist():
            yield range(start, end + 1, period)


def _likely_periods(kinds: Sequence[int] | np.ndarray, longest: int) -> list[int]:
    """The commonest distances at which patterns of 1, 2, 4 and more statements come again."""
    periods: set[int] = set()
    patterns, length = np.asarray(kinds), 1
    while length <= longest:
        order = np.argsort(patterns, kind="stable")
        again = patterns[order[1:]] == patterns[order[:-1]]
        distances = Counter(np.diff(order)[again].tolist())
        periods.update(distance for distance, _ in distances.most_common(PERIODS_TRIED))
        pairs = patterns[:-length] * len(kinds) + patterns[length:]
        patterns, length = np.unique(pairs, return_inverse=True)[1], 2 * length
    return sorted(period for period in periods if period <= longest)
