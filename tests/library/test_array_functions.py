"""Making, reshaping, joining and rearranging arrays, against NumPy."""

import numpy as np
import pytest
from support.expressions import assert_array_expressions, assert_faults, assert_refused

pytestmark = [pytest.mark.numeric, pytest.mark.sampled(4)]

ROWS = np.random.default_rng(0).uniform(-4, 4, (5, 6))
SETUP = "v, m, n, k = x[:3], x.reshape(2, 3), x.astype(int), int(x[0])"


def test_constructors(device):
    expressions = """
        np.linspace(x[0], x[1], 5), np.linspace(k, 9, 4, endpoint=False, retstep=True)
        np.linspace(x[0], 3, 1), np.linspace(v, 1, 3), np.linspace(0, 10, 4, dtype=int)
        np.linspace(v[:0], 1, 3), np.unravel_index(np.argmax(m), m.shape), np.isin(n, [0, 2])
        np.logspace(x[0], 2, 3), np.logspace(0, 3, 4, base=2), np.geomspace(x[0], 9 * x[0], 4)
        np.arange(4), np.arange(0, 1, 0.1), np.arange(len(y), dtype=float), np.arange(stop=2)
        np.eye(2), np.eye(2, 3, k, dtype=int), np.identity(2, bool), np.tri(2)
        np.diag(v), np.diag(n[:2], -1), np.diag([1, x[0]]), np.diag(m, 1), m.diagonal(-1)
        np.trace(m), m.trace(1), np.triu(m), np.tril(m > 0, k)
        np.meshgrid(v, [1, 2]), np.meshgrid(v, n[:2], indexing="ij")
        np.array(v, ndmin=2), np.array(v, copy=False), np.asarray([k, 1], copy=True)
        np.zeros(2, n.dtype), v.astype(n.dtype), np.astype(v, int), np.array(m.tolist() * 2)
        np.ones_like(n, shape=2), v.astype(float, copy=False), x.dtype == float, n.dtype != int
        np.ascontiguousarray(m.T), np.fromiter((a * a for a in v), float), np.fromiter(x, int, 2)
    """
    assert_array_expressions(expressions, ROWS, device, SETUP, y=np.ones(7))


def test_views(device):
    expressions = """
        np.squeeze(m[None, :, :1]), m[:1].squeeze(0), np.expand_dims(m, (0, -1)), np.size(m, -1)
        np.atleast_1d(x[0]), np.atleast_2d(v), np.atleast_2d(1, [2]), np.broadcast_to(v, (2, 3))
        cube.transpose(2, 0, 1), np.transpose(cube, (1, 0, -1))
        cube.transpose(), m.transpose((1, 0))
        cube.swapaxes(0, -1), np.moveaxis(cube, 0, -1), np.flip(m), np.flip(m, -1), np.flipud(m)
        np.fliplr(m), x[:1].item(), m.item(4), m.item(1, k % 3), n[0].item()
        np.isscalar(x[0]), np.isscalar(x), y.reshape(-1, 1), y.ravel()
        np.lib.stride_tricks.sliding_window_view(y, 3)
        np.split(x, 3), np.split(m, [1], axis=1)[1], np.array_split(x, 4)[2]
        changed
    """
    setup = f"""{SETUP}
        cube, changed = x.reshape(1, 2, 3), np.zeros((3, 3))
        np.flip(changed)[0, 1] = 1
        np.split(changed, 3)[1][0, 0] = 2
        np.fill_diagonal(changed, v)
        np.copyto(changed[0, 1:], n[:2])
    """
    assert_array_expressions(expressions, ROWS, device, setup, y=np.arange(5.0))


def test_joining(device):
    expressions = """
        np.concatenate(([0], v)), np.concatenate((m, n), axis=None), np.stack([v, n[:3]], -1)
        np.vstack([m, v]), np.vstack((1, k)), np.hstack([x[0], v, [1]]), np.hstack((m, m > 0))
        np.column_stack([v, m.T]), np.append(v[1:], k), np.append(m, [v], axis=0), np.append([], 1)
        np.block([[m, np.ones((2, 1))], [v, 5]]), np.block([v, 1]), np.concatenate([n], dtype=float)
    """
    assert_array_expressions(expressions, ROWS, device, SETUP)


def test_rearranging(device):
    expressions = """
        np.roll(x, 1), np.roll(n, 3 * k), np.roll(m, -1), np.roll(m, k, axis=-1)
        np.roll(m, (1, k), (0, 1)), np.roll(x[:0], 2)
        np.tile(v, 2), np.tile(v, (2, 1)), np.tile(m, 2), np.tile(k, 3)
        np.repeat(v, 2), m.repeat(2, axis=0), np.repeat(x[0], 3), np.repeat(v, [2, 0, 1])
        np.insert(v, 0, 1), np.insert(n, k, [1.5, 2]), np.insert(m, 1, [8, 9], axis=1)
        np.delete(x, k), np.delete(m, -1, 1), np.take(x, n), m.take([2, 0], 1), np.take(m, k)
        np.pad(v, 1), np.pad(n, (2, 0), constant_values=7), np.pad(m, ((0, 1), (2, 1)), "edge")
        np.pad(v, 5, mode="wrap"), np.pad(v, 5, "reflect"), np.pad(v, (4, 7), "symmetric")
    """
    assert_array_expressions(expressions, ROWS, device, SETUP)


@pytest.mark.large_in_float64
def test_faults(device):
    cases = {
        "np.take([1, 2], int(x) + 2)": (IndexError, "out of bounds"),
        "np.delete([1, 2], int(x) - 3)": (IndexError, "out of bounds"),
        "np.geomspace(x, 1, 3)": (ValueError, "cannot include zero"),
        "np.fromiter((k for k in range(3) if k > x), int, 3)": (ValueError, "too short"),
    }
    assert_faults(cases, device)


@pytest.mark.parametrize(
    ("expression", "problem"),
    [
        ("np.arange(0, x[0], 0.1)", "With floats, the length of `np.arange` must be known"),
        ("np.arange(0, 1, 0)", "This call of `np.arange` fails"),
        ("np.vstack([x, x[1:]])", "Shapes (1, 3) and (1, 2) cannot be joined."),
        ("np.hstack([])", "There must be at least one array"),
        ("np.split(x, 2)", "does not split into 2 equal parts"),
        ("np.pad(x, 1, 'mean')", "This mode of `np.pad` is not supported."),
        ("np.squeeze(m, 0)", "Only an axis of length 1"),
        ("m.transpose(0, 0)", "An axis is given twice."),
        ("np.roll(m, 1, 2)", "There is no axis 2"),
        ("np.broadcast_to(x, 4)", "Shape (3,) does not broadcast to (4,)."),
        ("x.item()", "`.item()` needs an array of one element"),
        ("np.array(x * 1j, float)", "A real dtype would drop the imaginary part."),
        ("np.diag(x[0])", "`np.diag` needs a vector or a matrix"),
        ("np.insert(x, [0, 1], 5)", "`np.insert` takes one index"),
    ],
)
@pytest.mark.sampled(1)
def test_refusals(expression, problem):
    assert_refused(expression, problem)
