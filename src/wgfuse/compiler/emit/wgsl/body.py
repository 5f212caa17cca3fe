"""The statements of the function that each thread runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from wgfuse.compiler.emit.emitted import Sites, buffers_of, locals_of
from wgfuse.compiler.emit.wgsl.expressions import (
    OPERATIONS,
    TYPES,
    Precedence,
    Text,
    WgslCall,
    literal,
    template_for,
)
from wgfuse.compiler.emit.wgsl.inlining import inlined_values
from wgfuse.compiler.emit.wgsl.naming import Names
from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.nodes import F32, U32
from wgfuse.compiler.ir.ops import LANES
from wgfuse.core.program import VECTOR_WORDS, FaultSite

SCRATCH = ir.Buffer("scratch", writable=True)


class Body:
    def __init__(self, kernel: ir.Kernel, first_sites: Sequence[FaultSite], float64: bool) -> None:
        locals = locals_of(kernel)
        self.buffers = buffers_of(kernel) + [SCRATCH] * bool(kernel.scratch or kernel.row_scratch)
        # Each buffer that is also read as vectors, with their type.
        loads = (it for it in ir.walk(kernel.body) if isinstance(it, ir.Load))
        self.views = {
            (it.memory, it.result.type): ir.Buffer(f"{it.memory.name}_{it.result.type.value}")
            for it in loads
            if isinstance(it.memory, ir.Buffer) and it.result.type in LANES
        }
        self.sites = Sites(first_sites)
        self.lines: list[str] = []
        self.names = Names([SCRATCH.name])
        self._float64 = float64
        self._kernel = kernel
        self._scratch = kernel.scratch
        self._depth = 1
        self._names: dict[object, str] = {SCRATCH: SCRATCH.name}
        self._inlined = inlined_values(kernel)
        self._texts: dict[ir.Value, Text] = {}
        self._declarations = _declaring_stores(kernel.body)
        memories: list[ir.Memory] = [*self.buffers, *self.views.values(), *kernel.shared, *locals]
        for memory in memories:  # Variables get first pick of the names.
            self.name(memory)
        thread = self.name(kernel.thread)
        declared = {store.memory for store in self._declarations}
        for array, start in kernel.row_scratch.items():
            row = f"{thread} / {kernel.lanes} * {kernel.row_scratch_words}"
            first = f"{kernel.scratch_words} * wg_threads + {row} + {start}"
            self._line(f"let {self.name(array)} = {first};  // In scratch, for the whole team.")
        for local in locals:
            if local in self._scratch:
                # Rows are interleaved, so that neighbouring threads read neighbouring words.
                slot = "wg_slot" if kernel.refill else thread
                first = f"{self._scratch[local]} * wg_threads + {slot}"
                self._line(f"let {self.name(local)} = {first};  // In scratch, with a stride.")
            elif local.size:
                self._line(f"var {self.name(local)} = array<{TYPES[local.type]}, {local.size}>();")
            elif local not in declared:
                self._line(f"var {self.name(local)} = {self._source(ir.Const(local.type, 0))};")
        self._block(kernel.body)

    def workgroup_arrays(self) -> list[str]:
        """Their declarations, which go outside the function, after any other of a workgroup's.

        NVIDIA's driver packs them from the last to the first, and moves several words at once only
        if they are aligned. So those that fill whole vectors come last.
        """
        arrays = (array for array in self._kernel.shared if array.in_workgroup)
        return [
            f"var<workgroup> {self.name(array)}: array<{_element(array)}, {array.size}>;"
            for array in sorted(arrays, key=lambda array: array.words % VECTOR_WORDS == 0)
        ]

    def name(self, thing: ir.Value | ir.Memory) -> str:
        if thing not in self._names:
            hint = thing.name or getattr(thing, "hint", "")
            if isinstance(thing, ir.Shared):  # The library's functions must not see it.
                hint = f"shared_{hint}".rstrip("_")
            self._names[thing] = self.names.fresh(hint)
        return self._names[thing]

    def _text(self, operand: ir.Operand) -> Text:
        if isinstance(operand, ir.Const):
            return literal(operand, self._float64)
        return self._texts.get(operand) or Text(self.name(operand))

    def _source(self, operand: ir.Operand) -> str:
        return self._text(operand).source

    def _line(self, text: str) -> None:
        self.lines.append("    " * self._depth + text)

    def _nested(self, block: list[ir.Statement], first: str = "") -> None:
        self._depth += 1
        if first:
            self._line(first)
        self._block(block)
        self._depth -= 1

    def _block(self, block: list[ir.Statement]) -> None:
        for statement in block:
            match statement:
                case ir.Let(result, "uniform", (value,)):
                    call = "wg_all" if value.type is ir.BOOL else "wg_least"
                    self._line(f"let {self.name(result)} = {call}({self._source(value)});")
                case ir.Let(result, _, args):
                    template = template_for(statement, self._float64)
                    self._value(result, template(*map(self._text, args)))
                case ir.Load():
                    self._value(statement.result, self._load(statement))
                case ir.Store(ir.DONE):
                    self._line("status.done = 1;")
                case ir.Store():
                    self._store(statement)
                case ir.Check():
                    self._check(statement)
                case ir.If(condition, [], otherwise):
                    self._branch(OPERATIONS["not", ir.BOOL](self._text(condition)), otherwise, [])
                case ir.If(condition, then, otherwise):
                    self._branch(self._text(condition), then, otherwise)
                case ir.For() | ir.Loop():
                    self._loop(statement)
                case ir.Break():
                    self._line("break;")
                case ir.Pause(share, place, waits):
                    self._line(
                        f"wg_{'wait' if waits else 'pause'}({place}, {self._source(share)});"
                    )
                    self._line("return;")
                case ir.Barrier(memories):
                    for far in sorted({self._kernel.in_words(memory) for memory in memories}):
                        self._line("storageBarrier();" if far else "workgroupBarrier();")
                case ir.Tick():
                    self._line("wg_tick();")
                case _:
                    raise AssertionError(f"{statement} should have been lowered")
            if _breaks([statement]):  # Browsers warn of what cannot be reached.
                return

    def _value(self, value: ir.Value, text: Text) -> None:
        if value in self._inlined:
            self._texts[value] = text
        else:
            self._line(f"let {self.name(value)} = {text.source};")

    def _place(self, access: ir.Access) -> str:
        """A thread runs on after a bad index, and must then harm no other's memory."""
        memory, at = access.memory, self._text(access.index)
        name, in_words = self.name(memory), self._kernel.in_words(memory)
        if isinstance(memory, ir.Buffer):
            return f"{name}[{at.source}]"
        if memory.size is None:
            return name
        harmless = access.in_range or (in_words and isinstance(access, ir.Load))
        if not harmless and not isinstance(access.index, ir.Const):
            last = max(memory.words if in_words else memory.size, 1) - 1
            at = Text(f"wg_clamp_index({at.source}, {last})")
        if memory in self._scratch:
            return f"scratch[{name} + {at.within(Precedence.PRODUCT)} * wg_threads]"
        if in_words:
            return f"scratch[{name} + {at.within(Precedence.SUM)}]"
        return f"{name}[{at.source}]"

    def _in_words(self, memory: ir.Memory) -> bool:
        shared_flags = isinstance(memory, ir.Shared) and memory.type is ir.BOOL
        return shared_flags or self._kernel.in_words(memory)

    def _load(self, load: ir.Load) -> Text:
        place, type = self._place(load), load.result.type
        if isinstance(load.memory, ir.Buffer) and type in LANES:
            return Text(f"{self.name(self.views[load.memory, type])}[{self._source(load.index)}]")
        if isinstance(load.memory, ir.Shared) and load.memory.atomic:
            return Text(f"atomicLoad(&{place})")
        if not self._in_words(load.memory) or type is U32:
            return Text(place)
        return Text(f"bitcast<f32>({place})" if type is F32 else f"{type.value}({place})")

    def _store(self, store: ir.Store) -> None:
        value, source = store.value, self._source(store.value)
        if isinstance(store.memory, ir.Buffer) and store.memory.limbs:
            operands = map(self._text, ir.operands(store))
            self._line(f"{WgslCall('wg_tally')(*operands).source};")
            return
        if isinstance(store.memory, ir.Shared) and store.memory.atomic:
            self._line(f"atomicAdd(&{self._place(store)}, {source});")
            return
        if self._in_words(store.memory) and value.type is not U32:
            if isinstance(value, ir.Const):
                source = f"{value.bits:#x}u"
            else:
                source = f"bitcast<u32>({source})" if value.type is F32 else f"u32({source})"
        repeated = self._kernel.lanes > 1 and not self._kernel.workgroup
        if repeated and isinstance(store.memory, ir.Buffer):
            source = f"wg_agreed({source})"
        keyword = "var " if store in self._declarations else ""
        self._line(f"{keyword}{self._place(store)} = {source};")

    def _check(self, check: ir.Check) -> None:
        site, failed = check.site, self._text(check.failed).within(Precedence.SUM)
        where = f", line {site.location.line}" if site.location else ""
        number = str(self.sites.number(*check.sites))
        if check.others:
            number += f" + {self._text(check.which).within(Precedence.PRODUCT)}"
            where += " or a later one"
        self._line(
            f"wg_check({failed}, {number});  // {ascii(site.exception.__name__)[1:-1]}{where}"
        )

    def _branch(self, test: Text, then: list[ir.Statement], otherwise: list[ir.Statement]) -> None:
        self._line(f"if {test.source} {{")
        self._nested(then)
        if otherwise:
            self._line("} else {")
            self._nested(otherwise)
        self._line("}")

    def _loop(self, loop: ir.For | ir.Loop) -> None:
        """Each has an exit above its first load.

        Otherwise lavapipe and SwiftShader lose what a thread has loaded in it and uses after it,
        if the thread's neighbours make more passes.
        """
        if isinstance(loop, ir.For):
            index, count = self.name(loop.index), self._source(loop.count)
            self._line(
                f"for (var {index} = {self._source(loop.start)}; {index} < {count}; {index}++) {{"
            )
            self._nested(loop.body)
        else:
            self._line("loop {")  # WGSL rejects a loop that has no way out.
            together = self._kernel.workgroup and ir.is_collective(loop)
            self._nested(loop.body, "" if together else "if wg_fault >= 0 { break; }")
        self._line("}")


def _element(array: ir.Shared) -> str:
    """NVIDIA's driver gets a workgroup's array of booleans wrong."""
    type = TYPES[U32 if array.type is ir.BOOL else array.type]
    return f"atomic<{type}>" if array.atomic else type


def _breaks(block: list[ir.Statement]) -> bool:
    return any(
        isinstance(each, ir.Break)
        or (isinstance(each, ir.If) and all(map(_breaks, ir.blocks(each))))
        for each in block
    )


def _declaring_stores(body: list[ir.Statement]) -> set[ir.Store]:
    """The stores that can declare their variable: it is used only in the rest of their block."""
    total = Counter(access.memory for access in ir.accesses(body))
    first = {access.memory: access for access in reversed(ir.accesses(body))}
    found = set()
    for block in ir.all_blocks(body):
        here = Counter(access.memory for access in ir.accesses(block))
        for store in block:
            if isinstance(store, ir.Store) and first[memory := store.memory] is store:
                variable = isinstance(memory, ir.Local) and memory.size is None
                if variable and here[memory] == total[memory]:
                    found.add(store)
    return found
