"""How a strategy did, beside equal-weight buy-and-hold. All of it is in float64."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgfuse.core import figures
from wgfuse.core.files import FilePath
from wgfuse.evolve.result import Result, save_json
from wgfuse.workloads.backtest.market import Market
from wgfuse.workloads.backtest.sources import Prices
from wgfuse.workloads.backtest.stops import Stop, stops_in
from wgfuse.workloads.backtest.strategy import replay
from wgfuse.workloads.policy import Vector

_YEAR = np.timedelta64(31_556_952, "s")
_WEEK = np.timedelta64(7, "D")


def bought(market: Market, dates: NDArray[np.datetime64]) -> NDArray[np.bool_]:
    """The assets that buy-and-hold takes. The first day may be a holiday for some of them."""
    first_week = dates[:-1] < dates[0] + _WEEK
    return np.asarray(np.any(market.equal[first_week] > 0, axis=0))


def held(market: Market, assets: NDArray[np.bool_]) -> Vector:
    """Each asset's equal share waits in cash for its first price."""
    owned = np.logical_or.accumulate(market.equal > 0)
    equity: Vector = np.cumprod(1 + market.returns * owned, axis=0)[:, assets].mean(axis=1)
    return equity


@dataclass(frozen=True, eq=False)
class Performance:
    equity: Vector  # At each close, from 1.
    traded: float  # In multiples of the equity.
    years: float

    @property
    def figures(self) -> dict[str, float | None]:
        """Shares, not percentages. The Sharpe ratio is a year's, against cash at no interest."""
        returns = self.equity[1:] / self.equity[:-1] - 1
        with np.errstate(all="ignore"):
            found = {
                "return": self.equity[-1] - 1,
                "annual_return": self.equity[-1] ** (1 / self.years) - 1,
                "sharpe": returns.mean() / returns.std(ddof=1) * (len(returns) / self.years) ** 0.5,
                "drawdown": np.max(1 - self.equity / np.maximum.accumulate(self.equity)),
                "turnover": self.traded / self.years,
            }
        return {name: float(x) if math.isfinite(x) else None for name, x in found.items()}


@dataclass(frozen=True, eq=False)
class Period:
    """Both accounts start it in cash, and pay the same fee."""

    dates: NDArray[np.datetime64]
    score: float  # The strategy's.
    strategy: Performance
    buy_and_hold: Performance

    @classmethod
    def of(cls, genes: Vector, market: Market, dates: NDArray[np.datetime64], fee: float) -> Period:
        years = float((dates[-1] - dates[0]) / _YEAR)
        run = replay(genes, market, fee)
        kept = (1 - fee) * held(market, bought(market, dates))
        strategy = Performance(run.equity, float(run.turnover.sum()), years)
        return cls(dates, run.score, strategy, Performance(np.append(1.0, kept), 1.0, years))

    @property
    def span(self) -> list[str]:
        """The first and last dates, with times only if they have any."""
        whole_days = np.all(self.dates == self.dates.astype("M8[D]"))
        return list(map(str, self.dates[[0, -1]].astype("M8[D]" if whole_days else "M8[s]")))

    def to_json(self) -> dict[str, Any]:
        return {
            **dict(zip(("start", "end"), self.span, strict=True)),
            "steps": len(self.dates) - 1,
            "score": self.score if math.isfinite(self.score) else None,
            "strategy": self.strategy.figures,
            "buy_and_hold": self.buy_and_hold.figures,
        }


@dataclass(frozen=True, eq=False)
class Report:
    result: Result  # Of the search. `train.score` is its `fun` in float64.
    prices: Prices
    fee: float
    train: Period
    test: Period  # The search never saw it.

    @property
    def stops(self) -> list[Stop]:
        """The assets whose prices end early, and then those with a long gap."""
        return stops_in(self.prices)

    def to_json(self) -> dict[str, Any]:
        """A `Result`'s JSON, which `Result.load` reads, with more keys."""
        return {
            **self.result.to_json(),
            "synthetic": self.prices.synthetic,
            "assets": list(self.prices.assets),
            "stops": [stop._asdict() for stop in self.stops],
            "fee": self.fee,
            "train": self.train.to_json(),
            "test": self.test.to_json(),
        }

    def save(self, path: FilePath) -> None:
        save_json(path, self.to_json())

    def plot(self, path: FilePath | None = None, *, ax: Any = None) -> Any:
        """Draws the equity curves of the unseen part. It takes what `Result.plot` takes."""
        with figures.drawing(path, ax) as axes:
            test = self.test
            axes.plot(test.dates, test.strategy.equity, label="Evolved strategy")
            axes.plot(
                test.dates, test.buy_and_hold.equity, "0.5", label="Equal-weight buy and hold"
            )
            kind = "synthetic prices" if self.prices.synthetic else "prices"
            axes.set_title(f"On unseen {kind}, after fees", loc="left")
            axes.set_ylabel("Equity, from 1")
            axes.legend(frameon=False)
            axes.tick_params("x", labelrotation=20)
        return axes
