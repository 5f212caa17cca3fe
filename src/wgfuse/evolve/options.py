"""The one list of `minimize`'s keywords, with what each means.

It is in three parts, each of which extends the one before, so that a function can take as many as
apply to it. `problem.py` checks the values, and gives the meaning of None.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Literal

from wgfuse.core.files import FilePath
from wgfuse.core.keywords import Keywords, refuse_unknown
from wgfuse.evolve.progress import Progress
from wgfuse.evolve.result import Result
from wgfuse.evolve.rooms import AbstractRoom
from wgfuse.fusion.scheduling import Cluster
from wgfuse.runtime.selection import DeviceChoice


class ObjectiveOptions(Keywords, total=False):
    """The keywords that say how the user's function is called."""

    x0: Any
    """A point to try in the first generation, as a sequence, or as a dict if the parameters have
    names. `"snes"` and `"cma"` also start from it. With `x0`, bounds may be open or left out."""
    args: Any
    """Further arguments of `f`, as a tuple. Anything else is taken as one argument. A
    `wgfuse.Random` among them makes the objective noisy: all candidates of a generation get the
    same stream of random numbers, and the next generation gets another."""
    integrality: Any
    """As in SciPy: a sequence with `True` for each parameter that is an integer."""
    on_fault: Literal["raise", "infeasible"]
    """What to do when `f` raises an exception for a candidate. `"raise"`, the default, ends the
    search with that exception. `"infeasible"` ranks the candidate last, and goes on."""
    dtype: Any
    """The precision of candidates and scores: `"float64"` or `"float32"`. The default is float64,
    unless `f` was fused with `dtype="float32"` or `fast_math=True`. Float32 is faster, and many
    times faster on a device that has no float64 of its own, such as a browser."""
    seed: int | None
    """An integer from 0 to 2**64 - 1. The same seed gives the same run on the same device. The
    default is a fresh one, which is kept in the result."""


class SearchOptions(ObjectiveOptions, total=False):
    """The keywords that define a search, wherever it runs."""

    method: str | None
    """`"de"` (differential evolution, the default) suits most problems of up to some dozens of
    parameters. `"snes"` (a separable natural evolution strategy) suits hundreds or more. `"cma"`
    (CMA-ES) suits a costly objective or strongly coupled parameters, and needs the `cma` extra.
    `"ga"` (a genetic algorithm) suits rough or stepped scores."""
    population: int | None
    """The number of candidates in each generation, on each island. The default is 512. On a GPU,
    thousands often take no longer."""
    generations: int | None
    """The most generations to run, counting any that a checkpoint already holds. The default is
    200, or no limit if there is a `time_limit` or a `patience`."""
    time_limit: float | None
    """Stop after this many seconds of search. Compiling does not count, and the generation that is
    under way is finished."""
    target: float | None
    """Stop when the score is at least this good. If it never is, the result's `success` is
    false."""
    patience: int | None
    """Stop after this many generations in a row in which the best score has not improved by more
    than `tol`."""
    tol: float | None
    """The improvement that `patience` ignores, as an absolute amount of score. The default is 0.
    Given alone, it sets `patience` to 50."""
    islands: int | None
    """The number of populations, up to 256. They evolve separately, and from time to time each
    sends its best candidate to its neighbours. The default is 1."""
    topology: Literal["ring", "full", "none"] | None
    """Where an island sends its best candidate: to the next island (`"ring"`, the default), to all
    the others (`"full"`), or nowhere (`"none"`)."""
    migration_interval: int | None
    """The number of generations between those exchanges. The default is 20."""


class MinimizeOptions(SearchOptions, total=False):
    """Those, and the keywords that apply only to a search that runs from Python."""

    room: AbstractRoom | None
    """A `wgfuse.cluster.Room`, in which to exchange best candidates with other processes and
    browser tabs that run the same problem."""
    cluster: Cluster | None
    """A `wgfuse.cluster.RayCluster`, whose workers share the islands. It needs two `islands` or
    more."""
    callback: Callable[[Result], object] | None
    """A function that gets a `Result` with the best so far after each generation. To stop the
    search, it returns `True` or raises `StopIteration`. Each generation then waits for Python, so
    prefer `progress` if you only want to watch."""
    checkpoint: FilePath | None
    """A file in which the search is saved about once a second, and when it ends. If the file
    exists, the search resumes from it, and takes from it the defaults of `method`, `population`,
    `seed`, `dtype` and the settings of the islands."""
    device: DeviceChoice
    """Where to run: `"auto"`, `"gpu"`, `"cpu"`, part of an adapter's name, or an item of
    `wgfuse.devices()`. The default is the environment variable `WGFUSE_DEVICE`, or else
    `"auto"`."""
    progress: Progress | bool | None
    """Whether to show a progress bar, which by default appears only on a terminal. Or a function,
    which gets the number of generations done and the best score about 20 times a second."""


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


def check_keywords(given: Iterable[str], *own: str) -> None:
    """Refuses a keyword that is neither one of `minimize`'s nor one of the caller's `own`."""
    refuse_unknown(given, [*MinimizeOptions.__annotations__, "f", "bounds", *own], _FROM_SCIPY)
