"""Vectors whose lengths depend on the row broadcast, though `map` first takes them to be equal."""

import numpy as np
import pytest
from support.oracle import assert_matches_cpython

import wgfuse
from wgfuse.core.errors import UnequalLengths

X = np.arange(1.0, 41)


def meeting(lengths, x):
    a, b, filled = x[: lengths[0]], x[::-1][: lengths[1]], np.zeros(len(x))
    filled[: max(lengths[0], lengths[1])] = b
    return (a * b).sum(), np.where(a > 3, b, 0.5).sum(), filled


@pytest.mark.parametrize("last", [(7, 7), (1, 9), (9, 1)])
def test_a_length_of_one_stretches(last, device):
    assert_matches_cpython(meeting, [(1, 1), (0, 0), (40, 40), last], X, device=device)


def test_other_lengths_raise_numpys_error(device):
    with pytest.raises(ValueError, match="row 2"):
        wgfuse.fuse(meeting).map([(4, 4), (4, 1), (5, 4)], X, device=device)


def test_a_program_assumes_nothing_as_it_cannot_be_compiled_again():
    def assumes(kernel):
        return any(site.exception is UnequalLengths for site in kernel.fault_sites)

    call = wgfuse.fuse(meeting)._call(([(4, 4)], X), {}, None)
    assert assumes(call.compile().kernel)
    assert not any(map(assumes, call.program().kernels.values()))
