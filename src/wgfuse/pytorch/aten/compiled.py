"""An FX graph that can be called, with a plan for each kind of call that it has met."""

from __future__ import annotations

import functools
import operator
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from wgfuse.core.errors import DeviceError
from wgfuse.pytorch import fallbacks, internals, streams
from wgfuse.pytorch.aten import symbols
from wgfuse.pytorch.aten.execution import Executable, PlanCall, SizedPlan
from wgfuse.pytorch.aten.translation import (
    InputPlacement,
    Translation,
    Untranslatable,
    example_of,
    offset_name,
)
from wgfuse.pytorch.resident import NAME, resident_of
from wgfuse.runtime.resident import ResidentArray
from wgfuse.runtime.selection import DeviceChoice
from wgfuse.runtime.stream import CommandStream

_planning = threading.Lock()  # Formulas are shared between all graphs.


class BackendOptions(NamedTuple):
    """The options of `torch.compile(..., options=...)`."""

    strict: bool = False
    fuse: bool = True
    device: DeviceChoice = None


@internals.boxed
class CompiledGraph:
    def __init__(
        self,
        graph: Any,
        unplanned: Callable[[Untranslatable, Sequence[Any]], Any],
        options: BackendOptions,
        warned: set[str],
        eager: bool = False,
    ) -> None:
        """`unplanned` runs any call that no plan can serve.

        In an `eager` graph, the examples on the "meta" device stand for resident tensors.
        """
        self._graph, self._unplanned, self._options = graph, unplanned, options
        self._warned, self._eager = warned, eager
        self._resident_type = "meta" if eager else NAME
        placeholders = graph.find_nodes(op="placeholder")
        attributes = {
            node: operator.attrgetter(node.target)(graph.owning_module)
            for node in graph.find_nodes(op="get_attr")
        }
        constants = {node: it for node, it in attributes.items() if isinstance(it, torch.Tensor)}
        self._nodes, self._constants = [*placeholders, *constants], list(constants.values())
        self._examples = [*map(example_of, placeholders), *self._constants]
        self._resident = [
            number
            for number, each in enumerate(self._examples)
            if isinstance(each, torch.Tensor) and each.device.type in (self._resident_type, NAME)
        ]
        self._plans: dict[object, list[Executable]] = {}
        self._refusals: dict[object, list[tuple[symbols.Symbols, str, str]]] = {}
        self._last: tuple[object, Executable, SizedPlan] | None = None

    @functools.cached_property
    def _sources(self) -> dict[Any, tuple[int, Callable[[Any], Any]]]:
        """This waits for the first call, as until then Dynamo may find that two symbols are one."""
        return symbols.sources(self._examples)

    def __call__(self, args: Sequence[Any]) -> Any:
        inputs = [*args, *self._constants]
        residents = {number: resident_of(inputs[number]) for number in self._resident}
        stream, record = self._stream_of(residents), fallbacks.RECORD.get()
        try:
            with stream.lock:
                executable, sized = self._prepared(stream, inputs, residents)
                call = PlanCall(executable, sized, inputs, residents)
            fallbacks.report(executable.translation.fallbacks, self._warned, self._options.strict)
            with stream.lock:
                outputs = call.run()
        except Untranslatable as refusal:
            if record and not self._eager:
                record.programs.append(fallbacks.refuse_program)
            return self._unplanned(refusal, args)
        if record:
            record.launches += executable.plan.launches
            if not self._eager:
                record.programs.append(functools.partial(executable.program, sized, inputs))
        return outputs

    def _stream_of(self, residents: dict[int, ResidentArray]) -> CommandStream:
        found = {each.stream for each in residents.values() if each.stream}
        for stream in found:
            stream.check_usable()
        if len(found) > 1:
            names = " and ".join(sorted(stream.device.info.name for stream in found))
            raise DeviceError(f"These tensors are on different devices: {names}.")
        if found:
            return found.pop()
        choice = self._options.device
        return streams.current() if choice is None else streams.stream_for(choice)

    def _prepared(
        self, stream: CommandStream, inputs: Sequence[Any], residents: dict[int, ResidentArray]
    ) -> tuple[Executable, SizedPlan]:
        firsts: dict[ResidentArray, int] = {}
        offsets, kinds = {}, []
        for number, held in residents.items():
            first, offset = firsts.setdefault(held, number), inputs[number].storage_offset()
            if first != number or offset or len(held.pages) > 1:
                offsets[offset_name(number)] = offset
                kinds.append((number, InputPlacement(first, bool(offset), len(held.pages))))
        bound = {symbol: read(inputs[number]) for symbol, (number, read) in self._sources.items()}
        target = streams.profile_of(stream)
        kind = stream, target, tuple(kinds)
        call = kind, offsets, bound
        if self._last and self._last[0] == call:
            return self._last[1:]
        plans = self._plans.setdefault(kind, [])
        found = ((each, sized) for each in plans if (sized := each.sized(offsets, bound)))
        if not (prepared := next(found, None)):
            refusals = self._refusals.setdefault(kind, [])
            for guarded, operation, reason in refusals:
                if guarded.admit(offsets, bound) is not None:
                    raise Untranslatable(operation, reason)
            placements = {number: InputPlacement(number, False, 1) for number in residents} | dict(
                kinds
            )
            target = target._replace(fuse=self._options.fuse, generic=self._eager)
            given = dict(zip(self._nodes, inputs, strict=True))
            with _planning:
                try:
                    translation = Translation(self._graph, given, placements, bound, target)
                except Untranslatable as refusal:
                    assert refusal.symbols
                    refusals.append((refusal.symbols, refusal.operation, refusal.reason))
                    raise
                plans.insert(0, Executable(translation, stream, self._resident_type))
            sized = plans[0].sized(offsets, bound)
            assert sized
            prepared = plans[0], sized
        self._last = call, *prepared
        return prepared
