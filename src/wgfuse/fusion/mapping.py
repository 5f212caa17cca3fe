"""One call of `map`: its kernel, its buffers, and its results."""

from __future__ import annotations

import functools
import weakref
from array import array
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from wgfuse.compiler import inputs
from wgfuse.compiler.pipeline import (
    BROADCASTS,
    DEFAULT_CAPACITY,
    IN_ORDER,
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
from wgfuse.core.errors import CapacityExceeded
from wgfuse.core.precision import Precision
from wgfuse.core.program import (
    DEFAULT_BINDING_WORDS,
    MAX_THREADS,
    BufferSpec,
    Dispatch,
    FaultSite,
    Program,
    Words,
)
from wgfuse.core.random import Purpose
from wgfuse.core.tally import Tally, absorb
from wgfuse.fusion import parts
from wgfuse.fusion.arguments import INPUTS, RESULTS, TALLIES, Arguments, Source, Streams, integer_at
from wgfuse.fusion.cache import compiled_for
from wgfuse.fusion.rows import check_labels
from wgfuse.fusion.unpacking import DeviceResults, HostResults, assembled, unpack
from wgfuse.fusion.uploading import upload
from wgfuse.runtime import pool
from wgfuse.runtime.device import Device, Watcher
from wgfuse.runtime.float64_speed import for_float64
from wgfuse.runtime.runner import MAX_TICKS, Fault, Runner
from wgfuse.runtime.selection import DeviceChoice, select

Axes = Sequence[int | None] | int | None

# Of a kernel's eight buffers, five may go to status, inputs, constants, results and scratch.
# Tallies take one of the others.
RESIDENT_BINDINGS = 3
MAX_ROWS = 2**31 - 2
# Results of up to so many words come back with the status, in one wait. More go in pieces.
FETCHED_WORDS = 2**20
IDLE_RUNNERS = 8  # Kept for the next call, the latest first, within each device's `idle_words`.

_idle: dict[
    tuple[Any, ...], PreparedCall
] = {}  # Each key starts with a weak reference to its kernel.
pool.on_shortage.append(_idle.clear)
# The kernels whose lists, or whose integers, an earlier call has outgrown, and where it did.
_outgrown: weakref.WeakKeyDictionary[Compilation, FaultSite] = weakref.WeakKeyDictionary()


# With these decisions, a kernel gives the same results, and assumes less.
_SAFE = frozenset[Hashable]([WIDE_INTEGERS, BROADCASTS, IN_ORDER])


def _row_number(first: int, thread: int) -> int:
    return first + thread


# The inputs start with the number of rows in a part, and the number of its first row.
_THREADS, _FIRST = (integer_at(INPUTS.name, index) for index in range(2))
_ROW = inputs.Computed(_row_number, (_FIRST, inputs.Builtin.THREAD))
_STREAMS = Streams(_ROW, inputs.Static(0), Purpose.MAP)


@functools.cache
def _options(precision: Precision, fast_math: bool) -> CompileOptions:
    return CompileOptions(True, precision, fast_math)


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


class PreparedCall:
    """A runner for so many rows of one kernel, with all that is the same from call to call.

    It holds neither the arguments nor the `Compilation`, so that it keeps nothing alive while idle.
    """

    def __init__(
        self,
        key: tuple[Any, ...],
        device: Device,
        compiled: Compilation,
        arguments: Arguments,
        rows: int,
    ) -> None:
        self.key = key
        self._attachments, self._tally_words = arguments.attachments, arguments.tally_words
        self._outputs, self._result_words = compiled.outputs, compiled.result_words
        self._part, threads, sizes = parts.plan(device, compiled, arguments, rows)
        if self._tally_words:
            sizes[TALLIES.name] = self._tally_words
        self._small = sizes[RESULTS.name] <= FETCHED_WORDS
        program = _program(compiled, rows, self._part, threads, sizes)
        self.runner = Runner(device, program, RESULTS.name if self._small else None)

    @staticmethod
    def take(key: tuple[Any, ...]) -> PreparedCall | None:
        """An idle one. `run` puts it back, so threads never share one, and a failed one is lost."""
        return _idle.pop(key, None)

    def run(
        self,
        words: array[int],
        sources: Sequence[Source],
        span: range,
        resident: bool,
        watcher: Watcher | None = None,
        repeats: int = 1,
    ) -> tuple[Any, Any]:
        """Returns the results in plain tuples, and the words of the tallies if there are any."""
        runner, part, rows = self.runner, self._part, len(span)
        fetch, collector = [RESULTS.name] if self._small and not resident else [], None
        if part < rows or not fetch:
            collector = _collector(runner.device, self._outputs, rows, self._result_words, resident)
        if self._tally_words and runner.progress:
            runner.write(TALLIES.name, np.zeros(self._tally_words, np.uint32))
        done = 0
        while done < rows:
            some = span if part == rows else span[done : done + part]
            count, head = len(some), words[:]
            head[_THREADS.index], head[_FIRST.index] = count, some.start
            upload(runner, self._attachments, sources, head, some, part, done == 0)
            stage, last = "map" if count == part else "rest", done + count == rows
            report = watcher and functools.partial(_report, watcher, done / rows, count / rows)
            wanted = [*fetch, TALLIES.name] if last and self._tally_words else fetch
            try:
                fetched = runner.run(stage, repeats, wanted, watcher=report)
            except Fault as fault:
                fault.thread += some.start
                raise
            if fetch and isinstance(collector, HostResults):
                collector.add_fetched(fetched[0], done, count)
            elif collector:
                collector.add(runner.buffers[RESULTS.name], done, count)
            if report and not last:
                report(1.0)
            done += count
        if runner.progress < MAX_TICKS // 2 and runner.words <= runner.device.idle_words:
            _idle[self.key] = self
        arrays = collector.arrays() if collector else unpack(self._outputs, fetched[0], rows)
        return arrays, fetched[-1] if self._tally_words else None


class MapCall:
    def __init__(
        self,
        function: Function,
        args: Sequence[object],
        kwargs: Mapping[str, object],
        in_axes: Axes,
        exported: bool = False,
        resident: bool = False,
    ) -> None:
        """An `exported` one has all its arrays end to end. `resident` is as for `Fused.map`."""
        self._resident = resident
        # What has run, if that would suit any arguments of the same kinds and has run before.
        self.repeatable: tuple[Compilation, PreparedCall] | None = None
        residents = 0 if exported else RESIDENT_BINDINGS
        arguments = Arguments(INPUTS, residents, function.precision, packed=exported)
        self._describe(function, args, kwargs, in_axes, arguments)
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
        arguments.reserve()  # These are `_THREADS` and `_FIRST`.
        arguments.reserve()
        arguments.streams = _STREAMS
        described, split, lengths = [], [], []
        for number, axis in enumerate(axes_of(in_axes, len(args))):
            if axis is None:
                described.append(arguments.shared(args[number], number + 1))
            else:
                rows, length = arguments.rows(args[number], number + 1, _ROW)
                described.append(rows)
                split.append(args[number])
                lengths.append(length)
        if len(split) > 1:
            if len(set(lengths)) > 1:
                raise ValueError(
                    f"The arguments to be split into rows differ in length: {lengths}."
                )
            check_labels(split)
        self.rows = lengths[0]
        if self.rows > MAX_ROWS:
            raise ValueError(f"A batch may have up to {MAX_ROWS:,} rows, not {self.rows:,}.")
        keywords = []
        for key, arg in kwargs.items():
            keywords.append((key, arguments.shared(arg, f"`{key}`")))
        plain, name, fast_math, precision = function
        options = _options(precision, fast_math)
        self._request = Request(
            name, plain, tuple(described), _THREADS, tuple(keywords), RESULTS, options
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
        return compiled_for(request, target, self.value_of)

    def value_of(self, word: inputs.Word) -> object:
        return self.rows if word is _THREADS else self.arguments.value_of(word)

    def rehearse(self, choice: DeviceChoice) -> tuple[Device, Compilation]:
        """The device and the kernel that `run` would start with, and that kernel's parallelism."""
        self._request = self._request._replace(
            options=self._request.options._replace(explained=True)
        )
        device, _, compiled = self._start(choice, frozenset())
        return device, compiled

    def _start(
        self, choice: DeviceChoice, decisions: frozenset[Hashable]
    ) -> tuple[Device, Target, Compilation]:
        home = self.arguments.device  # Unless told otherwise, the work goes to its data.
        device = home if home and choice is None else select(choice)
        target = target_of(device, self.rows)
        compiled = self.compile(target, DEFAULT_CAPACITY, decisions)
        if compiled.float64 and (best := self._for_float64(choice, device, compiled)) is not device:
            return self._start(best, decisions)
        return device, target, compiled

    def program(self) -> Program:
        """The whole call, for any GPU, with its arguments inside. It must be `exported`."""
        compiled, rows = self.compile(decisions=_SAFE), self.rows
        if compiled.workgroup and not _fits_any_gpu(compiled, rows):
            plain = self.compile(ANY_GPU.retuned(workgroups=()), decisions=_SAFE)
            compiled = plain if _fits_any_gpu(plain, rows) else compiled
        if self.arguments.tallies:
            raise TypeError("A `Tally` is filled by `map`, so a program cannot take one.")
        if not rows:
            raise ValueError("The batch is empty, so there is no program to run.")
        words = self.arguments.contents()
        words[_THREADS.index] = rows
        each = {RESULTS.name: compiled.result_words, "scratch": compiled.scratch_words}
        sizes = {name: rows * size for name, size in each.items()}
        whole = _program(compiled, rows, rows, rows, sizes)
        buffers = {**whole.buffers, INPUTS.name: BufferSpec(len(words), words)}
        return Program(whole.kernels, buffers, {"map": whole.stages["map"]})

    def run(self, choice: DeviceChoice, watcher: Watcher | None = None, repeats: int = 1) -> Any:
        """Runs every row. A benchmark's `repeats` do the work so many times, many to a submit."""
        outputs, arrays, sums = self.run_rows(choice, range(self.rows), watcher, repeats)
        if sums:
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
        device, target, compiled = self._start(choice, decisions)
        capacity = parts.first_capacity(device, compiled, len(rows))
        if capacity != DEFAULT_CAPACITY:
            compiled = self.compile(target, capacity, decisions)
        while True:
            if not (site := _outgrown.get(compiled)):
                try:
                    results = self._attempt(device, compiled, rows, watcher, repeats)
                    if not decisions <= _SAFE:  # Any other may change a result.
                        self.repeatable = None
                    return results
                except Fault as fault:
                    site = fault.site
                    can_grow = site.exception is CapacityExceeded and capacity < MAX_ELEMENTS
                    if not can_grow and decision_for(site) in (None, *decisions):
                        raise
            if site.exception is CapacityExceeded or decision_for(site) in _SAFE:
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
        rows, outputs, arguments = len(span), compiled.outputs, self.arguments
        if rows == 0:
            return RowResults(
                outputs, _collector(device, outputs, 0, 0, self._resident).arrays(), []
            )
        sizes = arguments.shared_words, arguments.row_words, arguments.tally_words
        key = weakref.ref(compiled, _forget), device, rows, len(arguments.words), sizes
        kept = PreparedCall.take(key)
        prepared = kept or PreparedCall(key, device, compiled, arguments, rows)
        arrays, sums = prepared.run(
            arguments.words, arguments.sources, span, self._resident, watcher, repeats
        )
        if not kept:
            _trim()
        elif not compiled.changed and not arguments.tallies:
            self.repeatable = compiled, prepared
        return RowResults(outputs, arrays, [(tally, sums[at]) for tally, at in arguments.tallies])

    def _for_float64(self, choice: DeviceChoice, device: Device, compiled: Compilation) -> Device:
        """The device for a kernel that computes in float64, which is slow on many GPUs.

        Work stays with its resident data, and a user who has asked for float64 needs no advice.
        """
        if self.arguments.device:
            choice = device
        advise = self._request.options.precision is None
        return for_float64(choice, device, self.rows, compiled.fuel, compiled.lanes, advise)


def is_final(site: FaultSite) -> bool:
    """Whether a fault there is the row's own, and not one that another kernel might get past."""
    return site.exception is not CapacityExceeded and decision_for(site) is None


def _fits_any_gpu(compiled: Compilation, rows: int) -> bool:
    threads, words = rows * compiled.lanes, rows * compiled.scratch_words
    return threads <= MAX_THREADS and words <= DEFAULT_BINDING_WORDS


def _collector(
    device: Device, outputs: Output | Outputs | None, rows: int, row_words: int, resident: bool
) -> HostResults | DeviceResults:
    return (
        DeviceResults(outputs, rows, device) if resident else HostResults(outputs, rows, row_words)
    )


def _report(watcher: Watcher, before: float, span: float, share: float) -> None:
    watcher(before + span * share)


def _forget(compiled: weakref.ref[Compilation], idle: dict[Any, PreparedCall] = _idle) -> None:
    """It holds `idle` itself, as it may be called at exit, once the module's globals are gone."""
    for key in idle.copy():
        if key[0] is compiled:
            idle.pop(key, None)


def _trim() -> None:
    words: Counter[Device] = Counter()
    for age, (key, prepared) in enumerate(reversed(_idle.copy().items())):
        runner = prepared.runner
        words[runner.device] += runner.words
        if age >= IDLE_RUNNERS or words[runner.device] > runner.device.idle_words:
            _idle.pop(key, None)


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


def _program(
    compiled: Compilation, rows: int, part: int, at_once: int, sizes: Mapping[str, int]
) -> Program:
    kernel, constants = compiled.kernel, compiled.constants
    buffers = {name: BufferSpec(words) for name, words in sizes.items()}
    buffers["constants"] = BufferSpec(len(constants), constants)
    bound = tuple(binding.name for binding in kernel.bindings)
    threads = {"map": at_once * compiled.lanes, "rest": min(rows % part, at_once) * compiled.lanes}
    stages = {stage: (Dispatch(kernel.name, bound, count),) for stage, count in threads.items()}
    return Program({kernel.name: kernel}, buffers, stages)
