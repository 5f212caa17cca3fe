"""Ready-made problems, written in ordinary Python and NumPy, which also serve as examples.

Each one runs in float32, because its tests show that to be accurate enough. Pass `dtype="float64"`
to a call to override this.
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
