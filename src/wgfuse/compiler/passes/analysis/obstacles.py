"""Finds the loops that keep a row from being shared among more threads, for `explain`."""

from __future__ import annotations

import re
from typing import NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.analysis.long_loops import AnyLoop, outermost_loops
from wgfuse.compiler.passes.analysis.parallel_loops import Parallel, ParallelLoops
from wgfuse.compiler.passes.analysis.trip_counts import TripCounts
from wgfuse.core.errors import Location

FEWEST_PASSES = 8  # A shorter loop is not worth a mention.
FEWEST_IN_LIBRARY = 64  # Nor is a bisection, say, inside a call that the user cannot change.
MAX_OBSTACLES = 3
WAVEFRONT = "wavefront"  # The name of the counter of a loop that goes through diagonals.
BLOCK = "block"  # And that of one that goes through blocks of a stencil's steps.

_STREAM_STATE = "position", "skipped", "first", "earlier"  # The attributes of a `Stream`.


class Obstacle(NamedTuple):
    location: Location
    reason: str


class Parallelism(NamedTuple):
    parallel: tuple[Location, ...] = ()  # The outermost loops whose passes could run side by side.
    obstacles: tuple[Obstacle, ...] = ()  # The outermost first.
    forks: bool = False  # Whether a CPU's cores share some loop.
    width: int = 1  # The most passes of a loop that run at once in the lanes of its vectors.

    def as_divided(self, kernel: ir.Kernel) -> Parallelism:
        """The same, with what a CPU has made of the loops."""
        loops = [each for each in ir.walk(kernel.body) if isinstance(each, ir.For)]
        width = max((loop.width for loop in loops), default=1)
        return self._replace(forks=any(loop.forks for loop in loops), width=width)


def find_parallelism(kernel: ir.Kernel) -> Parallelism:
    """The obstacles lie on the critical path: the longest, even with any number of threads."""
    analysis = ParallelLoops(kernel)
    trips, spans = TripCounts(kernel, analysis.indices), dict[ir.Statement, float]()
    parallel: dict[Location, None] = {}

    def is_parallel(loop: ir.Statement) -> bool:
        return isinstance(loop, ir.For) and isinstance(analysis[loop], Parallel)

    def span(statement: ir.Statement, inside_parallel: bool) -> float:
        passes = trips[statement] if isinstance(statement, AnyLoop) else 1
        if isinstance(statement, ir.For) and passes >= FEWEST_PASSES and is_parallel(statement):
            if (place := statement.location) and not inside_parallel:
                parallel[place] = None
            passes, inside_parallel = 1, True
        inner = (span(each, inside_parallel) for block in ir.blocks(statement) for each in block)
        spans[statement] = passes * (1 + sum(inner))
        return spans[statement]

    for statement in kernel.body:
        span(statement, inside_parallel=False)
    obstacles: dict[tuple[str, int], Obstacle] = {}
    block = kernel.body
    while loop := max(outermost_loops(block), key=spans.__getitem__, default=None):
        block, place = loop.body, loop.location
        if not place or is_parallel(loop):
            continue
        fewest = FEWEST_PASSES if _is_written_out(place) else FEWEST_IN_LIBRARY
        if trips[loop] >= fewest or (isinstance(loop, ir.For) and loop.index.name == BLOCK):
            reason = _reason(loop, place, analysis)
            obstacles.setdefault((place.file, place.line), Obstacle(place, reason))
    # The copies that a serial loop makes of its arrays have its location, but are not its passes.
    serial = {each.location for each in obstacles.values()}
    found = tuple(place for place in parallel if place not in serial)
    return Parallelism(found, tuple(obstacles.values())[:MAX_OBSTACLES])


def _is_written_out(place: Location) -> bool:
    """Whether a loop there is the user's own, and not part of an operation on arrays."""
    return bool(re.search(r"\b(for|while)\b", place.text[place.start : place.stop]))


def _reason(loop: AnyLoop, place: Location, analysis: ParallelLoops) -> str:
    if not _is_written_out(place):
        return "each step of this operation needs the one before"
    if isinstance(loop, ir.Loop):
        return "the number of its iterations is not known until it ends"
    if loop.index.name == WAVEFRONT:
        return "each cell needs its neighbours. Threads fill the table one diagonal at a time"
    if loop.index.name == BLOCK:
        return "each step needs the last. Tiles of the grid take several steps between waits"
    verdict = analysis.examine(loop)
    if isinstance(verdict, Parallel) or (memory := verdict.carried) is None:
        return "an iteration may end it early"
    if _is_position_of_stream(loop, memory):
        return (
            "its iterations make varying numbers of random draws. With `rng.spawn`, each could "
            "have a stream of its own"
        )
    # A variable that a comprehension's line does not mention belongs to a function like `max`.
    own = place.text[place.start :].startswith("for ") or memory.name in re.split(r"\W", place.text)
    name = f"`{memory.name}`" if memory.name and own else ""
    if ir.is_variable(memory):
        return f"each iteration needs {name or 'a number'} from the one before"
    return f"one iteration may use an element of {name or 'an array'} that another sets"


def _is_position_of_stream(loop: AnyLoop, memory: ir.Memory) -> bool:
    draws = any(isinstance(it, ir.Let) and it.op in ("draw", "philox") for it in ir.walk([loop]))
    return draws and memory.name.strip("_") in _STREAM_STATE
