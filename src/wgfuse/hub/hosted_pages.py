"""The searches that a hub has pages for: its demos, and its operator's own exports."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from wgfuse.core.errors import warn
from wgfuse.core.files import expanded
from wgfuse.evolve.problem import Problem, limits_of, problem_of
from wgfuse.evolve.rooms import ProblemIdentity
from wgfuse.web import pages
from wgfuse.web.export import page_of
from wgfuse.workloads import backtest
from wgfuse.workloads.backtest.evolving import GENERATIONS
from wgfuse.workloads.tasks import TASKS

DEMOS = {
    "acrobot": "Acrobot",
    "cartpole": "CartPole",
    "mountaincar": "MountainCar",
    "pendulum": "Pendulum",
    "backtest": "Backtest",
    "rastrigin": "Rastrigin",
}
MAX_BYTES = 2**28  # More than any export has.


class HostedPage(NamedTuple):
    path: str
    title: str
    make: Callable[[], str]  # Its HTML.
    digest: Callable[[], str]  # Its problem's digest, or empty if it cannot join a room.
    own: bool = False  # Whether the operator exported it.


def demos() -> list[HostedPage]:
    return [
        HostedPage(f"demos/{name}", title, partial(_demo, name), partial(_digest, name))
        for name, title in DEMOS.items()
    ]


def exports(files: Sequence[Path]) -> list[HostedPage]:
    """Reads the files now, so that a later change to them does not affect the hub."""
    by_path: dict[str, HostedPage] = {}
    for file in files:
        page = _exported(expanded(file))
        if by_path.setdefault(page.path, page) is not page:
            raise ValueError(f"Two pages would be served as /{page.path}. Rename {file}.")
    return list(by_path.values())


def _keywords(name: str) -> dict[str, Any]:
    """As for `wgfuse export NAME`."""
    if name in TASKS:
        return {**TASKS[name].for_export(0), "generations": TASKS[name].generations}
    return {**backtest.for_export(backtest.synthetic()), "generations": GENERATIONS}


def _problem(given: dict[str, Any]) -> Problem:
    options = {**given, "seed": 0}
    return problem_of(
        given["f"], given["bounds"], options, maximize=given["maximize"], in_room=True
    )


def _demo(name: str) -> str:
    given = _keywords(name)
    return page_of(_problem(given), limits_of(given), given["trace"], given["title"])


def _digest(name: str) -> str:
    """The digest of a demo's problem, which is found without compiling its kernels."""
    return ProblemIdentity.of(_problem(_keywords(name))).digest


def _exported(file: Path) -> HostedPage:
    wrong = ValueError(f"{file} is not the page of a search that `wgfuse export` wrote.")
    if file.stat().st_size > MAX_BYTES or not file.is_file():
        raise wrong
    raw = file.read_bytes()
    wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = raw.decode("utf-16" if wide else "utf-8-sig").replace("\r\n", "\n")
        data = json.loads(pages.data_of(text))
        title, _ = str(data["title"]), data["rules"]
        digest = str(data.get("room", {}).get("digest", ""))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise wrong from None
    if not pages.is_intact(text):
        raise ValueError(f"{file} has been changed, and no browser would run it. Export it again.")
    if not digest:
        warn(f"{file} is from a wgfuse that had no rooms. Export it again, for it to join them.")
    name = re.sub(r"[^A-Za-z0-9_-]+", "-", file.stem).strip("-") or "page"
    return HostedPage(f"pages/{name}", title, lambda: text, lambda: digest, own=True)
