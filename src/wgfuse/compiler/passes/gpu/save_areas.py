"""Where a kernel's state waits during a pause."""

from __future__ import annotations

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.nodes import I32, ZERO, Local, Operand, Value, i32
from wgfuse.compiler.ir.ops import LANES, append, combined, load

Code = list[ir.Statement]


class SaveArea:
    """A thread's words of scratch in which its state waits. Each thing has a place of its own."""

    def __init__(self) -> None:
        self.memory = Local(ir.U32, 0, "saved")
        self._offsets: dict[Value | Local, int] = {}

    def _offset(self, thing: Value | Local) -> int:
        """Counted in numbers of its type."""
        if thing not in self._offsets:
            type, count = LANES.get(thing.type, (thing.type, getattr(thing, "size", None) or 1))
            self._offsets[thing] = offset = -(-self.memory.words // type.words)
            self.memory.size = (offset + count) * type.words
        return self._offsets[thing]

    def put(self, out: Code, thing: Value | Local, value: Operand) -> None:
        lanes = range(LANES[thing.type][1] if thing.type in LANES else 0)
        words = [append(out, "lane", value, i32(lane)) for lane in lanes] or [value]
        for at, word in enumerate(words, self._offset(thing)):
            out.append(ir.Store(self.memory, i32(at), word))

    def get(self, out: Code, thing: Value | Local) -> Operand:
        type, count = LANES.get(thing.type, (thing.type, 1))
        words = [load(out, self.memory, i32(self._offset(thing) + i), type) for i in range(count)]
        return append(out, "vector", *words) if count > 1 else words[0]

    def save(self, out: Code, thing: Value | Local) -> None:
        if isinstance(thing, Local) and thing.size:
            index, body, at = self._each_element(out, thing)
            body.append(ir.Store(self.memory, at, load(body, thing, index)))
        else:
            self.put(out, thing, thing if isinstance(thing, Value) else load(out, thing))

    def restore(self, out: Code, local: Local) -> None:
        if local.size:
            index, body, at = self._each_element(out, local)
            body.append(ir.Store(local, index, load(body, self.memory, at, local.type)))
        else:
            out.append(ir.Store(local, ZERO, self.get(out, local)))

    def _each_element(self, out: Code, array: Local) -> tuple[Value, Code, Operand]:
        loop = ir.For(Value(I32, hint="i"), i32(array.size or 0), [])
        out.append(loop)
        return (
            loop.index,
            loop.body,
            append(loop.body, "add", loop.index, i32(self._offset(array))),
        )


class WorkgroupBackup:
    """Copies in scratch of the arrays that a team has in its workgroup's memory."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self._kernel = kernel
        groups = kernel.lanes // max(kernel.workgroup, 1)
        near = (array for array in kernel.shared if array.in_workgroup and array.lasting)
        self._copies = {it: ir.Shared(it.type, it.size * groups, it.name) for it in near}
        self._saves, self._unsaved = False, [0]  # The places that it does not save at.
        # Several workgroups keep nothing there for longer than one run of a nest.
        statements = list(ir.walk(kernel.body)) if self._copies else []
        uses: dict[ir.Memory, list[int]] = {array: [] for array in self._copies}
        for at, each in enumerate(statements):
            if isinstance(each, ir.Access) and each.memory in uses:
                uses[each.memory].append(at)
        self._midway = {each for at in uses.values() for each in statements[at[0] : at[-1]]}

    def save(self, out: Code, place: int, barrier: ir.Barrier | None) -> None:
        """At a pause, which may be for a barrier across workgroups."""
        if barrier and barrier not in self._midway:
            self._unsaved.append(place)
        elif self._copies:
            self._saves = True
            out.append(ir.Barrier(tuple(self._copies)))
            for array in self._copies:
                self._copy(out, array, back=False)

    def restore(self, out: Code, place: Local) -> None:
        """At the start, but only once `save` has seen every pause."""
        if self._saves:
            tests = (append(out, "eq", load(out, place), i32(each)) for each in self._unsaved)
            unsaved = combined(out, "or", tests)
            out.append(branch := ir.If(append(out, "not", unsaved), []))
            for array in self._copies:
                self._copy(branch.then, array, back=True)
            out.append(ir.Barrier(tuple(self._copies)))

    def _copy(self, out: Code, array: ir.Shared, back: bool) -> None:
        kernel, copy, size = self._kernel, self._copies[array], i32(self._kernel.workgroup)
        out.append(loop := ir.For(Value(I32, hint="turn"), i32(-(-array.size // size.value)), []))
        body, lane = loop.body, append(loop.body, "and", kernel.thread, i32(kernel.lanes - 1))
        index = append(body, "mul", loop.index, size)
        index = append(body, "add", index, append(body, "umod", lane, size))
        start = append(body, "mul", append(body, "udiv", lane, size), i32(array.size))
        body.append(branch := ir.If(append(body, "lt", index, i32(array.size)), []))
        code, place = branch.then, append(branch.then, "add", start, index)
        if back:
            ir.assign(code, array, index, load(code, copy, place))
        else:
            code.append(ir.Store(copy, place, load(code, array, index)))
