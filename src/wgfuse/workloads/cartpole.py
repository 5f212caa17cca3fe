"""CartPole: keep a pole upright by pushing the cart that it stands on.

The dynamics, start states, rewards and endings are those of Gymnasium's `CartPole-v1`, after Barto,
Sutton and Anderson. A state is the cart's place and speed, and the pole's angle and its rate.
"""

from math import cos, radians, sin
from typing import Any

import numpy as np

from wgfuse.core.random import Stream
from wgfuse.fusion.fused import fuse
from wgfuse.workloads.policy import Network, Vector

POLICY = Network(inputs=4, hidden=16, outputs=2)
BOUNDS = [(-5.12, 5.12)] * POLICY.genes
STEPS = 500
DT = 0.02
GRAVITY, FORCE = 9.8, 10.0
POLE_MASS, TOTAL_MASS, HALF_LENGTH = 0.1, 1.1, 0.5
CART = np.array([[-0.3, -0.3], [0.3, -0.3], [0.3, 0], [-0.3, 0], [-0.3, -0.3]])  # Its outline.


def step(state: Vector, action: Any) -> Vector:
    """One Euler step. Action 0 pushes left, and 1 right."""
    _, speed, angle, rate = state
    moment = POLE_MASS * HALF_LENGTH
    push = ((FORCE if action else -FORCE) + moment * rate**2 * sin(angle)) / TOTAL_MASS
    inertia = HALF_LENGTH * (4 / 3 - POLE_MASS * cos(angle) ** 2 / TOTAL_MASS)
    turn = (GRAVITY * sin(angle) - cos(angle) * push) / inertia
    speeding = push - moment * turn * cos(angle) / TOTAL_MASS
    after: Vector = state + DT * np.array([speed, speeding, rate, turn])
    return after


def ended(state: Vector) -> Any:
    return abs(state[0]) > 2.4 or abs(state[2]) > radians(12)


def start(rng: Stream) -> Any:
    return rng.uniform(-0.05, 0.05, 4)


def episode(genes: Vector, state: Vector, path: Vector | None = None) -> int:
    """The return: 1 for each step, the last one too."""
    for elapsed in range(STEPS):
        state = step(state, np.argmax(POLICY.forward(genes, state)))
        if path is not None:
            path[elapsed] = state
        if ended(state):
            return elapsed + 1
    return STEPS


@fuse(dtype="float32")
def cartpole(genes: Vector, rng: Stream, episodes: int = 4) -> float:
    """A policy's mean return from random starts. 475 or more counts as solved."""
    return sum(episode(genes, start(rng)) for _ in range(episodes)) / episodes


def trace(genes: Vector, rng: Stream) -> dict[str, Any]:
    """The best policy tries to keep the pole upright."""
    path = np.full((STEPS, 4), np.nan)
    total = episode(genes, start(rng), path)
    foot = path[:, :1] * np.array([1, 0])
    top = foot + 2 * HALF_LENGTH * np.column_stack([np.sin(path[:, 2]), np.cos(path[:, 2])])
    return {
        "Track": np.array([[[-2.4, -0.3], [2.4, -0.3]]]),
        "Cart": foot[:, None] + CART,
        "Pole": np.stack([foot, top], axis=1),
        "Return": total,
    }
