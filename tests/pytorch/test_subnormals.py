"""Numbers below 1.2e-38, which a GPU would flush to zero, against eager PyTorch on the CPU."""

import math

import pytest
import torch
import torch.nn.functional as F
from support.tensors import compiled, moved

from wgfuse.torch import explain

LEAST = 2.0**-149
UNARY = """
neg abs sign relu sqrt rsqrt reciprocal log log2 log10 log1p expm1 floor ceil trunc round sin tan
asin atan sinh tanh asinh atanh erf lgamma square bfloat16 bool
"""
BINARY = "add sub mul div maximum minimum fmax fmin lt le eq hypot atan2 copysign"


def numbers(count, low=-151, high=127):
    """Half are near the subnormal range, and the rest are anywhere."""
    exponents = torch.cat([torch.randint(low, -115, [count]), torch.randint(low, high, [count])])
    values = torch.randn(2 * count).double().clamp(-1.9, 1.9) * 2.0 ** exponents.double()
    odd = torch.tensor([0.0, -0.0, LEAST, -LEAST, 1.0, math.inf, -math.inf, math.nan])
    both = torch.cat([values.float(), odd.repeat(count // 40)])
    return both[torch.randperm(len(both))]


def assert_alike(found, expected, rtol=1e-5, atol=LEAST):
    """With no absolute tolerance but the last place of a subnormal number."""
    found, expected = found.cpu().double(), expected.double()
    torch.testing.assert_close(found, expected, rtol=rtol, atol=atol, equal_nan=True)


@pytest.mark.sampled(4)
@pytest.mark.parametrize("name", UNARY.split())
def test_functions_of_one_number(name):
    x = numbers(400, high=-2)
    assert_alike(getattr(moved(x), name)(), getattr(x, name)())


@pytest.mark.sampled(3)
@pytest.mark.parametrize("name", BINARY.split())
def test_functions_of_two_numbers(name):
    a, b = numbers(2000), numbers(2000)
    assert_alike(getattr(moved(a), name)(moved(b)), getattr(a, name)(b))


@pytest.mark.parametrize("function", [torch.fmod, torch.remainder, torch.floor_divide])
def test_remainders(function):
    """In float32, eager's remainder is NaN where the quotient overflows."""
    a, b = numbers(2000, high=-30), numbers(2000, high=-30)
    assert_alike(function(*moved([a, b])), function(a.double(), b.double()).float())


@pytest.mark.parametrize(
    ("function", "low", "high"),
    [
        (torch.exp, -106, -85),
        (torch.exp2, -152, -120),
        (torch.sigmoid, -92, -60),
        (torch.erfc, 9, 10.5),
        (lambda x: 0.5**x, 120, 152),
        (lambda x: (-0.25) ** x.round(), 60, 77),
        (lambda x: torch.full_like(x, 1e-41) ** x, -0.9, 1.1),
    ],
)
def test_results_that_fade_out(function, low, high):
    x = torch.linspace(low, high, 500)
    assert_alike(function(moved(x)), function(x), rtol=2e-5)


@pytest.mark.sampled(3)
def test_the_logarithm_of_a_softmax(any_driver):
    x = torch.tensor([0.0, -95.0])
    for found in compiled(lambda x: x.softmax(0).log())(x), moved(x).softmax(0).log():
        assert found.tolist() == pytest.approx([0, -95], abs=1e-3)


def mixture(x):
    return ((x - 92).exp() @ x.mT.sigmoid()).log()


@pytest.mark.sampled(7)
@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.special.entr(F.pad(x - 92, (0, 1)).softmax(-1)).sum(-1).log(),
        lambda x: (p := (x - 92).exp()) / p.sum(-1, keepdim=True),
        lambda x: (x * 1e-20).norm(dim=-1),
        lambda x: (x.sigmoid()[:, :8] * 2e-5).prod(-1).log(),
        lambda x: (x - 92).exp().cumsum(-1).log(),
        lambda x: (x * 1e-40).argmax(-1),
        lambda x: (x * 1e-39).mean(-1).abs().log(),
        mixture,
        lambda x: (p := (x - 94).exp()) / (p @ x.mT.exp()).mean(-1, keepdim=True),
        lambda x: F.conv1d((x[None] - 92).exp(), x[None, :, :3].exp()).log(),
    ],
)
def test_what_passes_through_the_subnormal_range(either_tuning, function):
    x = torch.randn(9, 40)
    assert_alike(compiled(function)(x), function(x), rtol=2e-3, atol=0)


@pytest.mark.thorough
def test_other_products_keep_their_fast_kernels():
    def is_gradual(function):
        report = explain(function, torch.ones(9, 40))
        (at,) = {n for n, names in enumerate(report.operations) if "mm" in names}
        return "total0_0" in report.wgsl(at)

    assert is_gradual(mixture)
    assert not is_gradual(lambda x: (x @ x.mT + 1e-6).log())
    assert not is_gradual(lambda x: x / (x @ x.mT).norm())
    assert not is_gradual(lambda x: x / ((y := x @ x.mT) * y).sum().sqrt())
