"""`wgfuse evolve`."""

import math
import time
from pathlib import Path
from typing import Annotated

import typer

from wgfuse.cli import objectives, options
from wgfuse.cli.bounds import parse_start
from wgfuse.cli.terminal import DeviceOption, JsonOption, plain_errors, print_facts, print_json
from wgfuse.evolve.result import Result, show_point
from wgfuse.workloads.tasks import TASKS, Task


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
    dimensions: objectives.Dimensions = None,
    bounds: objectives.Bounds = None,
    x0: objectives.Start = None,
    maximize: objectives.Maximize = False,
    on_fault: objectives.Faults = objectives.OnFault.RAISE,
) -> None:
    """Optimise a function of your own, or evolve the solution of a built-in task."""
    started = time.perf_counter()
    with plain_errors():
        file, _ = objectives.file_and_function(name)
        options.check_outputs(out, plot, checkpoint, file)
        method, population, seed = options.resumed(checkpoint, method, population, seed)
        task = objectives.task_for("evolve", name, dimensions, bounds, x0, maximize)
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
