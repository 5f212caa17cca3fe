"""`Tiling`: how a device's threads share out a matrix and a batch of tokens."""

from __future__ import annotations

from typing import NamedTuple

from wgfuse.llm.config import Config

THREADS = 64  # Of a workgroup, unless it needs more.
TILE = 8  # The tokens of a prompt that share each load of a weight.
SPLITS = 16  # The most workgroups that share one head's attention.
MOST_BATCH = 128
# The multiplications in a tick. A slow device of each kind does that many in about a second.
TICK_WORK = {True: 2**38, False: 2**32}


class Tiling(NamedTuple):
    lanes: int  # The threads of a team.
    batch: int  # The most tokens in a tick: a multiple of TILE.


def tiling_for(config: Config, hardware: bool) -> Tiling:
    """A software adapter has few threads to fill, and its barriers are slow: it gets no teams."""
    attention = 2 * (config.heads + config.kv_heads) * config.head_size
    weights = config.layers * config.width * (attention + 3 * config.ffn_width)
    tiles = min(TICK_WORK[hardware] // weights, MOST_BATCH) // TILE
    return Tiling(32 if hardware else 1, TILE * max(tiles, 1))
