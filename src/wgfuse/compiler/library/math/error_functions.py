"""The error function, the normal distribution and its inverse.

Each table is a minimax polynomial, from the highest power down, for floats of 32 or of 64 bits.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from wgfuse.compiler.intrinsics import is_single
from wgfuse.compiler.library.libm.extended import product_error
from wgfuse.compiler.library.math.elementary import fitted, log1p
from wgfuse.compiler.library.math.ufuncs import computes
from wgfuse.compiler.library.primitives import horner
from wgfuse.core.philox import rounded

# erf(x) / x - 1 as a polynomial in x², for |x| ≤ 1.
_ERF_32 = (
    -0.00055903045, 0.004908886, -0.0267052, 0.112800166, -0.37612313,
    0.12837912,
)  # fmt: skip
_ERF_64 = (
    -7.568417842500151e-10, 1.3596426097265366e-08, -1.6179526812666146e-07,
    1.6443601293009014e-06, -1.4924424284723103e-05, 0.00012055278534959652,
    -0.0008548325426841558, 0.005223977595703321, -0.02686617064185895,
    0.11283791670936509, -0.3761263890318334, 0.12837916709551256,
)  # fmt: skip

# ((1 + 2x) exp(x²) erfc(x) - 1) / u in 2u - 1, where u = x / (x + 3), for all x ≥ 0.
_ERFC_32 = (
    0.00015723263, -0.0003496491, -0.0011127555, 0.004881911, 0.00012841841,
    -0.047672935, 0.18429954, -0.42284355, 0.68213314, -0.77725834,
    0.50601614,
)  # fmt: skip
_ERFC_64 = (
    1.7604939077310591e-09, 2.3237132918638254e-10, -1.7184525314717777e-08,
    -9.550181986351983e-09, 9.311153762966662e-08, 1.1081137214418835e-07,
    -3.94053339182069e-07, -8.394730066415717e-07, 1.5533201714661144e-06,
    5.391680002735116e-06, -6.85490306442401e-06, -3.3346312049500527e-05,
    4.3245413095948416e-05, 0.00020695331327584183, -0.00041727296423979716,
    -0.0011423915829206954, 0.00491977231342148, 0.0001390113187510153,
    -0.04768004115771048, 0.18429609584570067, -0.4228434226761979,
    0.6821337400817167, -0.7772583287886217, 0.5060161165394593,
)  # fmt: skip

# ((2 + 2x) exp(x² / 2) ndtr(-x) - 1) / u in 2u - 1, where u = x / (x + 4), for all x ≥ 0.
_NDTR_32 = (
    -0.00022762774, 3.792835e-05, 0.0026114855, -0.0039366083, -0.016006732,
    0.08783219, -0.21663871, 0.33102605, -0.27502623, -0.1117872,
)  # fmt: skip
_NDTR_64 = (
    7.134999760040527e-10, -3.4232144961474137e-09, -7.047899265715008e-09,
    2.8976592851807822e-08, 5.207214197983101e-08, -1.2388788130340394e-07,
    -3.3404571376167274e-07, 3.2924188318057435e-07, 1.8901828052315245e-06,
    -2.6346444765798207e-07, -1.0194251896424729e-05, -3.5391341385243575e-06,
    5.8048754864506735e-05, 2.6952986288919482e-05, -0.00037836621467156225,
    6.448704072364077e-07, 0.002778943619481145, -0.003921435969148809,
    -0.01608807840107474, 0.08783246831679149, -0.2166238180288814,
    0.33102527424318096, -0.27502673534548294, -0.11178717396062127,
)  # fmt: skip

# (ndtri(p) / (2p - 1) - √(π/2)) / w in w - 2.5, where w = -ln(4p(1 - p)), for w ≤ 5.
_QUANTILE_MIDDLE_32 = (
    1.2054318e-09, -1.634328e-08, 5.3342514e-08, 5.381791e-07, -6.12167e-06,
    8.230721e-06, 0.00028791733, -0.0024913573, 0.00032091938, 0.34799972,
)  # fmt: skip
_QUANTILE_MIDDLE_64 = (
    -5.030290579452378e-20, 3.045317527190562e-19, 4.435331431944609e-18,
    -4.709283120226265e-17, -4.753987496078503e-17, 2.7754197430906494e-15,
    -1.1265695787665648e-14, -7.930479931476662e-14, 9.571823873489635e-13,
    -1.1046548092254396e-12, -4.122946700205012e-11, 2.72225826517567e-10,
    6.025684262405829e-10, -1.686643738147697e-08, 6.114030216947147e-08,
    5.241689449818008e-07, -6.142252119035826e-06, 8.290106768419515e-06,
    0.000287927216899731, -0.0024914145551673777, 0.00032091700775459627,
    0.34799973187966793,
)  # fmt: skip

# |ndtri(p)| / √w in 4 / √w - 1, for w from 5 to 745. In float64 it is only a first guess.
_QUANTILE_TAIL_32 = (
    -0.0010574884, 0.00019528452, 0.0014619386, 0.0004288149, -0.0010471644,
    -2.090688e-05, -0.0009073138, 0.0011728376, -0.0048584365, 0.012238937,
    0.007092522, -0.07007307, 1.3575685,
)  # fmt: skip

LOG_ROOT_TAU = 0.9189385332046728  # ln √(2π)
_ROOT_TAU = 2.5066282746310007  # √(2π), which `math.sqrt(math.tau)` misses by a unit.
_FAR = 1e18  # The tails are constant from here on, and its square fits a float32.


def _size(x: Any) -> Any:
    return np.where(abs(x) > _FAR, _FAR, abs(x))


def _gaussian(size: Any, rate: float, excess: Any) -> Any:
    """exp(-rate size²) (1 + excess), where `rate` is a power of two."""
    square = rounded(size * size)
    if not is_single(size):
        # The exponential would magnify the square's rounding error up to 700 times.
        excess = excess - rate * product_error(size, size, square) * (1 + excess)
    bell = np.exp(-rate * square)
    return rounded(bell + bell * rounded(excess))


def _erfc_excess(size: Any) -> Any:
    u = size / (size + 3)
    return u * fitted(2 * u - 1, _ERFC_32, _ERFC_64)


def _ndtr_excess(size: Any) -> Any:
    u = size / (size + 4)
    return u * fitted(2 * u - 1, _NDTR_32, _NDTR_64)


@computes(math.erfc)
def erfc(x: Any) -> Any:
    size = _size(x)
    tail = _gaussian(size, 1.0, _erfc_excess(size)) / (1 + 2 * size)
    return np.where(x < 0, 2 - tail, tail)


@computes(math.erf)
def erf(x: Any) -> Any:
    size = _size(x)
    tail = np.exp(-size * size) * (1 + _erfc_excess(size)) / (1 + 2 * size)
    near = x + x * rounded(fitted(x * x, _ERF_32, _ERF_64))
    return np.where(size < 1, near, np.copysign(1 - tail, x))


def normal_density(x: Any) -> Any:
    return _gaussian(_size(x), 0.5, 0.0) * (1 / _ROOT_TAU)


def _upper_tail(size: Any) -> Any:
    """ndtr(-size)."""
    return _gaussian(size, 0.5, _ndtr_excess(size)) / (2 + 2 * size)


def _scaled_tail(size: Any) -> Any:
    """exp(size² / 2) ndtr(-size), which never underflows."""
    return (1 + _ndtr_excess(size)) / (2 + 2 * size)


def ndtr(x: Any) -> Any:
    """The standard normal distribution function."""
    tail = _upper_tail(_size(x))
    return np.where(x > 0, 1 - tail, tail)


def log_ndtr(x: Any) -> Any:
    size = _size(x)
    return np.where(x > 0, log1p(-_upper_tail(size)), np.log(_scaled_tail(size)) - 0.5 * x * x)


def _refined_quantile(z: Any, tail: Any) -> Any:
    """One step of Halley's method for ln ndtr(-z) = ln(tail), which triples the digits of z."""
    scaled = _scaled_tail(z)
    mills_ratio = _ROOT_TAU * scaled
    step = mills_ratio * (rounded(-np.log(tail) - 0.5 * z * z) + np.log(scaled))
    return z + rounded(step * (1 - 0.5 * step * (1 / mills_ratio - z)))


def ndtri(p: Any) -> Any:
    """The inverse of `ndtr`."""
    rest = rounded(1 - p)
    w = -np.log(4 * p * rest)
    if w < 5:
        slope = 0.5 * _ROOT_TAU + w * fitted(w - 2.5, _QUANTILE_MIDDLE_32, _QUANTILE_MIDDLE_64)
        return rounded(2 * p - 1) * slope
    z = np.sqrt(w) * horner(4 / np.sqrt(w) - 1, _QUANTILE_TAIL_32)
    if not is_single(p):
        z = _refined_quantile(z, np.minimum(p, rest))
    return np.copysign(np.where(w == math.inf, w, z), p - 0.5)
