"""The `wgfuse` command."""

import io
import sys
from typing import Annotated

import typer

import wgfuse
from wgfuse.cli.api import api
from wgfuse.cli.backtest import backtest
from wgfuse.cli.bench import bench
from wgfuse.cli.bounds import GreedyCommand
from wgfuse.cli.chat import chat
from wgfuse.cli.devices import devices
from wgfuse.cli.evolve import evolve
from wgfuse.cli.export import export
from wgfuse.cli.hub import hub
from wgfuse.cli.tracks import tracks

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(devices)
app.command(cls=GreedyCommand)(evolve)
app.command()(backtest)
app.command()(tracks)
app.command(cls=GreedyCommand)(export)
app.command()(chat)
app.command()(api)
app.command()(bench)
app.command()(hub)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"wgfuse {wgfuse.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Run long sequential work as one kernel, on any GPU."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A report may hold any asset's name.
        sys.stdout.reconfigure(errors="replace")
    app(prog_name="wgfuse")
