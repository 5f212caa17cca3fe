"""`explain`: what one call of a model becomes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch._dynamo.utils import counters

from wgfuse.core.program import Program
from wgfuse.pytorch.aten.backend import compile_graph
from wgfuse.pytorch.aten.fallbacks import RECORD, Recording

_OUTSIDE = 'what PyTorch runs outside its graphs, unless that is on "webgpu"'


@dataclass(frozen=True)
class Explanation:
    """`operations` has, for each dispatch in order, the names of the ATen operations in it."""

    operations: list[tuple[str, ...]]
    fallbacks: list[str]  # The operations that were left to the CPU.
    graphs: int  # More than one if Dynamo had to break the model up.
    _record: Recording = field(repr=False, compare=False)
    _broken: bool = field(default=False, repr=False, compare=False)  # Dynamo left something out.

    @property
    def dispatches(self) -> int:
        return len(self.operations)

    @property
    def fused(self) -> list[tuple[str, ...]]:
        """The dispatches that do several operations."""
        return [each for each in self.operations if len(each) > 1]

    def wgsl(self, dispatch: int) -> str:
        return self._record.launches[dispatch].kernel.source_for("wgsl")

    def programs(self) -> list[Program]:
        """Each graph for any runner, at this call's sizes, with what its inputs now hold."""
        return [make() for make in self._record.programs]

    def __str__(self) -> str:
        counts = Counter(" + ".join(each) for each in self.operations)
        lines = [
            f"{_count(self.dispatches, 'dispatch', 'es')}, from {_count(self.graphs, 'graph', 's')}"
        ]
        lines += [f"{count:6} × {operations}" for operations, count in counts.most_common()]
        left = [*self.fallbacks, *[_OUTSIDE] * self._broken]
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
    """Compiles `model`, calls it once with no gradients, and reports what ran.

    `options` are those of `torch.compile`. Any other keyword goes to the model.
    """

    def call() -> Any:
        return model(*inputs, **keywords)

    # Dynamo compiles a piece of code only a few times, and none of the user's turns is spent here.
    call.__code__ = call.__code__.replace()
    token, breaks = RECORD.set(record := Recording()), counters["graph_break"].total()
    try:
        with torch.no_grad():
            torch.compile(call, backend=compile_graph, dynamic=False, options=options)()
    finally:
        RECORD.reset(token)
    operations = [launch.operations for launch in record.launches]
    broken = counters["graph_break"].total() > breaks
    return Explanation(operations, list(record.fallbacks), len(record.programs), record, broken)
