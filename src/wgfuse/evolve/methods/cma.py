"""CMA-ES, by the `cma` package on the host. The device only scores the candidates.

See Hansen, "The CMA evolution strategy: a tutorial" (2016). The package sees no bounds, and every
gene on a scale from 0 to 1. Candidate 0 is the mean, which takes no part in the update.
"""

from __future__ import annotations

import operator
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgfuse.core.extras import require
from wgfuse.evolve.kernels.genes import FIRST_SPREAD, Gene
from wgfuse.evolve.kernels.islands import island_seed
from wgfuse.evolve.methods import snes
from wgfuse.evolve.methods.base import Arrays, Method, MethodContext
from wgfuse.evolve.space import Reals

MAX_PARAMETERS = 4096  # The covariance takes their square in memory, and their cube in time.
MARGIN = 0.05  # Within this of a bound, the map from the package's space to the box is curved.
# Where a gene has no effect, the shape of the distribution drifts until float64 cannot hold it.
# Well before that, the strategy goes on from its mean with a ball in place of the ellipsoid.
MAX_AXIS_RATIO, LEAST_AXIS, MOST_AXIS = 1e7, 1e-20, 1e20

# All that one generation of the package hands to the next, by its name in a checkpoint.
_STATE = {
    "cma_mean": "mean",
    "cma_sigma": "sigma",
    "cma_iterations": "countiter",
    "cma_evaluations": "countevals",
    "cma_path": "pc",
    "cma_sigma_path": "adapt_sigma.ps",
    "cma_scaling": "sigma_vec.scaling",
    "cma_covariance": "sm.C",
    "cma_axes": "sm.B",
    "cma_lengths": "sm.D",
    "cma_updates": "sm.count_tell",
    "cma_decomposed": "sm.last_update",
}


def _ranks(values: NDArray[Any]) -> NDArray[np.intp]:
    return np.argsort(np.argsort(values, kind="stable"))


class _Strategy:
    """The `HostMethod` of one island."""

    def __init__(self, table: Reals, samples: int, seed: int) -> None:
        with warnings.catch_warnings(action="ignore"):  # It complains if it could not plot.
            self._package = require("cma", "cma", 'The method "cma"')
        genes = Gene(*table.T.astype(np.float64))
        self._samples, self._seed, self._real = samples, seed, table.dtype
        self._lows, self._highs, self._x0 = genes.low, genes.high, genes.x0
        self._free = free = genes.last > genes.first
        self._origin, self._width = genes.first[free], (genes.last - genes.first)[free]
        self._low, self._high = self._scaled(genes.low), self._scaled(genes.high)
        self._least = genes.least_spread[free] / self._width
        self._random = np.random.default_rng(seed)
        self._asked: list[NDArray[np.float64]] = []
        self._begin(self._unfolded(self._scaled(_first_centre(genes, seed))), FIRST_SPREAD)

    def _scaled(self, genes: NDArray[np.float64]) -> NDArray[np.float64]:
        scaled: NDArray[np.float64] = (genes[self._free] - self._origin) / self._width
        return scaled

    def _begin(self, mean: NDArray[np.float64], sigma: float) -> None:
        options = {
            "popsize": self._samples,
            "minstd": self._least if self._least.any() else 0,
            "maxstd": FIRST_SPREAD * (self._high - self._low),
            # Draws depend on the seed and the generation alone. NumPy's global state is not used.
            "seed": np.nan,
            "randn": lambda *shape: self._random.standard_normal(shape),
            # Each of these would keep state beyond `_STATE`.
            "AdaptSigma": self._package.sigma_adaptation.CMAAdaptSigmaCSA,
            "CMA_mirrors": 0,
            "conditioncov_alleviate": False,
            "verbose": -9,
        }
        with warnings.catch_warnings(action="ignore"):
            self._es = self._package.CMAEvolutionStrategy(mean, sigma, options)
        self._es.adapt_sigma.initialize(self._es)

    def _folded(self, x: NDArray[np.float64]) -> NDArray[np.float64]:
        """Mirrors space into the box. An optimum on a bound becomes a smooth one, not a crease."""
        low, high = self._low - MARGIN, self._high + MARGIN
        x = np.clip(2 * np.clip(x, low, high) - x, low, high)
        with np.errstate(over="ignore"):  # An open side is far away, and its curve is not used.
            x = np.where(x < low + 2 * MARGIN, self._low + (x - low) ** 2 / (4 * MARGIN), x)
            return np.where(x > high - 2 * MARGIN, self._high - (high - x) ** 2 / (4 * MARGIN), x)

    def _unfolded(self, x: NDArray[np.float64]) -> NDArray[np.float64]:
        above, below = np.maximum(x - self._low, 0), np.maximum(self._high - x, 0)
        x = np.where(above < MARGIN, self._low - MARGIN + np.sqrt(4 * MARGIN * above), x)
        return np.where(below < MARGIN, self._high + MARGIN - np.sqrt(4 * MARGIN * below), x)

    def ask(self, generation: int, restart: bool) -> Reals:
        self._random = np.random.default_rng([generation, self._seed])
        if restart and generation:
            self._begin(self._unfolded(self._random.random(len(self._width))), FIRST_SPREAD)
        with warnings.catch_warnings(action="ignore"):
            self._asked = self._es.ask()
        genes = np.tile(self._lows, (self._samples + 1, 1))
        inside = self._folded(np.vstack([self._es.mean, *self._asked]))
        genes[:, self._free] = self._origin + self._width * inside
        if not generation:  # The map to the package's space and back may round `x0`.
            genes[0] = np.where(np.isnan(self._x0), genes[0], self._x0)
        return np.asarray(np.clip(genes, self._lows, self._highs), self._real)

    def tell(self, costs: Reals) -> None:
        """Only the order counts, and ranks spare the package infinities and ties."""
        # Draws far beyond a bound rank lower, or the strategy would spread over mirror images.
        inside = np.clip(self._asked, self._low - 2 * MARGIN, self._high + 2 * MARGIN)
        strays = np.sum((self._asked - inside) ** 2, axis=1)
        ranks = _ranks(costs[1:]) + _ranks(strays) * (strays > 0)
        with warnings.catch_warnings(action="ignore"):
            self._es.tell(self._asked, ranks.astype(float).tolist())
        axes, widest = self._es.sm.D, float(np.max(self._es.stds))
        sound = all(LEAST_AXIS < each < MOST_AXIS for each in (widest, self._es.sigma, axes.max()))
        if not (sound and axes.max() < MAX_AXIS_RATIO * axes.min()):
            self._begin(self._es.mean, float(np.clip(widest, LEAST_AXIS**0.5, MOST_AXIS**0.5)))

    def move_to(self, genes: Reals) -> None:
        self._es.mean = self._unfolded(self._scaled(genes.astype(np.float64)))

    def state(self) -> Arrays:
        state = {name: np.array(operator.attrgetter(at)(self._es)) for name, at in _STATE.items()}
        return {**state, "cma_scaling": state["cma_scaling"] * np.ones(len(self._width))}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        if state["cma_iterations"]:  # The package finishes its set-up in its first iteration.
            self.tell(np.zeros(len(self.ask(0, restart=False))))
        for name, at in _STATE.items():
            owner, _, attribute = at.rpartition(".")
            value = state[name].copy() if state[name].ndim else state[name].item()
            setattr(getattr(self._es, owner) if owner else self._es, attribute, value)
        self._es.sigma_vec.is_identity = bool(np.all(self._es.sigma_vec.scaling == 1))


def _first_centre(genes: Gene, seed: int) -> NDArray[np.float64]:
    """It is `x0`, or a point in the middle half of each range."""
    unit = np.random.default_rng(seed).uniform(0.25, 0.75, len(genes.x0))
    drawn: NDArray[np.float64] = genes.first + (genes.last - genes.first) * unit
    return np.where(np.isnan(genes.x0), drawn, genes.x0).astype(np.float64)


def build(context: MethodContext) -> Method:
    problem, genes = context.problem, Gene(*context.table.T)
    if problem.genes > MAX_PARAMETERS:
        raise ValueError(
            f'The method "cma" takes up to {MAX_PARAMETERS:,} parameters, not {problem.genes:,}. '
            'Use "snes".'
        )
    if np.sum(genes.last > genes.first) < 2:
        return snes.build(context)  # There is no covariance to learn, and the package needs one.
    seeds = (island_seed(problem.random.seed, island) for island in context.islands)
    return Method(
        context.builder.array(
            "candidates", context.builder.real, problem.population, problem.genes
        ),
        context.builder.array("costs", context.builder.real, problem.population),
        centre=context.builder.array("centre", context.builder.real, problem.genes, 1),
        hosts=[_Strategy(context.table, problem.population - 1, seed) for seed in seeds],
    )
