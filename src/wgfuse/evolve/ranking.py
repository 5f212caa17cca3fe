"""The kernels that every method needs: scoring candidates, and keeping track of the best.

A cost is a score with the sign that makes lower better. One that is not finite becomes infinity.
"""

from __future__ import annotations

import math
from enum import IntEnum
from typing import Any

from wgfuse.compiler.intrinsics import as_score, halt, own
from wgfuse.evolve.floats import FloatLimits
from wgfuse.evolve.method import every_nth

SMOOTHING = 0.1  # The weight of each generation in the level of noisy costs.

# An attempt has settled when its good candidates cost nearly the same, and have stopped gaining.
# Both are relative to the cost. Exact ties would not do, as rounding errors keep a search astir.
NEARLY = 2.0**-5
LEAST_ROUNDINGS = 8  # A gain of fewer rounding errors does not count.
IDLE_GENERATIONS, IDLE_SHARE = 10, 0.2  # It must be idle for so many, and this share of its age.


class Statistic(IntEnum):
    """The floats that say how a search stands."""

    COST = 0  # The champion's.
    LEVEL = 1  # The same, or with noise its moving average.
    MARK = 2  # The level at the last gain that counted.
    STALLED = 3  # Generations since then.
    AGE = 4  # Generations in the present attempt. At zero, a method starts afresh.
    IDLE = 5  # Those since its good candidates last gained.
    GOOD = 6  # What they cost then.
    FINE = 7  # A method sets this to 1 while its steps are tiny.


FIRST_RECORD = math.inf, math.inf, math.inf, 0.0, 0.0, 0.0, math.inf, 0.0


def trial_of(thread: int, trials: int) -> int:
    """The row of a thread's random stream. Each candidate's first trial sees the same one."""
    return thread % trials


def evaluate(
    thread: int,
    tick: int,
    objective: Any,
    names: Any,
    args: Any,
    keywords: Any,
    sign: float,
    points: Any,
    stride: int,
    trials: int,
    costs: Any,
) -> None:
    costs[thread] = math.inf  # It stays so if the objective raises, and that is forgiven.
    point = points[tick % 2 * stride + thread // trials]
    cost = sign * as_score(objective, objective(as_given(point, names), *args, **keywords))
    costs[thread] = cost if math.isfinite(cost) else math.inf


def rest(thread: int, tick: int) -> None:
    """Ends a stage that only scores."""


def as_given(point: Any, names: Any) -> Any:
    """A candidate in the form that the user's functions get."""
    return _named(point, names) if names else own(point)


def _named(point: Any, names: Any) -> dict[str, Any]:
    """An integer comes with its limits, from which the compiler can size the objective's arrays."""
    return {
        name: min(max(int(point[i]), limits[0]), limits[1]) if limits else float(point[i])
        for i, (name, limits) in enumerate(names)
    }


def lead(group: int, _: int, costs: Any, leaders: Any, lows: Any, failures: Any) -> None:
    """The first level of an argmin: each thread takes every nth candidate, for coalesced reads."""
    leader, low, failed = group, math.inf, 0
    for i in every_nth(group, len(costs), len(leaders)):
        cost = costs[i]  # No load depends on another, so a GPU waits for several at once.
        failed += int(cost == math.inf)
        if cost < low:
            leader, low = i, cost
    leaders[group], lows[group] = leader, low
    failures[group] += failed


def best_of(leaders: Any, lows: Any) -> Any:
    """The second level: the row, its cost, and that of the worst leader."""
    best, low, high = 0, lows[0], lows[0]
    for group in every_nth(0, len(lows), 1):
        cost = lows[group]
        high = max(high, cost)
        if cost < low:
            best, low = group, cost
    return int(leaders[best]), low, high


def _takes_over(cost: float, generation: int, record: Any, noisy: bool) -> Any:
    """Costs on different random streams cannot be compared, so with noise the latest wins."""
    return generation == 0 or cost < (math.inf if noisy else record[Statistic.COST])


def keep(
    column: int,
    generation: int,
    points: Any,
    stride: int,
    leaders: Any,
    lows: Any,
    record: Any,
    noisy: bool,
    champion: Any,
) -> None:
    best, cost, _ = best_of(leaders, lows)
    if _takes_over(cost, generation, record, noisy):
        champion[column] = points[generation % 2 * stride + best, column]


def review(
    _: int,
    generation: int,
    leaders: Any,
    lows: Any,
    noisy: bool,
    floats: FloatLimits,
    tol: float,
    best: Any,
    record: Any,
    history: Any,
) -> None:
    """Brings the record and the history up to date."""
    best[0], latest, good = best_of(leaders, lows)
    cost, level, mark, stalled = record[: Statistic.AGE]
    if _takes_over(latest, generation, record, noisy):
        cost = latest
        level = level + SMOOTHING * (cost - level) if noisy and level < math.inf else cost
    mark, stalled = (level, 0.0) if level < mark - tol else (mark, stalled + 1)
    record[: Statistic.AGE] = cost, level, mark, stalled
    _review_attempt(latest, good, noisy, floats, record[Statistic.AGE :])
    history[generation % len(history)] = latest if noisy else cost


def is_over(record: Any, target: float, patience: float) -> Any:
    return record[Statistic.COST] <= target or record[Statistic.STALLED] >= patience


def crown(
    thread: int,
    generation: int,
    leaders: Any,
    lows: Any,
    noisy: bool,
    floats: FloatLimits,
    limits: tuple[float, float, float],
    best: Any,
    record: Any,
    history: Any,
) -> None:
    """Ends a generation, and the search if it has reached its target or stalled."""
    target, patience, tol = limits
    review(thread, generation, leaders, lows, noisy, floats, tol, best, record, history)
    if is_over(record, target, patience):
        halt()


def _review_attempt(
    best: float, good: float, noisy: bool, floats: FloatLimits, attempt: Any
) -> None:
    """Ends one that has settled, in case its optimum was a local one. The champion is kept."""
    age, idle, lowest, fine = attempt
    size = min(abs(good), floats.largest_cost)
    gain = size * (floats.crawling_gain if fine else LEAST_ROUNDINGS * floats.resolution)
    idle, lowest = (0.0, good) if good < lowest - gain else (idle + 1, lowest)
    attempt[:] = age + 1, idle, lowest, 0.0
    share = floats.crawling_share if fine else IDLE_SHARE
    if not noisy and good <= best + NEARLY * size and idle >= IDLE_GENERATIONS + share * age:
        attempt[:] = FIRST_RECORD[Statistic.AGE :]
