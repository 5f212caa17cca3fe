"""`Suite`: all that a run needs, as data that Python and a browser both take. It needs no GPU."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import wgfuse
from wgfuse.bench import kernels, protocol, report
from wgfuse.bench.case import BenchmarkCase
from wgfuse.bench.protocol import SIZES, TRANSFORMER, SizeName
from wgfuse.bench.stepwise import WORKLOADS
from wgfuse.core.errors import warn
from wgfuse.core.extras import MissingExtra, require
from wgfuse.core.program import CompiledKernel, Dispatch, Program, Variant

_LINK = """
// One link of a chain: as little work as can be, and it needs the link before it.
@group(0) @binding(0) var<storage, read_write> count: array<u32>;

@compute @workgroup_size(1)
fn main() {
    count[0] += 1;
}
"""

CHAIN = Program(
    {"link": CompiledKernel("link", (Variant("wgsl", _LINK),), (), 1)},
    {},
    {"link": (Dispatch("link", (), 1),)},
)


@dataclass(frozen=True)
class Suite:
    size: SizeName
    cases: Mapping[str, BenchmarkCase]

    def to_json(self) -> dict[str, Any]:
        """`Suite` in web/static/bench/measure.js."""
        size = SIZES[self.size]
        return {
            "head": report.head(self.size, wgfuse.__version__),
            "cases": {name: case.to_json() for name, case in self.cases.items()},
            "link": CHAIN.to_json()["kernels"]["link"],
            "steps": {name: work.total for name, work in size.work.items()},
            "sequential": protocol.SEQUENTIAL,
            "chain": size.chain,
            "pass": protocol.PASS_DISPATCHES,
            "rules": {
                "rounds": size.rounds,
                "roundSeconds": size.round_seconds,
                "warmSeconds": size.warm_seconds,
                "ticks": protocol.ROUND_TICKS,
                "waits": protocol.ROUND_WAITS,
                "longest": protocol.MAX_ROUND_SECONDS,
                "fewest": protocol.MIN_ROUNDS,
                "seriesSeconds": protocol.SERIES_SECONDS,
            },
        }


@functools.cache
def suite_for(size: SizeName, software: bool) -> Suite:
    """A software adapter gets the same work, in kernels that it can compile in good time."""
    work = SIZES[size].work
    cases = {
        name: kernels.case_of(workload(work[name]), work[name], software)
        for name, workload in WORKLOADS.items()
    }
    try:
        transformer = require("wgfuse.bench.transformer", "llm", "The transformer")
    except MissingExtra as error:
        warn(f"The transformer is left out. {error}")
    else:
        cases[TRANSFORMER] = transformer.case_of(work[TRANSFORMER].steps, software)
    return Suite(size, cases)


def served_suites() -> dict[str, Callable[[], str]]:
    """What makes each suite's JSON, by the path at which web/static/bench/bench.js asks for it."""

    def text(size: SizeName, software: bool) -> str:
        return json.dumps(suite_for(size, software).to_json(), separators=(",", ":"))

    return {
        f"suites/{size}/{kind}": functools.partial(text, size, kind == "software")
        for size in SIZES
        for kind in ("gpu", "software")
    }
