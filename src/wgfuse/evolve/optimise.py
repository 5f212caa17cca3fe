"""`minimize` and `maximize`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal

from wgfuse.core.files import FilePath, expanded
from wgfuse.evolve import checkpoint as checkpoints
from wgfuse.evolve.company import Meeting, Terms
from wgfuse.evolve.course import Course
from wgfuse.evolve.driver import Callback, Driver
from wgfuse.evolve.evolution import Evolution
from wgfuse.evolve.fleet import Fleet
from wgfuse.evolve.problem import islands_of, limits_in, pose
from wgfuse.evolve.progress import Progress, reporting
from wgfuse.evolve.result import Result
from wgfuse.evolve.space import space_of
from wgfuse.fusion.fused import name_of
from wgfuse.fusion.sharing import Cluster, lent_by
from wgfuse.runtime.selection import DeviceChoice

# What to tell someone who passes one of SciPy's keywords.
_FROM_SCIPY = {
    "maxiter": "Use `generations`.",
    "popsize": "Use `population`, which counts all candidates, not those for each parameter.",
    "rng": "Use `seed`.",
    "atol": "Use `tol`, which is absolute.",
    "disp": "Use `progress`.",
    "strategy": "Use `method`.",
    "constraints": "Return `math.inf` from the objective for an infeasible candidate.",
    "options": "Pass each option as a keyword.",
    "polish": "To polish the result, pass `result.x` to SciPy's `minimize`.",
    **dict.fromkeys(["workers", "vectorized", "updating"], "All candidates always run at once."),
    **dict.fromkeys(["mutation", "recombination"], "Differential evolution tunes its own rates."),
}


def minimize(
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
    room: Meeting | None = None,
    cluster: Cluster | None = None,
    callback: Callback | None = None,
    checkpoint: FilePath | None = None,
    device: DeviceChoice = None,
    dtype: Any = None,
    progress: Progress | bool | None = None,
    **unknown: Any,
) -> Result:
    """Searches for the `x` that makes `f(x, *args)` smallest. Ctrl-C returns the best so far.

    Args:
        f: The objective, decorated with `fuse` or not. It returns one number: `math.inf` for a
            candidate that is infeasible.
        bounds: A (low, high) pair for each parameter, or SciPy's `Bounds`. With a dict of pairs,
            `f` gets a dict. A pair may go on with "int" or "log". No point outside is evaluated.
        x0: A point to try first, and to start "snes" and "cma" from. With it, bounds may be open.
        args: Further arguments of `f`. A `Random` among them gives all candidates of a generation
            the same stream, and the next generation another.
        method: "de" (the default), "snes", "cma" or "ga".
        population: Candidates in each generation, on each island. The default is 512.
        generations: The most to run, counting those in a checkpoint. The default is 200, or no
            limit if there is a `time_limit` or a `patience`.
        time_limit: Seconds of search, not counting compiling. The last generation is finished.
        target: Stops when the score is at least this good.
        patience: Stops after so many generations with no gain of more than `tol`.
        tol: An absolute amount of score. The default is 0. Alone, it sets `patience` to 50.
        integrality: As in SciPy: True for each parameter that is an integer.
        on_fault: "infeasible" ranks a candidate last if `f` raises for it.
        seed: The same seed gives the same run on the same device. The default is a fresh one.
        islands: Populations that evolve apart, and trade their champions. The default is 1.
        topology: "ring" (the default) sends an island's champion to the next, "full" to all the
            others, and "none" nowhere.
        migration_interval: Generations between migrations. The default is 20.
        room: A `wgfuse.cluster.Room`, in which to trade champions with other processes and with
            browser tabs that run the same problem.
        cluster: A `wgfuse.cluster.RayCluster`, whose workers share the islands.
        callback: Gets a `Result` after each generation. It returns True, or raises
            `StopIteration`, to stop.
        checkpoint: A file in which to keep the search, and from which to resume if it exists. It
            then gives the defaults of `method`, `population`, `seed`, `dtype` and the islands.
        device: As for `map`.
        dtype: As for `map`. Candidates and scores are float64, unless this or `f` asks for
            "float32", which is faster.
        progress: True or False for a bar, which by default shows on a terminal. Or a function,
            which gets the generations done and the best score some 20 times a second.
    """
    return _solve(1.0, locals())


def maximize(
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
    room: Meeting | None = None,
    cluster: Cluster | None = None,
    callback: Callback | None = None,
    checkpoint: FilePath | None = None,
    device: DeviceChoice = None,
    dtype: Any = None,
    progress: Progress | bool | None = None,
    **unknown: Any,
) -> Result:
    """As `minimize`, for the largest score. Scores in the result are as `f` returns them."""
    return _solve(-1.0, locals())


def refuse_keywords(unknown: Iterable[str]) -> None:
    for name in unknown:
        raise TypeError(f"There is no keyword `{name}`. {_FROM_SCIPY.get(name, '')}".strip())


def _solve(sign: float, given: dict[str, Any]) -> Result:
    refuse_keywords(given["unknown"])
    f, callback = given["f"], _checked(given["callback"])
    path = None if given["checkpoint"] is None else _path(given["checkpoint"])
    saved = checkpoints.read(path) if path else None
    precision = checkpoints.precision(saved, f, given["dtype"])
    space = space_of(given["bounds"], given["x0"], given["integrality"], precision)
    limits = limits_in(given)

    settings = checkpoints.settings(saved, *(given[name] for name in checkpoints.SETTINGS))
    (method, population, seed), islands = settings[:3], islands_of(*settings[3:])
    room, cluster = given["room"], given["cluster"]
    if room is not None and (isinstance(room, type) or not isinstance(room, Meeting)):
        raise TypeError("`room` must be a `wgfuse.cluster.Room(LINK)`.")
    if cluster is not None and islands.count == 1:
        raise ValueError("A cluster shares out islands. Pass `islands`: one or more to a worker.")
    company = islands, room is not None
    problem = pose(
        f, space, given["args"], sign, method, population, seed, given["on_fault"], *company
    )
    checkpoint = checkpoints.Checkpoint(path, problem, saved) if path else None

    title = f"{'Minimising' if sign > 0 else 'Maximising'} {name_of(f)}"
    with ExitStack() as stack:
        progress = stack.enter_context(reporting(given["progress"], title, limits))
        # Peers connect while the kernels compile.
        visit = None if room is None else stack.enter_context(room.visit(Terms.of(problem)))
        course: Course
        if cluster is None:
            course = Evolution(problem, limits, given["device"])
        else:
            course = Fleet(problem, limits, stack.enter_context(lent_by(cluster, given["device"])))
        if checkpoint:
            checkpoint.resume(course)
        if visit:
            visit.settle()
        return Driver(course, limits, callback, checkpoint, progress, visit).run()


def _path(checkpoint: Any) -> Path:
    try:
        return expanded(checkpoint)
    except TypeError:
        raise TypeError(f"`checkpoint` must be a path, not {checkpoint!r}.") from None


def _checked(callback: Any) -> Callback | None:
    """SciPy's older `callback(xk, convergence)` is refused now, and not after compiling."""
    try:
        if callback is not None:
            inspect.signature(callback).bind(None)
    except ValueError:  # A built-in function that does not tell its signature.
        pass
    except TypeError:
        raise TypeError(
            "`callback` must be a function of one argument: a `Result` with the best so far."
        ) from None
    return callback  # type: ignore[no-any-return]
