"""Numba, in plain loops. Each function computes one row, in the type `real`.

The cores share the rows. If there are fewer rows than cores, they may share a row's own `prange`
loops instead. As in wgfuse, sums may be reordered and a product fused with a sum. The rest of fast
math is off. Numba widens float32 beside a Python number, so constants are written `real(2)`.
"""

import functools
import math

import numba
import numpy as np
from numba import prange

import wgfuse

jit = functools.partial(numba.njit, fastmath={"reassoc", "contract"}, error_model="numpy")


def forms(case):
    function, real = globals()[case.name], np.dtype(case.dtype).type
    # Each of Numba's threads has a generator of its own.
    batch, *shared = (
        real(it) if isinstance(it, float) else np.asarray(it) if hasattr(it, "dtype") else it
        for it in case.arguments()
        if not isinstance(it, wgfuse.Random)
    )
    serial = jit(function)
    row = np.asarray(serial(real, batch[0], *shared))

    @jit(parallel=True)
    def all_rows(results, batch, shared):
        for i in prange(len(batch)):
            results[i] = serial(real, batch[i], *shared)

    def by_rows():
        results = np.empty((len(batch), *row.shape), real if row.dtype.kind == "f" else row.dtype)
        all_rows(results, batch, tuple(shared))
        return results

    yield "rows in parallel", by_rows
    if len(batch) < numba.get_num_threads() and "prange" in function.__code__.co_names:
        parallel = jit(function, parallel=True)
        yield "loops in parallel", lambda: np.array([parallel(real, it, *shared) for it in batch])


def option(real, spot, strike, rate, volatility, years):
    half, scale = real(0.5), real(-math.sqrt(0.5))
    spread = volatility * math.sqrt(years)
    d1 = (math.log(spot / strike) + (rate + half * volatility * volatility) * years) / spread
    owed = strike * math.exp(-rate * years)
    return half * (spot * math.erfc(scale * d1) - owed * math.erfc(scale * (d1 - spread)))


def lorenz(real, rho, steps):
    def rate(s):
        x, y, z = s
        return real(10) * (y - x), x * (rho - z) - y, x * y - real(8 / 3) * z

    def plus(s, h, k):
        return s[0] + real(h) * k[0], s[1] + real(h) * k[1], s[2] + real(h) * k[2]

    s, dt = (real(1), real(0), real(0)), 1 / steps
    for _ in range(steps):
        k1 = rate(s)
        k2 = rate(plus(s, dt / 2, k1))
        k3 = rate(plus(s, dt / 2, k2))
        k4 = rate(plus(s, dt, k3))
        s = plus(s, dt / 6, plus(plus(plus(k1, 2, k2), 2, k3), 1, k4))
    return math.sqrt(s[0] ** 2 + s[1] ** 2 + s[2] ** 2)


def mandelbrot(real, point, limit):
    x = y = real(0)
    for n in range(limit):
        x, y = x * x - y * y + point[0], real(2) * x * y + point[1]
        if x * x + y * y > real(4):
            return n
    return limit


def kalman(real, noise, track):
    x, P, K, HP = (
        np.zeros(4, real),
        np.eye(4, dtype=real),
        np.empty((4, 2), real),
        np.empty((2, 4), real),
    )
    dt, total = real(0.1), 0.0
    for z in track:
        for i in range(2):
            x[i] += dt * x[i + 2]
            for j in range(4):
                P[i, j] += dt * P[i + 2, j]
        for i in range(4):
            for j in range(2):
                P[i, j] += dt * P[i, j + 2]
            P[i, i] += noise[0]
        r, s = z[0] - x[0], z[1] - x[1]
        a, b, c, d = P[0, 0] + noise[1], P[0, 1], P[1, 0], P[1, 1] + noise[1]
        det = a * d - b * c
        scale = real(1) / det
        for i in range(4):
            K[i, 0] = (P[i, 0] * d - P[i, 1] * c) * scale
            K[i, 1] = (P[i, 1] * a - P[i, 0] * b) * scale
            HP[0, i], HP[1, i] = P[0, i], P[1, i]
        for i in range(4):
            x[i] += K[i, 0] * r + K[i, 1] * s
            for j in range(4):
                P[i, j] -= K[i, 0] * HP[0, j] + K[i, 1] * HP[1, j]
        total -= 0.5 * ((d * r * r - (b + c) * r * s + a * s * s) * scale + math.log(det))
    return total


def epidemic(real, r0, population):
    susceptible, infected, time, contact = population - 5, 5, real(0), r0 / real(population)
    while infected > 0:
        infection = contact * real(susceptible * infected)
        total = infection + real(infected)
        time -= math.log(real(1 - np.random.random())) / total
        caught = int(real(np.random.random()) * total < infection)
        susceptible -= caught
        infected += 2 * caught - 1
    return real(population - susceptible), time


def price_path(real, volatility, steps):
    drift, shock = real((0.05 - 0.5 * volatility**2) / steps), real(volatility / math.sqrt(steps))
    price, total = real(100), real(0)
    for _ in range(steps):
        price *= math.exp(drift + shock * real(np.random.standard_normal()))
        total += price
    return total / steps


_price_path = jit(price_path)


def asian_option(real, volatility, paths, steps):
    payoff = 0.0
    for _ in prange(paths):
        payoff += max(_price_path(real, volatility, steps) - 100, 0.0)
    return math.exp(-0.05) * payoff / paths


def bootstrap(real, sample, resamples):
    estimates, n = np.empty(resamples, real), len(sample)
    for i in prange(resamples):
        total = squares = real(0)
        for _ in range(n):
            x = sample[int(np.random.random() * n)]
            total += x
            squares += x * x
        estimates[i] = math.sqrt(n * squares - total * total) / total
    return estimates.std()


def particle_filter(real, persistence, returns, particles):
    x = np.random.standard_normal(particles).astype(real)
    moved, edges, total = np.empty_like(x), np.empty_like(x), 0.0
    for y in returns:
        edge = real(0)
        for i in range(particles):
            moved[i] = persistence * x[i] + real(0.3 * np.random.standard_normal())
            edge += math.exp(real(-0.5) * (moved[i] + y * y * math.exp(-moved[i])))
            edges[i] = edge
        spacing, offset, chosen = edge / particles, np.random.random(), 0
        total += math.log(spacing)
        for i in range(particles):
            while chosen < particles - 1 and edges[chosen] < (i + offset) * spacing:
                chosen += 1
            x[i] = moved[chosen]
    return total


@jit
def wrap(z):
    """Fills the border of a grid from its other side."""
    for i in range(len(z)):
        z[0, i], z[-1, i] = z[-2, i], z[1, i]
    for i in range(len(z)):
        z[i, 0], z[i, -1] = z[i, -2], z[i, 1]


@jit(inline="always")
def around(z, i, j):
    """The neighbours of cell (i, j), in a grid with a border. No index here can be negative."""
    return z[i, j + 1] + z[i + 2, j + 1] + z[i + 1, j] + z[i + 1, j + 2]


@jit
def bordered(z):
    grid = np.zeros((len(z) + 2, len(z) + 2), z.dtype)
    grid[1:-1, 1:-1] = z
    wrap(grid)
    return grid


def ising(real, temperature, side, sweeps):
    spins, chances = np.ones((side + 2, side + 2), np.int8), np.exp(-2 * np.arange(5) / temperature)
    for turn in range(2 * sweeps):
        for i in range(side):
            for j in range((i + turn) % 2, side, 2):
                bonds = spins[i + 1, j + 1] * around(spins, i, j)
                if bonds <= 0 or np.random.random() < chances[bonds]:
                    spins[i + 1, j + 1] *= -1
        wrap(spins)
    bonds = 0
    for i in range(side):
        for j in range(side):
            bonds += spins[i + 1, j + 1] * around(spins, i, j)
    return abs(spins[1:-1, 1:-1].sum()) / side**2, -0.5 * bonds / side**2


def heat(real, diffusivity, start, steps):
    u, new = start.copy(), start.copy()
    for _ in range(steps):
        for i in range(len(u) - 2):
            new[i + 1] = u[i + 1] + diffusivity * (u[i + 2] - real(2) * u[i + 1] + u[i])
        u, new = new, u
    return u.max(), real(u.mean())


def wave(real, courant, start, steps):
    old, u = start.copy(), start.copy()
    for _ in range(steps):
        for i in range(len(u) - 2):
            twice = real(2) * u[i + 1]
            old[i + 1] = twice - old[i + 1] + courant * courant * (u[i + 2] - twice + u[i])
        old, u = u, old
    return u


def reaction(real, rates, start, steps):
    feed, kill, n = rates[0], rates[1], len(start)
    u, v = bordered(real(1) - real(2) * start), bordered(start)
    new_u, new_v = u.copy(), v.copy()
    for _ in range(steps):
        for i in range(n):
            for j in range(n):
                a, b = u[i + 1, j + 1], v[i + 1, j + 1]
                spread = real(0.16) * (around(u, i, j) - real(4) * a)
                new_u[i + 1, j + 1] = a + spread - a * b * b + feed * (real(1) - a)
            for j in range(n):
                a, b = u[i + 1, j + 1], v[i + 1, j + 1]
                spread = real(0.08) * (around(v, i, j) - real(4) * b)
                new_v[i + 1, j + 1] = b + spread + a * b * b - (feed + kill) * b
        u, v, new_u, new_v = new_u, new_v, u, v
        wrap(u)
        wrap(v)
    return real(v[1:-1, 1:-1].mean()), real(v[1:-1, 1:-1].std())


def plate(real, edge, source, steps):
    n = len(source)
    grids = np.zeros((2, n, n), real)
    grids[:, 0] = edge
    for step in range(steps):
        u, new = grids[step % 2], grids[1 - step % 2]
        for line in prange(n - 2):
            i = np.intp(line)
            for j in range(n - 2):
                new[i + 1, j + 1] = real(0.25) * (around(u, i, j) + source[i + 1, j + 1])
    return grids[steps % 2].sum(axis=0) / real(n)


def conjugate_gradients(real, screening, charge, steps):
    x, r, p, product = np.zeros_like(charge), charge.copy(), bordered(charge), charge.copy()
    n, norm = len(charge), np.dot(charge.ravel(), charge.ravel())
    for _ in range(steps):
        curvature = following = real(0)
        for i in range(n):
            for j in range(n):
                product[i, j] = (real(4) + screening) * p[i + 1, j + 1] - around(p, i, j)
                curvature += p[i + 1, j + 1] * product[i, j]
        alpha = norm / curvature
        for i in range(n):
            for j in range(n):
                r[i, j] -= alpha * product[i, j]
                following += r[i, j] * r[i, j]
        beta, norm = following / norm, following
        for i in range(n):
            for j in range(n):
                x[i, j] += alpha * p[i + 1, j + 1]
                p[i + 1, j + 1] = r[i, j] + beta * p[i + 1, j + 1]
        wrap(p)
    return 0.5 * np.dot(x.ravel(), charge.ravel())


def edit_distance(real, word, target):
    line = np.arange(len(target) + 1)
    for i, letter in enumerate(word):
        diagonal, left = i, i + 1
        for j in range(len(target)):
            left = min(left + 1, min(line[j + 1] + 1, diagonal + (letter != target[j])))
            diagonal, line[j + 1] = line[j + 1], left
    return line[-1]


def binomial_tree(real, strike, steps):
    jump, growth = 0.3 / math.sqrt(steps), math.exp(0.05 / steps)
    p = (growth - math.exp(-jump)) / (2 * math.sinh(jump))
    up, high, low = real(math.exp(jump)), real(p / growth), real((1 - p) / growth)
    prices = (100 * np.exp(jump * (2 * np.arange(steps + 1) - steps))).astype(real)
    values = np.maximum(strike - prices, real(0))
    for nodes in range(steps, 0, -1):
        for i in range(nodes):
            prices[i] *= up
            values[i] = max(high * values[i + 1] + low * values[i], strike - prices[i])
    return values[0]


def matrix_exponential(real, time, rates):
    scaled = rates * real(time / 16)
    term, total = np.eye(len(rates), dtype=real), np.eye(len(rates), dtype=real)
    for k in range(1, 7):
        term = term @ scaled / real(k)
        total += term
    for _ in range(4):
        total = total @ total
    return total[0]


@jit
def dot(a, b, n):
    total = a.dtype.type(0)
    for k in range(n):
        total += a[k] * b[k]
    return total


def gaussian_process(real, scales, x, y):
    n, total = len(x), 0.0
    L, z = np.empty((n, n), real), np.empty(n, real)
    for i in range(n):
        for j in range(i):
            covariance = math.exp(real(-0.5) * ((x[i] - x[j]) / scales[0]) ** 2)
            L[i, j] = (covariance - dot(L[i], L[j], j)) / L[j, j]
        L[i, i] = math.sqrt(real(1) + scales[1] - dot(L[i], L[i], i))
        z[i] = (y[i] - dot(L[i], z, i)) / L[i, i]
        total -= 0.5 * z[i] ** 2 + math.log(L[i, i])
    return total


def input_output(real, scale, coefficients, demand):
    return np.linalg.solve(np.eye(len(demand), dtype=real) - scale * coefficients, demand)


def gravity(real, softening, start, masses, steps):
    p, dt = start.T.copy(), real(0.01)
    v = np.zeros_like(p)
    for _ in range(steps):
        for i in prange(len(masses)):
            x = y = z = real(0)
            for j in range(len(masses)):
                dx, dy, dz = p[0, j] - p[0, i], p[1, j] - p[1, i], p[2, j] - p[2, i]
                square = dx * dx + dy * dy + dz * dz + softening * softening
                pull = masses[j] / (square * math.sqrt(square))
                x, y, z = x + pull * dx, y + pull * dy, z + pull * dz
            v[0, i] += dt * x
            v[1, i] += dt * y
            v[2, i] += dt * z
        p += dt * v
    return 0.5 * np.sum(masses * v * v)


def lennard_jones(real, atoms):
    p, energy = atoms.T.copy(), 0.0
    for i in prange(len(atoms)):
        own = real(0)
        for j in range(i):
            dx, dy, dz = p[0, j] - p[0, i], p[1, j] - p[1, i], p[2, j] - p[2, i]
            square = dx * dx + dy * dy + dz * dz
            sixth = real(1) / (square * square * square)
            own += sixth * sixth - sixth
        energy += 4 * own
    return energy


def likelihood(real, beta, features, outcomes):
    total = 0.0
    for i in prange(len(outcomes)):
        z = real(0)
        for k in range(len(beta)):
            z += features[i, k] * beta[k]
        total += outcomes[i] * z - math.log1p(math.exp(z))
    return total


def k_means(real, start, points, steps):
    centres, labels = start.copy(), np.zeros(len(points), np.int32)
    x, y = points[:, 0].copy(), points[:, 1].copy()
    for _ in range(steps):
        least, sums = np.full(len(x), np.inf, real), np.zeros((len(centres), 3))
        for k in range(len(centres)):
            a, b = centres[k, 0], centres[k, 1]
            for i in range(len(x)):
                square = (x[i] - a) * (x[i] - a) + (y[i] - b) * (y[i] - b)
                labels[i] = k if square < least[i] else labels[i]
                least[i] = min(square, least[i])
        for i, k in enumerate(labels):
            sums[k, 0] += x[i]
            sums[k, 1] += y[i]
            sums[k, 2] += 1
        for k in range(len(centres)):
            if sums[k, 2]:
                centres[k, 0], centres[k, 1] = sums[k, 0] / sums[k, 2], sums[k, 1] / sums[k, 2]
    total = 0.0
    for i, k in enumerate(labels):
        total += (x[i] - centres[k, 0]) ** 2 + (y[i] - centres[k, 1]) ** 2
    return total


def histogram(real, angle, x, y):
    counts, cosine, sine = np.zeros(64, np.int64), math.cos(angle), math.sin(angle)
    for i in range(len(x)):
        seen = x[i] * cosine + y[i] * sine
        if abs(seen) <= real(4):
            counts[min(int((seen + real(4)) * real(8)), 63)] += 1
    p = counts[counts > 0] / counts.sum()
    return -np.sum(p * np.log(p))


def gini(real, weights, incomes):
    ordered = np.sort(incomes @ weights)
    n, ranked, total = len(ordered), 0.0, 0.0
    for i in range(n):
        ranked += (i + 1) * ordered[i]
        total += ordered[i]
    return 2 * ranked / (n * total) - (n + 1) / n


def quartiles(real, sample):
    low, median, high = np.percentile(sample, (25, 50, 75))
    return median, high - low


def moving_averages(real, windows, prices):
    fast, slow, logs = windows[0], windows[1], np.log(prices)
    sums, equity, peak, drawdown = np.cumsum(logs), real(0), real(-np.inf), real(0)
    for day in range(slow, len(prices) - 1):
        now = sums[day]
        if (now - sums[day - fast]) * real(slow) > (now - sums[day - slow]) * real(fast):
            equity += logs[day + 1] - logs[day]
        peak = max(peak, equity)
        drawdown = max(drawdown, peak - equity)
    return equity, drawdown


def bollinger(real, window, close):
    """Its running sums are in float64, as those of pandas are."""
    n, total, squares, gains, gain_squares = len(close) - 1, 0.0, 0.0, 0.0, 0.0
    for day in range(n):
        newest = np.float64(close[day])
        total, squares = total + newest, squares + newest * newest
        if day >= window - 1:
            mean = total / window
            score = (newest - mean) / math.sqrt((squares - total * mean) / (window - 1))
            gain = min(max(-score, -1.0), 1.0) * (close[day + 1] / close[day] - 1)
            gains, gain_squares = gains + gain, gain_squares + gain * gain
            oldest = np.float64(close[day - window + 1])
            total, squares = total - oldest, squares - oldest * oldest
    return gains / n * math.sqrt(252 * (n - 1) / (gain_squares - gains * gains / n))
