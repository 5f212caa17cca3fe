"""The equations of `wgfuse.workloads`, for a whole batch at once, in any of `styles`.

The batch is on the last axis of every array, or is absent under `vmap`.
"""

from itertools import pairwise
from math import pi

import numpy as np

from wgfuse.workloads import mountaincar as car
from wgfuse.workloads import nbody as gravity
from wgfuse.workloads.acrobot import EULER_DT
from wgfuse.workloads.backtest import strategy


def network(style, genes, sizes):
    """A function of a list of inputs, with tanh between its layers."""
    layers, at = [], 0
    for inputs, outputs in pairwise(sizes):
        w = genes[at : at + outputs * inputs].reshape(outputs, inputs, *genes.shape[1:])
        at += outputs * (inputs + 1)
        layers.append((w, genes[at - outputs : at]))

    def forward(inputs):
        x = style.stack(inputs)
        for w, b in layers[:-1]:
            x = style.each(style.xp.tanh, style.affine(w, x, b))
        w, b = layers[-1]
        return style.affine(w, x, b)

    return forward


def acrobot_euler(style, genes, *, steps, sizes):
    xp, policy = style.xp, network(style, genes, sizes)

    def step(state, _):
        a, b, p, q, total = state
        sin_a, cos_b, sin_b = xp.sin(a), xp.cos(b), xp.sin(b)
        torque = style.push(policy([xp.cos(a), sin_a, cos_b, sin_b, p, q]))
        d1, d2, f2 = 3.5 + cos_b, 1.25 + 0.5 * cos_b, 4.9 * xp.sin(a + b)
        f1 = -0.5 * q * q * sin_b - p * q * sin_b + 14.7 * sin_a + f2
        dq = (torque + f1 * d2 / d1 - 0.5 * p * p * sin_b - f2) / (1.25 - d2 * d2 / d1)
        dp = -(d2 * dq + f1) / d1
        p = xp.clip(p + EULER_DT * dp, -4 * pi, 4 * pi)
        q = xp.clip(q + EULER_DT * dq, -9 * pi, 9 * pi)
        a, b = style.wrap(a + EULER_DT * p), style.wrap(b + EULER_DT * q)
        return a, b, p, q, total - xp.cos(a) - xp.cos(a + b)

    start = tuple(xp.full_like(genes[0], value) for value in (0.05, -0.03, 0, 0, 0))
    return style.scan(step, start, steps)[-1] / steps


def bars_of(market):
    """A row for each close: its equal and momentum weights, its returns, its three signals, and
    a zero that keeps rows aligned to 16 bytes."""
    padding = np.zeros(len(market.signals))
    return np.column_stack([market.equal, market.momentum, market.returns, market.signals, padding])


def backtest(style, genes, bars):
    xp, each, total = style.xp, style.each, style.total
    policy, assets = network(style, genes, strategy.POLICY), (bars.shape[1] - 4) // 3
    even, batch = 1 / assets, genes.shape[1:]

    def step(state, bar):
        weights, first, second, growth, peak, drawdown, deepest, last = state
        equal, momentum, returns = (
            style.vector(bar[i * assets : (i + 1) * assets]) for i in range(3)
        )
        signals = xp.broadcast_to(bar[-4:-1], (3, *batch))
        own = strategy.DRAWDOWN_SCALE * drawdown, total(weights), strategy.RETURN_SCALE * last
        outputs = each(xp.tanh, policy([signals[0], signals[1], signals[2], *own, first, second]))
        shares = each(lambda output: (1 + output) / 2, outputs[:4])
        exposure, cap, band, tilt = (shares[i] for i in range(4))

        budget = exposure * (1 - total(each(lambda w, e: w * (e == 0), weights, equal)))
        most = even + (1 - even) * cap

        def shortfall(w, e, m):
            return xp.where(e == 0, 0.0, xp.minimum(budget * (e + tilt * (m - e)), most) - w)

        gap = each(shortfall, weights, equal, momentum)
        distance = total(each(xp.abs, gap))
        turnover = xp.clip(distance - strategy.WIDEST_BAND * band, 0.0, None)
        traded = turnover / xp.clip(distance, 1e-9, None)
        weights = each(lambda w, g: w + g * traded, weights, gap)

        gain, cost = total(each(xp.multiply, weights, returns)), strategy.FEE * turnover
        dilution, last = 1 / (1 + gain), gain - cost - gain * cost
        weights = each(lambda w, r: w * (1 + r) * dilution, weights, returns)
        growth = growth + xp.log1p(last)
        peak = xp.maximum(peak, growth)
        drawdown = 1 - xp.exp(growth - peak)
        deepest = xp.maximum(deepest, drawdown)
        return weights, outputs[4], outputs[5], growth, peak, drawdown, deepest, last

    cash = each(xp.zeros_like, style.vector(genes[:assets]))
    start = cash, *(xp.zeros_like(genes[0]) for _ in range(7))
    series = bars.reshape(*bars.shape, *(1 for _ in batch))
    _, _, _, growth, _, _, deepest, _ = style.scan(step, start, len(bars), series)
    return growth - strategy.PENALTY * deepest


def mountaincar(style, genes, starts):
    """All episodes run side by side to the last step, and one that has ended stops counting."""
    xp, policy = style.xp, network(style, genes[:, None], car.POLICY)

    def step(state, _):
        place, speed, elapsed, running = state
        force = style.push(policy([place, speed])) * car.FORCE - car.GRAVITY * xp.cos(3 * place)
        speed = xp.clip(speed + force, -car.TOP_SPEED, car.TOP_SPEED)
        place = xp.clip(place + speed, car.WALL, car.END)
        speed = xp.where((place == car.WALL) & (speed < 0), 0.0, speed)
        return place, speed, elapsed + running, running & ((place < car.GOAL) | (speed < 0))

    start = starts, xp.zeros_like(starts), xp.zeros_like(starts), starts < car.GOAL
    return -style.scan(step, start, car.STEPS)[2].mean(0)


def nbody(style, system, *, steps):
    """It takes each pair twice, which suits arrays better than a triangle does."""
    xp, columns = style.xp, system.swapaxes(0, 1)
    masses = columns[0][:, None]

    def step(state, _):
        positions, velocities = state
        positions = positions + gravity.DT / 2 * velocities
        gaps = positions[:, :, None] - positions[:, None]
        squares = style.total(gaps * gaps) + gravity.SOFTENING**2
        pulls = gaps * (masses / (squares * xp.sqrt(squares)))
        velocities = velocities + gravity.DT * style.total(pulls.swapaxes(0, 1))
        return positions + gravity.DT / 2 * velocities, velocities

    start = tuple(xp.stack([columns[first + axis] for axis in range(3)]) for first in (1, 4))
    return xp.concatenate([columns[:1], *style.scan(step, start, steps)]).swapaxes(0, 1)


def rastrigin(style, x):
    return style.compiled(lambda x: (x * x - 10 * style.xp.cos(2 * pi * x) + 10).sum(0))(x)


def sphere(style, x):
    return (x * x).sum(0)


def hits(style, rows, *, points):
    """Of random points in the quarter circle, which each row draws a block at a time."""
    block = min(style.block, points)

    def step(state, index):
        x, y = style.points(index, (len(rows), block))
        return (state[0] + (x * x + y * y < 1).sum(1),)

    blocks = points // block
    return style.scan(step, (style.xp.zeros_like(rows),), blocks, style.xp.arange(blocks))[0]
