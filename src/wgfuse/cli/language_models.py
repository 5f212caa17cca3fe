"""What the commands that run a language model share: their options, and the loading."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

import typer

from wgfuse.cli.terminal import notes

if TYPE_CHECKING:
    from wgfuse.llm import Model


def _loading(text: str, default: bool | str = True) -> Any:
    return typer.Option(help=text, show_default=default, rich_help_panel="Model")


ModelArgument = Annotated[
    str,
    typer.Argument(
        metavar="MODEL", help="A name on the Hugging Face Hub, a folder, or a GGUF file."
    ),
]
Quantize = Annotated[str | None, _loading("Convert the weights to int4 or int8.", "as stored")]
Cache = Annotated[str, _loading("Keep keys and values as f16 or int8.")]
Context = Annotated[int | None, _loading("The most tokens of a prompt and reply.", "the model's")]
Revision = Annotated[str | None, _loading("A branch, tag or commit on the Hub.", "main")]
Adapter = Annotated[
    str | None, _loading("auto, gpu, or part of an adapter's name.", "WGFUSE_DEVICE, else auto")
]
System = Annotated[str | None, _loading("A system message to start with.")]

SAMPLING: tuple[str, ...] = "temperature", "top_k", "top_p", "seed"
SAMPLING += "repetition_penalty", "presence_penalty", "frequency_penalty"


def sampling(text: str, default: str = "the model's") -> Any:
    return typer.Option(help=text, show_default=default, rich_help_panel="Sampling")


MaxTokens = Annotated[int | None, sampling("Of each reply.", "no limit")]
Temperature = Annotated[float | None, sampling("0 takes the likeliest token.")]
TopK = Annotated[int | None, sampling("Draw from so many tokens. 0 is all.")]
TopP = Annotated[float | None, sampling("Draw from this share of the probability.")]
RepetitionPenalty = Annotated[float | None, sampling("Above 1, it discourages repeats.")]
PresencePenalty = Annotated[float | None, sampling("As in OpenAI's API.", "0")]
FrequencyPenalty = Annotated[float | None, sampling("As in OpenAI's API.", "0")]


def load(
    model: str,
    quantize: str | None,
    cache: str,
    context: int | None,
    revision: str | None,
    device: str | None,
) -> Model:
    from wgfuse.llm import Model

    loaded = Model.load(
        model,
        quantize,
        cache=cache,
        context=context,
        revision=revision,
        device=device,
        progress=True,
    )
    if loaded.device.kind != "gpu" and device is None:
        notes.print("This is not on a GPU, so it is slow. `wgfuse devices` shows why.", style="dim")
    return loaded
