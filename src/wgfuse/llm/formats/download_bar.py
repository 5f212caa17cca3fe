"""One progress bar on stderr for all the files of a download."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich import progress
from rich.console import Console
from tqdm import tqdm  # type: ignore[import-untyped]

MIN_BYTES = 2**20  # A smaller download would be over before its bar could be read.


@contextmanager
def download_bar(label: str, total: int, shown: bool) -> Iterator[type[Any]]:
    """Gives a class that takes the place of the hub's own bars, which are tqdm's.

    `total` is zero if the hub does not say. The bar appears once the download proves large enough.
    """
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(16),
        progress.DownloadColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        redirect_stdout=False,
    )
    task = bar.add_task(label, total=total or None)
    (state,) = bar.tasks

    class Counter(tqdm):  # type: ignore[misc]
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(disable=True)
            if not total:  # Then it grows as each file begins.
                bar.update(task, total=state.completed + (options.get("total") or 0))
            self.update(options.get("initial", 0))

        def update(self, n: float | None = 1) -> None:
            bar.advance(task, n or 0)
            if shown and max(state.total or 0, state.completed) >= MIN_BYTES:
                bar.start()

        # Without these two, Xet storage counts each byte twice: as it arrives and as it is written.
        def update_transfer(self, n: float) -> None: ...

        def set_transfer_postfix_str(self, *args: Any, **options: Any) -> None: ...

    try:
        yield Counter
        # The cache may have had some of the files under another commit.
        bar.update(task, completed=state.total)
    finally:
        if bar.live.is_started:
            bar.stop()
