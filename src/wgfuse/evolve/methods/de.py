"""Differential evolution that tunes its own rates.

It is JADE without the archive: Zhang and Sanderson, "JADE: adaptive differential evolution with
optional external archive" (2009). A tournament picks the good vector, so nothing is sorted, and
each difference points from the worse of its two vectors to the better.

`candidates` holds the trials, and after them their parents. With noise, both are scored. A trial
with a step size of zero is drawn at random, and has no parent yet.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from wgfuse.evolve.kernels.genes import Gene
from wgfuse.evolve.kernels.ranking import Statistic
from wgfuse.evolve.kernels.threads import Coarsening, every_nth, groups_for
from wgfuse.evolve.methods import draws
from wgfuse.evolve.methods.base import Method, MethodContext

TOURNAMENT = 16
FIRST_RATE = 0.5
JITTER = 0.1  # The spread of each trial's step size and crossover rate about the population's.
LEAST_STEP = 0.05
LEARNING_RATE = 0.3
# This share of the trials takes every gene from the mutant. Otherwise small crossovers, which
# succeed often and gain little, would crowd out the moves along a valley that lies across the axes.
WHOLE_CHANCE = 0.2


def choose_vectors(
    child: int,
    generation: int,
    key: Any,
    genes: int,
    stats: Any,
    parent_costs: Any,
    means: Any,
    picks: Any,
    rates: Any,
) -> None:
    """Draws the vectors and the rates that make one trial."""
    rng = draws.for_selection(key, child, generation)
    size = len(parent_costs)
    better = rng.integers(size)
    worse = (better + rng.integers(1, size)) % size
    if parent_costs[worse] < parent_costs[better]:
        better, worse = worse, better
    picks[child] = rng.tournament(parent_costs, TOURNAMENT), better, worse, rng.integers(genes)
    if stats[Statistic.AGE]:
        step = np.clip(means[0] + JITTER * rng.cauchy(), LEAST_STEP, 1)
        crossover = np.clip(means[1] + JITTER * rng.gaussian(), 0, 1)
        rates[child] = step, np.float32(1) if rng.unit() < WHOLE_CHANCE else crossover
    else:  # An attempt starts with random trials, whose rates of zero leave the means alone.
        rates[child] = 0.0
        if child == 0:
            means[0] = means[1] = FIRST_RATE


def mutate(
    thread: int,
    generation: int,
    key: Any,
    coarsening: Coarsening,
    box: Any,
    picks: Any,
    rates: Any,
    candidates: Any,
) -> None:
    """Makes the trials, by the mutation "current-to-pbest/1" and binomial crossover."""
    column = thread % candidates.shape[1]
    gene, parents = Gene(*box[column]), candidates[len(picks) :, column]
    for child in coarsening.rows_of(thread):
        rng = draws.for_gene(key, child, column, candidates.shape[1], generation)
        pbest, better, worse, forced = picks[child]
        step, crossover = rates[child]
        if step == 0:
            value = gene.start(child or generation, rng.unit())
            parents[child] = gene.start(1, rng.unit())
        else:
            value = parent = parents[child]
            if rng.unit() < crossover or column == forced:
                value += step * (parents[pbest] - parent + (parents[better] - parents[worse]))
            if not gene.low <= value <= gene.high:
                value = (parent + (gene.low if value < gene.low else gene.high)) / 2
        candidates[child, column] = min(max(value, gene.low), gene.high)


def _parent_cost(child: int, rates: Any, rivals: Any) -> Any:
    """`rivals` ends with the parents' costs. With noise, they are fresh, and follow the trials'."""
    first = len(rivals) - len(rates)
    return np.where((first > 0) | (rates[child, 0] != 0), rivals[first + child], math.inf)


def compare(
    child: int, _: int, costs: Any, rates: Any, rivals: Any, outcomes: Any, sums: Any
) -> None:
    """Sets each trial against its parent. The first threads add up the rates that did better."""
    parent = _parent_cost(child, rates, rivals)
    # A trial wins a tie, so that the population can cross a plateau.
    outcomes[child] = costs[child] <= parent, min(costs[child], parent)
    if child < len(sums):
        totals = np.zeros((2, 2), np.float32)
        for other in every_nth(child, len(rates), len(sums)):
            counted = rates[other] * (costs[other] < _parent_cost(other, rates, rivals))
            totals[0] += counted
            totals[1] += counted**2
        sums[child] = totals


def replace_parents(
    thread: int,
    _: int,
    coarsening: Coarsening,
    outcomes: Any,
    sums: Any,
    means: Any,
    parent_costs: Any,
    candidates: Any,
) -> None:
    """Winners replace their parents, and the first thread moves the rates towards theirs."""
    column = thread % candidates.shape[1]
    for child in coarsening.rows_of(thread):
        won, cost = outcomes[child]
        if won:
            candidates[len(parent_costs) + child, column] = candidates[child, column]
        if column == 0:
            parent_costs[child] = cost
    if thread == 0:
        totals = np.zeros((2, 2), np.float32)
        for group in every_nth(0, len(sums), 1):
            totals += sums[group]
        for rate in range(2):
            if totals[0, rate] > 0:  # Lehmer's mean, which leans towards the bolder rates.
                means[rate] += LEARNING_RATE * (totals[1, rate] / totals[0, rate] - means[rate])


def build(context: MethodContext) -> Method:
    array, kernel, real = context.builder.array, context.builder.kernel, context.builder.real
    size, genes, key = context.problem.population, context.problem.genes, context.key
    groups = groups_for(size)
    candidates = array("candidates", real, 2 * size, genes)
    costs = array("costs", real, 2 * size if context.noisy else size)
    parent_costs = array("parent_costs", real, size)
    means = array("mean_rates", np.float32, 2)  # The step size and the crossover rate.
    picks = array("picks", np.int32, size, 4)
    rates = array("rates", np.float32, size, 2)
    outcomes = array("outcomes", real, size, 2)  # Whether a trial won, and the lower cost.
    sums = array("sums", np.float32, groups, 2, 2)
    coarsening = Coarsening.of(context.problem)
    propose = [
        kernel(
            choose_vectors,
            size,
            key,
            genes,
            context.stats,
            parent_costs,
            means.out,
            picks.out,
            rates.out,
        ),
        kernel(
            mutate, coarsening.threads, key, coarsening, context.box, picks, rates, candidates.out
        ),
    ]
    learn = [
        kernel(
            compare,
            size,
            costs,
            rates,
            costs if context.noisy else parent_costs,
            outcomes.out,
            sums.out,
        ),
        kernel(
            replace_parents,
            coarsening.threads,
            coarsening,
            outcomes,
            sums,
            means.out,
            parent_costs.out,
            candidates.out,
        ),
    ]
    return Method(candidates, costs, propose, learn, [parent_costs, means])
