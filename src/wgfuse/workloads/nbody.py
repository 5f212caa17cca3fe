"""Softened gravity. Each row is a whole system of bodies, in units where G is 1.

A system has a row for each body: its mass, its position and its velocity.
"""

from typing import Any

import numpy as np

from wgfuse.fusion.fused import fuse
from wgfuse.workloads.policy import Vector

BODIES, STEPS = 16, 200
DT = 0.01
SOFTENING = 0.1


def random_systems(count: int, bodies: int = BODIES, seed: int = 0) -> Vector:
    """Gaussian clouds of about unit mass and size, near virial equilibrium."""
    random = np.random.default_rng(seed)
    masses = random.uniform(0.5, 1.5, (count, bodies, 1)) / bodies
    motion = random.normal(0, [1.0] * 3 + [0.3] * 3, (count, bodies, 6))
    return np.concatenate([masses, motion], axis=2)


def accelerations(masses: Vector, positions: Vector) -> Vector:
    """Each pair pulls equally both ways, which keeps the momentum."""
    result = np.zeros_like(positions)
    for i in range(len(masses)):
        for j in range(i):
            gap = positions[j] - positions[i]
            square = gap @ gap + SOFTENING**2
            pull = gap * (1 / (square * np.sqrt(square)))
            result[i] += masses[j] * pull
            result[j] -= masses[i] * pull
    return result


@fuse(dtype="float32")
def nbody(system: Vector, steps: int = STEPS) -> Vector:
    """The system after so many leapfrog steps, each a drift, a kick and a drift."""
    return leapfrog(system.copy(), steps)


def leapfrog(system: Vector, steps: int) -> Vector:
    """In place."""
    masses, positions, velocities = system[:, 0], system[:, 1:4], system[:, 4:]
    for _ in range(steps):
        positions += DT / 2 * velocities
        velocities += DT * accelerations(masses, positions)
        positions += DT / 2 * velocities
    return system


def energy(system: Vector) -> Any:
    masses, positions, velocities = system[:, 0], system[:, 1:4], system[:, 4:]
    squares = np.sum((positions[:, None] - positions) ** 2, axis=2) + SOFTENING**2
    pairs = np.triu(np.outer(masses, masses) / np.sqrt(squares), 1)
    return masses @ np.sum(velocities**2, axis=1) / 2 - np.sum(pairs)


def momentum(system: Vector) -> Any:
    return system[:, 0] @ system[:, 4:]
