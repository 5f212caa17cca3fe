"""CartPole: keep a pole upright by pushing the cart that it stands on.

The dynamics, start states, rewards and termination are those of Gymnasium's `CartPole-v1`, after
Barto, Sutton and Anderson. A state is the cart's position and velocity, followed by the pole's
angle and angular velocity.
"""

from math import cos, radians, sin
from typing import Any

import numpy as np

from wgfuse.core.random import Stream
from wgfuse.fusion.fused import fuse
from wgfuse.workloads.policy import Network, Vector

POLICY = Network(inputs=4, hidden=16, outputs=2)
"""The shape of the policy network."""
BOUNDS = [(-5.12, 5.12)] * POLICY.genes
"""The range of each weight, to pass to `wgfuse.maximize`."""
STEPS = 500
DT = 0.02
GRAVITY, FORCE = 9.8, 10.0
POLE_MASS, TOTAL_MASS, HALF_LENGTH = 0.1, 1.1, 0.5
# The outline of the cart, for the animation.
CART = np.array([[-0.3, -0.3], [0.3, -0.3], [0.3, 0], [-0.3, 0], [-0.3, -0.3]])


def step(state: Vector, action: Any) -> Vector:
    """Returns the state after one Euler step. Action 0 pushes left, and 1 pushes right."""
    _, speed, angle, rate = state
    moment = POLE_MASS * HALF_LENGTH
    push = ((FORCE if action else -FORCE) + moment * rate**2 * sin(angle)) / TOTAL_MASS
    inertia = HALF_LENGTH * (4 / 3 - POLE_MASS * cos(angle) ** 2 / TOTAL_MASS)
    turn = (GRAVITY * sin(angle) - cos(angle) * push) / inertia
    speeding = push - moment * turn * cos(angle) / TOTAL_MASS
    after: Vector = state + DT * np.array([speed, speeding, rate, turn])
    return after


def ended(state: Vector) -> Any:
    """Returns whether the cart has left the track or the pole leans more than 12 degrees."""
    return abs(state[0]) > 2.4 or abs(state[2]) > radians(12)


def start(rng: Stream) -> Any:
    """Draws a start state, as Gymnasium does."""
    return rng.uniform(-0.05, 0.05, 4)


def episode(genes: Vector, state: Vector, path: Vector | None = None) -> int:
    """Runs one episode and returns its total reward: 1 for each step, including the last.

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
            return elapsed + 1
    return STEPS


@fuse(dtype="float32")
def cartpole(genes: Vector, rng: Stream, episodes: int = 4) -> float:
    """Returns a policy's mean return over several episodes. 475 or more counts as solved.

    Args:
        genes: The weights of `POLICY`, as one vector.
        rng: The random stream from which the start states are drawn.
        episodes: The number of episodes to average.
    """
    return sum(episode(genes, start(rng)) for _ in range(episodes)) / episodes


def trace(genes: Vector, rng: Stream) -> dict[str, Any]:
    """The best policy tries to keep the pole upright.

    Runs one episode and returns the shapes that an exported page animates. The first line of this
    docstring is the animation's caption.
    """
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
