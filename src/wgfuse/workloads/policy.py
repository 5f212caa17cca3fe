"""A control policy: a network with one hidden layer, whose weights are a candidate's genes."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[Any]


class Network(NamedTuple):
    """The shape of a network with one hidden layer of `tanh` units. It holds no weights.

    Attributes:
        inputs: The length of an observation.
        hidden: The number of hidden units.
        outputs: The number of outputs.
    """

    inputs: int
    hidden: int
    outputs: int

    @property
    def genes(self) -> int:
        """The number of weights and biases, which is the length of a candidate."""
        return (self.inputs + 1) * self.hidden + (self.hidden + 1) * self.outputs

    def forward(self, genes: Vector, observation: Vector) -> Vector:
        """Returns `w2 @ tanh(w1 @ observation + b1) + b2`.

        Args:
            genes: The matrix `w1` (hidden by inputs, row by row), then `b1`, then `w2` (outputs by
                hidden), then `b2`, in one vector.
            observation: A vector of length `inputs`.
        """
        first = self.hidden * self.inputs
        second = first + self.hidden
        w1, b1 = genes[:first].reshape(self.hidden, self.inputs), genes[first:second]
        w2 = genes[second : -self.outputs].reshape(self.outputs, self.hidden)
        b2 = genes[-self.outputs :]
        outputs: Vector = w2 @ np.tanh(w1 @ observation + b1) + b2
        return outputs
