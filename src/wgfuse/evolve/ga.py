"""A real-coded genetic algorithm: tournaments, uniform crossover, Gaussian mutation, one elite.

Tournament selection is as in Miller and Goldberg, "Genetic algorithms, tournament selection, and
the effects of noise" (1995). The functions here are kernels.

`population` has two halves, which take turns as parents and children.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from wgfuse.core.program import Dispatch
from wgfuse.core.random import Purpose, Stream
from wgfuse.evolve.problem import Problem
from wgfuse.fusion.builder import ProgramBuilder, Variable

TOURNAMENT = 5

# Each gene may take a jump or a nudge. Sizes are standard deviations, as shares of the box.
JUMP_CHANCE, JUMP_SIZE = 0.1, 0.05
NUDGE_CHANCE = 0.2
# Each child draws a scale for both, log-uniform from this up to 1. Mutations of one fixed size
# would stall a search as soon as it came that close to the optimum.
FINEST_SCALE = 1e-4
FULL_SCALE_CHANCE = 0.5


def select(
    child: int, generation: int, key: Any, costs: Any, elite: Any, parents: Any, scales: Any
) -> None:
    rng = Stream(key, child, generation, Purpose.SELECTION)
    for side in range(2):
        winner = rng.integers(len(costs))
        for _ in range(TOURNAMENT - 1):
            rival = rng.integers(len(costs))
            if costs[rival] < costs[winner]:
                winner = rival
        parents[child, side] = winner if child else elite[0]
    fineness = max(rng.random() - FULL_SCALE_CHANCE, 0.0) / (1 - FULL_SCALE_CHANCE)
    scales[child] = math.exp(math.log(FINEST_SCALE) * fineness) if child else 0.0


def breed(
    thread: int, generation: int, key: Any, box: Any, parents: Any, scales: Any, population: Any
) -> None:
    """One thread for each gene of each child."""
    rng = Stream(key, thread, generation, Purpose.BREEDING)
    size = len(parents)
    child, gene = divmod(thread, population.shape[1])
    low, high = box[gene]
    pick, chance, step = rng.random(), rng.random(), rng.standard_normal()
    if generation == 0:
        value = low + (high - low) * pick
    else:
        value = population[(generation - 1) % 2 * size + parents[child, int(pick < 0.5)], gene]
        if chance < JUMP_CHANCE + NUDGE_CHANCE:
            share = JUMP_SIZE if chance < JUMP_CHANCE else JUMP_SIZE / 10
            value += step * share * scales[child] * (high - low)
    population[generation % 2 * size + child, gene] = min(max(value, low), high)


def propose(
    builder: ProgramBuilder, problem: Problem, population: Variable, costs: Variable, best: Variable
) -> list[Dispatch]:
    """The dispatches that fill one half of `population`, given the other half's costs."""
    size, key = problem.population, problem.random.key
    parents = builder.array("parents", np.int32, size, 2)
    scales = builder.array("scales", np.float32, size)
    box = builder.data("box", problem.box)
    return [
        builder.kernel(
            select, size, key=key, costs=costs, elite=best, parents=parents.out, scales=scales.out
        ),
        builder.kernel(
            breed,
            size * problem.genes,
            key=key,
            box=box,
            parents=parents,
            scales=scales,
            population=population.out,
        ),
    ]
