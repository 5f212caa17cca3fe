"""The table of cases, and rows to run them on."""

import numpy as np

CASES = {}

INTS = list(range(-4, 9))
FLOATS = [-7.5, -1.0, -0.25, 0.0, 0.5, 2.0, 9.75]
VECTORS = np.random.default_rng(0).normal(size=(6, 6)).astype(np.float32).astype(float)
SERIES = np.linspace(1, 3, 40) + np.sin(np.arange(40))


def case(batch, *shared):
    def register(function):
        CASES[function.__name__] = function, batch, shared
        return function

    return register
