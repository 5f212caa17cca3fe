"""A whole kernel: its bindings, its function, and the frame that runs that on each thread."""

from __future__ import annotations

from string import Template

from wgfuse.compiler.emit.emitted import Emitted
from wgfuse.compiler.emit.wgsl import frame
from wgfuse.compiler.emit.wgsl.body import Body
from wgfuse.compiler.emit.wgsl.expressions import TYPES
from wgfuse.compiler.emit.wgsl.function import emit_function
from wgfuse.compiler.ir import nodes as ir
from wgfuse.core.errors import DeviceError
from wgfuse.core.program import FaultSite, stamp
from wgfuse.core.tuning import FLOAT64, INT64, SUBGROUPS, Tuning
from wgfuse.core.wgsl.linker import link
from wgfuse.core.wgsl.syntax import parse

WORKGROUP_SIZE = 64  # On an H200, 32 and 128 are no faster, and 256 is slower for small batches.

# The frame knows these as sites 0 and 1.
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
    team = kernel.subgroup > 1 and any(map(ir.is_shuffle, ir.walk(kernel.body)))
    team |= kernel.lanes > 1 and not kernel.workgroup
    refill = kernel.refill  # Its queue takes the word of site 1.
    sites = [CUT_SHORT, TEAM_BROKEN, ir.FORGIVEN]
    body = Body(
        kernel, sites[: 3 if kernel.workgroup else 1 + bool(team or refill)], tuning.float64
    )
    if refill:
        body.lines.append(f"    wg_unspent = {body.name(refill.fuel)};")
    bindings = [
        f"var<storage, {'read_write' if buffer.writable else 'read'}> {body.name(buffer)}: "
        f"array<{'atomic<u32>' if buffer.limbs else 'u32'}>;"
        for buffer in body.buffers
    ]
    for (_, type), view in body.views.items():
        bindings.append(f"var<storage, read> {body.name(view)}: array<{TYPES[type]}>;")
    if kernel.workgroup:
        bindings += [frame.template("workgroup_words").rstrip(), *body.workgroup_arrays()]
    function, text = body.names.fresh(kernel.name, frame.reserved_names()), "\n".join(body.lines)
    first_calls = {
        "wg_hold_constants()": tuning.nvidia and "wg_tanh(" in text,
        "wg_claim_registers()": kernel.claims_registers,
        "wg_join_team(wg_thread, wg_member, wg_members)": team,
    }
    run = "".join(f"    {call};\n" for call, needed in first_calls.items() if needed)
    run += "".join(map(frame.template, _steps(kernel)))
    counts = kernel.pauses or kernel.closes_tick
    entry = "workgroup_entry" if kernel.workgroup else "thread_entry"
    slots = f"arrayLength(&scratch) / {kernel.scratch_words}"
    count, quantum = f"{body.name(kernel.count[0])}[{kernel.count[1]}]", refill and refill.quantum
    source = Template(frame.template("kernel").replace("$entry", frame.template(entry))).substitute(
        name=kernel.name,
        function=function,
        bindings="\n".join(bindings),
        thread=body.name(kernel.thread),
        body=text,
        count=count,
        threads=f"min({count}, {slots})" if refill else f"{count} * wg_lanes",
        stamp=f"{stamp(kernel.name):#x}u",
        closes_tick=str(kernel.closes_tick).lower(),
        workgroup_size=kernel.workgroup or WORKGROUP_SIZE,
        shuffling=kernel.subgroup,
        lanes=kernel.lanes,
        start="    wg_start_count(id.x);\n" if counts else "",
        builtins=_SUBGROUP_BUILTINS if team else "",
        run=Template(run).substitute(function=function, count=count, quantum=quantum),
    )

    routines = {f"wg_{op}_f64": routine for op, routine in kernel.routines.items()}

    def routine_source(name: str) -> str | None:
        return emit_function(name, routines[name], tuning.float64) if name in routines else None

    library = frame.library_for(tuning, refills=refill is not None)
    linked = link(parse(source, kernel.name), library, routine_source)
    needs = {SUBGROUPS: team, INT64: linked.users_of("u64"), FLOAT64: linked.users_of("f64")}
    features = tuple(feature for feature, needed in needs.items() if needed)
    buffers = *body.buffers, *(buffer for buffer, _ in body.views)
    return Emitted(linked.text, buffers, tuple(body.sites.all), features)


def _steps(kernel: ir.Kernel) -> list[str]:
    """The templates with which the entry point runs the function."""
    if kernel.workgroup:
        return ["run_workgroup_slice" if kernel.pauses else "run_workgroup"]
    if kernel.pauses:
        return ["run_rows" if kernel.refill else "run_slice"]
    return ["run_whole"] + ["close_tick"] * kernel.closes_tick
