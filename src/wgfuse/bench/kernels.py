"""Compiles a `Stepwise` workload to its two programs, with the same compiler and the same layout.

Rows lie side by side in memory. That favours the unfused variant, which reads them each step.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from wgfuse.bench.case import PREPARE, WORK, BenchmarkCase, CaseVariant
from wgfuse.bench.protocol import Work
from wgfuse.bench.stepwise import Stepwise
from wgfuse.compiler.targets import GpuTarget
from wgfuse.core.tuning import Tuning
from wgfuse.fusion.builder import ProgramBuilder
from wgfuse.workloads.policy import Vector


def case_of(workload: Stepwise, work: Work, software: bool) -> BenchmarkCase:
    """Its kernels need no optional feature, so a browser runs the very same ones.

    The protocol measures float32, as that is the only arithmetic that every GPU has.
    """
    distinct, shared = workload.inputs(), workload.shared
    expected = np.array(
        [workload.whole(row, shared) for row in distinct.astype(np.float64)], np.float32
    )
    whole, start, step, result = workload[:4]

    def spread(row: int, tick: int, distinct: Vector, table: Vector) -> None:
        table[:, row] = distinct[row % len(distinct)]

    def fused(row: int, tick: int, table: Vector, shared: Any, outputs: Vector) -> None:
        outputs[row] = whole(table[:, row], shared)

    def unfused(
        row: int, tick: int, table: Vector, shared: Any, outputs: Vector, states: Vector
    ) -> None:
        number = tick % work.steps
        state = states[:, row].copy() if number else start(table[:, row])
        state = step(state, number, table[:, row], shared)
        if number < work.steps - 1:
            states[:, row] = state
        else:
            outputs[row] = result(state)

    def variant(kernel: Any, ticks: int) -> CaseVariant:
        builder = ProgramBuilder(lambda _: GpuTarget(Tuning(hardware=not software)), "float32")
        table = builder.array("table", np.float32, distinct.shape[1], work.rows)
        outputs = builder.array("outputs", np.float32, work.rows, *expected.shape[1:])
        given = [table, builder.user.shared(shared, "shared"), outputs.out]
        if kernel is unfused:
            given.append(
                builder.array("states", np.float32, len(start(distinct[0])), work.rows).out
            )
        stages = {
            PREPARE: [
                builder.kernel(
                    spread, work.rows, builder.data("distinct", distinct), table.out, last=True
                )
            ],
            WORK: [builder.kernel(kernel, work.rows, *given, last=True)],
        }
        return CaseVariant(
            builder.program(stages), ticks, ("outputs", 0, work.rows * expected[0].size)
        )

    return BenchmarkCase(
        variant(fused, 1), variant(unfused, work.steps), expected.ravel(), workload.tolerance
    )
