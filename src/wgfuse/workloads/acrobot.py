"""Acrobot: swing the tip of a two-link pendulum above a line, with a motor only at the elbow.

The dynamics, start states, rewards and termination are those of Gymnasium's `Acrobot-v1`, after
Sutton and Barto. Both links have unit mass, length and inertia. A state is `(a, b, p, q)`: the
shoulder's angle from straight down, the elbow's angle, and their angular velocities.
"""

import math
from math import cos, pi, sin
from typing import Any

import numpy as np

from wgfuse.core.random import Stream
from wgfuse.fusion.fused import fuse
from wgfuse.workloads.policy import Network, Vector

POLICY = Network(inputs=6, hidden=16, outputs=3)
"""The shape of the policy network."""
BOUNDS = [(-5.12, 5.12)] * POLICY.genes
"""The range of each weight, to pass to `wgfuse.maximize`."""
STEPS = 500
DT = 0.2
EULER_DT = 0.05
EULER_START = 0.05, -0.03, 0.0, 0.0


def accelerations(a: float, b: float, p: float, q: float, torque: Any) -> tuple[float, float]:
    """Returns the angular accelerations of the shoulder and the elbow."""
    d1 = 3.5 + cos(b)
    d2 = 1.25 + 0.5 * cos(b)
    f2 = 4.9 * sin(a + b)
    f1 = -0.5 * q**2 * sin(b) - p * q * sin(b) + 14.7 * sin(a) + f2
    dq = (torque + f1 * d2 / d1 - 0.5 * p**2 * sin(b) - f2) / (1.25 - d2**2 / d1)
    return -(d2 * dq + f1) / d1, dq


def wrap(angle: float) -> float:
    """Returns the equivalent angle between -π and π."""
    return (angle + pi) % math.tau - pi


def limit(p: float, q: float) -> tuple[float, float]:
    """Clips the two angular velocities to Gymnasium's limits."""
    return np.clip(p, -4 * pi, 4 * pi), np.clip(q, -9 * pi, 9 * pi)


def height(a: float, b: float) -> float:
    """Returns the height of the tip above the shoulder, from -2 to 2."""
    return -cos(a) - cos(a + b)


def act(genes: Vector, a: float, b: float, p: float, q: float) -> Any:
    """Returns the policy's torque: -1, 0 or 1, which is Gymnasium's action minus one."""
    observation = np.array([cos(a), sin(a), cos(b), sin(b), p, q])
    return np.argmax(POLICY.forward(genes, observation)) - 1


def step(state: Vector, torque: Any) -> Vector:
    """Returns the state after one step of the classical Runge-Kutta method."""

    def rate(at: Vector) -> Vector:
        a, b, p, q = at
        return np.array([p, q, *accelerations(a, b, p, q, torque)])

    k1 = rate(state)
    k2 = rate(state + DT / 2 * k1)
    k3 = rate(state + DT / 2 * k2)
    k4 = rate(state + DT * k3)
    a, b, p, q = state + DT / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return np.array([wrap(a), wrap(b), *limit(p, q)])


def start(rng: Stream) -> Any:
    """Draws a start state, as Gymnasium does."""
    return rng.uniform(-0.1, 0.1, 4)


def episode(genes: Vector, state: Vector, path: Vector | None = None) -> int:
    """Runs one episode and returns its total reward: -1 for each step that ends below the line.

    Args:
        genes: The weights of `POLICY`, as one vector.
        state: The start state.
        path: An array with `STEPS` rows. If given, it receives the state after each step.
    """
    for elapsed in range(STEPS):
        state = step(state, act(genes, *state))
        if path is not None:
            path[elapsed] = state
        if height(state[0], state[1]) > 1:
            return -elapsed
    return -STEPS


@fuse(dtype="float32")
def acrobot(genes: Vector, rng: Stream, episodes: int = 4) -> float:
    """Returns a policy's mean return over several episodes. -100 or more counts as solved.

    Args:
        genes: The weights of `POLICY`, as one vector.
        rng: The random stream from which the start states are drawn.
        episodes: The number of episodes to average.
    """
    return sum(episode(genes, start(rng)) for _ in range(episodes)) / episodes


def trace(genes: Vector, rng: Stream) -> dict[str, Any]:
    """The best policy tries to swing the tip above the line.

    Runs one episode and returns the shapes that an exported page animates. The first line of this
    docstring is the animation's caption.
    """
    path = np.full((STEPS, 4), np.nan)
    total = episode(genes, start(rng), path)
    a, b = path[:, 0], path[:, 1]
    elbow = np.column_stack([np.sin(a), -np.cos(a)])
    tip = elbow + np.column_stack([np.sin(a + b), -np.cos(a + b)])
    line = np.array([[[-2.2, 1.0], [2.2, 1.0]]])
    return {"Line": line, "Arm": np.stack([0 * elbow, elbow, tip], axis=1), "Return": total}


def euler_step(a: float, b: float, p: float, q: float, torque: Any) -> tuple[float, ...]:
    """Returns the state after one semi-implicit Euler step of length `EULER_DT`."""
    dp, dq = accelerations(a, b, p, q, torque)
    p, q = limit(p + EULER_DT * dp, q + EULER_DT * dq)
    return wrap(a + EULER_DT * p), wrap(b + EULER_DT * q), p, q


@fuse(dtype="float32")
def acrobot_euler(genes: Vector, steps: int = STEPS) -> float:
    """Returns the tip's mean height over small Euler steps from one fixed start.

    The episode never ends early, so every row does the same work. This makes it a fair benchmark.

    Args:
        genes: The weights of `POLICY`, as one vector.
        steps: The number of steps to take.
    """
    a, b, p, q = EULER_START
    total = 0.0
    for _ in range(steps):
        a, b, p, q = euler_step(a, b, p, q, act(genes, a, b, p, q))
        total += height(a, b)
    return total / steps
