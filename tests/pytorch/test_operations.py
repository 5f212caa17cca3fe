"""Each core operation on the device against eager PyTorch, over shapes, strides and types."""

import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import assume, given
from hypothesis import strategies as st
from support.effort import examples
from support.hostile import Hostile
from support.tensors import (
    EVERY,
    FLOATS,
    INTEGERS,
    SPECIAL,
    assert_close,
    check_eager,
    compiled,
    moved,
    on_some_driver,
    planning,
    running_on,
    shapes,
    sizes,
    tensors,
    widened,
)
from support.tuned import at_default_limits

from wgfuse.runtime.verdicts import Verdict

NUMBERS = *FLOATS, *INTEGERS
WHOLE = *INTEGERS, torch.bool
few = examples(3, 40)
some = examples(4, 150)
filled = sizes.filter(bool)

UNARY = {
    **dict.fromkeys(["neg", "abs", "sign", "floor", "ceil", "trunc", "round", "relu"], NUMBERS),
    **dict.fromkeys(["isnan", "isinf", "signbit", "logical_not", "sqrt", "sigmoid"], EVERY),
    **dict.fromkeys(
        "rsqrt reciprocal exp exp2 expm1 log log2 log10 log1p sin cos tan".split(), FLOATS
    ),
    **dict.fromkeys(
        "asin acos atan sinh cosh tanh asinh acosh atanh erf erfc lgamma".split(), FLOATS
    ),
    "bitwise_not": WHOLE,
}
BINARY = {
    **dict.fromkeys("add mul div maximum minimum fmax fmin lt le gt ge eq ne".split(), EVERY),
    **dict.fromkeys(["logical_and", "logical_or", "logical_xor"], EVERY),
    **dict.fromkeys(["bitwise_and", "bitwise_or", "bitwise_xor"], WHOLE),
    **dict.fromkeys(["pow", "atan2", "hypot", "copysign", "fmod", "remainder"], FLOATS[:1]),
    "sub": NUMBERS,
}


def check_example(function, *arguments, oracle=None):
    """For the tests in which each example has kernels of its own that are slow to compile.

    It is not for a variance or a norm that takes one, over which SwiftShader spends ten seconds.
    """
    with on_some_driver(*arguments):
        check_eager(function, *arguments, oracle=oracle)


def axis_of(data, shape):
    rank = max(len(shape), 1)
    return data.draw(st.integers(-rank, rank - 1))


def narrower(data, shape):
    """A shape that broadcasts to this one."""
    start = data.draw(st.integers(0, len(shape)))
    return tuple(size if data.draw(st.booleans()) else 1 for size in shape[start:])


@pytest.mark.sampled(5)
@pytest.mark.parametrize("name", UNARY)
@few
@given(st.data(), shapes())
def test_unary(name, data, shape):
    x = data.draw(tensors(shape, data.draw(st.sampled_from(UNARY[name])), special=True))
    check_eager(getattr(torch, name), x)


@pytest.mark.sampled(4)
@pytest.mark.parametrize("name", BINARY)
@few
@given(st.data(), shapes())
def test_binary_with_broadcasting_and_promotion(name, data, shape):
    types = st.sampled_from(BINARY[name])
    a = data.draw(tensors(shape, data.draw(types), special=True))
    b = data.draw(tensors(narrower(data, shape), data.draw(types), special=True))
    function = getattr(torch, name)  # In float32, PyTorch's remainder of 1e20 by 1e-20 is NaN.
    check_eager(function, a, b, oracle=widened(function) if name in ("fmod", "remainder") else None)


@pytest.mark.thorough
def test_every_function_at_every_special_value(any_driver):
    x = torch.tensor([*SPECIAL, 0.5, -2.5, 3.5, 88.0, -104.0, 1000.0, 3e38])
    unary = [getattr(torch, name) for name in UNARY if torch.float32 in UNARY[name]]
    binary = [getattr(torch, name) for name in BINARY if torch.float32 in BINARY[name]]

    def every(a, b):
        return [function(a) for function in unary] + [function(a, b) for function in binary]

    found = compiled(every)(x[:, None], x)
    for ours, function in zip(found, unary + binary, strict=True):
        arguments = (x[:, None], x)[: 1 + (function in binary)]
        expected = function(*(each.double() for each in arguments)).to(ours.dtype)
        torch.testing.assert_close(
            ours,
            expected,
            rtol=3e-5,
            atol=1e-37,
            equal_nan=True,
            msg=lambda text: f"{function.__name__}: {text}",
        )


@pytest.mark.sampled(3)
@pytest.mark.parametrize(
    "function",
    [
        torch.floor_divide,
        torch.remainder,
        torch.fmod,
        lambda a, b: torch.div(a, b, rounding_mode="trunc"),
        lambda a, b: (a << b.abs() % 7, a >> b.abs()),
        lambda a, b: (a.bitwise_left_shift(b.abs() % 7), a.bitwise_right_shift(b.abs())),
        lambda a, b: torch.add(a, b, alpha=3) + a**2,
    ],
)
@few
@given(st.data(), shapes(), st.sampled_from([torch.int64, torch.int32, torch.int8]))
def test_integer_arithmetic(function, data, shape, dtype):
    a, b = data.draw(tensors(shape, dtype)), data.draw(tensors(shape, dtype))
    check_eager(function, a, b.masked_fill(b == 0, -3))


@pytest.mark.sampled(4)
@pytest.mark.parametrize(
    "function",
    [
        *(F.gelu, F.silu, F.elu, F.leaky_relu, F.hardswish, F.softplus, F.mish, F.relu6),
        lambda x: F.gelu(x, approximate="tanh"),
        lambda x: (x.clamp(-1, 0.5), x.clamp(min=x.flip(-1)), torch.where(x > 0, x, 2.0)),
        lambda x: (x**2, x**0.5, x**-0.5, 2**x, x * 0, x - x),
    ],
)
@few
@given(st.data(), shapes(1), st.sampled_from(FLOATS))
def test_activations(function, data, shape, dtype):
    check_eager(function, data.draw(tensors(shape, dtype)))


@some
@given(st.data(), shapes(), st.sampled_from(EVERY), st.sampled_from(EVERY))
def test_casts(data, shape, old, new):
    x = data.draw(tensors(shape, old, special=new.is_floating_point or new is torch.bool))
    check_eager(lambda x: x.to(new), x.abs() if old.is_floating_point and new is torch.uint8 else x)


@pytest.mark.parametrize("dtype", FLOATS[1:])
def test_sixteen_bit_floats_are_read_and_rounded_to_the_bit(dtype):
    every = torch.arange(-(2**15), 2**15).short().view(dtype)
    every = every[every.isnan() | (every.float().abs() > 2e-38) | (every == 0)]
    halves = every[:-1].float() / 2 + every[1:].float() / 2
    given = torch.cat([halves, halves.nextafter(halves * 2), torch.tensor([65519.0, 65520, 1e30])])
    for x, new in (every, torch.float32), (given, dtype):
        found = x.to("webgpu").to(new).cpu()
        torch.testing.assert_close(found, x.to(new), rtol=0, atol=0, equal_nan=True)


@few
@given(st.integers(-9, 9), sizes, st.integers(1, 3), st.sampled_from(NUMBERS[:1] + INTEGERS[:2]))
def test_tensors_made_from_nothing(start, count, step, dtype):
    def make(like):
        on = {"dtype": dtype, "device": like.device}
        steps = torch.arange(start, start + count * step, step, **on)
        return steps, torch.full([count, 3], start, **on), torch.eye(count, **on), like.new_ones(2)

    check_eager(make, torch.zeros(1))


REDUCTIONS = {
    **dict.fromkeys(["sum", "any", "all", "count_nonzero"], EVERY),
    **dict.fromkeys(["amax", "amin"], EVERY),
    **dict.fromkeys(["mean", "var", "std", "var_mean", "logsumexp"], FLOATS),
}


@pytest.mark.sampled(6)
@pytest.mark.parametrize("name", REDUCTIONS)
@examples(3, 60)
@given(st.data(), shapes(1, 4))
def test_reductions(either_tuning, name, data, shape):
    x = data.draw(tensors(shape, data.draw(st.sampled_from(REDUCTIONS[name])), name[0] == "a"))
    dims = data.draw(st.lists(st.integers(0, len(shape) - 1), min_size=1, unique=True))
    assume(name not in ("amax", "amin") or all(shape[dim] for dim in dims))
    keep = {} if name == "count_nonzero" else {"keepdim": data.draw(st.booleans())}

    def function(x):
        return getattr(torch, name)(x, dims, **keep)

    check = check_eager if name in ("var", "std", "var_mean") else check_example
    check(function, x, oracle=widened(function))


@pytest.mark.sampled(5)
@pytest.mark.parametrize("name", ["max", "min", "argmax", "argmin", "cumsum"])
@examples(3, 60)
@given(st.data(), shapes(), st.sampled_from(NUMBERS))
def test_extremes_and_running_totals(either_tuning, name, data, shape, dtype):
    x, dim = data.draw(tensors(shape, dtype, special=name != "cumsum")), axis_of(data, shape)
    assume(name == "cumsum" or not shape or shape[dim])

    def function(x):
        return getattr(torch, name)(x, dim)

    check_example(function, x, oracle=widened(function))


@few
@given(st.data(), shapes(1, 2))
def test_products_along_an_axis(data, shape):
    x = 1 + data.draw(tensors(shape)) / 10
    check_eager(lambda x: (x.prod(), x.prod(0), x.cumprod(-1)), x)


def test_a_lane_that_ends_one_reduction_first_still_takes_part_in_the_next():
    with running_on(at_default_limits(quickest=True)), planning(hardware=True):
        assert torch.tensor([-16, 19, -7]).to("webgpu").argmax().item() == 1


@pytest.mark.sampled(2)
def test_reductions_that_are_too_long_for_one_workgroup(either_tuning):
    x, counts = torch.randn(2, 70_001), torch.randint(-5, 9, [40_000])
    x[1, [50_000, 60_000]] = 9

    def function(x, counts):
        return x.mean(), x.argmax(1), x.softmax(1) * 1e4, counts.cumsum(0), x[0] @ x[1]

    assert_close(compiled(function)(x, counts), widened(function)(x, counts))


@pytest.mark.sampled(5)
@pytest.mark.parametrize(
    ("check", "function"),
    [
        (check_example, lambda x, w: (x.softmax(1), x.log_softmax(-1))),
        (check_eager, lambda x, w: F.layer_norm(x.movedim(1, -1), w.shape, w, w.flip(0))),
        (check_example, lambda x, w: F.rms_norm(x.movedim(1, -1), w.shape, w, 1e-6)),
        (check_eager, lambda x, w: F.group_norm(x, 2, w, w.flip(0))),
        (check_example, lambda x, w: F.batch_norm(x, w, w * w + 1, w, w.flip(0))),
    ],
)
@few
@given(st.data(), sizes, filled, sizes, st.sampled_from(FLOATS))
def test_softmax_and_norms(either_tuning, check, function, data, batch, channels, length, dtype):
    x = data.draw(tensors((batch, 2 * channels + 2, length), dtype))
    check(function, x, data.draw(tensors(x.shape[1:2], dtype)), oracle=widened(function))


@pytest.mark.sampled(3)
def test_a_norm_loses_nothing_to_a_large_mean_nor_softmax_to_a_large_score(any_driver):
    x = torch.tensor([[4097.0, 4098, 4099, 4102], [7e4, -math.inf, 7e4, 0], [-math.inf] * 4])
    check_eager(lambda x: (F.layer_norm(x[0], [4]), x.softmax(-1)), x)


def non_finite(x, scores, seen):
    masked = F.scaled_dot_product_attention(scores, scores, scores, seen)
    kinds = (x * x).isinf(), (x - x).isnan(), x < math.inf, x != x, x.nan_to_num()
    return kinds, (x + 1e8) - 1e8, x * 0, x.amax(), x.argmax(), x.half(), x / 41, masked


def with_infinities():
    x = torch.tensor([1e30, math.inf, 41, math.nan, -math.inf, 3])
    return x, torch.randn(1, 2, 5, 8), torch.ones(5, 5, dtype=torch.bool).tril(-1)


@pytest.mark.sampled(6)
def test_infinity_and_nan_survive_fast_math(any_driver, either_tuning):
    given = with_infinities()
    assert_close(compiled(non_finite)(*given), non_finite(*given))


@pytest.mark.thorough
def test_they_would_not_in_plain_kernels():
    given = with_infinities()
    with running_on(Hostile("finite", verdict=Verdict())), pytest.raises(AssertionError):
        assert_close(compiled(non_finite)(*given), non_finite(*given))


edges = st.sampled_from([5, 1, 8, 3, 33, 16, 0, 70])


@examples(3, 200)
@given(st.data(), edges, edges, edges, st.sampled_from([*FLOATS, torch.int64]), st.booleans())
def test_matrix_products(either_tuning, data, rows, depth, columns, dtype, batched):
    batch = (data.draw(sizes.filter(lambda size: size < 6)),) * batched
    a = data.draw(tensors((*batch, rows, depth), dtype))
    b = data.draw(tensors((*batch, depth, columns), dtype))
    bias = data.draw(tensors(narrower(data, (rows, columns)), dtype))

    def function(a, b, bias):
        return (torch.baddbmm if batched else torch.addmm)(bias, a, b, beta=2)

    check_example(function, a, b, bias, oracle=widened(function))


@pytest.mark.sampled(2)
@examples(2, 100)
@given(st.data(), st.sampled_from([2, 1, 3]), st.booleans(), st.sampled_from(FLOATS))
def test_convolutions(either_tuning, data, rank, transposed, dtype):
    def each(*choices):
        return [data.draw(st.sampled_from(choices)) for _ in range(rank)]

    groups, inputs, outputs = (data.draw(st.sampled_from(it)) for it in ([1, 2], [3, 1], [6, 1]))
    stride = each(2, 1, 3)
    settings = {"stride": stride, "padding": each(1, 0), "dilation": each(1, 2), "groups": groups}
    if transposed:
        settings["output_padding"] = [data.draw(st.integers(0, by - 1)) for by in stride]
    x = data.draw(
        tensors((data.draw(st.sampled_from([2, 1, 0])), groups * inputs, *each(7, 5, 6)), dtype)
    )
    pair = (groups * inputs, outputs) if transposed else (groups * outputs, inputs)
    weight = data.draw(tensors((*pair, *each(3, 1, 2)), dtype))
    bias = data.draw(st.none() | tensors((groups * outputs,), dtype))

    def function(*operands):
        return getattr(F, f"conv{'_transpose' * transposed}{rank}d")(*operands, **settings)

    check_example(function, x, weight, bias, oracle=widened(function))


@pytest.mark.sampled(2)
@pytest.mark.parametrize("kind", ["max", "avg", "adaptive_max", "adaptive_avg"])
@examples(4, 100)
@given(st.data(), st.sampled_from([2, 1, 3]), st.booleans(), st.booleans())
def test_pooling(kind, data, rank, rounds_up, counts_padding):
    def each(*choices):
        return [data.draw(st.sampled_from(choices)) for _ in range(rank)]

    batch = data.draw(st.sampled_from([2, 1, 0]))
    x = data.draw(tensors((batch, 3, *each(7, 5, 8)), special="max" in kind))
    settings = {"return_indices": True} if "max" in kind else {}
    if "adaptive" not in kind:
        settings |= {"stride": each(2, 1, 3), "padding": each(1, 0), "ceil_mode": rounds_up}
        settings |= (
            {"dilation": each(1, 2)} if kind == "max" else {"count_include_pad": counts_padding}
        )
    window = each(3, 2, 9, 1) if "adaptive" in kind else each(3, 2)
    check_example(lambda x: getattr(F, f"{kind}_pool{rank}d")(x, window, **settings), x)


@pytest.mark.sampled(2)
@examples(2, 100)
@given(st.data(), st.sampled_from([5, 1, 9]), st.sampled_from([7, 1, 300]), st.sampled_from(FLOATS))
def test_attention(either_tuning, data, queries, keys, dtype):
    depth, shared = data.draw(st.sampled_from([8, 5, 64])), data.draw(st.sampled_from([2, 1, 4]))
    device = data.draw(st.sampled_from(["webgpu", "cpu"]))
    width = data.draw(st.sampled_from([depth, 12, 260]))
    q = data.draw(tensors((2, 4, queries, depth), dtype)) / 2
    k, v = (data.draw(tensors((2, shared, keys, size), dtype)) for size in (depth, width))
    mask_shape = (*narrower(data, (2, 4)), queries, keys)
    mask = data.draw(tensors(mask_shape, torch.bool) | tensors(mask_shape, dtype) | st.none())
    settings = {"is_causal": mask is None and data.draw(st.booleans()), "enable_gqa": True}

    def function(*operands):
        return F.scaled_dot_product_attention(*operands, **settings)

    with on_some_driver(q, k, v):
        given = (it if it is None else it.to(device) for it in (q, k, v, mask))
        found = compiled(function)(*given)
    assert_close(found, widened(function)(q, k, v, mask))


@pytest.mark.sampled(3)
@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: F.embedding(i, x.flatten(1)),
        lambda x, i: x.index_select(0, i[:, 0]),
        lambda x, i: x[:, : i.shape[1], 0].gather(0, i[:, : x.shape[1]]),
        lambda x, i: (x[i - len(x)], x.movedim(0, 1)[:, i], x[i, :, i % x.shape[2]]),
        lambda x, i: x.index_put_((i[:, 0].clamp(max=0),), x[-1].clone()),
        lambda x, i: x[:, :1, 0].scatter(0, i[:, :1], 1),
        lambda x, i: x.masked_fill(x > 0, 1),
    ],
)
@examples(3, 60)
@given(st.data(), shapes(3, 3, filled), sizes, st.sampled_from(EVERY))
def test_indexing(function, data, shape, count, dtype):
    index = data.draw(tensors((count, 2), torch.int64, between=(0, shape[0])))
    check_example(function, data.draw(tensors(shape, dtype)), index)


@some
@given(st.data(), filled, sizes, st.sampled_from([torch.float32, torch.int64, torch.bfloat16]))
def test_sums_that_are_scattered(data, bins, count, dtype):
    x, values = (data.draw(tensors((size, 3), dtype)) for size in (bins, count))
    index = data.draw(tensors((count, 3), torch.int64, between=(0, bins)))

    def function(x, index, values):
        return x.scatter_add(0, index, values), x.index_add(0, index[:, 0], values, alpha=2)

    check_eager(function, x, index, values, oracle=widened(function))


def test_many_threads_that_add_to_few_bins_lose_nothing():
    bins = torch.randint(3, [100_000])
    for dtype in torch.float32, torch.int64:
        ones = torch.ones(len(bins), dtype=dtype)
        found = torch.zeros(3, dtype=dtype, device="webgpu").index_add(0, *moved((bins, ones)))
        assert found.tolist() == bins.bincount().tolist()


@some
@given(st.data(), shapes(1), st.lists(sizes, min_size=1, max_size=9))
def test_concatenation(data, shape, lengths):
    dim, types = data.draw(st.integers(0, len(shape) - 1)), st.sampled_from(EVERY)
    parts = [
        data.draw(tensors((*shape[:dim], n, *shape[dim + 1 :]), data.draw(types))) for n in lengths
    ]
    check_eager(lambda *parts: torch.cat(parts, dim), *parts)


@pytest.mark.sampled(3)
@pytest.mark.parametrize(
    "function",
    [
        lambda x: (F.pad(x, [2, -1, 0, 1], value=1), x.repeat(2, 1, 3), x.flip(0), x.roll(2, 1)),
        lambda x: (x.tril(1), x.t().contiguous(), torch.stack([x, x], 1)),
        lambda x: x.slice_scatter(x[:, 1::2].flip(0), 1, 1, None, 2),
    ],
)
@few
@given(st.data(), sizes, sizes, st.sampled_from(EVERY))
def test_rearranging(function, data, rows, columns, dtype):
    check_eager(function, data.draw(tensors((rows, columns + 1), dtype)))


@examples(2, 80)
@given(st.data(), shapes(3, 3), st.sampled_from(EVERY), st.integers(-3, 3), st.integers(1, 3))
def test_views_inside_a_graph(data, shape, dtype, start, step):
    """An eager view only sets strides. Here each is copied, so it goes through a kernel's index."""

    def function(x):
        dense = x.contiguous()
        views = [x.permute(2, 0, 1).reshape(-1), x[:, start::step], x[None].expand(2, *shape)]
        views += [
            x.diagonal(start, 2, 0),
            x.unfold(1, min(shape[1], 2), step),
            *x.split(step, 2)[:2],
        ]
        views += [dense.as_strided([x.numel() // step], [step]), x.unsqueeze(1).squeeze()]
        return [each.clone() for each in views], torch.empty(shape).fill_(2) + torch.tensor([start])

    assume(shape[2] or torch.__version__ >= "2.13")  # Dynamo 2.11 cannot split an empty axis.
    x = data.draw(tensors(shape, dtype))
    assert_close(compiled(function)(x), function(x))


@pytest.mark.parametrize("shape", [(0, 4, 3), (2, 0, 3), (2, 4, 0)])
def test_each_axis_may_be_empty(shape):
    """A few random examples seldom have an empty axis."""

    def function(x):
        none, dim = x.new_zeros(0, dtype=torch.long), shape.index(0)
        return (
            (x.sum(dim), x.mean(dim), x.prod(dim), x.any(dim), x.logsumexp(dim), x.cumsum(dim)),
            (x.softmax(dim), F.layer_norm(x, shape[1:]), F.group_norm(x, 2), x.max(dim - 1)),
            (x @ x.mT, x.mT @ x, x[none], x.index_add(dim, none, x), x.roll(1, dim)),
            (F.pad(x, [1] * 6, value=2), torch.cat([x, x.sum(dim, keepdim=True)], dim)),
        )

    check_eager(function, torch.ones(shape))


def test_pooling_and_attention_of_nothing():
    def function(x, y):
        pooled = F.max_pool2d(x, 2), F.avg_pool2d(x, 2), F.adaptive_avg_pool2d(x, 3)
        attend, none = F.scaled_dot_product_attention, y[:, :, :0]
        return (
            *pooled,
            F.adaptive_max_pool3d(y, 2),
            attend(x, x, x),
            attend(none, y, y),
            attend(y, none, none),
        )

    x, y = torch.randn(0, 2, 5, 4), torch.randn(1, 2, 5, 4)
    check_eager(function, x, y)
    assert_close(compiled(function)(x, y), function(x, y))
