"""The problem of the files in `tests/evolve/checkpoints`. Its code and data must not change."""

import dataclasses

import numpy as np

import wgfuse

SCALE = 2.0


@dataclasses.dataclass
class Goal:
    centre: np.ndarray

    def miss(self, x):
        return SCALE * np.sum((x - self.centre) ** 2)


def objective(p, goal, rng):
    return goal.miss(np.array([p["n"], p["rate"], p["bias"]])) + 0.01 * rng.normal()


def search(path, generations, **options):
    bounds = {"n": (1, 9, "int"), "rate": (0.01, 10, "log"), "bias": (-1, 1)}
    args = Goal(np.array([4, 0.5, -0.25])), wgfuse.Random(7)
    options |= {"generations": generations, "checkpoint": path}
    return wgfuse.minimize(objective, bounds, args=args, **options)
