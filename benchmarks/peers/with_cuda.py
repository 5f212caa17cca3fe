"""Hand-written CUDA, launched through CuPy."""

from pathlib import Path

import cupy
import numpy as np

SOURCE = Path(__file__).with_name("acrobot_euler.cu").read_text()


def forms(genes, options=()):
    rows, resident = len(genes), cupy.asarray(genes)
    scores = cupy.empty(rows, np.float32)
    kernel = cupy.RawKernel(SOURCE, "acrobot_euler", options=options)

    def call(block):
        kernel((-(-rows // block),), (block,), (resident, scores, np.int32(rows)))
        return scores.get()

    for block in 32, 64, 128:
        scores.fill(np.nan)  # So that the last form's results cannot pass for this one's.
        yield f"{block} threads a block", lambda block=block: call(block)


def fast_math_forms(genes):
    return forms(genes, ("--use_fast_math",))
