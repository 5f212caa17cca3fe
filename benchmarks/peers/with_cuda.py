"""Hand-written CUDA, and CuPy's own array operations."""

from pathlib import Path

import cupy
import numpy as np

from peers.styles import Arrays

HERE = Path(__file__).parent


def hand_written(case, lanes, block, fast_math=False):
    """The kernel in the workload's own file. `lanes` threads share a row."""
    _, batch, shared = case.problem()
    name, inputs = case.workload.replace("-", "_"), list(map(cupy.asarray, (*batch, *shared)))
    return _launcher(name, inputs, case.size, lanes, block, np.float32, fast_math)


def in_precision(name, batch, steps, teams, block=128):
    """A kernel that computes in the dtype of `batch`, in a form for each number of lanes."""
    inputs, size = [cupy.asarray(batch)], (len(batch), steps)
    return [_launcher(name, inputs, size, lanes, block, batch.dtype) for lanes in teams]


def _launcher(name, inputs, size, lanes, block, dtype, fast_math=False):
    source = (HERE / "lanes.cuh").read_text() + (HERE / f"{name}.cu").read_text()
    real = "double" if dtype == np.float64 else "float"
    options = f"-DLANES={lanes}", f"-DBLOCK={block}", f"-DREAL={real}"
    kernel = cupy.RawKernel(source, name, options=(*options, *["--use_fast_math"] * fast_math))
    rows, steps = size
    scores = cupy.full(rows, np.nan, dtype)
    arguments = *inputs, scores, np.int32(rows), np.int32(steps)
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
