"""CPython as the oracle: a kernel must give what the same function gives, row by row."""

import copy
import dataclasses

import numpy as np

import wgfuse

TOLERANCES = {32: (1e-5, 1e-6), 64: (1e-12, 1e-13)}  # Relative and absolute, by a float's bits.


def in_cpython(function, batch, *shared, **kwargs):
    def for_row(i):
        own = copy.deepcopy(shared)
        return [arg.stream(i) if isinstance(arg, wgfuse.Random) else arg for arg in own]

    with np.errstate(all="ignore"):
        rows = [function(copy.copy(row), *for_row(i), **kwargs) for i, row in enumerate(batch)]
    return _stacked(rows)


def _fields(value):
    return vars(value) if dataclasses.is_dataclass(value) else value


def _stacked(rows):
    rows = list(map(_fields, rows))
    if isinstance(rows[0], dict):
        return {key: _stacked([row[key] for row in rows]) for key in rows[0]}
    if isinstance(rows[0], tuple):
        return tuple(_stacked(column) for column in zip(*rows, strict=True))
    return np.array(rows)


def assert_same(actual, expected, rtol=None, atol=None, where="result", dtype=None):
    """`dtype` is the one that the kernel was given. Without it, NumPy's own are expected."""
    if isinstance(expected, dict):
        assert list(_fields(actual)) == list(expected), where
        for key, value in _fields(actual).items():
            assert_same(value, expected[key], rtol, atol, f"{where}[{key!r}]", dtype)
        return
    if isinstance(expected, tuple):
        assert isinstance(actual, tuple)
        for i, pair in enumerate(zip(actual, expected, strict=True)):
            assert_same(*pair, rtol, atol, f"{where}[{i}]", dtype)
        return
    assert actual.shape == expected.shape, where
    if expected.dtype.kind in "fc":
        wanted = np.result_type(dtype or expected.dtype, 1j if expected.dtype.kind == "c" else 1)
        wider = np.promote_types(wanted, float)  # Where in doubt, a kernel takes that.
        assert actual.dtype == wanted or (not dtype and actual.dtype == wider), where
        usual = TOLERANCES[max(np.finfo(wanted).bits, 32)]
        limits = [usual[i] if given is None else given for i, given in enumerate([rtol, atol])]
        np.testing.assert_allclose(actual, expected, *limits, err_msg=where)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=where)


def assert_matches_cpython(function, batch, *shared, device, dtype=None, **kwargs):
    actual = wgfuse.fuse(function, dtype=dtype).map(batch, *shared, device=device, **kwargs)
    assert_same(actual, in_cpython(function, batch, *shared, **kwargs), dtype=dtype)
