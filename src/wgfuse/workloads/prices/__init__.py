"""Closing prices from the files that data sites, brokers and spreadsheets save.

`grid` turns a file into rows of cells, `table` finds the dated rows and the header among them,
`layout` picks each asset's closes with the help of `shapes` and `tickers`, and `reader` joins those
into one table. `dates`, `counts`, `numbers` and `words` know what a single cell can mean.
"""

from wgfuse.workloads.prices.reader import read_prices

__all__ = ["read_prices"]
