"""Keeps only the rows of a table that are still to be read."""

from __future__ import annotations

from wgfuse.compiler.ir import nodes as ir


def contract_tables(kernel: ir.Kernel) -> bool:
    return False
