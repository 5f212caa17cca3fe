"""A Llama with random weights and a vocabulary of bytes, to try a shape without a download."""

from __future__ import annotations

import itertools

import numpy as np
import tokenizers

from wgfuse.core import checks
from wgfuse.llm.config import MAX_HEAD_SIZE, MAX_LAYERS, Config
from wgfuse.llm.formats import rope
from wgfuse.llm.formats.stored import StoredModel
from wgfuse.llm.tensor import Bytes, Tensor, Type
from wgfuse.llm.text.pieces import BYTES
from wgfuse.llm.text.tokenizer import Tokenizer
from wgfuse.llm.weights import Layer, Linear, Weights

DTYPES = {"f32": Type.F32, "f16": Type.F16, "bf16": Type.BF16}
ROPE_BASE = 10_000.0
EPSILON = 1e-5


def make_config(
    d_model: int,
    n_heads: int,
    n_layers: int,
    n_kv_heads: int | None,
    d_ff: int | None,
    vocab_size: int,
    context: int,
) -> Config:
    """Its errors name the arguments of `Model.random`."""
    width, heads = checks.integer("d_model", d_model, 1), checks.integer("n_heads", n_heads, 1)
    if width % (8 * heads):
        raise ValueError(
            f"`d_model` is {width}. It must be a multiple of {8 * heads}: 8 times `n_heads`."
        )
    layers = checks.integer("n_layers", n_layers, 1)
    return Config(
        architecture="llama",
        vocabulary=checks.integer("vocab_size", vocab_size, 2),
        width=width,
        ffn_width=4 * width if d_ff is None else checks.integer("d_ff", d_ff, 1),
        layers=layers,
        heads=heads,
        kv_heads=heads if n_kv_heads is None else checks.integer("n_kv_heads", n_kv_heads, 1),
        head_size=width // heads,
        context=checks.integer("context", context, 2),
        epsilon=EPSILON,
        # Config refuses the sizes that these bounds change.
        rope=rope.plain(ROPE_BASE, min(width // heads, MAX_HEAD_SIZE) // 2),
        windows=(0,) * min(layers, MAX_LAYERS),
    )


def make_model(config: Config, dtype: str, seed: int) -> StoredModel:
    """Rows are drawn when they are read, so a large model never lies whole in the host's memory."""
    try:
        checks.choice("dtype", dtype, DTYPES)
    except ValueError as error:
        raise ValueError(f"{error} See also `quantize`.") from None
    stream, numbers = checks.integer("seed", seed) % 2**64, itertools.count()
    width, ffn, kv = config.width, config.ffn_width, config.kv_heads * config.head_size

    def matrix(rows: int, columns: int, spread: float | None = None) -> Tensor:
        """By default, a product is about as large as its input."""
        tensor = _uniform((stream, next(numbers)), rows, columns, 0.0, spread or columns**-0.5)
        return tensor.as_type(DTYPES[dtype])

    def norm() -> Tensor:
        return _uniform((stream, next(numbers)), 1, width, 1.0, 0.1)

    def layer() -> Layer:
        query, key, value, output = (Linear(matrix(rows, width)) for rows in (width, kv, kv, width))
        gate, up = (Linear(matrix(ffn, width)) for _ in range(2))
        return Layer(
            norm(), query, key, value, output, norm(), gate, up, Linear(matrix(width, ffn))
        )

    weights = Weights(
        embedding=matrix(config.vocabulary, width, 1.0),
        layers=tuple(layer() for _ in range(config.layers)),
        norm=norm(),
        head=matrix(config.vocabulary, width),
    )
    return StoredModel(f"random-{width}x{config.layers}", config, weights, None, {}, (), {})


def byte_tokenizer() -> Tokenizer:
    """Token n is the byte n of UTF-8."""
    backend = tokenizers.Tokenizer(tokenizers.models.BPE(dict(BYTES), []))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = tokenizers.decoders.ByteLevel()
    return Tokenizer(backend, {}, {})


def _uniform(key: tuple[int, int], rows: int, columns: int, mean: float, spread: float) -> Tensor:
    def read(start: int, stop: int) -> Bytes:
        bits = np.random.PCG64(key).advance(start * columns)  # Each number takes one draw.
        values = np.random.Generator(bits).uniform(-1, 1, (stop - start, columns))
        return (mean + 3**0.5 * spread * values).astype(np.float32).view(np.uint8)

    return Tensor(Type.F32, rows, columns, read)
