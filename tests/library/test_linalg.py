"""Products and linear algebra, against NumPy and SciPy."""

import re

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.linalg import LinAlgError
from support.expressions import assert_array_expressions, assert_faults, assert_refused
from support.oracle import assert_matches_cpython, in_cpython

import wgfuse

pytestmark = [pytest.mark.numeric, pytest.mark.sampled(6)]

ROWS = np.random.default_rng(0).uniform(-1, 1, (8, 9))
SETUP = """
    v, m, n = x[:3], x.reshape(3, 3), (3 * x).astype(int).reshape(3, 3)
    a = m + 3 * np.eye(3)[::-1]
"""


def test_products_and_norms(device):
    expressions = """
        np.cross(v, m[1]), np.cross(m, [0, 0, 1]), np.inner(v, m), np.inner(2, m), np.vdot(m, n)
        np.kron(np.eye(2), m), np.kron(v, [1, 2])
        np.outer(v, (1, 2)), np.linalg.multi_dot([v, m, v])
        np.einsum("i,ij,j", v, m, v), np.einsum("ij,kj->ki", m, n), np.einsum("ii", n)
        np.polyval(v, x[0]), np.polyval([1, 2, 3], n), np.polyval(v, [1, 2])
        np.linalg.norm(m), np.linalg.norm(n, "fro")
        np.linalg.norm(m, 1), np.linalg.norm(m, -np.inf)
        np.linalg.norm(v, 1), np.linalg.norm(v, np.inf)
        np.linalg.norm(v, 3), np.linalg.norm(n[0], 0)
        np.linalg.norm(m, axis=1, keepdims=True)
        np.linalg.norm(m, 1, (1, 0)), np.linalg.norm([3, 4])
    """
    assert_array_expressions(expressions, ROWS, device, SETUP)


def test_factorisations(device):
    expressions = """
        np.linalg.inv(a), np.linalg.inv([[x[0]]]), np.linalg.inv(np.array([a, a.T]))
        np.linalg.solve(a, v), np.linalg.solve(a, n[:, :2]), np.linalg.det(n), np.linalg.det(a)
        np.linalg.slogdet(a), np.linalg.slogdet(np.ones((2, 2))).sign, np.linalg.cholesky(a @ a.T)
        np.linalg.matrix_power(n, 3), np.linalg.matrix_power(a, int(3 * x[0]))
    """
    assert_array_expressions(expressions, ROWS, device, SETUP)


def test_scipys_forms_and_least_squares(device):
    expressions = """
        scipy.linalg.cholesky(a @ a.T), scipy.linalg.solve(a, v), scipy.linalg.norm(v)
        np.polyfit(np.arange(9), x, 1), np.polyfit(np.arange(-4, 5), x, 3, w=2 + x)
        np.linalg.lstsq(np.vstack([a, m]), x[:6], rcond=None)[0], np.linalg.lstsq(a, m)[2]
    """
    assert_array_expressions(expressions, ROWS, device, SETUP)


def test_a_long_product_of_float32_is_as_accurate_as_numpys(device):
    series = np.full(20_000, 0.1, np.float32)
    found = wgfuse.fuse(lambda i, y: y @ y).map([0], series, device=device)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, series.astype(float) @ series, 2e-7)


def far_from_zero(y):
    return np.polyfit(1000 + np.arange(9), y + np.arange(9), 1)


@pytest.mark.parametrize(("dtype", "rtol"), [(None, 1e-12), ("float32", 1e-5)])
@pytest.mark.large_in_float64
def test_a_fit_far_from_zero(dtype, rtol, device):
    found = wgfuse.fuse(far_from_zero, dtype=dtype).map(ROWS, device=device)
    np.testing.assert_allclose(found, in_cpython(far_from_zero, ROWS), rtol)


def least_squares(m, rcond):
    x, _, rank, _ = np.linalg.lstsq(m[:, :-1], m[:, -1], rcond)
    return x, rank


@pytest.mark.parametrize(("equations", "rcond"), [(7, None), (2, None), (7, 0.3)])
@pytest.mark.large_in_float64
def test_least_squares_of_any_rank(equations, rcond, device):
    systems = np.random.default_rng(1).integers(-9, 9, (40, equations, 5)).astype(float)
    systems[:10, :, 0] = systems[:10, :, 1] - 2 * systems[:10, :, 2]
    systems[10:15, :, 3] *= 1e-20
    systems[15:25] *= np.repeat([1e-200, 1e200], 5)[:, None, None]
    systems[25, :, :-1] = 0
    assert_matches_cpython(least_squares, systems, rcond, device=device)


def test_a_fit_to_too_few_places_has_the_least_norm():
    def parabola(y):
        return np.polyfit([1, 1, 3, 3], y[:4], 2)

    with pytest.warns(np.exceptions.RankWarning):
        assert_matches_cpython(parabola, ROWS, device="cpu")
    with pytest.raises(LinAlgError, match="in float32, least squares needs independent columns"):
        wgfuse.fuse(parabola, dtype="float32").map(ROWS, device="cpu")


def test_a_determinant_whose_partial_products_are_out_of_range(device):
    scales = np.array([[1e200, 1e200, 1e-250], [1e-200, 1e-200, 1e250], [1e200, 1e200, 1]])
    matrices = ROWS[:3].reshape(3, 3, 3) * scales[:, None, :]
    assert_matches_cpython(lambda m: np.linalg.det(m), matrices, device=device)


def solved(m):
    return np.linalg.solve(m[:, :-1], m[:, -1])


@pytest.mark.parametrize("device", ["gpu", "cpu"])
@settings(max_examples=40)
@given(st.lists(st.integers(-3, 3), min_size=30, max_size=30))
def test_any_regular_system_is_solved(device, entries):
    m = np.reshape(entries, (5, 6)) + np.eye(5, 6, dtype=int)[::-1]
    assume(abs(np.linalg.det(m[:, :-1])) > 0.5)
    error = abs(wgfuse.fuse(solved).map(m[None], device=device)[0] - solved(m)).max()
    assert error <= 1e-14 * np.linalg.cond(m[:, :-1]) * abs(solved(m)).max()


@pytest.mark.parametrize(("dtype", "device"), [("float32", None), ("float64", "gpu")])
def test_a_small_system_is_solved_in_registers(dtype, device):
    """Emulated float64 keeps its loops, as its arithmetic dwarfs any access to memory."""
    source = wgfuse.fuse(solved, dtype=dtype).wgsl(np.zeros((2, 4, 5)), device=device)
    assert not re.search(r"array<[\w<>]+, \d+>", source)


def test_faults(device):
    cases = {
        "np.linalg.inv([[3, 3 + x], [1, 1]])": (LinAlgError, "Singular matrix"),
        "np.linalg.solve([[x]], [1])": (LinAlgError, "Singular matrix"),
        "np.linalg.cholesky([[1, 2], [2, x]])": (LinAlgError, "Matrix is not positive definite"),
        "np.linalg.lstsq([[x * math.inf]], [1])[0]": (LinAlgError, "SVD did not converge"),
        "scipy.linalg.det([[x * math.inf]])": (ValueError, "must not contain infs or NaNs"),
    }
    assert_faults(cases, device)


@pytest.mark.parametrize(
    ("expression", "problem"),
    [
        ("np.linalg.inv(m)", "This needs a square matrix, not an array of shape (2, 3)."),
        ("np.linalg.solve(m[:, :2], x)", "There is no system of equations with"),
        ("np.linalg.norm(m, 2)", "This norm of a matrix is not supported."),
        ("np.linalg.lstsq(m.T, x)[3]", "a part of `lstsq`'s result that a kernel does not"),
        ("np.cross(x, x[:2])", "`np.cross` needs two vectors of 3"),
        ("np.einsum('...i', x)", "needs a string with a letter for each axis"),
        ("np.einsum('ij,i', m, x)", "The axes named `i` differ in length."),
    ],
)
@pytest.mark.sampled(1)
def test_refusals(expression, problem):
    assert_refused(expression, problem)
