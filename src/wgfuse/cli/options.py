"""The options of every command that runs a search."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from wgfuse.cli.terminal import notes
from wgfuse.core import figures, files
from wgfuse.evolve import checkpoint as checkpoints
from wgfuse.evolve.problem import DEFAULT_INTERVAL, METHODS, TOPOLOGIES, limits_in
from wgfuse.evolve.progress import bar
from wgfuse.runtime.selection import resolve


def _search(text: str, default: bool | str = True, **more: Any) -> Any:
    return typer.Option(help=text, show_default=default, rich_help_panel="Search", **more)


def together(text: str, default: bool | str = False, **more: Any) -> Any:
    return typer.Option(help=text, show_default=default, rich_help_panel="Islands", **more)


Method = Annotated[str | None, _search(f"One of {', '.join(METHODS)}.", "the task's")]
Population = Annotated[
    int | None, _search("Candidates in each generation, on each island.", "the task's")
]
Generations = Annotated[
    int | None,
    _search("The most to run.", "the task's, or no limit with --time-limit or --patience"),
]
TimeLimit = Annotated[float | None, _search("Stop after so many seconds of search.")]
Target = Annotated[float | None, _search("Stop at a score that is at least this good.")]
Patience = Annotated[int | None, _search("Stop after so many generations with no gain.")]
Tol = Annotated[float | None, _search("A gain of no more than this counts as none.")]
Seed = Annotated[int | None, _search("The same seed repeats a run on the same device.", "0")]
Checkpoint = Annotated[Path | None, _search("Keep the search in this file, and resume from it.")]
Islands = Annotated[
    int | None, together("Populations that evolve apart, and trade champions.", "1")
]
Topology = Annotated[str | None, together(f"Who sends to whom: {', '.join(TOPOLOGIES)}.", "ring")]
Interval = Annotated[int | None, together("Generations between migrations.", str(DEFAULT_INTERVAL))]
Dtype = Annotated[
    str | None,
    _search("float64, or float32, which is faster.", "float64, or float32 for a built-in task"),
]
Out = Annotated[Path | None, typer.Option(help="Save the result in this file, as JSON.")]


def check_outputs(out: Path | None, plot: Path | None, *others: Path | None) -> None:
    """Before the work, so that a slip in a path loses none of it, and overwrites no other file."""
    taken = [path.resolve() for path in others if path]
    for flag, path in ("--out", out), ("--plot", plot):
        if path and path.resolve() in taken:
            raise ValueError(f"{flag} would overwrite {path}, which this command also uses.")
        if path:
            (figures.check_target if flag == "--plot" else files.check_writable)(path)
            taken.append(path.resolve())


def resumed(
    checkpoint: Path | None,
    method: str | None,
    population: int | None,
    seed: int | None,
    islands: int | None,
    usual_seed: int = 0,
) -> tuple[str | None, int | None, int, int | None]:
    """What was not given comes from the checkpoint, if there is one."""
    saved = checkpoints.read(checkpoint) if checkpoint else None
    method, population, seed, islands = checkpoints.settings(
        saved, method, population, seed, islands
    )
    return method, population, usual_seed if seed is None else seed, islands


@contextmanager
def searching(title: str, usual: int, **options: Any) -> Iterator[dict[str, Any]]:
    """Shows a bar, and gives keywords for `minimize`: the options that were set, and the bar's.

    `usual` is the number of generations, if nothing else would end the search.
    """
    options = {name: value for name, value in options.items() if value is not None}
    limits, device = limits_in(options, usual), resolve(options.get("device"))
    with bar(title, limits) as report:
        yield {**options, "generations": limits.generations, "progress": report}
    if device.kind != "gpu" and "device" not in options:
        notes.print("This did not run on a GPU. `wgfuse devices` shows why.", style="dim")
