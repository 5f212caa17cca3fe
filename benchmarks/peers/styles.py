"""Two ways to spell the vectors in `workloads`. Each peer adds how it loops and how it draws."""

import operator
from functools import reduce
from math import tau


class Arrays:
    """A vector is an array of the library `xp`, with the batch on its last axis."""

    def __init__(self, xp):
        self.xp = xp

    def compiled(self, function):
        return function

    def scan(self, step, state, length, series=None):
        step = self.compiled(step)
        for index in range(length):
            state = step(state, None if series is None else series[index])
        return state

    def vector(self, array):
        return array

    def stack(self, scalars):
        return self.xp.stack(scalars)

    def each(self, function, *vectors):
        return function(*vectors)

    def total(self, vector):
        return vector.sum(0)

    def affine(self, w, x, b):
        return (w * x).sum(1) + b

    def push(self, outputs):
        """-1, 0 or 1, for the largest of three outputs."""
        return outputs.argmax(0) - 1

    def wrap(self, angle):
        """Faster than `%`, which NumPy does not vectorise and XLA makes exact."""
        return angle - tau * self.xp.floor(angle / tau + 0.5)


class WrittenOut(Arrays):
    """A vector is a list, so a step has no reduction to stop a compiler from fusing all of it."""

    def vector(self, array):
        return [array[i] for i in range(len(array))]

    def stack(self, scalars):
        return scalars

    def each(self, function, *vectors):
        return [function(*scalars) for scalars in zip(*vectors, strict=True)]

    def total(self, vector):
        return reduce(operator.add, self.vector(vector))

    def affine(self, w, x, b):
        return [sum((w[i, j] * x[j] for j in range(len(x))), b[i]) for i in range(len(b))]

    def push(self, outputs):
        xp, (x, y, z) = self.xp, outputs
        return xp.where(z > xp.maximum(x, y), 1, xp.where(y > x, 0, -1))
