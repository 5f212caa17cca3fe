"""However matrices are split, a kernel must find each band where its constants say."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from wgfuse.llm.layout import BAND, pack
from wgfuse.llm.storage import PART_BANDS, WeightStorage
from wgfuse.llm.tensor import Tensor, Type

COLUMNS = 32
BAND_WORDS = BAND * COLUMNS  # Of float32.


def numbered(kind, rows, seed):
    dtype = {Type.F32: np.float32, Type.F16: np.float16}[kind]
    data = np.random.default_rng(seed).random((rows, COLUMNS)).astype(dtype).view(np.uint8)
    return Tensor(kind, rows, COLUMNS, lambda start, stop: data[start:stop])


@given(
    shapes=st.lists(
        st.tuples(st.sampled_from([Type.F32, Type.F16]), st.integers(1, 900)),
        min_size=1,
        max_size=3,
    ),
    limit=st.integers(3 * PART_BANDS * BAND_WORDS, 8 * PART_BANDS * BAND_WORDS),
    stacked=st.booleans(),
)
def test_every_band_is_where_the_kernels_look(shapes, limit, stacked):
    if stacked:
        limit //= 3
    else:
        shapes = [(kind, shapes[0][1]) for kind, _ in shapes]
    tensors = [numbered(kind, rows, seed) for seed, (kind, rows) in enumerate(shapes)]
    storage = WeightStorage(limit)
    parts = (storage.stacked if stacked else storage.zipped)("w", *tensors)
    buffers = {name: np.zeros(each.words, np.uint32) for name, each in storage.buffers.items()}
    for name, offset, words in storage.contents():
        buffers[name][offset : offset + len(words)] = words
    assert all(len(words) <= limit for words in buffers.values())

    one_format, origin = stacked and len({kind for kind, _ in shapes}) == 1, 0
    for index, tensor in enumerate(tensors):
        bands = pack(tensor.read(0, tensor.rows), tensor.type, COLUMNS)
        bands = bands.reshape(-(-tensor.rows // BAND), -1)
        for band, expected in enumerate(bands, origin):
            (part,) = (part for part in parts if part.first <= band < part.end)
            matrix = part.matrices[0 if one_format else index]
            at = BAND * (matrix.start + (band - matrix.first) * matrix.stride)
            assert np.array_equal(buffers[part.buffer][at : at + len(expected)], expected)
        origin += len(bands) * stacked
