"""The work that contestants are given, with the same seeded inputs in every process."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import ClassVar, NamedTuple

import numpy as np
from peers import workloads

import wgfuse
from wgfuse.workloads import backtest, mountaincar, nbody

SEED = 0
EPISODES = 8  # Of mountaincar, as its default is.


class Size(NamedTuple):
    rows: int
    length: int  # A row's steps, or its dimensions or points.


class Problem(NamedTuple):
    """For the peers: `function(style, *batch, *shared)`. Here, rows are on the first axis."""

    function: Callable
    batch: tuple
    shared: tuple = ()


@dataclass(frozen=True)
class Case:
    workload: str
    rows: int
    length: int
    hidden: tuple[int, ...] = (16,)  # The layers of acrobot-euler's policy.
    method: str | None = None  # With one, the work is a whole search, and rows are candidates.
    tiny: bool = False  # For a smoke test: it shrinks the work, and keeps the peers off the GPU.

    REACH: ClassVar = 5.12  # Of a search's box.

    def __str__(self):
        layers = f", {self.genes:,} weights" if self.hidden != Case.hidden else ""
        method = f", {self.method}" if self.method else ""
        return f"{self.workload} {self.rows:,} × {self.length:,}{layers}{method}"

    @property
    def size(self):
        if self.tiny:
            return Size(min(self.rows, 40), min(self.length, 20))
        return Size(self.rows, self.length)

    @property
    def layers(self):
        return 6, *self.hidden, 3

    @property
    def genes(self):
        if self.workload == "acrobot-euler":
            return sum((inputs + 1) * outputs for inputs, outputs in pairwise(self.layers))
        return self.size.length

    @property
    def sign(self):
        """What turns a score into a cost."""
        return -1 if self.workload == "acrobot-euler" else 1

    def batch(self):
        random, rows = np.random.default_rng(SEED), self.size.rows

        def within(bounds):
            return random.uniform(*np.transpose(bounds), (rows, len(bounds))).astype(np.float32)

        match self.workload:
            case "acrobot-euler":  # Wider layers get smaller weights, as they would in training.
                scale = (Case.hidden[0] / self.hidden[0]) ** 0.5
                return scale * random.standard_normal((rows, self.genes), np.float32)
            case "backtest":
                return within(backtest.BOUNDS)
            case "mountaincar":
                return within(mountaincar.BOUNDS)
            case "nbody":
                return nbody.random_systems(rows, seed=SEED).astype(np.float32)
            case "pi":
                return np.arange(rows, dtype=np.int32)
        return within([(-self.REACH, self.REACH)] * self.genes)

    def market(self):
        market = backtest.market_of(backtest.synthetic(SEED, self.size.length).closes)
        return backtest.Market(*(field.astype(np.float32) for field in market))

    def starts(self):
        """Those that wgfuse draws for mountaincar in its kernel."""
        streams = map(wgfuse.Random(SEED).stream, range(self.size.rows))
        return np.array([each.uniform(-0.6, -0.4, EPISODES) for each in streams], np.float32)

    def problem(self):
        batch, length = (self.batch(),), self.size.length
        match self.workload:
            case "acrobot-euler":
                function = partial(workloads.acrobot_euler, steps=length, sizes=self.layers)
                return Problem(function, batch)
            case "backtest":
                bars = workloads.bars_of(self.market()).astype(np.float32)
                return Problem(workloads.backtest, batch, (bars,))
            case "mountaincar":
                return Problem(workloads.mountaincar, (*batch, self.starts()))
            case "nbody":
                return Problem(partial(workloads.nbody, steps=length), batch)
            case "pi":
                return Problem(partial(workloads.hits, points=length), batch)
        return Problem(getattr(workloads, self.workload), batch)
