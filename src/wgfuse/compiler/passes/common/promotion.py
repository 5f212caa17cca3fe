"""Holds in a variable an element that a loop keeps returning to."""

from __future__ import annotations

from wgfuse.compiler.ir import nodes as ir


def promote_elements(kernel: ir.Kernel) -> bool:
    return False
