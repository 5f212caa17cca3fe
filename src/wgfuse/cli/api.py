"""`wgfuse api`."""

import os
from typing import Annotated

import typer

from wgfuse.cli.language_models import (
    Adapter,
    Cache,
    Context,
    ModelArgument,
    Quantize,
    Revision,
    load,
)
from wgfuse.cli.terminal import notes, plain_errors
from wgfuse.core.extras import require


def api(
    model: ModelArgument,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    api_key: Annotated[
        str | None,
        typer.Option(help="The key that clients must send.", show_default="WGFUSE_API_KEY"),
    ] = None,
    queue: Annotated[int, typer.Option(min=0, help="How many requests may wait.")] = 64,
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD", help="A field of requests to ignore, and not refuse."),
    ] = None,
    quantize: Quantize = None,
    cache: Cache = "f16",
    context: Context = None,
    revision: Revision = None,
    device: Adapter = None,
) -> None:
    """Serve a language model to clients of OpenAI's API."""
    with plain_errors():
        for module in "fastapi", "uvicorn":
            require(module, "hub", "Serving a model")
        from wgfuse.api.server import serve

        serve(
            lambda: load(model, quantize, cache, context, revision, device),
            host,
            port,
            # Not by Typer's `envvar`, which takes an empty variable for none.
            os.environ.get("WGFUSE_API_KEY") if api_key is None else api_key,
            queue,
            ignore or (),
            lambda loaded, url: notes.print(
                f"Serving {loaded.name} at {url} (Ctrl-C stops it)", soft_wrap=True
            ),
        )
