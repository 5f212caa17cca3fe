"""Finds where an asset's prices stop, as at a delisting, whose loss a backtest cannot see."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from wgfuse.workloads.backtest.sources import Prices

# A gap must be longer than any holiday. In a short file, a tenth of the whole span is enough.
AT_THE_END, IN_BETWEEN, SHARE = np.timedelta64(7, "D"), np.timedelta64(31, "D"), 0.1
SHOWN = 6


class Stop(NamedTuple):
    """A place where an asset's prices end early, or have a long gap.

    Attributes:
        asset: The asset's name.
        last: The date of its last price before the gap.
        resumes: The date of its next price, or `None` if there is none.
    """

    asset: str
    last: str
    resumes: str | None

    def __str__(self) -> str:
        return f"{self.asset} after {self.last}" + f" until {self.resumes}" * bool(self.resumes)


def stops_in(prices: Prices) -> list[Stop]:
    """Returns the early ends, followed by the gaps.

    An asset that is simply quoted less often than the others, such as monthly, has not stopped.
    """
    dates, stops = prices.dates, []
    shown: Any = dates.astype("M8[D]" if np.all(dates == dates.astype("M8[D]")) else "M8[s]")
    brief = (dates[-1] - dates[0]) * SHARE
    for asset, closes in zip(prices.assets, prices.closes.T, strict=True):
        if not len(rows := np.flatnonzero(np.isfinite(closes))):
            continue
        steps, last = np.diff(rows), rows[-1]
        usual = np.quantile(steps, 0.9, method="lower") if len(steps) else 1
        gaps = (steps > 3 * usual) & (np.diff(dates[rows]) > min(IN_BETWEEN, brief))
        for at in np.flatnonzero(gaps):
            stops.append(Stop(asset, str(shown[rows[at]]), str(shown[rows[at + 1]])))
        if len(dates) - 1 - last >= usual and dates[-1] - dates[last] > min(AT_THE_END, brief):
            stops.append(Stop(asset, str(shown[last]), None))
    return sorted(stops, key=lambda stop: stop.resumes is not None)


def in_words(stops: list[Stop]) -> str:
    """Describes the first few stops, and what they mean for the results."""
    more = f", and {len(stops) - SHOWN:,} more" * (len(stops) > SHOWN)
    return (
        f"{', '.join(map(str, stops[:SHOWN]))}{more}. What is held then keeps its last value and "
        "cannot be sold, so the loss from a delisting is not counted."
    )
