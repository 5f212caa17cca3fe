"""Tunes a PD controller: one function, run as plain Python, as a kernel, and in a browser."""

import numpy as np

import wgfuse


@wgfuse.fuse
def tracking_error(gains, target, rng):  # One candidate, in ordinary Python.
    kp, kd = gains
    x = v = total = 0
    for _ in range(1500):
        force = kp * (target - x) - kd * v + rng.normal(0, 0.1)
        v += 0.01 * np.clip(force, -5, 5)
        x += 0.01 * v
        total += (target - x) ** 2
    return total


rng = wgfuse.Random(seed=0)
candidates = np.array([[kp, kd] for kp in range(4, 21) for kd in range(1, 11)], dtype=float)

# Plain CPython, where print and pdb work. It draws what row 0 of the kernel draws.
print(f"In CPython:  {tracking_error(candidates[0], 1.0, rng.stream(0)):.2f}")

errors = tracking_error.map(candidates, 1.0, rng)  # (N, 2) -> (N,), in one kernel.
print(f"In a kernel: {errors[0]:.2f}")
print(f"Best of {len(errors)} on a grid: {errors.min():.2f}")

best = wgfuse.minimize(tracking_error, bounds=[(0, 20), (0, 10)], args=(1.0, rng))
print(f"Best evolved: {best.fun:.2f}, with kp = {best.x[0]:.1f} and kd = {best.x[1]:.1f}")

wgfuse.export("tune.html", tracking_error, bounds=[(0, 20), (0, 10)], args=(1.0, rng))
print("Open tune.html to run the same search in a browser.")
