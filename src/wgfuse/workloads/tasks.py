"""The tasks that `wgfuse evolve` knows by name."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from wgfuse.core import checks
from wgfuse.core.random import Random
from wgfuse.evolve.optimise import maximize, minimize
from wgfuse.evolve.problem import DEFAULT_METHOD, DEFAULT_POPULATION
from wgfuse.evolve.progress import Progress
from wgfuse.evolve.result import Result
from wgfuse.evolve.trace import Trace
from wgfuse.runtime.selection import DeviceChoice
from wgfuse.workloads import acrobot, cartpole, functions, mountaincar, pendulum

DIMENSIONS = 10  # A test function has this many by default.
MAX_DIMENSIONS = 2**20
# The default method is slower to solve the functions with many local minima.
_GENERATIONS = dict.fromkeys(functions.REACH, 1000) | {"rastrigin": 2000, "griewank": 3000}


@dataclass(frozen=True)
class Task:
    """An objective, with the search settings that solve it.

    Attributes:
        title: The name shown in reports.
        score: The objective. It takes a candidate, and also a random stream if it is noisy.
        bounds: The range of each parameter.
        solved: The score at which the task counts as solved, if there is one.
        population: The default number of candidates.
        generations: The default number of generations.
        method: The default method.
        noisy: Whether `score` draws random numbers.
        maximized: Whether a higher score is better.
        trace: What an exported page draws of the best candidate.
    """

    title: str
    score: Callable[..., Any]
    bounds: Any
    solved: float | None
    population: int
    generations: int
    method: str = "ga"
    noisy: bool = True
    maximized: bool = True
    trace: Trace | None = None

    @property
    def is_control(self) -> bool:
        """Whether a candidate is a policy, and its score a mean return."""
        return self.noisy and self.solved is not None

    def solve(
        self,
        population: int,
        generations: int | None,
        seed: int,
        device: DeviceChoice = None,
        progress: Progress | None = None,
        **options: Any,
    ) -> Result:
        """Runs the search. `options` are passed on to `minimize` or `maximize`."""
        return (maximize if self.maximized else minimize)(
            self.score,
            self.bounds,
            population=population,
            generations=generations,
            seed=seed,
            device=device,
            progress=progress,
            **{"method": self.method, "args": (Random(seed),) * self.noisy, **options},
        )

    def for_export(self, seed: int) -> dict[str, Any]:
        """Returns the keywords with which `wgfuse.export` writes the same search as a page."""
        return {
            "f": self.score,
            "bounds": self.bounds,
            "args": (Random(seed),) * self.noisy,
            "maximize": self.maximized,
            "method": self.method,
            "population": self.population,
            "trace": self.trace,
            "title": f"Evolve a policy for {self.title}" if self.is_control else None,
        }

    def is_solved(self, score: float) -> bool:
        """Returns whether `score` is at least as good as `solved`."""
        if self.solved is None:
            return False
        return score >= self.solved if self.maximized else score <= self.solved


def _function(name: str) -> Task:
    bounds: Sequence[Any] = [(-functions.REACH[name], functions.REACH[name])] * DIMENSIONS
    search = DEFAULT_POPULATION, _GENERATIONS[name], DEFAULT_METHOD
    return Task(name, getattr(functions, name), bounds, 1e-3, *search, noisy=False, maximized=False)


def _control(title: str, module: Any, frame_rate: float, *search: Any) -> Task:
    """`search` holds the score that solves the task, the population, generations and method."""
    score = getattr(module, module.__name__.rpartition(".")[2])
    task = Task(title, score, module.BOUNDS, *search)
    return dataclasses.replace(task, trace=Trace(module.trace, frame_rate=frame_rate))


TASKS = {
    "acrobot": _control("Acrobot-v1", acrobot, 15, -100, 512, 60, "ga"),
    "cartpole": _control("CartPole-v1", cartpole, 50, 475, 256, 20, "ga"),
    "mountaincar": _control("MountainCar-v0", mountaincar, 30, -110, 256, 60, "ga"),
    "pendulum": _control("Pendulum-v1", pendulum, 30, -200, 128, 300, "de"),
    **{name: _function(name) for name in functions.REACH},
}


def task_named(name: str, dimensions: int | None = None) -> Task:
    """Returns a built-in task. Only a test function may be given `dimensions`."""
    if name not in TASKS:
        raise ValueError(
            f"There is no task {name!r}. The tasks are: {', '.join(TASKS)}. A function of your "
            "own is named as FILE.py:FUNCTION."
        )
    task = TASKS[name]
    if dimensions is None:
        return task
    if name not in functions.REACH:
        raise ValueError(f"Only the test functions take dimensions: {', '.join(functions.REACH)}.")
    least = 2 if name == "rosenbrock" else 1
    dimensions = checks.integer("Dimensions", dimensions, least, MAX_DIMENSIONS)
    return dataclasses.replace(task, bounds=task.bounds[:1] * dimensions)
