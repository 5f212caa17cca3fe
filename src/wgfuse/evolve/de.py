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

from wgfuse.core.random import Purpose, Stream
from wgfuse.evolve.genes import Gene
from wgfuse.evolve.method import Method, Workshop, groups_for, tournament
from wgfuse.evolve.ranking import Record

TOURNAMENT = 16
FIRST_RATE = 0.5
JITTER = 0.1  # Of each trial's step size and crossover rate, about the population's.
LEAST_STEP = 0.05
LEARNING_RATE = 0.3
# So many trials take every gene from the mutant. Otherwise small crossovers, which succeed often
# and gain little, would crowd out the moves along a valley that lies across the axes.
WHOLE_CHANCE = 0.2


def match(
    child: int,
    generation: int,
    key: Any,
    genes: int,
    record: Any,
    held: Any,
    means: Any,
    picks: Any,
    rates: Any,
) -> None:
    """Draws the vectors and the rates that make one trial."""
    rng = Stream(key, child, generation, Purpose.SELECTION)
    size = len(held)
    better = rng.integers(size)
    worse = (better + rng.integers(1, size)) % size
    if held[worse] < held[better]:
        better, worse = worse, better
    picks[child] = tournament(rng, held, TOURNAMENT), better, worse, rng.integers(genes)
    step = np.clip(means[0] + JITTER * rng.standard_cauchy(), LEAST_STEP, 1)
    crossover = np.clip(means[1] + JITTER * rng.standard_normal(), 0, 1)
    rates[child] = (
        step if record[Record.AGE] else 0.0,
        1.0 if rng.random() < WHOLE_CHANCE else crossover,
    )


def mutate(
    thread: int, generation: int, key: Any, box: Any, picks: Any, rates: Any, candidates: Any
) -> None:
    """One thread for each gene of each trial."""
    rng = Stream(key, thread, generation, Purpose.BREEDING)
    child, column = divmod(thread, candidates.shape[1])
    gene, parents = Gene(*box[column]), candidates[len(picks) :, column]
    leader, better, worse, forced = picks[child]
    step, crossover = rates[child]
    if step == 0:
        value = gene.start(child or generation, rng.random())
        parents[child] = gene.start(1, rng.random())
    else:
        value = parent = parents[child]
        if rng.random() < crossover or column == forced:
            value += step * (parents[leader] - parent + (parents[better] - parents[worse]))
        if not gene.low <= value <= gene.high:
            value = (parent + (gene.low if value < gene.low else gene.high)) / 2
    candidates[child, column] = min(max(value, gene.low), gene.high)


def judge(group: int, _: int, costs: Any, rates: Any, held: Any, won: Any, sums: Any) -> None:
    """Sets each trial against its parent, and adds up the rates of those that did better."""
    size, totals = len(held), np.zeros((2, 2))
    for child in range(group, size, len(sums)):
        parent = held[child] if rates[child, 0] else math.inf
        parent = costs[size + child] if len(costs) > size else parent
        won[child] = costs[child] <= parent  # A tie moves on, which crosses plateaus.
        held[child] = min(costs[child], parent)
        if costs[child] < parent:
            totals[0] += rates[child]
            totals[1] += rates[child] ** 2
    sums[group] = totals


def succeed(
    thread: int, _: int, record: Any, won: Any, sums: Any, means: Any, candidates: Any
) -> None:
    """Winners replace their parents, and the first thread moves the rates towards theirs."""
    child, column = divmod(thread, candidates.shape[1])
    if won[child]:
        candidates[len(won) + child, column] = candidates[child, column]
    if thread == 0 and record[Record.AGE] == 0:
        means[:] = FIRST_RATE
    elif thread == 0:
        totals = np.zeros((2, 2))
        for group in sums:
            totals += group
        for rate in range(2):
            if totals[0, rate] > 0:  # Lehmer's mean, which leans towards the bolder rates.
                means[rate] += LEARNING_RATE * (totals[1, rate] / totals[0, rate] - means[rate])


def build(shop: Workshop) -> Method:
    array, kernel = shop.builder.array, shop.builder.kernel
    size, genes, key = shop.problem.population, shop.problem.genes, shop.problem.random.key
    groups = groups_for(size)
    candidates = array("candidates", np.float32, 2 * size, genes)
    costs = array("costs", np.float32, 2 * size if shop.noisy else size)
    held = array("parent_costs", np.float32, size)
    means = array("mean_rates", np.float32, 2)  # Step size and crossover rate.
    picks = array("picks", np.int32, size, 4)
    rates = array("rates", np.float32, size, 2)
    won = array("won", np.int32, size)
    sums = array("sums", np.float32, groups, 2, 2)
    propose = [
        kernel(match, size, key, genes, shop.record, held, means, picks.out, rates.out),
        kernel(mutate, size * genes, key, shop.box, picks, rates, candidates.out),
    ]
    learn = [
        kernel(judge, groups, costs, rates, held.out, won.out, sums.out),
        kernel(succeed, size * genes, shop.record, won, sums, means.out, candidates.out),
    ]
    return Method(candidates, costs, propose, learn, [held, means])
