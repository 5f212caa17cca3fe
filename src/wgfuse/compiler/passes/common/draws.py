"""Turns draws of single words into blocks of four."""

from __future__ import annotations

from wgfuse.compiler.ir import nodes as ir
from wgfuse.core.tuning import Tuning


def lower_draws(kernel: ir.Kernel, tuning: Tuning) -> bool:
    return False
