"""`Tiling`: how a device's threads share out a matrix and a batch of tokens.

It goes by the kind of device and the shape of the work. To time close choices at each load would
make the last bits of a result, and so a seeded reply, depend on the day.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from wgfuse.llm.config import Config
from wgfuse.llm.engines.choice import EngineCosts
from wgfuse.llm.shaders import Matrix

MAX_THREADS = 256  # Of a workgroup, by WebGPU's default limits.


class Teams(NamedTuple):
    """A workgroup of them, as in kernels/layered/team.wgsl."""

    teams: int
    lanes: int
    adjacent: int = 1
    tokens: int = 1
    depth: int = 1  # Bands for each thread. More than two are hardly faster on an H200.


class Tiling(NamedTuple):
    prompt: Teams
    threads: int  # What a workgroup aims for when decoding.
    max_lanes: int
    saturating_threads: int  # The threads that it takes to keep the memory busy.
    block: int  # The positions that attention takes at a time.
    prompt_block: int
    queries: int  # The tokens of a prompt that share each load of a key or value.
    splits: int  # The most workgroups that share one head's attention.
    max_batch: int
    tick_work: int  # The multiplications that a slow device of this kind does in a few seconds.
    row_threads: int  # For one sequence, in the workgroup schedule.
    chunk_tokens: int  # The tokens that it then makes for a reply that is being read, at a time.
    costs: EngineCosts
    rolled_up_to: int = 0  # Weights.
    integers_from: int | None = None  # Bands times groups. It takes `Device.fast_dots` too.

    def decoding(self, bands: int, groups: int, together: int) -> Teams:
        """The fewer the bands, the more lanes share each, down to one group for a lane.

        Each run of `together` bands must be in one workgroup.
        """
        most = min(
            self.max_lanes, MAX_THREADS // together, max(self.saturating_threads // bands, 16)
        )
        lanes = -(-groups // -(-groups // most))  # As few as make that many passes.
        return Teams(max(self.threads // lanes // together, 1) * together, lanes, adjacent=lanes)

    def takes_integers(self, bands: int, matrices: Sequence[Matrix]) -> bool:
        """For one token. Smaller products mostly wait, and those of wider codes mostly fetch."""
        if self.integers_from is None or any(matrix.bits >= 8 for matrix in matrices):
            return False
        return bands * matrices[0].groups >= self.integers_from

    def rolls(self, config: Config) -> bool:
        """Whether products keep their innermost loops. A software adapter then runs them about a
        quarter slower, but compiles them in half the time, which is most of a tiny model's."""
        return config.layer_weights + config.vocabulary * config.width <= self.rolled_up_to

    def batch(self, config: Config) -> int:
        """The most tokens in a tick."""
        tile = self.prompt.tokens
        return tile * max(min(self.tick_work // config.layer_weights, self.max_batch) // tile, 1)

    @property
    def unsplit(self) -> int:
        """Up to this context, to take the blocks in turn costs less than a dispatch to merge."""
        return 2 * self.block


HARDWARE = Tiling(
    prompt=Teams(32, lanes=4, tokens=16),
    threads=128,
    max_lanes=256,
    saturating_threads=2**18,
    block=256,
    prompt_block=64,
    queries=4,
    splits=16,
    max_batch=256,
    tick_work=2**40,
    row_threads=256,
    chunk_tokens=256,
    costs=EngineCosts(6.5, layered_weight=1e-7, step=2.7, weight=4e-5, cached=6e-5, concurrent=100),
    integers_from=2**14,
)
# It has few threads to fill, its barriers are slow, and an idle workgroup still takes time.
SOFTWARE = Tiling(
    prompt=Teams(64, lanes=1, tokens=4),
    threads=64,
    max_lanes=1,
    saturating_threads=1,
    block=64,
    prompt_block=64,
    queries=1,
    splits=1,
    max_batch=32,
    tick_work=2**30,
    row_threads=8,
    chunk_tokens=32,
    costs=EngineCosts(
        90.0, layered_weight=2.4e-3, step=10.0, weight=6.5e-3, cached=1e-2, concurrent=2
    ),
    rolled_up_to=2**18,  # One thread then stays within lavapipe's limit on loops.
)
