"""`wgfuse backtest`."""

import time
from pathlib import Path
from typing import Annotated, Any, Unpack

import numpy as np
import typer
from rich import box
from rich.table import Table

from wgfuse.cli import options
from wgfuse.cli.terminal import (
    JsonOption,
    notes,
    plain_errors,
    print_facts,
    print_json,
    results,
)
from wgfuse.core import checks
from wgfuse.core.keywords import spelt_out
from wgfuse.workloads.backtest import Period, Prices, Report, from_files, study, synthetic
from wgfuse.workloads.backtest.evolving import GENERATIONS, SPLIT
from wgfuse.workloads.backtest.stops import in_words
from wgfuse.workloads.backtest.strategy import FEE

_FIGURES = {
    "return": ("Return", "{:+,.1%}"),
    "annual_return": ("Return a year", "{:+,.1%}"),
    "sharpe": ("Sharpe ratio", "{:.2f}"),
    "drawdown": ("Deepest drawdown", "{:.1%}"),
    "turnover": ("Turnover a year", "{:,.2f}"),
}
_CURVE_WIDTH = 56


def reading(text: str, *flags: str) -> Any:
    return typer.Option(*flags, help=text, show_default=False, rich_help_panel="Reading prices")


Split = Annotated[
    str, typer.Option(help="The share of a backtest's dates to evolve on, or the last such date.")
]
Fee = Annotated[float, typer.Option(help="What a trade costs, as a share of its value.")]
DayFirst = Annotated[
    bool | None, reading("How to read a date such as 01/02/2024.", "--dayfirst/--monthfirst")
]
Decimal = Annotated[str | None, reading("The decimal mark: . or ,")]
Sheet = Annotated[str | None, reading("The sheet of a workbook.")]
Encoding = Annotated[str | None, reading("The encoding of a CSV file, as in cp1251.")]


def prices_from(files: list[Path] | None, seed: int, **how: Any) -> Prices:
    return from_files(files, **how) if files else synthetic(checks.seed(seed))


@spelt_out()
def backtest(
    files: Annotated[
        list[Path] | None,
        typer.Argument(help="Prices: CSV, gzipped CSV or xlsx.", show_default="a synthetic market"),
    ] = None,
    split: Split = str(SPLIT),
    fee: Fee = FEE,
    out: options.Out = None,
    plot: Annotated[Path | None, typer.Option(help="Draw the equity curves in this file.")] = None,
    as_json: JsonOption = False,
    dayfirst: DayFirst = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    **flags: Unpack[options.RunFlags],
) -> None:
    """Evolve a trading strategy on earlier prices, and report how it does on later ones."""
    started = time.perf_counter()
    with plain_errors():
        options.check_outputs(out, plot, flags.get("checkpoint"), *files or ())
        given = options.keywords_from(flags)
        seed = given["seed"]
        prices = prices_from(
            files, seed, dayfirst=dayfirst, decimal=decimal, sheet=sheet, encoding=encoding
        )
        with options.searching("Evolving the strategy", GENERATIONS, given) as keywords:
            report = study(prices, split=split, fee=fee, **keywords)
        if as_json:
            print_json(report.to_json())
        else:
            _summarise(report, time.perf_counter() - started)
        if not files:
            notes.print(f"No file was given, so the market is synthetic, from seed {seed}.")
        if out:
            report.save(out)
        if plot:
            report.plot(plot)


def _summarise(report: Report, seconds: float) -> None:
    result, prices = report.result, report.prices
    count, shown = len(prices.assets), ", ".join(prices.assets[:6])
    assets = f"{count:,} asset{'s' * (count > 1)}"
    assets = (
        f"synthetic, {assets}" if prices.synthetic else f"{assets}: {shown}{', ...' * (count > 6)}"
    )
    missing = int(np.isnan(prices.closes).sum())
    print_facts(
        {
            "Prices": assets,
            **(
                {"Missing": f"{missing:,} prices. An asset with none is not traded."}
                if missing
                else {}
            ),
            **({"Prices stop": in_words(stops)} if (stops := report.stops) else {}),
            "Evolved on": _dates(report.train),
            "Unseen": _dates(report.test),
            "Fee": f"{report.fee:.3%} of the value traded",
            "Search": f"{result.method}, {result.nit:,} generations, seed {result.seed}",
            "Ended": result.message,
            "Best score": f"{result.fun:.5f} on the device, {report.train.score:.5f} in CPython",
            "Time": f"{seconds:.1f} s, compiling included",
            "Device": f"{result.device}, in {result.dtype}",
        }
    )
    columns = {
        "Unseen:\nstrategy": report.test.strategy,
        "Unseen:\nbuy and hold": report.test.buy_and_hold,
        "Evolved on:\nstrategy": report.train.strategy,
        "Evolved on:\nbuy and hold": report.train.buy_and_hold,
    }
    table = Table("", box=box.SIMPLE_HEAD)
    for title in columns:
        table.add_column(title, justify="right", style="bold" if "Unseen" in title else "dim")
    for key, (label, form) in _FIGURES.items():
        values = (each.figures[key] for each in columns.values())
        table.add_row(label, *("n/a" if value is None else form.format(value) for value in values))
    results.print(table)
    print_facts(_curves(report.test))


def _dates(period: Period) -> str:
    return f"{' to '.join(period.span)}, {len(period.dates) - 1:,} steps"


def _curves(period: Period) -> dict[str, str]:
    """The unseen equity as two lines of text, on one scale."""
    levels = "_.-=*#" if results.options.ascii_only else "▁▂▃▄▅▆▇█"
    equity = np.array([period.strategy.equity, period.buy_and_hold.equity])
    picks = np.linspace(0, len(period.dates) - 1, min(_CURVE_WIDTH, len(period.dates))).astype(int)
    heights = np.nan_to_num((equity - equity.min()) / (np.ptp(equity) or 1))[:, picks]
    lines = ["".join(levels[round(h * (len(levels) - 1))] for h in row) for row in heights.tolist()]
    return dict(zip(("Strategy, unseen", "Buy and hold, unseen"), lines, strict=True))
