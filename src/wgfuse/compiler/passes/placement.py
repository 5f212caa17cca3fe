"""Moves the arrays that a GPU thread has no room for into the scratch buffer."""

from __future__ import annotations

import dataclasses

from wgfuse.compiler.ir import nodes as ir

MAX_PRIVATE_WORDS = 1024  # WGSL promises a function 8 KiB of variables.


def place_arrays(kernel: ir.Kernel) -> ir.Kernel:
    memories = (s.memory for s in ir.walk(kernel.body) if isinstance(s, ir.Load | ir.Store))
    sizes = {each: each.size for each in memories if isinstance(each, ir.Local) and each.size}
    scratch: dict[ir.Local, int] = {}
    private = words = 0
    for array in sorted(sizes, key=sizes.__getitem__):
        private += sizes[array]
        if private > MAX_PRIVATE_WORDS:
            scratch[array] = words
            words += sizes[array]
    return dataclasses.replace(kernel, scratch=scratch)
