"""Loads neighbouring words of an input as one vector, through a second binding of its buffer.

A GPU checks each load against its buffer's end, and fetches a whole line of memory for it.
"""

from __future__ import annotations

import math
from collections import defaultdict

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.ops import append
from wgfuse.compiler.passes.analysis.indices import Indices
from wgfuse.core.tuning import Tuning

VECTORS = {4: ir.Type.U32X4, 2: ir.Type.U32X2}
_FROM_WORD = {ir.F32: "f32_from_word", ir.I32: "to_i32"}

Code = list[ir.Statement]


def merge_loads(kernel: ir.Kernel, tuning: Tuning) -> bool:
    """Returns whether it merged any. Wide numbers must have been split into words."""
    if not tuning.spare_bindings:
        return False
    indices, new = Indices(kernel), dict[ir.Statement, Code]()
    views: set[tuple[ir.Memory, int]] = set()
    for block in ir.all_blocks(kernel.body):
        for width in VECTORS:
            for lanes in _groups([it for it in block if it not in new], kernel, indices, width):
                view = next(iter(lanes)).memory, width
                if view in views or len(views) < tuning.spare_bindings:
                    views.add(view)
                    new |= _merged(lanes, width)
    ir.splice(kernel.body, new)
    _remove_indices(kernel, [load.index for load in new if isinstance(load, ir.Load)], indices)
    return bool(new)


def _groups(
    block: Code, kernel: ir.Kernel, indices: Indices, width: int
) -> list[dict[ir.Load, int]]:
    """The loads that move with a loop and want most of one aligned vector, each with its lane."""
    groups: dict[object, dict[ir.Load, int]] = defaultdict(dict)
    for load in block:
        match load:
            case ir.Load(result, ir.Buffer(writable=False), index) if result.type is not ir.BOOL:
                terms, constant = indices.linear(index)
                steps = (n * _alignment(term, kernel, indices) for term, n in terms.items())
                moves = not indices.moves_with(index).isdisjoint(indices.loops)
                if moves and math.gcd(*steps) % width == 0:
                    vector, lane = divmod(constant, width)
                    groups[load.memory, frozenset(terms.items()), vector][load] = lane
    return [lanes for lanes in groups.values() if len(set(lanes.values())) > width // 2]


def _alignment(term: ir.Value, kernel: ir.Kernel, indices: Indices) -> int:
    match indices.definitions.get(term):
        case ir.Load(_, ir.Buffer() as buffer, ir.Const() as place):
            return kernel.alignments.get((buffer, place.value), 1)
    return 1


def _merged(lanes: dict[ir.Load, int], width: int) -> dict[ir.Statement, Code]:
    first, vector = next(iter(lanes)), ir.Value(VECTORS[width], hint="words")
    new: dict[ir.Statement, Code] = {load: [] for load in lanes}
    index = append(new[first], "udiv", first.index, ir.i32(width))
    new[first].append(ir.Load(vector, first.memory, index))
    for load, lane in lanes.items():
        if op := _FROM_WORD.get(load.result.type):
            word = append(new[load], "lane", vector, ir.i32(lane))
            new[load].append(ir.Let(load.result, op, (word,)))
        else:
            new[load].append(ir.Let(load.result, "lane", (vector, ir.i32(lane))))
    return new


def _remove_indices(kernel: ir.Kernel, pending: list[ir.Operand], indices: Indices) -> None:
    """It is too late for the usual removal of dead code."""
    uses = ir.use_counts(kernel.body)
    dead: dict[ir.Statement, Code] = {}
    while pending:
        match let := indices.definitions.get(index := pending.pop()):
            case ir.Let(_, "add" | "sub" | "mul", args) if not uses[index] and let not in dead:
                dead[let] = []
                uses.subtract(args)
                pending += args
    ir.splice(kernel.body, dead)
