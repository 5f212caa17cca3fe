"""Puts the arguments of one part of a batch where its kernel looks for them.

The batch stays in C order. A short row is read once into registers, and a long one by a team, so
interleaving the rows would gain nothing.
"""

from __future__ import annotations

from collections.abc import Mapping
from weakref import WeakKeyDictionary

from wgfuse.core.program import Words
from wgfuse.fusion.arguments import INPUTS, Arguments, Attachment
from wgfuse.runtime.device import WINDOW_ALIGNMENT, Device, Memory, Window
from wgfuse.runtime.resident import ResidentArray
from wgfuse.runtime.runner import Runner

# A resident array that is used on another device is copied there once. This relies on the arrays
# never changing, as does `_write`.
_replicas: WeakKeyDictionary[ResidentArray, dict[Device, ResidentArray]] = WeakKeyDictionary()


def upload(
    runner: Runner, arguments: Arguments, head: Words, rows: range, part: int, shared: bool
) -> None:
    """Fills the runner's input buffer for `rows`, and binds the resident arrays.

    `head` is the start of that buffer. It has the scalars, and gets each array's offset here. The
    buffer has space for `part` rows. Arrays that all rows share are written only if `shared`.
    """
    at, earlier, runner.copies = len(head), runner.copies, {}
    for attachment in arguments.attachments:
        row_words, size = attachment.row_words, attachment.source.size
        start, words = (
            (0, size) if row_words is None else (rows.start * row_words, len(rows) * row_words)
        )
        if attachment.buffer != INPUTS:
            head[attachment.offset] = _bind(runner, attachment, start, words) // attachment.width
            continue
        at = attachment.start_from(at)
        head[attachment.offset] = at // attachment.width
        if words and (row_words or shared):
            _write(runner, attachment, start, words, at, earlier)
        at += size if row_words is None else part * row_words
    runner.update(INPUTS.name, head)


def _memory_on(device: Device, array: ResidentArray) -> Memory:
    if array.device is not device:
        replicas = _replicas.setdefault(array, {})
        if device not in replicas:
            replicas[device] = ResidentArray.upload(device, array.download())
        array = replicas[device]
    (memory,) = array.pages
    return memory


def _bind(runner: Runner, attachment: Attachment, start: int, words: int) -> int:
    """Binds part of a resident array from an aligned offset, and returns the words before it."""
    assert isinstance(attachment.source, ResidentArray)
    lead = start % WINDOW_ALIGNMENT
    memory = _memory_on(runner.device, attachment.source)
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
    if isinstance(source, ResidentArray):
        window = runner.copies[at] = Window(_memory_on(runner.device, source), start, words)
        if earlier.get(at) != window:
            target.copy_from(window, at)
    else:
        target.write(at, source[start : start + words])
