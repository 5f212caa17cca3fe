"""Moves the arrays that a GPU thread has no room for into the scratch buffer."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from wgfuse.compiler.ir import nodes as ir

MAX_PRIVATE_WORDS = 1024  # WGSL promises a function 8 KiB of variables.


def place_arrays(kernel: ir.Kernel, longest: int) -> ir.Kernel:
    """The smallest stay private. Those in scratch share words if they are never in use together.

    These arrays are indexed at run time, so they are in memory wherever they are put. A private one
    is copied at each pause, and lavapipe compiles a branch for each of its elements at each access.
    """
    first: dict[ir.Local, int] = {}
    last: dict[ir.Local, int] = {}
    for moment, statement in enumerate(_steps(kernel.body)):
        for access in ir.walk([statement]):
            memory = access.memory if isinstance(access, ir.Load | ir.Store) else None
            if isinstance(memory, ir.Local) and memory.size:
                first.setdefault(memory, moment)
                last[memory] = moment

    sizes = {array: array.words for array in first}
    by_size = sorted(sizes, key=sizes.__getitem__)
    private, spilled = 0, []
    for array in by_size:
        private += sizes[array]
        if private > MAX_PRIVATE_WORDS or (array.size or 0) > longest:
            spilled.append(array)
    scratch: dict[ir.Local, int] = {}
    for array in reversed(spilled):
        start = 0
        for other in sorted(scratch, key=scratch.__getitem__):
            together = first[array] <= last[other] and first[other] <= last[array]
            if together and scratch[other] < start + sizes[array]:
                start = max(start, scratch[other] + sizes[other])
        scratch[array] = start
    return dataclasses.replace(kernel, scratch=scratch)


def _steps(block: list[ir.Statement]) -> Iterator[ir.Statement]:
    """Statements that run at most once, in this order. A whole loop is one of them."""
    for statement in block:
        if isinstance(statement, ir.If):
            yield from _steps([*statement.then, *statement.otherwise])
        else:
            yield statement
