"""IR to WGSL, within WebGPU's default limits, and with no feature that the tuning lacks."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Mapping
from importlib import resources
from string import Template as Form
from typing import ClassVar

import numpy as np

from wgfuse.compiler.emit.printer import Binding, Emitted, Printer, Template, Text, infix, prefix
from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.nodes import BOOL, F32, I32, U32
from wgfuse.compiler.ir.ops import LANES
from wgfuse.core.errors import DeviceError
from wgfuse.core.program import FaultSite, stamp
from wgfuse.core.tuning import INT64, SUBGROUPS, Tuning

WORKGROUP_SIZE = 64

SCRATCH = ir.Buffer("scratch", writable=True)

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

_BUILT_IN = ["abs", "ceil", "floor", "max", "min", "sqrt", "trunc"]
_LIBRARY = [
    *("add_overflows", "sub_overflows", "mul_overflows", "below"),
    *("isnan", "isinf", "isfinite", "copysign", "rounded", "div", "div_moderate", "mod_near"),
    *("exp", "log", "log2", "log10", "pow", "tanh", "atan2", "sincos", "sincos_small"),
    *("sincos_fast", "sincos_native", "tanh_fast"),
]

_SUBGROUP_BUILTINS = (
    "\n    @builtin(subgroup_invocation_id) member: u32,\n    @builtin(subgroup_size) members: u32,"
)
_JOIN_TEAM = "    wg_join_team(wg_thread, member, members);\n"


def emit_wgsl(kernel: ir.Kernel, tuning: Tuning) -> Emitted:
    return _Wgsl(kernel).emit(tuning)


class _Call(Template):
    def __call__(self, *args: Text) -> Text:
        # Among several arguments, `a < b, c >> d` would parse as a template.
        binding = Binding.SUM if len(args) > 1 else Binding.LOOSE
        return Text(f"{self.pattern}({', '.join(arg.within(binding) for arg in args)})")


class _Wgsl(Printer):
    OPERATIONS: ClassVar[Mapping[str | tuple[str, ir.Type], Template]] = {
        **{name: _Call(name) for name in _BUILT_IN},
        **{name: _Call(f"wg_{name}") for name in _LIBRARY},
        "add": infix("+"),
        "sub": infix("-"),
        "mul": infix("*"),
        "div_fast": infix("/"),
        "neg": prefix("-"),
        "rint": _Call("round"),
        # Signed `%` is wrong on NVIDIA's Vulkan driver (wgpu 9578), so none is ever emitted.
        "floordiv": _Call("wg_floordiv"),
        "mod": _Call("wg_mod"),
        ("floordiv", F32): _Call("wg_floordiv_f32"),
        ("mod", F32): _Call("wg_mod_f32"),
        "udiv": Template("i32(u32({}) / u32({}))"),
        "umod": Template("i32(u32({}) % u32({}))"),
        ("udiv", U32): infix("/"),
        ("umod", U32): infix("%"),
        "and": infix("&"),
        "or": infix("|"),
        "xor": infix("^"),
        ("xor", BOOL): infix("!="),
        "not": prefix("~"),
        ("not", BOOL): prefix("!"),
        "shl": _Call("wg_shl"),
        "shr": _Call("wg_shr"),
        ("shl", U32): infix("<<"),
        ("shr", U32): infix(">>"),
        "lt": infix("<"),
        "le": infix("<="),
        "eq": infix("=="),
        "select": Template("select({2}, {1}, {0})"),
        "to_f32": _Call("f32"),
        "to_i32": _Call("i32"),
        "to_u32": _Call("u32"),
        "philox": Template("wg_philox(vec4u({}, {}, {}, {}), vec2({}, {}))"),
        ("rounded", I32): Template("({} ^ i32(wg_zero))", needs=(Binding.PREFIX,)),
        ("rounded", U32): Template("({} ^ wg_zero)", needs=(Binding.PREFIX,)),
        "lane": Template("{}[{}]"),
        "shuffle": Template("subgroupShuffle({1}, wg_team + u32({0}))"),
        ("shuffle", BOOL): Template("bool(subgroupShuffle(u32({1}), wg_team + u32({0})))"),
        "swap": Template("subgroupShuffleXor({1}, u32({0}))"),
        "progress": Template("i32(status.progress)"),
        ("vector", F32): _Call("vec2f"),
        ("vector", U32): _Call("vec4u"),
        "ratio": Template("({} / max({}, 1.0))", needs=(Binding.PRODUCT, Binding.SUM)),
        "place": Template("wg_place"),
        "fuel": Template("wg_fuel()"),
    }
    HALT = "status.done = 1;"

    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__(kernel)
        self._team = kernel.lanes > 1
        for site in (CUT_SHORT, TEAM_BROKEN)[: 1 + self._team]:  # The library knows their numbers.
            self.site_number(site)
        self._scratch = kernel.scratch
        if self._scratch:
            self.buffers.append(SCRATCH)
            self._names[SCRATCH] = SCRATCH.name
        self._declarations = _declaring_stores(kernel.body)

    def emit(self, tuning: Tuning) -> Emitted:
        kernel, thread = self.kernel, self.name(self.kernel.thread)
        declared = {store.memory for store in self._declarations}
        for local in self.locals:
            if local in self._scratch:
                # Rows are interleaved, so that neighbouring threads read neighbouring words.
                first = f"{self._scratch[local]} * wg_threads + {thread}"
                self.line(f"let {self.name(local)} = {first};  // In scratch, with a stride.")
            elif local.size:
                self.line(f"var {self.name(local)} = array<{local.type.value}, {local.size}>();")
            elif local not in declared:
                self.line(f"var {self.name(local)} = {self.source(ir.const(local.type, 0))};")
        self.block(kernel.body)

        bindings = [
            f"@group(0) @binding({number}) var<storage, "
            f"{'read_write' if buffer.writable else 'read'}> {self.name(buffer)}: "
            f"array<{'atomic<u32>' if buffer.limbs else 'u32'}>;"
            for number, buffer in enumerate(self.buffers, 1)
        ]
        function = self._fresh(kernel.name)
        counts = kernel.pauses or kernel.closes_tick
        run = _file("run_slice.wgsl" if kernel.pauses else "run_whole.wgsl")
        run = _JOIN_TEAM * self._team + run
        run = "    wg_claim_registers();\n" * kernel.claims_registers + run
        if tuning.nvidia and any("wg_tanh(" in line for line in self.lines):
            run = "    wg_hold_constants();\n" + run
        if kernel.closes_tick and not kernel.pauses:
            run += _file("close_tick.wgsl")
        source = Form(_file("kernel.wgsl")).substitute(
            name=kernel.name,
            function=function,
            bindings="\n".join(bindings),
            thread=thread,
            body="\n".join(self.lines),
            count=f"{self.name(kernel.count[0])}[{kernel.count[1]}]",
            stamp=f"{stamp(kernel.name):#x}u",
            closes_tick=str(kernel.closes_tick).lower(),
            workgroup_size=WORKGROUP_SIZE,
            lanes=kernel.lanes,
            start="    wg_start_count(id.x);\n" if counts else "",
            builtins=_SUBGROUP_BUILTINS if self._team else "",
            run=Form(run).substitute(function=function),
        )
        source += _file("counting.wgsl") if counts else ""
        source += _file("team.wgsl") if self._team else ""
        source += _file("pausing.wgsl") if kernel.pauses else ""
        source += _library_for(source, ("int64",) * tuning.int64 + ("nvidia",) * tuning.nvidia)
        requires = (SUBGROUPS,) * self._team + (INT64,) * (tuning.int64 and "u64" in source)
        return Emitted(source, tuple(self.buffers), tuple(self.sites), requires)

    def literal(self, constant: ir.Const) -> Text:
        value = constant.value
        if constant.type in LANES:  # Always zero.
            return Text(f"{constant.type.value}()")
        if constant.type is F32:
            # Tint rejects a constant that is infinite, or whose decimal form overflows.
            if not (value == 0 or np.finfo(np.float32).tiny <= abs(value) < 3e38):
                return Text(f"wg_float({constant.bits:#x}u)")
            source = str(value)
        elif value == ir.INT_MIN:
            source = f"i32({value})"
        else:
            source = {BOOL: str(value).lower(), I32: str(value), U32: f"{value}u"}[constant.type]
        return Text(source, Binding.PREFIX if source[0] == "-" else Binding.ATOM)

    def define(self, name: str, source: str) -> None:
        self.line(f"let {name} = {source};")

    def _place(self, memory: ir.Memory, index: ir.Operand) -> str:
        name, at = self.name(memory), self.text(index).within(Binding.SUM)
        if isinstance(memory, ir.Local) and memory.size is None:
            return name
        if isinstance(memory, ir.Local) and memory in self._scratch:
            # A thread runs on after a bad index, and must not touch another's memory.
            if not isinstance(index, ir.Const):
                at = f"wg_clamp_index({at}, {(memory.size or 1) - 1})"
            return f"scratch[{name} + {at} * wg_threads]"
        return f"{name}[{at}]"

    def _in_words(self, memory: ir.Memory) -> bool:
        return isinstance(memory, ir.Buffer) or memory in self._scratch

    def load(self, load: ir.Load) -> Text:
        place, type = self._place(load.memory, load.index), load.result.type
        if not self._in_words(load.memory) or type is U32:
            return Text(place)
        return Text(f"bitcast<f32>({place})" if type is F32 else f"{type.value}({place})")

    def store(self, store: ir.Store) -> None:
        value, source = store.value, self.source(store.value)
        if isinstance(store.memory, ir.Buffer) and store.memory.limbs:
            operands = map(self.text, ir.operands(store))
            self.line(f"{_Call('wg_tally')(*operands).source};")
            return
        if self._in_words(store.memory) and value.type is not U32:
            if isinstance(value, ir.Const):
                source = f"{value.bits:#x}u"
            else:
                source = f"bitcast<u32>({source})" if value.type is F32 else f"u32({source})"
        if self._team and isinstance(store.memory, ir.Buffer):
            source = f"wg_agreed({source})"
        keyword = "var " if store in self._declarations else ""
        self.line(f"{keyword}{self._place(store.memory, store.index)} = {source};")

    def check(self, check: ir.Check) -> None:
        site, failed = check.site, self.text(check.failed).within(Binding.SUM)
        where = f", line {site.location.line}" if site.location else ""
        number = self.site_number(site)
        self.line(
            f"wg_check({failed}, {number});  // {ascii(site.exception.__name__)[1:-1]}{where}"
        )

    def branch(self, test: Text, then: list[ir.Statement], otherwise: list[ir.Statement]) -> None:
        self.line(f"if {test.source} {{")
        self.nested(then)
        if otherwise:
            self.line("} else {")
            self.nested(otherwise)
        self.line("}")

    def loop(self, loop: ir.For | ir.Loop) -> None:
        if isinstance(loop, ir.For):
            index, count = self.name(loop.index), self.source(loop.count)
            self.line(
                f"for (var {index} = {self.source(loop.start)}; {index} < {count}; {index}++) {{"
            )
            self.nested(loop.body)
        else:
            self.line("loop {")  # WGSL rejects a loop that has no way out.
            self.nested(loop.body, "if wg_fault >= 0 { break; }")
        self.line("}")

    def leave(self) -> None:
        self.line("break;")

    def pause(self, pause: ir.Pause) -> None:
        self.line(f"wg_pause({pause.place}, {self.source(pause.share)});")
        self.line("return;")


def _declaring_stores(body: list[ir.Statement]) -> set[ir.Store]:
    """The stores that can declare their variable: it is used only in the rest of their block."""

    def accesses(block: list[ir.Statement]) -> list[ir.Load | ir.Store]:
        return [s for s in ir.walk(block) if isinstance(s, ir.Load | ir.Store)]

    total = Counter(access.memory for access in accesses(body))
    first = {access.memory: access for access in reversed(accesses(body))}
    found = set()
    for block in [body, *(inner for s in ir.walk(body) for inner in ir.blocks(s))]:
        here = Counter(access.memory for access in accesses(block))
        for store in block:
            if isinstance(store, ir.Store) and first[memory := store.memory] is store:
                variable = isinstance(memory, ir.Local) and memory.size is None
                if variable and here[memory] == total[memory]:
                    found.add(store)
    return found


@functools.cache
def _file(name: str) -> str:
    return (resources.files(__package__) / "wgsl_library" / name).read_text(encoding="utf-8")


@functools.cache
def _functions(extras: tuple[str, ...]) -> dict[str, str]:
    """Each function of the library, with the lines above it. A later one replaces an earlier."""
    names = ["integers", "floats", "elementary", "fast_math", "random", "tally", *extras]
    text = "".join(_file(f"{name}.wgsl") for name in names)
    pattern = re.compile(r"^(?:(?://|var<).*\n)*fn (wg_\w+)\(.*\n(?:(?!\}).*\n)*\}\n", re.MULTILINE)
    return {match[1]: match[0] for match in pattern.finditer(text)}


def _library_for(source: str, extras: tuple[str, ...]) -> str:
    """The functions that `source` calls, and those that they call."""
    needed: set[str] = set()
    functions, pending = _functions(extras), [source]
    while pending:
        for name in set(re.findall(r"\b(wg_\w+)\(", pending.pop())) - needed:
            needed.add(name)
            pending.append(functions.get(name, ""))
    return "".join(f"\n{text}" for name, text in functions.items() if name in needed)
