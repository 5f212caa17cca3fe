"""What both emitters give."""

from __future__ import annotations

from typing import NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.core.program import FaultSite


class Emitted(NamedTuple):
    source: str
    buffers: tuple[ir.Buffer, ...]
    fault_sites: tuple[FaultSite, ...]
    requires: tuple[str, ...] = ()


def buffers_of(kernel: ir.Kernel) -> list[ir.Buffer]:
    memories = (s.memory for s in ir.walk(kernel.body) if isinstance(s, ir.Load | ir.Store))
    buffers = (each for each in memories if isinstance(each, ir.Buffer) and each != ir.DONE)
    return list(dict.fromkeys([kernel.count[0], *buffers]))
