"""The library on each of NumPy's dtypes: the values, wrapping included, and the results' dtypes."""

import warnings

import numpy as np
import pytest
from support.expressions import function_of
from support.oracle import assert_same, in_cpython

import wgfuse

DTYPES = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float32 float64".split()

# `x` is a row of 6, `y` holds float64 and `z` float32. `s` is `x` sorted, and `small` has 0 to 3.
SETUP = """
    v, w, m, a, b = x[:3], x[3:], x.reshape(2, 3), x[0], x[1]
    s, small, q = np.sort(x), (x.astype(int) & 3).astype(x.dtype), x[:4].reshape(2, 2)
    n = small if x.dtype.kind in "iu" else small.astype(int)
    y, z = np.arange(1, 7) / 7, np.arange(1, 7).astype(np.float32) / 7
    regular = np.array([[1, 0], [1, 1]], x.dtype) + np.diag(small[:2])
"""

EXPRESSIONS = """
    np.abs(x); np.fabs(x); np.sign(x); np.signbit(x); np.square(x); np.negative(x); np.positive(x)
    np.floor(x); np.ceil(x); np.trunc(x); np.fix(x); np.rint(x); np.reciprocal(x); np.modf(x)
    np.round(x); np.round(x, 1); np.round(x // 4, -1); round(a // 4); round(a // 4, -1)
    np.frexp(x); np.ldexp(x, 3); np.ldexp(y, small); np.ldexp(a, -2); np.copysign(x, -1); abs(a)
    np.sqrt(small); np.exp(small); np.log1p(small); np.hypot(small, 2); np.sinc(small / 8)
    np.fmod(v, w); np.fmod(x, 7); np.fmod(x, 2.5); np.divmod(v, w); np.mod(100, x); x // 3; v / w
    np.power(x, 2); np.power(x, small); np.float_power(small, 2); np.heaviside(x, 0.5); v * w; v - w
    np.gcd(v, w); np.gcd(x, 12); np.lcm(v, w); np.lcm(x, 6); math.gcd(a // 4, b // 4); v + w
    np.minimum(v, w); np.maximum(x, 1); np.fmin(v, w); np.fmax(x, 1); np.fmin(x, 0.1); np.fmax(x, z)
    np.clip(x, 1, 5); np.clip(x, -300, 70000); x.clip(0.5); np.clip(x, b, 99); np.clip(a, None, 1)
    np.where(y > 0.5, x, 1); np.where(x, x, 0.1); np.select([y < 0.2, y < 0.5], [x, 1]); x & 5
    np.nan_to_num(x); np.isclose(v, w); np.isclose(x, x + 1); np.isclose(x, 0.1); np.isnan(x)
    np.array_equal(v, w); np.allclose(v, w, 2); np.isin(x, [0, 1]); np.isin(0.1, x); x << small
    np.sum(x); np.prod(x); m.sum(0); np.sum(x, dtype=x.dtype); np.prod(v, initial=2); np.trace(m)
    np.min(x); m.max(1); np.ptp(x); np.argmin(x); m.argmax(0); np.any(x); np.count_nonzero(m, 0)
    np.mean(x); np.var(x); m.std(1, ddof=1); np.var(x, dtype=float); np.mean(x, dtype=float)
    np.average(x); np.average(x, weights=z); np.average(y, weights=small + 1); np.cov(small, z)
    np.average(m, 1, z.reshape(2, 3)); np.corrcoef(x, y); np.cov(m); np.add.reduce(x); sum(x)
    np.nansum(x); np.nanmean(x); np.nanvar(x); np.nanmin(x); np.nanmax(m, 0); np.nanargmax(x)
    np.cumsum(x); np.cumprod(x); np.nancumsum(x); np.maximum.accumulate(x); np.cumsum(x, 0, x.dtype)
    np.diff(x); np.diff(x, 2); np.diff(x, prepend=0); np.diff(v, append=a); np.subtract.outer(v, w)
    np.gradient(x); np.gradient(x, 2); np.gradient(x, y); np.gradient(y, np.cumsum(n + 1))
    np.trapezoid(x); np.trapezoid(x, dx=3); np.trapezoid(y, x); np.trapezoid(x, x[::-1]); max(x)
    np.convolve(x, v); np.correlate(x, [1, 2]); np.convolve(x, z); scipy.signal.lfilter(z, 3, x)
    np.sort(x); np.argsort(x, stable=True); np.median(x); np.median(v); np.nanmedian(m, 1)
    np.percentile(small, 30); np.quantile(small, [0.1, 0.5]); sorted(x); np.nonzero(x)[0].sum()
    np.searchsorted(s, x); np.searchsorted(s, 0.1); np.searchsorted(y, x); np.digitize(0.1, s)
    np.interp(x, [0, 9], [1, 2]); np.interp(y, y, x); np.interp(0.1, s, y); np.digitize(x, s[::-1])
    np.bincount(small, minlength=4); np.bincount([0, 1, 1], v, 2); np.unravel_index(small, (2, 2))
    np.histogram(x, 3); np.histogram(x, 4, (0, 3)); np.histogram(y, 2, weights=x // 8 % 50)
    v @ w; m @ v; np.dot(x, 2); np.dot(x, z); np.outer(v, w); np.cross(v, w); np.kron(v, w)
    np.einsum("ij,j", m, v); np.einsum("i->", x); np.polyval(v, 2); np.polyval(v, w); np.vdot(m, m)
    np.linalg.norm(x); np.linalg.norm(x, 1); np.linalg.norm(x, np.inf); np.linalg.norm(m, 1)
    np.linalg.inv(regular); np.linalg.solve(regular, x[:2]); np.linalg.det(regular); np.cbrt(x)
    np.linalg.slogdet(regular); np.linalg.cholesky(np.diag(regular[1]))
    np.polyfit(y, x, 1); np.polyfit(small + 9 * y, y, 1); np.linalg.lstsq(regular, x[:2])[0]
    np.linspace(a, b, 4); np.linspace(a, 1.5, 3); np.linspace(0, 1, 3, dtype=x.dtype)
    np.logspace(small[0], 2, 3); np.geomspace(regular[0, 0], 9, 3); np.arange(n[0]).sum()
    np.full(2, a); np.full(2, 3, x.dtype); np.zeros_like(x); np.full_like(x, 2.5); np.array([a, 1])
    np.diag(v); np.triu(m); np.eye(2, dtype=x.dtype); np.meshgrid(v, z); x.astype(np.int16)
    np.concatenate([x, z]); np.append(x, 1); np.r_[x, 1]; np.r_[0.5, v]; (x // 2).tolist()
    np.roll(x, n[0]); np.tile(v, 2); np.repeat(v, 2); np.take(y, small); np.insert(x, 1, 1)
    np.delete(x, small[0]); np.pad(x, 1); np.pad(v, 1, constant_values=-1); np.pad(v, 2, "reflect")
    np.linalg.matrix_power(q, 3); np.c_[v, w]; round(a, 1); x.dtype == float; x.dtype.itemsize
    math.fsum(x); math.prod(v); statistics.fmean(x); statistics.median(x); statistics.median(v)
"""
GROUPS = [line.strip().split("; ") for line in EXPRESSIONS.strip().splitlines()]


def rows_of(dtype):
    """The ends of the type's range, small numbers, and numbers of any size."""
    random = np.random.default_rng(0)
    if dtype == "bool":
        return random.random((8, 6)) < 0.5
    if dtype.startswith("float"):
        rows = [random.choice([0, 0.1, 1, 2.5, -3], (3, 6)), random.uniform(-99, 99, (5, 6))]
        return np.vstack(rows).astype(dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    ends = random.choice(np.array([low, low + 1, 0, 1, high - 1, high], dtype), (3, 6))
    few = random.integers(max(low, -9), 9, (2, 6), dtype)
    return np.vstack([ends, few, random.integers(low, high, (3, 6), dtype)])


def numpys_result(expression, rows):
    """None where NumPy does not take this dtype."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return in_cpython(function_of(expression, SETUP), rows)
    except (TypeError, OverflowError, ValueError, IndexError):
        return None


def assert_as_numpy(actual, expected, dtype, where):
    if isinstance(expected, tuple):
        for pair in zip(actual, expected, strict=True):
            assert_as_numpy(*pair, dtype, where)
    elif expected.dtype.kind == "f":
        # A kernel may take a wider float, and must where NumPy has float16.
        assert actual.dtype in (expected.dtype, np.float64), where
        size = np.max(abs(expected), -1, where=np.isfinite(expected), initial=0, keepdims=True)
        close = 20 * np.finfo(expected.dtype).eps if expected.itemsize < 8 else 1e-13
        errors = np.where(np.isclose(actual, expected, 0, close * size, True), expected, actual)
        np.testing.assert_array_equal(errors, expected, where)
    else:
        assert actual.dtype == expected.dtype, where
        assert_same(actual, expected, where=where)


@pytest.mark.sampled(33)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("group", GROUPS, ids=[group[0] for group in GROUPS])
def test_each_dtype(group, dtype):
    rows = rows_of(dtype)
    results = {expression: numpys_result(expression, rows) for expression in group}
    taken = {expression: result for expression, result in results.items() if result is not None}
    function = function_of(f"({', '.join(taken)},)", SETUP)
    found = wgfuse.fuse(function).map(rows, device="cpu")
    for (expression, expected), actual in zip(taken.items(), found, strict=True):
        assert_as_numpy(actual, expected, dtype, f"{expression} of {dtype}")
