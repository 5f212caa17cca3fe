"""The statements of one function, for a single thread or for the lanes of a vector.

The lanes run either the rows of a kernel that has a width, or the passes of a loop that has one.
Where they take different paths, both are run, under a mask.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from wgfuse.compiler.emit.emitted import Sites
from wgfuse.compiler.emit.llvm.code import UNLIKELY, LlvmFunction, Register, StackVariable, select
from wgfuse.compiler.emit.llvm.exponentials import IN_VECTORS
from wgfuse.compiler.emit.llvm.memory import LaneIndex, LlvmMemory, kind_of
from wgfuse.compiler.emit.llvm.operations import OPERATIONS, Held, convert
from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.varying import Varying, private_locals
from wgfuse.core.errors import DeviceError, OutOfBits
from wgfuse.core.program import FaultSite
from wgfuse.core.status import Note, StatusHeader

NO_MEMORY = FaultSite(DeviceError, "There is no room in memory for this function's arrays")

# A loop of up to so many statements is written twice, so that only its last vector needs a mask.
MAX_PEELED = 80


@dataclass
class Module:
    """What the functions of one kernel have in common."""

    buffers: list[ir.Buffer]
    sites: Sites = field(default_factory=Sites)
    declarations: dict[str, str] = field(default_factory=dict)
    functions: list[str] = field(default_factory=list)

    def leave_loop_alone(self) -> str:
        """A note for the jump that closes a loop. Unrolled vectors only take longer to compile."""
        name = f"!{len(self.declarations)}"
        self.declarations[name] = f'{name} = distinct !{{{name}, !{{!"llvm.loop.unroll.disable"}}}}'
        return f", !llvm.loop {name}"


@dataclass
class _Faults:
    """A pass that faults ends those above it, but those below go on, as they might fault later."""

    alive: StackVariable
    site: StackVariable  # That of the lowest pass to fault so far, or -1.
    deferred: Collection[ir.Check]


class FunctionEmitter(ABC):
    def __init__(
        self, module: Module, body: list[ir.Statement], width: int, varying: Varying
    ) -> None:
        self._module = module
        self._code = code = LlvmFunction(width, module.declarations)
        self._varying = varying
        widths = dict.fromkeys(varying.things, width)
        self._vector_loops: dict[ir.For, Varying] = {}
        for loop in ir.walk(body):
            if isinstance(loop, ir.For) and loop.width > 1:
                own = private_locals(loop)
                found = self._vector_loops[loop] = Varying.of_passes(loop, own)
                widths |= {
                    local: loop.width for local in own if local.size and local in found.things
                }
        self._memory = LlvmMemory(code, module.buffers, widths)
        self._values: dict[ir.Operand, Held] = {}
        self._firsts: dict[ir.Operand, Register] = {}  # The first lane's part of an index.
        self._mask = StackVariable(code.constant("i1", True).widened(width > 1))
        self._apart = False  # Whether some lanes may be on another path here, and will come back.
        self._short = False  # Whether some may have no pass to make.
        self._rejoin = ""  # Where to go when no lane is left on this path.
        self._faults: _Faults | None = None

    @abstractmethod
    def _raise(self, failed: Register, site: Register) -> None:
        """Leaves with a fault, which some lane has."""

    @abstractmethod
    def _called(self) -> Register:
        """Whether a `Pause` is due."""

    @abstractmethod
    def _answer(self, share: Register) -> None:
        """Makes a `Pause`."""

    def _fork(self, loop: ir.For) -> None:
        raise AssertionError("A part of a loop cannot fork again.")

    def _call(self) -> Register:
        return self._code.watch(self._code.address(self._memory.note, "i32", Note.CALL))

    def _report(self, rows_ended: Register, share: Register) -> None:
        for word, number in (Note.THREADS, rows_ended), (Note.SHARE, share):
            self._code.store(self._code.address(self._memory.note, "i32", word), number)

    def _check_heap(self, heap: Register | None) -> None:
        if heap:
            failed = self._code.assign(f"icmp eq {heap}, null", "i1")
            self._fault(failed, self._code.integer(self._module.sites.number(NO_MEMORY)))

    def _held(self, operand: ir.Operand) -> Held:
        if isinstance(operand, ir.Value):
            return self._values[operand]
        constant = self._code.constant(kind_of(operand.type), operand.value)
        return replace(constant, signed=operand.type.signed)

    def _get(self, operand: ir.Operand) -> Register:
        held = self._held(operand)
        assert isinstance(held, Register)
        return held

    def _present(self) -> Register | None:
        return self._mask.get() if self._apart or self._short else None

    def _block(self, block: list[ir.Statement]) -> None:
        code, memory = self._code, self._memory
        for statement in block:
            match statement:
                case ir.Let(result):
                    self._values[result] = self._compute(statement)
                case ir.Load(result, ir.Local(size=None) as variable):
                    self._values[result] = memory.get(variable)
                case ir.Load(result, source):
                    at = self._index(statement)
                    self._values[result] = memory.load(source, at, result.type, self._present())
                case ir.Store(ir.DONE):
                    done = code.address(memory.status, "i32", StatusHeader.DONE)
                    code.store(done, code.integer(1))
                case ir.Store(ir.Local(size=None) as variable, _, value):
                    memory.set(
                        variable, self._held(value), self._present() if self._apart else None
                    )
                case ir.Store(target, _, value):
                    memory.store(target, self._index(statement), self._get(value), self._present())
                case ir.Check():
                    self._check(statement)
                case ir.If(condition) if condition in self._varying.things:
                    self._both_sides(statement)
                case ir.If():
                    self._one_side(statement)
                case ir.For(forks=True):
                    self._fork(statement)
                case ir.For() if statement.width > 1:
                    self._vector_loop(statement)
                case ir.For() | ir.Loop():
                    self._loop(statement)
                case ir.Break():
                    self._mask.set(code.constant("i1", False))
                    code.jump(self._rejoin)
                case ir.Pause(share):
                    self._answer(self._get(share).lane(0))
                case _:
                    raise AssertionError(f"{statement} should have been lowered")

    def _compute(self, let: ir.Let) -> Held:
        code, type = self._code, let.result.type
        match let.op, let.args:
            case "lane", (vector, ir.Const() as lane):
                parts = self._held(vector)
                assert isinstance(parts, tuple)
                return parts[lane.bits]
            case "progress", _:
                at = code.address(self._memory.status, "i32", StatusHeader.PROGRESS)
                return replace(code.load(at, "i32"), signed=True)
            case "called", _:
                return self._called()
        stride = self._varying.strides.get(let.result)
        if let.result in self._varying.lane_numbers:
            self._firsts[let.result] = code.integer(0)
        elif stride and stride.certain:
            self._firsts[let.result] = _apply(let, [self._first(arg) for arg in let.args])
        result: Held = _apply(let, list(map(self._get, let.args)))
        wide = let.result in self._varying.things
        if isinstance(result, tuple):
            return tuple(part.widened(wide) for part in result)
        return replace(result, signed=type.signed)

    def _first(self, operand: ir.Operand) -> Register:
        return self._firsts.get(operand) or self._get(operand).lane(0)

    def _index(self, access: ir.Access) -> LaneIndex:
        value = self._get(access.index)
        if isinstance(access, ir.Load) and access.guarded:
            return LaneIndex(self._memory.within(access.memory, value, access.result.type))
        if not (stride := self._varying.run_of(access)):
            return LaneIndex(value)
        numbers_lanes = access.index in self._varying.lane_numbers
        return LaneIndex(value, stride, self._first(access.index), numbers_lanes)

    def _check(self, check: ir.Check) -> None:
        code, failed, faults = self._code, self._get(check.failed), self._faults
        site = code.integer(self._module.sites.number(*check.sites))
        site = site + self._get(check.which) if check.others else site
        failed = failed & mask if (mask := self._present()) else failed
        if not (faults and check in faults.deferred):
            self._fault(failed, site)
            return
        fine = code.label()
        code.jump(fine, ~code.any(failed))
        lowest = select(failed, code.lane_numbers(), code.width).reduced("smin")
        faults.site.set(site.lane(lowest))
        faults.alive.set(code.lane_numbers() < lowest)
        self._resume(self._mask.get())
        code.begin(fine)

    def _fault(self, failed: Register, site: Register) -> None:
        code, fine, faulty = self._code, self._code.label(), self._code.label()
        code.jump(faulty, code.any(failed), UNLIKELY)
        code.jump(fine)
        code.begin(faulty)
        self._raise(failed, site.lane(0))
        code.begin(fine)

    def _resume(self, lanes: Register, some_left: bool = False) -> None:
        """Goes on with those that have not faulted. `some_left`: by a `Break`, so none may be."""
        lanes = lanes & self._faults.alive.get() if self._faults else lanes
        self._mask.set(lanes)
        if some_left or self._faults:
            self._code.jump(self._rejoin, ~self._code.any(lanes))

    def _one_side(self, branch: ir.If) -> None:
        code, otherwise, end = self._code, self._code.label(), self._code.label()
        code.jump(otherwise, ~self._get(branch.condition))
        self._block(branch.then)
        code.jump(end)
        code.begin(otherwise)
        self._block(branch.otherwise)
        code.begin(end)

    def _both_sides(self, branch: ir.If) -> None:
        code, before, condition = self._code, self._mask.get(), self._get(branch.condition)
        outer, through = (self._apart, self._rejoin), code.constant("i1", False)
        for taken, side in (condition, branch.then), (~condition, branch.otherwise):
            self._apart, self._rejoin = True, code.label()
            self._resume(before & taken, some_left=True)
            self._block(side)
            code.begin(self._rejoin)
            through |= self._mask.get()
        self._apart, self._rejoin = outer
        self._resume(through if ir.breaks([branch]) else before, ir.breaks([branch]))

    def _loop(self, loop: ir.For | ir.Loop) -> None:
        code, top, end = self._code, self._code.label(), self._code.label()
        before, outer = self._mask.get(), (self._apart, self._rejoin)
        self._apart, self._rejoin = self._apart or loop in self._varying.things, end
        counter = StackVariable(self._get(loop.start)) if isinstance(loop, ir.For) else None
        code.begin(top)
        if isinstance(loop, ir.For) and counter:
            self._values[loop.index] = index = counter.get()
            going = index < self._get(loop.count)
            if going.wide:
                self._mask.set(going := going & self._mask.get())
            code.jump(end, ~code.any(going))
            counter.set(index + 1)
        self._block(loop.body)
        code.jump(top)
        code.begin(end)
        self._apart, self._rejoin = outer
        self._resume(before)

    def _vector_loop(self, loop: ir.For) -> None:
        code, varying = self._code, self._vector_loops[loop]
        outer = self._varying, self._mask, self._rejoin
        self._varying, code.width = varying, loop.width
        count, counter = self._get(loop.count), StackVariable(self._get(loop.start))
        everyone = code.constant("i1", True).widened()
        self._mask, deferred = StackVariable(everyone), _deferred_checks(loop)
        if deferred:
            self._faults = _Faults(
                StackVariable(everyone), StackVariable(code.integer(-1)), deferred
            )
        even = isinstance(loop.count, ir.Const) and not loop.count.value % loop.width
        peeled = not deferred and sum(1 for _ in ir.walk(loop.body)) <= MAX_PEELED
        variables = [x for x in locals_in(loop.body) if x.size is None and x in varying.things]
        with self._memory.in_lanes(variables):
            if even or peeled:
                self._vectors(loop, counter, count & -loop.width, ragged=False, repeats=True)
            if not even:
                self._vectors(loop, counter, count, ragged=True, repeats=not peeled)
        self._varying, self._mask, self._rejoin = outer
        self._short, self._faults, code.width = False, None, 1

    def _vectors(
        self, loop: ir.For, counter: StackVariable, count: Register, ragged: bool, repeats: bool
    ) -> None:
        """Makes the passes up to `count`. If `ragged`, they may not fill the last vector."""
        code, top, end, faults = self._code, self._code.label(), self._code.label(), self._faults
        self._short, self._rejoin = ragged or faults is not None, code.label()
        code.begin(top)
        self._firsts[loop.index] = first = counter.get()
        code.jump(end, count <= first)
        self._values[loop.index] = first + code.lane_numbers()
        left = count - first
        self._mask.set(code.lane_numbers() < left if ragged else code.constant("i1", True))
        self._block(loop.body)
        code.begin(self._rejoin)
        if faults:
            self._fault(faults.site.get() > -1, faults.site.get())
        if ragged:
            code.jump(end, left <= loop.width if repeats else None)
        counter.set(first + loop.width)
        once = loop.count == ir.i32(loop.width)
        code.jump(end if once else top, note="" if once else self._module.leave_loop_alone())
        code.begin(end)


def _apply(let: ir.Let, args: list[Register]) -> Register:
    if let.op.startswith("to_"):
        return convert(args[0], kind_of(let.result.type), let.result.type.signed)
    if let.op in IN_VECTORS and let.result.type is ir.F32 and any(arg.wide for arg in args):
        return IN_VECTORS[let.op](*args)
    result: Register = OPERATIONS[let.op](*args)
    return result


def locals_in(block: list[ir.Statement]) -> list[ir.Local]:
    memories = dict.fromkeys(each.memory for each in ir.accesses(block))
    return [each for each in memories if isinstance(each, ir.Local)]


def _deferred_checks(loop: ir.For) -> set[ir.Check]:
    """Those after which a lower pass may still fault elsewhere.

    An integer that outgrows 32 bits has the whole call made again, so that can be told at once.
    """
    checks = [each for each in ir.walk(loop.body) if isinstance(each, ir.Check)]
    if len({site for check in checks for site in check.sites}) < 2:
        return set()
    return {check for check in checks if check.site.exception is not OutOfBits}
