"""`minimize`'s `progress` argument: a bar, or a function of the user's."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from wgfuse.evolve.problem import MAX_GENERATIONS, Limits

# It is called with the generations done, and the latest entry of the history.
Progress = Callable[[int, float], object]


def reporting(progress: object, title: str, limits: Limits) -> AbstractContextManager[Any]:
    """A context that gives the `Progress` to report to, or None if there is none."""
    if progress is None:
        return bar(title, limits, transient=True) if _is_terminal(sys.stderr) else nullcontext()
    if isinstance(progress, bool):
        return bar(title, limits) if progress else nullcontext()
    if not callable(progress):
        raise TypeError(f"`progress` must be True, False or a function, not {progress!r}.")
    return nullcontext(progress)


def _is_terminal(stream: Any) -> bool:
    return bool(stream and stream.isatty())


@contextmanager
def bar(title: str, limits: Limits, transient: bool = False) -> Iterator[Progress]:
    """A bar on standard error, which follows the nearer of the limits on generations and time."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    shown = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[note]}", markup=False),
        console=console,
        transient=transient,
        redirect_stdout=_is_terminal(sys.stdout),  # What a callback prints then goes above the bar.
    )
    counted = limits.generations < MAX_GENERATIONS
    known = counted or limits.seconds < float("inf")
    task = shown.add_task(title, total=1.0 if known else None, note="compiling")
    total, started = f" of {limits.generations:,}" * counted, 0.0

    def report(done: int, best: float) -> None:
        nonlocal started
        started = started or time.monotonic()
        share = max(done / limits.generations, (time.monotonic() - started) / (limits.seconds or 1))
        shown.update(task, completed=share, note=f"generation {done:,}{total}, best {best:.6g}")

    with shown.live:
        try:
            yield report
        except BaseException:
            shown.live.transient = True  # This leaves the error's message on its own.
            raise
    if not console.is_terminal and not console.is_jupyter:
        console.line()
