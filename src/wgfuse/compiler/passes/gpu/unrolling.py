"""Chooses the loops to write out for a GPU: those by which arrays become registers.

A driver's compile time grows faster than its input, and fastest with accesses to memory. So a loop
stays a loop if its arrays would stay in memory anyway.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.ops import COSTLY
from wgfuse.compiler.passes.analysis.long_loops import LoopCosts, weight
from wgfuse.core.tuning import Tuning

# Elements: about as many as a thread has registers, and a border at each end. Even spills beat
# scratch.
MAX_ARRAY = 256 + 2
COLD_ARRAY = 32  # A longer one is worth registers only if a long loop uses it.
# Operations. A kernel that runs no more has no long loop, and spends its time on its cold arrays.
BRIEF_KERNEL = 6_000
SHORT_LOOP = 16  # Passes. A loop this short is unrolled even if it indexes only inputs.
HUGE_LOOP = 100_000  # Operations. However few its passes, such a loop stays one.
SHORT_IN_WORKGROUP = 300  # Statements, once it is written out.
LOOP_BUDGET = 8_000  # Statements that one loop may grow to.
KERNEL_BUDGET = 16_000  # Statements that unrolling may add in all.
ON_HARDWARE = 3  # So many times both of those. A GPU's driver compiles faster than a software one.
# The statements that a call counts for, as drivers write every call out.
SIZES = {**dict.fromkeys(COSTLY, 20), "philox": 300, "draw": 150}
PICKING_DRAW = 75  # Of an integer, which is little more than its words, if products have 64 bits.
FUNCTION64_IN_SOFTWARE = 400  # Lavapipe takes a tenth of a second for each, and more if many.
EMULATED = 4  # So many times its size, as unrolling saves nothing beside an emulated operation.
# Accesses to arrays in memory that one loop may grow to. On a software driver, it is for all.
MEMORY_BUDGET = 64
# Loads of inputs that unrolling may make. A driver's compile time grows with their square, and a
# network with more weights waits for memory, so only its smallest loops are worth unrolling.
LOAD_BUDGET = 700
LOAD_BUDGET_IF_OVER = 200
DRIVER_UNROLLS = 32  # Passes. Mesa writes out a loop of up to so many itself.
DRIVER_BUDGET = 64  # Words of memory that it may access in such loops.

# The loops whose unrolling would make a number constant. None if no loops would.
Needs = frozenset[ir.For] | None


def loops_to_unroll(kernel: ir.Kernel, tuning: Tuning) -> set[ir.For]:
    return _choose(kernel, tuning)[0]


def arrays_left_in_memory(kernel: ir.Kernel, tuning: Tuning) -> set[ir.Memory]:
    """Once those loops are unrolled."""
    arrays = {each for each in ir.written(kernel.body) if isinstance(each, ir.Local) and each.size}
    return set[ir.Memory](arrays) - _choose(kernel, tuning)[1]


def _choose(kernel: ir.Kernel, tuning: Tuning) -> tuple[set[ir.For], set[ir.Memory]]:
    """Starts from every loop that could be, and drops those that do not pay until all do."""
    # A software driver is slow to compile long code, and gains less by it. So it keeps triangles
    # of loops, and a loop that could be unrolled does not count as a long one there.
    survey = _IndexDependencies(kernel, tuning.hardware)
    chosen = {x for x in survey.passes if tuning.hardware or isinstance(x.count, ir.Const)}
    brief = tuning.hardware and survey.operations(kernel.body) <= BRIEF_KERNEL
    cold = MAX_ARRAY if brief else COLD_ARRAY
    while True:
        in_registers = survey.arrays_in_registers(chosen, cold, spread=tuning.hardware)
        wanted = {loop: survey.passes[loop] for loop in survey.useful_loops(chosen, in_registers)}
        fewer = _affordable(kernel, wanted, in_registers, tuning)
        if fewer == chosen:
            return chosen, in_registers
        chosen = fewer


def keep_loops_rolled(kernel: ir.Kernel) -> None:
    """Hides the counts of short loops that access memory from a software driver, past a budget.

    Mesa writes out any short loop, and its time then grows with the square of the accesses.
    """
    loops = [
        (loop.count.value * words, loop)
        for loop in ir.walk(kernel.body)
        if isinstance(loop, ir.For) and isinstance(loop.count, ir.Const) and loop.start == ir.ZERO
        if loop.count.value <= DRIVER_UNROLLS and (words := _words_accessed(loop.body))
    ]
    hidden: dict[ir.Statement, list[ir.Statement]] = {}
    total = 0
    for words, loop in sorted(loops, key=lambda each: each[0]):
        if (total := total + words) > DRIVER_BUDGET:
            code = hidden[loop] = []
            code += [ir.Let(count := ir.Value(ir.I32), "rounded", (loop.count,)), loop]
            loop.count = count
    ir.splice(kernel.body, hidden)


def _words_accessed(block: list[ir.Statement]) -> int:
    """In buffers and arrays, once short loops are written out. Wide accesses have been split."""
    total = 0
    for statement in block:
        inner = sum(map(_words_accessed, ir.blocks(statement)))
        match statement:
            case ir.For(_, ir.Const() as count) if count.value <= DRIVER_UNROLLS:
                inner *= count.value
            case ir.Load(_, memory) | ir.Store(memory):
                inner = isinstance(memory, ir.Buffer) or memory.size is not None
        total += inner
    return total


def _union(*needs: Needs) -> Needs:
    return None if None in needs else frozenset().union(*filter(None, needs))


class _IndexDependencies:
    """What each index depends on."""

    def __init__(self, kernel: ir.Kernel, hardware: bool) -> None:
        self._kernel = kernel
        self._long_loop = SHORT_LOOP if hardware else MAX_ARRAY  # Passes.
        self._exchanges: set[ir.Operand] = set()  # The lanes that shuffles read from.
        self._needs: dict[object, Needs] = {kernel.thread: None}
        self._counters: dict[ir.Operand, frozenset[ir.For]] = {}  # Those that it moves with.
        self._accesses: dict[ir.Memory, dict[ir.Access, tuple[ir.Statement, ...]]] = defaultdict(
            dict
        )
        before = None
        while before != self._needs:  # A variable may be read above the store that feeds it.
            before = dict(self._needs)
            self._visit(kernel.body, ())
        self.passes: dict[ir.For, float] = {}  # Of the loops that could be unrolled, on average.
        costs = LoopCosts(kernel)
        for loop in ir.walk(kernel.body):
            if isinstance(loop, ir.For) and self._of(loop.count) is not None:
                most = costs.most(loop.count)
                # Written out, each pass of a loop that may be left nests inside the last.
                if most <= SHORT_LOOP or (most <= MAX_ARRAY and not ir.escapes(loop.body)):
                    # As in `for j in range(i)`, whose count is known once `i` is.
                    self.passes[loop] = most if isinstance(loop.count, ir.Const) else (most + 1) / 2
        short = (it for it, passes in self.passes.items() if hardware and 1 < passes <= SHORT_LOOP)
        self._too_large = {it for it in short if HUGE_LOOP < self.operations([it]) < math.inf}

    def _of(self, thing: object) -> Needs:
        return self._needs.get(thing, frozenset())

    def _visit(self, block: list[ir.Statement], around: tuple[ir.Statement, ...]) -> None:
        for statement in block:
            match statement:
                case ir.For(index, count):
                    self._counters[index] = frozenset([statement])
                    self._needs[index] = _union(self._counters[index], self._of(count))
                case ir.Let(result, "shuffle", (lane, _)):
                    self._needs[result] = None
                    self._exchanges.add(lane)
                case ir.Let(result, _, args) if not result.type.floating:
                    self._needs[result] = _union(*map(self._of, args))
                    moving = (self._counters.get(arg, ()) for arg in args)
                    self._counters[result] = frozenset().union(*moving)
                case ir.Let(result):
                    self._needs[result] = None
                case ir.Load(result, memory, index):
                    known = isinstance(memory, ir.Local) or memory == ir.CONSTANTS
                    self._needs[result] = (
                        _union(self._of(memory), self._of(index)) if known else None
                    )
                case ir.Store(ir.Local() as local, index, value):
                    paths = map(self._path, around)
                    self._needs[local] = _union(*map(self._of, (local, index, value)), *paths)
            if isinstance(statement, ir.Access):
                self._accesses[statement.memory][statement] = around
            for inner in ir.blocks(statement):
                self._visit(inner, (*around, statement))

    def _path(self, around: ir.Statement) -> Needs:
        """What it takes to know whether, and how often, the inside of a statement runs."""
        if isinstance(around, ir.For):
            return self._of(around.index)
        if isinstance(around, ir.If):
            return self._of(around.condition)
        return None if isinstance(around, ir.Loop) else frozenset()

    def operations(self, block: list[ir.Statement]) -> float:
        """About how many would be left if every loop were unrolled."""
        total = 0.0
        for statement in block:
            inner = sum(map(self.operations, ir.blocks(statement)))
            match statement:
                case ir.For():
                    total += self.passes.get(statement, math.inf) * max(inner, 1)
                case ir.Loop():
                    return math.inf
                case ir.Let(result, op) if self._of(result) is None:
                    total += max(SIZES.get(op, 1), weight(self._kernel, statement))
                case _:
                    total += inner + _loads_input(statement)
        return total

    def arrays_in_registers(self, unrolled: set[ir.For], cold: int, spread: bool) -> set[ir.Memory]:
        """With `spread`, a cold array joins the others if it is used in a loop that they need.

        Left in memory, it might make that loop too costly to unroll.
        """
        found: set[ir.Memory] = set()
        others: dict[ir.Memory, frozenset[ir.For]] = {}
        needed: set[ir.For] = set()
        for array, accesses in self._accesses.items():
            if not isinstance(array, ir.Local) or (array.size or 0) > MAX_ARRAY:
                continue
            needs = _union(*(self._of(access.index) for access in accesses))
            if needs is None or not needs <= unrolled:
                continue
            loops = (each for around in accesses.values() for each in around if each not in needs)
            if any(self._is_long(loop, unrolled) for loop in loops):
                found.add(array)
                needed |= needs
            else:
                others[array] = needs
                found |= {array} if (array.size or 0) <= cold else set()
        while spread and (joining := [x for x in others if not needed.isdisjoint(others[x])]):
            found.update(joining)
            needed = needed.union(*map(others.pop, joining))
        return found

    def _is_long(self, loop: ir.Statement, unrolled: set[ir.For]) -> bool:
        if isinstance(loop, ir.For):
            short = loop in unrolled and self.passes[loop] <= self._long_loop
            return not short or loop in self._too_large
        return isinstance(loop, ir.Loop)

    def _is_short(self, loop: ir.For) -> bool:
        """In a workgroup its code must be short too, as other threads hide the wait for loads."""
        passes = self.passes.get(loop, math.inf)
        if passes > SHORT_LOOP or not self._kernel.workgroup:
            return passes <= SHORT_LOOP
        statements = passes * sum(1 for _ in ir.walk(loop.body))
        return max(statements, self.operations([loop])) <= SHORT_IN_WORKGROUP

    def useful_loops(self, unrolled: set[ir.For], in_registers: set[ir.Memory]) -> set[ir.For]:
        useful = {loop for lane in self._exchanges for loop in self._of(lane) or ()}
        for memory, accesses in self._accesses.items():
            for access in accesses:
                if memory in in_registers:
                    useful |= self._of(access.index) or frozenset()
                elif isinstance(memory, ir.Buffer) and isinstance(access, ir.Load):
                    loops = self._counters.get(access.index, ())
                    useful.update(filter(self._is_short, loops))
        return {x for x in useful & unrolled if unrolled.issuperset(self._of(x.count) or ())}


def _affordable(
    kernel: ir.Kernel, wanted: Mapping[ir.For, float], in_registers: set[ir.Memory], tuning: Tuning
) -> set[ir.For]:
    """Takes the smallest loops first, so a loop is taken only after those inside it."""
    candidates: list[tuple[float, float, float, float, ir.For]] = []
    scale = ON_HARDWARE if tuning.hardware else 1
    lets = (it for it in ir.walk(kernel.body) if isinstance(it, ir.Let) and it.op == "below")
    picks = {x for let in lets for x in let.args[:2]} if tuning.hardware and tuning.int64 else ()

    def size(block: list[ir.Statement]) -> tuple[float, float, float]:
        """After unrolling: statements, loads of inputs, and accesses to arrays in memory."""
        total = loads = accesses = 0.0
        for statement in block:
            sizes = list(map(size, ir.blocks(statement)))
            inner, inner_loads, inner_accesses = (sum(each[i] for each in sizes) for i in range(3))
            if isinstance(statement, ir.For | ir.Loop):
                n = wanted.get(statement, math.inf) if isinstance(statement, ir.For) else math.inf
                if (
                    isinstance(statement, ir.For)
                    and inner * n <= scale * LOOP_BUDGET
                    and inner_accesses * n <= MEMORY_BUDGET
                ):
                    more = inner * (n - 1), inner_loads * (n - 1), inner_accesses * (n - 1)
                    candidates.append((inner * n, *more, statement))
                    inner, inner_loads, inner_accesses = (
                        inner * n,
                        inner_loads * n,
                        inner_accesses * n,
                    )
                else:
                    inner = math.inf
            memory = statement.memory if isinstance(statement, ir.Access) else None
            own = SIZES.get(statement.op, 1) if isinstance(statement, ir.Let) else 1
            if isinstance(statement, ir.Let) and statement.result in picks:
                own = PICKING_DRAW
            heavy = weight(kernel, statement) // 2
            if tuning.software and ir.on_float64(statement) and own > 1:
                own = FUNCTION64_IN_SOFTWARE
            total += max(own, heavy if tuning.float64 else heavy * 2 * EMULATED) + inner
            loads += inner_loads + _loads_input(statement)
            accesses += inner_accesses + (
                isinstance(memory, ir.Local)
                and memory.size is not None
                and memory not in in_registers
            )
        return total, loads, accesses

    size(kernel.body)
    fits = _distinct_loads(kernel, [loop for *_, loop in candidates]) <= LOAD_BUDGET
    chosen, statements, loads, accesses = set(), 0.0, 0.0, 0.0
    for _, more_statements, more_loads, more_accesses, loop in sorted(
        candidates, key=lambda each: each[0]
    ):
        accesses += more_accesses
        if tuning.software and more_accesses and accesses > MEMORY_BUDGET:
            continue
        loads += more_loads
        if fits or not more_loads or loads <= LOAD_BUDGET_IF_OVER:
            statements += more_statements
            if statements > scale * KERNEL_BUDGET:
                break
            chosen.add(loop)
    return chosen


def _distinct_loads(kernel: ir.Kernel, unrolled: list[ir.For]) -> int:
    """With those loops unrolled. A network that is applied twice loads its weights once."""
    passes = {loop.index: loop.count.value for loop in unrolled if isinstance(loop.count, ir.Const)}
    numbering: dict[Hashable, int] = {}
    forms: dict[ir.Operand, Hashable] = {index: ("counter", n) for index, n in passes.items()}
    counters: dict[ir.Operand, frozenset[ir.Value]] = {each: frozenset([each]) for each in passes}
    loads: dict[Hashable, int] = {}
    for statement in ir.walk(kernel.body):
        if isinstance(statement, ir.Let | ir.Load):
            value, operands = statement.result, ir.operands(statement)
            source = statement.op if isinstance(statement, ir.Let) else statement.memory
            key = source, *(forms.get(operand, operand) for operand in operands)
            forms[value] = numbering.setdefault(key, len(numbering))
            counters[value] = frozenset().union(*(counters.get(each, ()) for each in operands))
            if _loads_input(statement) and counters[value]:
                loads[key] = math.prod(passes[counter] for counter in counters[value])
    return sum(loads.values())


def _loads_input(statement: ir.Statement) -> bool:
    """Constants do not count: unrolling turns them into literals."""
    memory = statement.memory if isinstance(statement, ir.Load) else None
    return isinstance(memory, ir.Buffer) and memory != ir.CONSTANTS
