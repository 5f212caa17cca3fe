"""`export`: an optimisation as one self-contained HTML file."""

from __future__ import annotations

import inspect
import json
import os
import re
import textwrap
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any

from wgfuse.core.files import write_atomically
from wgfuse.evolve import search
from wgfuse.evolve.problem import DEFAULT_GENERATIONS, DEFAULT_POPULATION, pose
from wgfuse.fusion.fused import name_of

# In the order of their imports. A page opened from a file cannot load modules, so they are joined.
_MODULES = ("runner.js", "chart.js", "optimise.js")


def export(
    path: str | os.PathLike[str],
    f: Callable[..., Any],
    bounds: Any = None,
    *,
    args: Any = (),
    method: str = "ga",
    population: int = DEFAULT_POPULATION,
    generations: int = DEFAULT_GENERATIONS,
    seed: int | None = None,
) -> None:
    """Writes a page that runs `minimize(f, bounds, ...)` on the GPU of whoever opens it.

    The page needs no server and no network. It holds the source of `f`, and all of `args`.
    """
    problem = pose(f, bounds, args, 1.0, method, population, generations, seed)
    plan = search.build(problem, "wgsl")
    data = {
        "name": name_of(f),
        "python": _source(f),
        "bounds": problem.bounds.tolist(),
        "population": problem.population,
        "generations": problem.generations,
        "closing": plan.closing,
        "program": plan.program.to_json(),
    }
    script = "\n".join(re.sub(r"^import .*\n", "", _static(name), flags=re.M) for name in _MODULES)
    page = Template(_static("optimise.html")).substitute(
        style=_static("style.css"),
        # With no `<` in it, no text of the user's can close the element that holds it.
        data=json.dumps(data).replace("<", "\\u003c"),
        script=script,
    )
    write_atomically(Path(path), page)


def _source(function: Callable[..., Any]) -> str:
    try:
        return textwrap.dedent(inspect.getsource(function))
    except (OSError, TypeError):
        return "# The source is not available."


def _static(name: str) -> str:
    return (resources.files(__package__) / "static" / name).read_text(encoding="utf-8")
