"""Gets small arrays into a GPU's registers, which cannot be indexed at run time.

That takes three steps: unroll the loops that index them, split each array whose indices are then
all constant into variables, and lift loads of unchanging inputs (a policy's weights) out of the
loops that remain. Together they are worth about 8x on a control rollout.
"""

from __future__ import annotations

import math
from collections.abc import Hashable

from wgfuse.compiler.ir import nodes as ir

MAX_ARRAY = 256  # Elements. A thread has about 255 registers.
SHORT_LOOP = 16  # Passes. A loop this short is unrolled even if it indexes only inputs.
LOOP_BUDGET = 8_000  # Statements that one loop may grow to.
KERNEL_BUDGET = 16_000  # Statements that unrolling may add in all: drivers compile them slowly.
# Loads of inputs that unrolling may make. A driver's compile time grows with their square, and a
# network with more weights waits for memory, so only its smallest loops are worth unrolling.
LOAD_BUDGET = 700
LOAD_BUDGET_IF_OVER = 200
MAX_LIFTED = 200  # Loads held in registers across one loop nest.


def loops_to_unroll(kernel: ir.Kernel) -> set[ir.For]:
    """Chooses the smallest loops first, so a loop is chosen only after those inside it."""
    indexed = _what_loops_index(kernel)
    candidates: list[tuple[float, float, float, ir.For]] = []

    def size(block: list[ir.Statement]) -> tuple[float, float]:
        """Statements after unrolling, or infinity if that is ruled out, and loads of inputs."""
        total = loads = 0.0
        for statement in block:
            sizes = list(map(size, ir.blocks(statement)))
            inner, inner_loads = (sum(each[i] for each in sizes) for i in (0, 1))
            if isinstance(statement, ir.For | ir.Loop):
                passes = _passes(statement, indexed)
                if inner * passes <= LOOP_BUDGET and isinstance(statement, ir.For):
                    growth = inner * (passes - 1), inner_loads * (passes - 1)
                    candidates.append((inner * passes, *growth, statement))
                    inner, inner_loads = inner * passes, inner_loads * passes
                else:
                    inner = float("inf")
            total += 1 + inner
            loads += inner_loads + _loads_input(statement)
        return total, loads

    size(kernel.body)
    fits = _distinct_loads(kernel, [loop for *_, loop in candidates]) <= LOAD_BUDGET
    chosen, statements, loads = set(), 0.0, 0.0
    for _, more_statements, more_loads, loop in sorted(candidates, key=lambda each: each[0]):
        loads += more_loads
        if fits or not more_loads or loads <= LOAD_BUDGET_IF_OVER:
            statements += more_statements
            if statements > KERNEL_BUDGET:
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


def _passes(loop: ir.For | ir.Loop, indexed: dict[ir.Value, int]) -> float:
    """The number of passes of a loop that is worth unrolling, and otherwise infinity."""
    if isinstance(loop, ir.For) and isinstance(loop.count, ir.Const):
        limit = indexed.get(loop.index, 0)
        if any(isinstance(statement, ir.Exit) for statement in ir.walk(loop.body)):
            limit = min(limit, SHORT_LOOP)
        if loop.count.value <= limit:
            return float(loop.count.value)
    return float("inf")


def _what_loops_index(kernel: ir.Kernel) -> dict[ir.Value, int]:
    """For each loop counter that feeds an index, the most passes worth unrolling."""
    counters: dict[ir.Operand, frozenset[ir.Value]] = {}
    limits: dict[ir.Value, int] = {}
    for statement in ir.walk(kernel.body):
        match statement:
            case ir.For(index):
                counters[index] = frozenset([index])
            case ir.Let(result, _, args) if result.type is ir.I32:
                counters[result] = frozenset().union(*(counters.get(arg, ()) for arg in args))
            case ir.Load(_, memory, index) | ir.Store(memory, index, _):
                small = isinstance(memory, ir.Local) and (memory.size or 0) <= MAX_ARRAY
                for counter in counters.get(index, ()):
                    limit = MAX_ARRAY if small else SHORT_LOOP
                    limits[counter] = max(limits.get(counter, 0), limit)
    return limits


def split_arrays(kernel: ir.Kernel) -> None:
    """Makes a variable of each element of the arrays that have only constant indices."""
    accesses = [s for s in ir.walk(kernel.body) if isinstance(s, ir.Load | ir.Store)]
    whole = {access.memory for access in accesses if not isinstance(access.index, ir.Const)}
    elements: dict[tuple[ir.Local, int], ir.Local] = {}
    for access in accesses:
        array, index = access.memory, access.index
        if isinstance(array, ir.Local) and array.size and array not in whole:
            assert isinstance(index, ir.Const)
            name = array.name and f"{array.name}_{index.value}"
            access.memory = elements.setdefault(
                (array, index.value), ir.Local(array.type, None, name)
            )
            access.index = ir.ZERO
            value = access.result if isinstance(access, ir.Load) else access.value
            if isinstance(value, ir.Value) and not value.name:
                value.name = name


def lift_loads(kernel: ir.Kernel) -> None:
    """Moves loads from read-only buffers out of loops. WGSL makes any index safe to load."""
    _lift_within(kernel.body, MAX_LIFTED)


def _lift_within(block: list[ir.Statement], budget: int) -> None:
    result: list[ir.Statement] = []
    for statement in block:
        left = budget
        if isinstance(statement, ir.For | ir.Loop):
            lifted, loads = _lift_from(statement, budget)
            result += lifted
            left -= loads
        for inner in ir.blocks(statement):
            _lift_within(inner, left)
        result.append(statement)
    block[:] = result


def _lift_from(loop: ir.For | ir.Loop, budget: int) -> tuple[list[ir.Statement], int]:
    varying: set[ir.Operand] = set()
    steady: dict[ir.Operand, ir.Let | ir.Load] = {}
    numbering: dict[Hashable, int] = {}
    same_as: dict[ir.Operand, Hashable] = {}  # Equal values, computed twice, count once.
    wanted: list[ir.Operand] = []
    words: set[Hashable] = set()
    for statement in ir.walk([loop]):
        if isinstance(statement, ir.For):
            varying.add(statement.index)
        if not isinstance(statement, ir.Let | ir.Load):
            continue
        value, operands = statement.result, ir.operands(statement)
        source = statement.op if isinstance(statement, ir.Let) else statement.memory
        key = source, value.type, *(same_as.get(operand, operand) for operand in operands)
        same_as[value] = numbering.setdefault(key, len(numbering))
        readable = isinstance(source, ir.Buffer) and not source.writable
        affordable = key in words or len(words) < budget
        if varying.isdisjoint(operands) and (isinstance(source, str) or (readable and affordable)):
            steady[value] = statement
            if readable:
                words.add(key)
                wanted.append(value)
        else:
            varying.add(value)

    moving: set[ir.Statement] = set()
    while wanted:
        definition = steady.get(wanted.pop())
        if definition and definition not in moving:
            moving.add(definition)
            wanted += ir.operands(definition)
    ir.rewrite(loop.body, lambda statement: [] if statement in moving else [statement])
    return [statement for statement in steady.values() if statement in moving], len(words)
