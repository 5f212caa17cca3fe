"""The tasks that `wgfuse evolve` knows by name."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from wgfuse.core.random import Random
from wgfuse.evolve.optimise import Progress, maximize
from wgfuse.evolve.result import Result
from wgfuse.runtime.selection import DeviceChoice
from wgfuse.workloads import acrobot


@dataclass(frozen=True)
class Task:
    title: str
    score: Callable[..., Any]  # Of a candidate and a random stream. Higher is better.
    bounds: Sequence[tuple[float, float]]
    solved: float
    population: int
    generations: int

    def solve(
        self,
        population: int,
        generations: int,
        seed: int,
        device: DeviceChoice = None,
        progress: Progress | None = None,
    ) -> Result:
        return maximize(
            self.score,
            self.bounds,
            args=(Random(seed),),
            population=population,
            generations=generations,
            seed=seed,
            device=device,
            progress=progress,
        )


TASKS = {
    "acrobot": Task(
        "Acrobot-v1", acrobot.acrobot, acrobot.BOUNDS, solved=-100, population=512, generations=60
    ),
}


def task_named(name: str) -> Task:
    if name not in TASKS:
        raise ValueError(f"There is no task {name!r}. The tasks are: {', '.join(TASKS)}.")
    return TASKS[name]
