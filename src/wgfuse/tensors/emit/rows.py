"""Elementwise work, reductions, norms and matrix × vector: a thread or a team for each row.

A row is a combination of the variables that the reductions depend on. Its team does the reductions,
and then writes all the elements that use them. With no reduction, each element is a row.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from string import Template
from typing import NamedTuple

from wgfuse.tensors import indices, kernels, scalars
from wgfuse.tensors.emit import buffers, operations
from wgfuse.tensors.emit.code import KernelWriter
from wgfuse.tensors.fusion import FusedKernel
from wgfuse.tensors.graph import Graph
from wgfuse.tensors.indices import Index, size_of, variable
from wgfuse.tensors.reducing import THIN, identity
from wgfuse.tensors.scalars import Rewrite, Scalar

WIDTH = 2**18  # The threads that fill the largest GPU.
WARP = 32
BATCH = 8  # The elements of each thread, where there are many.
MAX_PASSES = 4096  # Of one loop, for one thread. A software driver allows 65,535 in all.
MAX_UNROLLED = 32  # The scalars of a term that is written out several times.


class _Loop(NamedTuple):
    """Reductions that are as long as each other, and independent."""

    reductions: list[Scalar]
    step: int  # The terms of each pass.
    along: bool  # Whether neighbouring terms of its largest operand are neighbours in memory.

    @property
    def passes(self) -> Index:
        return size_of(self.reductions[0].args[1]) // self.step


def emit_rows(code: KernelWriter, graph: Graph) -> tuple[int, Index]:
    """Gives the threads of a workgroup, and the workgroups."""
    fused, threads = code.fused, 256 if graph.target.hardware else 64
    ordered = _in_memory_order(fused, graph)
    if fused.rows is None:
        return threads, _elements(code, graph, ordered, threads)
    outer = _reuse_last(
        [it for it in ordered if indices.variables_of(it) <= fused.rows], fused, graph
    )
    inner = [it for it in ordered if it not in outer]
    rows, length = (indices.product(map(size_of, each)) for each in (outer, inner))
    placed = Rewrite([*_counted(outer, "row"), *_counted(inner, "at")])
    loops = _loops([placed(fused.value), *map(placed.index, fused.index)], graph)
    along = all(loop.along for loop in loops)
    lanes = _lanes(graph, rows, [*(loop.passes for loop in loops), length], along, threads)

    code.sizes(rows=rows)
    reducers = _tree_reductions(code, loops, lanes, along) if lanes > 1 else {}
    row, lane = ("TEAMS + team()", "lane()") if lanes > 1 else ("THREADS + thread", "0u")

    def counting(name: str, count: Index) -> str:
        """Teams past the last row make no pass, but must reach the barriers.

        Sizes are loaded before the loop. A software driver may reuse a load in its condition after
        it, and has by then lost that for the lanes that left first.
        """
        end = code.let(f"select(0u, {code.index(count)}, row < rows())")
        return f"for (var {name} = {lane}; {name} < {end}; {name} += {lanes})"

    with code.function("run(workgroup: u32)"):
        code.line(f"let row = workgroup * {row};")
        for number, loop in enumerate(loops):
            totals = [f"total{number}_{n}" for n in range(len(loop.reductions))]
            for total, each in zip(totals, loop.reductions, strict=True):
                code.line(f"var {total} = {code.value(identity(each.args[0], each.dtype))};")
            with code.block(counting("k", loop.passes)):
                _accumulate(code, loop, totals)
            for total, each in zip(totals, loop.reductions, strict=True):
                if reducers:
                    word = f"{reducers[each]}({operations.to_word(total, each.dtype)})"
                    total = code.let(operations.from_word(word, each.dtype))
                code.know(each, total)
        with code.block(counting("at", length)):
            code.store(placed)
    return threads, indices.rounded_up(rows, threads // lanes)


def _elements(code: KernelWriter, graph: Graph, counters: Sequence[Index], threads: int) -> Index:
    """All workgroups count themselves in one word, so a large kernel must not have too many."""
    count = indices.product(map(size_of, counters))
    each = 1 if graph.sizes.hint(count) < WIDTH * BATCH // 2 else BATCH
    code.sizes(elements=count)
    with code.function("run(workgroup: u32)"), code.block(f"for (var n = 0u; n < {each}; n++)"):
        code.line(f"let at = (workgroup * {each} + n) * THREADS + thread;")
        with code.block("if at < elements()"):
            code.store(Rewrite(_counted(counters, "at")))
    return indices.rounded_up(count, threads * each)


def _reuse_last(counters: list[Index], fused: FusedKernel, graph: Graph) -> list[Index]:
    """Neighbouring teams take the few tokens of one row of weights, which is then read once."""
    hint = graph.sizes.hint
    largest = max(fused.reads, key=lambda read: hint(read.args[0].count), default=None)
    others = [
        it for it in counters if largest and not indices.variables_of(it) <= largest.variables
    ]
    few = hint(indices.product(map(size_of, others))) <= THIN
    return sorted(counters, key=others.__contains__) if few else counters


def _in_memory_order(fused: FusedKernel, graph: Graph) -> list[Index]:
    """The variables, such that neighbouring threads write neighbouring words."""
    assert fused.node.place
    address, counters = (
        fused.node.place.address(fused.index),
        [it for it in fused.domain if it != 0],
    )
    strides = [indices.stride_along(address, each) for each in counters]
    if any(stride is None or indices.variables_of(stride) for stride in strides):
        return counters
    order = {it: -graph.sizes.hint(by or 0) for it, by in zip(counters, strides, strict=True)}
    return sorted(counters, key=order.__getitem__)


def _counted(counters: Sequence[Index], name: str) -> list[tuple[Index, Index]]:
    shape = list(map(size_of, counters))
    flat = variable(name, indices.product(shape))
    return list(zip(counters, indices.unflatten(flat, shape), strict=True))


def _loops(formulas: Sequence[Scalar | Index], graph: Graph) -> list[_Loop]:
    found: list[list[Scalar]] = []
    for each in scalars.walk(*formulas):
        if each.op == "reduce":
            last = found[-1] if found else []
            alike = last and size_of(last[0].args[1]) == size_of(each.args[1])
            if alike and set(last).isdisjoint(scalars.walk(each)):
                last.append(each)
            else:
                found.append([each])
    return [_loop(reductions, graph) for reductions in found]


def _loop(reductions: list[Scalar], graph: Graph) -> _Loop:
    _, counter, term = reductions[0].args
    parts = [it for it in scalars.walk(term) if indices.variables_of(counter) <= it.variables]
    reads = [each.args for each in parts if each.op == "read"]
    along, width = True, 4
    if reads:
        node, *at = max(reads, key=lambda read: graph.sizes.hint(read[0].count))
        along = indices.stride_along(node.place.address(at), counter) in (1, None)
        width = buffers.width_of(node.place.storage, node.dtype)
    steps = (8, 4) if width < 4 or not along else (4,)
    fitting = (n for n in steps if size_of(counter) % n == 0 and len(parts) <= MAX_UNROLLED)
    return _Loop(reductions, next(fitting, 1), along)


def _lanes(graph: Graph, rows: Index, loops: Sequence[Index], along: bool, threads: int) -> int:
    """As many as fill the GPU. If they read side by side, at least enough for a line of memory."""
    sizes, lanes = graph.sizes, 1
    if graph.target.hardware:
        most = threads if along else WARP if not sizes.at_most(rows, 4) else threads
        # Sizes that change are tested in coarse steps, as each step is another plan.
        growth = 2 if all(isinstance(each, int) for each in loops) else 16
        while lanes < most and not all(sizes.at_most(each, 2 * lanes) for each in loops):
            if (lanes >= WARP or not along) and sizes.hint(rows) * lanes >= WIDTH // 2:
                break
            lanes = min(lanes * growth, most)
    short = all(sizes.at_most(each, MAX_PASSES * lanes) for each in loops)
    return lanes if short else threads


def _tree_reductions(
    code: KernelWriter, loops: Sequence[_Loop], lanes: int, along: bool
) -> dict[Scalar, str]:
    """The function that combines a team's partial results, for each reduction."""
    code.constants(LANES=lanes, ALONG=along)
    code.lines += ["", kernels.template("team")]
    names: dict[Scalar, str] = {}
    for each in itertools.chain.from_iterable(loop.reductions for loop in loops):
        kind = f"{each.args[0]}_{each.dtype.name}"
        if f"reduce_{kind}" not in names.values():
            code.lines.append(
                Template(kernels.template("tree_reduction")).substitute(
                    name=f"reduce_{kind}", combine=kind
                )
            )
            code.combiner(kind, each.args[0], each.dtype)
        names[each] = f"reduce_{kind}"
    return names


def _accumulate(code: KernelWriter, loop: _Loop, totals: Sequence[str]) -> None:
    first, code.wide = variable("k", loop.passes) * loop.step, loop.step > 1
    for total, reduction in zip(totals, loop.reductions, strict=True):
        (op, counter, term), dtype = reduction.args, reduction.dtype
        op = "plus" if term.op == "times" else op
        terms = [code.value(Rewrite([(counter, first + n)])(term)) for n in range(loop.step)]
        while len(terms) > 1:
            pairs = zip(terms[::2], terms[1::2], strict=True)
            terms = [code.let(operations.text(op, dtype, pair)) for pair in pairs]
        code.line(f"{total} = {operations.text(op, dtype, [total, terms[0]])};")
    code.wide = False
