"""The words that a kernel wrote, as the arrays that `map` returns."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgfuse.compiler.pipeline import Output, Outputs
from wgfuse.core.program import Words
from wgfuse.core.words import from_words


def unpack(outputs: Output | Outputs | None, words: Words, rows: int) -> Any:
    """Arrays in plain tuples."""
    if outputs is None:  # The function always raises, and there was no row to raise on.
        return np.zeros(0)
    if isinstance(outputs, Outputs):
        return tuple(unpack(item, words, rows) for item in outputs.items)
    own = words[outputs.start * rows : (outputs.start + outputs.words) * rows]
    return from_words(own, outputs.stored, outputs.dtype).reshape(rows, *outputs.shape)


def assembled(outputs: Output | Outputs | None, results: Any) -> Any:
    """The arrays in the structure that the function returns."""
    if isinstance(outputs, Outputs):
        return outputs.assemble(list(map(assembled, outputs.items, results)))
    return results


def gather(whole: Any, part: Any, first: int, rows: int) -> Any:
    """Copies one part's results into those of the whole batch, which the first part creates."""
    if isinstance(part, tuple):
        pairs = zip(whole or [None] * len(part), part, strict=True)
        return tuple(gather(*pair, first, rows) for pair in pairs)
    into: NDArray[Any] = np.empty((rows, *part.shape[1:]), part.dtype) if whole is None else whole
    into = into.astype(np.result_type(into, part), copy=False)  # A power may be a float in one.
    into[first : first + len(part)] = part
    return into
