"""`explain`: what one call of a model becomes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from wgfuse.core.program import Program
from wgfuse.pytorch import internals
from wgfuse.pytorch.aten.backend import compile_graph
from wgfuse.pytorch.fallbacks import RECORD, Recording

_OUTSIDE = 'what PyTorch runs outside its graphs, unless that is on "webgpu"'


@dataclass(frozen=True)
class Explanation:
    """What one call of a model became, as `explain` reports it. Print it for a summary.

    Attributes:
        operations: For each dispatch, in order, the names of the ATen operations in its kernel.
        fallbacks: The operations that ran on the CPU, such as `"aten.sort"`.
        graphs: How many graphs PyTorch captured. It is more than one if the model has a graph
            break, and more may then have run between the graphs than is reported here.
    """

    operations: list[tuple[str, ...]]
    fallbacks: list[str]
    graphs: int
    _record: Recording = field(repr=False, compare=False)
    _has_graph_break: bool = field(default=False, repr=False, compare=False)

    @property
    def dispatches(self) -> int:
        """How many kernels the call ran."""
        return len(self.operations)

    @property
    def fused(self) -> list[tuple[str, ...]]:
        """The entries of `operations` in which one kernel does several."""
        return [each for each in self.operations if len(each) > 1]

    def wgsl(self, dispatch: int) -> str:
        """Returns the WGSL source of a kernel.

        Args:
            dispatch: Its position in `operations`.
        """
        return self._record.launches[dispatch].kernel.source_for("wgsl")

    def programs(self) -> list[Program]:
        """Returns each graph as a `Program`, which a browser can run too.

        A program has this call's sizes, and what the weights and inputs hold now. Its stage `"run"`
        fills the buffers `"output0"`, `"output1"` and so on with the bytes of the results.

        Raises:
            UnsupportedOperation: If a graph has an operation that runs on the CPU.
        """
        return [make() for make in self._record.programs]

    def __str__(self) -> str:
        counts = Counter(" + ".join(each) for each in self.operations)
        lines = [
            f"{_count(self.dispatches, 'dispatch', 'es')}, from {_count(self.graphs, 'graph', 's')}"
        ]
        lines += [f"{count:6} × {operations}" for operations, count in counts.most_common()]
        left = [*self.fallbacks, *[_OUTSIDE] * self._has_graph_break]
        return "\n".join([*lines, f"Left to the CPU: {', '.join(left) or 'nothing'}"])


def _count(number: int, noun: str, ending: str) -> str:
    return f"{number} {noun}{ending * (number != 1)}"


def explain(
    model: Callable[..., Any],
    /,
    *inputs: Any,
    options: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> Explanation:
    """Compiles a model, calls it once with no gradients, and reports what ran.

    Args:
        model: A `torch.nn.Module`, or any function of tensors.
        *inputs: The arguments of the call. If the model changes them in place, it does so here.
        options: The options of the backend, as for `torch.compile`: `"strict"`, `"fuse"` and
            `"device"`.
        **keywords: The keyword arguments of the call.

    Returns:
        The kernels that ran, the operations fused into each, and those left to the CPU.
    """

    def call() -> Any:
        return model(*inputs, **keywords)

    # Dynamo limits how often it compiles each code object, so every call here gets a new one.
    call.__code__ = call.__code__.replace()
    token, breaks = RECORD.set(record := Recording()), internals.graph_breaks()
    try:
        with torch.no_grad():
            torch.compile(call, backend=compile_graph, dynamic=False, options=options)()
    finally:
        RECORD.reset(token)
    operations = [launch.operations for launch in record.launches]
    broken = internals.graph_breaks() > breaks
    return Explanation(operations, list(record.fallbacks), len(record.programs), record, broken)
