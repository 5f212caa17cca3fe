"""The start of the `sequence` buffer, as `Sequence` in kernels/layered/tick.wgsl lays it out.

`Batch` in kernels/workgroup/generate.wgsl is the same, but for what its three counts mean.
"""

from __future__ import annotations

import itertools
import struct
from collections.abc import Collection

import numpy as np

from wgfuse.core.program import Words
from wgfuse.llm.sampling import Sampling

MAX_STOPS = 16  # The host knows them all. These only save the work after the end.
NO_TOKEN = 2**32 - 1
MIN_TEMPERATURE = (
    1e-6  # A lower temperature is as good as zero, and to divide by it could overflow.
)

_HEAD = struct.Struct(f"<3I4xQI5f{MAX_STOPS}I")

LENGTH = 0  # The offsets of `length` and `pages`, in words.
PAGES = _HEAD.size // 4


def settings(
    counts: tuple[int, int, int], sampling: Sampling, stops: Collection[int] = (), row: int = 0
) -> Words:
    data = _HEAD.pack(
        *counts,
        (int(sampling.seed) + row) % 2**64,
        min(sampling.top_k, NO_TOKEN),
        sampling.temperature if sampling.temperature >= MIN_TEMPERATURE else 0.0,
        sampling.top_p,
        sampling.repetition_penalty,
        sampling.presence_penalty,
        sampling.frequency_penalty,
        *itertools.islice(itertools.chain(stops, itertools.repeat(NO_TOKEN)), MAX_STOPS),
    )
    return np.frombuffer(data, np.uint32)
