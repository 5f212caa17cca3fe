"""Finds the loops that keep a row from being shared among more threads, for `explain`."""

from __future__ import annotations

from typing import NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.analysis.long_loops import AnyLoop, outermost_loops
from wgfuse.compiler.passes.analysis.parallel_loops import Parallel, ParallelLoops, Serial
from wgfuse.compiler.passes.analysis.trip_counts import TripCounts
from wgfuse.core.errors import Location

FEWEST_PASSES = 8  # A shorter loop is not worth a mention.
MAX_OBSTACLES = 3
WAVEFRONT = "wavefront"  # The name of the counter of a loop that goes through diagonals.

_STREAM_STATE = "position", "skipped", "first", "earlier"  # The attributes of a `Stream`.


class Obstacle(NamedTuple):
    location: Location
    reason: str


class Parallelism(NamedTuple):
    parallel: tuple[Location, ...] = ()  # The outermost loops whose passes could run side by side.
    obstacles: tuple[Obstacle, ...] = ()  # The outermost first.


def find_parallelism(kernel: ir.Kernel) -> Parallelism:
    """The obstacles lie on the critical path: the longest, even with any number of threads."""
    analysis = ParallelLoops(kernel)
    trips, spans = TripCounts(kernel, analysis.indices), dict[ir.Statement, float]()
    parallel: dict[tuple[str, int], Location] = {}

    def is_parallel(loop: ir.Statement) -> bool:
        return isinstance(loop, ir.For) and isinstance(analysis[loop], Parallel)

    def span(statement: ir.Statement, inside_parallel: bool) -> float:
        passes = trips[statement] if isinstance(statement, AnyLoop) else 1
        if isinstance(statement, ir.For) and passes >= FEWEST_PASSES and is_parallel(statement):
            if (place := statement.location) and not inside_parallel:
                parallel.setdefault((place.file, place.line), place)
            passes, inside_parallel = 1, True
        inner = (span(each, inside_parallel) for block in ir.blocks(statement) for each in block)
        spans[statement] = passes * (1 + sum(inner))
        return spans[statement]

    for statement in kernel.body:
        span(statement, inside_parallel=False)
    obstacles: dict[int, Obstacle] = {}
    block = kernel.body
    while loop := max(outermost_loops(block), key=spans.__getitem__, default=None):
        if loop.location and not is_parallel(loop) and trips[loop] >= FEWEST_PASSES:
            verdict = analysis[loop] if isinstance(loop, ir.For) else None
            obstacles[loop.location.line] = Obstacle(loop.location, _reason(loop, verdict))
        block = loop.body
    return Parallelism(tuple(parallel.values()), tuple(obstacles.values())[:MAX_OBSTACLES])


def _reason(loop: AnyLoop, verdict: Parallel | Serial | None) -> str:
    if not isinstance(verdict, Serial):
        return "only running it tells how many passes it makes"
    if isinstance(loop, ir.For) and loop.index.name == WAVEFRONT:
        return "each cell needs its neighbours. It has been skewed, so that a pass is a diagonal"
    memory = verdict.carried
    if memory is None:
        return "a pass may end it early"
    if _is_position_of_stream(loop, memory):
        return (
            "its passes make varying numbers of random draws. With `rng.spawn`, each could have a "
            "stream of its own"
        )
    if ir.is_variable(memory):
        return f"each pass needs {_named(memory, 'a number')} from the one before"
    return f"one pass may use an element of {_named(memory, 'an array')} that another sets"


def _named(memory: ir.Memory, otherwise: str) -> str:
    return f"`{memory.name}`" if memory.name else otherwise


def _is_position_of_stream(loop: AnyLoop, memory: ir.Memory) -> bool:
    draws = any(isinstance(it, ir.Let) and it.op in ("draw", "philox") for it in ir.walk([loop]))
    return draws and memory.name.strip("_") in _STREAM_STATE
