"""The classic test functions, in any number of dimensions. Each has a minimum of 0.

Where the usual form takes a cosine from 1, these square a sine. That is the same number, and in
float32 it keeps its digits near the minimum.
"""

from math import e, pi, sqrt
from typing import Any

import numpy as np

from wgfuse.fusion.fused import fuse
from wgfuse.workloads.policy import Vector

# The usual range of every coordinate is plus or minus this.
REACH = {"sphere": 5.12, "rastrigin": 5.12, "ackley": 32.768, "rosenbrock": 5.0, "griewank": 600.0}


@fuse(dtype="float32")
def sphere(x: Vector) -> Any:
    return np.sum(x**2)


@fuse(dtype="float32")
def rastrigin(x: Vector) -> Any:
    """A bowl with a local minimum near every point of the integer lattice."""
    return np.sum(x**2 + 20 * np.sin(pi * x) ** 2)


@fuse(dtype="float32")
def ackley(x: Vector) -> Any:
    """A rippled plain with one deep funnel."""
    funnel = np.expm1(-0.2 * sqrt(np.mean(x**2)))
    return -20 * funnel - e * np.expm1(-2 * np.mean(np.sin(pi * x) ** 2))


@fuse(dtype="float32")
def rosenbrock(x: Vector) -> Any:
    """A narrow, curved valley, which ends where every coordinate is 1."""
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@fuse(dtype="float32")
def griewank(x: Vector) -> Any:
    """A wide bowl, with ripples that couple all the coordinates."""
    ripples = 0.0  # 1 less the product of the cosines so far.
    for i, value in enumerate(x, 1):
        ripples += (1 - ripples) * 2 * np.sin(value / (2 * sqrt(i))) ** 2
    return np.sum(x**2) / 4000 + ripples
