"""The buffers that grow with a sequence: their sizes, and RoPE's table."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from wgfuse.core.program import Words
from wgfuse.llm import sequence
from wgfuse.llm.config import Config
from wgfuse.llm.pages import PAGE

CACHE_TYPES = "f16", "int8"


def cache_name(layer: int) -> str:
    return f"layers.{layer}.cache"


@dataclass(frozen=True)
class Cache:
    """kernels/layered/cache.wgsl describes a page."""

    config: Config
    int8: bool

    @property
    def run(self) -> int:
        """How many numbers share a scale."""
        return math.gcd(self.config.head_size, 32)

    @property
    def head_page_words(self) -> int:
        numbers = PAGE * self.config.head_size
        return numbers // 4 + numbers // self.run if self.int8 else numbers // 2

    def sizes(self, pages: int) -> dict[str, int]:
        """In words, for so many pages."""
        layer = pages * 2 * self.config.kv_heads * self.head_page_words
        return {
            **dict.fromkeys(map(cache_name, range(self.config.layers)), layer),
            "rope": pages * PAGE * self.config.head_size,
            "tokens": pages * PAGE + 1,  # The last that is sampled needs no place in the cache.
            "sequence": sequence.PAGES + pages + pages % 2,  # Its type is aligned to two words.
        }

    def max_tokens(self, binding_words: int) -> int:
        sizes = self.sizes(1)
        return binding_words // max(sizes[cache_name(0)], sizes["rope"]) * PAGE

    def is_long(self, tokens: int) -> bool:
        """Whether a sequence of that length has LongRoPE's second set of frequencies."""
        rope = self.config.rope
        return bool(rope.long_frequencies) and tokens > rope.long_after

    def rope(self, start: int, stop: int, long: bool) -> Words:
        """Its rows for those positions. WGSL's own sine is accurate only for small angles."""
        rope = self.config.rope
        frequencies = rope.long_frequencies if long else rope.frequencies
        turns = np.ones((stop - start, self.config.head_size // 2), np.complex64)
        angles = np.outer(np.arange(start, stop), frequencies)
        turns[:, : len(frequencies)] = rope.gain * np.exp(1j * angles)
        return turns.view(np.uint32).reshape(-1)
