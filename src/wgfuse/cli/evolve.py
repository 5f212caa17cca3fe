"""`wgfuse evolve`."""

import math
import secrets
import time
from pathlib import Path
from typing import Annotated

import typer

from wgfuse.cli import objectives, options
from wgfuse.cli.bounds import parse_start
from wgfuse.cli.terminal import (
    DeviceOption,
    JsonOption,
    notes,
    plain_errors,
    print_facts,
    print_json,
    showing_log,
)
from wgfuse.cluster import Room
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
    dtype: options.Dtype = None,
    checkpoint: options.Checkpoint = None,
    out: options.Out = None,
    plot: Annotated[
        Path | None, typer.Option(help="Draw the best score of each generation in this file.")
    ] = None,
    islands: options.Islands = None,
    topology: options.Topology = None,
    migration_interval: options.Interval = None,
    room: Annotated[
        str | None, options.together("Join a room, and trade with its peers.", metavar="LINK")
    ] = None,
    hub: Annotated[
        str | None, options.together("Make a room at this hub, and print its link.", metavar="URL")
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
        meeting = _room(room, hub)
        # Peers with one seed would do the same work.
        usual = secrets.randbits(32) if meeting else 0
        given = method, population, seed, islands
        method, population, seed, islands = options.resumed(checkpoint, *given, usual)
        task = objectives.task_for("evolve", name, dimensions, bounds, x0, maximize)
        population = task.population if population is None else population
        if meeting and hub is not None:
            notes.print(f"Share this link, for others to join: {meeting.link}", soft_wrap=True)
        with (
            showing_log("wgfuse.cluster"),
            options.searching(
                f"Evolving {name}",
                task.generations,
                method=method,
                generations=generations,
                time_limit=time_limit,
                target=target,
                patience=patience,
                tol=tol,
                seed=seed,
                islands=islands,
                topology=topology,
                migration_interval=migration_interval,
                room=meeting,
                checkpoint=checkpoint,
                device=device,
                dtype=dtype,
                x0=parse_start(x0) if x0 else None,
                on_fault=on_fault.value,
            ) as keywords,
        ):
            result = task.solve(population, **keywords)
        if as_json:
            print_json(result.to_json())
        else:
            size = f"{population:,} candidates"
            if islands and islands > 1:
                size += f" on each of {islands} islands"
            _summarise(task, result, size, bool(meeting), time.perf_counter() - started)
        if out:
            result.save(out)
        if plot:
            result.plot(plot)
    if not math.isfinite(result.fun):
        raise typer.Exit(1)


def _room(link: str | None, hub: str | None) -> Room | None:
    if link is not None and hub is not None:
        raise ValueError("--room joins a room, and --hub makes a new one. Give one of them.")
    if hub is not None:
        return Room.create(hub)
    return None if link is None else Room(link)


def _summarise(task: Task, result: Result, size: str, in_room: bool, seconds: float) -> None:
    policy = task.is_control
    digits = 7 if result.dtype == "float32" else 15
    score = f"{result.fun:.1f} from fresh starts" if policy else f"{result.fun:.{digits}g}"
    if task.solved is not None:
        verdict = "solved" if task.is_solved(result.fun) else "not solved yet"
        score += f": {verdict} (target {task.solved:g})"
    elif task.noisy:
        score += ", as a mean over fresh random streams"
    print_facts(
        {
            "Task": f"{task.title}, {len(result.x):,} {'genes' if policy else 'parameters'}",
            "Mean return" if policy else "Best score": score,
            **({} if policy else {"At": show_point(result.x, result.dtype)}),
            "Search": f"{result.method}, {size}, {result.nit:,} generations, seed {result.seed}",
            **({"Migrants": f"{result.migrants_received:,} from peers"} if in_room else {}),
            "Ended": result.message,
            **({"Infeasible": f"{result.nonfinite:,} scores"} if result.nonfinite else {}),
            "Time": f"{seconds:.1f} s, compiling included",
            "Device": f"{result.device}, in {result.dtype}",
        }
    )
