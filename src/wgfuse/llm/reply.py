"""`Reply`: a model's text, as it comes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from wgfuse.llm.engines.base import Engine, Generation
from wgfuse.llm.text.stream import TextStream

FinishReason = Literal["stop", "length", "cancelled"]


class Reply:
    """A model's reply, as an iterator of pieces of text.

    The model runs only while the reply is iterated, and `"".join(reply)` reads it to the end. No
    character is split between two pieces.

    Attributes:
        token_ids: The tokens so far. A stop token is among them, though it is not in `text`.
        prompt_tokens: The number of tokens in the prompt.
        finish_reason: `None` until the reply ends. Then it is `"stop"` for a stop token or string,
            `"length"` for `max_tokens` or a full context, or `"cancelled"` after `close`, an error
            or Ctrl-C.
    """

    def __init__(self, engine: Engine, generation: Generation, stream: TextStream) -> None:
        self.finish_reason: FinishReason | None = None
        self.token_ids: list[int] = []
        self.prompt_tokens = generation.prompt_length
        self._engine, self._generation, self._stream = engine, generation, stream
        self._pieces: list[str] = []

    @property
    def text(self) -> str:
        """All the text that has been read so far, without any stop string."""
        return "".join(self._pieces)

    @property
    def cached_tokens(self) -> int:
        """How many of the prompt's tokens were in the cache, and so were not computed again."""
        return self._generation.reused or 0

    def close(self) -> None:
        """Ends the iteration soon, even in the middle of a long prompt. Any thread may call it."""
        self.finish_reason = self.finish_reason or "cancelled"

    def __iter__(self) -> Iterator[str]:
        return self

    def __next__(self) -> str:
        """An error or Ctrl-C ends the reply, as it would a generator."""
        try:
            while self.finish_reason is None:
                if piece := self._step():
                    self._pieces.append(piece)
                    return piece
        except BaseException:
            self.close()
            raise
        raise StopIteration

    def __repr__(self) -> str:
        return f"<Reply of {len(self.token_ids)} tokens, {self.finish_reason or 'to be iterated'}>"

    def _step(self) -> str:
        generation, stream = self._generation, self._stream
        taken = generation.prompt_length + len(self.token_ids)
        if taken == generation.limit:
            return self._finish("length")
        if taken == len(generation.tokens):
            self._engine.advance(generation, lambda: self.finish_reason is not None)
            return ""
        self.token_ids.append(token := generation.tokens[taken])
        if token in generation.stop_ids:
            return self._finish("stop")
        piece = stream.push(token)
        if stream.stopped:
            self.finish_reason = "stop"
        return piece

    def _finish(self, reason: FinishReason) -> str:
        rest = self._stream.flush()
        self.finish_reason = "stop" if self._stream.stopped else reason
        return rest
