"""`BenchmarkCase`: a workload, fused and unfused, and the outputs that both variants must give."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgfuse.core.program import Program, Words

PREPARE, WORK = "prepare", "work"  # A variant's stages. It need not have the first.


@dataclass(frozen=True)
class CaseVariant:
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
class BenchmarkCase:
    """Both variants' output must be `expected`, repeated to its length, within `tolerance`."""

    fused: CaseVariant
    unfused: CaseVariant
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
