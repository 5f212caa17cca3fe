"""The start of the `sequence` buffer, as `Sequence` in kernels/shared/tick.wgsl lays it out."""

from __future__ import annotations

import struct
from collections.abc import Collection

import numpy as np

from wgfuse.core.program import Words
from wgfuse.llm.sampling import Sampling

MAX_STOPS = 16  # The host knows them all. These only save the ticks after the end.
NO_TOKEN = 2**32 - 1
COLDEST = 1e-6  # A lower temperature is as good as zero, and to divide by it could overflow.

_HEAD = struct.Struct(f"<4IQI5f{MAX_STOPS}I")

LENGTH = 0  # The offsets of `length` and `pages`, in words.
PAGES = _HEAD.size // 4


def head(length: int, position: int, sampling: Sampling, stops: Collection[int]) -> Words:
    data = _HEAD.pack(
        length,
        position,
        0,
        0,
        int(sampling.seed) % 2**64,
        min(sampling.top_k, NO_TOKEN),
        sampling.temperature if sampling.temperature >= COLDEST else 0.0,
        sampling.top_p,
        sampling.repetition_penalty,
        sampling.presence_penalty,
        sampling.frequency_penalty,
        *[*stops, *[NO_TOKEN] * MAX_STOPS][:MAX_STOPS],
    )
    return np.frombuffer(data, np.uint32)
