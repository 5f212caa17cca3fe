"""`wgfuse devices`."""

from dataclasses import asdict
from typing import Annotated

import typer
from rich import box
from rich.table import Table

from wgfuse.cli.terminal import JsonOption, notes, plain_errors, print_json, results
from wgfuse.runtime import selection


def devices(
    test: Annotated[
        bool,
        typer.Option("--test", help="Check that a device gives right answers, and print a report."),
    ] = False,
    device: Annotated[
        str | None,
        typer.Option(
            help="The one to test: gpu, cpu, or part of an adapter's name.",
            show_default="WGFUSE_DEVICE, else the best adapter",
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Show what can run kernels here, or test it."""
    if test:
        _test(device, as_json)
    elif device is not None:
        raise typer.BadParameter("It names the device for --test.", param_hint="--device")
    else:
        _show(as_json)


def _test(choice: str | None, as_json: bool) -> None:
    from wgfuse.conformance import report, suite

    with plain_errors(), notes.status("Testing") as status:
        best = "gpu" if selection.adapters() else "cpu"
        info = selection.resolve(best if selection.is_automatic(choice) else choice)
        found = suite.run(info, lambda case: status.update(f"Testing {case}"))
    if as_json:
        print_json(report.as_json(found))
    else:
        results.print(report.as_text(found), soft_wrap=True)
    raise typer.Exit(int(found.verdict.refused))


def _show(as_json: bool) -> None:
    with plain_errors():
        found, default = selection.devices(), selection.resolve()
    if as_json:
        print_json([{**asdict(info), "default": info == default} for info in found])
        return
    table = Table("", "Device", "Kind", "Backend", "Driver", box=box.SIMPLE_HEAD)
    for info in found:
        table.add_row("*" * (info == default), info.name, info.kind, info.backend, info.driver)
    results.print(table)
    results.print("* is the default. Choose another with --device, device= or WGFUSE_DEVICE.")
    if not any(info.kind == "gpu" for info in found):
        results.print(f"\nNo hardware GPU was found. {selection.gpu_advice()}")
