"""NumPy. A program in array style runs as it stands, row by row. Those here replace plain loops.

Each takes the whole batch. It all runs on one core. Where a program that runs as it stands makes a
new array, that is in float64 whatever the inputs are.
"""

import math

import numpy as np
from scipy.special import ndtr

import wgfuse

BLOCK = 16_384  # Rows at a time, in the form whose arrays stay in the processor's cache.
VECTORISED = {}


def forms(case):
    rng = np.random.default_rng(0)
    batch, *shared = (rng if isinstance(it, wgfuse.Random) else it for it in case.arguments())
    function = VECTORISED.get(case.name)
    if function is None:
        yield "as written", lambda: np.array([case.program.function(it, *shared) for it in batch])
        return
    yield "vectorised", lambda: function(batch, *shared)
    if len(batch) > BLOCK:
        blocks = np.array_split(batch, len(batch) // BLOCK)
        yield "in blocks", lambda: np.concatenate([function(it, *shared) for it in blocks])


def vectorised(function):
    VECTORISED[function.__name__] = function
    return function


@vectorised
def option(spot, strike, rate, volatility, years):
    spread = volatility * math.sqrt(years)
    d1 = (np.log(spot / strike) + (rate + volatility**2 / 2) * years) / spread
    return spot * ndtr(d1) - strike * math.exp(-rate * years) * ndtr(d1 - spread)


@vectorised
def lorenz(rho, steps):
    def rate(state):
        x, y, z = state
        return np.array([10 * (y - x), x * (rho - z) - y, x * y - 8 / 3 * z])

    state, dt = np.array([1 + 0 * rho, 0 * rho, 0 * rho]), 1 / steps
    for _ in range(steps):
        k1 = rate(state)
        k2 = rate(state + dt / 2 * k1)
        k3 = rate(state + dt / 2 * k2)
        k4 = rate(state + dt * k3)
        state = state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return np.linalg.norm(state, axis=0)


@vectorised
def mandelbrot(points, limit):
    c = points[:, 0] + 1j * points[:, 1]
    z, rows, counts = np.zeros_like(c), np.arange(len(c)), np.full(len(c), limit)
    for n in range(limit):
        z = z * z + c
        if (escaped := z.real**2 + z.imag**2 > 4).any():
            counts[rows[escaped]] = n
            z, c, rows = z[~escaped], c[~escaped], rows[~escaped]
    return counts


@vectorised
def kalman(noise, track):
    """The rows are on the last axis, as NumPy is slow on stacks of small matrices."""
    rows, (q, r) = len(noise), noise.T
    eye = np.eye(4, dtype=noise.dtype)[:, :, None]
    x, P, total = np.zeros((4, rows), noise.dtype), np.repeat(eye, rows, axis=2), 0
    for z in track:
        x[:2] += 0.1 * x[2:]
        P[:2] += 0.1 * P[2:]
        P[:, :2] += 0.1 * P[:, 2:]
        P += q * eye
        residual = z[:, None] - x[:2]
        (a, b), (c, d) = P[:2, :2] + r * eye[:2, :2]
        det = a * d - b * c
        inverse = np.array([[d, -b], [-c, a]]) / det
        K = np.einsum("ikr,kjr->ijr", P[:, :2], inverse)
        x += np.einsum("ikr,kr->ir", K, residual)
        P -= np.einsum("ikr,kjr->ijr", K, P[:2])
        total -= 0.5 * (np.einsum("ir,ijr,jr->r", residual, inverse, residual) + np.log(det))
    return total


@vectorised
def epidemic(r0, rng, population):
    rows, results = np.arange(len(r0)), np.empty((len(r0), 2), r0.dtype)
    susceptible, infected, time = (np.full_like(r0, it) for it in (population - 5, 5, 0))
    while len(rows):
        infection = r0 * susceptible * infected / population
        total = infection + infected
        time += rng.standard_exponential(len(rows), r0.dtype) / total
        caught = rng.random(len(rows), r0.dtype) * total < infection
        susceptible -= caught
        infected += 2 * caught - 1
        if (over := infected == 0).any():
            results[rows[over]] = np.column_stack([population - susceptible[over], time[over]])
            state = rows, r0, susceptible, infected, time
            rows, r0, susceptible, infected, time = (it[~over] for it in state)
    return results


@vectorised
def price_path(volatility, rng, steps):
    drift, shock = (0.05 - 0.5 * volatility**2) / steps, volatility / math.sqrt(steps)
    draws = rng.standard_normal((len(volatility), steps), volatility.dtype)
    return 100 * np.exp(np.cumsum(drift[:, None] + shock[:, None] * draws, axis=1)).mean(axis=1)


@vectorised
def asian_option(volatilities, rng, paths, steps):
    means = np.array([price_path(np.full(paths, it), rng, steps) for it in volatilities])
    return math.exp(-0.05) * np.maximum(means - 100, 0).mean(axis=1)


@vectorised
def bootstrap(samples, rng, resamples):
    agains = (rng.choice(sample, size=(resamples, len(sample))) for sample in samples)
    return np.array([np.std(again.std(axis=1) / again.mean(axis=1)) for again in agains])


@vectorised
def wave(courant, start, steps):
    u = np.tile(start, (len(courant), 1))
    old, square = u.copy(), courant[:, None] ** 2
    for _ in range(steps):
        inner = u[:, 1:-1]
        old[:, 1:-1] = 2 * inner - old[:, 1:-1] + square * (u[:, 2:] - 2 * inner + u[:, :-2])
        old, u = u, old
    return u


@vectorised
def edit_distance(words, target):
    """Within a line of the table, the insertions are a running minimum."""
    columns = np.arange(len(target) + 1, dtype=np.int32)[:, None]
    line = np.repeat(columns, len(words), axis=1)
    for letters in words.T:
        line[1:] = np.minimum(line[1:] + 1, line[:-1] + (letters != target[:, None]))
        line[0] += 1
        line = np.minimum.accumulate(line - columns) + columns
    return line[-1]


@vectorised
def lennard_jones(rows):
    energies = np.zeros(len(rows), rows.dtype)
    coordinates = np.ascontiguousarray(rows.transpose(2, 0, 1))
    for i in range(1, rows.shape[1]):
        squares = sum((x[:, :i] - x[:, i, None]) ** 2 for x in coordinates)
        sixth = 1 / (squares * squares * squares)
        energies += 4 * (sixth * sixth - sixth).sum(axis=1)
    return energies
