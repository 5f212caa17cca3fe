"""`PassManager`: runs passes on one kernel, and shows each result to the observers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.common.dead_code import remove_dead_code
from wgfuse.compiler.passes.common.simplify import simplify

Pass = Callable[..., Any]

# Each is called after every pass, with the kernel and that pass. The tests add their checks here.
OBSERVERS: list[Callable[[ir.Kernel, Pass], object]] = []


class PassManager:
    """Unless it is `thorough`, it takes half as long to tidy, and finds no bounds on locals."""

    def __init__(self, kernel: ir.Kernel, thorough: bool = True) -> None:
        self.kernel, self._thorough = kernel, thorough

    def run(self, step: Pass, *args: object, **kwargs: object) -> bool:
        """A pass returns a new kernel, or changes this one and may return whether it did."""
        result = step(self.kernel, *args, **kwargs)
        if isinstance(result, ir.Kernel):
            self.kernel = result
        for observer in OBSERVERS:
            observer(self.kernel, step)
        return bool(result)

    def tidy(self) -> None:
        """Clears up after a pass that may have left constants to fold, or code that is dead."""
        self.run(simplify, twice=self._thorough)
        self.run(remove_dead_code)
