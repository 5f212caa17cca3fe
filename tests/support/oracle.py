"""CPython as the oracle: a kernel must give what the same function gives, row by row."""

import copy

import numpy as np

import wgfuse


def in_cpython(function, batch, *shared, **kwargs):
    def for_row(arg, i):
        return arg.stream(i) if isinstance(arg, wgfuse.Random) else arg

    with np.errstate(all="ignore"):
        rows = [
            function(copy.copy(row), *(for_row(arg, i) for arg in shared), **kwargs)
            for i, row in enumerate(batch)
        ]
    return _stacked(rows)


def _stacked(rows):
    if isinstance(rows[0], tuple):
        return tuple(_stacked(column) for column in zip(*rows, strict=True))
    return np.array(rows)


def assert_same(actual, expected, rtol=1e-5, atol=1e-6, where="result"):
    if isinstance(expected, tuple):
        assert isinstance(actual, tuple)
        for i, pair in enumerate(zip(actual, expected, strict=True)):
            assert_same(*pair, rtol, atol, f"{where}[{i}]")
        return
    assert actual.shape == expected.shape, where
    if expected.dtype.kind == "f":
        assert actual.dtype == np.float32, where
        np.testing.assert_allclose(actual, expected, rtol, atol, err_msg=where)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=where)


def assert_matches_cpython(function, batch, *shared, device, **kwargs):
    actual = wgfuse.fuse(function).map(batch, *shared, device=device, **kwargs)
    assert_same(actual, in_cpython(function, batch, *shared, **kwargs))
