"""One call of a plan: its inputs go up, its kernels and host calls run, and its outputs return."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from wgfuse.core.errors import UnsupportedOperation
from wgfuse.core.program import Program, Words
from wgfuse.pytorch import internals, resident
from wgfuse.pytorch.aten import symbols, uploads
from wgfuse.pytorch.aten.translation import (
    GraphOutput,
    StridedLayout,
    Translation,
    Untranslatable,
    name_of,
)
from wgfuse.pytorch.fallbacks import for_cpu, refuse_program
from wgfuse.pytorch.internals import pytree
from wgfuse.runtime.queue import Pipeline
from wgfuse.runtime.resident import ResidentArray, download_all
from wgfuse.runtime.stream import CommandStream
from wgfuse.tensors.dtypes import TOO_WIDE
from wgfuse.tensors.emit.code import SIZES
from wgfuse.tensors.graph import HostCall, Node, TensorStorage
from wgfuse.tensors.indices import Index, evaluate, span_of
from wgfuse.tensors.plan import CallSizes, Plan
from wgfuse.tensors.sizes import Values


class SizedPlan(NamedTuple):
    """What follows from one call's sizes, and is kept for the next call with the same."""

    bound: symbols.Bound
    values: Values
    measures: CallSizes
    table: ResidentArray
    known: dict[Index, int]

    def of(self, sizes: Sequence[Index]) -> list[int]:
        known = self.known
        for size in sizes:
            if size not in known:
                known[size] = evaluate(size, self.values)
        return [known[size] for size in sizes]


class Executable:
    """A plan, loaded on a device."""

    def __init__(self, translation: Translation, stream: CommandStream, resident_type: str) -> None:
        """Tensors whose examples are on a device of `resident_type` stay on the GPU."""
        self.translation = translation
        self.stream = stream
        self.plan = plan = Plan(translation.graph)
        self.resident_type = resident_type
        self.upload_cache: dict[object, uploads.CachedUpload] = {}
        kernels = stream.load(plan.kernels.values())
        # These are the launches before each host call, and then those after the last.
        self.runs: list[list[tuple[Pipeline, tuple[tuple[TensorStorage, int], ...]]]] = [[]]
        self.host_calls = [step for step in plan.steps if isinstance(step, HostCall)]
        for step in plan.steps:
            if isinstance(step, HostCall):
                self.runs.append([])
            else:
                self.runs[-1].append((kernels[step.kernel.name], step.buffers))
        self.uses_rng = any(
            torch.Tag.nondeterministic_seeded in it.task.op.tags for it in self.host_calls
        )
        self.input_of = {node: number for number, node in translation.inputs.items()}
        self.read_inputs = [
            (number, storage)
            for number, node in translation.inputs.items()
            if (storage := _storage(node)) in plan.bound
        ]

    def sized(self, offsets: Mapping[str, int], bound: symbols.Bound) -> SizedPlan | None:
        """Returns None if the plan's guards refuse these sizes."""
        if (values := self.translation.symbols.admit(offsets, bound)) is None:
            return None
        measures = self.plan.measure(values)
        table = self.stream.empty(measures.table.nbytes)
        if len(measures.table):
            table.write(0, measures.table.view(np.uint8))
        return SizedPlan(bound, values, measures, table, {})

    def program(self, sized: SizedPlan, inputs: Sequence[Any]) -> Program:
        if self.host_calls:
            refuse_program()
        tensors = {storage: inputs[number] for number, storage in self.read_inputs}

        def data(storage: TensorStorage) -> Words:
            tensor = tensors[storage]
            there = resident.is_resident(tensor)
            held = resident.resident_of(tensor) if there else uploads.upload(self.stream, tensor)
            return held.download()

        return self.plan.program(sized.values, data)


def _storage(node: Node) -> TensorStorage:
    assert node.place
    return node.place.storage


def _is_wide(tensor: Any) -> bool:
    return tensor.dtype == torch.int64 and resident.is_wide(_on_cpu(tensor))


def _on_cpu(tensor: Any) -> Any:
    return resident.to_cpu(tensor) if resident.is_resident(tensor) else tensor.cpu()


class PlanCall:
    """If it raises `Untranslatable`, the call can be made again on the CPU with the same inputs."""

    def __init__(
        self,
        executable: Executable,
        sized: SizedPlan,
        inputs: Sequence[Any],
        residents: Mapping[int, ResidentArray],
    ) -> None:
        self._executable = executable
        self._sized = sized
        self._inputs = inputs
        self._residents = residents
        self._held: dict[TensorStorage, ResidentArray] = {SIZES: sized.table}
        self._on_host: dict[TensorStorage, Any] = {}  # It holds the results of host calls.
        for number, storage in executable.read_inputs:
            held = self._held[storage] = residents.get(number) or self._uploaded(number)
            if held.wide and _is_wide(inputs[number]):
                raise Untranslatable("a tensor", TOO_WIDE)

    def run(self) -> list[Any]:
        it = self._executable
        rng_state = torch.get_rng_state() if it.uses_rng else None
        try:
            storages = self._compute()
        except (Untranslatable, OverflowError) as error:
            if rng_state is not None:
                torch.set_rng_state(rng_state)
            if (launch := it.plan.launch_that_raised(error)) is None:
                raise
            names = " + ".join(f"aten.{name}" for name in launch.operations)
            raise Untranslatable(names, TOO_WIDE) from None
        self._write_back()
        return [self._output(each, storages) for each in it.translation.outputs]

    def _compute(self) -> dict[Node, Any]:
        it, stream = self._executable, self._executable.stream
        for storage, nbytes in self._sized.measures.bytes.items():
            self._held[storage] = stream.empty(nbytes)
        workgroups = iter(self._sized.measures.workgroups)
        for launches, host_call in itertools.zip_longest(it.runs, it.host_calls):
            pages: Any = {storage: each.pages for storage, each in self._held.items()}
            stream.launch(
                (
                    kernel,
                    tuple([pages[storage][n].native for storage, n in buffers]),
                    next(workgroups),
                )
                for kernel, buffers in launches
            )
            if host_call:
                self._run_on_host(host_call)
        storages = self._bases()
        # A fault must be raised by the call that meets it, so a call that can fault waits. On a
        # software adapter any call can, as the driver may cut a loop short.
        if stream.unchecked and (it.plan.checks or stream.device.info.kind != "gpu"):
            stream.wait()
        return storages

    def _uploaded(self, number: int) -> ResidentArray:
        it, tensor = self._executable, self._inputs[number]
        if number in it.translation.updated or it.plan.generic:
            return uploads.upload(it.stream, tensor)
        return uploads.cached_upload(it.stream, tensor, it.upload_cache, number)

    def _run_on_host(self, call: HostCall) -> None:
        op, args, kwargs = call.task
        args, kwargs = pytree.tree_map(self._host_argument, (args, kwargs))
        results = [each for each in pytree.tree_leaves(op(*args, **kwargs)) if each is not None]
        for node, result in zip(call.results, results, strict=True):
            if list(result.shape) != self._sized.of(node.shape):
                if result.numel() and node.count != 0:
                    raise UnsupportedOperation(f"{op} gave another shape than it had declared.")
                result = result.new_zeros(self._sized.of(node.shape))  # Only training uses it.
            self._on_host[_storage(node)] = result = result.contiguous()
            if _storage(node) in self._executable.plan.bound:
                held = self._held[_storage(node)] = uploads.upload(self._executable.stream, result)
                if held.wide:
                    # A fault of this call must not be left for the next.
                    self._executable.stream.wait()
                    raise Untranslatable(name_of(op), TOO_WIDE)

    def _host_argument(self, argument: Any) -> Any:
        if isinstance(argument, symbols.SYMBOLIC):
            return symbols.evaluate(internals.expression_of(argument), self._sized.bound)
        if not isinstance(argument, Node):
            return for_cpu(argument)
        if argument in self._executable.input_of:
            return _on_cpu(self._inputs[self._executable.input_of[argument]])
        dtype, shape = getattr(torch, argument.dtype.name), self._sized.of(argument.shape)
        if argument.place is None:
            return torch.empty(shape, dtype=dtype, device="cpu")
        if (storage := _storage(argument)) in self._on_host:
            return self._on_host[storage]
        (fetched,) = self._fetch([storage])
        return resident.tensor_on(fetched, dtype, shape, self._sized.of(argument.place.strides))

    def _fetch(self, storages: Sequence[TensorStorage]) -> list[Any]:
        """Copies them to storages on the CPU, in one wait."""
        held = [self._held[storage] for storage in storages]
        return list(map(resident.host_storage, download_all(self._executable.stream, held)))

    def _bases(self) -> dict[Node, Any]:
        """The storage that each output is a view of."""
        made, wanted = {}, {}
        for node, (device, layout) in self._executable.translation.bases.items():
            stays = device.type == self._executable.resident_type
            if node.count == 0 or _storage(node) in self._on_host:
                made[node] = self._made_on_host(node, layout, device, stays)
            elif stays:
                made[node] = resident.storage_for(self._held[_storage(node)])
            else:
                wanted[node] = device
        fetched = self._fetch(list(map(_storage, wanted))) if wanted else []
        for node, storage in zip(wanted, fetched, strict=True):
            made[node] = storage if wanted[node].type == "cpu" else storage.to(device=wanted[node])
        return made

    def _made_on_host(self, node: Node, layout: StridedLayout, device: Any, stays: bool) -> Any:
        (shape, strides), (offset,) = map(self._sized.of, layout[:2]), self._sized.of(layout[2:])
        dtype, length = getattr(torch, node.dtype.name), offset + span_of(shape, strides)
        flat = torch.zeros(length, dtype=dtype, device="cpu")
        if node.count != 0:
            flat.as_strided(shape, strides, offset).copy_(self._on_host[_storage(node)])
        moved = resident.to_device(self._executable.stream, flat) if stays else flat.to(device)
        return moved.untyped_storage()

    def _write_back(self) -> None:
        """Updates the inputs that the graph changes, unless a kernel has already done so."""
        translation = self._executable.translation
        for number, new in translation.updated.items():
            tensor = self._inputs[number]
            if new.place and new.place.storage in self._on_host:
                value = self._on_host[new.place.storage]
            elif number in self._residents:
                continue
            elif (storage := _storage(translation.inputs[number])) in self._held:
                (fetched,) = self._fetch([storage])
                value = resident.tensor_on(fetched, tensor.dtype, tensor.shape, tensor.stride())
            else:
                continue
            write = resident.overwrite if number in self._residents else torch.Tensor.copy_
            write(tensor, value)

    def _output(self, output: Any, storages: Mapping[Node, Any]) -> Any:
        if isinstance(output, symbols.SYMBOLIC):
            return symbols.evaluate(internals.expression_of(output), self._sized.bound)
        if not isinstance(output, GraphOutput):
            return output
        of = self._sized.of
        shape, strides, (offset,) = of(output.shape), of(output.strides), of([output.offset])
        if isinstance(output.base, Node):
            return resident.tensor_on(storages[output.base], output.dtype, shape, strides, offset)
        tensor = self._inputs[output.base]
        if (shape, strides, offset) == (list(tensor.shape), list(tensor.stride()), 0):
            return tensor
        return tensor.as_strided(shape, strides, tensor.storage_offset() + offset)
