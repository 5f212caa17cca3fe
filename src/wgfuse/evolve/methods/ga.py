"""A real-coded genetic algorithm: tournaments, uniform crossover, Gaussian mutation, one elite.

Tournament selection is as in Miller and Goldberg, "Genetic algorithms, tournament selection, and
the effects of noise" (1995). The functions here are kernels.

`population` is double-buffered: its two halves take turns as parents and children.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from wgfuse.evolve.kernels.genes import Gene
from wgfuse.evolve.kernels.threads import Coarsening
from wgfuse.evolve.methods import draws
from wgfuse.evolve.methods.base import Method, MethodContext

TOURNAMENT = 5

# Each gene may take a jump or a nudge. Sizes are standard deviations, as shares of the box.
JUMP_CHANCE, JUMP_SIZE = 0.1, 0.05
NUDGE_CHANCE = 0.2
# Each child draws a scale for both, log-uniform from this up to 1. Mutations of one fixed size
# would stall a search as soon as it came that close to the optimum.
FINEST_SCALE = 1e-4
FULL_SCALE_CHANCE = 0.5
OPEN_GROWTH = 3


def select(
    child: int, generation: int, key: Any, costs: Any, elite: Any, parents: Any, scales: Any
) -> None:
    """Draws a child's two parents and the scale of its mutations. Child 0 is the elite."""
    rng = draws.for_selection(key, child, generation)
    for side in range(2):
        winner = rng.tournament(costs, TOURNAMENT)
        parents[child, side] = winner if child else int(elite[0])
    fineness = np.maximum(rng.unit() - FULL_SCALE_CHANCE, 0.0) / (1 - FULL_SCALE_CHANCE)
    scales[child] = np.exp(math.log(FINEST_SCALE) * fineness) if child else np.float32(0)


def breed(
    thread: int,
    generation: int,
    key: Any,
    coarsening: Coarsening,
    box: Any,
    parents: Any,
    scales: Any,
    population: Any,
) -> None:
    """Takes each gene from either parent, and may then mutate it."""
    size, column = len(parents), thread % population.shape[1]
    gene = Gene(*box[column])
    old = population[(generation - 1) % 2 * size :, column]
    new = population[generation % 2 * size :, column]
    for child in coarsening.rows_of(thread):
        rng = draws.for_gene(key, child, column, population.shape[1], generation)
        pick, chance, step = rng.unit(), rng.unit(), rng.gaussian()
        if generation == 0:
            value = gene.start(child, pick)
        else:
            value = old[max(parents[child, int(pick < 0.5)], 0)]
            if chance < JUMP_CHANCE + NUDGE_CHANCE:
                share = JUMP_SIZE if chance < JUMP_CHANCE else JUMP_SIZE / 10
                # Beyond an open side, steps grow with the distance from the start.
                beyond = max(value - gene.last, gene.first - value, 0.0)
                spread = share * (gene.last - gene.first + OPEN_GROWTH * beyond)
                if chance < JUMP_CHANCE:  # A jump must be able to reach the next integer.
                    spread = max(spread, 3 * gene.least_spread)
                value += step * scales[child] * spread
        new[child] = min(max(value, gene.low), gene.high)


def build(context: MethodContext) -> Method:
    array, kernel, real = context.builder.array, context.builder.kernel, context.builder.real
    size, genes, key = context.problem.population, context.problem.genes, context.key
    population = array("candidates", real, 2 * size, genes)
    costs = array("costs", real, size)
    parents = array("parents", np.int32, size, 2)
    scales = array("scales", np.float32, size)
    coarsening = Coarsening.of(context.problem)
    propose = [
        kernel(select, size, key, costs, context.best, parents.out, scales.out),
        kernel(
            breed, coarsening.threads, key, coarsening, context.box, parents, scales, population.out
        ),
    ]
    return Method(population, costs, propose, stride=size)
