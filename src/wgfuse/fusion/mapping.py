"""One call of `map`: its kernel, its buffers, and its results."""

from __future__ import annotations

import functools
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgfuse.compiler import inputs
from wgfuse.compiler.pipeline import Compiled, Output, Outputs, Request
from wgfuse.core.errors import DeviceError
from wgfuse.core.program import Buffer, Dispatch, Language, Program, Words
from wgfuse.core.random import Purpose
from wgfuse.core.words import from_words
from wgfuse.fusion.arguments import INPUTS, Arguments, Attachment, Streams
from wgfuse.fusion.cache import compiled_for
from wgfuse.fusion.device_array import DeviceArray
from wgfuse.runtime.device import WINDOW_ALIGNMENT, Device, Watcher, Window, size_text
from wgfuse.runtime.runner import MAX_TICKS, Fault, Runner
from wgfuse.runtime.selection import DeviceChoice, select

Axes = Sequence[int | None] | int | None

RESULTS = inputs.Buffer("results", writable=True)

# Of a kernel's eight buffers, five may go to status, inputs, constants, results and scratch.
RESIDENT_BINDINGS = 3
MAX_ROWS = 2**31 - 2
PART_WORDS = 2**27  # A batch is split so that no buffer made for it passes 512 MiB.
SLICE_FUEL = 2**12  # A part of a kernel that pauses is small enough to give each row this much.
IDLE_RUNNERS = 8  # Kept for the next call, the latest first, while they fit in `IDLE_WORDS`.
IDLE_WORDS = 2**26

_idle: dict[Hashable, Runner] = {}


def _row_number(first: int, thread: int) -> int:
    return first + thread


class MapCall:
    def __init__(
        self,
        function: object,
        name: str,
        args: Sequence[object],
        kwargs: Mapping[str, object],
        in_axes: Axes,
    ) -> None:
        self._arguments = arguments = Arguments(spare_bindings=RESIDENT_BINDINGS)
        self._threads, self._first = arguments.word(0), arguments.word(0)
        row = inputs.Call(_row_number, (self._first, inputs.Builtin.THREAD))
        arguments.streams = Streams(row, inputs.Static(0), Purpose.MAP)
        described, lengths = [], []
        for number, (arg, axis) in enumerate(zip(args, _axes(in_axes, len(args)), strict=True), 1):
            if axis is None:
                described.append(arguments.shared(arg, f"Argument {number}"))
            else:
                rows, length = arguments.rows(arg, f"Argument {number}", row)
                described.append(rows)
                lengths.append(length)
        if len(set(lengths)) > 1:
            raise ValueError(f"The arguments to be split into rows differ in length: {lengths}.")
        self._rows = lengths[0]
        if self._rows > MAX_ROWS:
            raise ValueError(f"A batch may have up to {MAX_ROWS:,} rows, not {self._rows:,}.")
        keywords = tuple((key, arguments.shared(arg, f"`{key}`")) for key, arg in kwargs.items())
        self._request = Request(
            name, function, tuple(described), self._threads, keywords, RESULTS, closes_tick=True
        )

    def compile(self, language: Language) -> Compiled:
        return compiled_for(self._request, language, self._arguments.value_of)

    def run(self, choice: DeviceChoice, watcher: Watcher | None = None) -> Any:
        device = self._device(choice)
        compiled = self.compile(device.language)
        rows = self._rows
        if rows == 0:
            return _assembled(
                compiled.outputs, _unpack(compiled.outputs, np.zeros(0, np.uint32), 0)
            )
        part, sizes = self._plan(device, compiled)
        key = compiled, device, part, rows % part, tuple(sizes.values())
        # Taken out while in use, so that threads never share one and a failed one is dropped.
        runner = _idle.pop(key, None) or Runner(device, _program(compiled, rows, part, sizes))
        results = None
        for first in range(0, rows, part):
            count = min(part, rows - first)
            self._upload(runner, first, count, part)
            stage = "map" if count == part else "rest"
            report = watcher and functools.partial(_report, watcher, first / rows, count / rows)
            try:
                (words,) = runner.run(stage, fetch=[RESULTS.name], watcher=report)
            except Fault as fault:
                raise fault.site.error(f"row {first + fault.thread}") from None
            found = _unpack(compiled.outputs, words, count)
            results = found if part == rows else _gather(results, found, first, rows)
            if report and first + count < rows:
                report(1.0)
        if runner.progress < MAX_TICKS // 2:
            _keep(key, runner)
        return _assembled(compiled.outputs, results)

    def _device(self, choice: DeviceChoice) -> Device:
        """Unless told otherwise, the work goes to where its data already is."""
        for attachment in self._arguments.attachments if choice is None else ():
            if isinstance(attachment.source, DeviceArray):
                return attachment.source._home
        return select(choice)

    def _plan(self, device: Device, compiled: Compiled) -> tuple[int, dict[str, int]]:
        """The rows that can run at a time, and the sizes of the buffers for that many."""
        limit = device.max_binding_words
        fixed = {INPUTS.name: len(self._arguments.words)}
        each = {
            INPUTS.name: 0,
            RESULTS.name: compiled.result_words,
            "scratch": compiled.scratch_words,
        }
        # Many short rows are long work too, but a part is never too small to fill the device.
        brief = 2 * device.dispatch_fuel // (compiled.fuel or SLICE_FUEL)
        part = min(self._rows, max(brief, device.width))
        for attachment in self._arguments.attachments:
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
        return part, {name: fixed.get(name, 0) + part * words for name, words in each.items()}

    def _upload(self, runner: Runner, first: int, count: int, part: int) -> None:
        head = np.array(self._arguments.words, np.uint32)
        head[self._threads.index], head[self._first.index] = count, first
        at = len(head)
        for attachment in self._arguments.attachments:
            row_words, size = attachment.row_words, attachment.source.size
            start, words = (
                (0, size) if row_words is None else (first * row_words, count * row_words)
            )
            if attachment.buffer != INPUTS:
                head[attachment.offset] = _bind(runner, attachment, start, words)
                continue
            head[attachment.offset] = at
            if words and (row_words or first == 0):
                _write(runner, attachment, start, words, at)
            at += size if row_words is None else part * row_words
        runner.update(INPUTS.name, head)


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


def _axes(in_axes: Axes, count: int) -> Sequence[int | None]:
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
    kernel, constants = compiled.kernel, compiled.constants
    buffers = {name: Buffer(words) for name, words in sizes.items()}
    buffers["constants"] = Buffer(len(constants), constants)
    bound = tuple(binding.name for binding in kernel.bindings)
    threads = {"map": part, "rest": rows % part}
    stages = {stage: (Dispatch(kernel.name, bound, count),) for stage, count in threads.items()}
    return Program({kernel.name: kernel}, buffers, stages)


def _bind(runner: Runner, attachment: Attachment, start: int, words: int) -> int:
    """Shows the kernel part of a resident array, and returns where in that view the part starts."""
    assert isinstance(attachment.source, DeviceArray)
    lead = start % WINDOW_ALIGNMENT
    memory = attachment.source._memory_on(runner.device)
    runner.buffers[attachment.buffer.name] = Window(memory, start - lead, max(lead + words, 1))
    return lead


def _write(runner: Runner, attachment: Attachment, start: int, words: int, at: int) -> None:
    source, target = attachment.source, runner.buffers[INPUTS.name].memory
    if isinstance(source, DeviceArray):
        target.copy_from(Window(source._memory_on(runner.device), start, words), at)
    else:
        target.write(at, source[start : start + words])


def _unpack(outputs: Output | Outputs | None, words: Words, rows: int) -> Any:
    if outputs is None:  # The function always raises, and there was no row to raise on.
        return np.zeros(0, np.float32)
    if isinstance(outputs, Outputs):
        return tuple(_unpack(item, words, rows) for item in outputs.items)
    own = words[outputs.start * rows : (outputs.start + math.prod(outputs.shape)) * rows]
    return from_words(own, outputs.dtype).reshape(rows, *outputs.shape)


def _assembled(outputs: Output | Outputs | None, results: Any) -> Any:
    if isinstance(outputs, Outputs):
        return outputs.assemble(list(map(_assembled, outputs.items, results)))
    return results


def _gather(whole: Any, part: Any, first: int, rows: int) -> Any:
    """Copies one part's results into those of the whole batch, which the first part creates."""
    if isinstance(part, tuple):
        pairs = zip(whole or [None] * len(part), part, strict=True)
        return tuple(_gather(*pair, first, rows) for pair in pairs)
    into: NDArray[Any] = np.empty((rows, *part.shape[1:]), part.dtype) if whole is None else whole
    into[first : first + len(part)] = part
    return into
