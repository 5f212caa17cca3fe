"""Random chains of operations, compiled whole. They test fusion, views and the reuse of buffers."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import assume, given
from hypothesis import strategies as st
from support.effort import THOROUGH, examples, rarely
from support.tensors import assert_close, compiled, moved, on_some_driver, planning, tensors

# Each takes two matrices of one shape, and gives a third.
STEPS = [
    lambda a, b: a + b,
    lambda a, b: torch.tanh(a) * b,
    lambda a, b: F.silu(a @ b.t() @ b / b.numel()),
    lambda a, b: a.softmax(-1) - b.softmax(0),
    lambda a, b: F.layer_norm(a + torch.arange(a.shape[1], device=a.device), a.shape[1:]),
    lambda a, b: a - b.mean(0) + a.amax(1, keepdim=True),
    lambda a, b: a.t().reshape(a.shape),
    lambda a, b: a.flatten().flip(0).view(a.shape[::-1]).t(),
    lambda a, b: torch.cat([-b[:, 1:], a[:, :1]], 1),
    lambda a, b: a[:1].expand_as(b).clone(),
    lambda a, b: a[(torch.arange(len(a), device=a.device) * 2) % len(a)],
    lambda a, b: a.cumsum(1) / a.shape[1],
    lambda a, b: F.avg_pool2d(a[None], 3, 1, 1)[0],
    lambda a, b: F.pad(a, [1, 1]).unfold(1, 3, 1).sum(-1) / 3,
    lambda a, b: (a[:1] @ b.t()).t().relu() / a.shape[1] + b,
    lambda a, b: F.silu(a @ (a.t() @ b) / a.numel()) * torch.tanh(a @ (b.t() @ b) / a.numel()),
    lambda a, b: a + b.sum() / b.numel(),
    lambda a, b: torch.stack([a, b]).unbind()[1],
    lambda a, b: a.mul_(0.5),
    lambda a, b: a.copy_(b.roll(1, 0)),
    lambda a, b: (a[1:2].copy_(b[:1] + 1), a)[1],
    lambda a, b: (a[:, 0].zero_(), b)[1],
    lambda a, b: a.index_put_((torch.arange(2, device=a.device),), b[-2:] * 2),
]
numbers = st.integers(0, 20)
recipes = st.lists(st.tuples(st.sampled_from(STEPS), numbers, numbers), min_size=3, max_size=8)
shapes = st.tuples(st.sampled_from([6, 2, 3, 17, 0]), st.sampled_from([8, 2, 5, 36, 0]))


def function_for(recipe):
    def function(x, y):
        values = [x, y]
        for step, a, b in recipe:
            values.append(step(values[-1 - a % len(values)], values[-1 - b % len(values)]))
        return values[-1], values[len(values) // 2], values[-2][1:].t()

    return function


@pytest.mark.sampled(8)
@pytest.mark.parametrize("part", range(8))  # Each has its own examples, so workers can share them.
@examples(5, 50)
@given(st.data(), recipes, st.booleans(), st.booleans(), st.booleans())
def test_random_graphs(part, data, recipe, hardware, dynamic, stays):
    function = function_for(recipe)
    ours = compiled(function, dynamic, fuse=data.draw(st.sampled_from([True, True, False])))
    for _ in range(1 + dynamic):
        shape = data.draw(shapes)
        given = [data.draw(tensors(shape)) / 2 for _ in range(2)]
        exact = moved(given, lambda x: x.double())
        try:
            expected = function(*exact)
        except (RuntimeError, IndexError):
            assume(0 not in shape)  # PyTorch refuses some steps for an empty matrix.
            raise
        with on_some_driver(part, len(recipe)), planning(hardware=hardware, bindings=8):
            given = moved(given) if stays else given
            found = ours(*given)
        for a, b in zip([*found, *given], [*expected, *exact], strict=True):
            torch.testing.assert_close(a.cpu().double(), b, rtol=1e-4, atol=1e-4)


KERNEL = torch.linspace(-1, 1, 8 * 2 * 9).view(8, 2, 3, 3)
ON_PICTURES = [
    lambda x: F.conv2d(x, KERNEL, stride=2, padding=1).relu(),
    rarely(lambda x: F.scaled_dot_product_attention(x[..., :2, :2], *[x[..., :2].flip(2)] * 2)),
    rarely(lambda x: F.conv_transpose2d(x, KERNEL.transpose(0, 1), stride=2, padding=1)),
    rarely(lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True)),
    rarely(lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False)),
    rarely(lambda x: (F.adaptive_avg_pool2d(x, [3, 2]), F.adaptive_avg_pool2d(x, 1))),
    rarely(lambda x: F.interpolate(x, scale_factor=2, mode="bilinear")),
    rarely(lambda x: F.pad(x, [1, 1, 1, 0], "reflect")[:, :, -5:40:2, 1:-1] + 1),
    rarely(lambda x: (F.group_norm(x, 2), x.flatten().cumsum(0) / 100, x.flatten(1).argmax(1))),
    rarely(lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True)),
    rarely(lambda x: torch.cat(x.chunk(2, 3)[::-1], 3).roll(3, 2).tril()),
]


@pytest.mark.parametrize("function", ON_PICTURES)
def test_sizes_that_change_across_the_thresholds_of_a_plan(function):
    """Both tunings share what Dynamo compiles, which takes most of the time."""
    ours = compiled(function, dynamic=True)
    more = [(2, 3, 3), (5, 70, 33), (2, 12, 6), (3, 6, 300), (2, 130, 65)] * THOROUGH
    for batch, height, width in [(3, 7, 6), (4, 9, 11), *more]:
        x = torch.randn(batch, 2, height, width)
        for hardware in False, True:
            with planning(hardware=hardware):
                assert_close(ours(x), function(x))
