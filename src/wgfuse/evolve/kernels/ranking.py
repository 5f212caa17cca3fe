"""The kernels that score candidates, keep the incumbent, and decide when to restart or stop.

A *cost* is a score with the sign that makes lower better, and infinity if it is not finite. The
*incumbent* is the best candidate so far. An *attempt* is the generations since the last restart.
"""

from __future__ import annotations

import math
from enum import IntEnum
from typing import Any

from wgfuse.compiler.intrinsics import as_score, halt, own
from wgfuse.evolve.kernels.threads import every_nth
from wgfuse.evolve.space import FloatLimits

SMOOTHING = 0.1  # The weight of each generation in the moving average of noisy costs.

# An attempt has converged when its good candidates cost nearly the same, and no longer improve.
# Both tests are relative to the cost, because rounding errors keep exact ties from lasting.
NEARLY = 2.0**-5
LEAST_ROUNDINGS = 8  # A gain of fewer rounding errors than this does not count.
# The attempt must be idle for so many generations, plus this share of its age.
IDLE_GENERATIONS, IDLE_SHARE = 10, 0.2


class Statistic(IntEnum):
    """The places in `stats`, the array of floats that tracks a search's progress."""

    COST = 0  # The incumbent's cost.
    LEVEL = 1  # The same, or with noise its moving average.
    MARK = 2  # The level at the last gain of more than `tol`.
    STALLED = 3  # The generations since that gain.
    AGE = 4  # The generations in the present attempt. When it is zero, a method restarts.
    IDLE = 5  # The generations since the attempt's good candidates last improved.
    GOOD = 6  # What those candidates cost then.
    FINE = 7  # A method sets this to 1 while its steps are tiny.


INITIAL_STATS = math.inf, math.inf, math.inf, 0.0, 0.0, 0.0, math.inf, 0.0


def trial_of(thread: int, trials: int) -> int:
    """The row of a thread's random stream. Candidates share streams: common random numbers."""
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
    """Calls the objective `trials` times for each point, with a thread for each call."""
    costs[thread] = math.inf  # This remains if the objective raises, and that is forgiven.
    point = points[tick % 2 * stride + thread // trials]
    cost = sign * as_score(objective, objective(as_given(point, names), *args, **keywords))
    costs[thread] = cost if math.isfinite(cost) else math.inf


def end_stage(thread: int, tick: int) -> None:
    """Closes a stage that only scores, so that its `evaluate` is the same kernel as a search's."""


def as_given(point: Any, names: Any) -> Any:
    """A candidate in the form that the user's functions get."""
    return _named(point, names) if names else own(point)


def _named(point: Any, names: Any) -> dict[str, Any]:
    """An integer comes with its limits, from which the compiler can size the objective's arrays."""
    return {
        name: min(max(int(point[i]), limits[0]), limits[1]) if limits else float(point[i])
        for i, (name, limits) in enumerate(names)
    }


def argmin_groups(
    group: int, _: int, costs: Any, group_rows: Any, group_costs: Any, failures: Any
) -> None:
    """The first level of an argmin: each thread takes every nth candidate, for coalesced reads."""
    row, low, failed = group, math.inf, 0
    for i in every_nth(group, len(costs), len(group_rows)):
        cost = costs[i]  # No load depends on another, so a GPU waits for several at once.
        failed += int(cost == math.inf)
        if cost < low:
            row, low = i, cost
    group_rows[group], group_costs[group] = row, low
    failures[group] += failed


def best_of(group_rows: Any, group_costs: Any) -> Any:
    """The second level. It returns the best row, its cost, and the worst of the groups' costs."""
    best, low, high = 0, group_costs[0], group_costs[0]
    for group in every_nth(0, len(group_costs), 1):
        cost = group_costs[group]
        high = max(high, cost)
        if cost < low:
            best, low = group, cost
    return int(group_rows[best]), low, high


def _replaces_incumbent(cost: float, generation: int, stats: Any, noisy: bool) -> Any:
    """Costs on different random streams cannot be compared, so with noise the latest wins."""
    return generation == 0 or cost < (math.inf if noisy else stats[Statistic.COST])


def update_incumbent(
    column: int,
    generation: int,
    points: Any,
    stride: int,
    group_rows: Any,
    group_costs: Any,
    stats: Any,
    noisy: bool,
    incumbent: Any,
) -> None:
    """Copies the generation's best point if it beats the incumbent, with a thread for each gene."""
    best, cost, _ = best_of(group_rows, group_costs)
    if _replaces_incumbent(cost, generation, stats, noisy):
        incumbent[column] = points[generation % 2 * stride + best, column]


def update_stats(
    _: int,
    generation: int,
    group_rows: Any,
    group_costs: Any,
    noisy: bool,
    float_limits: FloatLimits,
    tol: float,
    best: Any,
    stats: Any,
    history: Any,
) -> None:
    """Brings the statistics and the history up to date, on one thread."""
    best[0], latest, good = best_of(group_rows, group_costs)
    cost, level, mark, stalled = stats[: Statistic.AGE]
    if _replaces_incumbent(latest, generation, stats, noisy):
        cost = latest
        level = level + SMOOTHING * (cost - level) if noisy and level < math.inf else cost
    mark, stalled = (level, 0.0) if level < mark - tol else (mark, stalled + 1)
    stats[: Statistic.AGE] = cost, level, mark, stalled
    _update_attempt(latest, good, noisy, float_limits, stats[Statistic.AGE :])
    history[generation % len(history)] = latest if noisy else cost


def is_over(stats: Any, target: float, patience: float) -> Any:
    return stats[Statistic.COST] <= target or stats[Statistic.STALLED] >= patience


def end_generation(
    thread: int,
    generation: int,
    group_rows: Any,
    group_costs: Any,
    noisy: bool,
    float_limits: FloatLimits,
    rules: tuple[float, float, float],
    best: Any,
    stats: Any,
    history: Any,
) -> None:
    """Updates the statistics, and halts the search if it has reached its target or stalled."""
    target, patience, tol = rules
    update_stats(
        thread, generation, group_rows, group_costs, noisy, float_limits, tol, best, stats, history
    )
    if is_over(stats, target, patience):
        halt()


def _update_attempt(
    best: float, good: float, noisy: bool, float_limits: FloatLimits, attempt: Any
) -> None:
    """Restarts an attempt that has converged, as its optimum may be local. The incumbent stays."""
    age, idle, lowest, fine = attempt
    size = min(abs(good), float_limits.largest_cost)
    gain = size * (
        float_limits.crawling_gain if fine else LEAST_ROUNDINGS * float_limits.resolution
    )
    idle, lowest = (0.0, good) if good < lowest - gain else (idle + 1, lowest)
    attempt[:] = age + 1, idle, lowest, 0.0
    share = float_limits.crawling_share if fine else IDLE_SHARE
    if not noisy and good <= best + NEARLY * size and idle >= IDLE_GENERATIONS + share * age:
        attempt[:] = INITIAL_STATS[Statistic.AGE :]
