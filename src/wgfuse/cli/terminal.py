"""What all commands share: common options, and where output goes."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer
from rich.console import Console

from wgfuse.core.errors import WgfuseError

# Markup is off, because names of devices and text in messages may hold brackets.
results = Console(markup=False, highlight=False, emoji=False)
notes = Console(stderr=True, markup=False, highlight=False, emoji=False)

JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON, and no more.")]
DeviceOption = Annotated[
    str | None,
    typer.Option(
        help="auto, gpu, cpu, or part of an adapter's name.",
        show_default="WGFUSE_DEVICE, else auto",
    ),
]


def print_json(data: object) -> None:
    print(json.dumps(data, allow_nan=False))


@contextmanager
def plain_errors() -> Iterator[None]:
    """Ends the command with one message, and no traceback, if the library refuses."""
    try:
        yield
    except (WgfuseError, ValueError) as error:
        notes.print(f"Error: {error}", style="red", soft_wrap=True)
        raise typer.Exit(1) from None
