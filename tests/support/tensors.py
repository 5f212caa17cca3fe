"""Random tensors of odd shapes and strides, and comparisons with eager PyTorch on the CPU."""

import math
import warnings
import zlib
from collections import Counter
from contextlib import contextmanager

import pytest
import torch
from hypothesis import strategies as st
from torch.utils._pytree import tree_leaves, tree_map_only

import wgfuse.torch
from support.tuned import at_default_limits
from wgfuse.pytorch import streams
from wgfuse.runtime.resident import ResidentArray
from wgfuse.runtime.stream import CommandStream

FLOATS = torch.float32, torch.float16, torch.bfloat16
INTEGERS = torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8
EVERY = *FLOATS, *INTEGERS, torch.bool
SPECIAL = 0.0, -0.0, 1.0, -1.0, math.inf, -math.inf, math.nan, 1e-20, -1e20, 100.0

sizes = st.sampled_from([2, 3, 1, 5, 4, 8, 7, 0, 33])


def shapes(least=0, most=3, sizes=sizes):
    return st.lists(sizes, min_size=least, max_size=most).map(tuple)


@st.composite
def tensors(draw, shape, dtype=torch.float32, special=False, between=(-20, 20)):
    """Its axes lie in any order, with gaps, and it starts anywhere in its storage."""
    generator = torch.Generator().manual_seed(draw(st.integers(0, 99)))
    order = draw(st.permutations(range(len(shape))))
    step, offset = draw(st.sampled_from([(1, 0), (1, 0), (1, 3), (2, 1)]))
    count = offset + step * math.prod(shape)
    if dtype.is_floating_point:
        flat = 2 * torch.randn(count, generator=generator)
        odd = torch.tensor(SPECIAL)[torch.randint(len(SPECIAL), [count], generator=generator)]
        flat = torch.where(torch.rand(count, generator=generator) < 0.3 * special, odd, flat)
    else:
        flat = torch.randint(
            *(0, 2) if dtype is torch.bool else between, [count], generator=generator
        )
    stored = flat.to(dtype)[offset::step].view([shape[axis] for axis in order])
    return stored.permute([order.index(axis) for axis in range(len(shape))])


def resident(tensor):
    """With the same strides and offset, which `to` would tidy away."""
    whole = torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage())
    return whole.to("webgpu").as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def moved(values, move=resident):
    return tree_map_only(torch.Tensor, move, values)


def assert_close(found, expected):
    """Within PyTorch's own tolerance for the type. That of a sum grows with its largest result."""
    for ours, theirs in zip(tree_leaves(found), tree_leaves(expected), strict=True):
        tolerance = {}
        if theirs.is_floating_point() and theirs.numel():
            relative = max(2 * torch.finfo(theirs.dtype).eps, 1e-5)
            scale = theirs.nan_to_num(0, 0, 0).abs().max().clamp(1, 100).item()
            tolerance = {"rtol": relative, "atol": relative * scale}
        torch.testing.assert_close(ours.cpu(), theirs, equal_nan=True, **tolerance)


def check_eager(function, *arguments, oracle=None):
    """On the device, with no fallback. Tensors that it changes are compared too."""
    theirs, ours = moved(arguments, torch.clone), moved(arguments)
    with warnings.catch_warnings(action="ignore"):
        expected = (oracle or function)(*theirs)
    with wgfuse.torch.strict(), warnings.catch_warnings(action="ignore", category=UserWarning):
        found = function(*ours)
    assert {each.device.type for each in tree_leaves(found)} == {"webgpu"}
    assert_close(found, expected)
    assert_close(
        *([it for it in tree_leaves(all) if torch.is_tensor(it)] for all in (ours, theirs))
    )


def widened(function):
    """The oracle for sums of 16-bit numbers, which the CPU sometimes rounds as it goes."""

    def oracle(*arguments):
        found = function(*moved(arguments, lambda x: x.double() if x.is_floating_point() else x))
        dtype = arguments[0].dtype
        return moved(found, lambda x: x.to(dtype) if x.is_floating_point() else x)

    return oracle


def compiled(function, dynamic=None, **options):
    torch.compiler.reset()
    options = {"strict": True, **options}
    return torch.compile(function, backend="wgfuse", dynamic=dynamic, options=options)


@contextmanager
def planning(**changes):
    """For instance `hardware=True`, which gives any adapter the kernels of a real GPU."""
    usual = streams.profile_of
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streams, "profile_of", lambda stream: usual(stream)._replace(**changes))
        yield


@contextmanager
def transfers():
    """Counts the bytes of tensors that go "up" to the device, and those that come "down"."""
    counts, write, read = Counter(), ResidentArray.write, CommandStream.read

    def counted_write(array, start, data):
        counts["up"] += data.nbytes
        write(array, start, data)

    def counted_read(stream, windows):
        counts["down"] += 4 * sum(window.words for window in windows)
        return read(stream, windows)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ResidentArray, "write", counted_write)
        patch.setattr(CommandStream, "read", counted_read)
        yield counts


@contextmanager
def running_on(device):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streams, "_chosen", device)
        patch.setattr(streams, "_current", streams.stream_for(device))
        yield


def on_some_driver(*example):
    """Runs one random example in six on the best adapter, and the rest on the quickest."""
    usual = zlib.crc32(repr(moved(example, lambda x: (x.shape, x.dtype))).encode()) % 6 == 0
    return running_on("gpu" if usual else at_default_limits(quickest=True))
