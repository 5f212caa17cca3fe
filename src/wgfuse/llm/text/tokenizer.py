"""`Tokenizer`: prompts and conversations to ids, and ids to text."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import tokenizers

from wgfuse.core.errors import ModelError
from wgfuse.llm.text.length import refuse_if_too_long
from wgfuse.llm.text.messages import Message, checked_messages, checked_text, checked_variables
from wgfuse.llm.text.pieces import Pieces
from wgfuse.llm.text.quoting import Quoting
from wgfuse.llm.text.stream import TextStream
from wgfuse.llm.text.template import ChatTemplate

# Many models name only the end of a document as their EOS, though a reply ends with one of these.
TURN_ENDS = (
    "<|im_end|>",
    "<|end|>",
    "<|eot_id|>",
    "<|eom_id|>",
    "<|eot|>",
    "<|EOT|>",
    "<|end_of_turn|>",
    "<end_of_turn>",
    "<|endoftext|>",
    "<|end_of_text|>",
    "<\uff5cend▁of▁sentence\uff5c>",
    "</s>",
)


class Tokenizer:
    """Converts between text and token ids. No call changes it, so threads may share one.

    `named` gives the spellings of `bos_token` and its like, which templates use. `templates` are
    by name: "default", and perhaps "tool_use". `ends` are stop ids beside the EOS, and `unused`
    ids only pad the vocabulary. With `chat_needs_bos`, a chat gets the BOS that a raw prompt
    would, even if its template writes none.
    """

    def __init__(
        self,
        backend: tokenizers.Tokenizer,
        named: Mapping[str, str],
        templates: Mapping[str, ChatTemplate],
        *,
        ends: Iterable[int] = (),
        unused: Collection[int] = (),
        chat_needs_bos: bool = False,
    ) -> None:
        backend.no_truncation()
        backend.no_padding()
        self.backend = backend
        self.template = templates.get("default")
        self._tool_template = templates.get("tool_use", self.template)
        self.named = dict(named)
        self.bos = backend.token_to_id(named["bos_token"]) if "bos_token" in named else None
        self.chat_needs_bos = chat_needs_bos
        self.pieces = Pieces(backend, unused)
        self._quoting = Quoting(backend)

        source = self.template.source if self.template else ""
        added = {it.content: id for id, it in backend.get_added_tokens_decoder().items()}
        spellings = [named.get("eos_token"), *(it for it in TURN_ENDS if it in source)]
        stops = [*(added[it] for it in spellings if it in added), *ends]
        self.stop_ids: tuple[int, ...] = tuple(dict.fromkeys(stops))

    def encode(self, text: str, context: int | None = None) -> list[int]:
        """The ids of a raw prompt. Special tokens that are spelt out in it take effect.

        A text that is far longer than `context` raises `ContextError`, before much of it is read.
        """
        refuse_if_too_long(self.backend, text := checked_text(text, "The prompt"), context)
        # `encode` would hold the GIL, and a long prompt would then stall a server's other threads.
        (encoding,) = self.backend.encode_batch([text])
        ids: list[int] = encoding.ids
        # The mask marks what the tokenizer added, and not what the text spelled.
        if len(ids) > 1 and ids[0] == ids[1] and encoding.special_tokens_mask[0]:
            return ids[1:]
        return ids

    def encode_chat(
        self,
        messages: Sequence[Mapping[str, Any]],
        variables: Mapping[str, Any] = {},
        *,
        continue_final_message: bool = False,
        context: int | None = None,
    ) -> list[int]:
        """The ids of a conversation, up to where the reply begins or the last message ends."""
        conversation, given = checked_messages(messages), self.named | checked_variables(variables)
        if continue_final_message and given.get("add_generation_prompt"):
            raise ValueError(
                "`continue_final_message` and `add_generation_prompt` cannot both be true: one "
                "goes on with the last turn, and the other begins a new one."
            )
        return self.chat_ids(conversation, given, continue_final_message, context)

    def chat_ids(
        self,
        conversation: Sequence[Message],
        given: Mapping[str, Any],
        unfinished: bool = False,
        context: int | None = None,
    ) -> list[int]:
        """The same, from what has been checked. `given` is all the template's variables."""
        template = self.template if given.get("tools") is None else self._tool_template
        if template is None:
            raise ModelError(
                "This model has no chat template. Its tokenizer_config.json or chat_template.jinja "
                "may be missing, or it was not trained to chat. Load its Instruct version, or give "
                "it a prompt of your own with `generate` (`--raw` at a terminal)."
            )
        render = template.render_unfinished if unfinished else template.render
        # Tools and documents often come from strangers, as messages do.
        foreign = [given.get("tools"), given.get("documents")]
        ids = self._quoting.encode(
            [list(conversation), *foreign],
            lambda it: render(it[0], {**given, "tools": it[1], "documents": it[2]}),
            [template.source, given],
            context,
        )
        if self.chat_needs_bos and self.bos is not None:
            ids.insert(0, self.bos)
        while ids[:2] == [self.bos] * 2:
            del ids[0]
        return ids

    def decode(self, ids: Iterable[int]) -> str:
        """The text of some ids, without special tokens or ids that the vocabulary lacks."""
        stream = self.stream((), ())
        return "".join(map(stream.push, ids)) + stream.flush()

    def stream(
        self, context: Sequence[int], stop: Sequence[str], skip_special_tokens: bool | None = True
    ) -> TextStream:
        """`context` is the prompt that the text continues. A chat's reply has none.

        With `skip_special_tokens=None`, it shows only the `meaningful` special tokens.
        """
        if skip_special_tokens is None:
            return TextStream(self.pieces, context, stop, self.meaningful)
        return TextStream(
            self.pieces, context, stop, () if skip_special_tokens else self.pieces.specials
        )

    @functools.cached_property
    def meaningful(self) -> frozenset[int]:
        """The special tokens that say something, such as `[TOOL_CALLS]`. The others pad, start or
        end a text, or lay out the turns of a conversation."""
        layout = {*self.stop_ids, *map(self.backend.token_to_id, self.named.values())}
        for roles in ["user", "assistant", "user"], ["system", "user"]:
            with suppress(ModelError, ValueError):
                layout.update(self.encode_chat([{"role": it, "content": "Hi"} for it in roles]))
        return frozenset(self.pieces.specials.keys() - layout)

    def template_mentions(self, word: str, with_tools: bool = False) -> bool:
        """A template cannot heed a variable or a key that it never names."""
        template = self._tool_template if with_tools else self.template
        return template is not None and word in template.source
