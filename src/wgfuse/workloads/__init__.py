"""Ready-made problems, written in plain Python on the public API. They double as examples.

Each asks for float32, which its tests show to be enough. A call's `dtype="float64"` overrules that.
"""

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
