"""A policy replayed in Gymnasium itself, with none of wgfuse's code."""

import gymnasium
import numpy as np

HIDDEN = 16


def action(genes, observation):
    """A network with one output gives a torque, and any other the index of its largest."""
    first = HIDDEN * len(observation)
    outputs = (len(genes) - first - HIDDEN) // (HIDDEN + 1)
    w1, b1, w2, b2 = np.split(np.asarray(genes), [first, first + HIDDEN, len(genes) - outputs])
    y = w2.reshape(outputs, HIDDEN) @ np.tanh(w1.reshape(HIDDEN, -1) @ observation + b1) + b2
    return 2 * np.tanh(y) if outputs == 1 else int(np.argmax(y))


def play(env, genes, observation):
    total, over = 0.0, False
    while not over:
        observation, reward, terminated, truncated, _ = env.step(action(genes, observation))
        total, over = total + reward, terminated or truncated
    return total


def mean_return(genes, name="Acrobot-v1", episodes=100):
    env = gymnasium.make(name)
    return np.mean([play(env, genes, env.reset(seed=seed)[0]) for seed in range(episodes)])
