"""A suite of one workload, which a software adapter compiles in a moment."""

import functools

from wgfuse.bench import kernels, stepwise
from wgfuse.bench.protocol import SIZES
from wgfuse.bench.suite import Suite


@functools.cache
def little(size="quick", software=True):
    work = SIZES["quick"].work["nbody"]
    return Suite("quick", {"nbody": kernels.case_of(stepwise.WORKLOADS["nbody"](work), work, True)})
