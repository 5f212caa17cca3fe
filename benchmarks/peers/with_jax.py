"""JAX: one jitted `scan`, in several forms. Which is fastest depends on the workload and batch.

Running the loop as one CUDA graph (XLA's `WHILE` command buffer) makes the best no faster.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from peers.styles import Arrays, WrittenOut


class Jax(Arrays):
    block = 25_000

    def __init__(self, unroll=1, generator=None):
        super().__init__(jnp)
        self._unroll, self._generator = unroll, generator

    def scan(self, step, state, length, series=None):
        def body(state, item):
            return step(state, item), None

        return jax.lax.scan(body, state, series, length, unroll=self._unroll)[0]

    def points(self, index, shape):
        keys = jax.random.split(jax.random.key(index, impl=self._generator))
        return [jax.random.uniform(key, shape) for key in keys]


class JaxWrittenOut(Jax, WrittenOut):
    pass


class Disturbed(Jax):
    """Adds `error(x)` times a normal draw to the state after each step."""

    def __init__(self, error, key):
        super().__init__()
        self._error, self._key = error, key

    def affine(self, w, x, b):
        """A row's many samples share its weights, which makes this a matrix product."""
        return jnp.einsum("oi...,i...->o...", w, x) + b

    def scan(self, step, state, length, series=None):
        def disturbed(state, items):
            key, item = items
            state = step(state, item)
            draws = jax.random.normal(key, (sum(x.size for x in state),), jnp.float32)
            noises = jnp.split(draws, np.cumsum([x.size for x in state[:-1]]))
            return tuple(
                x + self._error(jnp, x) * noise.reshape(x.shape) if x.dtype.kind == "f" else x
                for x, noise in zip(state, noises, strict=True)
            )

        return super().scan(disturbed, state, length, (jax.random.split(self._key, length), series))


def scanned(case, vmap=False, written_out=False, pinned=False, **options):
    """Without `vmap`, the batch is on the last axis, for coalesced reads. With `pinned`, each call
    writes its results straight to the host, which suits a single call and not a queue of them."""
    function, batch, shared = case.problem()
    function = partial(function, (JaxWrittenOut if written_out else Jax)(**options))
    if vmap:
        function = jax.vmap(function, (0,) * len(batch) + (None,) * len(shared), out_axes=-1)
    else:
        batch = [np.moveaxis(array, 0, -1) for array in batch]
    host = jax.sharding.SingleDeviceSharding(jax.devices()[0], memory_kind="pinned_host")
    jitted = jax.jit(function, out_shardings=host) if pinned else jax.jit(function)
    arguments = jax.block_until_ready(jax.device_put([*batch, *shared]))

    def run(calls):
        for _ in range(calls):
            results = jitted(*arguments)
        if not pinned:  # Much quicker than leaving `asarray` to wait and then copy.
            results.copy_to_host_async()
        return np.moveaxis(np.asarray(results), -1, 0)

    return run


def in_float64(problem, samples=1, error=None):
    """As `with_numpy.in_float64`, which would take minutes over the largest batches."""
    function, batch, shared = problem

    @jax.jit
    def sample(keys, batch, shared):
        batch = [jnp.moveaxis(array, 0, -1).astype(float) for array in batch]
        arguments = *batch, *(array.astype(float) for array in shared)
        if not error:
            return function(Jax(), *arguments)[None]
        return jax.vmap(lambda key: function(Disturbed(error, key), *arguments))(keys)

    with jax.enable_x64(True):
        results = sample(jax.random.split(jax.random.key(samples), samples), batch, shared)
        return np.moveaxis(np.asarray(results), -1, 1)
