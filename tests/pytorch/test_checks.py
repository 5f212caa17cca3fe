"""What eager PyTorch refuses on the CPU is refused here too, and what it takes is taken."""

import math
import warnings

import pytest
import torch
import torch.nn.functional as F
from support.tensors import assert_close, compiled, moved

import wgfuse

X = torch.tensor([[0.1, 0.5, 0.9], [0.0, 1.0, 0.3]])
POOLED = torch.ones(1, 2, 1, 1)


def ways(function):
    """Compiled, and then eager on the device."""
    ours = compiled(function, strict=False)

    def quietly(run, *arguments):
        with warnings.catch_warnings(action="ignore", category=wgfuse.WgfuseWarning):
            return run(*arguments)

    return lambda *it: quietly(ours, *it), lambda *it: quietly(function, *moved(it))


@pytest.mark.sampled(4)
@pytest.mark.parametrize(
    ("function", "x", "good", "bad", "message"),
    [
        (lambda t, p: F.binary_cross_entropy(p, t), X[0, 1], 1.0, 1.5, "between 0 and 1"),
        (lambda t, p: F.binary_cross_entropy(p, t), X[0, 1], 0.0, math.nan, "between 0 and 1"),
        (F.binary_cross_entropy, X[0], [0, 1, 0.5], [0, 1, -0.1], "between 0 and 1"),
        (F.multilabel_margin_loss, X[0], [2, -1, 0], [2, -1, 3], "neither a class nor -1"),
        (torch.quantile, X, [0.0, 1.0], [-0.1, 1.0], "q is not between|q values must"),
        (lambda x, q: x.nanquantile(q=q), X, 0.5, 1.01, "q is not between|q values must"),
        (lambda x, i: F.max_unpool2d(x, i.view_as(x), 2), POOLED, [3, 0], [4, 0], "outside"),
        (lambda x, i: F.max_unpool2d(x, i.view_as(x), 2), POOLED, [3, 0], [0, -1], "outside"),
        (
            lambda x, i: F.max_unpool3d(x, i.view_as(x), 2),
            POOLED[..., None],
            [7, 0],
            [8, 0],
            "outside",
        ),
        (lambda x, i: x.index_fill(1, i, 2), X, [-1, -3], [0, -4], "out of range"),
        (lambda x, v: x.masked_fill(x > 0, v), X.half(), -math.inf, -1e9, "without overflow"),
        (lambda x, v: (torch._assert_async(v > 0), x + 1)[1], X, 1, 0, "assertion|nonzero"),
        (lambda x, i: F.one_hot(i, 3), X, [2, 0], [3, 0], ""),
        (F.cross_entropy, X, [2, -100], [0, -1], "out of range"),
    ],
)
def test_values_in_tensors(function, x, good, bad, message):
    good, bad = torch.tensor(good), torch.tensor(bad)
    with pytest.raises((RuntimeError, IndexError)):
        function(x, bad)
    for run in ways(function):
        with pytest.raises((RuntimeError, IndexError), match=message or None):
            run(x, bad)
        assert_close(run(x, good), function(x, good))


@pytest.mark.sampled(4)
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.half().masked_fill(x > 0, -1e9),
        lambda x: x.clone().fill_(1e50),
        lambda x: torch.full_like(x, 300, dtype=torch.uint8),
        lambda x: x.new_full([2], 1e9, dtype=torch.half),
        lambda x: x.half().clamp(max=1e9),
        lambda x: x.to(torch.int8).clamp_max(300),
        lambda x: F.pad(x.half(), (1, 1), value=1e9),
        lambda x: x.half().scatter(1, x.long(), 1e9),
        lambda x: F.hardtanh(x.half(), -1e9, 1e9),
        lambda x: x.add(x, alpha=1e50),
        lambda x: F.smooth_l1_loss(x, x, beta=-1.0),
        lambda x: F.celu(x, 0.0),
        lambda x: x.mvlgamma(0),
    ],
)
def test_python_numbers_get_eagers_own_error(function):
    with pytest.raises(RuntimeError) as eager:
        function(X)
    for run in ways(function):
        with pytest.raises(RuntimeError) as ours:
            run(X)
        assert str(ours.value) == str(eager.value)


@pytest.mark.sampled(3)
@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
def test_the_padding_of_multilabel_targets_is_no_class(reduction):
    loss, x = torch.nn.MultiLabelMarginLoss(reduction=reduction), torch.randn(6, 4)
    targets = torch.randint(-1, 4, [6, 4])
    for run in ways(lambda *it: loss(*it)):
        assert_close(run(x, targets), loss(x, targets))


def test_numbers_at_the_limits_keep_their_kernels():
    def function(x):
        least = x.half().masked_fill(x > 0.6, torch.finfo(torch.half).min)
        return least.clamp(max=math.inf), torch.full_like(x, -1, dtype=torch.uint8), least + 1e9

    assert_close(compiled(function)(X), function(X))


def test_a_check_is_part_of_the_kernel_and_of_the_cpus_fallback():
    assert wgfuse.torch.explain(F.binary_cross_entropy, X, X).dispatches == 1
    for run in ways(F.binary_cross_entropy):
        with pytest.raises(RuntimeError, match="between 0 and 1"):
            run(X.double() + 1, X.double())
