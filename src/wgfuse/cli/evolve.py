"""`wgfuse evolve`."""

import dataclasses
import math
import time
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from wgfuse.cli import models, options
from wgfuse.cli.bounds import parse_bounds, parse_start
from wgfuse.cli.terminal import DeviceOption, JsonOption, plain_errors, print_facts, print_json
from wgfuse.evolve.problem import DEFAULT_GENERATIONS, DEFAULT_METHOD, DEFAULT_POPULATION
from wgfuse.evolve.result import Result, show_point
from wgfuse.workloads.tasks import DIMENSIONS, TASKS, Task, task_named


class OnFault(StrEnum):
    RAISE = "raise"
    INFEASIBLE = "infeasible"


def _own(text: str, *flags: str, **more: Any) -> Any:
    return typer.Option(*flags, help=text, rich_help_panel="Your own function", **more)


def evolve(
    name: Annotated[str, typer.Argument(help=f"FILE.py:FUNCTION, or a task: {', '.join(TASKS)}.")],
    seed: options.Seed = None,
    population: options.Population = None,
    generations: options.Generations = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
    method: options.Method = None,
    time_limit: options.TimeLimit = None,
    target: options.Target = None,
    patience: options.Patience = None,
    tol: options.Tol = None,
    checkpoint: options.Checkpoint = None,
    out: options.Out = None,
    plot: Annotated[
        Path | None, typer.Option(help="Draw the best score of each generation in this file.")
    ] = None,
    dimensions: Annotated[
        int | None, typer.Option(help="Of a test function.", show_default=str(DIMENSIONS))
    ] = None,
    bounds: Annotated[
        list[str] | None,
        _own("As in 0:20 0:10, or kp=0:20 n=1:9:int rate=1e-4:1:log, or -5:5x10 for ten alike."),
    ] = None,
    x0: Annotated[list[str] | None, _own("A point to start from, as in 4,1 or kp=4,kd=1.")] = None,
    maximize: Annotated[bool, _own("Seek the largest score.", "--maximize")] = False,
    on_fault: Annotated[OnFault, _own("What to do if it raises for a candidate.")] = OnFault.RAISE,
) -> None:
    """Optimise a function of your own, or evolve the solution of a built-in task."""
    started = time.perf_counter()
    with plain_errors():
        file, function = _file_and_function(name)
        options.check_outputs(out, plot, checkpoint, file)
        method, population, seed = options.resumed(checkpoint, method, population, seed)
        if file and dimensions is not None:
            raise ValueError("--dimensions is for the test functions. Here, --bounds gives them.")
        if file and not bounds and not x0:
            raise ValueError(f"Say where to search, as in: wgfuse evolve {name} --bounds 0:20 0:10")
        if maximize and not file:
            raise ValueError("--maximize is for a function of your own. A task has its direction.")
        task = _task_for(file, function, maximize) if file else task_named(name, dimensions)
        task = dataclasses.replace(task, bounds=parse_bounds(bounds)) if bounds else task
        if bounds and not file and task.noisy and len(task.bounds) != len(TASKS[name].bounds):
            raise ValueError(f"{name} has {len(TASKS[name].bounds)} genes, and each needs bounds.")
        population = task.population if population is None else population
        with options.searching(
            f"Evolving {name}",
            task.generations,
            method=method,
            generations=generations,
            time_limit=time_limit,
            target=target,
            patience=patience,
            tol=tol,
            seed=seed,
            checkpoint=checkpoint,
            device=device,
            x0=parse_start(x0) if x0 else None,
            on_fault=on_fault.value,
        ) as keywords:
            result = task.solve(population, **keywords)
        if as_json:
            print_json(result.to_json())
        else:
            _summarise(task, result, population, time.perf_counter() - started)
        if out:
            result.save(out)
        if plot:
            result.plot(plot)
    if not math.isfinite(result.fun):
        raise typer.Exit(1)


def _file_and_function(name: str) -> tuple[Path | None, str]:
    if name.endswith(".py"):
        return Path(name), ""
    file, _, function = name.rpartition(":")
    return Path(file) if file else None, function


def _task_for(file: Path, name: str, maximize: bool) -> Task:
    function = models.load_function(file, name)
    search = DEFAULT_POPULATION, DEFAULT_GENERATIONS, DEFAULT_METHOD
    return Task(name, function, None, None, *search, models.takes_stream(function), maximize)


def _summarise(task: Task, result: Result, population: int, seconds: float) -> None:
    policy = task.noisy and task.solved is not None
    score = f"{result.fun:.1f} from fresh starts" if policy else f"{result.fun:.7g}"
    if task.solved is not None:
        verdict = "solved" if task.is_solved(result.fun) else "not solved yet"
        score += f": {verdict} (target {task.solved:g})"
    elif task.noisy:
        score += ", as a mean over fresh random streams"
    size = f"{population:,} candidates, {result.nit:,} generations, seed {result.seed}"
    print_facts(
        {
            "Task": f"{task.title}, {len(result.x):,} {'genes' if policy else 'parameters'}",
            "Mean return" if policy else "Best score": score,
            **({} if policy else {"At": show_point(result.x)}),
            "Search": f"{result.method}, {size}",
            "Ended": result.message,
            **({"Infeasible": f"{result.nonfinite:,} scores"} if result.nonfinite else {}),
            "Time": f"{seconds:.1f} s, compiling included",
            "Device": result.device,
        }
    )
