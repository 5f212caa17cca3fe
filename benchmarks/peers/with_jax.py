"""JAX: one jitted `scan`, in several forms. Which is fastest depends on the batch.

Running the loop as one CUDA graph (XLA's `WHILE` command buffer) makes the best no faster.
"""

import os

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The peers share the GPU.

import jax
import jax.numpy as jnp
import numpy as np

from peers.dynamics import START, STEPS, advance, observe, split


def rollout(policy, like, unroll):
    def step(carry, _):
        state, total = carry
        observation = observe(jnp, *state)
        state, height = advance(jnp, state, observation, policy(observation) - 1)
        return (state, total + height), None

    start = tuple(jnp.full_like(like, value) for value in START), jnp.zeros_like(like)
    return jax.lax.scan(step, start, length=STEPS, unroll=unroll)[0][1] / STEPS


def vmapped(weights, unroll):
    """As most people write it: one candidate, under `vmap`."""

    def one(w1, b1, w2, b2):
        def policy(observation):
            hidden = jnp.tanh((w1 * jnp.stack(observation)).sum(1) + b1)
            return jnp.argmax((w2 * hidden).sum(1) + b2)

        return rollout(policy, b1[0], unroll)

    return jax.vmap(one)(*weights)


def rows_last(weights, unroll):
    """The batch on the last axis, for coalesced reads."""
    w1, b1, w2, b2 = weights

    def policy(observation):
        hidden = jnp.tanh((w1 * jnp.stack(observation)).sum(1) + b1)
        return jnp.argmax((w2 * hidden).sum(1) + b2, axis=0)

    return rollout(policy, b1[0], unroll)


def scalars(weights, unroll):
    """Every product written out, so that a step has no reduction to stop XLA from fusing it."""
    w1, b1, w2, b2 = weights

    def layer(w, xs, b):
        return [sum((w[i, j] * x for j, x in enumerate(xs)), b[i]) for i in range(len(b))]

    def policy(observation):
        x, y, z = layer(w2, [jnp.tanh(h) for h in layer(w1, observation, b1)], b2)
        return jnp.where(z > jnp.maximum(x, y), 2, jnp.where(y > x, 1, 0))

    return rollout(policy, b1[0], unroll)


def compiled(form, weights, unrolls):
    for unroll in unrolls:
        jitted = jax.jit(form, static_argnums=1)
        name = f"{form.__name__.replace('_', ' ')}, unroll {unroll}"
        yield name, lambda f=jitted, unroll=unroll: np.asarray(f(weights, unroll))


def array_forms(genes):
    by_row = [jnp.asarray(part) for part in split(genes)]
    yield from compiled(vmapped, by_row, [1, 4])
    yield from compiled(rows_last, [jnp.moveaxis(part, 0, -1) for part in by_row], [4, 10])


def scalar_forms(genes):
    by_weight = [jnp.moveaxis(jnp.asarray(part), 0, -1) for part in split(genes)]
    # At 10 or 20, XLA takes a minute to compile, and its code is several times slower.
    yield from compiled(scalars, by_weight, [2, 4, 5])
