"""Each program's inputs and sizes."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import wgfuse
from suite import programs

CPU_SHARE = 32  # A CPU gets one in so many of the rows.
STREAMS = wgfuse.Random(0)
PROGRAMS = {}


class Program(NamedTuple):
    function: Callable
    inputs: Callable  # Takes a NumPy generator and the sizes, and gives the arguments.
    settings: dict  # The sizes of each setting, with the number of rows first.
    tolerance: float  # In float32, relative to a result's usual size.
    share: float  # Of the rows that must agree in float32, as rounding may decide a branch.

    def sizes(self, setting):
        name, _, cpu = setting.partition("-")
        rows, *others = self.settings[name]
        return max(rows // CPU_SHARE, min(rows, 2)) if cpu else rows, *others

    def arguments(self, setting, dtype="float64"):
        """The batch and the shared arguments. Both precisions get the same numbers."""
        found = self.inputs(np.random.default_rng(0), *self.sizes(setting))
        return tuple(
            it.astype("float32").astype(dtype) if getattr(it, "dtype", None) == "float64" else it
            for it in found
        )


class Case(NamedTuple):
    name: str
    setting: str
    dtype: str

    def __str__(self):
        return " ".join(self)

    @property
    def program(self):
        return PROGRAMS[self.name]

    @property
    def sizes(self):
        return self.program.sizes(self.setting)

    def arguments(self):
        return self.program.arguments(self.setting, self.dtype)


def inputs(*, few, many, tiny, tolerance=1e-3, share=1.0):
    """Lists the program that has the decorated function's name."""

    def add(make):
        function, settings = getattr(programs, make.__name__), {"few": few, "many": many}
        PROGRAMS[make.__name__] = Program(
            function, make, settings | {"tiny": tiny}, tolerance, share
        )

    return add


def _pluck(cells):
    shape = np.exp(-(((np.linspace(0, 1, cells) - 0.3) / 0.05) ** 2))
    shape[[0, -1]] = 0
    return shape


def _exchange_rate(rng, days):
    logs, shocks = np.zeros(days), rng.normal(0, 0.01, days)
    for day in range(1, days):
        logs[day] = 0.99 * logs[day - 1] + shocks[day]
    return np.exp(logs)


@inputs(few=(2**18,), many=(2**24,), tiny=(5,))
def option(rng, rows):
    return np.linspace(70, 150, rows), 100.0, 0.05, 0.3, 1.5


@inputs(few=(1024, 10_000), many=(2**20, 1000), tiny=(3, 50))
def lorenz(rng, rows, steps):
    return np.linspace(0, 21, rows), steps


@inputs(few=(2**14, 4000), many=(2**22, 1000), tiny=(9, 20), share=0.98)
def mandelbrot(rng, rows, limit):
    side = math.isqrt(rows)
    x, y = np.meshgrid(np.linspace(-2, 0.6, side), np.linspace(-1.2, 1.2, -(-rows // side)))
    return np.column_stack([x.ravel(), y.ravel()])[:rows], limit


@inputs(few=(256, 2000), many=(2**16, 500), tiny=(3, 8))
def kalman(rng, rows, steps):
    track = 0.1 * rng.normal(0, 0.1, (steps, 2)).cumsum(0).cumsum(0)
    return rng.uniform([0.005, 0.1], [0.05, 1], (rows, 2)), track + rng.normal(0, 0.5, (steps, 2))


@inputs(few=(1024, 5000), many=(2**18, 1000), tiny=(3, 20), share=0.7)
def epidemic(rng, rows, population):
    return np.linspace(1.2, 3, rows), STREAMS, population


@inputs(few=(1024, 25_200), many=(2**20, 252), tiny=(3, 12))
def price_path(rng, rows, steps):
    return np.linspace(0.1, 0.5, rows), STREAMS, steps


@inputs(few=(64, 4096, 252), many=(4096, 256, 252), tiny=(3, 20, 4))
def asian_option(rng, rows, paths, steps):
    return np.linspace(0.1, 0.5, rows), STREAMS, paths, steps


@inputs(few=(64, 1000, 1000), many=(4096, 100, 500), tiny=(3, 20, 18))
def bootstrap(rng, rows, size, resamples):
    return rng.lognormal(0, 0.5, (rows, size)), STREAMS, resamples


@inputs(few=(16, 8192, 100), many=(1024, 1024, 100), tiny=(3, 24, 4), tolerance=0.03)
def particle_filter(rng, rows, particles, steps):
    return np.linspace(0.8, 0.98, rows), rng.standard_normal(steps), STREAMS, particles


@inputs(few=(16, 128, 50), many=(2048, 32, 100), tiny=(3, 6, 2), tolerance=0.03, share=0.7)
def ising(rng, rows, side, sweeps):
    return np.linspace(1.5, 3, rows), STREAMS, side, sweeps


@inputs(few=(8, 4096, 2000), many=(1024, 512, 1000), tiny=(3, 40, 5))
def heat(rng, rows, cells, steps):
    return np.linspace(0.05, 0.45, rows), _pluck(cells), steps


@inputs(few=(8, 2048, 1000), many=(4096, 256, 500), tiny=(3, 40, 5), tolerance=0.01)
def wave(rng, rows, cells, steps):
    return np.linspace(0.3, 0.9, rows), _pluck(cells), steps


@inputs(few=(4, 256, 200), many=(256, 64, 200), tiny=(3, 6, 3))
def reaction(rng, rows, side, steps):
    rates = rng.uniform([0.03, 0.055], [0.05, 0.062], (rows, 2))
    patch = np.sin(np.linspace(0, np.pi, side)) ** 4
    return rates, np.outer(patch, patch) * rng.uniform(0.2, 0.3, (side, side)), steps


@inputs(few=(1, 1024, 200), many=(2048, 32, 500), tiny=(3, 7, 4))
def plate(rng, rows, side, steps):
    return np.linspace(50, 100, rows), rng.random((side, side)), steps


@inputs(few=(2, 512, 50), many=(2048, 32, 50), tiny=(3, 6, 4))
def conjugate_gradients(rng, rows, side, steps):
    return np.linspace(0.01, 0.1, rows), rng.standard_normal((side, side)), steps


@inputs(few=(1024, 512), many=(2**16, 64), tiny=(3, 9))
def edit_distance(rng, rows, letters):
    return rng.integers(4, size=(rows, letters), dtype="int32"), np.int32(rng.choice(4, letters))


@inputs(few=(16, 2000), many=(2**14, 250), tiny=(3, 20), tolerance=0.003)
def binomial_tree(rng, rows, steps):
    return np.linspace(80, 120, rows), steps


@inputs(few=(8, 256), many=(4096, 32), tiny=(3, 6))
def matrix_exponential(rng, rows, states):
    rates = rng.random((states, states)) / states
    return np.linspace(0.5, 4, rows), rates - np.diag(rates.sum(axis=1))


@inputs(few=(8, 256), many=(2**14, 32), tiny=(3, 7))
def gaussian_process(rng, rows, points):
    x = np.sort(rng.uniform(0, 10, points))
    return rng.uniform([0.5, 0.1], [2, 0.5], (rows, 2)), x, np.sin(x) + rng.normal(0, 0.3, points)


@inputs(few=(16, 128), many=(8192, 32), tiny=(3, 7))
def input_output(rng, rows, sectors):
    coefficients = rng.random((sectors, sectors)) / sectors
    return np.linspace(0.5, 1.5, rows), coefficients, rng.uniform(1, 2, sectors)


@inputs(few=(1, 4096, 10), many=(1024, 128, 20), tiny=(3, 10, 2))
def gravity(rng, rows, stars, steps):
    masses = rng.uniform(0.5, 1.5, stars) / stars
    return np.linspace(0.1, 0.3, rows), rng.standard_normal((stars, 3)), masses, steps


# Adding 8 million terms one by one in float32, as the program says, loses 0.6% of their sum.
@inputs(few=(8, 16), many=(2**14, 5), tiny=(3, 2), tolerance=0.01)
def lennard_jones(rng, rows, side):
    lattice = 1.15 * np.indices((side, side, side)).reshape(3, -1).T
    return (lattice + rng.uniform(-0.05, 0.05, (rows, side**3, 3)),)


@inputs(few=(64, 10**6), many=(2**14, 10_000), tiny=(3, 50))
def likelihood(rng, rows, records):
    features = rng.standard_normal((records, 4))
    outcomes = features @ [1, -0.5, 0.3, 0] + rng.logistic(size=records) > 0
    return rng.normal(0, 0.5, (rows, 4)), features, outcomes.astype(float)


@inputs(few=(4, 200_000, 10), many=(4096, 1000, 10), tiny=(3, 30, 2), share=0.98)
def k_means(rng, rows, count, steps):
    points = rng.normal(0, 3, (8, 2))[rng.integers(8, size=count)] + rng.normal(size=(count, 2))
    return points[rng.integers(count, size=(rows, 8))], points, steps


@inputs(few=(64, 2 * 10**6), many=(2**14, 10_000), tiny=(3, 50))
def histogram(rng, rows, points):
    return np.linspace(0, 3, rows), rng.standard_normal(points), rng.laplace(0, 0.5, points)


@inputs(few=(8, 200_000), many=(4096, 2000), tiny=(3, 30))
def gini(rng, rows, households):
    return rng.uniform(0.2, 1, (rows, 3)), rng.lognormal(0, 1, (households, 3))


@inputs(few=(16, 100_000), many=(2**16, 100), tiny=(3, 30))
def quartiles(rng, rows, size):
    return (rng.lognormal(0, 1, (rows, size)),)


@inputs(few=(64, 100_000), many=(4096, 5000), tiny=(3, 250), tolerance=0.1, share=0.98)
def moving_averages(rng, rows, days):
    return rng.integers([5, 50], [50, 200], (rows, 2), dtype="int32"), _exchange_rate(rng, days)


@inputs(few=(128, 100_000), many=(2**14, 2520), tiny=(3, 130), tolerance=0.01)
def bollinger(rng, rows, days):
    return rng.integers(10, 100, rows, dtype="int32"), _exchange_rate(rng, days)
