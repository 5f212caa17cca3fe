"""Checks every row's score against a rollout in float64.

Most rows must agree within TOLERANCE. But the torque is an argmax and the pendulum is chaotic, so
in some rows a rounding error flips one decision, and no float32 program can follow float64. Such
a row passes only if float64 itself, disturbed by errors of that size, spreads over its score.
"""

from typing import NamedTuple

import numpy as np
import torch
from peers.dynamics import split
from peers.with_torch import rollout

TOLERANCE = 1e-4
DISTURBANCE = 1e-6  # Added to the state at each step: a few roundings of a float32 near 1.
SAMPLES = (16, 256, 4096)  # Disturbed rollouts of a row. Each round takes only what is left.
MAX_ROLLOUTS = 2**21


class Verdict(NamedTuple):
    close: int  # Rows within TOLERANCE.
    sensitive: int  # Rows within the spread of the disturbed rollouts.
    wrong: int


class Oracle:
    def __init__(self, genes):
        self._genes = torch.from_numpy(genes).cuda().double()
        self._exact = rollout(split(self._genes)).cpu().numpy()
        self._low, self._high = self._exact.copy(), self._exact.copy()
        self._samples = np.zeros(len(genes), int)
        torch.manual_seed(0)

    def judge(self, scores):
        assert scores.shape == self._exact.shape
        close = int((abs(scores - self._exact) <= TOLERANCE).sum())
        for samples in SAMPLES:
            rows = np.flatnonzero(self._outside(scores) & (self._samples < samples))
            if 0 < len(rows) * samples <= MAX_ROLLOUTS:
                self._disturb(rows, samples)
        wrong = int(self._outside(scores).sum())
        return Verdict(close, len(scores) - close - wrong, wrong)

    def _outside(self, scores):
        # A sample never quite reaches the ends of its distribution.
        slack = TOLERANCE + (self._high - self._low) / 4
        return ~((self._low - slack <= scores) & (scores <= self._high + slack))

    def _disturb(self, rows, samples):
        weights = split(self._genes[rows].repeat_interleave(samples, 0))
        scores = rollout(weights, disturb=lambda x: x + DISTURBANCE * torch.randn_like(x))
        scores = scores.reshape(len(rows), samples).cpu().numpy()
        self._low[rows] = np.minimum(self._low[rows], scores.min(1))
        self._high[rows] = np.maximum(self._high[rows], scores.max(1))
        self._samples[rows] = samples
