"""`wgfuse chat`."""

from __future__ import annotations

import re
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wgfuse.cli.language_models import Cache, Context, ModelArgument, Quantize, Revision, load
from wgfuse.cli.terminal import DeviceOption, JsonOption, notes, plain_errors, print_json
from wgfuse.core.errors import ContextError

if TYPE_CHECKING:
    from wgfuse.llm import Model, Reply

Messages = list[dict[str, str]]

_HELP = "/clear starts again, and /exit or Ctrl-D leaves. Ctrl-C stops a reply."
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # With these, text could drive a terminal.


def _sampling(text: str, default: str = "the model's") -> Any:
    return typer.Option(help=text, show_default=default, rich_help_panel="Sampling")


def chat(
    model: ModelArgument,
    prompt: Annotated[
        str | None, typer.Option(help="Answer this and leave. - reads it from standard input.")
    ] = None,
    system: Annotated[str | None, typer.Option(help="A system message to start with.")] = None,
    raw: Annotated[
        bool, typer.Option("--raw", help="Continue --prompt as it is, with no chat template.")
    ] = False,
    max_tokens: Annotated[int | None, _sampling("Of each reply.", "no limit")] = None,
    temperature: Annotated[float | None, _sampling("0 takes the likeliest token.")] = None,
    top_k: Annotated[int | None, _sampling("Draw from so many tokens. 0 is all.")] = None,
    top_p: Annotated[float | None, _sampling("Draw from this share of the probability.")] = None,
    repetition_penalty: Annotated[
        float | None, _sampling("Above 1, it discourages repeats.")
    ] = None,
    seed: Annotated[int | None, _sampling("The same seed repeats a reply.", "random")] = None,
    stop: Annotated[list[str] | None, _sampling("End a reply at this text.", "none")] = None,
    quantize: Quantize = None,
    cache: Cache = "f16",
    context: Context = None,
    revision: Revision = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Talk with a language model."""
    settings: Any = {
        "temperature": temperature,
        "top_k": top_k,
        "top_p": top_p,
        "repetition_penalty": repetition_penalty,
        "seed": seed,
    }
    with plain_errors():
        from wgfuse.llm import options, sampling

        # Before the download, so that a slip costs no wait.
        options.sampling_from(settings, {})
        sampling.whole_number("max_tokens", max_tokens or 0, least=0)
        settings |= {"max_tokens": max_tokens, "stop": options.stop_strings(stop)}
        if prompt is None and (raw or as_json):
            raise ValueError(f"{'--raw' if raw else '--json'} needs --prompt.")
        if raw and system is not None:
            raise ValueError("--raw has no place for a --system message. Put it in the prompt.")
        if prompt == "-":
            prompt = sys.stdin.read().removeprefix("\ufeff").removesuffix("\n")

        loaded = load(model, quantize, cache, context, revision, device)
        opening = [] if system is None else [{"role": "system", "content": system}]
        if prompt is None:
            _converse(loaded, opening, settings)
            return
        messages = [*opening, {"role": "user", "content": prompt}]
        reply = loaded.generate(prompt, **settings) if raw else loaded.chat(messages, **settings)
        if as_json:
            print_json(_report(loaded, reply))
        else:
            _show(reply, loaded)


def _converse(model: Model, opening: Messages, settings: dict[str, Any]) -> None:
    model.chat([*opening, {"role": "user", "content": ""}])  # It may have no template.
    typed = sys.stdin.isatty()
    if typed:
        with suppress(ImportError):
            import readline  # noqa: F401  With it, `input` has editing and history.
        notes.print(f"{model.name} on {model.device}\n{_HELP}", style="dim")
    messages = opening
    while (line := _next_line(typed)) not in (None, "/exit", "/quit"):
        if line == "/clear":
            messages = opening
        elif line:
            asked = [*messages, {"role": "user", "content": line}]
            try:
                reply = model.chat(asked, **settings)
            except ContextError as error:
                if not typed:
                    raise
                notes.print(f"{error} /clear starts again.", style="red", soft_wrap=True)
                continue
            with suppress(*[KeyboardInterrupt] * typed):
                _show(reply, model)
            messages = [*asked, {"role": "assistant", "content": reply.text}]


def _next_line(typed: bool) -> str | None:
    try:
        if typed and not sys.stdout.isatty():  # The replies are going to a file.
            notes.print("> ", end="")
            return input().strip()
        return input("> " * typed).removeprefix("\ufeff").strip()
    except EOFError:
        if typed:
            notes.print()
        return None


def _show(reply: Reply, model: Model) -> None:
    terminal = sys.stdout.isatty()
    try:
        for piece in reply:
            print(_CONTROLS.sub("", piece) if terminal else piece, end="", flush=True)
    finally:
        print(flush=True)
    if reply.finish_reason == "length":
        full = reply.prompt_tokens + len(reply.token_ids) == model.context
        reason = f"the context's {model.context:,} tokens are used" if full else "--max-tokens"
        notes.print(f"The reply was cut short: {reason}.", style="dim")


def _report(model: Model, reply: Reply) -> dict[str, Any]:
    started = time.perf_counter()
    text = "".join(reply)
    return {
        "model": model.name,
        "device": str(model.device),
        "text": text,
        "finish_reason": reply.finish_reason,
        "prompt_tokens": reply.prompt_tokens,
        "completion_tokens": len(reply.token_ids),
        "seconds": time.perf_counter() - started,
    }
