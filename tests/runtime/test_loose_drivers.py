"""Drivers with fast math: each breaks a plain kernel, is found out, and is worked round."""

import functools
import math

import numpy as np
import pytest
from support.hostile import Hostile, hostile

import wgfuse
from wgfuse.conformance import language_models, tensors
from wgfuse.llm import Model, ModelError, random_model
from wgfuse.runtime import selection
from wgfuse.runtime.verdicts import Verdict


@functools.cache
def driver(liberties, checked):
    """Unchecked, it is given the kernels that NVIDIA gets."""
    verdict = None if checked else Verdict()
    if liberties == "opengl":
        return selection.open_adapter(selection.resolve("opengl"), verdict)
    return Hostile(*liberties.split(), verdict=verdict)


def kahan(x):
    total = excess = 0.0
    for _ in range(100_000):
        term = x - excess
        bigger = total + term
        total, excess = bigger, (bigger - total) - term
    return total


WHOLE = [(n, n) for n in range(1, 1001)]
CASES = {
    "fsum": ("opengl", lambda r: math.fsum([1e9, r[0], -1e9, r[1]]), [(0.75, 1.5)], 2.25),
    "kahan": ("regroup", kahan, [0.1], 10_000),
    "mask": ("regroup", lambda r: r[0] + -1e9 * (1 - r[1]), [(2, 1)], 2),
    "sine": ("regroup", lambda x: abs(math.sin(x) - 0.82687954) < 2e-7, [1000], True),
    "infinity": ("finite", lambda x: x < math.inf, [1], True),
    "isnan": ("finite", lambda x: np.isnan(np.sqrt(x)), [-1], True),
    "isinf": ("finite", lambda x: np.isinf(x * x), [1e30], True),
    "unordered": ("finite", lambda x: x < 1 or x >= 1 or x == 1, [math.nan], False),
    "n / n": ("approximate unfused", lambda r: r[0] / r[1], WHOLE, 1),
    "1 / 0": ("approximate finite", lambda r: r[0] / r[1], [(1, 0), (-math.inf, -2)], math.inf),
    "tanh": ("approximate finite", lambda x: np.tanh(x), [100], 1),
    "root": ("approximate", lambda x: np.sqrt(x) == math.inf, [math.inf], True),
}


@pytest.mark.parametrize("checked", [False, True], ids=["plain", "checked"])
@pytest.mark.parametrize("case", CASES)
def test_what_breaks_a_plain_kernel_leaves_a_checked_one_right(case, checked):
    liberties, function, rows, right = CASES[case]
    fused = wgfuse.fuse(function, dtype="float32")
    found = fused.map(np.float32(rows), device=driver(liberties, checked))
    assert np.all(found == right) == checked


@pytest.mark.sampled(2)
@pytest.mark.parametrize("products", ["unfused", "fused"])
def test_all_of_them_at_once(products):
    for _, function, rows, right in CASES.values():
        fused = wgfuse.fuse(function, dtype="float32")
        assert np.all(fused.map(np.float32(rows), device=hostile(products)) == right)
    mask = wgfuse.fuse(lambda r: r[0] * r[1] + -1e10 * (1 - r[1]), dtype="float32")
    assert mask.map(np.float32([(2, 1)]), device=hostile(products)) == 2


def test_nvidias_own_tanh_stays_finite_under_such_a_driver():
    device = Hostile("approximate", "finite")
    tuning = device.tuning(1)._replace(nvidia=True)
    device.tuning = lambda rows: tuning
    fused = wgfuse.fuse(lambda x: np.tanh(x), dtype="float32")
    assert fused.map(np.float32([100, -100, math.inf]), device=device).tolist() == [1, -1, 1]


def test_a_kernel_for_any_device_is_strict():
    fused = wgfuse.fuse(kahan, dtype="float32")
    assert "const wg_strict = true;" in fused.wgsl([0.1])
    assert "wg_strict" not in fused.wgsl([0.1], device=driver("", False))


@pytest.mark.parametrize("checked", [False, True], ids=["plain", "checked"])
def test_float64_is_emulated_where_the_drivers_own_is_loose(checked):
    device = driver("regroup", checked)
    found = wgfuse.fuse(lambda r: r[0] + -1e9 * (1 - r[1])).map([(0.1, 1.0)], device=device)
    assert (found == 0.1) == checked
    assert device.tuning(1).float64 != checked


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore:Most candidates had the very same score")
def test_a_search_keeps_to_its_constraint():
    def bowl(p):
        return math.inf if p[0] < 1 else p[0] ** 2 + p[1] ** 2

    def best(device):
        options = {"population": 32, "generations": 40, "seed": 0, "dtype": "float32"}
        return wgfuse.minimize(bowl, [(-5, 5)] * 2, device=device, **options)

    assert best(driver("finite", False)).x[0] < 1
    assert 1 <= best(hostile()).x[0] < 1.05


@pytest.mark.thorough
def test_a_language_model_notices_a_weight_that_is_not_finite(monkeypatch):
    usual = random_model._uniform
    monkeypatch.setattr(random_model, "_uniform", lambda *args: usual(*args[:3], math.nan, 1))

    def reply(device):
        model = Model.random(16, 1, 1, context=8, schedule="thread", device=device)
        return list(model.generate_ids([1], max_tokens=1))

    assert len(reply(driver("finite", False))) == 1
    with pytest.raises(ModelError, match="not finite"):
        reply(hostile())


@pytest.mark.thorough
@pytest.mark.parametrize("case", [*language_models.CASES.values(), tensors.tensor_kernels])
def test_the_kernels_of_models_stay_right(case):
    case(hostile())
