"""A control policy: a network with one hidden layer, whose weights are a candidate's genes."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[Any]


class Network(NamedTuple):
    inputs: int
    hidden: int
    outputs: int

    @property
    def genes(self) -> int:
        return (self.inputs + 1) * self.hidden + (self.hidden + 1) * self.outputs

    def forward(self, genes: Vector, observation: Vector) -> Vector:
        """The genes are w1 (hidden by inputs, row by row), b1, w2 (outputs by hidden), b2."""
        first = self.hidden * self.inputs
        second = first + self.hidden
        w1, b1 = genes[:first].reshape(self.hidden, self.inputs), genes[first:second]
        w2 = genes[second : -self.outputs].reshape(self.outputs, self.hidden)
        b2 = genes[-self.outputs :]
        outputs: Vector = w2 @ np.tanh(w1 @ observation + b1) + b2
        return outputs
