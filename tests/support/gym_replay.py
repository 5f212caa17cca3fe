"""A policy replayed in Gymnasium itself, with none of wgfuse's code."""

import gymnasium
import numpy as np


def action(genes, observation):
    w1, b1, w2, b2 = np.split(np.asarray(genes), [96, 112, 160])
    return int(np.argmax(w2.reshape(3, 16) @ np.tanh(w1.reshape(16, 6) @ observation + b1) + b2))


def play(env, genes, observation):
    total, over = 0.0, False
    while not over:
        observation, reward, terminated, truncated, _ = env.step(action(genes, observation))
        total, over = total + reward, terminated or truncated
    return total


def mean_return(genes, episodes=100):
    env = gymnasium.make("Acrobot-v1")
    return np.mean([play(env, genes, env.reset(seed=seed)[0]) for seed in range(episodes)])
