"""One call of `map`: its kernel, its buffers, and its results."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from wgfuse.compiler import inputs
from wgfuse.compiler.pipeline import (
    DEFAULT_CAPACITY,
    MAX_ELEMENTS,
    WIDE_INTEGERS,
    Compilation,
    CompileOptions,
    Output,
    Outputs,
    Request,
    decision_for,
)
from wgfuse.compiler.targets import ANY_GPU, Target, target_of
from wgfuse.core import checks
from wgfuse.core.errors import CapacityExceeded, OutOfBits
from wgfuse.core.precision import Precision
from wgfuse.core.program import BufferSpec, Dispatch, FaultSite, Program, Words
from wgfuse.core.random import Purpose
from wgfuse.core.tally import Tally, absorb
from wgfuse.fusion import parts
from wgfuse.fusion.arguments import INPUTS, RESULTS, TALLIES, Arguments, Streams
from wgfuse.fusion.cache import compiled_for
from wgfuse.fusion.regrouping import Regrouper
from wgfuse.fusion.rows import check_labels
from wgfuse.fusion.unpacking import assembled, gather, unpack
from wgfuse.fusion.uploading import upload
from wgfuse.runtime.device import Device, Watcher
from wgfuse.runtime.float64_speed import for_float64
from wgfuse.runtime.resident import ResidentArray
from wgfuse.runtime.runner import MAX_TICKS, Fault, Runner
from wgfuse.runtime.selection import DeviceChoice, select

Axes = Sequence[int | None] | int | None

# Of a kernel's eight buffers, five may go to status, inputs, constants, results and scratch.
# Tallies take one of the others.
RESIDENT_BINDINGS = 3
MAX_ROWS = 2**31 - 2
IDLE_RUNNERS = 8  # Kept for the next call, the latest first, while they fit in `IDLE_WORDS`.
IDLE_WORDS = 2**26

_idle: dict[tuple[Any, ...], Runner] = {}  # Each key starts with a weak reference to its kernel.
# The kernels whose lists, or whose integers, an earlier call has outgrown, and where it did.
_outgrown: weakref.WeakKeyDictionary[Compilation, FaultSite] = weakref.WeakKeyDictionary()


def _row_number(first: int, thread: int) -> int:
    return first + thread


@functools.cache
def _streams(first: inputs.Word) -> Streams:
    row = inputs.Computed(_row_number, (first, inputs.Builtin.THREAD))
    return Streams(row, inputs.Static(0), Purpose.MAP)


class Function(NamedTuple):
    """What was fused, and how."""

    plain: Callable[..., Any]
    name: str
    fast_math: bool
    precision: Precision


class RowResults(NamedTuple):
    """What a span of rows gave, before it is put into the structure that the user sees."""

    outputs: Output | Outputs | None
    arrays: Any  # In plain tuples.
    sums: list[tuple[Tally, Words]]  # What they add to each tally.


class MapCall:
    def __init__(
        self,
        function: Function,
        args: Sequence[object],
        kwargs: Mapping[str, object],
        in_axes: Axes,
        residents: int = RESIDENT_BINDINGS,
    ) -> None:
        self._describe(
            function, args, kwargs, in_axes, Arguments(INPUTS, residents, function.precision)
        )
        if self.arguments.tallies and self.arguments.residents == RESIDENT_BINDINGS:
            fewer = Arguments(INPUTS, RESIDENT_BINDINGS - 1, function.precision)
            self._describe(function, args, kwargs, in_axes, fewer)

    def _describe(
        self,
        function: Function,
        args: Sequence[object],
        kwargs: Mapping[str, object],
        in_axes: Axes,
        arguments: Arguments,
    ) -> None:
        self.arguments = arguments
        self._threads, self._first = arguments.word(0), arguments.word(0)
        arguments.streams = _streams(self._first)
        row = arguments.streams.row
        described, lengths = [], []
        given = list(zip(args, axes_of(in_axes, len(args)), strict=True))
        for number, (arg, axis) in enumerate(given, 1):
            if axis is None:
                described.append(arguments.shared(arg, f"Argument {number}"))
            else:
                rows, length = arguments.rows(arg, f"Argument {number}", row)
                described.append(rows)
                lengths.append(length)
        if len(set(lengths)) > 1:
            raise ValueError(f"The arguments to be split into rows differ in length: {lengths}.")
        if len(lengths) > 1:
            check_labels([arg for arg, axis in given if axis is not None])
        self.rows = lengths[0]
        if self.rows > MAX_ROWS:
            raise ValueError(f"A batch may have up to {MAX_ROWS:,} rows, not {self.rows:,}.")
        keywords = tuple((key, arguments.shared(arg, f"`{key}`")) for key, arg in kwargs.items())
        options = CompileOptions(True, function.precision, function.fast_math)
        self._request = Request(
            function.name,
            function.plain,
            tuple(described),
            self._threads,
            keywords,
            RESULTS,
            options,
        )

    def compile(
        self,
        target: Target = ANY_GPU,
        capacity: int = DEFAULT_CAPACITY,
        decisions: frozenset[Hashable] = frozenset(),
    ) -> Compilation:
        request = self._request
        if capacity != DEFAULT_CAPACITY or decisions:
            options = request.options._replace(default_capacity=capacity, decisions=decisions)
            request = request._replace(options=options)
        return compiled_for(request, target, self.arguments.value_of)

    def program(self) -> Program:
        """The whole call, for any GPU, with its arguments inside. It must have no residents."""
        compiled, rows = self.compile(decisions=frozenset([WIDE_INTEGERS])), self.rows
        if self.arguments.tallies:
            raise TypeError("A `Tally` is filled by `map`, so a program cannot take one.")
        if not rows:
            raise ValueError("The batch is empty, so there is no program to run.")
        words = self.arguments.contents()
        words[self._threads.index] = rows
        each = {RESULTS.name: compiled.result_words, "scratch": compiled.scratch_words}
        whole = _program(compiled, rows, rows, {name: rows * size for name, size in each.items()})
        buffers = {**whole.buffers, INPUTS.name: BufferSpec(len(words), words)}
        return Program(whole.kernels, buffers, {"map": whole.stages["map"]})

    def run(self, choice: DeviceChoice, watcher: Watcher | None = None, repeats: int = 1) -> Any:
        """Runs every row. A benchmark's `repeats` do the work so many times, many to a submit."""
        outputs, arrays, sums = self.run_rows(choice, range(self.rows), watcher, repeats)
        absorb(sums)
        return assembled(outputs, arrays)

    def run_rows(
        self, choice: DeviceChoice, rows: range, watcher: Watcher | None = None, repeats: int = 1
    ) -> RowResults:
        """Runs a span of rows, and raises what Python would for the lowest that faults."""
        try:
            return self.try_rows(choice, rows, watcher, repeats)
        except Fault as fault:
            raise fault.site.error(f"row {fault.thread}") from None

    def try_rows(
        self,
        choice: DeviceChoice,
        rows: range,
        watcher: Watcher | None = None,
        repeats: int = 1,
        decisions: frozenset[Hashable] = frozenset(),
    ) -> RowResults:
        """Runs a span of rows, and raises a `Fault` with the number of the lowest that faults.

        It starts with small capacities and 32-bit integers, and compiles again if a row needs more.
        """
        device = self._device(choice)
        target = target_of(device, self.rows)
        compiled = self.compile(target, DEFAULT_CAPACITY, decisions)
        if compiled.float64 and (best := self._for_float64(choice, device, compiled)) is not device:
            return self.try_rows(best, rows, watcher, repeats, decisions)
        capacity = parts.first_capacity(device, compiled, len(rows))
        if capacity != DEFAULT_CAPACITY:
            compiled = self.compile(target, capacity, decisions)
        while True:
            if not (site := _outgrown.get(compiled)):
                try:
                    return self._attempt(device, compiled, rows, watcher, repeats)
                except Fault as fault:
                    site = fault.site
                    can_grow = site.exception is CapacityExceeded and capacity < MAX_ELEMENTS
                    if not can_grow and decision_for(site) in (None, *decisions):
                        raise
            if site.exception in (CapacityExceeded, OutOfBits):  # Neither changes a result.
                _outgrown[compiled] = site
            if site.exception is CapacityExceeded:
                capacity *= parts.GROWTH
            else:
                decisions |= {decision_for(site)}
            compiled = self.compile(target, capacity, decisions)

    def _attempt(
        self,
        device: Device,
        compiled: Compilation,
        span: range,
        watcher: Watcher | None,
        repeats: int,
    ) -> RowResults:
        rows, outputs, tallies = len(span), compiled.outputs, self.arguments.tallies
        if rows == 0:
            return RowResults(outputs, unpack(outputs, np.zeros(0, np.uint32), 0), [])
        part, sizes = parts.plan(device, compiled, self.arguments, rows)
        if tallies:
            sizes[TALLIES.name] = tallies[-1][1].stop
        key = weakref.ref(compiled, _forget), device, part, rows % part, tuple(sizes.values())
        # Taken out while in use, so that threads never share one and a failed one is dropped.
        runner = _idle.pop(key, None) or Runner(device, _program(compiled, rows, part, sizes))
        results = None
        for done in range(0, rows, part):
            first, count = span[done], min(part, rows - done)
            head = np.array(self.arguments.words, np.uint32)
            head[self._threads.index], head[self._first.index] = count, first
            upload(runner, self.arguments, head, span[done : done + count], part, shared=done == 0)
            stage = "map" if count == part else "rest"
            report = watcher and functools.partial(_report, watcher, done / rows, count / rows)
            regroup = Regrouper(runner, count) if compiled.regroups else None
            try:
                (words,) = runner.run(stage, repeats, [RESULTS.name], regroup, report)
            except Fault as fault:
                fault.thread += first
                raise
            found = unpack(outputs, words, count)
            results = found if part == rows else gather(results, found, done, rows)
            if report and done + count < rows:
                report(1.0)
        sums = [
            (tally, runner.read(TALLIES.name, at.start, at.stop - at.start))
            for tally, at in tallies
        ]
        if runner.progress < MAX_TICKS // 2 and not tallies:  # Those must start from zero.
            _keep(key, runner)
        return RowResults(outputs, results, sums)

    def _device(self, choice: DeviceChoice) -> Device:
        """Unless told otherwise, the work goes to where its data already is."""
        for attachment in self.arguments.attachments if choice is None else ():
            if isinstance(attachment.source, ResidentArray):
                return attachment.source.device
        return select(choice)

    def _for_float64(self, choice: DeviceChoice, device: Device, compiled: Compilation) -> Device:
        """The device for a kernel that computes in float64, which is slow on many GPUs.

        Work stays with its resident data, and a user who has asked for float64 needs no advice.
        """
        if any(isinstance(each.source, ResidentArray) for each in self.arguments.attachments):
            choice = device
        advise = self._request.options.precision is None
        return for_float64(choice, device, self.rows, compiled.fuel, compiled.lanes, advise)


def _report(watcher: Watcher, before: float, span: float, share: float) -> None:
    watcher(before + span * share)


def _forget(compiled: weakref.ref[Compilation]) -> None:
    for key in _idle.copy():
        if key[0] is compiled:
            _idle.pop(key, None)


def _keep(key: tuple[Any, ...], runner: Runner) -> None:
    if runner.words > IDLE_WORDS // 2:
        return
    _idle[key] = runner
    words = 0
    for age, (other, kept) in enumerate(reversed(_idle.copy().items())):
        words += kept.words
        if age >= IDLE_RUNNERS or words > IDLE_WORDS:
            _idle.pop(other, None)


def axes_of(in_axes: Axes, count: int) -> Sequence[int | None]:
    if in_axes is None:
        return [0, *[None] * (count - 1)]
    axes = list(in_axes) if isinstance(in_axes, tuple | list) else [in_axes] * count
    valid = all(axis is None or (checks.is_integer(axis) and axis == 0) for axis in axes)
    if len(axes) != count or not valid or 0 not in axes:
        raise ValueError(
            f"`in_axes` needs 0 or None for each of the {count} positional arguments, and at "
            f"least one 0. It is {in_axes!r}."
        )
    return axes  # type: ignore[return-value]


def _program(compiled: Compilation, rows: int, part: int, sizes: Mapping[str, int]) -> Program:
    kernel, constants = compiled.kernel, compiled.constants
    buffers = {name: BufferSpec(words) for name, words in sizes.items()}
    buffers["constants"] = BufferSpec(len(constants), constants)
    bound = tuple(binding.name for binding in kernel.bindings)
    threads = {"map": part * compiled.lanes, "rest": rows % part * compiled.lanes}
    stages = {stage: (Dispatch(kernel.name, bound, count),) for stage, count in threads.items()}
    return Program({kernel.name: kernel}, buffers, stages)
