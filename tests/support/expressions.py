"""Lines of expressions as kernels, against CPython. Short kernels compile fastest."""

import re
import warnings

import numpy as np
import pytest

import wgfuse
from support.oracle import assert_same, in_cpython
from support.random_programs import function_from

PRELUDE = """import math, statistics
import scipy.integrate, scipy.linalg, scipy.signal
from scipy import special, stats
"""


def function_of(expression, setup="", parameters="x"):
    body = [*map(str.strip, setup.strip().splitlines()), f"return {expression}"]
    source = f"{PRELUDE}def f({parameters}):\n" + "".join(f"    {line}\n" for line in body)
    return function_from(source, "f")


def assert_array_expressions(expressions, rows, device, setup="", **shared):
    """Each line in float64. The GPU gets every other one in float32 instead, to save time.

    Drivers with fast math get all in float32, as they do float64 in integers.
    """
    lines = list(map(str.strip, expressions.strip().splitlines()))
    if device == "cpu":
        for line in lines:
            _assert_line(line, setup, rows, shared, device, None)
        return
    singles = {name: _rounded(value) for name, value in shared.items()}
    loose = device != "gpu"
    for line in lines if loose else lines[1::2]:
        _assert_line(line, setup, _rounded(rows), singles, device, "float32")
    for line in [] if loose else lines[::2]:
        _assert_line(line, setup, rows, shared, device, None)


def _assert_line(line, setup, rows, shared, device, dtype):
    function = function_of(line, setup, ", ".join(["x", *shared]))
    actual = wgfuse.fuse(function, dtype=dtype).map(rows, *shared.values(), device=device)
    with warnings.catch_warnings(action="ignore"):
        expected = in_cpython(function, rows, *shared.values())
    assert _kinds(actual) == _kinds(expected), line
    assert_same(actual, expected, atol=dtype and 1e-5, where=f"({line})", dtype=dtype)


def _rounded(value):
    if isinstance(value, tuple):
        return tuple(map(_rounded, value))
    if not isinstance(value, np.ndarray) or value.dtype.kind != "f":
        return value
    with np.errstate(over="ignore"):
        return value.astype(np.float32).astype(float)


def _kinds(value):
    return tuple(map(_kinds, value)) if isinstance(value, tuple) else value.dtype.kind


def assert_refused(expression, problem):
    """`x` is a vector of 3, and `m` a 2 by 3 matrix. The message must show only the user's line."""
    function = function_of(expression, "m = np.array([x, x])")
    with pytest.raises(wgfuse.CompileError, match=re.escape(problem)) as caught:
        wgfuse.fuse(function).wgsl(np.zeros((2, 3)))
    assert re.findall(r'File "<?(\w+)', str(caught.value)) == ["cell"]
    assert expression in str(caught.value)


def assert_faults(cases, device, **shared):
    """Each expression of `x`, which is 0.0, must raise its error at its own line."""
    for expression, (error, message) in cases.items():
        fused = wgfuse.fuse(function_of(expression, "", ", ".join(["x", *shared])))
        with pytest.raises(error, match=re.escape(message)) as caught:
            fused.map([0.0], *shared.values(), device=device)
        assert expression in str(caught.value)
