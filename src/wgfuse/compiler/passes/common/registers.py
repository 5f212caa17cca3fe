"""Gets small arrays into a GPU's registers, which cannot be indexed at run time.

Once `unrolling` has written out the loops that index them, each array whose indices are all
constant is split into variables, and loads of unchanging inputs (a policy's weights) are lifted out
of the loops that remain. Together those steps are worth about 8x on a control rollout.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.analysis.indices import Indices
from wgfuse.core.tuning import Tuning

Price = Callable[[ir.Load], float]  # The share of the budget that a lifted load takes.

MAX_LIFTED = 200  # Loads held in registers across one loop nest.
# A GPU spills what it has no registers for to memory that is interleaved. To read that is far
# quicker than to read each row's inputs where they lie.
MAX_LIFTED_OF_ROW = 700
MAX_LIFTED_OF_TEAM = 48  # From the scratch that lanes share, which a driver loads at each pass.


def split_arrays(kernel: ir.Kernel) -> None:
    """Makes a variable of each element of the arrays that have only constant indices."""
    accesses = ir.accesses(kernel.body)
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


def lift_loads(kernel: ir.Kernel, tuning: Tuning) -> None:
    """Moves loads of what does not change out of loops. WGSL makes any index safe to load."""
    indices = Indices(kernel)

    def price(load: ir.Load) -> float:
        if not isinstance(load.memory, ir.Buffer):
            return load.result.type.words / MAX_LIFTED_OF_TEAM
        own = tuning.hardware and kernel.thread in indices.moves_with(load.index)
        return load.result.type.words / (MAX_LIFTED_OF_ROW if own else MAX_LIFTED)

    _lift_within(kernel.body, 1.0, price)


def _lift_within(block: list[ir.Statement], budget: float, price: Price) -> None:
    result: list[ir.Statement] = []
    for statement in block:
        left = budget
        if isinstance(statement, ir.For | ir.Loop):
            lifted, left = _lift_from(statement, budget, price)
            result += lifted
        for inner in ir.blocks(statement):
            _lift_within(inner, left, price)
        result.append(statement)
    block[:] = result


def _steady_shared_loads(loop: ir.For | ir.Loop) -> set[ir.Statement]:
    """Those from a team's scratch, and of the flags of its double buffers, that all passes make.

    To lift any other might race with another lane's store.
    """
    loads = [each for each in loop.body if isinstance(each, ir.Load)]
    far = [it for it in loads if isinstance(it.memory, ir.Shared) and not it.memory.in_workgroup]
    runs = isinstance(loop, ir.For) and isinstance(loop.count, ir.Const) and loop.count.value > 0
    if not (far and runs) or any(isinstance(it, ir.Barrier | ir.Exit) for it in ir.walk(loop.body)):
        return set()
    flags = [it for it in loads if ir.is_variable(it.memory) and it.result.type is ir.BOOL]
    written = ir.written(loop.body)
    return {load for load in far + flags if load.memory not in written}


def _lift_from(
    loop: ir.For | ir.Loop, budget: float, price: Price
) -> tuple[list[ir.Statement], float]:
    """What goes ahead of the loop, and what is left of the budget."""
    varying: set[ir.Operand] = set()
    steady: dict[ir.Operand, ir.Let | ir.Load] = {}
    numbering: dict[Hashable, int] = {}
    same_as: dict[ir.Operand, Hashable] = {}  # Equal values, computed twice, count once.
    wanted: list[ir.Operand] = []
    words: set[Hashable] = set()
    shared = _steady_shared_loads(loop)
    for statement in ir.walk([loop]):
        if isinstance(statement, ir.For):
            varying.add(statement.index)
        if not isinstance(statement, ir.Let | ir.Load):
            continue
        value, operands = statement.result, ir.operands(statement)
        source = statement.op if isinstance(statement, ir.Let) else statement.memory
        key = source, value.type, *(same_as.get(operand, operand) for operand in operands)
        same_as[value] = numbering.setdefault(key, len(numbering))
        readable = (isinstance(source, ir.Buffer) and not source.writable) or statement in shared
        affordable = key in words or budget > 0
        if varying.isdisjoint(operands) and (isinstance(source, str) or (readable and affordable)):
            steady[value] = statement
            if isinstance(statement, ir.Load):
                budget -= price(statement) * (key not in words)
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
    return [statement for statement in steady.values() if statement in moving], budget
