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
    suffix = None if path is None else check_target(Path(path))
    if axes is None:
        # A figure that pyplot does not know of needs no display, and is freed like any object.
        module = require("matplotlib.figure" if suffix else "matplotlib.pyplot", "plot", "Plotting")
        make = module.Figure if suffix else module.figure
        axes = make(figsize=(8, 4.5), layout="constrained").add_subplot()
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    yield axes
    if path is not None:
        with files.replacing(Path(path)) as file:
            axes.figure.savefig(file, format=suffix, dpi=150)
