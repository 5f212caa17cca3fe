"""Large arrays, on their way to a device and back."""

import gc

import numpy as np
import pytest
import wgpu
from support.tuned import at_default_limits

import wgfuse
from wgfuse.fusion import mapping, parts, uploading
from wgfuse.runtime import host_memory, submission, transfers
from wgfuse.runtime.device import Window
from wgfuse.runtime.host_memory import LEAST_POOLED


@pytest.mark.parametrize("versions", [submission.DIRECT_VERSIONS, set()], ids=["direct", "public"])
def test_writes_copies_and_reads_keep_their_order(versions, monkeypatch):
    monkeypatch.setattr(submission, "DIRECT_VERSIONS", versions)
    monkeypatch.setattr(transfers, "PIECE_WORDS", 64)
    monkeypatch.setattr(transfers, "LEAST_STAGED", 20)
    device, rng = at_default_limits.__wrapped__(), np.random.default_rng(0)
    memories, expected = [device.allocate(400) for _ in range(2)], np.zeros((2, 400), np.uint32)
    for _ in range(200):
        words, which = int(rng.integers(rng.choice([30, 400]))), int(rng.integers(2))
        start, other = rng.integers(401 - words, size=2).tolist()
        span = expected[which, start : start + words]
        match rng.integers(3):
            case 0:
                span[:] = rng.integers(2**32, size=words)
                memories[which].write(start, span)
            case 1:
                span[:] = expected[1 - which, other : other + words]
                memories[which].copy_from(Window(memories[1 - which], other, words), start)
            case _:
                np.testing.assert_array_equal(memories[which].read(start, words), span)


def mixed(row, flag, small, table):
    return row * table[1], flag, small[0] + row[0], not flag


def test_arrays_arrive_whatever_the_sizes_of_parts_pieces_and_the_head(device, monkeypatch):
    fused, rng = wgfuse.fuse(mixed), np.random.default_rng(0)
    monkeypatch.setattr(transfers, "PIECE_WORDS", 16)
    monkeypatch.setattr(transfers, "LEAST_STAGED", 8)
    for rows in range(20, 50):
        monkeypatch.setattr(parts, "PART_WORDS", int(rng.choice([40, 100, 10_000])))
        monkeypatch.setattr(mapping, "FETCHED_WORDS", int(rng.choice([0, 10_000])))
        monkeypatch.setattr(uploading, "HEAD_WORDS", int(rng.integers(250)))
        split = [rng.normal(size=(rows, 2)), rng.random(rows) < 0.5]
        shared = [np.int16(rng.integers(9, size=rng.integers(1, 9))), rng.normal(size=3)]
        for changed in None, *split, *shared:
            if changed is not None:
                changed[:] = changed[::-1]
            each = [mixed(*row, *shared) for row in zip(*split, strict=True)]
            found = fused.map(*split, *shared, in_axes=(0, 0, None, None), device=device)
            np.testing.assert_equal(found, tuple(map(np.array, zip(*each, strict=True))))


def test_host_memory_is_reused_only_once_its_last_view_has_gone():
    first = host_memory.empty(LEAST_POOLED + 1)
    address, view = first.ctypes.data, first[1:].view(np.float32).reshape(2, -1)[0]
    del first
    gc.collect(0)
    second = host_memory.empty(LEAST_POOLED + 2)
    assert not np.shares_memory(second, view)
    del view
    assert host_memory.empty(LEAST_POOLED + 3).ctypes.data == address


def test_idle_host_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(host_memory, "MOST_IDLE", 3 * LEAST_POOLED)
    arrays = [host_memory.empty(LEAST_POOLED) for _ in range(5)]
    arrays.clear()
    assert sum(map(len, host_memory._idle.values())) == 3 * LEAST_POOLED


def test_idle_runners_stay_within_their_bound_and_give_way(modest_gpu, monkeypatch):
    def kept():
        return [it.runner for it in mapping._idle.values() if it.runner.device is modest_gpu]

    def create_if_no_runner_is_kept(**options):
        if kept():
            raise wgpu.GPUValidationError("Not enough memory left.")
        return create(**options)

    double, create = wgfuse.fuse(lambda n: 2 * n), modest_gpu.native.create_buffer
    modest_gpu.idle_words = 5000
    for rows in 1000, 1001, 1002, 3000:
        double.map(range(rows), device=modest_gpu)
    assert [runner.buffers["results"].words for runner in kept()] == [2002, 2004]
    monkeypatch.setattr(modest_gpu.native, "create_buffer", create_if_no_runner_is_kept)
    assert wgfuse.to_device(np.ones(2**16), modest_gpu).numpy().sum() == 2**16
