"""What both emitters give."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.core.program import FaultSite


class Emitted(NamedTuple):
    source: str
    buffers: tuple[ir.Buffer, ...]
    fault_sites: tuple[FaultSite, ...]
    requires: tuple[str, ...] = ()


class Sites:
    """Numbers a kernel's fault sites. Those of one check are neighbours."""

    def __init__(self, first: Sequence[FaultSite] = ()) -> None:
        self.all = list(first)
        self._numbers: dict[tuple[FaultSite, ...], int] = {(x,): i for i, x in enumerate(first)}

    def number(self, *sites: FaultSite) -> int:
        """That of the first."""
        if sites not in self._numbers:
            self._numbers[sites] = len(self.all)
            self.all += sites
        return self._numbers[sites]


def buffers_of(kernel: ir.Kernel) -> list[ir.Buffer]:
    memories = (each.memory for each in ir.accesses(kernel.body))
    buffers = (each for each in memories if isinstance(each, ir.Buffer) and each != ir.DONE)
    return list(dict.fromkeys([kernel.count[0], *buffers]))


def locals_of(kernel: ir.Kernel) -> list[ir.Local]:
    memories = (each.memory for each in ir.accesses(kernel.body))
    return list(dict.fromkeys(each for each in memories if isinstance(each, ir.Local)))
