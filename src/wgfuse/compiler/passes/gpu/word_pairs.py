"""Loads and stores a 64-bit number as two words, where a GPU's memory holds only words."""

from __future__ import annotations

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.ops import append


def split_wide_accesses(kernel: ir.Kernel) -> None:
    """Arrays must have been placed."""

    def split(access: ir.Statement) -> list[ir.Statement]:
        if not isinstance(access, ir.Access):
            return [access]
        memory, number = (
            access.memory,
            access.result if isinstance(access, ir.Load) else access.value,
        )
        if number.type.words == 1 or not kernel.in_words(memory):
            return [access]
        out: list[ir.Statement] = []
        first, gap = _within_reach(access.index), 1
        if isinstance(memory, ir.Shared):  # Neighbouring lanes then touch neighbouring words.
            gap = memory.size
        else:
            first = append(out, "mul", first, ir.i32(2))
        places = first, append(out, "add", first, ir.i32(gap))
        if isinstance(access, ir.Store):
            for place, op in zip(places, ("low_word", "high_word"), strict=True):
                out.append(ir.Store(memory, place, append(out, op, number), access.in_range))
            return out
        words = ir.Value(ir.U32), ir.Value(ir.U32)
        out += [ir.Load(word, memory, place) for word, place in zip(words, places, strict=True)]
        return [*out, ir.Let(access.result, f"{number.type.value}_from_words", words)]

    ir.rewrite(kernel.body, split)


def _within_reach(index: ir.Operand) -> ir.Operand:
    """Only code that never runs has a constant index that overflows, but WGSL rejects it."""
    return ir.ZERO if isinstance(index, ir.Const) and index.value > ir.INT_MAX // 2 else index
