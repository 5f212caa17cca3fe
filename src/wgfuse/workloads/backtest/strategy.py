"""The strategy: at each close, a small recurrent network decides how much of each asset to hold.

It is long only and never borrows. Cash earns no interest.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from wgfuse.fusion.fused import fuse
from wgfuse.workloads.backtest.market import Market
from wgfuse.workloads.policy import Network, Vector

POLICY = Network(inputs=8, hidden=16, outputs=6)
"""The shape of the strategy's network."""
BOUNDS = [(-1.0, 1.0)] * POLICY.genes
"""The range of each weight, to pass to `wgfuse.maximize`."""
FEE = 0.001  # The fee is this fraction of the value traded.
PENALTY = 1.0  # A drawdown of 100% costs this much log growth.
WIDEST_BAND = 0.5
DRAWDOWN_SCALE, RETURN_SCALE = 5.0, 50.0  # These bring two of the inputs to about unit size.


class Account:
    """A portfolio that starts in cash, with the state that the strategy keeps between closes."""

    def __init__(self, assets: int) -> None:
        self.weights = np.zeros(assets)  # Each asset's share of the equity. The rest is cash.
        self.memory = np.zeros(2)
        self.growth = self.peak = 0.0  # Both are logarithms of the equity.
        self.drawdown = self.deepest = self.last_return = 0.0

    def trade(self, genes: Vector, signals: Vector, equal: Vector, momentum: Vector) -> float:
        """Rebalances at a close, and returns the fraction of the equity that was traded."""
        own = DRAWDOWN_SCALE * self.drawdown, np.sum(self.weights), RETURN_SCALE * self.last_return
        outputs = np.tanh(POLICY.forward(genes, np.array([*signals, *own, *self.memory])))
        exposure, cap, band, tilt = (1 + outputs[:4]) / 2
        self.memory = outputs[4:]

        even, halted = 1 / len(equal), equal == 0
        free = 1 - np.sum(self.weights * halted)
        wanted = exposure * free * (equal + tilt * (momentum - equal))
        gap = np.where(halted, 0.0, np.minimum(wanted, even + (1 - even) * cap) - self.weights)
        # To save fees, it trades only as far as the edge of a no-trade band around the target.
        distance = np.sum(np.abs(gap))
        turnover = max(distance - WIDEST_BAND * band, 0.0)
        self.weights = self.weights + gap * (turnover / max(distance, 1e-9))
        return float(turnover)

    def hold(self, returns: Vector, cost: float) -> None:
        """Pays `cost`, a fraction of the equity, and applies the returns up to the next close."""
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
        """The log growth of the equity, minus a penalty for the deepest drawdown."""
        return float(self.growth - PENALTY * self.deepest)


@fuse(dtype="float32")
def backtest(genes: Vector, market: Market, fee: float = FEE) -> float:
    """Returns a strategy's score: the log growth of its equity, minus its deepest drawdown.

    Args:
        genes: The 246 weights of `POLICY`.
        market: The signals and returns, from `market_of`.
        fee: The cost of a trade, as a fraction of its value.
    """
    return run(genes, market, fee)


def run(genes: Vector, market: Market, fee: float, equity: Vector | None = None) -> float:
    """Returns the score. If given, `equity` receives the value at each close but the first."""
    account = Account(market.returns.shape[1])
    for close, (signals, equal, momentum, returns) in enumerate(zip(*market, strict=True)):
        account.hold(returns, fee * account.trade(genes, signals, equal, momentum))
        if equity is not None:
            equity[close] = np.exp(account.growth)
    return account.score


class Replay(NamedTuple):
    """A record of one strategy at every close.

    Attributes:
        score: What `backtest` returns.
        weights: Each asset's share of the equity after each close's trade.
        turnover: The fraction of the equity traded at each close.
        equity: The account's value. It starts at 1, so it has one more row than the others.
    """

    score: float
    weights: Vector
    turnover: Vector
    equity: Vector


def replay(genes: Vector, market: Market, fee: float = FEE) -> Replay:
    """Runs `backtest` in plain Python, in float64, and records every close.

    Args:
        genes: The 246 weights of `POLICY`.
        market: The signals and returns, from `market_of`.
        fee: The cost of a trade, as a fraction of its value.

    Returns:
        A named tuple of the `score`, the portfolio's `weights` and the `turnover` at each close,
            and the `equity`, which starts at 1.
    """
    genes = np.asarray(genes, np.float64)
    account, weights, turnover, growth = Account(market.returns.shape[1]), [], [], [0.0]
    for signals, equal, momentum, returns in zip(*market, strict=True):
        turnover.append(account.trade(genes, signals, equal, momentum))
        weights.append(account.weights)
        account.hold(returns, fee * turnover[-1])
        growth.append(account.growth)
    return Replay(account.score, np.array(weights), np.array(turnover), np.exp(growth))
