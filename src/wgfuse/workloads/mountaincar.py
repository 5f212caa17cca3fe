"""MountainCar: rock a weak car back and forth until it gets out of a valley.

The dynamics, start states, rewards and termination are those of Gymnasium's `MountainCar-v0`, after
Moore. A state is the car's position and velocity.
"""

from typing import Any

import numpy as np

from wgfuse.core.random import Stream
from wgfuse.fusion.fused import fuse
from wgfuse.workloads.policy import Network, Vector

POLICY = Network(inputs=2, hidden=16, outputs=3)
"""The shape of the policy network."""
STEPS = 200
FORCE, GRAVITY = 0.001, 0.0025
WALL, GOAL, END, TOP_SPEED = -1.2, 0.5, 0.6, 0.07

# The velocity is much smaller than the position, so its weights get a wider range.
BOUNDS = [(-5.12, 5.12), (-5.12 / TOP_SPEED, 5.12 / TOP_SPEED)] * POLICY.hidden
BOUNDS += [(-5.12, 5.12)] * (POLICY.genes - len(BOUNDS))
"""The range of each weight, to pass to `wgfuse.maximize`."""


def step(state: Vector, action: Any) -> Vector:
    """Returns the state after one step. Action 0 drives left, 1 coasts, and 2 drives right."""
    place, speed = state
    speed = np.clip(
        speed + (action - 1) * FORCE - GRAVITY * np.cos(3 * place), -TOP_SPEED, TOP_SPEED
    )
    place = np.clip(place + speed, WALL, END)
    return np.array([place, 0.0 if place == WALL and speed < 0 else speed])


def ended(state: Vector) -> Any:
    """Returns whether the car has reached the flag."""
    return state[0] >= GOAL and state[1] >= 0


def start(rng: Stream) -> Vector:
    """Draws a start state, as Gymnasium does."""
    return np.array([rng.uniform(-0.6, -0.4), 0])


def episode(genes: Vector, state: Vector, path: Vector | None = None) -> int:
    """Runs one episode and returns its total reward: -1 for each step, including the last.

    Args:
        genes: The weights of `POLICY`, as one vector.
        state: The start state.
        path: An array with `STEPS` rows. If given, it receives the state after each step.
    """
    for elapsed in range(STEPS):
        state = step(state, np.argmax(POLICY.forward(genes, state)))
        if path is not None:
            path[elapsed] = state
        if ended(state):
            return -elapsed - 1
    return -STEPS


@fuse(dtype="float32")
def mountaincar(genes: Vector, rng: Stream, episodes: int = 8) -> float:
    """Returns a policy's mean return over several episodes. -110 or more counts as solved.

    Args:
        genes: The weights of `POLICY`, as one vector.
        rng: The random stream from which the start states are drawn.
        episodes: The number of episodes to average.
    """
    return sum(episode(genes, start(rng)) for _ in range(episodes)) / episodes


def ground(places: Vector) -> Vector:
    """Returns the (x, y) points of the road at the given positions."""
    return np.column_stack([places, 0.3 * np.sin(3 * places)])


def trace(genes: Vector, rng: Stream) -> dict[str, Any]:
    """The best policy tries to rock the car up to the flag.

    Runs one episode and returns the shapes that an exported page animates. The first line of this
    docstring is the animation's caption.
    """
    path = np.full((STEPS, 2), np.nan)
    total = episode(genes, start(rng), path)
    flag = ground(np.array([GOAL])) + np.array([[0, 0], [0, 0.16], [0.08, 0.13], [0, 0.1]])
    return {
        "Road": ground(np.linspace(WALL, END, 64))[None],
        "Flag": flag[None],
        "Car": ground(path[:, 0])[:, None],
        "Return": total,
    }
