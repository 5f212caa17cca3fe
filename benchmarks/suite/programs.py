"""Ordinary programs, written with no thought of a GPU. Each computes one row."""

import math

import numpy as np
import pandas as pd

# A few numbers to a row.


def option(spot, strike, rate, volatility, years):
    """Black and Scholes's price of a European call."""

    def cdf(x):
        return 0.5 * math.erfc(-x / math.sqrt(2))

    spread = volatility * math.sqrt(years)
    d1 = (math.log(spot / strike) + (rate + volatility**2 / 2) * years) / spread
    return spot * cdf(d1) - strike * math.exp(-rate * years) * cdf(d1 - spread)


def lorenz(rho, steps):
    """The distance from the origin after one unit of time, by fourth-order Runge-Kutta."""

    def rate(state):
        x, y, z = state
        return np.array([10 * (y - x), x * (rho - z) - y, x * y - 8 / 3 * z])

    state, dt = np.array([1.0, 0.0, 0.0]), 1 / steps
    for _ in range(steps):
        k1 = rate(state)
        k2 = rate(state + dt / 2 * k1)
        k3 = rate(state + dt / 2 * k2)
        k4 = rate(state + dt * k3)
        state = state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return np.linalg.norm(state)


def mandelbrot(point, limit):
    c, z = complex(point[0], point[1]), 0j
    for n in range(limit):
        z = z * z + c
        if z.real**2 + z.imag**2 > 4:
            return n
    return limit


def kalman(noise, track):
    """The log likelihood of a track in the plane, if its velocity is a random walk."""
    F = np.array([[1, 0, 0.1, 0], [0, 1, 0, 0.1], [0, 0, 1, 0], [0, 0, 0, 1]])
    H = np.array([[1.0, 0, 0, 0], [0, 1, 0, 0]])
    Q, R = noise[0] * np.eye(4), noise[1] * np.eye(2)
    x, P, total = np.zeros(4), np.eye(4), 0.0
    for z in track:
        x = F @ x
        P = F @ P @ F.T + Q
        residual = z - H @ x
        S = H @ P @ H.T + R
        inverse = np.linalg.inv(S)
        K = P @ H.T @ inverse
        x = x + K @ residual
        P = P - K @ H @ P
        total -= 0.5 * (residual @ inverse @ residual + np.log(np.linalg.det(S)))
    return total


# Random draws.


def epidemic(r0, rng, population):
    """An outbreak's size and length, by Gillespie's method."""
    susceptible, infected, time = population - 5, 5, 0.0
    while infected > 0:
        infection = r0 * susceptible * infected / population
        total = infection + infected
        time += rng.exponential(1 / total)
        if rng.random() * total < infection:
            susceptible -= 1
            infected += 1
        else:
            infected -= 1
    return population - susceptible, time


def price_path(volatility, rng, steps):
    """The mean price over a year of geometric Brownian motion."""
    drift, shock = (0.05 - 0.5 * volatility**2) / steps, volatility / math.sqrt(steps)
    price, total = 100.0, 0.0
    for _ in range(steps):
        price *= math.exp(drift + shock * rng.standard_normal())
        total += price
    return total / steps


def asian_option(volatility, rng, paths, steps):
    payoff = 0.0
    for _ in range(paths):
        payoff += max(price_path(volatility, rng, steps) - 100, 0.0)
    return math.exp(-0.05) * payoff / paths


def bootstrap(sample, rng, resamples):
    """The standard error of a sample's coefficient of variation."""
    estimates = np.empty(resamples)
    for i in range(resamples):
        again = rng.choice(sample, size=len(sample))
        estimates[i] = again.std() / again.mean()
    return estimates.std()


def particle_filter(persistence, returns, rng, particles):
    """The log likelihood of stochastic volatility, with systematic resampling."""
    x, total = rng.standard_normal(particles), 0.0
    for y in returns:
        x = persistence * x + 0.3 * rng.standard_normal(particles)
        weights = np.exp(-0.5 * (x + y**2 * np.exp(-x)))
        total += np.log(weights.mean())
        edges = np.cumsum(weights / weights.sum())
        chosen = np.searchsorted(edges, (np.arange(particles) + rng.random()) / particles)
        x = x[np.minimum(chosen, particles - 1)]
    return total


def neighbours(z):
    return np.roll(z, 1, 0) + np.roll(z, -1, 0) + np.roll(z, 1, 1) + np.roll(z, -1, 1)


def ising(temperature, rng, side, sweeps):
    """A lattice's magnetisation and energy, by Metropolis's method on a checkerboard."""
    spins = np.ones((side, side))
    colours = np.add.outer(np.arange(side), np.arange(side)) % 2
    for _ in range(sweeps):
        for colour in 0, 1:
            cost = 2 * spins * neighbours(spins)
            accepted = rng.random((side, side)) < np.exp(-cost / temperature)
            spins = np.where(accepted & (colours == colour), -spins, spins)
    return abs(spins.mean()), -0.5 * np.mean(spins * neighbours(spins))


# Fields.


def heat(diffusivity, start, steps):
    u = start.copy()
    for _ in range(steps):
        u[1:-1] += diffusivity * (u[2:] - 2 * u[1:-1] + u[:-2])
    return u.max(), u.mean()


def wave(courant, start, steps):
    """The shape of a plucked string."""
    n = len(start)
    old, u, new = start.copy(), start.copy(), np.zeros(n)
    for _ in range(steps):
        for i in range(1, n - 1):
            new[i] = 2 * u[i] - old[i] + courant**2 * (u[i + 1] - 2 * u[i] + u[i - 1])
        old, u, new = u, new, old
    return u


def reaction(rates, start, steps):
    """Gray and Scott's model of reaction and diffusion."""
    feed, kill = rates
    u, v = 1 - 2 * start, start.copy()
    for _ in range(steps):
        growth = u * v * v
        u += 0.16 * (neighbours(u) - 4 * u) - growth + feed * (1 - u)
        v += 0.08 * (neighbours(v) - 4 * v) + growth - (feed + kill) * v
    return v.mean(), v.std()


def plate(edge, source, steps):
    """Jacobi's method on a heated plate. It gives the mean temperature of each column."""
    u = np.zeros(source.shape)
    u[0, :] = edge
    for _ in range(steps):
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        u[1:-1, 1:-1] = 0.25 * (around + source[1:-1, 1:-1])
    return u.mean(axis=0)


def conjugate_gradients(screening, charge, steps):
    """The energy of a screened charge on a periodic grid."""
    x, r, p = np.zeros_like(charge), charge.copy(), charge.copy()
    norm = np.sum(r * r)
    for _ in range(steps):
        product = (4 + screening) * p - neighbours(p)
        alpha = norm / np.sum(p * product)
        x += alpha * p
        r -= alpha * product
        previous, norm = norm, np.sum(r * r)
        p = r + norm / previous * p
    return 0.5 * np.sum(x * charge)


# Tables of dynamic programming.


def edit_distance(word, target):
    n, m = len(word), len(target)
    table = np.zeros((n + 1, m + 1), dtype=int)
    table[:, 0] = np.arange(n + 1)
    table[0, :] = np.arange(m + 1)
    for i in range(1, n + 1):
        for j in range(1, m + 1):
            cost = 0 if word[i - 1] == target[j - 1] else 1
            table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, table[i - 1, j - 1] + cost)
    return table[n, m]


def binomial_tree(strike, steps):
    """An American put on a price of 100, by Cox, Ross and Rubinstein's tree."""
    jump, growth = 0.3 / math.sqrt(steps), math.exp(0.05 / steps)
    up = math.exp(jump)
    p = (growth - 1 / up) / (up - 1 / up)
    prices = 100 * np.exp(jump * (2 * np.arange(steps + 1) - steps))
    values = np.maximum(strike - prices, 0)
    for _ in range(steps):
        prices = prices[:-1] * up
        held = (p * values[1:] + (1 - p) * values[:-1]) / growth
        values = np.maximum(held, strike - prices)
    return values[0]


# Matrices.


def matrix_exponential(time, rates):
    """Where a Markov chain is after a time, by scaling, a Taylor series and squaring."""
    scaled = rates * time / 16
    term, total = np.eye(len(rates)), np.eye(len(rates))
    for k in range(1, 7):
        term = term @ scaled / k
        total += term
    for _ in range(4):
        total = total @ total
    return total[0]


def gaussian_process(scales, x, y):
    """The log marginal likelihood."""
    length, noise = scales
    n = len(x)
    K = np.exp(-0.5 * ((x[:, None] - x[None, :]) / length) ** 2) + noise * np.eye(n)
    L = np.linalg.cholesky(K)
    z = np.zeros(n)
    for i in range(n):
        z[i] = (y[i] - L[i, :i] @ z[:i]) / L[i, i]
    return -0.5 * z @ z - np.log(np.diag(L)).sum()


def input_output(scale, coefficients, demand):
    """What each sector must produce, in Leontief's model of an economy."""
    return np.linalg.solve(np.eye(len(demand)) - scale * coefficients, demand)


# All pairs.


def gravity(softening, start, masses, steps):
    """The kinetic energy of a cluster of stars that starts from rest."""
    positions, velocities, dt = start.copy(), np.zeros_like(start), 0.01
    for _ in range(steps):
        for i in range(len(masses)):
            offsets = positions - positions[i]
            squares = (offsets**2).sum(axis=1) + softening**2
            velocities[i] += dt * (masses / (squares * np.sqrt(squares))) @ offsets
        positions += dt * velocities
    return 0.5 * np.sum(masses * (velocities**2).sum(axis=1))


def lennard_jones(atoms):
    energy = 0.0
    for i in range(len(atoms)):
        for j in range(i):
            dx = atoms[i, 0] - atoms[j, 0]
            dy = atoms[i, 1] - atoms[j, 1]
            dz = atoms[i, 2] - atoms[j, 2]
            sixth = 1 / (dx * dx + dy * dy + dz * dz) ** 3
            energy += 4 * (sixth * sixth - sixth)
    return energy


# Tables of data.


def likelihood(beta, features, outcomes):
    """That of a logistic regression."""
    z = features @ beta
    return np.sum(outcomes * z - np.log1p(np.exp(z)))


def k_means(start, points, steps):
    """The sum of squared distances that Lloyd's algorithm reaches."""
    centres = start.copy()
    for _ in range(steps):
        distances = ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2)
        labels = distances.argmin(axis=1)
        for k in range(len(centres)):
            if np.any(labels == k):
                centres[k] = points[labels == k].mean(axis=0)
    return ((points - centres[labels]) ** 2).sum()


def histogram(angle, x, y):
    """The entropy of a cloud of points, seen from an angle."""
    counts, _ = np.histogram(x * np.cos(angle) + y * np.sin(angle), bins=64, range=(-4, 4))
    p = counts[counts > 0] / counts.sum()
    return -np.sum(p * np.log(p))


def gini(weights, incomes):
    """The inequality of households, when each kind of their income has a weight."""
    ordered = np.sort(incomes @ weights)
    n = len(ordered)
    return 2 * np.sum(np.arange(1, n + 1) * ordered) / (n * ordered.sum()) - (n + 1) / n


def quartiles(sample):
    """The median, and the interquartile range."""
    low, high = np.percentile(sample, [25, 75])
    return np.median(sample), high - low


# Series of prices.


def moving_averages(windows, prices):
    """The return and the worst drawdown of holding while the fast average is above the slow."""
    fast, slow = windows
    logs = np.log(prices)
    sums = np.cumsum(logs)
    fast_mean = (sums[slow:] - sums[slow - fast : -fast]) / fast
    slow_mean = (sums[slow:] - sums[:-slow]) / slow
    gains = np.where(fast_mean[:-1] > slow_mean[:-1], np.diff(logs[slow:]), 0.0)
    equity = np.cumsum(gains)
    return equity[-1], np.max(np.maximum.accumulate(equity) - equity)


def bollinger(window, prices):
    """The Sharpe ratio of betting that a price goes back to its mean."""
    close = pd.Series(prices)
    score = (close - close.rolling(window).mean()) / close.rolling(window).std()
    position = (-score).clip(-1, 1).shift(1).fillna(0)
    gains = position * close.pct_change()
    return math.sqrt(252) * gains.mean() / gains.std()
