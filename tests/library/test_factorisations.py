"""`np.linalg` on matrices that are worked through in blocks, against NumPy."""

import numpy as np
import pytest
from numpy.linalg import LinAlgError
from support.oracle import assert_same, in_cpython
from support.tuned import in_workgroups

import wgfuse


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


@pytest.fixture(params=["team", "cpu"])
def runner(request):
    return in_workgroups(32) if request.param == "team" else "cpu"


def factorised(m):
    return np.linalg.inv(m), np.linalg.det(m), np.linalg.cholesky(m @ m.T)


@pytest.mark.sampled(2)
def test_large_matrices(runner):
    matrices = normal(3, 35, 35) + 6 * np.eye(35)[::-1]
    matrices[1, :, 0] *= np.arange(35) == 20
    found = wgfuse.fuse(factorised).map(matrices, device=runner)
    assert_same(found, in_cpython(factorised, matrices), rtol=1e-9, atol=1e-10)
    matrices[2, 30] = 0  # With rows that are only dependent, rounding decides, in NumPy too.
    with pytest.raises(LinAlgError, match="Singular matrix"):
        wgfuse.fuse(factorised).map(matrices, device=runner)


def test_a_large_matrix_that_is_not_positive_definite():
    matrices = np.eye(35)[None] - 2 * np.diag(np.arange(35) == 33)
    with pytest.raises(LinAlgError, match="not positive definite"):
        wgfuse.fuse(lambda m: np.linalg.cholesky(m)).map(matrices, device="cpu")


@pytest.mark.parametrize(("n", "columns"), [(9, 2), (34, 5), (51, 1)])
@pytest.mark.sampled(3)
def test_a_solution_leaves_a_small_residual_however_ill_conditioned(n, columns, runner):
    hilbert = 1 / (np.arange(n)[:, None] + np.arange(n) + 1)
    matrices = np.stack([normal(n, n), hilbert, normal(n, n) * np.logspace(-99, 99, n)[:, None]])
    b = normal(n, columns)
    found = wgfuse.fuse(lambda a, b: np.linalg.solve(a, b)).map(matrices, b, device=runner)
    for a, x in zip(matrices, found, strict=True):
        assert np.abs(a @ x - b).max() <= 1e-15 * (np.abs(a) @ np.abs(x)).max()


@pytest.mark.sampled(2)
def test_the_padding_is_not_seen_beside_numbers_that_are_not_finite(runner):
    def solved(m):
        return np.linalg.solve(m[:, :-1], m[:, -1]), np.linalg.cholesky(m[:, :-1])

    systems = np.tile(2 * np.eye(37, 38), (2, 1, 1))
    systems[0, -1, -1], systems[1, -1, -2] = np.inf, np.nan
    found = wgfuse.fuse(solved).map(systems, device=runner)
    assert_same(found, in_cpython(solved, systems), rtol=0, atol=0)
