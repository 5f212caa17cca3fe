"""Where a plot goes: onto the caller's axes, into a file, or to pyplot."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from wgfuse.core import files
from wgfuse.core.extras import require

FORMATS = "png", "svg", "pdf", "jpg", "jpeg", "webp", "eps"


def check_target(path: Path) -> str:
    """The file's format. Raises now whatever would keep a plot from being saved there later."""
    require("matplotlib", "plot", "Plotting")
    suffix = path.suffix.lower().lstrip(".")
    if suffix not in FORMATS:
        raise ValueError(f"A plot's name must end in one of .{', .'.join(FORMATS)}. It is {path}.")
    files.check_writable(path)
    return suffix


@contextmanager
def drawing(path: files.FilePath | None, axes: Any) -> Iterator[Any]:
    """Gives axes, and afterwards saves their figure if there is a path."""
    with side_by_side(path, 1, axes) as (only,):
        yield only


@contextmanager
def side_by_side(path: files.FilePath | None, count: int, axes: Any = None) -> Iterator[list[Any]]:
    """The same for a row of new axes."""
    suffix = None if path is None else check_target(files.expanded(path))
    row = _new_axes(count, for_file=bool(suffix)) if axes is None else [axes]
    yield row
    if path is not None:
        with files.replacing(files.expanded(path)) as file:
            row[0].figure.savefig(file, format=suffix, dpi=150)


def _new_axes(count: int, for_file: bool) -> list[Any]:
    # A figure that pyplot does not know of needs no display, and is freed like any object.
    module = require("matplotlib.figure" if for_file else "matplotlib.pyplot", "plot", "Plotting")
    make = module.Figure if for_file else module.figure
    figure = make(figsize=(5 + 3 * count, 4.5), layout="constrained")
    row = list(figure.subplots(1, count, squeeze=False)[0])
    for axes in row:
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    return row
