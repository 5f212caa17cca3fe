"""How much of a batch a device can take at a time."""

from __future__ import annotations

from typing import NamedTuple

from wgfuse.compiler.pipeline import DEFAULT_CAPACITY, Compilation
from wgfuse.core.errors import DeviceError
from wgfuse.fusion.arguments import INPUTS, RESULTS, Arguments
from wgfuse.runtime.device import WINDOW_ALIGNMENT, Device, size_text

PART_WORDS = 2**27  # A batch is split so that no buffer made for it passes 512 MiB.
SLICE_FUEL = 2**12  # A part of a kernel that pauses is small enough to give each row this much.
GROWTH = 16  # If a list outgrows its capacity, the call starts again with this many times more.
MIN_CAPACITY = 16
MAX_QUEUE = 2**30  # The count of the rows taken must stay below the mark of any row that faults.
REFILLED_SHARE = 0.5  # Of a device's width. More threads that take rows from a queue gain nothing.


class BatchPlan(NamedTuple):
    part: int  # The rows in a part.
    at_once: int  # Those of them that may be under way together, each with its own scratch.
    sizes: dict[str, int]  # Of the buffers.


def plan(device: Device, compiled: Compilation, arguments: Arguments, rows: int) -> BatchPlan:
    limit, shared = device.max_binding_words, len(arguments.words) + arguments.shared_words

    def fitting(words: int, fixed: int = 0) -> int:
        _check_fit(device, fixed + words)
        return max(min(limit - fixed, PART_WORDS) // words, 1) if words else rows

    part = min(rows, fitting(arguments.row_words, shared), fitting(compiled.result_words))
    for attachment in arguments.attachments:
        # A batch that is bound where it lies is limited only by the binding.
        if attachment.buffer is not INPUTS and (row_words := attachment.row_words):
            _check_fit(device, WINDOW_ALIGNMENT + row_words)
            part = min(part, (limit - WINDOW_ALIGNMENT) // row_words)
    at_once = min(part, _most_rows(device, compiled), fitting(compiled.scratch_words))
    part = min(part, MAX_QUEUE) if compiled.refills else at_once
    sizes = {
        INPUTS.name: shared + part * arguments.row_words,
        RESULTS.name: part * compiled.result_words,
        "scratch": at_once * compiled.scratch_words,
    }
    return BatchPlan(part, at_once, sizes)


def first_capacity(device: Device, compiled: Compilation, rows: int) -> int:
    """The capacity for lists with no bound: the default, or less if that would split the batch."""
    capacity = DEFAULT_CAPACITY
    if not compiled.uses_default_capacity:
        return capacity
    words = min(rows, _most_rows(device, compiled)) * compiled.scratch_words
    while words > PART_WORDS and capacity > MIN_CAPACITY:
        capacity, words = capacity // GROWTH, words // GROWTH
    return capacity


def _most_rows(device: Device, compiled: Compilation) -> int:
    """Many short rows are long work too, but a part is never too small to fill the device."""
    if compiled.refills:
        return int(REFILLED_SHARE * device.width)
    brief = 2 * device.dispatch_fuel // (compiled.fuel or SLICE_FUEL)
    return max(brief, device.width) // compiled.lanes


def _check_fit(device: Device, words: int) -> None:
    if words > device.max_binding_words:
        raise too_large(device, words)


def too_large(device: Device, words: int) -> DeviceError:
    return DeviceError(
        f"The shared arguments and one row need {size_text(words)}, and {device.info.name} "
        f"lets a kernel use {size_text(device.max_binding_words)} of one buffer. Make them "
        'smaller, or use device="cpu".'
    )
