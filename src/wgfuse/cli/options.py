"""The options of every command that runs a search."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from wgfuse.cli.terminal import DeviceOption, notes
from wgfuse.core import figures, files
from wgfuse.core.keywords import Keywords
from wgfuse.evolve.checkpoints.checkpoint import read, with_saved
from wgfuse.evolve.problem import DEFAULT_INTERVAL, DEFAULT_TOPOLOGY, METHODS, TOPOLOGIES, limits_of
from wgfuse.evolve.progress import bar
from wgfuse.runtime.selection import resolve


def _search(text: str, default: bool | str = True, **more: Any) -> Any:
    return typer.Option(help=text, show_default=default, rich_help_panel="Search", **more)


def islands_option(text: str, default: bool | str = False, **more: Any) -> Any:
    return typer.Option(help=text, show_default=default, rich_help_panel="Islands", **more)


class SearchFlags(Keywords, total=False):
    """A flag for each keyword of `minimize` that every kind of search takes, even on a page."""

    method: Annotated[str | None, _search(f"One of {', '.join(METHODS)}.", "the task's")]
    population: Annotated[
        int | None, _search("Candidates in each generation, on each island.", "the task's")
    ]
    generations: Annotated[
        int | None,
        _search("The most to run.", "the task's, or no limit with --time-limit or --patience"),
    ]
    time_limit: Annotated[float | None, _search("Stop after so many seconds of search.")]
    target: Annotated[float | None, _search("Stop at a score that is at least this good.")]
    patience: Annotated[int | None, _search("Stop after so many generations with no gain.")]
    tol: Annotated[float | None, _search("A gain of no more than this counts as none.")]
    seed: Annotated[int | None, _search("The same seed repeats a run on the same device.", "0")]
    dtype: Annotated[
        str | None,
        _search("float64, or float32, which is faster.", "float64, or float32 for a built-in task"),
    ]
    islands: Annotated[
        int | None, islands_option("Populations that evolve apart, and exchange their best.", "1")
    ]
    topology: Annotated[
        str | None, islands_option(f"Who sends to whom: {', '.join(TOPOLOGIES)}.", DEFAULT_TOPOLOGY)
    ]
    migration_interval: Annotated[
        int | None, islands_option("Generations between migrations.", str(DEFAULT_INTERVAL))
    ]


class RunFlags(SearchFlags, total=False):
    """Those, and the flags of a search that runs in this process."""

    checkpoint: Annotated[Path | None, _search("Keep the search in this file, and resume from it.")]
    device: DeviceOption


Out = Annotated[Path | None, typer.Option(help="Save the result in this file, as JSON.")]


def check_outputs(out: Path | None, plot: Path | None, *others: Path | None) -> None:
    """Call it before the work, so that a mistyped path loses no work and overwrites no input."""
    taken = [path.resolve() for path in others if path]
    for flag, path in ("--out", out), ("--plot", plot):
        if path and path.resolve() in taken:
            raise ValueError(f"{flag} would overwrite {path}, which this command also uses.")
        if path:
            (figures.check_target if flag == "--plot" else files.check_writable)(path)
            taken.append(path.resolve())


def keywords_from(flags: Mapping[str, Any], default_seed: int = 0) -> dict[str, Any]:
    """The flags that were given, completed from their checkpoint if they name one."""
    path = flags.get("checkpoint")
    given = {name: value for name, value in flags.items() if value is not None}
    return {"seed": default_seed, **with_saved(given, read(path) if path else None)}


@contextmanager
def searching(
    title: str, default_generations: int, options: Mapping[str, Any]
) -> Iterator[dict[str, Any]]:
    """Shows a progress bar, and gives `options` with the keywords that make `minimize` fill it."""
    limits, device = limits_of(options, default_generations), resolve(options.get("device"))
    with bar(title, limits) as report:
        yield {**options, "generations": limits.generations, "progress": report}
    if device.kind != "gpu" and "device" not in options:
        notes.print("This did not run on a GPU. `wgfuse devices` shows why.", style="dim")
