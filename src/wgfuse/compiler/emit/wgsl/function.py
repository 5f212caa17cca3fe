"""A routine as a function, for a kernel to call."""

from __future__ import annotations

import numpy as np

from wgfuse.compiler.emit.wgsl.body import Body
from wgfuse.compiler.emit.wgsl.expressions import TYPES
from wgfuse.compiler.ir import nodes as ir


def emit_function(name: str, routine: ir.Routine, float64: bool = False) -> str:
    """The function's WGSL, which must then be linked with the standard library."""
    parameters, code, result = routine
    unused = ir.Value(ir.I32), (ir.CONSTANTS, 0)
    body = Body(ir.Kernel(name, *unused, code, np.zeros(0, np.uint32), False), (), float64)
    declared = ", ".join(f"{body.name(each)}: {TYPES[each.type]}" for each in parameters)
    lines = [*body.lines, f"    return {body.name(result)};"]
    return "\n".join([f"fn {name}({declared}) -> {TYPES[result.type]} {{", *lines, "}\n"])
