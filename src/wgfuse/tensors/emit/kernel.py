"""A whole kernel: its frame, its bindings, its formulas and the functions that they call."""

from __future__ import annotations

import functools
import hashlib
import re
from typing import NamedTuple

from wgfuse.compiler.emit.wgsl import library
from wgfuse.compiler.ir.nodes import INT_MAX
from wgfuse.core.errors import DeviceError
from wgfuse.core.program import Binding, CompiledKernel, FaultSite, Variant, stamp
from wgfuse.tensors.emit import files, operations
from wgfuse.tensors.emit.code import KernelWriter, SizeTable
from wgfuse.tensors.emit.products import emit_attention, emit_products
from wgfuse.tensors.emit.rows import emit_rows
from wgfuse.tensors.fusion import FusedKernel
from wgfuse.tensors.graph import Graph, TensorStorage
from wgfuse.tensors.indices import Index, product, size_of

# In the order of frame.wgsl. The first that a kernel met is raised, and an overflow may be the
# cause of those after it.
FAULTS = (
    (DeviceError, "The driver cut a loop short in {what}, so the result would be wrong. Use a GPU"),
    (OverflowError, "An int64 in {what} does not fit the 32 bits in which a kernel holds it"),
    (RuntimeError, "{problem} in {what}"),
    (IndexError, "An index is out of range in {what}"),
    (ZeroDivisionError, "An integer is divided by zero in {what}"),
)


class Launch(NamedTuple):
    kernel: CompiledKernel
    buffers: tuple[tuple[TensorStorage, int], ...]  # Each is a page of a storage.
    workgroups: Index
    operations: tuple[str, ...]
    checks: bool  # Whether it may raise because of the data.


def emit(job: FusedKernel, graph: Graph, table: SizeTable) -> Launch:
    what = " + ".join(job.labels)
    if not graph.sizes.at_most(product(map(size_of, job.domain)), INT_MAX):
        raise DeviceError(f"The result of {what} has 2³¹ elements or more. Work in smaller parts.")
    code = KernelWriter(job, table)
    template = emit_attention if job.heads else emit_products if job.tiles else emit_rows
    threads, workgroups = template(code, graph)
    code.line("")
    code.sizes(workgroups=workgroups)
    if job.mode == "add":
        code.combiner("accumulate", "add", job.node.dtype)

    bindings: list[Binding] = []
    for bound in code.bound.values():
        code.lines += ["", bound.source(len(bindings) + 1, graph.target.page_words)]
        bindings += bound.bindings
    if len(bindings) >= graph.target.bindings:
        raise DeviceError(
            f"The tensors of {what} lie in {len(bindings)} buffers, and this device lets a kernel "
            f"use {graph.target.bindings - 1}. Work in smaller parts."
        )
    source, problem = "\n".join(code.lines), ", or: ".join(code.problems) or "A check failed"
    kernel, checks = _linked(tuple(job.labels), source, problem, tuple(bindings), threads)
    pages = tuple((storage, page) for storage in code.bound for page in range(storage.pages))
    return Launch(kernel, pages, workgroups, tuple(job.labels), checks)


def closing_kernel(workgroups: int) -> CompiledKernel:
    source = f"const EXPECTED = {workgroups % 2**32}u;\nfn workgroups() -> u32 {{ return 1; }}\n\n"
    return _linked(("close",), source + files.read("close"), "", (), 1)[0]


@functools.lru_cache(maxsize=1024)
def _linked(
    labels: tuple[str, ...],
    source: str,
    problem: str,
    bindings: tuple[Binding, ...],
    threads: int,
) -> tuple[CompiledKernel, bool]:
    """Also gives whether the data can make it fault."""
    what = " + ".join(labels)
    more = files.functions()
    called = re.findall(r"\bwg_do_(\w+)", source + library.called_by(source, (), more))
    more = more | {f"wg_do_{op}": operations.compiled(op) for op in sorted(called)}
    functions = library.called_by(source, ("strict",), more)
    source = f"const THREADS = {threads}u;\n{source}\n{functions}"
    digest = hashlib.sha256(f"{what}\n{problem}\n{source}".encode()).hexdigest()[:12]
    name = f"{labels[-1]}_{digest}"
    text = f"// {what}\n\nconst STAMP = {stamp(name):#x}u;\n{source}\n{files.read('frame')}"
    sites = tuple(FaultSite(kind, it.format(what=what, problem=problem)) for kind, it in FAULTS)
    variant = Variant("wgsl", re.sub(r"\n{3,}", "\n\n", text))
    return CompiledKernel(name, (variant,), bindings, threads, sites), "    check(" in source
