"""A whole kernel: its frame, its bindings, its formulas and the functions that they call."""

from __future__ import annotations

import functools
import hashlib
import re
from typing import NamedTuple

from wgfuse.compiler.ir.nodes import INT_MAX
from wgfuse.core.errors import DeviceError
from wgfuse.core.program import CompiledKernel, FaultSite, Variant, stamp
from wgfuse.core.wgsl.library import standard_library
from wgfuse.core.wgsl.linker import ENTRY_POINT, WgslLibrary, link
from wgfuse.core.wgsl.syntax import parse
from wgfuse.tensors import kernels
from wgfuse.tensors.emit import operations
from wgfuse.tensors.emit.code import KernelWriter, SizeTable
from wgfuse.tensors.emit.products import emit_attention, emit_products
from wgfuse.tensors.emit.rows import emit_rows
from wgfuse.tensors.fusion import FusedKernel
from wgfuse.tensors.graph import Graph, TensorStorage
from wgfuse.tensors.indices import Index, product, size_of

# By their names in the WGSL. Of those that a kernel met, the first here is raised, as an overflow
# may be the cause of the ones after it.
FAULTS = {
    "LOOP_WAS_CUT": (
        DeviceError,
        "The driver cut a loop short in {what}, so the result would be wrong. Use a GPU",
    ),
    "OVERFLOW": (
        OverflowError,
        "An int64 in {what} does not fit the 32 bits in which a kernel holds it",
    ),
    "BAD_VALUE": (RuntimeError, "{problem} in {what}"),
    "BAD_INDEX": (IndexError, "An index is out of range in {what}"),
    "ZERO_DIVISOR": (ZeroDivisionError, "An integer is divided by zero in {what}"),
}


class Launch(NamedTuple):
    kernel: CompiledKernel
    buffers: tuple[tuple[TensorStorage, int], ...]  # Each is a page of a storage.
    workgroups: Index
    operations: tuple[str, ...]
    checks: bool  # Whether it may raise because of the data.


def emit(fused: FusedKernel, graph: Graph, table: SizeTable) -> Launch:
    what = " + ".join(fused.labels)
    if not graph.sizes.at_most(product(map(size_of, fused.domain)), INT_MAX):
        raise DeviceError(f"The result of {what} has 2³¹ elements or more. Work in smaller parts.")
    code = KernelWriter(fused, table)
    template = emit_attention if fused.heads else emit_products if fused.tiles else emit_rows
    threads, workgroups = template(code, graph)
    code.line("")
    code.sizes(workgroups=workgroups)
    if fused.mode == "add":
        code.combiner("accumulate", "add", fused.node.dtype)

    for bound in code.bound.values():
        code.lines += ["", bound.source(graph.target.page_words)]
    pages = tuple((storage, page) for storage in code.bound for page in range(storage.pages))
    if len(pages) >= graph.target.bindings:
        raise DeviceError(
            f"The tensors of {what} lie in {len(pages)} buffers, and this device lets a kernel "
            f"use {graph.target.bindings - 1}. Work in smaller parts."
        )
    source, problem = "\n".join(code.lines), ", or: ".join(code.problems) or "A check failed"
    kernel, checks = _linked(tuple(fused.labels), source, problem, threads)
    return Launch(kernel, pages, workgroups, tuple(fused.labels), checks)


def closing_kernel(workgroups: int) -> CompiledKernel:
    """The last kernel of a tick in which so many workgroups should have run."""
    source = f"{kernels.template('close')}\nconst EXPECTED = {workgroups % 2**32}u;\n"
    linked = link(parse(source, "close.wgsl"), standard_library())
    return CompiledKernel(f"close_{workgroups}", (Variant("wgsl", linked.text),), (), 1)


@functools.cache
def _library() -> WgslLibrary:
    sites = "".join(f"const {name} = {number}u;\n" for number, name in enumerate(FAULTS))
    return WgslLibrary(parse(sites, "the fault sites"), kernels.library())


@functools.lru_cache(maxsize=1024)
def _linked(
    labels: tuple[str, ...], source: str, problem: str, threads: int
) -> tuple[CompiledKernel, bool]:
    """The kernel, and whether its data can make it fault."""
    what = " + ".join(labels)
    source = re.sub(r"\n{3,}", "\n\n", f"const THREADS = {threads}u;\n{source}")
    digest = hashlib.sha256(f"{what}\n{problem}\n{source}".encode()).hexdigest()[:12]
    name = f"{labels[-1]}_{digest}"
    source = f"// {what}\n\nconst STAMP = {stamp(name):#x}u;\n{source}"
    linked = link(parse(source, name), _library(), operations.function_source)
    sites = tuple(
        FaultSite(exception, message.format(what=what, problem=problem))
        for exception, message in FAULTS.values()
    )
    kernel = CompiledKernel(name, (Variant("wgsl", linked.text),), linked.bindings, threads, sites)
    return kernel, linked.users_of("check") != [ENTRY_POINT]
