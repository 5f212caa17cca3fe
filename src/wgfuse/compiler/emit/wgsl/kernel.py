"""A whole kernel: its bindings, its function, and the frame that runs that on each thread."""

from __future__ import annotations

import re
from string import Template

from wgfuse.compiler.emit.emitted import Emitted
from wgfuse.compiler.emit.wgsl import library
from wgfuse.compiler.emit.wgsl.body import Body
from wgfuse.compiler.emit.wgsl.function import emit_function
from wgfuse.compiler.ir import nodes as ir
from wgfuse.core.errors import DeviceError
from wgfuse.core.program import FaultSite, stamp
from wgfuse.core.tuning import FLOAT64, INT64, SUBGROUPS, Tuning

WORKGROUP_SIZE = 64

# The library knows these as sites 0 and 1.
CUT_SHORT = FaultSite(
    DeviceError,
    "The driver cut a loop short, even though long loops are run in slices, so the results would "
    'be wrong. Use another adapter, or device="cpu"',
)
TEAM_BROKEN = FaultSite(
    DeviceError,
    "The driver did not keep together the threads that share a row, so the results would be "
    "wrong. Set the environment variable WGFUSE_LANES to 1, and please report it",
)

_SUBGROUP_BUILTINS = """
    @builtin(subgroup_invocation_id) wg_member: u32,
    @builtin(subgroup_size) wg_members: u32,"""


def emit_wgsl(kernel: ir.Kernel, tuning: Tuning) -> Emitted:
    team, counts = kernel.lanes > 1, kernel.pauses or kernel.closes_tick
    body = Body(kernel, [CUT_SHORT, TEAM_BROKEN] if team else [CUT_SHORT], tuning.float64)
    bindings = [
        f"@group(0) @binding({number}) var<storage, "
        f"{'read_write' if buffer.writable else 'read'}> {body.name(buffer)}: "
        f"array<{'atomic<u32>' if buffer.limbs else 'u32'}>;"
        for number, buffer in enumerate(body.buffers, 1)
    ]
    # The whole module sees this name, so it must not hide one of the library's, nor be hidden.
    function, text = body.names.fresh(kernel.name, library.words()), "\n".join(body.lines)
    first_calls = {
        "wg_hold_constants()": tuning.nvidia and "wg_tanh(" in text,
        "wg_claim_registers()": kernel.claims_registers,
        "wg_join_team(wg_thread, wg_member, wg_members)": team,
    }
    run = "".join(f"    {call};\n" for call, needed in first_calls.items() if needed)
    run += library.file("find_row") if kernel.regroups else ""
    run += library.file("run_slice" if kernel.pauses else "run_whole")
    run += library.file("close_tick") if kernel.closes_tick and not kernel.pauses else ""
    row = "wg_row" if kernel.regroups else "wg_thread"
    source = Template(library.file("kernel")).substitute(
        name=kernel.name,
        function=function,
        bindings="\n".join(bindings),
        thread=body.name(kernel.thread),
        body=text,
        count=f"{body.name(kernel.count[0])}[{kernel.count[1]}]",
        stamp=f"{stamp(kernel.name):#x}u",
        closes_tick=str(kernel.closes_tick).lower(),
        workgroup_size=WORKGROUP_SIZE,
        lanes=kernel.lanes,
        start="    wg_start_count(id.x);\n" if counts else "",
        builtins=_SUBGROUP_BUILTINS if team else "",
        run=Template(run).substitute(function=function, row=row),
    )
    parts = {"counting": counts, "team": team, "pausing": kernel.pauses}
    source += "".join(library.file(name) for name, needed in parts.items() if needed)
    source, features = _linked(source, kernel, tuning)
    return Emitted(
        source, tuple(body.buffers), tuple(body.sites.all), (SUBGROUPS,) * team + features
    )


def _linked(source: str, kernel: ir.Kernel, tuning: Tuning) -> tuple[str, tuple[str, ...]]:
    """With the functions that it calls, and the features that it then needs."""
    routines = {
        (name := f"wg_{op}_f64"): emit_function(name, routine, tuning.float64)
        for op, routine in kernel.routines.items()
    }
    extras = {
        "int64": tuning.int64,
        "native_pairs": tuning.int64 and not tuning.nvidia,
        "native_float64": tuning.float64,
        "nvidia": tuning.nvidia,
        "strict": tuning.strict,
    }
    source += library.called_by(source, tuple(name for name in extras if extras[name]), routines)
    code = re.sub("//.*", "", source)
    if "wg_f64" in code:
        source += f"\nalias wg_f64 = {'f64' if tuning.float64 else 'vec2u'};\n"
    if "wg_f64x2" in code:
        source += "alias wg_f64x2 = array<wg_f64, 2>;\n"
    needs = {INT64: re.search(r"\bu64\b", code), FLOAT64: tuning.float64 and "wg_f64" in code}
    return source, tuple(feature for feature, needed in needs.items() if needed)
