"""A trading strategy with 246 parameters, evolved on earlier prices and judged on later ones.

`study` does the whole job. None of this is investment advice.
"""

from wgfuse.workloads.backtest.evolving import for_export, study
from wgfuse.workloads.backtest.market import Market, market_of
from wgfuse.workloads.backtest.report import Performance, Period, Report
from wgfuse.workloads.backtest.sources import Prices, from_files, from_table, synthetic
from wgfuse.workloads.backtest.strategy import BOUNDS, POLICY, backtest, replay

__all__ = [
    "BOUNDS",
    "POLICY",
    "Market",
    "Performance",
    "Period",
    "Prices",
    "Report",
    "backtest",
    "for_export",
    "from_files",
    "from_table",
    "market_of",
    "replay",
    "study",
    "synthetic",
]
