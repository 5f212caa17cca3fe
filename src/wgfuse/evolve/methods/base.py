"""What a method is given, and what it adds to a search.

A method's module has a function `build`, which turns a `MethodContext` into a `Method`. It is
written for one population, and the builder replicates it for each island.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from numpy.typing import NDArray

from wgfuse.core.program import Dispatch
from wgfuse.evolve.problem import Problem
from wgfuse.evolve.space import Reals
from wgfuse.fusion.builder import ProgramBuilder, Variable

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class MethodContext:
    """For a page, the problem's population and the key are formulas: see core/formula.py."""

    builder: ProgramBuilder
    problem: Problem
    islands: range  # The islands that this program holds.
    key: object  # The key of the kernels' random streams.
    table: Reals  # It has a `Gene` in each row.
    box: Variable  # The same table, on the device.
    best: Variable  # The row that had the lowest cost in the last generation.
    stats: Variable  # It has an element for each `Statistic`.
    noisy: bool  # Whether the objective takes a `Random`.


class HostMethod(Protocol):
    """A method that runs on the host for one island, and leaves only the scoring to the device."""

    def ask(self, generation: int, restart: bool) -> Reals:
        """Proposes a generation's candidates, as genes."""

    def tell(self, costs: Reals) -> None:
        """Learns from the costs of those candidates."""

    def move_to(self, genes: Reals) -> None:
        """Centres the distribution on a migrant that has beaten every candidate."""

    def state(self) -> Arrays:
        """What a checkpoint must hold."""

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        """The reverse of `state`."""


@dataclass(frozen=True)
class Method:
    """A method's buffers and dispatches.

    In each generation, `propose` fills rows of `candidates`, the search fills `costs` with one
    number for each, and `learn` updates the method's state from them.
    """

    candidates: Variable
    costs: Variable
    propose: Sequence[Dispatch] = ()
    learn: Sequence[Dispatch] = ()
    state: Sequence[Variable] = ()  # What else a checkpoint must hold.
    stride: int = 0  # If `candidates` is double-buffered, the row at which odd generations start.
    centre: Variable | None = None  # If it samples a distribution, the first column has its mean.
    hosts: Sequence[HostMethod] = ()  # If it runs on the host, there is one for each island.
