"""All that a page needs to turn a conversation into the ids that Python would give.

Three things keep the two the same. The export is refused if any of some trial conversations takes
the template where the page cannot follow. The page tries those again as it opens, against Python's
ids. And a later conversation that reaches such a place gets an error, and no reply.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

from wgfuse.core.errors import ModelError
from wgfuse.llm.text.messages import Message
from wgfuse.llm.text.portable_template import WATCH, TemplateTranslation
from wgfuse.llm.text.template import DEFAULTS
from wgfuse.llm.text.tokenizer import Tokenizer

_MOMENT = 2024, 2, 9, 13, 5  # For a template that tells the date.
_TEXTS = (
    "Hello",
    "  It's 2,024.5 °C!\r\n\tnaïve 世界 🙂 \n",
    "<think>\nHm.\n</think>\n\nYes.",
    "<tool_response>\n/no_think\n</tool_response>",
    "",
)


def describe(tokenizer: Tokenizer, system: str | None) -> dict[str, Any]:
    """`Chat` in web/static/chat/prompt.js."""
    opening = [] if system is None else [{"role": "system", "content": system}]
    tokenizer.encode_chat([*opening, {"role": "user", "content": "Hello"}])  # Or it says why not.
    assert tokenizer.template
    translation = TemplateTranslation(tokenizer.template.parsed())
    changed, watch, reached = translation.watched()
    watched, trials = tokenizer.template.with_tree(changed), []
    clock = {"strftime_now": datetime(*_MOMENT).strftime}
    for messages in _conversations(" ".join(list(tokenizer.pieces.specials.values())[:8])):
        ids = None  # The template refuses this conversation.
        with suppress(ModelError, ValueError):
            watched.render(messages, {**tokenizer.named, WATCH: watch})
        with suppress(ModelError, ValueError):
            ids = tokenizer.chat_ids(messages, tokenizer.named | clock)
        if reached:
            raise ModelError(
                f"The chat template in {watched.origin} uses {reached[0]}, which a page cannot "
                "follow, so its prompts would differ from Python's. The model can still chat from "
                "Python, or at a terminal."
            )
        trials.append({"messages": messages, "ids": ids})
    return {
        "template": translation.tree,
        "variables": DEFAULTS | tokenizer.named,
        "bos": tokenizer.bos,
        "needsBos": tokenizer.chat_needs_bos,
        "hidden": sorted(tokenizer.pieces.hidden - tokenizer.meaningful),
        "moment": _MOMENT,
        "trials": trials,
    }


def _conversations(specials: str) -> Iterator[list[Message]]:
    """Each text comes in each role, and in each of the last places."""
    texts = [*_TEXTS, specials]
    for first in range(len(texts)):
        for roles in (
            ["user"],
            ["system", "user"],
            ["system"] * (first % 2) + ["user", "assistant"] * (1 + first // 4) + ["user"],
        ):
            places = enumerate(roles, first)
            yield [{"role": role, "content": texts[at % len(texts)]} for at, role in places]
