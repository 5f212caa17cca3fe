import math

import gymnasium
import numpy as np
import pytest
from support import gym_replay
from support.oracle import in_cpython

import wgfuse
from wgfuse.workloads import acrobot

GENES = np.random.default_rng(0).normal(size=(40, 163)).astype(np.float32).astype(float)


@pytest.mark.parametrize(("dtype", "error"), [("float32", 1e-4), ("float64", 1e-12)])
def test_one_step_is_gymnasiums(device, dtype, error):
    """Chaos parts whole episodes, so each step starts from Gymnasium's own state."""
    env, random = gymnasium.make("Acrobot-v1").unwrapped, np.random.default_rng(0)
    before, torques, after, ended = [], [], [], []
    for episode in range(10):
        env.reset(seed=episode)
        for _ in range(150):
            env.state = env.state.astype(np.float32).astype(float)
            before.append(env.state)
            torques.append(int(np.sign(env.state[3])) if random.random() < 0.7 else 0)
            ended.append(env.step(torques[-1] + 1)[2])
            after.append(env.state)
            if ended[-1]:
                env.reset()

    @wgfuse.fuse
    def one(state, torque):
        state = acrobot.step(state, torque)
        return state, acrobot.height(state[0], state[1]) > 1

    states, above = one.map(np.array(before), torques, in_axes=0, device=device, dtype=dtype)
    difference = states - after
    difference[:, :2] = (difference[:, :2] + math.pi) % math.tau - math.pi
    assert abs(difference).max() < error
    assert above.tolist() == ended
    assert any(ended)


def test_speeds_are_limited_as_in_gymnasium():
    env = gymnasium.make("Acrobot-v1").unwrapped
    env.reset(seed=0)
    env.state = start = np.array([3.0, 1.0, 12.5, 28.0])
    env.step(2)
    assert abs(env.state[2]) == env.MAX_VEL_1 or abs(env.state[3]) == env.MAX_VEL_2
    np.testing.assert_allclose(acrobot.step(start, 1), env.state, atol=1e-9)


def test_returns_are_gymnasiums():
    env, starts, returns = gymnasium.make("Acrobot-v1"), [], []
    for seed, genes in enumerate(GENES):
        observation, _ = env.reset(seed=seed)
        starts.append(env.unwrapped.state)
        returns.append(gym_replay.play(env, genes, observation))
    ours = wgfuse.fuse(acrobot.episode, dtype="float32").map(
        GENES, np.array(starts), in_axes=0, device="gpu"
    )
    settled = np.isin(returns, [-500, *range(-120, 0)])  # Too short, or too still, to drift apart.
    assert len(set(np.array(returns)[settled])) > 2
    np.testing.assert_array_equal(ours[settled], np.array(returns)[settled])


def euler_by_the_formulas(genes):
    a, b, p, q, total = 0.05, -0.03, 0.0, 0.0, 0.0
    sin, cos = math.sin, math.cos
    for _ in range(500):
        u = gym_replay.action(genes, np.array([cos(a), sin(a), cos(b), sin(b), p, q])) - 1
        d1, d2, f2 = 3.5 + cos(b), 1.25 + 0.5 * cos(b), 4.9 * sin(a + b)
        f1 = -0.5 * q * q * sin(b) - p * q * sin(b) + 14.7 * sin(a) + f2
        dq = (u + f1 * d2 / d1 - 0.5 * p * p * sin(b) - f2) / (1.25 - d2 * d2 / d1)
        p = np.clip(p - 0.05 * (d2 * dq + f1) / d1, -4 * math.pi, 4 * math.pi)
        q = np.clip(q + 0.05 * dq, -9 * math.pi, 9 * math.pi)
        a, b = math.remainder(a + 0.05 * p, math.tau), math.remainder(b + 0.05 * q, math.tau)
        total -= cos(a) + cos(a + b)
    return total / 500


@pytest.mark.parametrize(("dtype", "error"), [(None, 1e-4), ("float64", 1e-12)])
def test_the_speed_benchmark_computes_its_formulas(device, dtype, error):
    scores = acrobot.acrobot_euler.map(GENES[:8], device=device, dtype=dtype)
    assert scores.dtype == (dtype or "float32")
    np.testing.assert_allclose(scores, in_cpython(euler_by_the_formulas, GENES[:8]), atol=error)
