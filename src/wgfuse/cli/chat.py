"""`wgfuse chat`."""

from __future__ import annotations

import sys
import time
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wgfuse.cli.conversation import converse, enable_editing, piped_lines, show
from wgfuse.cli.language_models import Cache, Context, ModelArgument, Quantize, Revision, load
from wgfuse.cli.terminal import DeviceOption, JsonOption, plain_errors, print_json

if TYPE_CHECKING:
    from wgfuse.llm import Model, Reply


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
    presence_penalty: Annotated[float | None, _sampling("As in OpenAI's API.", "0")] = None,
    frequency_penalty: Annotated[float | None, _sampling("As in OpenAI's API.", "0")] = None,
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
        "presence_penalty": presence_penalty,
        "frequency_penalty": frequency_penalty,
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
