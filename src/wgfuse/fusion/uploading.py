"""Puts the arguments of one part of a batch where its kernel looks for them."""

from __future__ import annotations

from collections.abc import Mapping

from wgfuse.core.program import Words
from wgfuse.fusion.arguments import INPUTS, Arguments, Attachment
from wgfuse.fusion.device_array import Resident
from wgfuse.runtime.device import WINDOW_ALIGNMENT, Window
from wgfuse.runtime.runner import Runner


def upload(
    runner: Runner, arguments: Arguments, head: Words, rows: range, part: int, shared: bool
) -> None:
    """`head` has the scalars, and gets the arrays' offsets. There is room for `part` rows.

    Arrays that all rows share are written only if `shared`.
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


def _bind(runner: Runner, attachment: Attachment, start: int, words: int) -> int:
    """Shows the kernel part of a resident array, and returns where in that view the part starts."""
    assert isinstance(attachment.source, Resident)
    lead = start % WINDOW_ALIGNMENT
    memory = attachment.source.memory_on(runner.device)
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
    if isinstance(source, Resident):
        window = runner.copies[at] = Window(source.memory_on(runner.device), start, words)
        if earlier.get(at) != window:  # A resident array never changes.
            target.copy_from(window, at)
    else:
        target.write(at, source[start : start + words])
