"""`wgfuse devices`."""

from dataclasses import asdict

from rich import box
from rich.table import Table

from wgfuse.cli.terminal import JsonOption, plain_errors, print_json, results
from wgfuse.runtime import selection


def devices(as_json: JsonOption = False) -> None:
    """Show what can run kernels here."""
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
