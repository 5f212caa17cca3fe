"""Weights as the kernels read them, against the gguf package, and whole models of them."""

import itertools

import gguf
import numpy as np
import pytest
from support import language
from support.language import (
    assert_greedy,
    assert_logits,
    small,
    tokens,
)
from support.llm_files import save_gguf, save_mlc, save_safetensors
from support.tuned import at_default_limits

from wgfuse.llm import convert, layout, sequence, storage, tensor
from wgfuse.llm.cache import Cache
from wgfuse.llm.config import Config, Rope
from wgfuse.llm.sampling import Sampling
from wgfuse.llm.schedules.layered import Layered
from wgfuse.llm.tensor import FLOAT_TYPES, TYPES, Tensor, Type
from wgfuse.llm.tiling import SOFTWARE
from wgfuse.llm.weights import Weights
from wgfuse.runtime.runner import Runner

# Where a block has its f16 scales.
SCALES = {Type.Q4_1: (0, 4), Type.Q5_1: (0, 4), Type.Q4_K: (0, 4), Type.Q5_K: (0, 4)}
SCALES |= {Type.Q6_K: (208, 210)}


def in_memory(kind, data, columns):
    return Tensor(kind, len(data), columns, lambda start, stop: data[start:stop].view(np.uint8))


def random_blocks(kind, rows, columns):
    """Any bits at all, but for finite scales. A third of those are subnormal."""
    random = np.random.default_rng(kind)
    if kind in FLOAT_TYPES:
        return gguf.quantize(random.uniform(0.01, 9, (rows, columns)).astype(np.float32), kind)
    size, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    blocks = random.integers(0, 256, (rows * columns // size, block_bytes), np.uint8)
    start, stop = SCALES.get(kind, (0, 2))
    shape = len(blocks), (stop - start) // 2
    scales = random.standard_normal(shape) * random.choice([1e-5, 0.01, 3], shape)
    blocks[:, start:stop] = scales.astype(np.float16).view(np.uint8)
    return blocks.reshape(rows, -1)


def on_the_device(matrix):
    """Each row, as the embedding kernel finds it."""
    device, width = at_default_limits(), matrix.columns
    config = Config("llama", matrix.rows, width, 4, 1, 1, 1, 8, 16, 1e-5, Rope((1.0,)), (0,))
    ones = in_memory(Type.F32, np.ones((1, width), np.float32), width)
    schedule = Layered(Cache(config, False), Weights(matrix, (), ones, matrix), SOFTWARE, 2**25)
    runner = Runner(device, schedule.program)
    for buffer, offset, words in schedule.storage.contents():
        runner.write(buffer, words, offset)
    runner.write("sequence", sequence.settings((matrix.rows, 0, 0), Sampling()))
    runner.write("tokens", np.arange(matrix.rows, dtype=np.uint32))
    (hidden,) = runner.run("prefill", fetch=["hidden"])
    return hidden.view(np.float32).reshape(-1, width)[: matrix.rows]


@pytest.mark.parametrize("kind", TYPES, ids=lambda kind: kind.name)
def test_each_type_gives_what_the_gguf_package_gives(kind, monkeypatch):
    monkeypatch.setattr(storage, "PIECE_WEIGHTS", 1)
    columns = 3 * max(gguf.GGML_QUANT_SIZES[kind][0], 12)  # An odd number of blocks, or a part.
    data = random_blocks(kind, 11, columns)
    found, expected = on_the_device(in_memory(kind, data, columns)), gguf.dequantize(data, kind)
    # Where there is a minimum to add, a GPU may round once, and the package rounds twice.
    rounding = np.spacing(np.abs(expected).max(axis=1, keepdims=True)) * (kind in SCALES)
    assert (np.abs(found - expected) <= rounding).all()


@pytest.mark.parametrize("kind", TYPES, ids=lambda kind: kind.name)
def test_weights_stay_about_as_small_as_in_their_file(kind):
    size, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    assert 1 <= 4 * layout.row_words(kind, 4096) / (4096 // size * block_bytes) < 1.03


@pytest.mark.thorough
@pytest.mark.parametrize("hardware", [False, True], ids=["software", "hardware"])
def test_a_gguf_file_that_mixes_every_type(hardware, tmp_path):
    """Even Q, K and V of one layer differ."""
    oracle, kinds = small(hidden_size=256, intermediate_size=256), itertools.cycle(TYPES[::-1])
    path = save_gguf(oracle, tmp_path / "mixed.gguf", lambda name: next(kinds))
    model = language.load(path, device=at_default_limits(hardware, quickest=hardware))
    assert_logits(model, oracle, tokens(20))
    assert_greedy(model, oracle, tokens(9), 8)


@pytest.mark.parametrize("architecture", ["llama", "phi3", "qwen2"])
@pytest.mark.parametrize("save", ["gguf", "mlc"])
def test_int4_files(load, save, architecture, tmp_path):
    oracle = small(architecture)
    if save == "gguf":
        model = load(save_gguf(oracle, tmp_path / "model.gguf", Type.Q4_0))
    else:
        model = load(save_mlc(oracle, tmp_path))
    assert_logits(model, oracle, tokens(20))
    assert_greedy(model, oracle, tokens(9), 8)


@pytest.mark.parametrize(("quantize", "kind"), [("int4", Type.Q4_0), ("int8", Type.Q8_0)])
def test_quantising_at_load(load, quantize, kind, tmp_path):
    oracle = small()
    folder = save_safetensors(oracle, tmp_path / "plain", "bfloat16", shard=True)
    model = load(folder, quantize)
    types = lambda name: Type.Q8_0 if name == "output.weight" else kind
    save_gguf(oracle, tmp_path / "unused.gguf", types)  # It rounds the oracle's weights.
    assert_logits(model, oracle, tokens(20))
    words = (each.program.buffers["layers.0.gate_up"].words for each in (model, load(folder)))
    assert next(words) / next(words) == {"int4": 4.5, "int8": 8.5}[quantize] / 16


def test_quantising_never_widens_a_file(load, tmp_path):
    path = save_gguf(small(), tmp_path / "model.gguf", Type.Q4_0)
    assert load(path, "int8").device_bytes == load(path).device_bytes


@pytest.mark.parametrize("source", [Type.F32, Type.F16, Type.BF16, Type.Q6_K])
def test_strips_give_the_blocks_that_whole_rows_do(source, monkeypatch):
    monkeypatch.setattr(tensor, "STRIP", 512)
    matrix = in_memory(source, data := random_blocks(source, 7, 768), 768)
    found = convert.quantised(Weights(matrix, (), matrix, in_memory(source, data, 768)), Type.Q4_0)
    expected = gguf.quantize(gguf.dequantize(data, source), Type.Q4_0)
    np.testing.assert_array_equal(found.embedding.read(1, 6), expected[1:6])
