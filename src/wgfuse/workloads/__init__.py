"""Ready-made problems, written in plain Python on the public API. They double as examples."""

from wgfuse.workloads import (
    acrobot,
    backtest,
    cartpole,
    functions,
    mountaincar,
    nbody,
    pendulum,
    pi,
    tracks,
)
from wgfuse.workloads.prices import read_prices

__all__ = [
    "acrobot",
    "backtest",
    "cartpole",
    "functions",
    "mountaincar",
    "nbody",
    "pendulum",
    "pi",
    "read_prices",
    "tracks",
]
