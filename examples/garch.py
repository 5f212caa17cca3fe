"""Fits GARCH(1, 1) by maximum likelihood to six years of daily returns in a pandas Series.

It needs pandas: `pip install pandas`.
"""

import numpy as np
import pandas as pd

import wgfuse

# Long-run variance, persistence, and the share of it that is due to yesterday's return.
# Unlike omega, alpha and beta, these have a box in which every model is stationary.
TRUTH = (1.2, 0.95, 0.12)
BOUNDS = [(0.3, 3), (0.5, 0.995), (0.01, 0.5)]


def coefficients(params):
    """The textbook's omega, alpha and beta."""
    long_run, persistence, share = params
    return long_run * (1 - persistence), persistence * share, persistence * (1 - share)


def conditional_variance(params, returns):
    omega, alpha, beta = coefficients(params)
    variance = np.empty(len(returns))
    variance[0] = returns.var()
    for t in range(1, len(returns)):
        variance[t] = omega + alpha * returns.iloc[t - 1] ** 2 + beta * variance[t - 1]
    return variance


@wgfuse.fuse
def negative_log_likelihood(params, returns):
    variance = conditional_variance(params, returns)
    return 0.5 * np.sum(np.log(2 * np.pi * variance) + returns**2 / variance)


def daily_returns(days=1500):
    """Returns in percent, drawn from the true model."""
    omega, alpha, beta = coefficients(TRUTH)
    variance, returns = TRUTH[0], []
    for shock in np.random.default_rng(0).standard_normal(days):
        returns.append(np.sqrt(variance) * shock)
        variance = omega + alpha * returns[-1] ** 2 + beta * variance
    return pd.Series(returns, index=pd.bdate_range("2019-01-01", periods=days))


def main():
    returns = daily_returns()
    best = wgfuse.minimize(
        negative_log_likelihood,
        bounds=BOUNDS,
        args=(returns,),
        population=128,
        generations=40,
        seed=0,
    )

    for name, params in [("True", TRUTH), ("Fitted", best.x)]:
        omega, alpha, beta = coefficients(params)
        score = -negative_log_likelihood(params, returns)
        print(f"{name:6} omega {omega:.3f}, alpha {alpha:.3f}, beta {beta:.3f}: log L {score:.1f}")
    yearly = pd.Series(np.sqrt(252 * conditional_variance(best.x, returns)), index=returns.index)
    print(f"Yearly volatility peaked at {yearly.max():.0f}% on {yearly.idxmax():%Y-%m-%d}")
    return best.x


if __name__ == "__main__":
    main()
