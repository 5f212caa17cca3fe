"""`minimize` and `maximize`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgfuse.evolve import search
from wgfuse.evolve.problem import DEFAULT_GENERATIONS, DEFAULT_POPULATION, Problem, pose
from wgfuse.evolve.result import Result
from wgfuse.runtime.runner import Fault, Runner
from wgfuse.runtime.selection import DeviceChoice, select

Progress = Callable[[int, float], object]


def minimize(
    f: Callable[..., Any],
    bounds: Any = None,
    *,
    args: Any = (),
    method: str = "ga",
    population: int = DEFAULT_POPULATION,
    generations: int = DEFAULT_GENERATIONS,
    seed: int | None = None,
    device: DeviceChoice = None,
    progress: Progress | None = None,
) -> Result:
    """Searches a box for the `x` that makes `f(x, *args)` smallest, all on one device.

    Args:
        f: The objective, decorated with `fuse` or not. It gets an array and returns a number.
        bounds: A (low, high) pair for each parameter. No point outside them is evaluated.
        args: Further arguments of `f`. A `Random` among them gives all candidates of a generation
            the same stream, and the next generation another.
        method: "ga", a genetic algorithm.
        population: Candidates in each generation.
        generations: How many generations to run.
        seed: The same seed gives the same run on the same device. The default is a fresh one.
        device: As for `map`.
        progress: Called some 20 times a second with the generations done and the latest one's
            best score. It has no effect on the search.
    """
    problem = pose(f, bounds, args, 1.0, method, population, generations, seed)
    return _solve(problem, device, progress)


def maximize(
    f: Callable[..., Any],
    bounds: Any = None,
    *,
    args: Any = (),
    method: str = "ga",
    population: int = DEFAULT_POPULATION,
    generations: int = DEFAULT_GENERATIONS,
    seed: int | None = None,
    device: DeviceChoice = None,
    progress: Progress | None = None,
) -> Result:
    """As `minimize`, for the largest score. Scores in the result are as `f` returns them."""
    problem = pose(f, bounds, args, -1.0, method, population, generations, seed)
    return _solve(problem, device, progress)


def _solve(problem: Problem, choice: DeviceChoice, progress: Progress | None) -> Result:
    device = select(choice)
    plan = search.build(problem, device.language)
    runner = Runner(device, plan.program)

    def floats(name: str, offset: int = 0, count: int | None = None) -> NDArray[np.float64]:
        return runner.read(name, offset, count).view(np.float32).astype(np.float64)

    def report() -> None:
        if progress and (done := runner.progress):
            progress(done, problem.sign * floats("history", done - 1, 1).item())

    try:
        runner.run("evolve", problem.generations, between_submits=report)
        for stage in plan.closing:
            runner.run(stage)
    except Fault as fault:
        evolving = fault.progress < problem.generations
        where = f"generation {fault.progress}, candidate {fault.thread}"
        raise fault.site.error(where if evolving else "scoring the finalists") from None

    fun, history = problem.sign * floats("cost").item(), problem.sign * floats("history")
    if math.isfinite(fun):
        message = "Ran the number of generations asked for."
    elif np.isfinite(history).any():
        message = "The best candidates' scores were NaN or infinite on fresh random streams."
    else:
        message = "Every score was NaN or infinite."
    return Result(
        x=np.clip(floats("winner"), *problem.bounds.T),
        fun=fun,
        nit=problem.generations,
        nfev=plan.evaluations,
        success=math.isfinite(fun),
        message=message,
        history=history,
        nonfinite=int(runner.read("failures").sum()),
        seed=problem.random.seed,
        device=str(device.info),
    )
