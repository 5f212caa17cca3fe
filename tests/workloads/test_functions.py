import math

import numpy as np
import pytest
from scipy import integrate, optimize

import wgfuse
from wgfuse.workloads import functions, nbody, pi

TEXTBOOK = {
    "sphere": lambda x: x @ x,
    "rastrigin": lambda x: 10 * len(x) + np.sum(x**2 - 10 * np.cos(2 * np.pi * x)),
    "ackley": lambda x: (
        20 + math.e - 20 * np.exp(-0.2 * np.std([*x, *-x])) - np.exp(np.cos(2 * np.pi * x).mean())
    ),
    "rosenbrock": optimize.rosen,
    "griewank": lambda x: 1 + x @ x / 4000 - np.cos(x / np.arange(1, len(x) + 1) ** 0.5).prod(),
}


@pytest.mark.parametrize("name", TEXTBOOK)
def test_a_function_keeps_its_digits_far_from_its_minimum_and_near_it(name, device):
    best = float(name == "rosenbrock")
    scales = np.array([functions.REACH[name]] * 8 + [1, 0.1, 0.01, 1e-3, 0])[:, None]
    points = (best + scales * np.random.default_rng(0).uniform(-1, 1, (13, 7))).astype(np.float32)
    expected = [TEXTBOOK[name](x) for x in points.astype(float)]
    scores = getattr(functions, name).map(points, device=device)
    assert scores.dtype == "float32"
    np.testing.assert_allclose(scores, expected, rtol=2e-4, atol=1e-14)
    scores = getattr(functions, name).map(points, device=device, dtype="float64")
    np.testing.assert_allclose(scores, expected, rtol=1e-13, atol=2e-14)


def test_rastrigin_at_the_published_size():
    points = np.random.default_rng(0).uniform(-5.12, 5.12, (4096, 2000)).astype(np.float32)
    scores = functions.rastrigin.map(points, device="gpu")
    expected = [TEXTBOOK["rastrigin"](x) for x in points[::64].astype(float)]
    np.testing.assert_allclose(scores[::64], expected, rtol=1e-5)


def test_nbody_keeps_energy_and_momentum_and_follows_newton(device):
    before = nbody.random_systems(32).astype(np.float32).astype(float)
    after = nbody.nbody.map(before, device=device).astype(float)
    for start, end in zip(before, after, strict=True):
        assert nbody.energy(end) == pytest.approx(nbody.energy(start), rel=1e-3)
        np.testing.assert_allclose(nbody.momentum(end), nbody.momentum(start), atol=1e-6)

    def newton(_, motion):
        positions, velocities = motion.reshape(2, 16, 3)
        gaps = positions - positions[:, None]
        pulls = before[0, :, :1] * gaps / (np.sum(gaps**2, 2, keepdims=True) + 0.01) ** 1.5
        return np.ravel([velocities, pulls.sum(axis=1)])

    start = np.ravel([before[0, :, 1:4], before[0, :, 4:]])
    exact = integrate.solve_ivp(newton, (0, 2), start, rtol=1e-9, atol=1e-9).y[:48, -1]
    np.testing.assert_allclose(after[0, :, 1:4].ravel(), exact, atol=1e-3)


def test_float32_is_enough_for_nbody():
    before = nbody.random_systems(8)
    narrow, wide = (nbody.nbody.map(before, device="cpu", dtype=it) for it in (None, "float64"))
    np.testing.assert_allclose(wide[0], nbody.nbody(before[0]), rtol=0, atol=1e-12)
    np.testing.assert_allclose(narrow, wide, rtol=0, atol=1e-4)


def test_pi(device):
    assert pi.estimate(rows=128, device=device) == pytest.approx(
        math.pi, abs=4 * 1.64 / math.sqrt(128 * 100_000)
    )
    random = wgfuse.Random(3)
    replayed = [pi.hits(row, random.stream(row), 300) for row in range(3)]
    for dtype in None, "float64":
        assert pi.hits.map(range(3), random, 300, device=device, dtype=dtype).tolist() == replayed
