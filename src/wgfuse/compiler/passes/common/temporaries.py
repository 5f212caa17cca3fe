"""Removes long arrays whose elements can be computed where they are read.

In `((y - mu) ** 2).sum()`, each operation fills an array as long as the data, and each row would
need its own. An array goes if one pure loop fills it, if nothing that the loop reads has changed
by the time of the loads, and if computing costs no more than remembering.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.copying import copied
from wgfuse.compiler.ir.nodes import Operand, Statement
from wgfuse.compiler.ir.ops import COSTLY, append
from wgfuse.compiler.passes.analysis import ranges
from wgfuse.compiler.passes.analysis.dependence import reach
from wgfuse.compiler.passes.analysis.indices import AffineIndex, Indices
from wgfuse.compiler.passes.analysis.long_loops import LoopCosts

CACHED_ARRAY = 1024  # One up to this long is likely to be read from a cache.

# In simple operations.
CACHED_LOAD, MEMORY_LOAD = 4, 12
COSTLY_OPERATION = 16
MAX_GROWTH = 2_000  # Statements that the removal of one array may add.

Steps = dict[Operand, int]  # How far an index moves for one pass of each loop.


def remove_temporaries(kernel: ir.Kernel, short_array: int) -> bool:
    """Returns whether it removed any. Those of up to `short_array` elements are left alone.

    The arrays are taken in order, so that each is judged at its full cost.
    """
    stored = dict.fromkeys(s.memory for s in ir.walk(kernel.body) if isinstance(s, ir.Store))
    arrays = [it for it in stored if isinstance(it, ir.Local) and (it.size or 0) > short_array]
    if not arrays:
        return False
    survey, changed = _Uses(kernel), False
    for array in arrays:
        if (fill := survey.fill_of(array)) and survey.pays(fill):
            _remove(kernel, fill, survey)
            changed = True
    return changed


@dataclass(frozen=True)
class _Fill:
    """The loops that fill an array, outermost first."""

    loops: list[ir.For]
    strides: list[int]
    store: ir.Store
    recipe: list[Statement]  # What they run for one element.
    own: set[ir.Memory]  # The variables that only the recipe uses.


class _Position(NamedTuple):
    parent: Statement | None
    block: list[Statement]
    position: int


class _Uses:
    """Where everything in a kernel is."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self.loads: dict[ir.Memory, list[ir.Load]] = defaultdict(list)
        self.stores: dict[ir.Memory, list[ir.Store]] = defaultdict(list)
        self.costs = LoopCosts(kernel)
        self._spots: dict[Statement, _Position] = {}
        self._steps: dict[Operand, Steps | None] = {}
        self._definitions: dict[Operand, ir.Let] = {}
        self._place(None, kernel.body)
        self._note(kernel.body)

    def replace(self, old: Statement, new: list[Statement]) -> None:
        """Changes the kernel. To survey it all again would take time in the square of its size."""
        parent, block, position = self._spots[old]
        block[position : position + 1] = new
        for access in ir.accesses([old]):
            accesses: Any = self.loads if isinstance(access, ir.Load) else self.stores
            accesses[access.memory].remove(access)
        self._place(parent, block)
        self._note(new)
        self.costs.add(new)

    def rename(self, load: ir.Load, value: Operand) -> None:
        """Puts a value in the place of the result of a load that has gone."""
        block = self._spots[load].block
        ir.substitute(block, {load.result: value})
        for let in ir.walk(block) if value.type is ir.I32 else ():
            if isinstance(let, ir.Let) and let.result.type is ir.I32:
                self._steps[let.result] = self._steps_through(let)

    def _place(self, parent: Statement | None, block: list[Statement]) -> None:
        self._spots |= {each: _Position(parent, block, i) for i, each in enumerate(block)}

    def _note(self, code: list[Statement]) -> None:
        for statement in ir.walk(code):
            for block in ir.blocks(statement):
                self._place(statement, block)
            match statement:
                case ir.Load(result, memory, index):
                    self.loads[memory].append(statement)
                    self._steps[result] = None if self._steps_of(index) != {} else {}
                case ir.Store(memory):
                    self.stores[memory].append(statement)
                case ir.For(index):
                    self._steps[index] = {index: 1}
                case ir.Let(result) if result.type is ir.I32:
                    self._definitions[result] = statement
                    self._steps[result] = self._steps_through(statement)

    def _steps_of(self, operand: Operand) -> Steps | None:
        """None if it is not linear in the loops' counters."""
        return self._steps.get(operand, {})

    def _steps_through(self, let: ir.Let) -> Steps | None:
        match let.op, let.args, list(map(self._steps_of, let.args)):
            case "add" | "sub", _, [dict() as a, dict() as b]:
                sign = 1 if let.op == "add" else -1
                return {each: a.get(each, 0) + sign * b.get(each, 0) for each in a | b}
            case "mul", (_, ir.Const() as factor), [dict() as a, _]:
                return {each: step * factor.value for each, step in a.items()}
            case "select", _, [_, a, b] if a == b:  # A negative index counts from the end.
                return a
            case _, _, steps:
                return {} if all(each == {} for each in steps) else None

    def _path(self, statement: Statement) -> list[Statement]:
        """A statement, and those around it, innermost first."""
        path = [statement]
        while parent := self._spots[path[-1]].parent:
            path.append(parent)
        return path

    def _terms(self, index: Operand, factor: int = 1) -> list[tuple[Operand, int]]:
        """An index as an exact sum of multiples."""
        let = self._definitions.get(index)
        match let and (let.op, *let.args):
            case "add", ir.Value() as a, ir.Value() as b:
                return self._terms(a, factor) + self._terms(b, factor)
            case "mul", ir.Value() as a, ir.Const() as b:
                return self._terms(a, factor * b.value)
        return [(index, factor)]

    def _nest_of(self, store: ir.Store) -> tuple[list[ir.For], list[int]] | None:
        """The loops that take a store through an array in C order, and their strides."""
        terms = self._terms(store.index)
        around = self._path(store)[len(terms) : 0 : -1]
        loops = [loop for loop in around if isinstance(loop, ir.For)]
        strides = [dict(terms).get(loop.index, 0) for loop in loops]
        if len(loops) < len(terms) or min(strides) < 1 or strides[-1] != 1:
            return None
        inner = zip(loops[1:], strides[1:], strides, strict=False)
        apart = all(self.costs.most(loop.count) * own <= outer for loop, own, outer in inner)
        return (loops, strides) if apart else None

    def fill_of(self, array: ir.Memory) -> _Fill | None:
        """How an array is filled, if each load of it could do that for its own element."""
        stores = self.stores[array]
        if len(stores) != 1 or not (nest := self._nest_of(stores[0])):
            return None
        loops, strides = nest
        setup: list[Statement] = []
        for outer, inner in itertools.pairwise(loops):
            others = [each for each in outer.body if each is not inner]
            if not all(isinstance(each, ir.Let | ir.Load | ir.Check) for each in others):
                return None
            setup += others[: self._spots[inner].position]
        recipe = [*setup, *(each for each in loops[-1].body if each is not stores[0])]

        # A variable that one pass hands to the next is set before the loop, and so is not its own.
        inside, own = set(ir.walk(loops[-1].body)), ir.written(recipe)
        labels = {each.label for each in inside if isinstance(each, ir.Block)}
        if any(isinstance(each, ir.Exit) and each.label not in labels for each in inside):
            return None
        for memory in own:
            accesses: list[Statement] = [*self.loads[memory], *self.stores[memory]]
            if isinstance(memory, ir.Buffer) or memory.size or not inside.issuperset(accesses):
                return None

        _, block, start = self._spots[loops[0]]
        ends = [self._position_in(block, load) for load in self.loads[array]]
        if not ends or min(ends) <= start or self._is_read_unfilled(array, loops):
            return None
        sources = {each.memory for each in ir.walk(recipe) if isinstance(each, ir.Load)} - own
        changes = (self._position_in(block, s) for each in sources for s in self.stores[each])
        if any(start <= position <= max(ends) for position in changes):
            return None
        return _Fill(loops, strides, stores[0], recipe, own)

    def _is_read_unfilled(self, array: ir.Memory, loops: list[ir.For]) -> bool:
        """A copy of all its room reads elements for which the recipe would go out of bounds."""
        size = getattr(array, "size", 0)
        if math.prod(getattr(loop.count, "value", 0) for loop in loops) == size:
            return False
        around = (self._spots[load].parent for load in self.loads[array])
        return any(isinstance(it, ir.For) and it.count == ir.i32(size) for it in around)

    def _position_in(self, block: list[Statement], statement: Statement) -> int:
        """That of the statement which holds this one, or -1."""
        spots = (self._spots[each] for each in self._path(statement))
        return next((spot.position for spot in spots if spot.block is block), -1)

    def pays(self, fill: _Fill) -> bool:
        array = fill.store.memory
        assert isinstance(array, ir.Local) and array.size
        loads, block = self.loads[array], self._spots[fill.loops[0]].block
        if (len(loads) - 1) * len(list(ir.walk(fill.recipe))) > MAX_GROWTH:
            return False
        reads = sum(self._reads(load, block, array.size) for load in loads)
        saved = CACHED_LOAD if array.size <= CACHED_ARRAY else MEMORY_LOAD
        # A few stray loads, such as that of the first element, are not worth an array.
        return reads < 1.1 or self._work(fill.recipe) * (1 - 1 / reads) <= saved

    def _reads(self, load: ir.Load, block: list[Statement], size: int) -> float:
        """About how many times one load reads each element."""
        passes: dict[Operand, float] = {}
        for around in self._path(load):
            if isinstance(around, ir.Loop):
                return math.inf
            if isinstance(around, ir.For):
                passes[around.index] = self.costs.most(around.count)
            if self._spots[around].block is block:
                break
        steps, repeats, span = self._steps_of(load.index) or {}, 1.0, 1.0
        for index in sorted(passes, key=lambda index: abs(steps.get(index, 0))):
            step = abs(steps.get(index, 0))
            if step < span:  # This loop comes back to elements that the last ones have read.
                repeats *= passes[index]
            span += step * (passes[index] - 1)
        return min(repeats, math.prod(passes.values()) / size)

    def _work(self, block: list[Statement]) -> float:
        total = 0.0
        for statement in block:
            inner = sum(map(self._work, ir.blocks(statement)))
            match statement:
                case ir.For(_, count):
                    total += self.costs.most(count) * (1 + inner)
                case ir.Loop():
                    total = math.inf
                case ir.Let(_, op) if op in COSTLY or op == "philox":
                    total += COSTLY_OPERATION
                case _:
                    total += 1 + inner
        return total


def _divided(
    code: list[Statement], index: AffineIndex, stride: int, bounds: LoopCosts
) -> tuple[Operand, AffineIndex]:
    """The quotient and the remainder of an index that is not negative, if possible by its terms."""
    whole = {term: n // stride for term, n in index.terms.items() if n % stride == 0}
    rest = index.without(whole)
    spans = ((n, bounds.interval(term) or ranges.FULL[ir.I32]) for term, n in rest.terms.items())
    low, high = (rest.constant + each for each in reach(spans))
    if low // stride == high // stride:
        quotient = AffineIndex(whole, low // stride)
        return quotient.computed(code), rest.plus(AffineIndex({}, -quotient.constant * stride))
    total = index.computed(code)
    remainder = append(code, "umod", total, ir.i32(stride))
    left = (
        AffineIndex({remainder: 1})
        if isinstance(remainder, ir.Value)
        else AffineIndex({}, remainder.value)
    )
    return append(code, "udiv", total, ir.i32(stride)), left


def _remove(kernel: ir.Kernel, fill: _Fill, survey: _Uses) -> None:
    loads, stored = list(survey.loads[fill.store.memory]), fill.store.value
    # Every load must see the same number, so a driver may not fuse it with what one adds to it.
    products = {s.result for s in fill.recipe if isinstance(s, ir.Let) and s.op in ("mul", "div")}
    shared_product = len(loads) > 1 and stored in products and stored.type.floating
    indices = Indices(kernel) if len(fill.loops) > 1 else None
    values: dict[ir.Load, Operand] = {}
    for load in loads:
        code: list[Statement] = []
        new: dict[Any, Any] = {memory: dataclasses.replace(memory) for memory in fill.own}
        new[fill.loops[-1].index] = load.index
        if indices:
            rest = indices.linear(load.index)
            for loop, stride in zip(fill.loops[:-1], fill.strides, strict=False):
                new[loop.index], rest = _divided(code, rest, stride, survey.costs)
            new[fill.loops[-1].index] = rest.computed(code)
        code += ir.rewrite(
            copied(fill.recipe, new), lambda s: [] if isinstance(s, ir.Check) else [s]
        )
        value = new.get(stored, stored)
        values[load] = append(code, "rounded", value) if shared_product else value
        survey.replace(load, code)
    results = dict[Operand, Operand]((load.result, values[load]) for load in loads)
    for load, value in values.items():  # In `a[a[i]]`, a value may be another load's result.
        while value in results:
            value = results[value]
        survey.rename(load, value)

    # The loop stays for its checks, so that a fault comes when Python's would.
    checked = any(isinstance(each, ir.Check | ir.Loop) for each in ir.walk(fill.loops[0].body))
    survey.replace(fill.store if checked else fill.loops[0], [])
