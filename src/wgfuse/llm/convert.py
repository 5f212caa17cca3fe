"""What is done to weights as they are read: quantising them, and putting RoPE's pairs together."""

from __future__ import annotations

from dataclasses import replace

import gguf
import numpy as np
from numpy.typing import NDArray

from wgfuse.core.errors import ModelError
from wgfuse.llm.config import Config
from wgfuse.llm.layout import GROUP, LAYOUTS, groups_in
from wgfuse.llm.tensor import Bytes, Tensor, Type, by_strips
from wgfuse.llm.weights import Layer, Linear, Weights

QUANTISATIONS = {"int4": Type.Q4_0, "int8": Type.Q8_0}
_LINEARS = "query", "key", "value", "output", "gate", "up", "down"


def quantised(weights: Weights, kind: Type) -> Weights:
    """The head keeps 8 bits: its errors go straight into the logits, and cost the most."""

    def convert(layer: Layer) -> Layer:
        linears = {name: getattr(layer, name) for name in _LINEARS}
        narrow = {name: replace(x, matrix=_narrowed(x.matrix, kind)) for name, x in linears.items()}
        return replace(layer, **narrow)

    head, tied = _narrowed(weights.head, Type.Q8_0), weights.head is weights.embedding
    embedding = head if tied else _narrowed(weights.embedding, kind)
    layers = tuple(map(convert, weights.layers))
    return replace(weights, embedding=embedding, layers=layers, head=head)


def _narrowed(tensor: Tensor, kind: Type) -> Tensor:
    if LAYOUTS[tensor.type].bits <= LAYOUTS[kind].bits:
        return tensor
    columns = GROUP * groups_in(tensor.columns)

    def read(start: int, stop: int) -> Bytes:
        values = tensor.floats(start, stop)
        if columns > tensor.columns:
            values = np.pad(values, ((0, 0), (0, columns - tensor.columns)))
        try:
            with np.errstate(over="raise", invalid="raise"):
                return by_strips(gguf.quantize, values, kind, GROUP)
        except FloatingPointError:
            raise ModelError(
                "The model has weights that are not finite, or are too large to quantise. Its "
                "files may be damaged."
            ) from None

    return Tensor(kind, tensor.rows, columns, read)


def paired(weights: Weights, config: Config) -> Weights:
    """Queries and keys are reordered alike, so their products stay the same."""
    if weights.paired:
        return weights
    turning = 2 * len(config.rope.frequencies)
    order = np.arange(config.head_size)
    order[:turning] = np.arange(turning).reshape(2, -1).T.ravel()

    def linear(old: Linear) -> Linear:
        return Linear(_rows_by(old.matrix, order), old.bias and _items_by(old.bias, order))

    def convert(layer: Layer) -> Layer:
        norms = layer.head_norms
        norms = norms and (_items_by(norms[0], order), _items_by(norms[1], order))
        return replace(layer, query=linear(layer.query), key=linear(layer.key), head_norms=norms)

    return replace(weights, layers=tuple(map(convert, weights.layers)), paired=True)


def _rows_by(matrix: Tensor, order: NDArray[np.intp]) -> Tensor:
    size = len(order)

    def read(start: int, stop: int) -> Bytes:
        first, rows = start // size * size, np.arange(start, stop)
        heads = matrix.read(first, -(-stop // size) * size)
        return np.take(heads, rows - rows % size + order[rows % size] - first, axis=0)

    return replace(matrix, read=read)


def _items_by(vector: Tensor, order: NDArray[np.intp]) -> Tensor:
    def read(start: int, stop: int) -> Bytes:
        items = vector.floats().reshape(-1, len(order)).take(order, axis=1)
        return items.reshape(1, -1).view(np.uint8)

    return Tensor(Type.F32, 1, vector.columns, read)
