"""Runs several small functions as one kernel, as a driver's fixed cost for a kernel outweighs them.

Lavapipe takes about 50 ms for an empty kernel, and its time grows faster than the code does. So
this pays only for functions of a few dozen operations.
"""

import itertools
from unittest import mock

import numpy as np

import wgfuse
from wgfuse.compiler.passes import manager
from wgfuse.compiler.passes.common.rerolling import reroll

PACK = 4  # Functions in one kernel.


def map_each(functions, rows, device, dtype=None):
    """What `map` gives for each function, in order."""
    packs = (tuple(functions[i : i + PACK]) for i in range(0, len(functions), PACK))
    return [result for pack in packs for result in _map_together(pack, rows, device, dtype)]


def _map_together(functions, rows, device, dtype):
    """Each function reads its own copy of the row, so no compiler can share work among them."""

    def together(copies):
        return tuple([function(copies[i]) for i, function in enumerate(functions)])

    steps = []
    observers = [*manager.OBSERVERS, lambda kernel, step: steps.append((kernel, step))]
    with mock.patch.object(manager, "OBSERVERS", observers):
        copies = np.stack([rows] * len(functions), axis=1)
        results = wgfuse.fuse(together, dtype=dtype).map(copies, device=device)
    # A large kernel's repeated code becomes a loop, which no function by itself would have.
    for (before, _), (after, step) in itertools.pairwise(steps):
        assert step is not reroll or after is before, "These are too large to share a kernel."
    return results
