"""The floats that a search runs in, and the limits that follow from their range and digits."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wgfuse.core.precision import Precision, float_dtype

Reals = NDArray[np.floating[Any]]  # Float32 or float64, whichever the search runs in.


class FloatLimits(NamedTuple):
    resolution: float  # The largest relative error of one rounding.
    smallest_step: float  # This leaves room to multiply by a small draw without underflow.
    largest_cost: float  # This stands in for an infinite cost where a share of one is needed.
    largest_bound: float  # A box's width must be finite too.
    largest_integer: int  # Up to here, every integer and every half is exact.
    # With tiny steps, an attempt must gain this share of its cost in this part of its age.
    crawling_gain: float
    crawling_share: float


_LIMITS = {
    "float32": FloatLimits(
        2.0**-24, 1e-30, 1e38, float(np.finfo(np.float32).max) / 4, 2**22, 2.0**-10, 0.2
    ),
    # An attempt gets longer here, as its tiny steps may be on their way to twice as many digits.
    "float64": FloatLimits(
        2.0**-53, 1e-300, 1e308, float(np.finfo(np.float64).max) / 4, 2**51, 2.0**-8, 0.35
    ),
}


def float_limits(precision: Precision) -> FloatLimits:
    return _LIMITS[float_dtype(precision).name]
