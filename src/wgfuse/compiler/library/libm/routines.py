"""The IR's elementary operations in float64, which no GPU's driver provides.

They are written in the subset, on `np.float64` scalars, so they also run as plain Python. They
never raise, and their special values are NumPy's.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from wgfuse.compiler.library.libm import angles, exponentials

ROUTINES: dict[str, Callable[..., Any]] = {
    "exp": exponentials.exp,
    "log": exponentials.log,
    "log2": exponentials.log2,
    "log10": exponentials.log10,
    "pow": exponentials.power,
    "tanh": exponentials.tanh,
    "atan2": angles.atan2,
    "sincos": angles.sincos,
    "sincos_small": angles.sincos_small,
}
