"""`wgfuse bench`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich import progress

from wgfuse.cli.terminal import (
    JsonOption,
    notes,
    open_in_browser,
    plain_errors,
    print_json,
    was_given,
)
from wgfuse.core.errors import DeviceError, WgfuseError
from wgfuse.core.files import check_writable

if TYPE_CHECKING:
    from wgfuse.bench.measure import Progress
    from wgfuse.bench.report import Report
    from wgfuse.bench.submission import HubClient


def bench(
    ctx: typer.Context,
    adapter: Annotated[
        str | None,
        typer.Option(
            "--adapter",
            "--device",
            help="Part of an adapter's name, or all, for every adapter and backend.",
            show_default="WGFUSE_DEVICE, else the best",
        ),
    ] = None,
    quick: Annotated[
        bool | None,
        typer.Option(
            "--quick/--full",
            help="The size of the work.",
            show_default="full on a GPU, quick on a software adapter",
        ),
    ] = None,
    browser: Annotated[
        bool, typer.Option("--browser", help="Then run it in your browser, and compare the two.")
    ] = False,
    out: Annotated[Path | None, typer.Option(help="Save the result as JSON.")] = None,
    submit: Annotated[
        str | None,
        typer.Option(
            metavar="URL", help="Publish it on that hub: the GPU, its driver, the OS and timings."
        ),
    ] = None,
    load: Annotated[
        Path | None, typer.Option(help="Show or submit a saved result, and measure nothing.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Measure what fusion gains on this GPU, and what a dispatch costs."""
    from wgfuse.bench import adapters, report
    from wgfuse.bench.submission import HubClient
    from wgfuse.cli.scorecard import print_run

    runs: list[Report] = []
    with plain_errors():
        if load and any(was_given(ctx, name) for name in ("adapter", "quick", "browser")):
            raise ValueError("--load measures nothing, so it takes no adapter, size or browser.")
        if out:
            check_writable(out)
        hub = None if submit is None else HubClient(submit)
        saved = report.load(load) if load else []
        several = browser or adapters.means_all(adapter) or len(saved) > 1
        failures: list[str] = []
        undelivered = bool(as_json or hub)  # Such runs are saved if the command ends early.
        try:
            for run in saved or _measured(adapter, quick, browser, failures):
                runs.append(run)
                if out:  # At once, as a later run may fail or be interrupted.
                    report.save(out, runs if several else run)
                if not as_json:
                    print_run(run)
            if runs and as_json:
                print_json(runs if several else runs[0])
            refusals = list(_publish(hub, runs)) if hub else []
            failures += refusals
            undelivered = bool(refusals)
        finally:
            if undelivered and runs:
                kept = out or load or report.rescue(runs)
                notes.print(f"The result is in {kept}, which --load takes.", soft_wrap=True)
        if failures:
            raise WgfuseError("\n".join(failures))


def _measured(
    adapter: str | None, quick: bool | None, browser: bool, failures: list[str]
) -> Iterator[Report]:
    """One adapter's failure does not stop the others."""
    from wgfuse.bench import adapters
    from wgfuse.bench.browser import measure_in_browser
    from wgfuse.bench.measure import measure
    from wgfuse.bench.suite import suite_for

    def ready(url: str) -> None:
        notes.print(f"Waiting for a browser to run {url} (Ctrl-C stops it)", soft_wrap=True)
        open_in_browser(url)

    runs = []
    for info in adapters.adapters_for(adapter):
        size = adapters.size_for(info, quick)
        try:
            with _bar(f"{info}, {size}") as advance:
                runs.append(measure(info, suite_for(size, info.kind == "software"), advance))
            yield runs[-1]
        except DeviceError as error:
            failures.append(str(error))
    if browser and runs:
        try:
            yield measure_in_browser(runs, ready)
        except DeviceError as error:
            failures.append(str(error))


@contextmanager
def _bar(title: str) -> Iterator[Progress]:
    notes.print(f"Measuring {title}", soft_wrap=True)
    columns = progress.BarColumn(), progress.TimeElapsedColumn(), "{task.description}"
    # It is redrawn only between timings, as a thread that drew it would disturb them.
    with progress.Progress(
        *columns, console=notes, transient=True, auto_refresh=False, disable=not notes.is_terminal
    ) as display:
        task = display.add_task("Compiling", total=1)
        yield lambda text, share: display.update(
            task, description=text, completed=share, refresh=True
        )


def _publish(hub: HubClient, runs: list[Report]) -> Iterator[str]:
    """Gives the cause for each run that is not published."""
    from wgfuse.bench.report import title

    for run in runs:
        try:
            notes.print(hub.submit(run), soft_wrap=True)
        except WgfuseError as error:
            yield f"{title(run)} was not published. {error}"
