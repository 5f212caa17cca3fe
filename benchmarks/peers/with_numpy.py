"""NumPy on one core of the host: the whole batch at once, one step at a time."""

import numpy as np

from peers.styles import Arrays


class NumPy(Arrays):
    block = 50  # Points a row at a time, which stay in the cache.

    def __init__(self):
        super().__init__(np)
        self.random = np.random.default_rng(0)

    def affine(self, w, x, b):
        return np.einsum("oi...,i...->o...", w, x) + b

    def push(self, outputs):
        """Faster than `argmax`, whose int64 would also turn float32 into float64."""
        x, y, z = outputs
        return np.where(z > np.maximum(x, y), 1, (y > x).astype(x.dtype) - 1)

    def points(self, index, shape):
        return self.random.random((2, *shape), np.float32)


class Disturbed(NumPy):
    """Adds `error(x)` times a normal draw to the state after each step."""

    def __init__(self, error):
        super().__init__()
        self._error = error

    def compiled(self, function):
        def disturb(x):
            noise = self.random.standard_normal(x.shape)
            return x + self._error(np, x) * noise if x.dtype.kind == "f" else x

        return lambda state, item: tuple(map(disturb, function(state, item)))


def rows_last(array):
    return np.ascontiguousarray(np.moveaxis(array, 0, -1))


def per_step(case):
    function, batch, shared = case.problem()
    batch, style = [rows_last(array) for array in batch], NumPy()

    def run(calls):
        for _ in range(calls):
            results = function(style, *batch, *shared)
        return np.moveaxis(results, -1, 0)

    return run


def in_float64(problem, samples=1, error=None):
    """So many runs of every row, each disturbed in its own way if there is an `error`."""
    function, batch, shared = problem
    batch = [np.tile(rows_last(array).astype(float), samples) for array in batch]
    style = Disturbed(error) if error else NumPy()
    results = np.moveaxis(function(style, *batch, *(each.astype(float) for each in shared)), -1, 0)
    return results.reshape(samples, -1, *results.shape[1:])
