"""Reads closing prices from the files that data sites, brokers and spreadsheets save.

`grid` turns a file into rows of cells, and `table` finds the header and the dated rows among them.
`layout` picks each asset's closes, with the help of `shapes` and `tickers`, and `reader` joins them
into one table. `dates`, `counts`, `numbers` and `words` interpret single cells.
"""

from wgfuse.workloads.prices.reader import read_prices

__all__ = ["read_prices"]
