"""The reference for each of wgfuse's methods, in several forms.

A form takes a function of a batch, the dimensions, the population, the most generations, the target
and a seed. It runs until a generation reaches the target, or until it gives up.
"""

import warnings
from functools import partial

import cma
import numpy as np
from bbob import BOUND
from pymoo.algorithms.soo.nonconvex.ga import GA
from pymoo.core.problem import Problem
from scipy.optimize import differential_evolution


def with_scipy(f, dimensions, population, generations, target, seed, **options):
    random = np.random.default_rng(seed)
    differential_evolution(
        lambda columns: f(columns.T),
        [(-BOUND, BOUND)] * dimensions,
        init=random.uniform(-BOUND, BOUND, (population, dimensions)),
        maxiter=generations - 1,
        callback=lambda intermediate_result: intermediate_result.fun <= target,
        tol=0,
        polish=False,
        vectorized=True,
        updating="deferred",
        rng=random,
        **options,
    )


def with_pycma(f, dimensions, population, generations, target, seed, **options):
    """It starts as wgfuse does: in the middle half of the box, with σ a quarter of its width."""
    start = np.random.default_rng(seed).uniform(-BOUND / 2, BOUND / 2, dimensions)
    options |= {"popsize": population, "maxiter": generations, "ftarget": target}
    strategy = cma.CMAEvolutionStrategy(start, BOUND / 2, {**options, "seed": seed, "verbose": -9})
    with warnings.catch_warnings(action="ignore"):
        while not strategy.stop():
            candidates = strategy.ask()
            strategy.tell(candidates, f(np.array(candidates)).tolist())


def with_pymoo(f, dimensions, population, generations, target, seed):
    class Batch(Problem):
        def _evaluate(self, x, out, *args, **kwargs):
            out["F"] = f(x)

    algorithm = GA(pop_size=population, eliminate_duplicates=False)
    problem = Batch(n_var=dimensions, xl=-BOUND, xu=BOUND)
    algorithm.setup(problem, termination=("n_gen", generations), seed=seed)
    while algorithm.has_next():
        algorithm.next()
        if algorithm.opt[0].F[0] <= target:
            break


_BOX = {"bounds": [-BOUND, BOUND]}

REFERENCES = {
    "de": {
        "SciPy, defaults": with_scipy,
        "SciPy, crossover 0.9": partial(with_scipy, recombination=0.9),
        "SciPy, current-to-best, crossover 0.9": partial(
            with_scipy, strategy="currenttobest1bin", recombination=0.9
        ),
    },
    "cma": {"pycma": partial(with_pycma, **_BOX), "pycma, no bounds": with_pycma},
    "snes": {
        "pycma, diagonal": partial(with_pycma, CMA_diagonal=True, **_BOX),
        "pycma, diagonal, no bounds": partial(with_pycma, CMA_diagonal=True),
    },
    "ga": {"pymoo": with_pymoo},
}
