"""A separable natural evolution strategy: a normal distribution with one σ for each gene.

It follows Schaul, Glasmachers and Schmidhuber, "High dimensions and heavy tails for natural
evolution strategies" (2011). Their learning rate is for a dozen candidates, so here it grows with
the population. That alone would shrink σ too soon in a slanting valley, so σ also grows while the
mean keeps moving one way, as in CMA-ES.

Candidate 0 is the mean itself. It is often the best point, but it takes no part in the update.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from wgfuse.compiler.inputs import Static
from wgfuse.core import formula
from wgfuse.evolve.kernels.genes import FIRST_SPREAD, Gene
from wgfuse.evolve.kernels.ranking import Statistic
from wgfuse.evolve.kernels.threads import Coarsening, every_nth, groups_for
from wgfuse.evolve.methods import draws
from wgfuse.evolve.methods.base import Method, MethodContext
from wgfuse.evolve.space import FloatLimits

RIVALS = 512  # A rank is estimated against so many candidates, which keeps its cost linear.
MAX_RATE = 2.0
NEAR = 0.02  # A draw that passes a bound by less than twice this share of the range is near.
PATH_RATE, PATH_WEIGHT, PATH_LIMIT = 0.3, 0.03, 4.0
# A σ is tiny below this share of its first size, or below so many rounding errors of the mean.
TINY_SHARE, TINY_ROUNDINGS = 2.0**-18, 64


def _distribution(
    column: int, generation: int, key: Any, gene: Gene, stats: Any, normal: Any
) -> Any:
    """A gene's mean, σ and path.

    The first attempt starts at `x0` or in the middle half of the range, and later ones anywhere.
    """
    if stats[Statistic.AGE]:
        return normal[column, 0], normal[column, 1], normal[column, 2]
    unit = draws.for_selection(key, column, generation).unit()
    mean = gene.start(generation, unit if generation else 0.25 + unit / 2)
    return mean, FIRST_SPREAD * (gene.last - gene.first), 0.0


def sample(
    thread: int,
    generation: int,
    coarsening: Coarsening,
    key: Any,
    box: Any,
    stats: Any,
    normal: Any,
    noise: Any,
    candidates: Any,
) -> None:
    """Draws the candidates, and keeps their standard normal draws in `noise`."""
    column = thread % candidates.shape[1]
    gene = Gene(*box[column])
    mean, sigma, _ = _distribution(column, generation, key, gene, stats, normal)
    for child in coarsening.rows_of(thread):
        rng = draws.for_gene(key, child, column, candidates.shape[1], generation)
        draw = rng.gaussian() if child else np.float32(0)
        drawn = mean + sigma * draw
        value = candidates[child, column] = _reflected(drawn, gene)
        # A far draw counts as the step that it became, or σ would stay wide on mirror images. A
        # near one counts as drawn, which makes an optimum on the bound as easy as any other.
        far = abs(drawn - value) > 2 * NEAR * (gene.last - gene.first) > 0
        noise[child, column] = (value - mean) / sigma if far else draw


def _reflected(value: Any, gene: Gene) -> Any:
    """Clipping would make a plateau beyond each bound, on which the mean could get lost."""
    if not gene.low <= value <= gene.high:
        value = 2 * (gene.low if value < gene.low else gene.high) - value
    return min(max(value, gene.low), gene.high)


def _utility(better: Any, rivals: int) -> Any:
    return np.maximum(np.log(0.5 * rivals / (better + 0.5)), 0)


def _crawling(float_limits: FloatLimits, box: Any, normal: Any) -> bool:
    """In a very narrow valley across the axes, σ shrinks until the mean all but stands still."""
    for row, (mean, sigma, _) in zip(box, normal, strict=True):
        gene = Gene(*row)
        rounding = TINY_ROUNDINGS * float_limits.resolution * abs(mean)
        if sigma > max(rounding, TINY_SHARE / 4 * (gene.last - gene.first), gene.least_spread):
            return False
    return True


def shape_fitness(
    child: int,
    _: int,
    float_limits: FloatLimits,
    costs: Any,
    box: Any,
    normal: Any,
    weights: Any,
    stats: Any,
) -> None:
    """Gives each candidate a weight from its rank, which is known as fitness shaping."""
    if child == 0:
        stats[Statistic.FINE] = float(_crawling(float_limits, box, normal))
    rivals, better = min(len(costs) - 1, RIVALS), 0
    for rival in range(1, rivals + 1):
        tied = (costs[rival] == costs[child]) & (rival < child)
        better += int((costs[rival] < costs[child]) | tied)
    weights[child] = _utility(np.float32(better), rivals) if child else np.float32(0)


def sum_gradients(thread: int, _: int, weights: Any, noise: Any, sums: Any) -> None:
    """The first level of the sums for the gradient."""
    group, column = divmod(thread, noise.shape[1])
    totals = np.zeros(4, np.float32)
    for child in every_nth(group, len(noise), len(sums)):
        weight, draw = weights[child], noise[child, column]
        totals += weight, weight * draw, weight * draw**2, draw**2
    sums[group, column] = totals


def update_normal(
    column: int,
    generation: int,
    key: Any,
    box: Any,
    stats: Any,
    sums: Any,
    settings: tuple[int, float, float],
    float_limits: FloatLimits,
    normal: Any,
) -> None:
    """Takes a step along the natural gradient, with a thread for each gene."""
    samples, mass, rate = map(np.float32, settings)
    totals = np.zeros(4, np.float32)
    for group in every_nth(0, len(sums), 1):
        totals += sums[group, column]
    weight, shift, chosen, drawn = totals
    gene = Gene(*box[column])
    mean, sigma, path = _distribution(column, generation, key, gene, stats, normal)
    mean += sigma * (shift / weight)
    path = (1 - PATH_RATE) * path + np.sqrt(PATH_RATE * (2 - PATH_RATE) * mass) * shift / weight
    drift = np.minimum(abs(np.float32(path)) / math.sqrt(2 / math.pi) - 1, PATH_LIMIT)
    sigma *= np.exp(rate / 2 * (chosen / weight - drawn / samples) + PATH_WEIGHT * drift)
    # A σ below the rounding error of the mean could never grow again.
    least = max(gene.least_spread, float_limits.resolution * abs(mean), float_limits.smallest_step)
    normal[column] = (
        _reflected(mean, gene),
        min(max(sigma, least), FIRST_SPREAD * (gene.high - gene.low)),
        path if gene.low <= mean <= gene.high else -path,
    )


def build(context: MethodContext) -> Method:
    array, kernel, real = context.builder.array, context.builder.kernel, context.builder.real
    size, genes = context.problem.population, context.problem.genes
    samples, groups, table = size - 1, groups_for(size), Gene(*context.table.T)
    weight = formula.total(samples, lambda better: _utility(better, samples))
    # The effective sample size: so many equal weights would give the mean's step the same variance.
    mass = weight**2 / formula.total(samples, lambda better: _utility(better, samples) ** 2)
    boost = formula.sqrt(formula.most(samples / (4 + 3 * math.log(genes)), 1.0))
    rate = (3 + math.log(genes)) / (5 * math.sqrt(genes)) * boost
    settings = samples, mass, formula.least(rate, MAX_RATE)

    spread = FIRST_SPREAD * (table.last - table.first)
    start = np.zeros(genes, real), spread, np.zeros(genes, real)
    normal = context.builder.data("normal", np.column_stack(start))  # Rows of (mean, σ, path).
    candidates = array("candidates", real, size, genes)
    noise = array("noise", np.float32, size, genes)
    costs = array("costs", real, size)
    weights = array("weights", np.float32, size)
    sums = array("sums", np.float32, groups, genes, 4)
    given, float_limits = (
        (context.key, context.box, context.stats),
        Static(context.problem.space.float_limits),
    )
    coarsening = Coarsening.of(context.problem)
    propose = [
        kernel(sample, coarsening.threads, coarsening, *given, normal, noise.out, candidates.out)
    ]
    learn = [
        kernel(
            shape_fitness,
            size,
            float_limits,
            costs,
            context.box,
            normal,
            weights.out,
            context.stats.out,
        ),
        kernel(sum_gradients, groups * genes, weights, noise, sums.out),
        kernel(update_normal, genes, *given, sums, settings, float_limits, normal.out),
    ]
    return Method(candidates, costs, propose, learn, [normal], centre=normal)
