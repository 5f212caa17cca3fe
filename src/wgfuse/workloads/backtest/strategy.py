"""The strategy: at each close, a small network with a memory says how much to hold, and of what.

It is long only and never borrows. Cash earns nothing.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from wgfuse.fusion.fused import fuse
from wgfuse.workloads.backtest.market import Market
from wgfuse.workloads.policy import Network, Vector

POLICY = Network(inputs=8, hidden=16, outputs=6)
BOUNDS = [(-1.0, 1.0)] * POLICY.genes
FEE = 0.001  # Of the value traded.
PENALTY = 1.0  # In log growth, for a drawdown of 100%.
WIDEST_BAND = 0.5
DRAWDOWN_SCALE, RETURN_SCALE = 5.0, 50.0  # They bring those inputs to about unit size.


class Account:
    def __init__(self, assets: int) -> None:
        self.weights = np.zeros(assets)  # Each asset's share of the equity. The rest is cash.
        self.memory = np.zeros(2)
        self.growth = self.peak = 0.0  # Logarithms of the equity.
        self.drawdown = self.deepest = self.last_return = 0.0

    def trade(self, genes: Vector, signals: Vector, equal: Vector, momentum: Vector) -> float:
        """Takes a decision at a close, and gives the share of the equity that it trades."""
        own = DRAWDOWN_SCALE * self.drawdown, np.sum(self.weights), RETURN_SCALE * self.last_return
        outputs = np.tanh(POLICY.forward(genes, np.array([*signals, *own, *self.memory])))
        exposure, cap, band, tilt = (1 + outputs[:4]) / 2
        self.memory = outputs[4:]

        even, halted = 1 / len(equal), equal == 0
        free = 1 - np.sum(self.weights * halted)
        wanted = exposure * free * (equal + tilt * (momentum - equal))
        gap = np.where(halted, 0.0, np.minimum(wanted, even + (1 - even) * cap) - self.weights)
        # It trades only as far as the edge of the band.
        distance = np.sum(np.abs(gap))
        turnover = max(distance - WIDEST_BAND * band, 0.0)
        self.weights = self.weights + gap * (turnover / max(distance, 1e-9))
        return float(turnover)

    def hold(self, returns: Vector, cost: float) -> None:
        """Pays for the last trade, and waits for the next close."""
        # In NumPy's arithmetic, an account that loses everything scores NaN, and raises nothing.
        gain: Any = self.weights @ returns
        self.weights = self.weights * (1 + returns) * (1 / (1 + gain))
        self.last_return = gain - cost - gain * cost
        self.growth += np.log1p(self.last_return)
        self.peak = max(self.peak, self.growth)
        self.drawdown = 1 - np.exp(self.growth - self.peak)
        self.deepest = max(self.deepest, self.drawdown)

    @property
    def score(self) -> float:
        return float(self.growth - PENALTY * self.deepest)


@fuse(dtype="float32")
def backtest(genes: Vector, market: Market, fee: float = FEE) -> float:
    """The log growth of an account that starts in cash, less a penalty on its deepest drawdown."""
    return run(genes, market, fee)


def run(genes: Vector, market: Market, fee: float, equity: Vector | None = None) -> float:
    """The score. `equity` gets the account's worth at each close but the first."""
    account = Account(market.returns.shape[1])
    for close, (signals, equal, momentum, returns) in enumerate(zip(*market, strict=True)):
        account.hold(returns, fee * account.trade(genes, signals, equal, momentum))
        if equity is not None:
            equity[close] = np.exp(account.growth)
    return account.score


class Replay(NamedTuple):
    score: float
    weights: Vector  # After each close's trade.
    turnover: Vector
    equity: Vector  # It starts at 1, so it has one more row than the others.


def replay(genes: Vector, market: Market, fee: float = FEE) -> Replay:
    """`backtest` in plain Python, and so in float64, with a record of every close."""
    genes = np.asarray(genes, np.float64)
    account, weights, turnover, growth = Account(market.returns.shape[1]), [], [], [0.0]
    for signals, equal, momentum, returns in zip(*market, strict=True):
        turnover.append(account.trade(genes, signals, equal, momentum))
        weights.append(account.weights)
        account.hold(returns, fee * turnover[-1])
        growth.append(account.growth)
    return Replay(account.score, np.array(weights), np.array(turnover), np.exp(growth))
