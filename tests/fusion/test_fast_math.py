"""`fuse(fast_math=True)`: what it gives up, and what it does not."""

import math

import numpy as np
import pytest
from support.oracle import assert_same
from support.pages import data_in

import wgfuse

pytestmark = pytest.mark.numeric


@wgfuse.fuse(fast_math=True)
def elementary(row):
    x, y = row
    return np.sin(x), np.cos(x), np.sin(np.clip(x, -7, 7)), np.tanh(x), x / y


def test_it_meets_its_documented_bounds(device):
    random = np.random.default_rng(0)
    rows = np.float32(random.normal(size=(50_000, 2)) * 10 ** random.uniform(-6, 4, (50_000, 2)))
    *waves, tanh, quotient = elementary.map(rows, device=device)
    *true_waves, true_tanh, true_quotient = elementary(rows.T.astype(float))
    for wave, truth in zip(waves, true_waves, strict=True):
        assert np.all(abs(wave - truth) < 1e-6 + 2e-7 * abs(rows[:, 0]))
    assert_same(tanh, true_tanh, rtol=0, atol=4e-7, dtype="float32")
    assert_same(quotient, true_quotient, rtol=3e-7, atol=0, dtype="float32")


def test_faults_are_still_caught(device):
    def function(x, table):
        return table[int(math.tanh(x) * 10)]

    with pytest.raises(IndexError, match="row 1"):
        wgfuse.fuse(function, fast_math=True).map([0.0, 3.0], np.ones(4), device=device)


def test_it_belongs_to_the_function_that_is_mapped():
    def is_fast(fused):
        return "wg_sincos_fast(" in fused.wgsl(np.ones((1, 2)))

    class Model:
        @wgfuse.fuse(fast_math=True)
        def run(self, row):
            return np.sin(row)

    assert is_fast(elementary)
    assert is_fast(Model().run)
    assert not is_fast(wgfuse.fuse(elementary))
    assert not is_fast(wgfuse.fuse(lambda row: elementary(row)))


def test_a_search_uses_it(tmp_path):
    for fast in True, False:
        objective = wgfuse.fuse(lambda x: np.sin(x[0]), fast_math=fast)
        wgfuse.export(tmp_path / "page.html", objective, [(0, 6)])
        assert ("wg_sincos_fast(" in str(data_in(tmp_path / "page.html")["programs"])) == fast


def test_it_takes_only_true_or_false():
    with pytest.raises(TypeError, match="`fast_math` must be True or False"):
        wgfuse.fuse(math.sin, fast_math="no")
