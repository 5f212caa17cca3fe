import pytest
from support.oracle import assert_matches_cpython
from support.programs import CASES


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("dtype", [None, "float32"])
def test_matches_cpython(name, dtype, device):
    function, batch, shared = CASES[name]
    assert_matches_cpython(function, batch, *shared, device=device, dtype=dtype)
