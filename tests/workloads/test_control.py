"""CartPole, MountainCar and Pendulum, against Gymnasium."""

import gymnasium
import numpy as np
import pytest
from support import gym_replay

import wgfuse
from wgfuse.workloads import cartpole, mountaincar, pendulum
from wgfuse.workloads.tasks import TASKS

MODULES = {"CartPole-v1": cartpole, "MountainCar-v0": mountaincar, "Pendulum-v1": pendulum}


def transitions(name):
    """Gymnasium's own steps, from float32 states. Pushing with the motion reaches the limits."""
    env, random, rows = gymnasium.make(name).unwrapped, np.random.default_rng(0), []
    env.reset(seed=0)
    for _ in range(2000):
        env.state = before = np.array(env.state, np.float32).astype(float)
        forwards = before[1] > 0 if random.random() < 0.85 else random.random() < 0.5
        if name == "Pendulum-v1":
            action = np.float32(random.uniform(0, 2) * (1 if forwards else -1))
            _, reward, ended, *_ = env.step([action])
        else:
            action = int(forwards) * (env.action_space.n - 1) if random.random() < 0.9 else 1
            _, reward, ended, *_ = env.step(int(action))
        rows.append((before, action, np.array(env.state), reward, ended))
        if ended or len(rows) % 250 == 0:
            env.reset()
    return map(np.array, zip(*rows, strict=True))


@pytest.mark.parametrize("name", MODULES)
def test_one_step_is_gymnasiums(name, device):
    module = MODULES[name]
    before, actions, after, rewards, ended = transitions(name)

    @wgfuse.fuse(dtype="float32")
    def one(state, action):
        new = module.step(state, action)
        return new, module.reward(state, action) if module is pendulum else module.ended(new)

    states, told = one.map(before, actions, in_axes=0, device=device)
    np.testing.assert_allclose(states, after, atol=1e-4 if module is pendulum else 1e-6, rtol=0)
    if module is pendulum:
        np.testing.assert_allclose(told, rewards, atol=1e-4, rtol=0)
        assert abs(after[:, 1]).max() == 8
    else:
        assert told.tolist() == ended.tolist() and ended.any()
    if module is mountaincar:
        assert (after == [-1.2, 0]).all(axis=1).any(), "it has hit the wall"


@pytest.mark.parametrize("name", MODULES)
def test_whole_episodes_in_float64_are_gymnasiums(name):
    module, env = MODULES[name], gymnasium.make(name)
    low, high = np.array(module.BOUNDS).T
    policies = np.random.default_rng(0).uniform(low, high, (1000, len(low)))
    # Most fail at once, so the best are taken too. The pendulum's are gentle, as it is chaotic.
    order = TASKS[name.lower()[:-3]].score.map(policies, wgfuse.Random(0), device="gpu").argsort()
    ours, theirs = [], []
    for seed, genes in enumerate(policies[[*order[:4], *order[-6:]]]):
        genes = genes / 10 if module is pendulum else genes
        observation, _ = env.reset(seed=seed)
        ours.append(module.episode(genes, np.array(env.unwrapped.state)))
        theirs.append(gym_replay.play(env, genes, observation))
    assert len(set(theirs)) > 1
    np.testing.assert_allclose(ours, theirs, rtol=1e-4)


@pytest.mark.parametrize("name", MODULES)
def test_starts_are_gymnasiums(name, monkeypatch):
    module, env, ours = MODULES[name], gymnasium.make(name).unwrapped, []
    monkeypatch.setattr(module, "episode", lambda genes, state: ours.append(state) or 0)
    getattr(module, name.lower()[:-3])(None, wgfuse.Random(0).stream(0), 500)
    theirs = [env.reset(seed=seed) and np.array(env.state) for seed in range(500)]
    for edge in np.min, np.max:
        assert np.all(abs(edge(ours, 0) - edge(theirs, 0)) <= 0.02 * np.ptp(theirs, 0))


@pytest.mark.parametrize("name", ["acrobot", "cartpole", "mountaincar", "pendulum"])
def test_float32_is_enough_to_score_policies(name):
    """Chaos parts a few episodes, so most scores must agree, and all must go together."""
    score, (low, high) = TASKS[name].score, np.array(TASKS[name].bounds).T
    policies = np.float32(np.random.default_rng(0).uniform(low, high, (256, len(low))))
    narrow, wide = (
        score.map(policies, wgfuse.Random(0), device="cpu", dtype=dtype)
        for dtype in (None, "float64")
    )
    assert (narrow.dtype, wide.dtype) == ("float32", "float64")
    assert np.mean(np.isclose(narrow, wide, rtol=1e-3)) > 0.8
    assert np.corrcoef(narrow, wide)[0, 1] > 0.98


@pytest.mark.parametrize(
    ("name", "solved"), [("cartpole", 475), ("mountaincar", -110), ("pendulum", -200)]
)
def test_the_defaults_solve_it_in_gymnasium(name, solved):
    task = TASKS[name]
    result = task.solve(task.population, task.generations, seed=0, device="gpu")
    assert gym_replay.mean_return(result.x, task.title) >= solved
    assert task.is_solved(result.fun)
