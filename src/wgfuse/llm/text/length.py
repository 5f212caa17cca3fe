"""Refuses a text that is far too long for a context, at a cost that the context bounds.

To tokenise takes some hundreds of bytes for each character, and cannot be stopped halfway. So a
long text is first counted piece by piece, until it is plain that it cannot fit.
"""

from __future__ import annotations

import tokenizers

from wgfuse.core.errors import ContextError

PIECE = 2**14  # Characters.
CUT = 64  # More tokens than a cut adds to the count, by splitting the word that it falls in.
USUAL = 4  # Characters to a token.


def refuse_if_too_long(backend: tokenizers.Tokenizer, text: str, context: int | None) -> None:
    """A text that passes may still be somewhat too long."""
    if context is None or len(text) <= max(PIECE, USUAL * context):
        return
    count = 0
    for start in range(0, len(text), PIECE):
        (encoding,) = backend.encode_batch([text[start : start + PIECE]], add_special_tokens=False)
        count += max(len(encoding) - CUT, 0)
        if count > context:
            raise too_long(f"more than {context:,}", context)


def too_long(count: str, context: int) -> ContextError:
    return ContextError(
        f"The prompt has {count} tokens, which leaves no room for a reply in a context of "
        f"{context:,}."
    )
