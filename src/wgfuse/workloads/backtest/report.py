"""A strategy's performance, compared with equal-weight buy-and-hold, computed in float64."""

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
    """Returns a mask of the assets that buy-and-hold buys: those with a price in the first week.

    A week is allowed because the first day may be a holiday for some of them.
    """
    first_week = dates[:-1] < dates[0] + _WEEK
    return np.asarray(np.any(market.equal[first_week] > 0, axis=0))


def held(market: Market, assets: NDArray[np.bool_]) -> Vector:
    """Returns the equity of buy-and-hold at each close but the first, before its fee.

    Each asset's equal share stays in cash until that asset has its first price.
    """
    owned = np.logical_or.accumulate(market.equal > 0)
    equity: Vector = np.cumprod(1 + market.returns * owned, axis=0)[:, assets].mean(axis=1)
    return equity


@dataclass(frozen=True, eq=False)
class Performance:
    """How one account did over one period.

    Attributes:
        equity: The account's value at each close, starting at 1.
        traded: The total value traded, in multiples of the equity.
        years: The length of the period in years.
    """

    equity: Vector
    traded: float
    years: float

    @property
    def figures(self) -> dict[str, float | None]:
        """The `return`, `annual_return`, `sharpe`, `drawdown` and `turnover`, by those keys.

        Returns and the deepest drawdown are fractions, not percentages. The Sharpe ratio is
        annualised, with a risk-free rate of zero, and turnover is per year. A figure that is not
        finite is `None`.
        """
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
    """The results on one side of the split. Both accounts start in cash and pay the same fee.

    Attributes:
        dates: The date of each close.
        score: The strategy's score: its log growth minus its deepest drawdown.
        strategy: The performance of the evolved strategy.
        buy_and_hold: The performance of equal-weight buy-and-hold.
    """

    dates: NDArray[np.datetime64]
    score: float
    strategy: Performance
    buy_and_hold: Performance

    @classmethod
    def of(cls, genes: Vector, market: Market, dates: NDArray[np.datetime64], fee: float) -> Period:
        """Replays the strategy `genes` and buy-and-hold over `market`, in plain Python."""
        years = float((dates[-1] - dates[0]) / _YEAR)
        run = replay(genes, market, fee)
        kept = (1 - fee) * held(market, bought(market, dates))
        strategy = Performance(run.equity, float(run.turnover.sum()), years)
        return cls(dates, run.score, strategy, Performance(np.append(1.0, kept), 1.0, years))

    @property
    def span(self) -> list[str]:
        """The first and last dates as text, with times of day only for intraday prices."""
        whole_days = np.all(self.dates == self.dates.astype("M8[D]"))
        return list(map(str, self.dates[[0, -1]].astype("M8[D]" if whole_days else "M8[s]")))

    def to_json(self) -> dict[str, Any]:
        """Returns a dict of `start`, `end`, `steps`, `score` and both accounts' figures."""
        return {
            **dict(zip(("start", "end"), self.span, strict=True)),
            "steps": len(self.dates) - 1,
            "score": self.score if math.isfinite(self.score) else None,
            "strategy": self.strategy.figures,
            "buy_and_hold": self.buy_and_hold.figures,
        }


@dataclass(frozen=True, eq=False)
class Report:
    """What `study` found.

    Attributes:
        result: The result of the search. `result.x` holds the strategy's weights.
        prices: The prices of both periods.
        fee: The cost of a trade, as a fraction of its value.
        train: The earlier period, on which the strategy was evolved. Its `score` is `result.fun`
            computed again in float64.
        test: The later period, which the search never saw.
    """

    result: Result
    prices: Prices
    fee: float
    train: Period
    test: Period

    @property
    def stops(self) -> list[Stop]:
        """The assets whose prices end early, followed by those whose prices have a long gap."""
        return stops_in(self.prices)

    def to_json(self) -> dict[str, Any]:
        """Returns the JSON of `result`, with further keys for the prices and the two periods."""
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
        """Writes `to_json()` to a file, which `wgfuse.Result.load` can read."""
        save_json(path, self.to_json())

    def plot(self, path: FilePath | None = None, *, ax: Any = None) -> Any:
        """Draws both equity curves of the unseen period with Matplotlib, and returns the axes.

        Args:
            path: Saves the figure there, in the format that the suffix names.
            ax: The axes to draw on. With neither argument, a figure is made for `pyplot.show()`.
        """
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
