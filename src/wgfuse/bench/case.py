"""`Case`: a workload in two forms, and the outputs that both must give. It is plain data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgfuse.core.program import Program, Words

PREPARE, WORK = "prepare", "work"  # A side's stages. It need not have the first.


@dataclass(frozen=True)
class Side:
    """One evaluation writes `rewind` to the start of those buffers, and runs `ticks` of `WORK`."""

    program: Program
    ticks: int
    output: tuple[str, int, int]  # A buffer, an offset in it, and a number of words.
    rewind: Mapping[str, Words] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        return {
            "program": self.program.to_json(),
            "ticks": self.ticks,
            "output": self.output,
            "rewind": {name: words.tolist() for name, words in self.rewind.items()},
        }


@dataclass(frozen=True)
class Case:
    """The output is `expected`, over and over, each number within `tolerance` of it."""

    fused: Side
    unfused: Side
    expected: NDArray[Any]  # Its type, float32 or uint32, is the output's.
    tolerance: float

    def to_json(self) -> dict[str, Any]:
        return {
            "fused": self.fused.to_json(),
            "unfused": self.unfused.to_json(),
            "expected": self.expected.tolist(),
            "integers": self.expected.dtype == np.uint32,
            "tolerance": self.tolerance,
        }
