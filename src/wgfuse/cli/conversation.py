"""Reads a user's turns, from a terminal or a pipe, and shows a model's replies."""

from __future__ import annotations

import io
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from wgfuse.cli.terminal import notes
from wgfuse.core.errors import ContextError

if TYPE_CHECKING:
    from wgfuse.llm import Model, Reply

_HELP = (
    "/clear starts again, and /exit or Ctrl-D leaves. Ctrl-C stops a reply. A line that ends in \\ "
    "goes on in the next."
)
_COMMAND = re.compile(r"/[a-z?]+")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # With these, text could drive a terminal.


def converse(model: Model, opening: list[dict[str, str]], settings: dict[str, Any]) -> None:
    model.chat([*opening, {"role": "user", "content": ""}])  # It may have no template.
    if typed := sys.stdin.isatty():
        notes.print(f"{model.name} on {model.device}\n{_HELP}", style="dim")
    messages = opening
    for turn in map(str.strip, _typed_turns() if typed else piped_lines()):
        if turn in ("/exit", "/quit", "/bye"):
            return
        if turn == "/clear":
            messages = opening
        elif typed and _COMMAND.fullmatch(turn):
            notes.print(_HELP, style="dim")
        elif turn:
            asked = [*messages, {"role": "user", "content": turn}]
            try:
                reply = model.chat(asked, **settings)
            except ContextError as error:
                if not typed:
                    raise
                notes.print(f"{error} /clear starts again.", style="red", soft_wrap=True)
                continue
            try:
                show(reply, model)
            except KeyboardInterrupt:
                if not typed:
                    raise
            if reply.text or reply.finish_reason != "cancelled":
                messages = [*asked, {"role": "assistant", "content": reply.text}]


def piped_lines() -> Iterator[str]:
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="strict")
    try:
        for line in sys.stdin:
            yield line.removeprefix("\ufeff").rstrip("\r\n")
    except UnicodeDecodeError as error:
        raise ValueError(f"Standard input is not {error.encoding.upper()} text.") from None


def enable_editing() -> None:
    """Call it before a GPU driver is loaded, which may bring another terminal library with it."""
    with suppress(ImportError):
        import readline  # With it, `input` has editing and history.

        if "libedit" not in (readline.__doc__ or ""):  # So lines that are pasted are one turn.
            readline.parse_and_bind("set enable-bracketed-paste on")


def _typed_turns() -> Iterator[str]:
    while True:
        try:
            turn = _input("> ")
            while turn.endswith("\\"):
                turn = f"{turn[:-1]}\n{_input('  ')}"
        except KeyboardInterrupt:
            notes.print("\n/exit or Ctrl-D leaves.", style="dim")
        except EOFError:
            notes.print()
            return
        else:
            yield turn


def _input(prompt: str) -> str:
    if sys.stdout.isatty():
        return input(prompt)
    notes.print(prompt, end="")  # The replies are going to a file.
    return input()


def show(reply: Reply, model: Model) -> None:
    def write(piece: str) -> None:
        print(_CONTROLS.sub("", piece) if sys.stdout.isatty() else piece, end="", flush=True)

    try:
        # A driver may compile the kernels now, and a long prompt takes a while.
        with notes.status("", spinner="simpleDots", spinner_style="dim"):
            first = next(reply, "")
        write(first)
        for piece in reply:
            write(piece)
    finally:
        reply.close()
        print(flush=True)
    if reply.finish_reason == "length":
        full = reply.prompt_tokens + len(reply.token_ids) == model.context
        reason = f"the context's {model.context:,} tokens are used" if full else "--max-tokens"
        notes.print(f"The reply was cut short: {reason}.", style="dim")
