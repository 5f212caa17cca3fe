"""Many expressions in one kernel, as each kernel costs Numba a second, against CPython's values."""

import re
import warnings

import numpy as np
import pytest

import wgfuse
from support.oracle import assert_same, in_cpython
from support.random_programs import function_from

PRELUDE = """import math, statistics
import scipy.integrate, scipy.linalg
from scipy import special, stats
"""


def function_of(expressions, setup="", parameters="x"):
    """A function that returns a tuple of the expressions, which are one to a line."""
    lines = [line.strip() for line in expressions.strip().splitlines()]
    body = [line.strip() for line in setup.strip().splitlines()]
    body += ["return (", *(f"    ({line})," for line in lines), ")"]
    source = f"{PRELUDE}def f({parameters}):\n" + "".join(f"    {line}\n" for line in body)
    return function_from(source, "f"), lines


def assert_expressions(expressions, rows, device, setup="", rtol=1e-5, atol=1e-6, **shared):
    """`x` is a row. CPython gets the same values as the kernel, but works in float64."""
    function, lines = function_of(expressions, setup, ", ".join(["x", *shared]))
    rows, *others = map(_rounded, (rows, *shared.values()))
    actual = wgfuse.fuse(function).map(rows, *others, device=device)
    with warnings.catch_warnings(action="ignore"):
        expected = in_cpython(function, rows, *others)
    failures = []
    for line, found, wanted in zip(lines, actual, expected, strict=True):
        try:
            assert _kinds(found) == _kinds(wanted), "the dtypes differ"
            assert_same(found, _rounded(wanted), rtol, atol, where="")
        except AssertionError as error:
            failures.append(f"{line}: {error}")
    assert not failures, "\n\n".join(failures)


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
    function, _ = function_of(expression, "m = np.array([x, x])")
    with pytest.raises(wgfuse.CompileError, match=re.escape(problem)) as caught:
        wgfuse.fuse(function).wgsl(np.zeros((2, 3)))
    assert re.findall(r'File "<?(\w+)', str(caught.value)) == ["cell"]
    assert expression in str(caught.value)


def assert_faults(cases, device, **shared):
    """Each expression of `x`, which is 0.0, must raise its error at its own line."""
    branches = "".join(f"if case == {i}: return np.sum({e}) * 1.0\n" for i, e in enumerate(cases))
    function, _ = function_of(
        "", "case, x = row\n" + branches + "return 0.0", ", ".join(["row", *shared])
    )
    fused = wgfuse.fuse(function)
    for i, (expression, (error, message)) in enumerate(cases.items()):
        with pytest.raises(error, match=re.escape(message)) as caught:
            fused.map(np.array([[i, 0.0]]), *shared.values(), device=device)
        assert expression in str(caught.value)
