"""The constants that describe a model to any kernel."""

from __future__ import annotations

from wgfuse.llm import sequence
from wgfuse.llm.config import Config
from wgfuse.llm.faults import FAULTS
from wgfuse.llm.layout import BAND, bands_in
from wgfuse.llm.pages import PAGE
from wgfuse.llm.shaders import Constants
from wgfuse.llm.tensor import TYPES


def qkv_bands(config: Config) -> int:
    return (config.heads + 2 * config.kv_heads) * config.head_size // BAND


def window(config: Config, layer: int) -> int:
    return min(config.windows[layer] or sequence.NO_TOKEN, sequence.NO_TOKEN)


def model_constants(config: Config) -> Constants:
    return {
        "WIDTH": config.width,
        "HEADS": config.heads,
        "KV_HEADS": config.kv_heads,
        "HEAD_SIZE": config.head_size,
        "HEAD_CHUNKS": config.head_size // 8,
        "VOCABULARY": config.vocabulary,
        "EPSILON": float(config.epsilon),
        "QKV_BANDS": qkv_bands(config),
        "FFN_BANDS": bands_in(config.ffn_width),
        "VOCABULARY_BANDS": bands_in(config.vocabulary),
        "PAGE": PAGE,
        "MAX_STOPS": sequence.MAX_STOPS,
        "FAULTS": len(FAULTS),
        **{kind.name: kind.value for kind in TYPES},
        **{name: number for number, name in enumerate(FAULTS)},
    }
