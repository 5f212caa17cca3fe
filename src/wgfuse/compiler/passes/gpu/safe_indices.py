"""Finds the indices that need no clamp, as they are in range even after a fault."""

from __future__ import annotations

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.analysis.dependence import Dependences
from wgfuse.compiler.passes.analysis.indices import Indices


def mark_safe_indices(kernel: ir.Kernel) -> bool:
    """Returns whether it found any. A clamp keeps a driver from folding an index's constant."""
    sizes = {
        access: size
        for access in ir.accesses(kernel.body)
        if (size := getattr(access.memory, "size", None)) and not isinstance(access.index, ir.Const)
    }
    if sizes:
        dependences = Dependences(kernel, Indices(kernel), after_faults=True)
        for access, size in sizes.items():
            access.in_range = dependences.is_in_range(access, size)
    return any(access.in_range for access in sizes)
