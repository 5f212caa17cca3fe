"""The prices that a backtest runs on: from files, from a pandas table, or synthetic."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgfuse.core.files import FilePath
from wgfuse.workloads.policy import Vector
from wgfuse.workloads.prices import read_prices
from wgfuse.workloads.prices.cells import optional

ASSETS, STEPS = 16, 1500  # The synthetic market has this size by default.


@dataclass(frozen=True, eq=False)
class Prices:
    """Closing prices of several assets on shared dates.

    Attributes:
        dates: The dates, in increasing order.
        closes: A row for each date and a column for each asset, with NaN for a missing price.
        assets: The name of each column.
        synthetic: Whether the prices were simulated.
    """

    dates: NDArray[np.datetime64]
    closes: Vector
    assets: tuple[str, ...]
    synthetic: bool = False


def from_table(table: Any) -> Prices:
    """Converts a pandas table or series of closing prices, such as `read_prices` returns.

    Rows and columns with no price at all are dropped, and the rows are sorted by date.

    Raises:
        TypeError: The table has no date index.
        ValueError: A date repeats, a price is not positive and finite, or the columns are the high,
            low and close of one asset.
    """
    table = table.to_frame() if hasattr(table, "to_frame") else table
    if getattr(table, "ndim", 0) != 2 or getattr(table, "index", np.zeros(0)).dtype.kind != "M":
        raise TypeError("Prices must be a pandas DataFrame with a date index.")
    labels = table.columns.to_frame().to_numpy().ravel()
    if {"high", "low", "close"} <= {str(label).lower() for label in labels}:
        raise ValueError(
            "The table holds bars, and each of its columns would count as an asset. Pass only the "
            'closes, as in table["Close"].'
        )
    table = table.dropna(how="all").dropna(how="all", axis=1).sort_index()
    dates, closes = table.index.tz_localize(None).to_numpy(), table.to_numpy(np.float64)
    for row in np.flatnonzero(~(dates[1:] > dates[:-1])):
        raise ValueError(f"The date {table.index[row + 1]} repeats, or is missing. Drop that row.")
    for row, column in np.argwhere((closes <= 0) | np.isinf(closes)):
        raise ValueError(
            f"The price of {table.columns[column]} on {table.index[row]} is {closes[row, column]}, "
            "and it must be positive and finite."
        )
    return Prices(dates, closes, tuple(map(str, table.columns)))


def from_files(paths: Sequence[FilePath], **options: Any) -> Prices:
    """Reads several price files and joins them by date.

    Two series with the same name become one asset if they overlap and agree where they do.
    Otherwise the later one gets the file's name added to its own.

    Args:
        paths: The files to read.
        **options: Keywords of `read_prices`.

    Raises:
        ValueError: A file cannot be read, or shares no date with the others.
    """
    tables = [read_prices(path, **options) for path in paths]
    dates, counts = np.unique(np.concatenate([table.index for table in tables]), return_counts=True)
    for path, table in zip(paths, tables, strict=True):
        if len(tables) > 1 and counts[np.searchsorted(dates, table.index)].max() == 1:
            raise ValueError(
                f"{path} shares no date with the other files. Its prices run from "
                f"{table.index[0]} to {table.index[-1]}."
            )
    assets: dict[str, Any] = {}
    for number, (path, table) in enumerate(zip(paths, tables, strict=True), 1):
        for name, closes in table.items():
            names = name, f"{name} ({Path(path).name})", f"{name} (file {number})"
            own = next(n for n in names if n not in assets or _continues(assets[n], closes))
            assets[own] = assets[own].combine_first(closes) if own in assets else closes
    return from_table(optional("pandas").DataFrame(assets))


def _continues(one: Any, other: Any) -> bool:
    """Whether two series are parts of the same one: they overlap, and agree where they do."""
    gaps = (one - other).dropna()
    return len(gaps) > 0 and not gaps.any()


def synthetic(seed: int = 0, steps: int = STEPS, assets: int = ASSETS) -> Prices:
    """Simulates daily prices that switch between calm rises and volatile falls.

    Each asset follows the market, with a slowly changing trend of its own.

    Args:
        seed: The seed of NumPy's generator.
        steps: The number of trading days after the first.
        assets: The number of assets.
    """
    random = np.random.default_rng(seed)
    stormy, trend, returns = False, np.zeros(assets), np.zeros((steps + 1, assets))
    beta = random.uniform(0.7, 1.3, assets)
    for day in range(1, steps + 1):
        stormy ^= random.random() < (1 / 40 if stormy else 1 / 120)
        whole = random.normal(-0.0015, 0.02) if stormy else random.normal(0.0008, 0.007)
        trend = 0.99 * trend + random.normal(0, 1e-4, assets)
        returns[day] = beta * whole + trend + random.normal(0, 0.01, assets)
    return Prices(
        np.busday_offset(np.datetime64("2001-01-01"), np.arange(steps + 1)),
        100 * np.exp(np.cumsum(returns, axis=0)),
        tuple(f"asset {number}" for number in range(1, assets + 1)),
        synthetic=True,
    )
