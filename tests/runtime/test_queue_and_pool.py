"""The queue and the buffer pool, which a device's runners, streams and resident arrays share."""

import numpy as np
import pytest
import wgpu

import wgfuse
from wgfuse.core.program import Binding, CompiledKernel, Variant
from wgfuse.runtime import gpu, stream, transfers
from wgfuse.runtime.resident import download_all
from wgfuse.runtime.stream import CommandStream

DOUBLE = """
@group(0) @binding(0) var<storage, read_write> status: array<atomic<u32>>;
@group(0) @binding(1) var<storage, read_write> words: array<u32>;
@compute @workgroup_size(1)
fn main(@builtin(workgroup_id) id: vec3u) {
    words[id.x] *= 2;
    atomicAdd(&status[6], 1u);
}
"""
plus_one = wgfuse.fuse(lambda x: x + 1)


def doubled_later(commands, values):
    """A resident array, whose doubling has been enqueued and not yet sent."""
    array = commands.empty(4 * len(values))
    array.write(0, np.uint32(values).view(np.uint8))
    kernel = CompiledKernel("double", (Variant("wgsl", DOUBLE),), (Binding("words", True),), 1)
    pipeline = commands.load([kernel])["double"]
    commands.launch([(pipeline, (array.pages[0].native,), len(values))])
    return array


def test_any_reader_sees_the_work_that_a_stream_has_enqueued(modest_gpu):
    commands = CommandStream(modest_gpu)
    array = doubled_later(commands, [1, 2, 3])
    assert array.pages[0].read(0, 3).tolist() == [2, 4, 6]
    assert array.download().tolist() == [2, 4, 6]


def test_a_reused_buffer_is_not_changed_by_work_for_its_last_owner(modest_gpu):
    commands = CommandStream(modest_gpu)
    array = doubled_later(commands, [1, 2, 3])
    buffer = array.pages[0].native
    del array
    memory = modest_gpu.allocate(3)
    assert memory.native is buffer
    memory.write(1, np.uint32([7]))
    commands.wait()
    assert memory.read(0, 3).tolist() == [0, 7, 0]


def test_a_buffer_that_is_freed_and_then_dropped_goes_back_once(modest_gpu):
    modest_gpu.allocate(8).free()
    memories = [modest_gpu.allocate(8) for _ in range(20)]
    assert len({memory.native for memory in memories}) == len(memories)


def test_a_large_array_is_freed_with_its_owner_though_a_runner_has_bound_it(modest_gpu):
    array = wgfuse.to_device(np.ones(gpu.MAX_CLEARED_WORDS + 1, np.float32), modest_gpu)
    assert (plus_one.map(array) == 2).all()
    (memory,), idle = array._resident.pages, modest_gpu.pool.words[1]
    del array
    assert memory.native is None
    assert modest_gpu.pool.words[1] == idle


def test_idle_tensors_give_way_when_anything_runs_out_of_memory(modest_gpu, monkeypatch):
    CommandStream(modest_gpu).empty(2**20)
    create = modest_gpu.native.create_buffer

    def create_if_nothing_is_idle(**options):
        if modest_gpu.pool.words[1]:
            raise wgpu.GPUValidationError("Not enough memory left.")
        return create(**options)

    assert modest_gpu.pool.words[1] >= 2**18
    monkeypatch.setattr(modest_gpu.native, "create_buffer", create_if_nothing_is_idle)
    assert wgfuse.to_device(np.ones(2**16), modest_gpu).numpy().sum() == 2**16


def test_a_dropped_submit_cannot_return_the_results_of_another_runner(modest_gpu):
    assert plus_one.map([1, 2], device=modest_gpu).tolist() == [2, 3]

    def only_reads_the_staging_buffer(steps, copies, staging):
        staging.map_sync(wgpu.MapMode.READ)
        return np.frombuffer(staging.read_mapped(), np.uint32)

    modest_gpu.queue.submitter = only_reads_the_staging_buffer
    with pytest.raises(wgfuse.DeviceError, match="did not finish its work"):
        plus_one.map([5], device=modest_gpu)


def test_large_transfers_go_in_pieces_across_pages(modest_gpu, monkeypatch):
    monkeypatch.setattr(transfers, "PIECE_WORDS", 50)
    monkeypatch.setattr(transfers, "LEAST_STAGED", 10)
    monkeypatch.setattr(stream, "TRANSFER_WORDS", 100)
    modest_gpu.max_binding_words = 256
    commands, data = CommandStream(modest_gpu), np.random.default_rng(0).bytes(3001)
    arrays = [commands.empty(size) for size in (len(data), 0, 5)]
    for array in arrays:
        array.write(0, np.frombuffer(data[: array.nbytes], np.uint8))
    assert [len(array.pages) for array in arrays] == [3, 1, 1]
    assert [each.tobytes() for each in download_all(commands, arrays)] == [data, b"", data[:5]]
    arrays[0].grow(5000)
    assert arrays[0].read(1021, 2050).tobytes() == data[1021:2050]
