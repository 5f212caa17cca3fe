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

from wgfuse.evolve import draws
from wgfuse.evolve.genes import Gene
from wgfuse.evolve.method import (
    Method,
    Portions,
    Workshop,
    every_nth,
    groups_for,
    tournament,
)
from wgfuse.evolve.ranking import Statistic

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
    rng = draws.for_selection(key, child, generation)
    size = len(held)
    better = rng.integers(size)
    worse = (better + rng.integers(1, size)) % size
    if held[worse] < held[better]:
        better, worse = worse, better
    picks[child] = tournament(rng, held, TOURNAMENT), better, worse, rng.integers(genes)
    if record[Statistic.AGE]:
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
    portions: Portions,
    box: Any,
    picks: Any,
    rates: Any,
    candidates: Any,
) -> None:
    column = thread % candidates.shape[1]
    gene, parents = Gene(*box[column]), candidates[len(picks) :, column]
    for child in portions.rows_of(thread):
        rng = draws.for_gene(key, child, column, candidates.shape[1], generation)
        leader, better, worse, forced = picks[child]
        step, crossover = rates[child]
        if step == 0:
            value = gene.start(child or generation, rng.unit())
            parents[child] = gene.start(1, rng.unit())
        else:
            value = parent = parents[child]
            if rng.unit() < crossover or column == forced:
                value += step * (parents[leader] - parent + (parents[better] - parents[worse]))
            if not gene.low <= value <= gene.high:
                value = (parent + (gene.low if value < gene.low else gene.high)) / 2
        candidates[child, column] = min(max(value, gene.low), gene.high)


def _to_beat(child: int, rates: Any, rivals: Any) -> Any:
    """`rivals` ends with the parents' costs. With noise, they are fresh, and follow the trials'."""
    first = len(rivals) - len(rates)
    return np.where((first > 0) | (rates[child, 0] != 0), rivals[first + child], math.inf)


def judge(
    child: int, _: int, costs: Any, rates: Any, rivals: Any, verdicts: Any, sums: Any
) -> None:
    """Sets each trial against its parent. The first threads add up the rates that did better."""
    parent = _to_beat(child, rates, rivals)
    verdicts[child] = costs[child] <= parent, min(costs[child], parent)  # Ties cross plateaus.
    if child < len(sums):
        totals = np.zeros((2, 2), np.float32)
        for other in every_nth(child, len(rates), len(sums)):
            counted = rates[other] * (costs[other] < _to_beat(other, rates, rivals))
            totals[0] += counted
            totals[1] += counted**2
        sums[child] = totals


def succeed(
    thread: int,
    _: int,
    portions: Portions,
    verdicts: Any,
    sums: Any,
    means: Any,
    held: Any,
    candidates: Any,
) -> None:
    """Winners replace their parents, and the first thread moves the rates towards theirs."""
    column = thread % candidates.shape[1]
    for child in portions.rows_of(thread):
        won, cost = verdicts[child]
        if won:
            candidates[len(held) + child, column] = candidates[child, column]
        if column == 0:
            held[child] = cost
    if thread == 0:
        totals = np.zeros((2, 2), np.float32)
        for group in every_nth(0, len(sums), 1):
            totals += sums[group]
        for rate in range(2):
            if totals[0, rate] > 0:  # Lehmer's mean, which leans towards the bolder rates.
                means[rate] += LEARNING_RATE * (totals[1, rate] / totals[0, rate] - means[rate])


def build(shop: Workshop) -> Method:
    array, kernel, real = shop.builder.array, shop.builder.kernel, shop.builder.real
    size, genes, key = shop.problem.population, shop.problem.genes, shop.key
    groups = groups_for(size)
    candidates = array("candidates", real, 2 * size, genes)
    costs = array("costs", real, 2 * size if shop.noisy else size)
    held = array("parent_costs", real, size)
    means = array("mean_rates", np.float32, 2)  # Step size and crossover rate.
    picks = array("picks", np.int32, size, 4)
    rates = array("rates", np.float32, size, 2)
    verdicts = array("verdicts", real, size, 2)  # Whether it won, and the winner's cost.
    sums = array("sums", np.float32, groups, 2, 2)
    portions = Portions.of(shop.problem)
    propose = [
        kernel(match, size, key, genes, shop.record, held, means.out, picks.out, rates.out),
        kernel(mutate, portions.threads, key, portions, shop.box, picks, rates, candidates.out),
    ]
    learn = [
        kernel(judge, size, costs, rates, costs if shop.noisy else held, verdicts.out, sums.out),
        kernel(
            succeed,
            portions.threads,
            portions,
            verdicts,
            sums,
            means.out,
            held.out,
            candidates.out,
        ),
    ]
    return Method(candidates, costs, propose, learn, [held, means])
