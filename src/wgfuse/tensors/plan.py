"""A graph's kernels and buffers, for any sizes that pass its guards."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from wgfuse.core.program import BufferSpec, CompiledKernel, Dispatch, Program, Words
from wgfuse.tensors import fusion, memory
from wgfuse.tensors.emit.code import SIZES, SizeTable
from wgfuse.tensors.emit.kernel import Launch, closing_kernel, emit
from wgfuse.tensors.graph import Graph, HostCall, TensorStorage
from wgfuse.tensors.indices import evaluate
from wgfuse.tensors.sizes import Values

STAGE = "run"


class CallSizes(NamedTuple):
    """A plan's numbers, for one call."""

    workgroups: list[int]  # For each launch.
    bytes: dict[TensorStorage, int]  # For each storage that the plan must be given afresh.
    table: Words  # For the buffer of sizes.


class Plan:
    def __init__(self, graph: Graph) -> None:
        steps = fusion.fuse(graph)
        memory.apply_updates(graph, steps)
        self._sizes_held = memory.share_temporaries(graph, steps)
        self._table = SizeTable(graph.target.generic)
        self._page_words = graph.target.page_words
        self.generic = graph.target.generic
        self.steps = [
            step if isinstance(step, HostCall) else emit(step, graph, self._table) for step in steps
        ]
        self.launches = [step for step in self.steps if isinstance(step, Launch)]
        self.kernels = {launch.kernel.name: launch.kernel for launch in self.launches}
        self.checks = any(launch.checks for launch in self.launches)
        self.bound = dict.fromkeys(storage for each in self.launches for storage, _ in each.buffers)
        self._sizes_held |= {
            it: {it.bytes} for it in self.bound if it.kind in ("output", "fetched")
        }

    def measure(self, values: Values) -> CallSizes:
        value = functools.cache(lambda size: evaluate(size, values))
        return CallSizes(
            [value(launch.workgroups) for launch in self.launches],
            {storage: max(map(value, sizes)) for storage, sizes in self._sizes_held.items()},
            np.array([value(entry) % 2**32 for entry in self._table.entries], np.uint32),
        )

    def launch_that_raised(self, error: Exception) -> Launch | None:
        for launch in self.launches:
            if any(str(error) == f"{site.message}." for site in launch.kernel.fault_sites):
                return launch
        return None

    def program(self, values: Values, data: Callable[[TensorStorage], Words]) -> Program:
        """The plan at some sizes, for any runner. `data` gives what an input holds."""
        measures, page = self.measure(values), self._page_words
        buffers = {}
        for storage in self.bound:
            words = measures.table if storage is SIZES else None
            words = data(storage) if storage.kind == "input" else words
            size = -(-measures.bytes[storage] // 4) if words is None else len(words)
            for number in range(storage.pages):
                part = None if words is None else words[number * page : (number + 1) * page]
                length = min(size - number * page, page)
                buffers[_name(storage, number)] = BufferSpec(-(-length // 4) * 4, part)
        dispatches = [
            Dispatch(
                launch.kernel.name,
                tuple(_name(*each) for each in launch.buffers),
                workgroups * launch.kernel.workgroup_size,
            )
            for launch, workgroups in zip(self.launches, measures.workgroups, strict=True)
        ]
        last = closing_kernel(sum(measures.workgroups))
        kernels: Mapping[str, CompiledKernel] = {**self.kernels, last.name: last}
        return Program(kernels, buffers, {STAGE: (*dispatches, Dispatch(last.name, (), 1))})


def _name(storage: TensorStorage, page: int) -> str:
    return f"{storage.kind}{storage.number}" + f".{page}" * bool(page)
