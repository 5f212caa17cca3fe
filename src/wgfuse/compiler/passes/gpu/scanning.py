"""Gets an array into registers although some of its indices are known only at run time.

The code visits every position, in a loop that `unrolling` then writes out, and acts only where it
should. A loop over a band or a triangle is padded to the array's full width:

    for j in range(low, high):          for j in range(64):
        line[j] = ...                       if low <= j < high: line[j] = ...

A lone access, such as the store to a ring buffer, becomes a select at each element.
"""

from __future__ import annotations

import dataclasses
import math
from typing import NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.copying import draft_of
from wgfuse.compiler.ir.ops import append, load
from wgfuse.compiler.passes.analysis.indices import AffineIndex
from wgfuse.compiler.passes.analysis.long_loops import UNKNOWN_PASSES
from wgfuse.compiler.passes.analysis.outline import Outline
from wgfuse.compiler.passes.analysis.prover import Prover, constant, minus
from wgfuse.compiler.passes.gpu.unrolling import MAX_ARRAY, arrays_left_in_memory
from wgfuse.core.tuning import PORTABLE, Tuning

MAX_WORDS = 2 * MAX_ARRAY  # In all. More would be spilled to memory again.

# Estimates, in instructions.
SCRATCH_ACCESS = 10
VISIT = 2  # A comparison, and a select or a branch.

Code = list[ir.Statement]


class _Padding(NamedTuple):
    offset: AffineIndex  # What the indices inside the loop add to its counter at run time.
    positions: range  # All that the sum of the two can be.


def scan_arrays(kernel: ir.Kernel, tuning: Tuning) -> ir.Kernel | None:
    """None if no array would gain. A software driver would be too slow to compile the result."""
    stored = dict.fromkeys(s.memory for s in ir.walk(kernel.body) if isinstance(s, ir.Store))
    arrays = [
        each
        for each in stored
        if isinstance(each, ir.Local) and PORTABLE.private_array < (each.size or 0) <= MAX_ARRAY
    ]
    if not arrays or not tuning.hardware or kernel.workgroup:
        return None
    left = arrays_left_in_memory(kernel, tuning)
    wanted = [array for array in arrays if array in left]
    while wanted:
        trial = draft_of(kernel)
        scanner = _Scanner(trial)
        worthwhile = [array for array in wanted if scanner.add(array)]
        if not scanner.apply():
            break
        still_left = arrays_left_in_memory(trial, tuning)
        wanted = [array for array in worthwhile if array not in still_left]
        if wanted == worthwhile:  # The longer code must not crowd out another array's loops.
            return trial if still_left <= left else None
    return None


class _Scanner:
    def __init__(self, kernel: ir.Kernel) -> None:
        self._kernel, self._outline, self._prover = kernel, Outline(kernel), Prover(kernel)
        self._paddings: dict[ir.For, _Padding] = {}
        self._padded: dict[ir.Access, ir.For] = {}
        self._lone: list[ir.Access] = []
        self._words = 0

    def add(self, array: ir.Local) -> bool:
        """Takes on an array, if that should cost less than its accesses to memory do."""
        if self._words + array.words > MAX_WORDS:
            return False
        paddings, padded, lone = dict(self._paddings), {}, []
        accesses = self._outline.accesses[array]
        for access in accesses:
            terms = self._prover.sum_of(access.index).terms
            if varying := {term: k for term, k in terms.items() if not self._is_fixed(term)}:
                if loop := self._pad(access, AffineIndex(varying), paddings):
                    padded[access] = loop
                else:
                    lone.append(access)
        visits = sum(self._runs(access) * (array.size or 0) for access in lone)
        more = [loop for loop in paddings if loop not in self._paddings]
        visits += sum(self._runs(loop) * len(paddings[loop].positions) for loop in more)
        if VISIT * visits >= SCRATCH_ACCESS * sum(map(self._runs, accesses)):
            return False
        self._paddings = paddings
        self._padded |= padded
        self._lone += lone
        self._words += array.words
        return True

    def _is_fixed(self, term: ir.Value) -> bool:
        """Whether it is the counter of a loop that could be unrolled as it is."""
        loop = self._outline.definitions.get(term)
        return isinstance(loop, ir.For) and isinstance(loop.count, ir.Const)

    def _pad(
        self, access: ir.Access, varying: AffineIndex, paddings: dict[ir.For, _Padding]
    ) -> ir.For | None:
        """The loop whose padding makes this index constant. It is added to `paddings`."""
        terms = self._prover.sum_of(access.index).terms
        loops = (x for x in self._outline.around(access) if isinstance(x, ir.For))
        if not (loop := next((each for each in loops if each.index in terms), None)):
            return None
        offset = varying.without([loop.index])
        if offset.terms and terms[loop.index] != 1:
            return None
        if any(self._outline.defines(loop, term) for term in offset.terms):
            return None
        if loop not in paddings:
            position = offset.plus(AffineIndex({loop.index: 1}))
            ends = (self._prover.most(position.times(k), MAX_ARRAY, loop.body[0]) for k in (-1, 1))
            below, above = ends
            if below is None or above is None:
                return None
            paddings[loop] = _Padding(offset, range(-below, above + 1))
        return loop if paddings[loop].offset == offset else None

    def _runs(self, statement: ir.Statement) -> float:
        """About how many times it runs."""
        loops = (x for x in self._outline.around(statement) if isinstance(x, ir.For | ir.Loop))
        return math.prod(map(self._passes, loops))

    def _passes(self, loop: ir.For | ir.Loop) -> float:
        if isinstance(loop, ir.Loop):
            return UNKNOWN_PASSES
        most = (self._prover.interval(loop.index) or ir.LIMITS[ir.I32])[1] + 1
        return most if isinstance(loop.count, ir.Const) else min(most / 2, UNKNOWN_PASSES)

    def apply(self) -> bool:
        """Returns whether there was anything to change."""
        counters = {loop: ir.Value(ir.I32, hint="i") for loop in self._paddings}
        new: dict[ir.Statement, Code] = {}
        for access, loop in self._padded.items():
            (offset, positions), index = self._paddings[loop], self._prover.sum_of(access.index)
            change = minus(
                AffineIndex({counters[loop]: 1, loop.index: -1}, positions.start), offset
            )
            code = new[access] = []
            at = index.plus(change.times(index.terms[loop.index])).computed(code)
            code.append(dataclasses.replace(access, index=at))
        new |= {access: _scanned(access) for access in self._lone}
        ir.splice(self._kernel.body, new)
        for loop, (offset, positions) in self._paddings.items():
            _pad_loop(
                loop, counters[loop], minus(constant(positions.start), offset), len(positions)
            )
        return bool(new)


def _pad_loop(loop: ir.For, counter: ir.Value, shift: AffineIndex, count: int) -> None:
    """The loop's old counter becomes the new one plus `shift`."""
    code: Code = []
    code.append(ir.Let(loop.index, "add", (counter, shift.computed(code))))
    ends = append(code, "le", ir.ZERO, loop.index), append(code, "lt", loop.index, loop.count)
    code.append(ir.If(append(code, "and", *ends), loop.body))
    loop.index, loop.count, loop.body = counter, ir.i32(count), code


def _scanned(access: ir.Access) -> Code:
    array, position = access.memory, ir.Value(ir.I32)
    assert isinstance(array, ir.Local)
    body: Code = []
    loop = ir.For(position, ir.i32(array.size or 0), body)
    here, element = append(body, "eq", position, access.index), load(body, array, position)
    if isinstance(access, ir.Store):
        body.append(ir.Store(array, position, append(body, "select", here, access.value, element)))
        return [loop]
    found = ir.Local(array.type)
    body.append(ir.Store(found, ir.ZERO, append(body, "select", here, element, load(body, found))))
    return [ir.Store(found, ir.ZERO, ir.const(array.type, 0)), loop, ir.Load(access.result, found)]
