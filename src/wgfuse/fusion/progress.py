"""`map`'s `progress` argument: a bar, or a function of the user's."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from wgfuse.runtime.device import Watcher

_NEARLY = 0.999  # The share is an estimate, so 1.0 is kept for the real end.


@contextmanager
def watching(progress: object, name: str) -> Iterator[Watcher | None]:
    """A watcher whose reports never go back, and end with 1.0 if the work does end."""
    if progress is None or progress is False:
        yield None
        return
    if progress is not True and not callable(progress):
        raise TypeError(f"`progress` must be True, False or a function, not {progress!r}.")
    with nullcontext(progress) if callable(progress) else _bar(name) as show:
        furthest = 0.0

        def watcher(share: float) -> None:
            nonlocal furthest
            furthest = min(max(furthest, share), _NEARLY)
            show(furthest)

        yield watcher
        show(1.0)


@contextmanager
def _bar(name: str) -> Iterator[Watcher]:
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    columns = *Progress.get_default_columns(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(name, total=1.0)
        yield lambda share: bar.update(task, completed=share)
