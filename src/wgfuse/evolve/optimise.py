"""`minimize` and `maximize`."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Unpack

from wgfuse.core.files import expanded
from wgfuse.core.keywords import spelt_out
from wgfuse.evolve.checkpoints.checkpoint import Checkpoint, precision_to_resume, read, with_saved
from wgfuse.evolve.driver import Callback, Driver
from wgfuse.evolve.options import MinimizeOptions, check_keywords
from wgfuse.evolve.problem import DEFAULTS, limits_of, problem_of
from wgfuse.evolve.progress import reporting
from wgfuse.evolve.result import Result
from wgfuse.evolve.rooms import AbstractRoom, SharedProblem
from wgfuse.evolve.runs.base import SearchRun
from wgfuse.evolve.runs.cluster_run import ClusterRun
from wgfuse.evolve.runs.device_run import DeviceRun
from wgfuse.fusion.fused import name_of
from wgfuse.fusion.scheduling import lease_from


@spelt_out(**DEFAULTS)
def minimize(
    f: Callable[..., Any], bounds: Any = None, **options: Unpack[MinimizeOptions]
) -> Result:
    """Searches for the parameters `x` that make `f(x, *args)` smallest.

    The search is evolutionary, so it needs no gradient, and it can escape from local minima. It
    keeps a population of candidates on the device, scores them all at once, and makes the next
    generation from the better ones. It ends at the first stopping rule that holds. Ctrl-C ends it
    too, and returns the best candidate so far.

    ```python
    def misfit(p, times, levels):
        return np.sum((p["dose"] * np.exp(-p["rate"] * times) - levels) ** 2)

    bounds = {"dose": (0, 100), "rate": (1e-3, 10, "log")}
    result = wgfuse.minimize(misfit, bounds, args=(times, levels), seed=0)
    ```

    Args:
        f: The objective: a function that `fuse` could compile, decorated or not. It gets one
            candidate and then `args`, and returns one number. A score that is NaN or infinite
            ranks last, so return `math.inf` for a candidate that breaks a constraint.
        bounds: A `(low, high)` pair for each parameter, or SciPy's `Bounds`, and then `f` gets an
            array. Or a dict of such pairs, and then `f` gets a dict. Write `(1, 9, "int")` for an
            integer, and `(1e-5, 1, "log")` to search on a log scale. A side that is `None` is
            open, which needs `x0`. No point outside the bounds is ever scored.

    Returns:
        The best parameters found, their score, and how the search went.

    Raises:
        CompileError: If `f` uses something that a kernel cannot do.
        CheckpointError: If the checkpoint is damaged, or is from another problem.
        Exception: Whatever `f` raises for a candidate, unless `on_fault="infeasible"`. The
            exception's attribute `candidate` holds those parameters.
    """
    return _optimise(f, bounds, options, maximize=False)


@spelt_out(**DEFAULTS)
def maximize(
    f: Callable[..., Any], bounds: Any = None, **options: Unpack[MinimizeOptions]
) -> Result:
    """Searches for the parameters `x` that make `f(x, *args)` largest.

    In all else it is the same as `minimize`. No sign is changed: `target`, and the scores in the
    result, are as `f` returns them.

    Args:
        f: The objective, as for `minimize`. A score that is NaN or infinite ranks last, so return
            `-math.inf` for a candidate that breaks a constraint.
        bounds: The range of each parameter, as for `minimize`.

    Returns:
        The best parameters found, their score, and how the search went.
    """
    return _optimise(f, bounds, options, maximize=True)


def _optimise(
    f: Callable[..., Any], bounds: Any, options: Mapping[str, Any], maximize: bool
) -> Result:
    check_keywords(options)
    callback, path = _checked(options.get("callback")), _path(options.get("checkpoint"))
    room, cluster, device = options.get("room"), options.get("cluster"), options.get("device")
    if room is not None and (isinstance(room, type) or not isinstance(room, AbstractRoom)):
        raise TypeError("`room` must be a `wgfuse.cluster.Room(LINK)`.")

    saved = read(path) if path else None
    problem = problem_of(
        f,
        bounds,
        with_saved(options, saved),
        maximize=maximize,
        in_room=room is not None,
        precision=precision_to_resume(saved, f, options.get("dtype")),
    )
    limits = limits_of(options)
    if cluster is not None and problem.islands.count == 1:
        raise ValueError("A cluster shares out islands. Pass `islands`: one or more to a worker.")
    checkpoint = Checkpoint(path, problem, saved) if path else None

    title = f"{'Maximising' if maximize else 'Minimising'} {name_of(f)}"
    with ExitStack() as stack:
        progress = stack.enter_context(reporting(options.get("progress"), title, limits))
        session = None
        if room is not None:  # This comes first, so that peers connect while the kernels compile.
            session = stack.enter_context(room.open_session(SharedProblem.of(problem)))
        run: SearchRun
        if cluster is None:
            run = DeviceRun(problem, limits, device)
        else:
            run = ClusterRun(problem, limits, stack.enter_context(lease_from(cluster, device)))
        if checkpoint:
            checkpoint.resume(run)
        if session:
            session.wait_for_peers()
        return Driver(run, limits, callback, checkpoint, progress, session).run()


def _path(checkpoint: Any) -> Path | None:
    try:
        return None if checkpoint is None else expanded(checkpoint)
    except TypeError:
        raise TypeError(f"`checkpoint` must be a path, not {checkpoint!r}.") from None


def _checked(callback: Any) -> Callback | None:
    """SciPy's older `callback(xk, convergence)` is refused now, and not after compiling."""
    try:
        if callback is not None:
            inspect.signature(callback).bind(None)
    except ValueError:  # Some built-in functions do not tell their signature.
        pass
    except TypeError:
        raise TypeError(
            "`callback` must be a function of one argument: a `Result` with the best so far."
        ) from None
    return callback  # type: ignore[no-any-return]
