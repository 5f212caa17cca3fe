"""JAX. Each function computes one row, and `vmap` and `jit` do the rest.

A random program takes a key in place of its generator. Whole numbers are static.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, random

import wgfuse

jax.config.update("jax_default_matmul_precision", "highest")  # Not TensorFloat-32.
FORMS = {}
# In JAX 0.11, XLA's search among ways to emit this sum does not end in reasonable time.
XLA_OPTIONS = {("likelihood", "many"): {"xla_gpu_experimental_enable_fusion_autotuner": False}}


def forms(case):
    wide = functools.partial(jax.enable_x64, case.dtype == "float64")
    batch, *shared = case.arguments()
    inputs, axes = {}, {}
    with wide():
        for place, it in enumerate([batch, *shared]):
            if isinstance(it, wgfuse.Random):
                inputs[place], axes[place] = random.split(random.key(0), len(batch)), 0
            elif hasattr(it, "dtype"):
                inputs[place], axes[place] = jnp.asarray(np.asarray(it)), None if place else 0

    def runner(function, options):
        def row(given):
            arguments = (given.get(place, it) for place, it in enumerate([batch, *shared]))
            results = function(*arguments, **options)
            return jnp.stack(results) if isinstance(results, tuple) else results

        xla = XLA_OPTIONS.get((case.name, case.setting))
        compiled = jax.jit(jax.vmap(row, (axes,)), compiler_options=xla)

        def run():
            with wide():
                return np.asarray(compiled(inputs))

        return run

    for function, options in FORMS[case.name]:
        words = [function.__name__, *(f"{name}={value}" for name, value in options.items())]
        yield ", ".join(words), runner(function, options)


def form(name=None, **choices):
    """Lists a function as forms of a program, one for each value of its option, if it has one."""

    def add(function):
        options = [{option: value} for option, values in choices.items() for value in values]
        FORMS.setdefault(name or function.__name__, []).extend(
            (function, it) for it in options or [{}]
        )
        return function

    return add


def repeat(step, state, times, unroll):
    return lax.fori_loop(0, times, lambda _, state: step(state), state, unroll=unroll)


def fold(step, state, items, unroll):
    return lax.scan(lambda state, it: (step(state, it), None), state, items, unroll=unroll)[0]


def neighbours(z):
    return jnp.roll(z, 1, 0) + jnp.roll(z, -1, 0) + jnp.roll(z, 1, 1) + jnp.roll(z, -1, 1)


@form()
def option(spot, strike, rate, volatility, years):
    spread, cdf = volatility * math.sqrt(years), jax.scipy.special.ndtr
    d1 = (jnp.log(spot / strike) + (rate + volatility**2 / 2) * years) / spread
    return spot * cdf(d1) - strike * math.exp(-rate * years) * cdf(d1 - spread)


@form(unroll=(4, 40))
def lorenz(rho, steps, unroll):
    def rate(x, y, z):
        return 10 * (y - x), x * (rho - z) - y, x * y - 8 / 3 * z

    def plus(state, h, k):
        return tuple(a + h * b for a, b in zip(state, k, strict=True))

    def step(state, dt=1 / steps):
        k1 = rate(*state)
        k2 = rate(*plus(state, dt / 2, k1))
        k3 = rate(*plus(state, dt / 2, k2))
        k4 = rate(*plus(state, dt, k3))
        return plus(state, dt / 6, plus(plus(plus(k1, 2, k2), 2, k3), 1, k4))

    x, y, z = repeat(step, (1.0, 0.0, 0.0), steps, unroll)
    return jnp.sqrt(x * x + y * y + z * z)


@form(unroll=(50, 200))
def mandelbrot(point, limit, unroll):
    def step(state):
        x, y, n = state  # A point that has escaped goes on to infinity or NaN.
        x, y = x * x - y * y + point[0], 2 * x * y + point[1]
        return x, y, n + (x * x + y * y <= 4)

    return repeat(step, (0.0, 0.0, jnp.int32(0)), limit, unroll)[2]


@form(unroll=(4, 10))
def kalman(noise, track, unroll):
    """The matrices are lists of scalars, so that a whole step can be fused."""
    four, two = range(4), range(2)

    def moved(v):
        return [v[0] + 0.1 * v[2], v[1] + 0.1 * v[3], v[2], v[3]]

    def step(state, z):
        x, P, total = state
        x, columns = moved(x), [moved(column) for column in zip(*P, strict=True)]
        P = [moved(line) for line in zip(*columns, strict=True)]
        P = [[P[i][j] + noise[0] if i == j else P[i][j] for j in four] for i in four]
        r = [z[i] - x[i] for i in two]
        a, b, c, d = P[0][0] + noise[1], P[0][1], P[1][0], P[1][1] + noise[1]
        det = a * d - b * c
        inverse = [[d / det, -b / det], [-c / det, a / det]]
        K = [[P[i][0] * inverse[0][j] + P[i][1] * inverse[1][j] for j in two] for i in four]
        x = [x[i] + K[i][0] * r[0] + K[i][1] * r[1] for i in four]
        P = [[P[i][j] - K[i][0] * P[0][j] - K[i][1] * P[1][j] for j in four] for i in four]
        square = sum(r[i] * inverse[i][j] * r[j] for i in two for j in two)
        return x, P, total - 0.5 * (square + jnp.log(det))

    return fold(step, ([0.0] * 4, np.eye(4).tolist(), 0.0), track, unroll)[2]


@form(unroll=(32, 64))
def epidemic(r0, key, population, unroll):
    def event(state, draws):
        susceptible, infected, time = state
        infection = r0 * susceptible * infected / population
        total, going = infection + infected, infected > 0
        caught = draws[1] * total < infection
        time = jnp.where(going, time - jnp.log1p(-draws[0]) / total, time)
        return susceptible - caught, infected + jnp.where(caught, 1.0, -1.0) * going, time

    def events(carry):
        state, count = carry
        draws = random.uniform(random.fold_in(key, count), (unroll, 2))
        return fold(event, state, draws, True), count + 1

    start = (population - 5.0, 5.0, 0.0), 0
    (susceptible, _, time), _ = lax.while_loop(lambda carry: carry[0][1] > 0, events, start)
    return population - susceptible, time


def log_returns(volatility, key, steps):
    shocks = volatility / math.sqrt(steps) * random.normal(key, (steps,))
    return (0.05 - 0.5 * volatility**2) / steps + shocks


@form("price_path")
def summed_path(volatility, key, steps):
    return 100 * jnp.exp(jnp.cumsum(log_returns(volatility, key, steps))).mean()


@form("price_path", unroll=(12,))
def scanned_path(volatility, key, steps, unroll=12):
    def step(state, gain):
        price = state[0] * jnp.exp(gain)
        return price, state[1] + price

    return fold(step, (100.0, 0.0), log_returns(volatility, key, steps), unroll)[1] / steps


@form(scan=(False, True))
def asian_option(volatility, key, paths, steps, scan):
    path = scanned_path if scan else summed_path
    means = jax.vmap(lambda key: path(volatility, key, steps))(random.split(key, paths))
    return math.exp(-0.05) * jnp.maximum(means - 100, 0).mean()


@form()
def bootstrap(sample, key, resamples):
    again = sample[random.randint(key, (resamples, len(sample)), 0, len(sample), jnp.int32)]
    mean = again.mean(axis=1)
    return jnp.std(jnp.sqrt((again**2).mean(axis=1) - mean**2) / mean)


@form(unroll=(4,))
def particle_filter(persistence, returns, key, particles, unroll):
    def step(state, item):
        (x, total), (y, key) = state, item
        moves, offset = random.split(key)
        x = persistence * x + 0.3 * random.normal(moves, (particles,))
        weights = jnp.exp(-0.5 * (x + y**2 * jnp.exp(-x)))
        edges = jnp.cumsum(weights)
        points = (jnp.arange(particles) + random.uniform(offset)) * (edges[-1] / particles)
        chosen = jnp.searchsorted(edges, points, method="scan_unrolled")
        return x[jnp.minimum(chosen, particles - 1)], total + jnp.log(edges[-1] / particles)

    keys = random.split(key, len(returns) + 1)
    return fold(step, (random.normal(keys[0], (particles,)), 0.0), (returns, keys[1:]), unroll)[1]


@form(unroll=(2, 10))
def ising(temperature, key, side, sweeps, unroll):
    colours = (jnp.arange(side)[:, None] + jnp.arange(side)) % 2

    def sweep(spins, key):
        draws = random.uniform(key, (side, side))  # Each cell uses its draw for one colour.
        for colour in 0, 1:
            accepted = draws < jnp.exp(-2 * spins * neighbours(spins) / temperature)
            spins = jnp.where(accepted & (colours == colour), -spins, spins)
        return spins

    spins = fold(sweep, jnp.ones((side, side), jnp.int8), random.split(key, sweeps), unroll)
    spins = spins.astype(float)
    return abs(spins.mean()), -0.5 * jnp.mean(spins * neighbours(spins))


def bends(u):
    return jnp.pad(u[2:] - 2 * u[1:-1] + u[:-2], 1)


@form(unroll=(10, 50))
def heat(diffusivity, start, steps, unroll):
    u = repeat(lambda u: u + diffusivity * bends(u), start, steps, unroll)
    return u.max(), u.mean()


@form(unroll=(10, 50))
def wave(courant, start, steps, unroll):
    def step(state):
        old, u = state
        return u, 2 * u - old + courant**2 * bends(u)

    return repeat(step, (start, start), steps, unroll)[1]


@form(unroll=(4, 20))
def reaction(rates, start, steps, unroll):
    def step(state):
        (u, v), (feed, kill) = state, rates
        growth = u * v * v
        u += 0.16 * (neighbours(u) - 4 * u) - growth + feed * (1 - u)
        return u, v + 0.08 * (neighbours(v) - 4 * v) + growth - (feed + kill) * v

    _, v = repeat(step, (1 - 2 * start, start), steps, unroll)
    return v.mean(), v.std()


@form(unroll=(2, 20))
def plate(edge, source, steps, unroll):
    top = jnp.arange(len(source))[:, None] == 0

    def step(u):
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        return jnp.where(top, edge, jnp.pad(0.25 * (around + source[1:-1, 1:-1]), 1))

    return repeat(step, jnp.where(top, edge, jnp.zeros_like(source)), steps, unroll).mean(axis=0)


@form(unroll=(1, 10))
def conjugate_gradients(screening, charge, steps, unroll):
    def step(state):
        x, r, p, previous = state
        product = (4 + screening) * p - neighbours(p)
        alpha = previous / jnp.sum(p * product)
        r -= alpha * product
        norm = jnp.sum(r * r)
        return x + alpha * p, r, r + norm / previous * p, norm

    start = jnp.zeros_like(charge), charge, charge, jnp.sum(charge**2)
    return 0.5 * jnp.sum(repeat(step, start, steps, unroll)[0] * charge)


@form(unroll=(8, 32))
def edit_distance(word, target, unroll):
    """A diagonal of the table is indexed by its lines. Cells beyond the table are never used."""
    n, m = len(word), len(target)
    lines = jnp.arange(n + 1, dtype=jnp.int32)

    def step(state, d):
        older, old = state
        letters = target[jnp.clip(d - lines[1:] - 1, 0, m - 1)]
        rest = jnp.minimum(jnp.minimum(old[1:], old[:-1]) + 1, older[:-1] + (word != letters))
        return old, jnp.where((lines == 0) | (lines == d), d, jnp.pad(rest, (1, 0)))

    diagonals = jnp.arange(2, n + m + 1, dtype=jnp.int32)
    return fold(step, (0 * lines, 0 * lines + 1), diagonals, unroll)[1][n]


@form(unroll=(10, 50))
def binomial_tree(strike, steps, unroll):
    jump, growth = 0.3 / math.sqrt(steps), math.exp(0.05 / steps)
    up = math.exp(jump)
    p = (growth - 1 / up) / (up - 1 / up)

    def step(state):
        prices, values = state[0] * up, state[1]
        held = p / growth * jnp.pad(values[1:], (0, 1)) + (1 - p) / growth * values
        return prices, jnp.maximum(held, strike - prices)

    prices = 100 * jnp.exp(jump * (2 * jnp.arange(steps + 1) - steps))
    return repeat(step, (prices, jnp.maximum(strike - prices, 0)), steps, unroll)[1][0]


@form()
def matrix_exponential(time, rates):
    scaled = rates * time / 16
    term = total = jnp.eye(len(rates))
    for k in range(1, 7):
        term = term @ scaled / k
        total += term
    for _ in range(4):
        total = total @ total
    return total[0]


@form()
def gaussian_process(scales, x, y):
    K = jnp.exp(-0.5 * ((x[:, None] - x) / scales[0]) ** 2) + scales[1] * jnp.eye(len(x))
    L = jnp.linalg.cholesky(K, symmetrize_input=False)
    z = jax.scipy.linalg.solve_triangular(L, y, lower=True)
    return -0.5 * z @ z - jnp.log(jnp.diag(L)).sum()


@form()
def input_output(scale, coefficients, demand):
    return jnp.linalg.solve(jnp.eye(len(demand)) - scale * coefficients, demand)


@form(unroll=(1, 5))
def gravity(softening, start, masses, steps, unroll):
    def step(state):
        positions, velocities = state
        offsets = [x - x[:, None] for x in positions]
        pulls = masses * lax.rsqrt(sum(it**2 for it in offsets) + softening**2) ** 3
        velocities += 0.01 * jnp.stack([(pulls * it).sum(axis=1) for it in offsets])
        return positions + 0.01 * velocities, velocities

    _, velocities = repeat(step, (start.T, jnp.zeros_like(start.T)), steps, unroll)
    return 0.5 * jnp.sum(masses * velocities**2)


@form()
def lennard_jones(atoms):
    sixth = 1 / sum((x - x[:, None]) ** 2 for x in atoms.T) ** 3
    return 4 * jnp.where(jnp.tri(len(atoms), k=-1, dtype=bool), sixth * sixth - sixth, 0).sum()


def combined(table, weights):
    """A narrow product, written out so that XLA can fuse it with what follows."""
    return sum(column * weight for column, weight in zip(table.T, weights, strict=True))


@form()
def likelihood(beta, features, outcomes):
    z = combined(features, beta)
    return jnp.sum(outcomes * z - jnp.log1p(jnp.exp(z)))


@form(unroll=(1,))
def k_means(start, points, steps, unroll):
    x, y = points.T

    def apart(centres):
        return (x - centres[:, :1]) ** 2 + (y - centres[:, 1:]) ** 2

    def members(centres):
        return apart(centres).argmin(axis=0) == jnp.arange(len(centres))[:, None]

    def step(state):
        centres = state[1]
        inside = members(centres)
        counts = inside.sum(axis=1, dtype=x.dtype)[:, None]
        sums = jnp.stack([jnp.where(inside, it, 0).sum(axis=1) for it in (x, y)], axis=1)
        return centres, jnp.where(counts > 0, sums / counts, centres)

    previous, centres = repeat(step, (start, start), steps, unroll)
    return jnp.where(members(previous), apart(centres), 0).sum()


@form(scatter=(False, True))
def histogram(angle, x, y, scatter):
    seen = x * jnp.cos(angle) + y * jnp.sin(angle)
    bins = jnp.where(abs(seen) <= 4, jnp.minimum(((seen + 4) * 8).astype(jnp.int32), 63), 64)
    if scatter:  # Into many copies, so that few additions contend for one place.
        copies = jnp.arange(len(x), dtype=jnp.int32) % 64
        counts = jnp.zeros((64, 64), jnp.int32).at[bins, copies].add(1, mode="drop").sum(axis=1)
    else:
        counts = (bins == jnp.arange(64, dtype=jnp.int32)[:, None]).sum(axis=1, dtype=jnp.int32)
    return jax.scipy.special.entr(counts.astype(float) / counts.sum()).sum()


@form()
def gini(weights, incomes):
    ordered, n = jnp.sort(combined(incomes, weights), stable=False), len(incomes)
    return 2 * jnp.sum(jnp.arange(1, n + 1) * ordered) / (n * ordered.sum()) - (n + 1) / n


@form()
def quartiles(sample):
    low, median, high = jnp.percentile(sample, jnp.array([25.0, 50, 75]))
    return median, high - low


def window_sums(sums, window):
    """From running sums, the sum of the window that ends on each day."""
    return sums - jnp.where(jnp.arange(len(sums)) >= window, jnp.roll(sums, window), 0)


@form()
def moving_averages(windows, prices):
    (fast, slow), logs = windows, jnp.log(prices)
    sums, started = jnp.cumsum(logs), jnp.arange(len(prices) - 1) >= slow
    held = window_sums(sums, fast) / fast > window_sums(sums, slow) / slow
    equity = jnp.cumsum(jnp.where(started & held[:-1], jnp.diff(logs), 0))
    peaks = lax.cummax(jnp.where(started, equity, -jnp.inf))
    return equity[-1], jnp.max(peaks - equity)


@form()
def bollinger(window, close):
    centred = close - close.mean()
    sums, squares = (window_sums(jnp.cumsum(it), window) for it in (centred, centred**2))
    variance = jnp.maximum(squares - sums**2 / window, 1e-30) / (window - 1)
    position = jnp.clip((sums / window - centred) * lax.rsqrt(variance), -1, 1)
    position = jnp.where(jnp.arange(len(close)) >= window - 1, position, 0)
    gains = position[:-1] * (close[1:] / close[:-1] - 1)
    return math.sqrt(252) * gains.mean() / gains.std(ddof=1)
