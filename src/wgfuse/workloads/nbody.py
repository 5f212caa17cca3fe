"""The N-body problem with softened gravity, in units where G is 1.

A system is an array of shape (bodies, 7). Each body has a mass, a position (x, y, z) and a
velocity. `nbody.map` advances many such systems at once.
"""

from typing import Any

import numpy as np

from wgfuse.fusion.fused import fuse
from wgfuse.workloads.policy import Vector

BODIES, STEPS = 16, 200
DT = 0.01
SOFTENING = 0.1


def random_systems(count: int, bodies: int = BODIES, seed: int = 0) -> Vector:
    """Makes Gaussian clouds of bodies, of about unit mass and size, near virial equilibrium.

    Args:
        count: The number of systems.
        bodies: The number of bodies in each system.
        seed: The seed of NumPy's generator.

    Returns:
        An array of shape (count, bodies, 7).
    """
    random = np.random.default_rng(seed)
    masses = random.uniform(0.5, 1.5, (count, bodies, 1)) / bodies
    motion = random.normal(0, [1.0] * 3 + [0.3] * 3, (count, bodies, 6))
    return np.concatenate([masses, motion], axis=2)


def accelerations(masses: Vector, positions: Vector) -> Vector:
    """Returns the acceleration of each body.

    Each pair is visited once and pulls equally in both directions, which conserves momentum.
    """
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
    """Returns a copy of a system, advanced by leapfrog steps of length `DT`.

    Args:
        system: An array of shape (bodies, 7).
        steps: The number of steps.
    """
    return leapfrog(system.copy(), steps)


def leapfrog(system: Vector, steps: int) -> Vector:
    """Advances `system` in place by drift-kick-drift steps, and returns it."""
    masses, positions, velocities = system[:, 0], system[:, 1:4], system[:, 4:]
    for _ in range(steps):
        positions += DT / 2 * velocities
        velocities += DT * accelerations(masses, positions)
        positions += DT / 2 * velocities
    return system


def energy(system: Vector) -> Any:
    """Returns the total energy of one system: kinetic plus softened potential."""
    masses, positions, velocities = system[:, 0], system[:, 1:4], system[:, 4:]
    squares = np.sum((positions[:, None] - positions) ** 2, axis=2) + SOFTENING**2
    pairs = np.triu(np.outer(masses, masses) / np.sqrt(squares), 1)
    return masses @ np.sum(velocities**2, axis=1) / 2 - np.sum(pairs)


def momentum(system: Vector) -> Any:
    """Returns the total momentum of one system, as a vector of three components."""
    return system[:, 0] @ system[:, 4:]
