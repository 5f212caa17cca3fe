"""One step of `acrobot-euler`, for any array library `xp`."""

from math import pi

STEPS, DT, START = 500, 0.05, (0.05, -0.03, 0.0, 0.0)
GENES = 163


def split(genes):
    """w1, b1, w2 and b2, from genes along the last axis."""
    rows = genes.shape[:-1]
    w1, w2 = genes[..., :96].reshape(*rows, 16, 6), genes[..., 112:160].reshape(*rows, 3, 16)
    return w1, genes[..., 96:112], w2, genes[..., 160:]


def observe(xp, a, b, p, q):
    return [xp.cos(a), xp.sin(a), xp.cos(b), xp.sin(b), p, q]


def advance(xp, state, observation, torque):
    """The next state, and the tip's height in it."""
    a, b, p, q = state
    _, sin_a, cos_b, sin_b = observation[:4]
    d1, d2, f2 = 3.5 + cos_b, 1.25 + 0.5 * cos_b, 4.9 * xp.sin(a + b)
    f1 = -0.5 * q * q * sin_b - p * q * sin_b + 14.7 * sin_a + f2
    dq = (torque + f1 * d2 / d1 - 0.5 * p * p * sin_b - f2) / (1.25 - d2 * d2 / d1)
    dp = -(d2 * dq + f1) / d1
    p, q = xp.clip(p + DT * dp, -4 * pi, 4 * pi), xp.clip(q + DT * dq, -9 * pi, 9 * pi)
    a, b = (a + DT * p + pi) % (2 * pi) - pi, (b + DT * q + pi) % (2 * pi) - pi
    return (a, b, p, q), -xp.cos(a) - xp.cos(a + b)
