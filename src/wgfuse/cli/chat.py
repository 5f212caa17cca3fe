"""`wgfuse chat`."""

from __future__ import annotations

import sys
import time
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wgfuse.cli.conversation import converse, enable_editing, piped_lines, show
from wgfuse.cli.language_models import (
    SAMPLING,
    Adapter,
    Cache,
    Context,
    FrequencyPenalty,
    MaxTokens,
    ModelArgument,
    PresencePenalty,
    Quantize,
    RepetitionPenalty,
    Revision,
    System,
    Temperature,
    TopK,
    TopP,
    load,
    sampling,
)
from wgfuse.cli.terminal import (
    JsonOption,
    notes,
    open_in_browser,
    plain_errors,
    print_json,
    was_given,
)
from wgfuse.core import checks
from wgfuse.web.model_export import export_model

if TYPE_CHECKING:
    from wgfuse.llm import Model, Reply


def _web(text: str, *flags: str, **more: Any) -> Any:
    return typer.Option(*flags, help=text, rich_help_panel="In a browser", **more)


def chat(
    ctx: typer.Context,
    model: ModelArgument,
    prompt: Annotated[
        str | None, typer.Option(help="Answer this and leave. - reads it from standard input.")
    ] = None,
    system: System = None,
    raw: Annotated[
        bool, typer.Option("--raw", help="Continue --prompt as it is, with no chat template.")
    ] = False,
    max_tokens: MaxTokens = None,
    temperature: Temperature = None,
    top_k: TopK = None,
    top_p: TopP = None,
    repetition_penalty: RepetitionPenalty = None,
    presence_penalty: PresencePenalty = None,
    frequency_penalty: FrequencyPenalty = None,
    seed: Annotated[int | None, sampling("The same seed repeats a reply.", "random")] = None,
    stop: Annotated[list[str] | None, sampling("End a reply at this text.", "none")] = None,
    quantize: Quantize = None,
    cache: Cache = "f16",
    context: Context = None,
    revision: Revision = None,
    device: Adapter = None,
    as_json: JsonOption = False,
    web: Annotated[
        bool, _web("Serve a chat page, which runs the model in the tab.", "--web")
    ] = False,
    host: Annotated[str, _web("The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, _web("0 picks a free one.", min=0, max=65535)] = 8080,
    browse: Annotated[
        bool, _web("Open the page, if this is a terminal.", "--open/--no-open")
    ] = True,
) -> None:
    """Talk with a language model."""
    settings: Any = {name: value for name, value in locals().items() if name in SAMPLING}
    with plain_errors():
        from wgfuse.llm import options

        # These are checked before the download, so that a mistake costs no wait.
        options.sampling_from(settings, {})
        checks.integer("max_tokens", max_tokens or 0, least=0)
        if web:
            others = {"prompt": prompt, "raw": raw, "json": as_json, "stop": stop, "device": device}
            for flag in (flag for flag, value in others.items() if value not in (None, False, [])):
                raise ValueError(
                    f"--{flag} is not an option with --web, where a page does the work."
                )
            settings |= {"system": system, "max_tokens": max_tokens, "cache": cache}
            settings |= {"quantize": quantize, "context": context, "revision": revision}
            _serve(model, settings, host, port, browse)
            return
        for name in "host", "port":
            if was_given(ctx, name):
                raise ValueError(f"--{name} needs --web.")
        settings |= {"max_tokens": max_tokens, "stop": options.stop_strings(stop)}
        if prompt is None and (raw or as_json):
            raise ValueError(f"{'--raw' if raw else '--json'} needs --prompt.")
        if raw and system is not None:
            raise ValueError("--raw has no place for a --system message. Put it in the prompt.")
        if prompt == "-":
            prompt = "\n".join(piped_lines())
        elif prompt is None and sys.stdin.isatty():
            enable_editing()

        loaded = load(model, quantize, cache, context, revision, device)
        opening = [] if system is None else [{"role": "system", "content": system}]
        if prompt is None:
            converse(loaded, opening, settings)
            return
        messages = [*opening, {"role": "user", "content": prompt}]
        reply = loaded.generate(prompt, **settings) if raw else loaded.chat(messages, **settings)
        if as_json:
            print_json(_report(loaded, reply))
        else:
            show(reply, loaded)


def _serve(model: str, settings: dict[str, Any], host: str, port: int, browse: bool) -> None:
    def ready(url: str) -> None:
        notes.print(f"Serving {model} at {url} (Ctrl-C stops it)", soft_wrap=True)
        if browse and sys.stdin.isatty():
            open_in_browser(url)

    from wgfuse.web.serving import serve

    serve(lambda folder: export_model(folder, model, **settings), host, port, ready)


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
