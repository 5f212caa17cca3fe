"""`Config`: the shape of a decoder, whichever file it was read from."""

from __future__ import annotations

from dataclasses import dataclass

from wgfuse.core.errors import ModelError

MAX_HEAD_SIZE = 256
MAX_LAYERS = 1024
MAX_WIDTH = 2**17  # Of any vector but the logits.
MAX_VOCABULARY = 2**21


@dataclass(frozen=True)
class Rope:
    """Rotary position embedding. Pair i of a head turns by `frequencies[i]` radians a position.

    Pairs past the last frequency do not turn.
    """

    frequencies: tuple[float, ...]
    gain: float = 1.0  # Multiplies the pairs that turn.
    # LongRoPE: a sequence of more than `long_after` tokens has these, at all its positions.
    long_frequencies: tuple[float, ...] = ()
    long_after: int = 0


@dataclass(frozen=True)
class Config:
    """The architecture and sizes of a model, whichever kind of file it came from.

    Attributes:
        architecture: `"llama"`, `"mistral"`, `"phi3"`, `"qwen2"` or `"qwen3"`.
        vocabulary: The number of different tokens.
        width: The length of the vector that stands for a token (`hidden_size` in transformers).
        ffn_width: The width of the feed-forward layers (`intermediate_size` in transformers).
        layers: The number of layers.
        heads: The number of attention heads for queries.
        kv_heads: The number of heads for keys and values, which the query heads share.
        head_size: The length of one head's query, key or value.
        context: The most tokens that the model was made for.
        epsilon: What RMSNorm adds to a mean square before it takes the root.
        rope: The frequencies of the rotary position embedding.
        windows: For each layer, how many tokens a query sees, its own included. Zero means all.
    """

    architecture: str
    vocabulary: int
    width: int
    ffn_width: int
    layers: int
    heads: int
    kv_heads: int
    head_size: int
    context: int
    epsilon: float
    rope: Rope
    windows: tuple[int, ...]

    def __post_init__(self) -> None:
        for name, size, most in (
            ("vocabulary", self.vocabulary, MAX_VOCABULARY),
            ("width", self.width, MAX_WIDTH),
            ("feed-forward width", self.ffn_width, MAX_WIDTH),
            ("number of layers", self.layers, MAX_LAYERS),
            ("head size", self.head_size, MAX_HEAD_SIZE),
            ("width of all heads", self.attention_width, MAX_WIDTH),
        ):
            if not 0 < size <= most:
                raise ModelError(f"The model's {name} is {size:,}. It must be 1 to {most:,}.")
        for name, size, unit in (("width", self.width, 4), ("head size", self.head_size, 8)):
            if size % unit:
                raise ModelError(f"The model's {name} is {size}. It must be a multiple of {unit}.")
        if self.kv_heads < 1 or self.heads % self.kv_heads:
            raise ModelError(
                f"The model's {self.heads} query heads cannot share {self.kv_heads} key heads."
            )

    @property
    def attention_width(self) -> int:
        """The length of all the query heads together."""
        return self.heads * self.head_size

    @property
    def layer_weights(self) -> int:
        """The number of weights in the layers' matrices, without the embedding and the head."""
        attention = 2 * (self.heads + self.kv_heads) * self.head_size
        return self.layers * self.width * (attention + 3 * self.ffn_width)
