"""How much of a batch a device can take at a time."""

from __future__ import annotations

from wgfuse.compiler.pipeline import DEFAULT_CAPACITY, Compilation
from wgfuse.core.errors import DeviceError
from wgfuse.fusion.arguments import INPUTS, RESULTS, Arguments
from wgfuse.runtime.device import WINDOW_ALIGNMENT, Device, size_text

PART_WORDS = 2**27  # A batch is split so that no buffer made for it passes 512 MiB.
SLICE_FUEL = 2**12  # A part of a kernel that pauses is small enough to give each row this much.
GROWTH = 16  # If a list outgrows its capacity, the call starts again with this many times more.
MIN_CAPACITY = 16


def plan(
    device: Device, compiled: Compilation, arguments: Arguments, rows: int
) -> tuple[int, dict[str, int]]:
    """The rows that can run at a time, and the sizes of the buffers for that many."""
    limit = device.max_binding_words
    fixed = {INPUTS.name: len(arguments.words) + arguments.shared_words}
    each = {
        INPUTS.name: arguments.row_words,
        RESULTS.name: compiled.result_words,
        "scratch": compiled.scratch_words,
    }
    part = min(rows, _most_rows(device, compiled))
    for attachment in arguments.attachments:
        # A batch that is bound where it lies is limited only by the binding.
        if attachment.buffer is not INPUTS and (row_words := attachment.row_words):
            _check_fit(device, WINDOW_ALIGNMENT + row_words)
            part = min(part, (limit - WINDOW_ALIGNMENT) // row_words)
    for name, words in each.items():
        _check_fit(device, fixed.get(name, 0) + words)
        if words:
            part = min(part, max(min(limit - fixed.get(name, 0), PART_WORDS) // words, 1))
    return part, {name: fixed.get(name, 0) + part * words for name, words in each.items()}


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
