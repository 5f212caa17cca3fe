"""Sweeps a moving-average crossover with a stop loss, then tries the winner on unseen prices."""

from itertools import product

import numpy as np

import wgfuse

FEE = 0.001  # Of the amount traded, on buying and on selling.
WARM_UP = 100  # The longest window, so that every rule trades on the same days.


@wgfuse.fuse
def backtest(rule, prices):
    """The total return, the deepest drawdown and the number of trades."""
    fast, slow, stop_loss = int(rule[0]), int(rule[1]), rule[2]
    entry = None  # The price paid, while there is a position.
    was_rising = False
    equity = peak = 1.0
    drawdown, trades = 0.0, 0
    for day in range(WARM_UP, len(prices)):
        price = prices[day]
        # The signal uses earlier days only, and the trade is at today's price.
        rising = prices[day - fast : day].mean() > prices[day - slow : day].mean()
        if entry is not None:
            equity *= price / prices[day - 1]
            if not rising or price < entry * (1 - stop_loss):
                entry = None
                equity *= 1 - FEE
        elif rising and not was_rising:
            entry = price
            equity *= 1 - FEE
            trades += 1
        was_rising = rising
        peak = max(peak, equity)
        drawdown = max(drawdown, 1 - equity / peak)
    return equity - 1, drawdown, trades


def daily_prices(days=2000):
    """A market that rises and falls for months on end: far kinder to this rule than a real one."""
    drift = 0.002 * np.sign(np.sin(2 * np.pi * np.arange(days) / 300))
    return 100 * np.exp(np.cumsum(np.random.default_rng(0).normal(drift, 0.01)))


def main():
    seen, unseen = np.split(daily_prices(), 2)
    rules = np.array(list(product(range(2, 22, 2), range(25, WARM_UP + 1, 5), [0.02, 0.05, 0.1])))
    returns, _, _ = backtest.map(rules, seen)
    best = rules[returns.argmax()]
    fast, slow, stop_loss = best
    print(f"Best of {len(rules)} rules: {fast:.0f} days over {slow:.0f}, stop at {stop_loss:.0%}")

    for name, prices in [("Seen", seen), ("Unseen", unseen)]:
        gain, drawdown, trades = backtest(best, prices)
        holding = prices[-1] / prices[WARM_UP] - 1
        print(
            f"{name:6} {gain:+.0%} in {trades} trades, with a drawdown of {drawdown:.0%}"
            f" (buy and hold: {holding:+.0%})"
        )
    return gain, holding


if __name__ == "__main__":
    main()
