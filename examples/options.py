"""Prices calls in Heston's model, whose smile flattens to Black-Scholes as variance steadies."""

import cmath
import math
from typing import NamedTuple

import numpy as np

import wgfuse


class Market(NamedTuple):
    spot: float = 100.0
    rate: float = 0.03
    years: float = 1.0
    variance: float = 0.04  # Both today's and the long-run level: a volatility of 20%.
    reversion: float = 2.0
    correlation: float = -0.6  # Between the price and its variance.


def characteristic(u, vol_of_vol, market):
    """E[exp(iuX)] for X = log(price / forward), in a form that avoids the log's branch cut."""
    b = market.reversion - 1j * u * market.correlation * vol_of_vol
    d = cmath.sqrt(b * b + vol_of_vol**2 * u * (u + 1j))
    root = -u * (u + 1j) / (b + d)  # (b - d) / vol_of_vol**2, without the cancellation.
    g = root * vol_of_vol**2 / (b + d)
    decay = cmath.exp(-d * market.years)
    long_run = root * market.years - 2 / vol_of_vol**2 * cmath.log((1 - g * decay) / (1 - g))
    today = root * (1 - decay) / (1 - g * decay)
    return cmath.exp(market.variance * (market.reversion * long_run + today))


def heston(strike, vol_of_vol, market):
    """Lewis's formula, a single Fourier integral, by the midpoint rule."""
    discounted = strike * math.exp(-market.rate * market.years)
    moneyness = math.log(market.spot / discounted)
    du, integral = 0.2, 0.0
    for k in range(400):
        u = (k + 0.5) * du
        wave = cmath.exp(1j * u * moneyness) * characteristic(u - 0.5j, vol_of_vol, market)
        integral += wave.real / (u * u + 0.25) * du
    return market.spot - math.sqrt(market.spot * discounted) * integral / math.pi


def normal_cdf(x):
    return 0.5 * (1 + math.erf(x / math.sqrt(2)))


def black_scholes(strike, volatility, market):
    discounted = strike * math.exp(-market.rate * market.years)
    spread = volatility * math.sqrt(market.years)
    d1 = math.log(market.spot / discounted) / spread + spread / 2
    return market.spot * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)


@wgfuse.fuse
def quote(row, market):
    """Heston's price, and the volatility at which Black-Scholes agrees, found by bisection."""
    strike, vol_of_vol = row
    price = heston(strike, vol_of_vol, market)
    low, high = 0.01, 1.0
    while high - low > 1e-5:
        middle = (low + high) / 2
        if black_scholes(strike, middle, market) < price:
            low = middle
        else:
            high = middle
    return price, (low + high) / 2


def main():
    market = Market()
    strikes, vols_of_vol = [80, 90, 100, 110, 120], [0.8, 0.4, 0.2, 0.1, 0.05]
    rows = np.array([(strike, vol) for vol in vols_of_vol for strike in strikes])
    _, implied = quote.map(rows, market)
    smiles = implied.reshape(len(vols_of_vol), len(strikes))

    print("Implied volatility at strike" + "".join(f"{strike:7}" for strike in strikes))
    for vol_of_vol, smile in zip(vols_of_vol, smiles, strict=True):
        print(f"  Heston, vol of vol {vol_of_vol:<7}" + "".join(f"{v:7.1%}" for v in smile))
    print(f"  {'Black-Scholes':26}" + f"{math.sqrt(market.variance):7.1%}" * len(strikes))
    return smiles


if __name__ == "__main__":
    main()
