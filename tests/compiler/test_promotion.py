"""Random expressions over every class of number give CPython's value, dtype and exception."""

import math
import random
import warnings

import numpy as np
import pytest
from support.random_programs import function_from

import wgfuse

SMALL, LARGE = [0, 1, 2, 3, 7, 100], [127, 255, 2**31 - 1, 2**32 - 1, 2**53 + 1, 2**63 - 1]
INTEGERS = [*SMALL, *SMALL, *LARGE, -1, -3, -128, -(2**31)]
FLOATS = [0.0, 1.0, -1.0, 0.5, 2.0, -2.5, 3.0, 1e10, math.inf, math.nan]
CLASSES = [int, int, float, float, bool, np.bool_, np.float32, np.float64, np.int64, np.uint64]
CLASSES += [np.int8, np.uint8, np.int16, np.int32, np.uint32]
FORMS = [f"({{}} {op} {{}})" for op in "+ - * / // % ** < == & | ^ << >>".split()]
FORMS += ["min({}, {})", "np.maximum({}, {})", "({} if flag else {})", "np.add({}, {})"]
FORMS += ["(-{})", "abs({})", "int({})", "float({})", "(~{})", "np.sqrt({})", "math.sqrt({})"]


def expression(rng, depth):
    if depth == 0:
        return rng.choice(["a", "b", "c", "a", "b", "2", "0.5", "-1"]).replace("-1", "(-1)")
    form = rng.choice(FORMS)
    return form.format(*(expression(rng, rng.randrange(depth)) for _ in range(form.count("{}"))))


def number(rng, cls):
    if issubclass(cls, float | np.floating):
        return cls(rng.choice(FLOATS))
    low, high = (
        (np.iinfo(cls).min, np.iinfo(cls).max) if issubclass(cls, np.integer) else (-9, 9e18)
    )
    return cls(rng.choice([n for n in INTEGERS if low <= n <= high]))


def in_cpython(function, *args):
    try:
        with warnings.catch_warnings(action="ignore"):
            return function(*args)
    except (ArithmeticError, TypeError, ValueError, MemoryError) as error:
        return error


def compare(actual, expected, text):
    if isinstance(expected, TypeError | OverflowError) and ("flag" in text or "min" in text):
        return  # A number whose class depends on the path may be allowed what its widest allows.
    if isinstance(expected, Exception):
        assert isinstance(actual, type(expected) | wgfuse.CompileError), text
        return
    assert not isinstance(actual, Exception), text
    if type(expected) is np.float16:  # A kernel's float is wider, so it may not overflow.
        with np.errstate(over="ignore"):
            actual = np.float16(actual)
    if isinstance(expected, float | np.floating):
        close = {np.float16: 2e-3, np.float32: 2e-6}.get(type(expected), 1e-15)
        close = 2e-6 if "float32" in text else 2e-3 if "sqrt" in text and "8" in text else close
        np.testing.assert_allclose(actual, expected, rtol=close, err_msg=text)
    else:
        assert actual.item() == expected, text
    if not any(word in text for word in ("flag", "min", "**", "sqrt")):  # The rest may be wider.
        assert actual.dtype == np.asarray(expected).dtype, text


@pytest.mark.sampled(24)
@pytest.mark.parametrize("seed", range(12))
def test_random_expressions(seed, device):
    rng, compared = random.Random(seed), 0
    for _ in range(40):
        body, classes = expression(rng, 3), rng.choices(CLASSES, k=3)
        if body.count("**") + body.count("<<") and not {int, bool}.isdisjoint(classes):
            classes = [np.int64 if cls is int else cls for cls in classes]  # CPython might not end.
        function = function_from(f"import math\ndef f(flag, a, b, c): return {body}", "f")
        for _ in range(6):
            args = rng.random() < 0.5, *(number(rng, cls) for cls in classes)
            if "int(" in body and ("**" in body or "<<" in body):
                continue
            expected = in_cpython(function, *args)
            try:
                actual = wgfuse.fuse(function).map([args[0]], *args[1:], device=device)[0]
            except (ArithmeticError, TypeError, ValueError, wgfuse.CompileError) as error:
                actual = error
            assert "did not expect" not in str(actual), body
            if isinstance(actual, wgfuse.CompileError) or "have 64 bits" in str(actual):
                continue
            compare(actual, expected, f"{body} of {args!r}")
            compared += 1
    assert compared > 100
