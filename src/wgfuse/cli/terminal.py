"""What all commands share: common options, and where output goes."""

import errno
import json
import logging
import os
import re
import sys
import threading
import warnings
import webbrowser
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from wgfuse.core.errors import WgfuseError, WgfuseWarning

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


def print_facts(facts: Mapping[str, str]) -> None:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for label, text in facts.items():
        table.add_row(label, Text(text))
    results.print(table)


def _show_warning(message: object, *_: object, **__: object) -> None:
    notes.print(f"Warning: {message}", style="yellow", soft_wrap=True)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            _show_warning(self.format(record))
        else:
            notes.print(self.format(record), style="dim", soft_wrap=True)


@contextmanager
def showing_log(name: str) -> Iterator[None]:
    logger, handler = logging.getLogger(name), _Notes()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.setLevel(level)
        logger.removeHandler(handler)


@contextmanager
def plain_errors() -> Iterator[None]:
    """Ends the command with one message, and no traceback, if the user has made a mistake."""
    try:
        with warnings.catch_warnings(action="always", category=WgfuseWarning):
            warnings.showwarning = _show_warning
            yield
    except Exception as error:
        if isinstance(error, WgfuseError):
            text = str(error)
        elif hasattr(error, "candidate"):  # The user's objective raised it.
            text = f"{type(error).__name__}: {error}"
        elif isinstance(error, OSError) and error.filename:
            text = f"{error.filename}: {error.strerror}."
        elif isinstance(error, OSError) and error.errno == errno.ENOSPC:
            text = f"{error.strerror}."
        elif isinstance(error, TypeError | ValueError):
            text = str(error)
        else:
            raise
        text = re.sub(r'pass dtype="(\w+)"', r"pass --dtype \1", text)
        for note in getattr(error, "__notes__", ()):
            text += "\n" + note.replace('on_fault="infeasible"', "--on-fault infeasible")
        notes.print(f"Error: {text}", style="red", soft_wrap=True)
        raise typer.Exit(1) from None


def open_in_browser(url: str) -> None:
    """With no screen, and no browser named, Python would start a text one, which has no WebGPU."""
    if sys.platform != "linux" or any(
        map(os.environ.get, ["BROWSER", "DISPLAY", "WAYLAND_DISPLAY"])
    ):
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()


def was_given(ctx: typer.Context, option: str) -> bool:
    return getattr(ctx.get_parameter_source(option), "name", "") == "COMMANDLINE"
