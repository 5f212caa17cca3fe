"""Estimates how large a number can get, from the IR that computes it.

Each variable of the IR is where some paths met, so its stores are all that it can hold. One that a
loop carries is taken to go on as it did in the first pass. That is right for counters and lengths,
but it proves nothing: whoever relies on an estimate must check it.
"""

from __future__ import annotations

import math
import operator
from collections import ChainMap
from collections.abc import Callable, Hashable, Mapping
from functools import reduce

from wgfuse.compiler.inputs import Word
from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.bounds import ANY, Bounds, corners, hull

Loops = tuple[ir.For | ir.Loop, ...]

MAX_STEPS = 20_000  # For one estimate. Counters that feed each other multiply the work.


def _product(x: float, y: float) -> float:
    return x * y if x and y else 0.0


def _quotient(a: Bounds, b: Bounds) -> Bounds:
    return corners(operator.truediv)(a, b) if b[0] > 0 or b[1] < 0 else ANY


def _whole(a: Bounds) -> Bounds:
    low, high = a
    return low if math.isinf(low) else math.floor(low), high if math.isinf(high) else math.ceil(
        high
    )


_RULES: dict[str, Callable[..., Bounds]] = {
    "add": lambda a, b: (a[0] + b[0], a[1] + b[1]),
    "sub": lambda a, b: (a[0] - b[1], a[1] - b[0]),
    "mul": corners(_product),
    "min": corners(min),
    "max": corners(max),
    "div": _quotient,
    "floordiv": lambda a, b: _whole(_quotient(a, b)),
    "mod": lambda _, b: (min(b[0], 0), max(b[1], 0)),
    "abs": lambda a: (0, max(-a[0], a[1])),
    "neg": lambda a: (-a[1], -a[0]),
    **dict.fromkeys(["to_i32", "to_i64", "to_f32", "to_f64"], _whole),
    **dict.fromkeys(["trunc", "floor", "ceil", "rint"], _whole),
}


class Estimates:
    def __init__(self, body: list[ir.Statement], words: Mapping[ir.Value, Word]) -> None:
        self._words = words
        self._sources: dict[ir.Operand, ir.Let | ir.Load | ir.For] = {}
        self._stores: dict[ir.Memory, list[tuple[ir.Operand, Loops]]] = {}
        self._read_within: dict[ir.Memory, set[ir.Statement]] = {}
        self._index(body, ())
        self._counting = False
        self._needed: set[Hashable] | None = None
        self._inputs = ANY
        self._steps = 0

    def _index(self, block: list[ir.Statement], loops: Loops) -> None:
        for statement in block:
            match statement:
                case ir.Let(result) | ir.Load(result) | ir.For(result):
                    self._sources[result] = statement
                case ir.Store(memory, _, value):
                    self._stores.setdefault(memory, []).append((value, loops))
            if isinstance(statement, ir.Load):
                self._read_within.setdefault(statement.memory, set()).update(loops)
            within = (*loops, statement) if isinstance(statement, ir.For | ir.Loop) else loops
            for inner in ir.blocks(statement):
                self._index(inner, within)

    def most(self, operand: ir.Operand, counting: bool) -> float:
        """An estimate of the largest value that `operand` takes.

        With `counting`, a variable that grows in a loop is bounded by the loop's count. Without, it
        has no bound.
        """
        self._counting, self._steps = counting, 0
        return self._bounds(operand, ChainMap())[1]

    def known_part(self, operand: ir.Operand) -> float:
        """What it would be at most if every input were zero, as for a length plus a window."""
        self._inputs = 0, 0
        most = self.most(operand, counting=False)
        self._inputs = ANY
        return most

    def arguments_that_bound(self, operand: ir.Operand) -> frozenset[Hashable] | None:
        """The arguments whose values would give `operand` a bound, if it has none without them."""
        if math.isfinite(self.most(operand, counting=True)):
            return None
        needed = self._needed = set()
        bounded = math.isfinite(self.most(operand, counting=True))
        self._needed = None
        return frozenset(needed) if bounded else None

    def _bounds(self, operand: ir.Operand, known: ChainMap[object, Bounds]) -> Bounds:
        if isinstance(operand, ir.Const):
            value = float(operand.value)
            # To clamp a size bounds nothing.
            if operand.type is ir.I64 and abs(value) >= ir.INT_MAX:
                return (math.copysign(math.inf, value),) * 2
            return (value, value) if math.isfinite(value) else ANY
        if operand.type is ir.BOOL:
            return 0, 1
        if operand not in known:
            self._steps += 1
            known[operand] = self._derive(operand, known) if self._steps < MAX_STEPS else ANY
        return known[operand]

    def _derive(self, value: ir.Value, known: ChainMap[object, Bounds]) -> Bounds:
        match self._sources.get(value):
            case ir.For(_, count):
                return 0, max(self._bounds(count, known)[1] - 1, 0)
            case ir.Let(_, "select", (test, yes, no)):
                source = self._sources.get(test)
                if isinstance(source, ir.Let) and source.op == "isnan":  # As in `min` of floats.
                    return self._bounds(no, known)
                return hull(self._bounds(yes, known), self._bounds(no, known))
            case ir.Let(_, op, args) if op in _RULES:
                return _RULES[op](*(self._bounds(arg, known) for arg in args))
            case ir.Load(_, ir.Local(size=None) as variable):
                if variable not in known:
                    known[variable] = self._variable(variable, known)
                return known[variable]
            case ir.Load(_, ir.Buffer()) if self._inputs != ANY:
                return self._inputs
        if value in self._words and value.type.signed and self._needed is not None:
            self._needed.add(self._words[value])
            return 1, 2
        return ANY

    def _variable(self, variable: ir.Local, known: ChainMap[object, Bounds]) -> Bounds:
        stores = self._stores.get(variable, [])
        depth = min((len(loops) for _, loops in stores), default=0)
        readers = self._read_within[variable]
        first, later, loop = [], [], None
        for value, loops in stores:
            if len(loops) > depth and loops[depth] in readers:
                later.append(value)
                loop = loops[depth]
            else:
                first.append(value)

        def after(values: list[ir.Operand], before: Bounds) -> Bounds:
            assumed = known.new_child({variable: before})
            return reduce(hull, (self._bounds(value, assumed) for value in values))

        entry = after(first, ANY) if first else ANY
        if loop is None or entry == ANY:
            return entry
        low, high = after(later, entry)
        passes = math.inf
        if self._counting and isinstance(loop, ir.For):
            passes = self._bounds(loop.count, known.new_child({variable: ANY}))[1]
        reach = (
            entry[0] - _product(passes, entry[0] - low) if low < entry[0] else entry[0],
            entry[1] + _product(passes, high - entry[1]) if high > entry[1] else entry[1],
        )
        low, high = hull(entry, after(later, reach))  # A `min` may stop it sooner.
        return max(low, reach[0]), min(high, reach[1])
