"""`wgfuse evolve`."""

import math
import secrets
import time
from pathlib import Path
from typing import Annotated, Unpack

import typer

from wgfuse.cli import objectives, options
from wgfuse.cli.bounds import parse_start
from wgfuse.cli.terminal import (
    JsonOption,
    notes,
    plain_errors,
    print_facts,
    print_json,
    showing_log,
)
from wgfuse.cluster import Room
from wgfuse.core.keywords import spelt_out
from wgfuse.evolve.result import Result, show_point
from wgfuse.workloads.tasks import TASKS, Task


@spelt_out()
def evolve(
    name: Annotated[str, typer.Argument(help=f"FILE.py:FUNCTION, or a task: {', '.join(TASKS)}.")],
    as_json: JsonOption = False,
    out: options.Out = None,
    plot: Annotated[
        Path | None, typer.Option(help="Draw the best score of each generation in this file.")
    ] = None,
    room: Annotated[
        str | None, options.islands_option("Join a room, and trade with its peers.", metavar="LINK")
    ] = None,
    hub: Annotated[
        str | None,
        options.islands_option("Make a room at this hub, and print its link.", metavar="URL"),
    ] = None,
    dimensions: objectives.Dimensions = None,
    bounds: objectives.Bounds = None,
    x0: objectives.Start = None,
    maximize: objectives.Maximize = False,
    on_fault: objectives.Faults = objectives.OnFault.RAISE,
    **flags: Unpack[options.RunFlags],
) -> None:
    """Optimise a function of your own, or evolve the solution of a built-in task."""
    started = time.perf_counter()
    with plain_errors():
        file, _ = objectives.file_and_function(name)
        options.check_outputs(out, plot, flags.get("checkpoint"), file)
        joined = _room(room, hub)
        # Peers that had the same seed would do the same work.
        given = options.keywords_from(flags, default_seed=secrets.randbits(32) if joined else 0)
        task = objectives.task_for("evolve", name, dimensions, bounds, x0, maximize)
        population, islands = given.setdefault("population", task.population), given.get("islands")
        if joined and hub is not None:
            notes.print(f"Share this link, for others to join: {joined.link}", soft_wrap=True)
        given.update(room=joined, x0=parse_start(x0) if x0 else None, on_fault=on_fault.value)
        with (
            showing_log("wgfuse.cluster"),
            options.searching(f"Evolving {name}", task.generations, given) as keywords,
        ):
            result = task.solve(**keywords)
        if as_json:
            print_json(result.to_json())
        else:
            size = f"{population:,} candidates"
            if islands and islands > 1:
                size += f" on each of {islands} islands"
            _summarise(task, result, size, bool(joined), time.perf_counter() - started)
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
