"""`wgfuse evolve`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer
from rich import progress
from rich.table import Table

from wgfuse.cli.terminal import DeviceOption, JsonOption, notes, plain_errors, print_json, results
from wgfuse.evolve.optimise import Progress
from wgfuse.evolve.result import Result
from wgfuse.runtime.selection import resolve
from wgfuse.workloads.tasks import TASKS, Task, task_named


def evolve(
    name: Annotated[str, typer.Argument(help=f"The task: {', '.join(TASKS)}.")],
    seed: Annotated[int, typer.Option(help="The same seed repeats a run on the same device.")] = 0,
    population: Annotated[
        int | None, typer.Option(help="Candidates in each generation.", show_default="the task's")
    ] = None,
    generations: Annotated[
        int | None, typer.Option(help="Generations to run.", show_default="the task's")
    ] = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Evolve a policy for a control task."""
    started = time.perf_counter()
    with plain_errors():
        task, info = task_named(name), resolve(device)
        population = task.population if population is None else population
        generations = task.generations if generations is None else generations
        with _bar(f"Evolving {name}", generations) as report:
            result = task.solve(population, generations, seed, info, report)
    if as_json:
        print_json(result.to_json())
    else:
        _summarise(task, result, population, time.perf_counter() - started)
        if info.kind != "gpu" and device is None:
            notes.print("This did not run on a GPU. `wgfuse devices` shows why.", style="dim")


@contextmanager
def _bar(title: str, generations: int) -> Iterator[Progress]:
    bar = progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[note]}"),
        console=notes,
    )
    line = bar.add_task(title, total=generations, note="compiling")
    with bar.live:
        try:
            yield lambda done, best: bar.update(line, completed=done, note=f"best {best:.1f}")
        except Exception:
            bar.live.transient = True  # Leaves the error's message on its own.
            raise
    if not notes.is_terminal:
        notes.line()


def _summarise(task: Task, result: Result, population: int, seconds: float) -> None:
    verdict = "solved" if result.fun >= task.solved else "not solved yet"
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold")
    table.add_row("Task", f"{task.title}, {len(result.x)} genes")
    table.add_row(
        "Mean return", f"{result.fun:.1f} from fresh starts: {verdict} (target {task.solved:g})"
    )
    table.add_row(
        "Search", f"{population:,} candidates, {result.nit:,} generations, seed {result.seed}"
    )
    table.add_row("Time", f"{seconds:.1f} s, compiling included")
    table.add_row("Device", result.device)
    results.print(table)
