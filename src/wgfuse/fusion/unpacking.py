"""The words that a kernel wrote, as the arrays that `map` returns."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgfuse.compiler.pipeline import Output, Outputs
from wgfuse.core.program import Words
from wgfuse.core.words import stored_dtype
from wgfuse.fusion.device_array import DeviceArray, to_device
from wgfuse.runtime import host_memory
from wgfuse.runtime.device import Device, Window
from wgfuse.runtime.resident import ResidentArray


class HostResults:
    """Reads the results of each part of a batch straight into the arrays that the user gets."""

    def __init__(self, outputs: Output | Outputs | None, rows: int, row_words: int) -> None:
        self._outputs, self._rows = outputs, rows
        self._words = host_memory.empty(rows * row_words)  # It is laid out as for a single part.

    def add(self, results: Window, first: int, count: int) -> None:
        """Takes `count` rows from a kernel's buffer. They start at row `first` of the batch."""
        if count == self._rows:
            results.memory.read_into(results.offset, self._words)
            return
        for start, into in self._places(first, count):
            results.memory.read_into(results.offset + start, into)

    def add_fetched(self, words: Words, first: int, count: int) -> None:
        """The same, from a copy of that buffer."""
        for start, into in self._places(first, count):
            into[:] = words[start : start + len(into)]

    def _places(self, first: int, count: int) -> Iterator[tuple[int, Words]]:
        """Where each output of a part starts in the kernel's buffer, and where it belongs."""
        for output in _leaves(self._outputs):
            start = output.start * self._rows + first * output.words
            yield output.start * count, self._words[start : start + count * output.words]

    def arrays(self) -> Any:
        return unpack(self._outputs, self._words, self._rows)


class DeviceResults:
    """As `HostResults`, for `DeviceArray`s. Each has its own memory, which no kernel writes to."""

    def __init__(self, outputs: Output | Outputs | None, rows: int, device: Device) -> None:
        if _has_complex(outputs):
            raise TypeError(
                "This function returns complex numbers, which cannot stay on a device. Return "
                "their real and imaginary parts, or leave out `resident=True`."
            )
        self._outputs, self._rows, self._device = outputs, rows, device
        self._arrays = {
            output: ResidentArray.empty(device, rows * output.words) for output in _leaves(outputs)
        }

    def add(self, results: Window, first: int, count: int) -> None:
        for output, array in self._arrays.items():
            if words := output.words:
                part = Window(results.memory, results.offset + output.start * count, words * count)
                array.pages[0].copy_from(part, words * first)

    def arrays(self) -> Any:
        if self._outputs is None:
            return to_device(np.zeros(0), self._device)
        return _nested(self._outputs, self._array)

    def _array(self, output: Output) -> DeviceArray:
        shape = self._rows, *output.shape
        return DeviceArray(self._arrays[output], shape, output.dtype, stored_dtype(output.dtype))


def _leaves(outputs: Output | Outputs | None) -> Iterator[Output]:
    if isinstance(outputs, Outputs):
        for item in outputs.items:
            yield from _leaves(item)
    elif outputs is not None:
        yield outputs


def _nested(outputs: Output | Outputs, array_for: Callable[[Output], object]) -> Any:
    if isinstance(outputs, Outputs):
        return tuple([_nested(item, array_for) for item in outputs.items])
    return array_for(outputs)


def _has_complex(outputs: Output | Outputs | None) -> bool:
    return isinstance(outputs, Outputs) and (
        outputs.cls is complex or any(map(_has_complex, outputs.items))
    )


def unpack(outputs: Output | Outputs | None, words: Words, rows: int) -> Any:
    """Arrays in plain tuples."""
    if outputs is None:  # The function always raises, and there was no row to raise on.
        return np.zeros(0)
    if isinstance(outputs, Outputs):
        return tuple([unpack(item, words, rows) for item in outputs.items])
    array = np.ndarray((rows, *outputs.shape), outputs.stored, words, 4 * outputs.start * rows)
    return array.astype(outputs.dtype, copy=False)


def assembled(outputs: Output | Outputs | None, results: Any) -> Any:
    """The arrays in the structure that the function returns."""
    if isinstance(outputs, Outputs):
        return outputs.assemble(list(map(assembled, outputs.items, results)))
    return results


def gather(whole: Any, part: Any, first: int, rows: int) -> Any:
    """Copies a shard's results into those of the whole batch, which the first shard creates."""
    if isinstance(part, tuple):
        pairs = zip(whole or [None] * len(part), part, strict=True)
        return tuple(gather(*pair, first, rows) for pair in pairs)
    into: NDArray[Any] = np.empty((rows, *part.shape[1:]), part.dtype) if whole is None else whole
    into = into.astype(np.result_type(into, part), copy=False)  # A power may be a float in one.
    into[first : first + len(part)] = part
    return into
