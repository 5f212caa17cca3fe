"""Hand-written CUDA, and CuPy's own array operations."""

from pathlib import Path

import cupy
import numpy as np

from peers.styles import Arrays

HERE = Path(__file__).parent


def hand_written(case, lanes, block, fast_math=False):
    """The kernel in the workload's own file. `lanes` threads share a row."""
    name = case.workload.replace("-", "_")
    source = (HERE / "lanes.cuh").read_text() + (HERE / f"{name}.cu").read_text()
    options = f"-DLANES={lanes}", f"-DBLOCK={block}", *["--use_fast_math"] * fast_math
    kernel = cupy.RawKernel(source, name, options=options)
    _, batch, shared = case.problem()
    rows, steps = case.size
    scores = cupy.full(rows, np.nan, np.float32)
    arguments = *map(cupy.asarray, (*batch, *shared)), scores, np.int32(rows), np.int32(steps)
    grid = (-(-rows * lanes // block),)

    def run(calls):
        for _ in range(calls):
            kernel(grid, (block,), arguments)
        return scores.get()

    return run


def arrays(case):
    function, (batch,), _ = case.problem()
    batch, style = cupy.asarray(batch).T, Arrays(cupy)

    def run(calls):
        for _ in range(calls):
            results = function(style, batch)
        return results.get()

    return run
