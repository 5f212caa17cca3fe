"""`minimize` and `maximize`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Literal

from wgfuse.core.files import FilePath
from wgfuse.evolve import checkpoint as checkpoints
from wgfuse.evolve.driver import Callback, Driver
from wgfuse.evolve.evolution import Evolution
from wgfuse.evolve.problem import limits_in, pose
from wgfuse.evolve.progress import Progress, reporting
from wgfuse.evolve.result import Result
from wgfuse.evolve.space import space_of
from wgfuse.fusion.fused import name_of
from wgfuse.runtime.selection import DeviceChoice, select

__all__ = ["Progress", "maximize", "minimize", "refuse_keywords"]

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
    callback: Callback | None = None,
    checkpoint: FilePath | None = None,
    device: DeviceChoice = None,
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
        population: Candidates in each generation. The default is 512.
        generations: The most to run, counting those in a checkpoint. The default is 200, or no
            limit if there is a `time_limit` or a `patience`.
        time_limit: Seconds of search, not counting compiling. The last generation is finished.
        target: Stops when the score is at least this good.
        patience: Stops after so many generations with no gain of more than `tol`.
        tol: An absolute amount of score. The default is 0. Alone, it sets `patience` to 50.
        integrality: As in SciPy: True for each parameter that is an integer.
        on_fault: "infeasible" ranks a candidate last if `f` raises for it.
        seed: The same seed gives the same run on the same device. The default is a fresh one.
        callback: Gets a `Result` after each generation. It returns True, or raises
            `StopIteration`, to stop.
        checkpoint: A file in which to keep the search, and from which to resume if it exists. It
            then gives the defaults of `method`, `population` and `seed`.
        device: As for `map`.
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
    callback: Callback | None = None,
    checkpoint: FilePath | None = None,
    device: DeviceChoice = None,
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
    space = space_of(given["bounds"], given["x0"], given["integrality"])
    limits = limits_in(given)

    path = None if given["checkpoint"] is None else _path(given["checkpoint"])
    saved = checkpoints.read(path) if path else None
    method, population, seed = checkpoints.settings(
        saved, given["method"], given["population"], given["seed"]
    )
    problem = pose(f, space, given["args"], sign, method, population, seed, given["on_fault"])
    checkpoint = checkpoints.Checkpoint(path, problem, saved) if path else None

    title = f"{'Minimising' if sign > 0 else 'Maximising'} {name_of(f)}"
    with reporting(given["progress"], title, limits) as progress:
        evolution = Evolution(problem, limits, select(given["device"]))
        if checkpoint:
            checkpoint.resume(evolution)
        return Driver(evolution, limits, callback, checkpoint, progress).run()


def _path(checkpoint: Any) -> Path:
    try:
        return Path(checkpoint).expanduser()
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
