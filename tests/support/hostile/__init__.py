"""A driver that takes every liberty with floats that Metal, Direct3D or an old Radeon may take.

It rewrites each kernel's WGSL on its way to the real driver, so it meets the compiler's kernels,
the hand-written ones and the checks alike. `algebra.py` lists what it does.
"""

import dataclasses
import functools

from support.hostile.rewriting import rewritten
from wgfuse.runtime import gpu, selection


class Hostile(gpu.GpuDevice):
    """It does not own up: its back end is Vulkan, so only the checks can find it out."""

    def __init__(self, *liberties, verdict=None):
        self.liberties = frozenset(liberties)
        info, adapter = next(iter(selection.adapters().items()))
        info = dataclasses.replace(info, name=f"Hostile ({', '.join(sorted(liberties))})")
        super().__init__(info, adapter, verdict=verdict)

    def _source(self, kernel):
        return rewritten(super()._source(kernel), self.liberties)


@functools.cache
def hostile(products="unfused"):
    """With all the liberties. Its products are all "fused" into sums, or all "unfused"."""
    return Hostile("regroup", "finite", "approximate", products)
