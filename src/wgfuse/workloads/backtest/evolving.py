"""Splits the prices, evolves a strategy on the earlier part, and reports on both parts."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wgfuse.core import checks
from wgfuse.core.errors import warn
from wgfuse.evolve.optimise import maximize
from wgfuse.evolve.problem import limits_of
from wgfuse.evolve.trace import Trace
from wgfuse.workloads.backtest.market import Market, market_of
from wgfuse.workloads.backtest.report import Period, Report, bought, held
from wgfuse.workloads.backtest.sources import Prices, from_table
from wgfuse.workloads.backtest.stops import in_words, stops_in
from wgfuse.workloads.backtest.strategy import BOUNDS, FEE, backtest, run
from wgfuse.workloads.policy import Vector

SPLIT = 0.7
METHOD, POPULATION, GENERATIONS = "snes", 256, 40
LEAST_STEPS = 2  # Each part needs two steps to have a Sharpe ratio.
MAX_FEE = 0.1
# A larger factor between two closes suggests a stock split, which is usually two for one or more.
JUMP = 1.9


class Part(NamedTuple):
    """The market on one side of the split, with the dates of its closes."""

    market: Market
    dates: NDArray[np.datetime64]


def study(prices: Any, *, split: float | str = SPLIT, fee: float = FEE, **options: Any) -> Report:
    """Evolves the strategy on the earlier prices, and replays it on the later ones.

    Args:
        prices: A `Prices`, or a pandas table or series of closing prices with a date index, such as
            `read_prices` returns.
        split: The fraction of the dates to evolve on, or the last date to evolve on, such as
            `"2015"` or `"2015-12-31"`.
        fee: The cost of a trade as a fraction of its value, from 0 to 0.1.
        **options: Keywords of `wgfuse.maximize`, such as `seed` and `device`. The default search is
            `"snes"`, with 256 candidates for 40 generations.

    Returns:
        The result of the search, and the strategy's performance in each period.

    Raises:
        ValueError: The fee is out of range, or the split leaves fewer than two steps on one side.
    """
    prices = prices if isinstance(prices, Prices) else from_table(prices)
    earlier, later = _parts(prices, split, fee)
    generations = limits_of(options, GENERATIONS).generations
    options = {"method": METHOD, "population": POPULATION, **options, "generations": generations}
    result = maximize(backtest, BOUNDS, args=(earlier.market, float(fee)), **options)
    train, test = (Period.of(result.x, *part, fee) for part in (earlier, later))
    return Report(result, prices, fee, train, test)


def for_export(prices: Any, *, split: float | str = SPLIT, fee: float = FEE) -> dict[str, Any]:
    """Returns the keywords with which `wgfuse.export` writes the search of `study` as a page.

    The arguments are those of `study`. The page plots the equity over the later, unseen prices.
    """
    prices = prices if isinstance(prices, Prices) else from_table(prices)
    earlier, (unseen, dates) = _parts(prices, split, fee)
    holding = held(unseen, bought(unseen, dates))

    def trace(genes: Vector, _: Market, fee: float) -> dict[str, Any]:
        equity, rival = np.ones(len(holding) + 1), np.ones(len(holding) + 1)
        score = run(genes, unseen, fee, equity[1:])
        rival[1:] = (1 - fee) * holding
        return {"Evolved strategy": equity, "Buy and hold": rival, "Unseen score": score}

    first, last = dates[[0, -1]].astype("M8[D]")
    kind = "synthetic prices" if prices.synthetic else "prices"
    return {
        "f": backtest,
        "bounds": BOUNDS,
        "args": (earlier.market, float(fee)),
        "maximize": True,
        "method": METHOD,
        "population": POPULATION,
        "trace": Trace(trace, f"Equity after fees on unseen {kind}, from {first} to {last}"),
        "title": "Evolve a trading strategy",
    }


def _parts(prices: Prices, split: float | str, fee: float) -> tuple[Part, Part]:
    if not 0 <= checks.number("The fee", fee) <= MAX_FEE:
        raise ValueError(f"The fee is a share, from 0 to {MAX_FEE}: 0.001 is 0.1%. It is {fee}.")
    cut = _cut(prices, split)
    market = market_of(prices.closes)
    earlier = Part(market.part(None, cut), prices.dates[: cut + 1])
    later = Part(market.part(cut, None), prices.dates[cut:])
    _warn_of_jumps(prices, market.returns)
    if stops := stops_in(prices):
        warn(f"Prices stop: {in_words(stops)}")
    _warn_of_absent(prices, bought(*earlier), "earlier")
    _warn_of_absent(prices, bought(*later), "unseen")
    return earlier, later


def _warn_of_jumps(prices: Prices, returns: Vector) -> None:
    sizes = np.abs(np.log1p(returns))
    if count := int(np.sum(sizes > np.log(JUMP))):
        step, asset = np.unravel_index(sizes.argmax(), sizes.shape)
        others = f" It is the largest of {count:,} such moves." * (count > 1)
        warn(
            f"{prices.assets[asset]} moves by {returns[step, asset]:+,.0%} in one step, on "
            f"{prices.dates[step + 1].astype('M8[D]')}.{others} If that is a split or a slip in "
            "typing, correct the prices: the backtest takes it as a real gain or loss."
        )


def _warn_of_absent(prices: Prices, owned: NDArray[np.bool_], part: str) -> None:
    if absent := [name for name, has in zip(prices.assets, owned, strict=True) if not has]:
        more = f" and {len(absent) - 6:,} more" * (len(absent) > 6)
        warn(
            f"In the {part} part, buy-and-hold leaves out {', '.join(absent[:6])}{more}, for lack "
            "of a price in the first week."
        )


def _cut(prices: Prices, split: float | str) -> int:
    """Returns the index of the close that ends the earlier part and starts the later one."""
    steps = len(prices.dates) - 1
    if steps < 2 * LEAST_STEPS:
        raise ValueError(f"A backtest needs {2 * LEAST_STEPS + 1} dates or more, not {steps + 1}.")
    with suppress(TypeError, ValueError):
        if 0 < float(split) < 1:
            return int(np.clip(round(float(split) * steps), LEAST_STEPS, steps - LEAST_STEPS))
    try:
        # Dates are compared in the unit of `split`, so that "2015" includes the whole year.
        end = np.datetime64(str(split))
        cut = int(np.sum(prices.dates.astype(end.dtype) <= end)) - 1
    except ValueError:
        raise ValueError(
            f"The split must be a share between 0 and 1, or a date such as 2015-12-31, not {split}."
        ) from None
    if not LEAST_STEPS <= cut <= steps - LEAST_STEPS:
        first, last = prices.dates[[0, -1]].astype("M8[D]")
        raise ValueError(
            f"A split at {split} leaves too little on one side: the prices run from {first} to "
            f"{last}. Give a date in between, or a share between 0 and 1."
        )
    return cut
