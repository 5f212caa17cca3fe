"""What to optimise, from the command line: a task's name, or `model.py:function` with bounds."""

import dataclasses
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from wgfuse.cli import user_modules
from wgfuse.cli.bounds import parse_bounds
from wgfuse.core.errors import warn
from wgfuse.evolve.problem import DEFAULT_GENERATIONS, DEFAULT_METHOD, DEFAULT_POPULATION
from wgfuse.evolve.trace import Trace
from wgfuse.workloads.tasks import DIMENSIONS, Task, task_named


class OnFault(StrEnum):
    RAISE = "raise"
    INFEASIBLE = "infeasible"


def own(text: str, *flags: str, **more: Any) -> Any:
    return typer.Option(*flags, help=text, rich_help_panel="Your own function", **more)


Dimensions = Annotated[
    int | None,
    typer.Option(help="The number of parameters of a test function.", show_default=str(DIMENSIONS)),
]
Bounds = Annotated[
    list[str] | None,
    own("As in 0:20 0:10, or kp=0:20 n=1:9:int rate=1e-4:1:log, or -5:5x10 for ten alike."),
]
Start = Annotated[list[str] | None, own("A point to start from, as in 4,1 or kp=4,kd=1.")]
Maximize = Annotated[bool, own("Seek the largest score.", "--maximize")]
Faults = Annotated[OnFault, own("What to do if it raises for a candidate.")]


def file_and_function(name: str) -> tuple[Path | None, str]:
    if name.endswith(".py"):
        return Path(name), ""
    file, _, function = name.rpartition(":")
    return Path(file) if file else None, function


def task_for(
    command: str,
    name: str,
    dimensions: int | None,
    bounds: list[str] | None,
    x0: list[str] | None,
    maximize: bool,
    trace: str | None = None,
) -> Task:
    """`trace` names another function of the same file."""
    file, function = file_and_function(name)
    if file and dimensions is not None:
        raise ValueError("--dimensions is for the test functions. Here, --bounds gives them.")
    if file and not bounds and not x0:
        example = f"wgfuse {command} {name if function else f'{file}:FUNCTION'} --bounds 0:20 0:10"
        raise ValueError(f"Say where to search, as in: {example}")
    if maximize and not file:
        raise ValueError("--maximize is for a function of your own. A task has its direction.")
    if trace is not None and not file:
        raise ValueError("--trace is for a function of your own.")
    task = _own_task(file, function, maximize, trace) if file else task_named(name, dimensions)
    if not bounds:
        return task
    given = parse_bounds(bounds)
    if not file:
        _check_count(name, task, dimensions, len(given))
    return dataclasses.replace(task, bounds=given)


def _check_count(name: str, task: Task, dimensions: int | None, pairs: int) -> None:
    if task.is_control and pairs != len(task.bounds):
        raise ValueError(f"{name} has {len(task.bounds)} genes, and each needs bounds.")
    if dimensions not in (None, pairs):
        warn(
            f"--dimensions is {dimensions}, but --bounds gives {pairs}, and that counts. To repeat "
            f"a range, write it as -5:5x{dimensions}."
        )
    if not task.is_control:
        task_named(name, pairs)  # It refuses a number that the function is not defined for.


def _own_task(file: Path, name: str, maximize: bool, trace: str | None) -> Task:
    module = user_modules.run(file)
    function = user_modules.function_in(module, file, name)
    drawing = None
    if trace is not None:
        given = getattr(module, trace := trace.removeprefix(f"{file}:"), None)
        drawing = (
            given
            if isinstance(given, Trace)
            else Trace(user_modules.function_in(module, file, trace))
        )
    search = DEFAULT_POPULATION, DEFAULT_GENERATIONS, DEFAULT_METHOD
    return Task(
        name, function, None, None, *search, user_modules.takes_stream(function), maximize, drawing
    )
