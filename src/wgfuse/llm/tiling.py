"""`Tiling`: how a device's threads share out a matrix and a batch of tokens."""

from __future__ import annotations

from typing import NamedTuple

from wgfuse.llm.config import Config


class Tiling(NamedTuple):
    lanes: int  # The threads of a team.
    tile: int  # The tokens of a prompt that share each load of a weight.
    splits: int  # The most workgroups that share one head's attention.
    most_batch: int
    tick_work: int  # The multiplications that a slow device of this kind does in a few seconds.

    def batch(self, config: Config) -> int:
        """The most tokens in a tick."""
        attention = 2 * (config.heads + config.kv_heads) * config.head_size
        weights = config.layers * config.width * (attention + 3 * config.ffn_width)
        return self.tile * max(min(self.tick_work // weights, self.most_batch) // self.tile, 1)


HARDWARE = Tiling(lanes=32, tile=8, splits=16, most_batch=128, tick_work=2**38)
# It has few threads to fill, its barriers are slow, and an idle workgroup still takes time.
SOFTWARE = Tiling(lanes=1, tile=4, splits=1, most_batch=32, tick_work=2**30)
