"""`Fused.explain`: where a call would run, in what precision, and how its rows would be shared."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import PurePath

from wgfuse.compiler.pipeline import Compilation
from wgfuse.core.errors import Location
from wgfuse.fusion.mapping import Function, MapCall
from wgfuse.runtime.device import DeviceInfo
from wgfuse.runtime.selection import DeviceChoice


class PlainText(str):
    """Text that a prompt or a notebook shows as it is."""

    __repr__ = str.__str__


def explain(function: Function, call: MapCall, choice: DeviceChoice) -> PlainText:
    device, compiled = call.rehearse(choice)
    precision = function.precision or ("float64" if compiled.float64 else "")
    arithmetic = f", in {precision}" if precision else ", with no arithmetic in float64"
    lines = [f"`{function.name}` runs on {device.info}{arithmetic}."]
    lines.append(_team(compiled, call.rows, device.info))
    parallel, obstacles, forks, width = compiled.parallelism
    if parallel:
        used = compiled.lanes > 1 or forks or width > 1
        unused = "" if used else ", but that would be no quicker here"
        lines.append(f"The work at {_lines(parallel)} can be shared{unused}.")
    for place, reason in obstacles:
        lines += [f"Line {place.line} has a loop that runs in order, because {reason}.", str(place)]
    if not obstacles:
        lines.append("No line prevents more sharing.")
    return PlainText("\n".join(lines))


def _lines(places: Sequence[Location]) -> str:
    """Such as "lines 3 and 5". Files are named only if there are several."""
    files: dict[str, set[int]] = {}
    for place in places:
        files.setdefault(place.file, set()).add(place.line)
    return _listed(
        f"line{'s' * (len(numbers) > 1)} {_listed(map(str, sorted(numbers)))}"
        + f" of {PurePath(file).name}" * (len(files) > 1)
        for file, numbers in files.items()
    )


def _listed(items: Iterable[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def _on_cpu(compiled: Compilation) -> str:
    (*_, forks, width), rows = compiled.parallelism, compiled.kernel.workgroup_size
    cores = "is shared by the cores" if forks else "runs on one core"
    if rows > 1:
        return f"{cores}, beside {rows - 1} others in the lanes of a vector"
    return cores + f", in vectors of up to {width} numbers" * (width > 1)


def _team(compiled: Compilation, rows: int, device: DeviceInfo) -> str:
    subject = "Its one row" if rows == 1 else f"Each of its {rows:,} rows"
    lanes, size = compiled.lanes, compiled.workgroup
    if device.kind == "cpu":
        return f"{subject} {_on_cpu(compiled)}."
    if lanes == 1:
        return f"{subject} runs on one thread."
    if not size:
        return f"{subject} is shared by {lanes} threads of a subgroup."
    if lanes == size:
        return f"{subject} is shared by a workgroup of {size:,} threads."
    return f"{subject} is shared by {lanes // size:,} workgroups of {size:,} threads each."
