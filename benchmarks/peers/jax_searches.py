"""Whole searches in JAX: wgfuse's own GA, and evosax's nearest algorithms.

A form returns `run(generations)`, which searches afresh and gives the best score that it found.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np

from peers.with_jax import Jax, JaxWrittenOut
from wgfuse.evolve.methods import ga

BLOCK = 20  # Generations in one `scan`. Blocks are queued with no wait between them.


def _costs(case):
    """Of a population, by JAX's fastest form of the workload."""
    style = JaxWrittenOut(unroll=5) if case.workload == "acrobot-euler" else Jax()
    function = case.problem().function
    return lambda population: case.sign * function(style, population.T)


def _uniform(case, key, reach=1.0):
    shape = case.size.rows, case.genes
    return jax.random.uniform(key, shape, minval=-reach * case.REACH, maxval=reach * case.REACH)


def _firm(state):
    """With no weak types, which would have the next block compiled anew."""
    return jax.tree.map(lambda x: jnp.asarray(x, jnp.result_type(x)), state)


def _search(case, start, advance, lowest, generator=None):
    def block(state, key):
        keys = jax.random.split(key, BLOCK + 1)
        state, _ = jax.lax.scan(lambda state, key: (advance(state, key), None), state, keys[1:])
        return _firm(state), keys[0]

    first, block = jax.jit(lambda key: _firm(start(key))), jax.jit(block, donate_argnums=0)
    keys = list(jax.random.split(jax.random.key(0, impl=generator)))

    def run(generations):
        state, key = first(keys[0]), keys[1]
        for _ in range(generations // BLOCK):
            state, key = block(state, key)
        return case.sign * np.asarray(lowest(state))

    return run


def same_ga(case, generator):
    """The operators and constants of `wgfuse.evolve.methods.ga`."""
    costs_of, size, width = _costs(case), case.size.rows, 2 * case.REACH

    def start(key):
        population = _uniform(case, key)
        return population, costs_of(population)

    def advance(state, key):
        population, costs = state
        keys = jax.random.split(key, 4)
        entrants = jax.random.randint(keys[0], (size, 2, ga.TOURNAMENT), 0, size)
        winners = jnp.take_along_axis(entrants, costs[entrants].argmin(2, keepdims=True), 2)
        parents = winners[..., 0].at[0].set(costs.argmin())
        luck = jax.random.uniform(keys[1], (size, 1))
        fineness = jnp.maximum(luck - ga.FULL_SCALE_CHANCE, 0) / (1 - ga.FULL_SCALE_CHANCE)
        scales = jnp.exp(math.log(ga.FINEST_SCALE) * fineness).at[0].set(0)

        # Random bits are most of the work, so one draw picks both the parent and the mutation.
        pick, chance = jnp.divmod(2 * jax.random.uniform(keys[2], population.shape), 1)
        genes = jnp.where(pick == 0, population[parents[:, 0]], population[parents[:, 1]])
        share = jnp.where(chance < ga.JUMP_CHANCE, ga.JUMP_SIZE, ga.JUMP_SIZE / 10)
        spread = jnp.where(chance < ga.JUMP_CHANCE + ga.NUDGE_CHANCE, share * width, 0)
        genes += jax.random.normal(keys[3], population.shape) * scales * spread
        population = jnp.clip(genes, -case.REACH, case.REACH)
        return population, costs_of(population)

    return _search(case, start, advance, jax.jit(lambda state: state[1].min()), generator)


def with_evosax(case):
    """It has no bounds, so candidates are clipped to wgfuse's box before they are scored."""
    import optax
    from evosax.algorithms import SNES, DifferentialEvolution, SimpleGA

    costs_of, given = _costs(case), (case.size.rows, jnp.zeros(case.genes))
    if case.method == "ga":  # Its defaults are no crossover, and a σ of 1 on every gene.
        algorithm = SimpleGA(*given, std_schedule=optax.constant_schedule(0.05))
        params = algorithm.default_params.replace(crossover_rate=0.5)
    elif case.method == "de":
        algorithm = DifferentialEvolution(*given)
        params = algorithm.default_params
    else:  # It starts as wgfuse does: in the middle half of the box, with σ a quarter of its width.
        algorithm = SNES(*given)
        params = algorithm.default_params.replace(std_init=case.REACH / 2)

    def start(key):
        if case.method == "snes":
            return algorithm.init(key, _uniform(case, key, reach=0.5)[0], params)
        population = _uniform(case, key)
        return algorithm.init(key, population, costs_of(population), params)

    def advance(state, key):
        asking, telling = jax.random.split(key)
        population, state = algorithm.ask(asking, state, params)
        costs = costs_of(jnp.clip(population, -case.REACH, case.REACH))
        return algorithm.tell(telling, population, costs, state, params)[0]

    return _search(case, start, advance, lambda state: state.best_fitness)
