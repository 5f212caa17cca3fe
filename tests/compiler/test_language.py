import pytest
from support.oracle import assert_matches_cpython, assert_same, in_cpython
from support.programs import CASES

import wgfuse
from wgfuse.compiler.pipeline import WIDE_INTEGERS
from wgfuse.fusion.unpacking import assembled


@pytest.mark.parametrize("name", CASES)
@pytest.mark.sampled(6)
def test_matches_cpython(name, device):
    function, batch, shared = CASES[name]
    assert_matches_cpython(function, batch, *shared, device=device)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.sampled(16)
def test_in_float32_with_wide_integers(name, device):
    """As a search compiles it, which cannot try 32-bit integers first."""
    function, batch, shared = CASES[name]
    call = wgfuse.fuse(function)._call((batch, *shared), {}, None, "float32")
    found = call.try_rows(device, range(call.rows), decisions=frozenset([WIDE_INTEGERS]))
    actual = assembled(found.outputs, found.arrays)
    assert_same(actual, in_cpython(function, batch, *shared), dtype="float32")
