"""`export`: an optimisation as one self-contained HTML file."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import Any, Literal

from wgfuse.core.files import FilePath, check_writable, expanded, write_atomically
from wgfuse.core.links import hub_url
from wgfuse.core.program import BufferSpec
from wgfuse.evolve import finals, result, search
from wgfuse.evolve import trace as tracing
from wgfuse.evolve.company import MAX_PARAMETERS, Terms
from wgfuse.evolve.optimise import refuse_keywords
from wgfuse.evolve.problem import METHODS, Limits, Problem, islands_of, limits_of, pose
from wgfuse.evolve.space import space_of
from wgfuse.evolve.trace import Trace
from wgfuse.fusion.arguments import INPUTS
from wgfuse.fusion.builder import ProgramBuilder
from wgfuse.fusion.fused import name_of, precision_for
from wgfuse.runtime.runner import MAX_DISPATCHES
from wgfuse.web import pages, settings
from wgfuse.web.listing import listing

MAX_DATA_BYTES = 2**27  # What every browser lets a kernel read from one buffer.


def export(
    path: FilePath,
    f: Callable[..., Any],
    bounds: Any = None,
    *,
    x0: Any = None,
    args: Any = (),
    method: str | None = None,
    population: int | None = None,
    generations: int | None = None,
    time_limit: float | None = None,
    target: float | None = None,
    patience: int | None = None,
    tol: float | None = None,
    integrality: Any = None,
    on_fault: Literal["raise", "infeasible"] = "raise",
    seed: int | None = None,
    islands: int | None = None,
    topology: Literal["ring", "full", "none"] | None = None,
    migration_interval: int | None = None,
    dtype: Any = None,
    maximize: bool = False,
    trace: Trace | Callable[..., Any] | None = None,
    title: str | None = None,
    hub: str | None = None,
    **others: Any,
) -> None:
    """Writes a page that runs `minimize(f, bounds, ...)` on the GPU of whoever opens it.

    The page needs no server and no network. It holds all of `args`, and the source of `f` and of
    the functions that it calls. Of `minimize`'s arguments, `device` and `progress` have no effect
    here, and `callback`, `checkpoint`, `room` and `cluster` are refused.

    Args:
        dtype: As for `minimize`. Browsers have no float64, so a page works it out in integers, and
            "float32" is many times faster there.
        maximize: Runs `maximize` instead.
        trace: A function, or a `Trace`, that gives curves or moving shapes for the best candidate.
        title: The page's heading. The default names `f`.
        hub: The URL of a hub, at which the page offers to open a room.
    """
    if callable(path):
        raise TypeError('The path comes first, as in: export("page.html", f, bounds)')
    for name in "callback", "checkpoint":
        if others.pop(name, None) is not None:
            raise TypeError(f"A page has no Python and no files, so it takes no `{name}`.")
    for name in "room", "cluster":
        if others.pop(name, None) is not None:
            raise TypeError(f"A page takes no `{name}`. Its visitor can open a room, or join one.")
    refuse_keywords(name for name in others if name not in ("device", "progress"))
    check_writable(file := expanded(path))
    space = space_of(bounds, x0, integrality, precision_for(f, dtype))
    limits = limits_of(generations, time_limit, target, patience, tol)
    sign, own = -1.0 if maximize else 1.0, islands_of(islands, topology, migration_interval)
    roomy = len(space) <= MAX_PARAMETERS
    problem = pose(f, space, args, sign, method, population, seed, on_fault, own, in_room=roomy)
    if problem.method == "cma":
        raise ValueError(
            'The method "cma" runs in Python, so a page cannot hold it. Use "de", "snes" or "ga".'
        )
    drawing = trace if trace is None or isinstance(trace, Trace) else Trace(trace)
    write_atomically(file, page_of(problem, limits, drawing, title, hub))


def page_of(
    problem: Problem, limits: Limits, trace: Trace | None, title: str | None, hub: str | None = None
) -> str:
    """The HTML of a search."""
    name = name_of(problem.objective)
    usual = f"{'Maximise' if problem.sign < 0 else 'Minimise'} {name}"
    data = {
        "title": usual if title is None else str(title),
        "name": name,
        "hub": None if hub is None else hub_url(str(hub)),
    }
    return pages.page("optimise", data | _describe(problem, limits, trace), pages.ANY_HUB)


def _describe(problem: Problem, limits: Limits, trace: Trace | None) -> dict[str, Any]:
    """Most of `Page` in static/optimise.js."""
    opened, space = settings.left_open(problem), problem.space
    searcher, tracer = (ProgramBuilder(precision=space.precision) for _ in range(2))
    plan = search.build(opened, limits, searcher, MAX_DISPATCHES)
    programs, drawing = {"search": plan.program}, None
    if trace:
        program, parts = tracing.build(opened, trace.function, tracer)
        # The page has the arguments once, and writes them to both programs.
        buffers = {**program.buffers, INPUTS.name: BufferSpec(program.buffers[INPUTS.name].words)}
        programs["trace"] = dataclasses.replace(program, buffers=buffers)
        drawing = {
            "caption": trace.title,
            "frameRate": float(trace.frame_rate),
            "parts": [
                {"name": name, "type": part.stored.name, "shape": part.shape, "start": part.start}
                for name, part in parts
            ],
        }
    buffers_ = (buffer for each in programs.values() for buffer in each.buffers.values())
    if (size := sum(4 * b.words for b in buffers_ if b.data is not None)) > MAX_DATA_BYTES:
        raise ValueError(
            f"The objective's data come to {size / 2**20:,.0f} MiB, and a page holds up to "
            f"{MAX_DATA_BYTES >> 20} MiB. Export a part of them."
        )
    packed = {
        "programs": {name: each.to_json() for name, each in programs.items()},
        "names": space.names,
        "bounds": [[_finite(side) for side in row] for row in space.bounds.tolist()],
    }
    return {
        "python": listing([*searcher.functions, *tracer.functions]),
        "fields": [
            *settings.search_fields(problem, limits),
            *settings.argument_fields(opened, plan, searcher, tracer),
        ],
        "recipe": searcher.recipe(plan.program),
        "methodName": METHODS[problem.method],
        "rules": {
            "format": result.FORMAT,
            "version": result.FORMAT_VERSION,
            "method": problem.method,
            "dtype": space.real.name,
            "sign": problem.sign,
            "islands": problem.islands.count,
            "seats": problem.seats,
            "closing": plan.closing,
            "finals": finals.evaluations(problem.islands.count),
            "seconds": _finite(limits.seconds),
            "target": None if limits.target is None else f"{limits.target:g}",
            "targetCost": _finite(search.target_cost(problem, limits)),
            "patience": limits.patience,
            "tol": limits.tol and f"{limits.tol:g}",
        },
        "room": _room(Terms.of(problem)) if problem.in_room else {},
        "trace": drawing,
        "packed": pages.packed(packed),
    }


def _room(terms: Terms) -> dict[str, Any]:
    identity = terms.identity
    return {"name": terms.name, "digest": identity.digest, "identity": dataclasses.asdict(identity)}


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None
