"""The classic test functions for optimisers.

Each takes a vector of any length and has a minimum of 0. Where the textbook formula has
`1 - cos(2 * x)`, these compute `2 * sin(x) ** 2`. The two are equal, but the second keeps its
significant digits near the minimum in float32.
"""

from math import e, pi, sqrt
from typing import Any

import numpy as np

from wgfuse.fusion.fused import fuse
from wgfuse.workloads.policy import Vector

REACH = {"sphere": 5.12, "rastrigin": 5.12, "ackley": 32.768, "rosenbrock": 5.0, "griewank": 600.0}
"""The usual search range of each function: every coordinate lies within plus or minus this."""


@fuse(dtype="float32")
def sphere(x: Vector) -> Any:
    """The sum of squares: a round bowl with its minimum at the origin."""
    return np.sum(x**2)


@fuse(dtype="float32")
def rastrigin(x: Vector) -> Any:
    """Rastrigin's function: a bowl with a local minimum near every point of the integer lattice."""
    return np.sum(x**2 + 20 * np.sin(pi * x) ** 2)


@fuse(dtype="float32")
def ackley(x: Vector) -> Any:
    """Ackley's function: a rippled plain with one deep funnel at the origin."""
    funnel = np.expm1(-0.2 * sqrt(np.mean(x**2)))
    return -20 * funnel - e * np.expm1(-2 * np.mean(np.sin(pi * x) ** 2))


@fuse(dtype="float32")
def rosenbrock(x: Vector) -> Any:
    """Rosenbrock's function: a narrow, curved valley, lowest where every coordinate is 1."""
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@fuse(dtype="float32")
def griewank(x: Vector) -> Any:
    """Griewank's function: a wide bowl with ripples that couple all the coordinates."""
    ripples = 0.0  # This is 1 minus the product of the cosines so far.
    for i, value in enumerate(x, 1):
        ripples += (1 - ripples) * 2 * np.sin(value / (2 * sqrt(i))) ** 2
    return np.sum(x**2) / 4000 + ripples
