"""An int64 that outgrows a kernel's 32 bits gives eager PyTorch's answer."""

import pytest
import torch
from support.tensors import assert_close, compiled, moved

import wgfuse
from wgfuse.pytorch import streams
from wgfuse.pytorch.eager import operations
from wgfuse.torch import UnsupportedOperation, explain

TIMES = torch.tensor([1_700_000_000, 1_700_000_030, 1_700_000_090])
WAYS = ["compiled", "compiled on the device", "eager on the device"]


@pytest.fixture(autouse=True)
def nothing_has_warned(monkeypatch):
    monkeypatch.setattr(operations, "_warned", set())


def check(way, function, *arguments):
    """Results and arguments must both end as eager PyTorch leaves them."""
    theirs = moved(arguments, torch.clone)
    ours = moved(arguments, torch.clone) if way == "compiled" else moved(arguments)
    run = function if way.startswith("eager") else compiled(function, strict=False)
    torch.manual_seed(1)
    with pytest.warns(wgfuse.WgfuseWarning):
        found = run(*ours)
    torch.manual_seed(1)
    assert_close((found, ours), (function(*theirs), theirs))


@pytest.mark.sampled(4)
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    "function",
    [
        lambda t: t.sum(),
        lambda t: t * 1000,
        lambda t: (t // 2**14) ** 2,
        lambda t: (t.float() * 4).long(),
        lambda t: t[(t * 2) // 1_700_000_001],  # In 32 bits, the index would be out of range.
        lambda t: t.double().mul(1000).long() - t,
    ],
)
def test_the_answer_is_that_of_eager(way, function):
    check(way, function, TIMES)


def counted_first(t, calls, cache, at):
    calls.add_(1)
    return (t + calls.sum().long()).cumsum(0)


def in_place(t, calls, cache, at):
    return t.sub_(at).mul_(at + 1)  # The first element does not overflow.


def swapped(t, calls, cache, at):
    old = cache[at].sum()
    cache[at] = cache[at] + calls
    return (t + old.long()).sum()


def accumulated(t, calls, cache, at):
    cache.index_add_(0, at, calls)
    return (t + cache.sum().long()).sum()


def overwritten(t, calls, cache, at):
    cache.index_copy_(0, at + 1, calls)
    return (t + cache.sum().long()).sum()


def drawn(t, calls, cache, at):
    return (t + torch.randint(1000, [3], device=t.device)).sum(), torch.rand(2)


@pytest.mark.sampled(4)
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    "function", [counted_first, in_place, swapped, accumulated, overwritten, drawn]
)
def test_nothing_is_done_twice(way, function):
    check(way, function, TIMES, torch.ones(3), torch.arange(5.0), torch.arange(3))


def test_a_cache_is_still_written_in_place_at_a_position_that_may_overflow():
    def step(cache, length, key):
        cache.index_copy_(0, torch.arange(1, device="webgpu") + length, key)
        length.add_(1)
        return cache.sum(0)

    cache, length, key = moved([torch.zeros(500, 8), torch.tensor(3), torch.ones(1, 8)])
    (program,) = explain(step, cache, length, key).programs()
    spare = [it.words for name, it in program.buffers.items() if name.startswith("temporary")]
    assert max(spare) < 500
    assert (length.item(), cache[3].sum().item()) == (4, 8)


def test_it_is_told_as_other_fallbacks_are_and_later_calls_use_the_kernels():
    def function(t):
        return t * 1000

    ours = compiled(function, strict=False)
    with pytest.warns(wgfuse.WgfuseWarning) as caught:
        assert_close([ours(TIMES), ours(TIMES)], [TIMES * 1000] * 2)
    assert [str(each.message) for each in caught if each.category is wgfuse.WgfuseWarning] == [
        "wgfuse has no kernel for aten.mul with an integer beyond 32 bits, so its whole graph runs "
        "on the CPU."
    ]
    before = streams.current().dispatches
    assert ours(torch.arange(3)).tolist() == [0, 1000, 2000]
    assert streams.current().dispatches == before + 1
    assert explain(function, TIMES).fallbacks == ["aten.mul"]
    with pytest.raises(UnsupportedOperation, match="beyond 32 bits"):
        compiled(function)(TIMES)


def test_a_wide_number_between_the_elements_of_a_view_is_seen_by_a_later_view():
    x, ours = torch.tensor([1, 2**40, 3, 4, 5]), compiled(torch.neg, dynamic=True, strict=False)
    assert ours(x[::2]).tolist() == [-1, -3, -5]
    with pytest.warns(wgfuse.WgfuseWarning, match="beyond 32 bits"):
        assert_close(ours(x.as_strided([2], [1], 0)), -x[:2])
