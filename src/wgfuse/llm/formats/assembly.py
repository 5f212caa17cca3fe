"""Gives each of a file's tensors its place in `Weights`, and checks that none is left over."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from wgfuse.core.errors import ModelError
from wgfuse.llm.config import Config
from wgfuse.llm.formats.fields import quoted
from wgfuse.llm.formats.files import Entry
from wgfuse.llm.tensor import TYPES, Bytes, Tensor, Type
from wgfuse.llm.weights import Layer, Linear, Weights

COMPARED_ROWS = 1024


@dataclass(frozen=True)
class TensorNames:
    """What a format calls each tensor, less the ending ".weight" or ".bias"."""

    embedding: str
    norm: str
    head: str
    layer: str  # With {} for its number. The names below follow it.
    attention_norm: str
    ffn_norm: str
    head_norms: tuple[str, str]
    # For each stored matrix, the fields of `Layer` whose rows it holds, in order.
    matrices: Mapping[str, tuple[str, ...]]


def assemble(
    entries: Mapping[str, Entry],
    names: TensorNames,
    config: Config,
    model: object,
    biased: Collection[str] | None,
    tied: bool = False,
    paired: bool = False,
) -> Weights:
    """`biased` names the matrices that have a bias. None leaves that to the file."""
    unclaimed = _UnclaimedTensors(entries, model)
    shape = config.vocabulary, config.width
    embedding_name, head_name = f"{names.embedding}.weight", f"{names.head}.weight"
    if tied and embedding_name not in entries and head_name in entries:
        embedding_name = head_name  # Either name may be the one that a writer kept.
    head = embedding = unclaimed.take(embedding_name, *shape)
    if head_name in unclaimed.left:
        head = unclaimed.take(head_name, *shape)
        # Some tied models store a copy. One that differs was trained apart, whatever `tied` says.
        if tied and _equal(head, embedding):
            head = embedding
    layers = tuple(
        _layer(unclaimed, names, config, index, biased) for index in range(config.layers)
    )
    norm = unclaimed.take(f"{names.norm}.weight", config.width)
    unclaimed.refuse_rest(config)
    return Weights(embedding, layers, norm, head, paired)


class _UnclaimedTensors:
    def __init__(self, entries: Mapping[str, Entry], model: object) -> None:
        self.left = dict(entries)
        self.model = model

    def take(self, name: str, *shape: int) -> Tensor:
        if (entry := self.left.pop(name, None)) is None:
            raise ModelError(f"{self.model} has no tensor {name}, which its config calls for.")
        if entry.shape != shape:
            raise ModelError(
                f"In {entry.file}, {name} has the shape {quoted(list(entry.shape))}. "
                f"The model's config calls for {list(shape)}."
            )
        if entry.tensor is None:
            raise ModelError(
                f"In {entry.file}, {name} has the type {entry.type_name}. "
                f"wgfuse reads these: {', '.join(kind.name for kind in TYPES)}."
            )
        return entry.tensor

    def refuse_rest(self, config: Config) -> None:
        # Old checkpoints hold RoPE's tables, which transformers too works out anew.
        if rest := [name for name in self.left if "rotary_emb." not in name]:
            others = f", and {len(rest) - 1:,} more like it" if rest[1:] else ""
            raise ModelError(
                f"{self.left[rest[0]].file} has the tensor {quoted(rest[0])}{others}. "
                f"A {config.architecture} model with its config has no place for that, "
                "and wgfuse will not run the model without it."
            )


def _layer(
    unclaimed: _UnclaimedTensors,
    names: TensorNames,
    config: Config,
    index: int,
    biased: Collection[str] | None,
) -> Layer:
    prefix, width, ffn = names.layer.format(index), config.width, config.ffn_width
    queries, keys = config.heads * config.head_size, config.kv_heads * config.head_size
    shapes = {
        "query": (queries, width),
        "key": (keys, width),
        "value": (keys, width),
        "output": (width, queries),
        "gate": (ffn, width),
        "up": (ffn, width),
        "down": (width, ffn),
    }
    linears = {}
    for name, parts in names.matrices.items():
        rows, columns = sum(shapes[part][0] for part in parts), shapes[parts[0]][1]
        matrix = unclaimed.take(f"{prefix}{name}.weight", rows, columns)
        bias_name = f"{prefix}{name}.bias"
        has_bias = bias_name in unclaimed.left if biased is None else parts[0] in biased
        bias = unclaimed.take(bias_name, rows) if has_bias else None
        first = 0
        for part in parts:
            count = shapes[part][0]
            linears[part] = Linear(matrix.part(first, count), bias and _span(bias, first, count))
            first += count

    def gains(name: str, size: int) -> Tensor:
        return unclaimed.take(f"{prefix}{name}.weight", size)

    head_norms = None
    if config.architecture == "qwen3":
        query_norm, key_norm = (gains(name, config.head_size) for name in names.head_norms)
        head_norms = query_norm, key_norm
    return Layer(
        attention_norm=gains(names.attention_norm, width),
        ffn_norm=gains(names.ffn_norm, width),
        head_norms=head_norms,
        **linears,
    )


def _span(vector: Tensor, first: int, count: int) -> Tensor:
    """Part of a fused bias. It is made float32, since a cut may fall inside a block."""
    if count == vector.columns:
        return vector

    def read(start: int, stop: int) -> Bytes:
        return vector.floats()[start:stop, first : first + count].copy().view(np.uint8)

    return Tensor(Type.F32, 1, count, read)


def _equal(one: Tensor, other: Tensor) -> bool:
    starts = range(0, one.rows, COMPARED_ROWS)
    spans = ((start, min(start + COMPARED_ROWS, one.rows)) for start in starts)
    return one.type == other.type and all(
        np.array_equal(one.read(*span), other.read(*span)) for span in spans
    )
