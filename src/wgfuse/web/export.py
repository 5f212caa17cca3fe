"""`export`: an optimisation as one self-contained HTML file."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, Unpack

from wgfuse.compiler.targets import ANY_GPU, Target
from wgfuse.core.files import FilePath, check_writable, expanded, write_atomically
from wgfuse.core.keywords import spelt_out
from wgfuse.core.links import hub_url
from wgfuse.core.program import DEFAULT_BINDING_WORDS, BufferSpec
from wgfuse.evolve import result, search
from wgfuse.evolve import trace as tracing
from wgfuse.evolve.kernels import final_selection
from wgfuse.evolve.options import SearchOptions, check_keywords
from wgfuse.evolve.problem import DEFAULTS, METHODS, Limits, Problem, limits_of, problem_of
from wgfuse.evolve.rooms import MAX_PARAMETERS, SharedProblem
from wgfuse.evolve.trace import Trace
from wgfuse.fusion.arguments import INPUTS
from wgfuse.fusion.builder import ProgramBuilder
from wgfuse.fusion.fused import name_of
from wgfuse.runtime.runner import MAX_DISPATCHES
from wgfuse.web import pages, settings
from wgfuse.web.listing import listing

MAX_DATA_BYTES = 4 * DEFAULT_BINDING_WORDS


@spelt_out(**DEFAULTS)
def export(
    path: FilePath,
    f: Callable[..., Any],
    bounds: Any = None,
    *,
    maximize: bool = False,
    trace: Trace | Callable[..., Any] | None = None,
    title: str | None = None,
    hub: str | None = None,
    **options: Unpack[SearchOptions],
) -> None:
    """Writes a web page that runs `minimize(f, bounds, ...)` on the GPU of whoever opens it.

    The page is one HTML file, which needs no server, no network and no Python. Its visitor can
    change the population, the generations, the seed and the objective's numeric arguments, watch
    the search, and download the result. Whoever has the page can read all of `args`, and the source
    of `f` and of the functions that it calls.

    Browsers have no float64, so a page emulates it, and `dtype="float32"` is many times faster. The
    method `"cma"` is refused, as it runs in Python. So are `minimize`'s `callback`, `checkpoint`,
    `room` and `cluster`, while its `device` and `progress` are accepted and have no effect.

    Args:
        path: The file to write, such as `"fit.html"`. One that exists is replaced.
        f: The objective, as for `minimize`.
        bounds: The range of each parameter, as for `minimize`.
        maximize: Whether to search for the largest score, as `maximize` does.
        trace: What to draw of the best candidate: a `Trace`, or just its function.
        title: The page's heading. The default names `f`.
        hub: The URL of a hub, at which the page offers to open a room.

    Raises:
        CompileError: If `f` or the trace uses something that a kernel cannot do.
        ValueError: If the objective's data come to more than 128 MiB.
    """
    if callable(path):
        raise TypeError('The path comes first, as in: export("page.html", f, bounds)')
    for name in "callback", "checkpoint":
        if options.get(name) is not None:
            raise TypeError(f"A page has no Python and no files, so it takes no `{name}`.")
    for name in "room", "cluster":
        if options.get(name) is not None:
            raise TypeError(f"A page takes no `{name}`. Its visitor can open a room, or join one.")
    check_keywords(options, "maximize", "trace", "title", "hub")
    check_writable(file := expanded(path))
    problem = problem_of(f, bounds, options, maximize=maximize, in_room=True)
    if problem.genes > MAX_PARAMETERS:
        problem = dataclasses.replace(problem, in_room=False)
    limits = limits_of(options)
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


class _Build:
    """The programs of a page for one target, and what is needed to describe them."""

    def __init__(
        self, problem: Problem, limits: Limits, trace: Trace | None, target: Target
    ) -> None:
        self.builders = searcher, tracer = [
            ProgramBuilder(lambda _: target, problem.space.precision) for _ in range(2)
        ]
        self.plan = search.build(problem, limits, searcher, MAX_DISPATCHES)
        self.recipe = searcher.recipe(self.plan.program)
        self.programs = {"search": self.plan.program}
        if trace:
            program, self.parts = tracing.build(problem, trace.function, tracer)
            # The page has the arguments once, and writes them to both programs.
            empty = {INPUTS.name: BufferSpec(program.buffers[INPUTS.name].words)}
            self.programs["trace"] = dataclasses.replace(
                program, buffers={**program.buffers, **empty}
            )

    def to_json(self) -> dict[str, Any]:
        programs = {name: each.to_json() for name, each in self.programs.items()}
        return {"programs": programs, "recipe": self.recipe}


def _changes(old: Any, new: Any) -> Any:
    """The parts of some JSON that differ, for `changed` in web/static/search/formula.js."""
    if not isinstance(old, dict) or not isinstance(new, dict):
        return new
    keys = (key for key in old | new if old.get(key) != new.get(key))
    return {key: _changes(old.get(key), new.get(key)) for key in keys}


def _describe(problem: Problem, limits: Limits, trace: Trace | None) -> dict[str, Any]:
    """The data that the page's script reads: most of its type `Page`."""
    opened, space = settings.left_open(problem), problem.space
    usual = plain = _Build(opened, limits, trace, ANY_GPU)
    if any(builder.uses_workgroups for builder in usual.builders):
        plain = _Build(opened, limits, trace, ANY_GPU.retuned(workgroups=()))
    plan, programs, drawing = usual.plan, usual.programs, None
    if trace:
        drawing = {
            "caption": trace.title,
            "frameRate": float(trace.frame_rate),
            "parts": [
                {"name": name, "type": part.stored.name, "shape": part.shape, "start": part.start}
                for name, part in usual.parts
            ],
        }
    specs = (buffer for each in programs.values() for buffer in each.buffers.values())
    if (size := sum(4 * b.words for b in specs if b.data is not None)) > MAX_DATA_BYTES:
        raise ValueError(
            f"The objective's data come to {size / 2**20:,.0f} MiB, and a page holds up to "
            f"{MAX_DATA_BYTES >> 20} MiB. Export a part of them."
        )
    build = usual.to_json()
    packed = {
        **build,
        "oneThread": _changes(build, plain.to_json()),
        "names": space.names,
        "bounds": [[_finite(side) for side in row] for row in space.bounds.tolist()],
    }
    return {
        "python": listing([each for builder in usual.builders for each in builder.functions]),
        "fields": [
            *settings.search_fields(problem, limits),
            *settings.argument_fields(opened, plan, *usual.builders, *plain.builders),
        ],
        "methodName": METHODS[problem.method],
        "rules": {
            "format": result.FORMAT,
            "version": result.FORMAT_VERSION,
            "method": problem.method,
            "dtype": space.real.name,
            "sign": problem.sign,
            "islands": problem.islands.count,
            "slots": problem.slots,
            "selectionStages": plan.selection_stages,
            "selectionEvaluations": final_selection.evaluations(problem.islands.count),
            "seconds": _finite(limits.seconds),
            "target": None if limits.target is None else f"{limits.target:g}",
            "targetCost": _finite(search.target_cost(problem, limits)),
            "patience": limits.patience,
            "tol": limits.tol and f"{limits.tol:g}",
        },
        "room": _room(SharedProblem.of(problem)) if problem.in_room else {},
        "trace": drawing,
        "packed": pages.packed(packed),
    }


def _room(shared: SharedProblem) -> dict[str, Any]:
    identity = shared.identity
    return {
        "name": shared.name,
        "digest": identity.digest,
        "identity": dataclasses.asdict(identity),
    }


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None
