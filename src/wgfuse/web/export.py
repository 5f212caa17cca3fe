"""`export`: an optimisation as one self-contained HTML file."""

from __future__ import annotations

import inspect
import json
import math
import os
import re
import textwrap
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any, Literal

from wgfuse.core.files import write_atomically
from wgfuse.evolve import search
from wgfuse.evolve.problem import METHODS, limits_of, pose
from wgfuse.evolve.space import space_of
from wgfuse.fusion.fused import name_of

# In the order of their imports. A page opened from a file cannot load modules, so they are joined.
_MODULES = ("runner.js", "chart.js", "optimise.js")


def export(
    path: str | os.PathLike[str],
    f: Callable[..., Any],
    bounds: Any = None,
    *,
    x0: Any = None,
    args: Any = (),
    method: str | None = None,
    population: int | None = None,
    generations: int | None = None,
    integrality: Any = None,
    on_fault: Literal["raise", "infeasible"] = "raise",
    seed: int | None = None,
) -> None:
    """Writes a page that runs `minimize(f, bounds, ...)` on the GPU of whoever opens it.

    The page needs no server and no network. It holds the source of `f`, and all of `args`.
    """
    space, limits = space_of(bounds, x0, integrality), limits_of(generations)
    problem = pose(f, space, args, 1.0, method, population, seed, on_fault)
    if problem.method == "cma":
        raise ValueError(
            'The method "cma" runs in Python, so a page cannot hold it. Use "de", "snes" or "ga".'
        )
    plan = search.build(problem, limits, "wgsl", limits.generations)
    data = {
        "name": name_of(f),
        "method": METHODS[problem.method],
        "python": _source(f),
        "names": space.names or [f"x[{i}]" for i in range(len(space))],
        "bounds": [[x if math.isfinite(x) else None for x in row] for row in space.bounds.tolist()],
        "evaluations": plan.method.costs.shape[0],
        "generations": limits.generations,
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
