"""MountainCar: rock a weak car back and forth until it gets out of a valley.

The dynamics, start states, rewards and endings are those of Gymnasium's `MountainCar-v0`, after
Moore. A state is the car's place and its speed.
"""

from typing import Any

import numpy as np

from wgfuse.core.random import Stream
from wgfuse.fusion.fused import fuse
from wgfuse.workloads.policy import Network, Vector

POLICY = Network(inputs=2, hidden=16, outputs=3)
STEPS = 200
FORCE, GRAVITY = 0.001, 0.0025
WALL, GOAL, END, TOP_SPEED = -1.2, 0.5, 0.6, 0.07

# The speed is tiny beside the place, so its weights get a wider range.
BOUNDS = [(-5.12, 5.12), (-5.12 / TOP_SPEED, 5.12 / TOP_SPEED)] * POLICY.hidden
BOUNDS += [(-5.12, 5.12)] * (POLICY.genes - len(BOUNDS))


def step(state: Vector, action: Any) -> Vector:
    """Action 0 drives left, 1 coasts, and 2 drives right."""
    place, speed = state
    speed = np.clip(
        speed + (action - 1) * FORCE - GRAVITY * np.cos(3 * place), -TOP_SPEED, TOP_SPEED
    )
    place = np.clip(place + speed, WALL, END)
    return np.array([place, 0.0 if place == WALL and speed < 0 else speed])


def ended(state: Vector) -> Any:
    return state[0] >= GOAL and state[1] >= 0


def start(rng: Stream) -> Vector:
    return np.array([rng.uniform(-0.6, -0.4), 0])


def episode(genes: Vector, state: Vector, path: Vector | None = None) -> int:
    """The return: -1 for each step, the last one too."""
    for elapsed in range(STEPS):
        state = step(state, np.argmax(POLICY.forward(genes, state)))
        if path is not None:
            path[elapsed] = state
        if ended(state):
            return -elapsed - 1
    return -STEPS


@fuse(dtype="float32")
def mountaincar(genes: Vector, rng: Stream, episodes: int = 8) -> float:
    """A policy's mean return from random starts. -110 or more counts as solved."""
    return sum(episode(genes, start(rng)) for _ in range(episodes)) / episodes


def ground(places: Vector) -> Vector:
    """The points of the road at those places."""
    return np.column_stack([places, 0.3 * np.sin(3 * places)])


def trace(genes: Vector, rng: Stream) -> dict[str, Any]:
    """The best policy tries to rock the car up to the flag."""
    path = np.full((STEPS, 2), np.nan)
    total = episode(genes, start(rng), path)
    flag = ground(np.array([GOAL])) + np.array([[0, 0], [0, 0.16], [0.08, 0.13], [0, 0.1]])
    return {
        "Road": ground(np.linspace(WALL, END, 64))[None],
        "Flag": flag[None],
        "Car": ground(path[:, 0])[:, None],
        "Return": total,
    }
