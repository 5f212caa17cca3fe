"""`Fused.explain`: where a call would run, in what precision, and how its rows would be shared."""

from __future__ import annotations

from wgfuse.compiler.pipeline import Compilation
from wgfuse.fusion.mapping import Function, MapCall
from wgfuse.runtime.device import DeviceInfo
from wgfuse.runtime.selection import DeviceChoice


class Explanation(str):
    """Text that a prompt or a notebook shows as it is."""

    __repr__ = str.__str__


def explain(function: Function, call: MapCall, choice: DeviceChoice) -> Explanation:
    device, compiled = call.rehearse(choice)
    precision = function.precision or ("float64" if compiled.float64 else "")
    arithmetic = f", in {precision}" if precision else ", with no arithmetic in float64"
    lines = [f"`{function.name}` runs on {device.info}{arithmetic}."]
    lines.append(_team(compiled, call.rows, device.info))
    parallel, obstacles = compiled.parallelism
    if numbers := sorted({place.line for place in parallel}):
        *others, last = map(str, numbers)
        where = f"lines {', '.join(others)} and {last}" if others else f"line {last}"
        unused = "" if compiled.lanes > 1 else ", but to share them would not pay here"
        lines.append(f"The passes of the work at {where} can run side by side{unused}.")
    for place, reason in obstacles:
        lines += [f"Line {place.line} runs one pass at a time, because {reason}.", str(place)]
    if not obstacles:
        lines.append("No line prevents more sharing.")
    return Explanation("\n".join(lines))


def _team(compiled: Compilation, rows: int, device: DeviceInfo) -> str:
    subject = "Its one row" if rows == 1 else f"Each of its {rows:,} rows"
    lanes, size = compiled.lanes, compiled.workgroup
    if device.kind == "cpu":
        width = compiled.kernel.workgroup_size
        together = f", beside {width - 1} others in the lanes of a vector" if width > 1 else ""
        return f"{subject} runs on one core{together}."
    if lanes == 1:
        return f"{subject} runs on one thread."
    if not size:
        return f"{subject} is shared by {lanes} threads of a subgroup."
    if lanes == size:
        return f"{subject} is shared by a workgroup of {size:,} threads."
    return f"{subject} is shared by {lanes // size:,} workgroups of {size:,} threads each."
