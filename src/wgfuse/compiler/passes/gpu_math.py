"""Chooses how a GPU computes the functions that it has no accurate instruction for."""

from __future__ import annotations

from wgfuse.compiler.ir import nodes as ir


def pair_sines(kernel: ir.Kernel) -> None:
    """Takes sines and cosines from `sincos`, so that those of one angle share most of the work."""

    def change(statement: ir.Statement) -> list[ir.Statement]:
        match statement:
            case ir.Let(result, "sin" | "cos" as op, args):
                pair, lane = ir.Value(ir.Type.F32X2), ir.const(ir.I32, op == "cos")
                return [ir.Let(pair, "sincos", args), ir.Let(result, "lane", (pair, lane))]
        return [statement]

    ir.rewrite(kernel.body, change)
