"""The error function, the gamma function and their relatives, for float32 and float64 alike.

The tables are weighted least-squares fits at Chebyshev's nodes, from the highest power down. Each
is within 5e-14, relatively, of the function in its comment for t from -1 to 1.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from wgfuse.compiler.library.elementary import log1p, sin_pi
from wgfuse.compiler.library.primitives import horner
from wgfuse.compiler.library.ufuncs import computes
from wgfuse.core.philox import rounded

# (1 + 2x) exp(x²) erfc(x), where t = (x - 3) / (x + 3).
_ERFCX = (
    1.04639851e-08, 4.74651512e-08, -7.94837946e-08, -5.057277851e-07,
    2.817857713e-07, 3.3397167174e-06, -6.730762354e-07, -2.00011357886e-05,
    4.9196015905e-06, 0.0001250517475802, -0.0001051498279142, -0.0007798178815704,
    0.0018886882564643, 0.0025293891892971, -0.0237705146565414, 0.0683080276079391,
    -0.1192736634322724, 0.1296451586906411, -0.0475622943530226, -0.1356211061244164,
    1.2530080582697283,
)  # fmt: skip

# ln Γ(2 + x) / x, where t = 2x.
_LGAMMA = (
    -1.622416e-10, 6.58445e-10, -2.2294289e-09, 9.8190462e-09,
    -4.39486786e-08, 1.944039848e-07, -8.716570204e-07, 3.9817309773e-06,
    -1.86367919512e-05, 9.03284608244e-05, -0.0004615969375999, 0.0025726010523128,
    -0.0168380752633832, 0.161233516712081, 0.4227843350984676,
)  # fmt: skip

# With w = -ln(4p(1 - p)): the normal quantile of p over 2p - 1, where t = w / 2.5 - 1.
_QUANTILE_MIDDLE = (
    9.9371852e-09, -1.60018777e-08, -8.9782498e-08, 2.910417675e-07,
    1.814159705e-07, -2.6292059364e-06, 4.0392676607e-06, 1.22407234543e-05,
    -5.85960871014e-05, 2.89510870786e-05, 0.0004132204941462, -0.0011796456925827,
    -0.000689992580663, 0.0120567376240716, -0.027681195512076, -0.0369226211249281,
    0.872005060997589, 2.123313467014664,
)  # fmt: skip

# The same over √w, where t = 4.8 / √w - 1.16.
_QUANTILE_TAIL = (
    0.0013113423318673, -0.0002786299125619, -0.012391127306392, 0.0027253843958789,
    0.0542463480528092, -0.0125869586135097, -0.1460868739059242, 0.0364309344345512,
    0.2711732486961716, -0.0740992267412914, -0.368763258147574, 0.1127495922915165,
    0.3817210336048354, -0.1336820365957637, -0.3093665653607418, 0.1273840874577347,
    0.2016137400995685, -0.1002619605934539, -0.1096014466871181, 0.0669295312491836,
    0.0532303555423655, -0.0387284878504191, -0.0261809806581184, 0.0192157184778999,
    0.0148949018045059, -0.006980948189273, -0.0092049882431149, -0.0004938639411092,
    0.0043073513608829, 0.0031254197859481, 0.0020780604470012, -0.0020190436593648,
    0.0075402022716358, 0.0040622468787239, -0.058752742108187, 1.359911713178835,
)  # fmt: skip

# Taylor's series of erf(x) / x in x², enough for |x| < 0.5.
_ERF = tuple(
    (-1) ** n * 2 / (math.sqrt(math.pi) * math.factorial(n) * (2 * n + 1)) for n in range(9, -1, -1)
)

# Stirling's series in 1 / x², enough for x ≥ 8.
STIRLING = 1 / 156, -691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12

LOG_ROOT_TAU = 0.5 * math.log(math.tau)
_ROOT_HALF = math.sqrt(0.5)
_GAMMA_REACH = 200  # Beyond ± this, Γ is infinite or zero even in float64.


def _erfcx(size: Any) -> Any:
    """exp(x²) erfc(x), for x ≥ 0."""
    return 0.5 * horner(1 - 6 / (size + 3), _ERFCX) / (0.5 + size)


@computes(math.erfc)
def erfc(x: Any) -> Any:
    tail = np.exp(-x * x) * _erfcx(abs(x))
    return np.where(x == 0, 1.0, np.where(x < 0, 2 - tail, tail))


@computes(math.erf)
def erf(x: Any) -> Any:
    far = np.copysign(1 - np.exp(-x * x) * _erfcx(abs(x)), x)
    return np.where(abs(x) < 0.5, x * horner(x * x, _ERF), far)


def ndtr(x: Any) -> Any:
    """The standard normal distribution function."""
    tail = 0.5 * np.exp(-0.5 * x * x) * _erfcx(abs(x) * _ROOT_HALF)
    return np.where(x == 0, 0.5, np.where(x > 0, 1 - tail, tail))


def log_ndtr(x: Any) -> Any:
    scaled, exponent = 0.5 * _erfcx(abs(x) * _ROOT_HALF), -0.5 * x * x
    return np.where(x > 0, log1p(-scaled * np.exp(exponent)), np.log(scaled) + exponent)


def ndtri(p: Any) -> Any:
    """The inverse of `ndtr`."""
    w = -np.log(4 * p * rounded(1 - p))
    if w < 5:
        slope = horner(w * 0.4 - 1, _QUANTILE_MIDDLE)
    else:
        slope = np.sqrt(w) * horner(4.8 / np.sqrt(w) - 1.16, _QUANTILE_TAIL)
    return rounded(2 * p - 1) * np.where(w == math.inf, w, slope)


def _lgamma_near_two(offset: Any) -> Any:
    return offset * horner(2 * offset, _LGAMMA)


@computes(math.gamma)
def gamma(x: Any) -> Any:
    """From near 2 by Γ(x + 1) = x Γ(x), so that a factorial is exact if a float can hold it."""
    nearest = np.rint(x)
    offset = rounded(x - nearest)
    value = np.exp(_lgamma_near_two(offset))
    k, last = 2.0, np.fmin(np.fmax(nearest, -_GAMMA_REACH), _GAMMA_REACH)
    while k < last:
        value *= offset + k
        k += 1
    while k > last:
        k -= 1
        value /= offset + k
    if x < -_GAMMA_REACH:
        value = np.copysign(0.0, sin_pi(x))
    value = np.where((x < 0) & (x == nearest), math.nan, value)
    return np.where(x == 0, 1 / x, np.where(x == math.inf, x, value))


@computes(math.lgamma)
def lgamma(x: Any) -> Any:
    size = np.where(x < -0.5, -x, x)
    if size < 8:
        nearest = np.rint(size)
        product = np.where(nearest < 1, abs(size) * (1 + size), np.where(nearest < 2, size, 1.0))
        for k in 1, 2, 3, 4, 5, 6:
            product *= np.where(nearest - k >= 2, size - k, 1.0)
        shift = np.log(product)
        value = _lgamma_near_two(rounded(size - nearest)) + np.where(nearest < 2, -shift, shift)
    else:
        inverse = 1 / size
        rest = LOG_ROOT_TAU - 0.5 + inverse * horner(inverse * inverse, STIRLING)
        value = (size - 0.5) * (np.log(size) - 1) + rest
    if x < -0.5:
        wave = abs(sin_pi(x))
        value = np.where(wave > 0, np.log(math.pi / (size * wave)) - value, math.inf)
    return value
