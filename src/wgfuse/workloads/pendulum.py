"""Pendulum: swing a rod up with a weak motor, and hold it there.

The dynamics, start states and rewards are those of Gymnasium's `Pendulum-v1`. A state is the rod's
angle from straight up, and its angular velocity.
"""

from math import cos, pi, sin, tanh, tau
from typing import Any

import numpy as np

from wgfuse.core.random import Stream
from wgfuse.fusion.fused import fuse
from wgfuse.workloads.policy import Network, Vector

POLICY = Network(inputs=3, hidden=16, outputs=1)
"""The shape of the policy network."""
STEPS = 200
DT = 0.05
GRAVITY, TOP_TORQUE, TOP_RATE = 10.0, 2.0, 8.0

# With smaller weights, many searches settle for a rod that spins and never stops at the top.
_REACH = [10, 10, 3] * POLICY.hidden + [10] * POLICY.hidden + [2] * (POLICY.hidden + 1)
BOUNDS = [(-reach, reach) for reach in _REACH]
"""The range of each weight, to pass to `wgfuse.maximize`."""


def reward(state: Vector, torque: float) -> float:
    """Returns the reward of one step, which is 0 only when upright, at rest and unpowered."""
    angle, rate = state
    return float(-(((angle + pi) % tau - pi) ** 2 + 0.1 * rate**2 + 0.001 * torque**2))


def step(state: Vector, torque: float) -> Vector:
    """Returns the state after one semi-implicit Euler step. The rod has unit mass and length."""
    angle, rate = state
    rate = np.clip(rate + DT * (1.5 * GRAVITY * sin(angle) + 3 * torque), -TOP_RATE, TOP_RATE)
    return np.array([angle + DT * rate, rate])


def start(rng: Stream) -> Any:
    """Draws a start state, as Gymnasium does."""
    return rng.uniform((-pi, -1), (pi, 1))


def episode(genes: Vector, state: Vector, path: Vector | None = None) -> float:
    """Runs one episode and returns its total reward.

    Args:
        genes: The weights of `POLICY`, as one vector.
        state: The start state.
        path: An array with `STEPS` rows. If given, it receives the state after each step.
    """
    total = 0.0
    for elapsed in range(STEPS):
        observation = np.array([cos(state[0]), sin(state[0]), state[1]])
        torque = TOP_TORQUE * tanh(POLICY.forward(genes, observation)[0])
        total += reward(state, torque)
        state = step(state, torque)
        if path is not None:
            path[elapsed] = state
    return total


@fuse(dtype="float32")
def pendulum(genes: Vector, rng: Stream, episodes: int = 4) -> float:
    """Returns a policy's mean return over several episodes. -200 or more counts as solved.

    Args:
        genes: The weights of `POLICY`, as one vector.
        rng: The random stream from which the start states are drawn.
        episodes: The number of episodes to average.
    """
    return sum(episode(genes, start(rng)) for _ in range(episodes)) / episodes


def trace(genes: Vector, rng: Stream) -> dict[str, Any]:
    """The best policy tries to swing the rod up, and to hold it there.

    Runs one episode and returns the shapes that an exported page animates. The first line of this
    docstring is the animation's caption.
    """
    path = np.zeros((STEPS, 2))
    total = episode(genes, start(rng), path)
    angles, turn = path[:, 0], np.linspace(0, tau, 64)
    tip = np.column_stack([-np.sin(angles), np.cos(angles)])
    reach = np.column_stack([np.sin(turn), np.cos(turn)])
    return {"Reach": reach[None], "Rod": np.stack([0 * tip, tip], axis=1), "Return": total}
