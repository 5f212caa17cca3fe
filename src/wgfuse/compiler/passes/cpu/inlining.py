"""Writes routines out where they are called, so that the CPU runs them in its vectors too."""

from __future__ import annotations

import dataclasses
from typing import Any

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.copying import copied
from wgfuse.compiler.ir.varying import Varying, private_locals

MAX_INLINED = 48  # Calls. Each takes LLVM some tens of milliseconds.
# Outside vectors these come from the C library, which is as quick and gives CPython's own bits.
ONLY_IN_VECTORS = frozenset(["exp", "log", "log2", "log10", "pow", "atan2"])


def inline_routines(kernel: ir.Kernel) -> ir.Kernel:
    """If the calls are many, they are left to the C library."""
    lets = (each for each in ir.walk(kernel.body) if isinstance(each, ir.Let))
    calls = {let for let in lets if let.op in kernel.routines and ir.on_float64(let)}
    optional = {call for call in calls if call.op in ONLY_IN_VECTORS}
    varying = _in_vectors(kernel) if optional else set()
    calls -= {call for call in optional if call.result not in varying}
    if len(calls) > MAX_INLINED:
        calls -= optional

    def inline(call: ir.Statement) -> list[ir.Statement]:
        if not isinstance(call, ir.Let) or call not in calls or len(calls) > MAX_INLINED:
            return [call]
        parameters, body, result = kernel.routines[call.op]
        new: dict[Any, Any] = dict(zip(parameters, call.args, strict=True))
        new |= {local: dataclasses.replace(local) for local in ir.written(body)}
        code = copied(body, new)
        ir.substitute(code, {new[result]: call.result})
        _fuse_products(code)
        return code

    ir.rewrite(kernel.body, inline)
    return dataclasses.replace(kernel, routines={})


def _in_vectors(kernel: ir.Kernel) -> set[object]:
    if kernel.width > 1:
        return Varying.of_rows(kernel).things
    loops = (each for each in ir.walk(kernel.body) if isinstance(each, ir.For) and each.width > 1)
    return {x for loop in loops for x in Varying.of_passes(loop, private_locals(loop)).things}


def _fuse_products(code: list[ir.Statement]) -> None:
    """Routines are right either way. The user's own products stay unfused, as in CPython."""
    uses = ir.use_counts(code)
    lets = [each for each in ir.walk(code) if isinstance(each, ir.Let) and ir.on_float64(each)]
    products = {let.result: let for let in lets if let.op == "mul" and uses[let.result] == 1}
    fused: dict[ir.Statement, list[ir.Statement]] = {}
    for let in lets:
        for position, term in enumerate(let.args if let.op == "add" else ()):
            if isinstance(term, ir.Value) and term in products:
                let.op, let.args = "mul_add", (*products[term].args, let.args[1 - position])
                fused[products[term]] = []
                break
    ir.splice(code, fused)
