"""`Weights`: a decoder's tensors, by what they do. Their shapes agree with its `Config`."""

from __future__ import annotations

from dataclasses import dataclass

from wgfuse.llm.tensor import Tensor


@dataclass(frozen=True)
class Linear:
    matrix: Tensor  # A row for each output.
    bias: Tensor | None = None


@dataclass(frozen=True)
class Layer:
    attention_norm: Tensor
    query: Linear
    key: Linear
    value: Linear
    output: Linear
    ffn_norm: Tensor
    gate: Linear
    up: Linear
    down: Linear
    head_norms: tuple[Tensor, Tensor] | None = None  # Qwen3's, for each query and each key.


@dataclass(frozen=True)
class Weights:
    embedding: Tensor
    layers: tuple[Layer, ...]
    norm: Tensor
    head: Tensor  # The embedding itself, if the two are tied.
    # Whether RoPE turns rows 2i and 2i + 1 of a head together, and not rows i and i + half.
    paired: bool = False
