"""`ChatTemplate`: lays out a conversation as its model saw them in training."""

from __future__ import annotations

import functools
import json
import secrets
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NoReturn

from jinja2 import Template, TemplateSyntaxError, nodes
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser

from wgfuse.core.errors import ModelError
from wgfuse.llm.text.budget import BudgetExceeded
from wgfuse.llm.text.messages import SURROGATE, Message
from wgfuse.llm.text.sandbox import Sandbox

DEFAULTS = {"add_generation_prompt": True, "tools": None, "documents": None}
ADVICE = "Repair the template, or lay out the prompt yourself and use `generate`."


class ChatTemplate:
    """It is compiled on first use, so a model with a broken one can still complete text.

    `origin` names its file. `damage` is why that file could not be read, if it could not.
    """

    def __init__(self, source: str, origin: str, damage: str = "") -> None:
        self.source = source.removeprefix("\ufeff").replace("\r\n", "\n")
        self.origin = origin
        self._damage = damage

    def render(self, messages: Sequence[Message], variables: Mapping[str, Any]) -> str:
        if self._damage:
            raise ModelError(f"{self._damage} Without it there is no chat, only `generate`.")
        try:
            text = _sandbox().run(self._compiled, {**DEFAULTS, **variables, "messages": messages})
        except _TemplateError as refusal:
            raise ValueError(str(refusal)) from None
        except TemplateSyntaxError as error:
            self._fail(f"is not valid at line {error.lineno}: {error.message}")
        except SecurityError as error:
            self._fail(f"does what a template may not: {error}")
        except BudgetExceeded as error:
            self._fail(f"{error}, so it was stopped")
        except Exception as error:  # It is a program, and can fail as any can.
            self._fail(f"failed with {type(error).__name__}: {error}")
        if SURROGATE.search(text):
            self._fail("writes text that is not valid Unicode")
        return text

    def render_unfinished(self, messages: Sequence[Message], variables: Mapping[str, Any]) -> str:
        """Up to the end of the last message's text, and without what closes that turn."""
        *earlier, last = messages
        mark = secrets.token_hex(16)
        marked = [*earlier, {**last, "content": last["content"] + mark}]
        text, found, _ = self.render(
            marked, {**variables, "add_generation_prompt": False}
        ).partition(mark)
        if not found:
            raise ValueError(
                "The chat template leaves out the last message, so it cannot be continued."
            )
        return text

    def parsed(self) -> nodes.Template:
        return _sandbox().parse(self.source)

    def with_tree(self, tree: nodes.Template) -> ChatTemplate:
        """A copy that runs `tree`, which is a changed form of `parsed()`."""
        other = ChatTemplate(self.source, self.origin)
        other._compiled = _sandbox().prepare(tree)
        return other

    @functools.cached_property
    def _compiled(self) -> Template:
        return _sandbox().prepare(self.parsed())

    def _fail(self, problem: str) -> NoReturn:
        problem = problem.rstrip(".")
        raise ModelError(f"The chat template in {self.origin} {problem}. {ADVICE}") from None


class _TemplateError(Exception):
    """The template has found fault with the conversation."""


class _Generation(Extension):
    """`{% generation %}` marks the assistant's words for training. Here it is only a scope."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.Scope(body, lineno=line)


def _refuse(message: object) -> NoReturn:
    raise _TemplateError(message)


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | str | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Jinja's own filter is meant for HTML: it sorts keys, and escapes more than JSON needs."""
    encoder = json.JSONEncoder(
        ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )
    return encoder.encode(value)


@functools.cache
def _sandbox() -> Sandbox:
    """The dialect that transformers offers, for which templates are written."""
    sandbox = Sandbox(
        {"tojson": _to_json},
        trim_blocks=True,
        lstrip_blocks=True,
        extensions=[loopcontrols, _Generation],
    )
    sandbox.globals["raise_exception"] = _refuse
    sandbox.globals["strftime_now"] = lambda format: datetime.now().strftime(format)
    return sandbox
