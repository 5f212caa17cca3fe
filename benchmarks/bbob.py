"""Ten functions of the BBOB suite, shifted and rotated as COCO's instances are.

They follow Hansen, Finck, Ros and Auger, "Real-parameter black-box optimization benchmarking 2009:
noiseless functions definitions". Each takes one point or a batch, so wgfuse and its peers run the
same code. COCO adds a constant to each, which is left out: in float32 it would hide the optimum.
"""

import math
from typing import NamedTuple

import numpy as np

BOUND = 5.0


class Instance(NamedTuple):
    optimum: np.ndarray
    r: np.ndarray  # Two rotations, transposed to act on rows.
    q: np.ndarray
    ramp: np.ndarray  # From 0 at the first coordinate to 1 at the last.


def ripple(x):
    """The suite's T_osz, which makes a smooth function irregular."""
    size = np.log(np.abs(x) + 1e-30)
    first, second = np.where(x > 0, 10.0, 5.5), np.where(x > 0, 7.9, 3.1)
    return x * np.exp(0.049 * (np.sin(first * size) + np.sin(second * size)))


def skew(x, beta, ramp):
    """The suite's T_asy, which breaks symmetry."""
    return np.where(x > 0, np.abs(x) ** (1 + beta * ramp * np.sqrt(np.abs(x))), x)


def sphere(x, at):
    return np.sum((x - at.optimum) ** 2, axis=-1)


def sector(x, at):
    z = ((x - at.optimum) @ at.q * 10 ** (at.ramp / 2)) @ at.r
    return ripple(np.sum(np.where(z * at.optimum > 0, 100 * z, z) ** 2, axis=-1)) ** 0.9


def rosenbrock(x, at):
    z = max(1, math.sqrt(len(at.ramp)) / 8) * x @ at.q + 0.5
    return np.sum(100 * (z[..., :-1] ** 2 - z[..., 1:]) ** 2 + (z[..., :-1] - 1) ** 2, axis=-1)


def ellipsoid(x, at):
    return np.sum(1e6**at.ramp * ripple((x - at.optimum) @ at.r) ** 2, axis=-1)


def discus(x, at):
    z = ripple((x - at.optimum) @ at.r)
    return 1e6 * z[..., 0] ** 2 + np.sum(z[..., 1:] ** 2, axis=-1)


def bent_cigar(x, at):
    z = skew((x - at.optimum) @ at.r, 0.5, at.ramp) @ at.r
    return z[..., 0] ** 2 + 1e6 * np.sum(z[..., 1:] ** 2, axis=-1)


def sharp_ridge(x, at):
    z = ((x - at.optimum) @ at.q * 10 ** (at.ramp / 2)) @ at.r
    return z[..., 0] ** 2 + 100 * np.sqrt(np.sum(z[..., 1:] ** 2, axis=-1))


def powers(x, at):
    return np.sqrt(np.sum(np.abs((x - at.optimum) @ at.r) ** (2 + 4 * at.ramp), axis=-1))


def rastrigin(x, at):
    z = skew(ripple((x - at.optimum) @ at.r), 0.2, at.ramp)
    z = (z @ at.q * 10 ** (at.ramp / 2)) @ at.r
    return np.sum(20 * np.sin(np.pi * z) ** 2 + z**2, axis=-1)


def schaffer(x, at):
    z = skew((x - at.optimum) @ at.r, 0.5, at.ramp) @ at.q * 10 ** (at.ramp / 2)
    s = np.sqrt(z[..., :-1] ** 2 + z[..., 1:] ** 2)
    return np.mean(np.sqrt(s) * (1 + np.sin(50 * s**0.2) ** 2), axis=-1) ** 2


# By their numbers in the suite.
FUNCTIONS = {
    1: sphere,
    6: sector,
    9: rosenbrock,
    10: ellipsoid,
    11: discus,
    12: bent_cigar,
    13: sharp_ridge,
    14: powers,
    15: rastrigin,
    17: schaffer,
}


def instance(number, dimensions, index):
    """COCO's instance `index` of a function."""
    seed = number + 10_000 * index
    shift = _uniform(dimensions, seed + 1_000_000 * (number == 12))
    optimum = 8 * np.floor(1e4 * shift) / 1e4 - 4
    return Instance(
        np.where(optimum == 0, -1e-5, optimum),
        _rotation(dimensions, seed + 1_000_000),
        _rotation(dimensions, seed),
        np.linspace(0, 1, dimensions),
    )


def _uniform(count, seed):
    """The suite's generator: Park and Miller's, through a Bays-Durham shuffle of 32 slots."""
    modulus = 2**31 - 1
    states = [seed * pow(16807, i, modulus) % modulus for i in range(1, 41 + count)]
    slots, last, draws = states[39:7:-1], states[39], []
    for state in states[40:]:
        slot = last // 67108865
        last, slots[slot] = slots[slot], state
        draws.append(last / modulus)
    return np.array(draws)


def _rotation(n, seed):
    radius, turn = _uniform(2 * n * n, seed).reshape(2, n, n)
    q, r = np.linalg.qr((np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * turn)).T)
    return (q * np.sign(np.diag(r))).T


def coco_error(number, dimensions, index, evaluate):
    """The largest relative gap between `evaluate(points, instance)` and COCO's own function."""
    from cocoex import BareProblem

    theirs = BareProblem("bbob", number, dimensions, index)
    random = np.random.default_rng(index)
    far = random.uniform(-BOUND, BOUND, (32, dimensions))
    near = theirs.best_parameter() + random.normal(0, 0.1, (32, dimensions))
    points = np.vstack([far, near]).astype(np.float32).astype(float)
    expected = np.array([theirs(point) for point in points]) - theirs.best_value()
    return np.max(np.abs(evaluate(points, instance(number, dimensions, index)) / expected - 1))
