"""Puts the arguments of one part of a batch where its kernel looks for them.

The batch stays in C order. A short row is read once into registers, and a long one by a team, so
interleaving the rows would gain nothing.
"""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from weakref import WeakKeyDictionary

from wgfuse.fusion.arguments import INPUTS, Attachment, Source
from wgfuse.fusion.parts import too_large
from wgfuse.runtime.device import WINDOW_ALIGNMENT, Device, Memory, Window
from wgfuse.runtime.resident import ResidentArray
from wgfuse.runtime.runner import Runner

# Arrays go with the scalars, in one write, while all of them together have at most so many words.
# To see that so few are unchanged takes less time than to write them.
HEAD_WORDS = 2**13

# A resident array that is used on another device is copied there once. This relies on the arrays
# never changing, as does the runner's note of its `copies`.
_replicas: WeakKeyDictionary[ResidentArray, dict[Device, ResidentArray]] = WeakKeyDictionary()


def upload(
    runner: Runner,
    attachments: Sequence[Attachment],
    sources: Sequence[Source],
    head: array[int],
    rows: range,
    part: int,
    shared: bool,
) -> None:
    """Fills the runner's input buffer for `rows`, and binds the resident arrays.

    `head` is the start of that buffer. It has the scalars, and gets each array's offset here. The
    buffer has space for `part` rows. Arrays that all rows share are written only if `shared`.
    """
    device, at, earlier, runner.copies = runner.device, len(head), runner.copies, {}
    for number, attachment in enumerate(attachments):
        (buffer, offset, _, width, row_words, _), source = attachment, sources[number]
        start, words = (
            (0, source.size)
            if row_words is None
            else (rows.start * row_words, len(rows) * row_words)
        )
        if buffer is not INPUTS:
            assert isinstance(source, ResidentArray)
            lead = start % WINDOW_ALIGNMENT  # A binding must start at an aligned offset.
            if lead + words > device.max_binding_words:
                raise too_large(device, words)
            window = Window(_memory_on(device, source), start - lead, lead + words or 1)
            runner.buffers[buffer.name], head[offset] = window, lead // width
            continue
        follows_head, at = at == len(head), attachment.start_from(at)
        head[offset] = at // width
        if isinstance(source, ResidentArray):
            window = runner.copies[at] = Window(_memory_on(device, source), start, words)
            if words and earlier.get(at) != window:
                runner.buffers[INPUTS.name].memory.copy_from(window, at)
        elif follows_head and at + words <= HEAD_WORDS:
            head.frombytes(bytes(4 * (at - len(head))) + source[start : start + words].tobytes())
        elif row_words or shared:
            runner.write(INPUTS.name, source[start : start + words], at)
        at += words if row_words is None else part * row_words
    runner.update(INPUTS.name, head)


def _memory_on(device: Device, resident: ResidentArray) -> Memory:
    if resident.device is not device:
        replicas = _replicas.setdefault(resident, {})
        if device not in replicas:
            replicas[device] = ResidentArray.upload(device, resident.download())
        resident = replicas[device]
    (memory,) = resident.pages
    return memory
