"""`Reply`: a model's text, as it comes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from wgfuse.llm.engines.base import Engine, Generation
from wgfuse.llm.text.stream import TextStream

FinishReason = Literal["stop", "length", "cancelled"]


class Reply:
    """An iterator of pieces of text. The model works only while it is being iterated.

    `text` and `token_ids` are what has come so far. A stop token is among the ids, but neither it
    nor a stop string is in the text. `finish_reason` is set by the time that the iteration ends:
    "stop", "length" for `max_tokens` or a full context, or "cancelled".
    """

    def __init__(self, engine: Engine, job: Generation, stream: TextStream) -> None:
        self.finish_reason: FinishReason | None = None
        self.token_ids: list[int] = []
        self.prompt_tokens = job.prompt_length
        self._engine, self._job, self._stream = engine, job, stream
        self._pieces: list[str] = []

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    @property
    def cached_tokens(self) -> int:
        """How many of the prompt's tokens were in the cache, and so cost nothing."""
        return self._job.reused or 0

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
        job, stream = self._job, self._stream
        taken = job.prompt_length + len(self.token_ids)
        if taken == job.limit:
            return self._finish("length")
        if taken == len(job.tokens):
            self._engine.advance(job, lambda: self.finish_reason is not None)
            return ""
        self.token_ids.append(token := job.tokens[taken])
        if token in job.stop_ids:
            return self._finish("stop")
        piece = stream.push(token)
        if stream.stopped:
            self.finish_reason = "stop"
        return piece

    def _finish(self, reason: FinishReason) -> str:
        rest = self._stream.flush()
        self.finish_reason = "stop" if self._stream.stopped else reason
        return rest
