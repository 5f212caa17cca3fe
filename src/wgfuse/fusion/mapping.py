"""One call of `map`: its kernel, its buffers, and its results."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from wgfuse.compiler import inputs
from wgfuse.compiler.pipeline import (
    MAX_ELEMENTS,
    SPARE,
    Compiled,
    Options,
    Output,
    Outputs,
    Request,
)
from wgfuse.core.errors import DeviceError, OutOfRoom
from wgfuse.core.program import Buffer, Dispatch, Language, Program, Words
from wgfuse.core.random import Purpose
from wgfuse.core.tally import Tally, absorb
from wgfuse.core.tuning import PORTABLE, Tuning
from wgfuse.fusion.arguments import INPUTS, TALLIES, Arguments, Attachment, Streams
from wgfuse.fusion.cache import compiled_for
from wgfuse.fusion.device_array import DeviceArray
from wgfuse.fusion.regrouping import Regrouper
from wgfuse.fusion.unpacking import assembled, gather, unpack
from wgfuse.runtime.device import WINDOW_ALIGNMENT, Device, Watcher, Window, size_text
from wgfuse.runtime.runner import MAX_TICKS, Fault, Runner
from wgfuse.runtime.selection import DeviceChoice, select

Axes = Sequence[int | None] | int | None

RESULTS = inputs.Buffer("results", writable=True)

# Of a kernel's eight buffers, five may go to status, inputs, constants, results and scratch.
# Tallies take one of the others.
RESIDENT_BINDINGS = 3
MAX_ROWS = 2**31 - 2
PART_WORDS = 2**27  # A batch is split so that no buffer made for it passes 512 MiB.
SLICE_FUEL = 2**12  # A part of a kernel that pauses is small enough to give each row this much.
IDLE_RUNNERS = 8  # Kept for the next call, the latest first, while they fit in `IDLE_WORDS`.
IDLE_WORDS = 2**26

GROWTH = 16  # If a list outgrows its room, the call starts again with so many times as much.
LEAST_SPARE = 16

_idle: dict[Hashable, Runner] = {}
_outgrown: weakref.WeakSet[Compiled] = weakref.WeakSet()


def _row_number(first: int, thread: int) -> int:
    return first + thread


@functools.cache
def _streams(first: inputs.Word) -> Streams:
    row = inputs.Call(_row_number, (first, inputs.Builtin.THREAD))
    return Streams(row, inputs.Static(0), Purpose.MAP)


class Function(NamedTuple):
    """What was fused, and how."""

    plain: Callable[..., Any]
    name: str
    fast_math: bool


class Harvest(NamedTuple):
    """Of some rows."""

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
        double: bool = False,
        residents: int = RESIDENT_BINDINGS,
    ) -> None:
        self._describe(function, args, kwargs, in_axes, Arguments(INPUTS, residents, double))
        if self.arguments.tallies and self.arguments.residents == RESIDENT_BINDINGS:
            fewer = Arguments(INPUTS, RESIDENT_BINDINGS - 1, double)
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
        self._word = np.uint64 if arguments.double else np.uint32
        self._width = 2 if arguments.double else 1  # Of a kernel's word, in a device's.
        self._threads, self._first = arguments.word(0), arguments.word(0)
        arguments.streams = _streams(self._first)
        row = arguments.streams.row
        described, lengths = [], []
        for number, (arg, axis) in enumerate(
            zip(args, axes_of(in_axes, len(args)), strict=True), 1
        ):
            if axis is None:
                described.append(arguments.shared(arg, f"Argument {number}"))
            else:
                rows, length = arguments.rows(arg, f"Argument {number}", row)
                described.append(rows)
                lengths.append(length)
        if len(set(lengths)) > 1:
            raise ValueError(f"The arguments to be split into rows differ in length: {lengths}.")
        self.rows = lengths[0]
        if self.rows > MAX_ROWS:
            raise ValueError(f"A batch may have up to {MAX_ROWS:,} rows, not {self.rows:,}.")
        keywords = tuple((key, arguments.shared(arg, f"`{key}`")) for key, arg in kwargs.items())
        options = Options(True, arguments.double, function.fast_math)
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
        self, language: Language, tuning: Tuning = PORTABLE, spare: int = SPARE
    ) -> Compiled:
        request = self._request
        if spare != SPARE:
            request = request._replace(options=request.options._replace(spare=spare))
        return compiled_for(request, language, tuning, self.arguments.value_of)

    def program(self) -> Program:
        """The whole call, for any GPU, with its arguments inside. It must have no residents."""
        compiled, rows = self.compile("wgsl"), self.rows
        if self.arguments.tallies:
            raise TypeError("A `Tally` is filled by `map`, so a program cannot take one.")
        if not rows:
            raise ValueError("The batch is empty, so there is no program to run.")
        words = self.arguments.contents()
        words[self._threads.index] = rows
        each = {RESULTS.name: compiled.result_words, "scratch": compiled.scratch_words}
        whole = _program(compiled, rows, rows, {name: rows * size for name, size in each.items()})
        buffers = {**whole.buffers, INPUTS.name: Buffer(len(words), words)}
        return Program(whole.kernels, buffers, {"map": whole.stages["map"]})

    def run(self, choice: DeviceChoice, watcher: Watcher | None = None, repeats: int = 1) -> Any:
        """A benchmark's `repeats` do all the work so many times over, many to a submit."""
        outputs, arrays, sums = self.outcome(choice, range(self.rows), watcher, repeats)
        absorb(sums)
        return assembled(outputs, arrays)

    def outcome(
        self, choice: DeviceChoice, rows: range, watcher: Watcher | None = None, repeats: int = 1
    ) -> Harvest:
        device = self._device(choice)
        tuning = device.tuning(self.rows)
        usual = self.compile(device.language, tuning)
        spare = _first_spare(device, usual, len(rows))
        while True:
            compiled = usual if spare == SPARE else self.compile(device.language, tuning, spare)
            if compiled not in _outgrown:
                try:
                    return self._attempt(device, compiled, rows, watcher, repeats)
                except OutOfRoom:
                    if spare >= MAX_ELEMENTS:
                        raise
                    _outgrown.add(compiled)
            spare *= GROWTH

    def _attempt(
        self, device: Device, compiled: Compiled, span: range, watcher: Watcher | None, repeats: int
    ) -> Harvest:
        rows, outputs, tallies = len(span), compiled.outputs, self.arguments.tallies
        if rows == 0:
            return Harvest(outputs, unpack(outputs, np.zeros(0, self._word), 0), [])
        part, sizes = self._plan(device, compiled, rows)
        if tallies:
            sizes[TALLIES.name] = tallies[-1][1].stop
        key = compiled, device, part, rows % part, tuple(sizes.values())
        # Taken out while in use, so that threads never share one and a failed one is dropped.
        runner = _idle.pop(key, None) or Runner(device, _program(compiled, rows, part, sizes))
        results = None
        for done in range(0, rows, part):
            first, count = span[done], min(part, rows - done)
            self._upload(runner, first, count, part, shared=done == 0)
            stage = "map" if count == part else "rest"
            report = watcher and functools.partial(_report, watcher, done / rows, count / rows)
            regroup = Regrouper(runner, count) if compiled.regroups else None
            try:
                (words,) = runner.run(stage, repeats, [RESULTS.name], regroup, report)
            except Fault as fault:
                raise fault.site.error(f"row {first + fault.thread}") from None
            found = unpack(
                outputs, words[: len(words) // self._width * self._width].view(self._word), count
            )
            results = found if part == rows else gather(results, found, done, rows)
            if report and done + count < rows:
                report(1.0)
        sums = [
            (tally, runner.read(TALLIES.name, at.start, at.stop - at.start))
            for tally, at in tallies
        ]
        if runner.progress < MAX_TICKS // 2 and not tallies:  # Those must start from zero.
            _keep(key, runner)
        return Harvest(outputs, results, sums)

    def _device(self, choice: DeviceChoice) -> Device:
        """Unless told otherwise, the work goes to where its data already is."""
        if self.arguments.double:
            device = select("cpu" if choice in (None, "auto") else choice)
            if device.language != "numba":
                raise DeviceError('WebGPU has no float64. Pass device="cpu", or leave it out.')
            return device
        for attachment in self.arguments.attachments if choice is None else ():
            if isinstance(attachment.source, DeviceArray):
                return attachment.source._home
        return select(choice)

    def _plan(self, device: Device, compiled: Compiled, rows: int) -> tuple[int, dict[str, int]]:
        """The rows that can run at a time, and the sizes of the buffers for that many."""
        limit = device.max_binding_words // self._width
        fixed = {INPUTS.name: len(self.arguments.words)}
        each = {
            INPUTS.name: 0,
            RESULTS.name: compiled.result_words,
            "scratch": compiled.scratch_words,
        }
        part = min(rows, _most_rows(device, compiled))
        for attachment in self.arguments.attachments:
            name, row_words = attachment.buffer.name, attachment.row_words
            if attachment.buffer != INPUTS:  # Bound where it lies, so only the binding limits it.
                words = WINDOW_ALIGNMENT + row_words if row_words else 0
                _check_fit(device, attachment.source.size if row_words is None else words)
                part = min(part, (limit - WINDOW_ALIGNMENT) // row_words if row_words else part)
            elif row_words is None:
                fixed[name] += attachment.source.size
            else:
                each[name] += row_words
        for name, words in each.items():
            _check_fit(device, fixed.get(name, 0) + words)
            if words:
                part = min(part, max(min(limit - fixed.get(name, 0), PART_WORDS) // words, 1))
        sizes = {name: fixed.get(name, 0) + part * words for name, words in each.items()}
        return part, {name: words * self._width for name, words in sizes.items()}

    def _upload(self, runner: Runner, first: int, count: int, part: int, shared: bool) -> None:
        head = np.array(self.arguments.words, self._word)
        head[self._threads.index], head[self._first.index] = count, first
        at, earlier, runner.copies = len(head), runner.copies, {}
        for attachment in self.arguments.attachments:
            row_words, size = attachment.row_words, attachment.source.size
            start, words = (
                (0, size) if row_words is None else (first * row_words, count * row_words)
            )
            if attachment.buffer != INPUTS:
                head[attachment.offset] = _bind(runner, attachment, start, words)
                continue
            head[attachment.offset] = at
            if words and (row_words or shared):
                _write(runner, attachment, start, words, at, earlier)
            at += size if row_words is None else part * row_words
        runner.update(INPUTS.name, head.view(np.uint32))


def _most_rows(device: Device, compiled: Compiled) -> int:
    """Many short rows are long work too, but a part is never too small to fill the device."""
    brief = 2 * device.dispatch_fuel // (compiled.fuel or SLICE_FUEL)
    return max(brief, device.width) // compiled.lanes


def _first_spare(device: Device, compiled: Compiled, rows: int) -> int:
    """A list with no bound starts with less room, if the usual would split the batch into parts."""
    spare = SPARE
    words = min(rows, _most_rows(device, compiled)) * compiled.scratch_words
    while compiled.guesses_room and words > PART_WORDS and spare > LEAST_SPARE:
        spare, words = spare // GROWTH, words // GROWTH
    return spare


def _report(watcher: Watcher, before: float, span: float, share: float) -> None:
    watcher(before + span * share)


def _keep(key: Hashable, runner: Runner) -> None:
    if runner.words > IDLE_WORDS // 2:
        return
    _idle[key] = runner
    words = 0
    for age, (other, kept) in enumerate(reversed(list(_idle.items()))):
        words += kept.words
        if age >= IDLE_RUNNERS or words > IDLE_WORDS:
            _idle.pop(other, None)


def axes_of(in_axes: Axes, count: int) -> Sequence[int | None]:
    if in_axes is None:
        return [0, *[None] * (count - 1)]
    axes = list(in_axes) if isinstance(in_axes, tuple | list) else [in_axes] * count
    if len(axes) != count or 0 not in axes or any(axis not in (0, None) for axis in axes):
        raise ValueError(
            f"`in_axes` needs 0 or None for each of the {count} positional arguments, and at "
            f"least one 0. It is {in_axes!r}."
        )
    return axes  # type: ignore[return-value]


def _check_fit(device: Device, words: int) -> None:
    if words > device.max_binding_words:
        raise DeviceError(
            f"The shared arguments and one row need {size_text(words)}, and {device.info.name} "
            f"lets a kernel use {size_text(device.max_binding_words)} of one buffer. Make them "
            'smaller, or use device="cpu".'
        )


def _program(compiled: Compiled, rows: int, part: int, sizes: Mapping[str, int]) -> Program:
    kernel, constants = compiled.kernel, compiled.constants.view(np.uint32)
    buffers = {name: Buffer(words) for name, words in sizes.items()}
    buffers["constants"] = Buffer(len(constants), constants)
    bound = tuple(binding.name for binding in kernel.bindings)
    threads = {"map": part * compiled.lanes, "rest": rows % part * compiled.lanes}
    stages = {stage: (Dispatch(kernel.name, bound, count),) for stage, count in threads.items()}
    return Program({kernel.name: kernel}, buffers, stages)


def _bind(runner: Runner, attachment: Attachment, start: int, words: int) -> int:
    """Shows the kernel part of a resident array, and returns where in that view the part starts."""
    assert isinstance(attachment.source, DeviceArray)
    lead = start % WINDOW_ALIGNMENT
    memory = attachment.source._memory_on(runner.device)
    runner.buffers[attachment.buffer.name] = Window(memory, start - lead, max(lead + words, 1))
    return lead


def _write(
    runner: Runner,
    attachment: Attachment,
    start: int,
    words: int,
    at: int,
    earlier: Mapping[int, Window],
) -> None:
    source, target = attachment.source, runner.buffers[INPUTS.name].memory
    if isinstance(source, DeviceArray):
        window = runner.copies[at] = Window(source._memory_on(runner.device), start, words)
        if earlier.get(at) != window:  # A resident array never changes.
            target.copy_from(window, at)
    else:
        target.write(at * source.itemsize // 4, source[start : start + words].view(np.uint32))
