"""`Weights`: a decoder's tensors, by what they do. Their shapes agree with its `Config`."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wgfuse.llm.tensor import Tensor


@dataclass(frozen=True)
class Linear:
    matrix: Tensor  # A row for each output.
    bias: Tensor | None = None

    def biases(self) -> NDArray[np.float32]:
        """Zeros, if it has none."""
        return self.bias.floats()[0] if self.bias else np.zeros(self.matrix.rows, np.float32)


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

    @property
    def linears(self) -> tuple[Linear, ...]:
        return self.query, self.key, self.value, self.output, self.gate, self.up, self.down


@dataclass(frozen=True)
class Weights:
    embedding: Tensor
    layers: tuple[Layer, ...]
    norm: Tensor
    head: Tensor  # The embedding itself, if the two are tied.
    # Whether RoPE turns rows 2i and 2i + 1 of a head together, and not rows i and i + half.
    paired: bool = False

    @property
    def norms(self) -> list[Tensor]:
        each = ((it.attention_norm, it.ffn_norm, *(it.head_norms or ())) for it in self.layers)
        return [*itertools.chain(*each), self.norm]
