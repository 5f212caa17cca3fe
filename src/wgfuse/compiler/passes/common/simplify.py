"""One forward walk that rewrites a kernel with all it can know at each point.

It folds constants, shares repeated work, forwards stores to loads, and drops the branches and
checks that intervals decide. It also writes out the loops that it is told to, because an
unrolled body should be simplified as it is copied.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Collection, Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir import ops
from wgfuse.compiler.ir.bounds import hull
from wgfuse.compiler.ir.nodes import FALSE, TRUE, Const, Operand, Statement, Value
from wgfuse.compiler.passes.analysis import ranges
from wgfuse.compiler.passes.analysis.ranges import FULL, Interval
from wgfuse.compiler.passes.common import algebra, narrowing
from wgfuse.core.errors import UnequalLengths

MAX_SPECULATED = 4
MAX_GUESSES = 12  # Each is a walk, and rules out the locals one step further from a long number.
_CHEAP = {"add", "sub", "mul", "neg", "abs", "min", "max", "and", "or", "not", "lt", "le", "eq"}
_CHEAP |= {"select", "to_f32", "to_f64", "to_i64"}


def simplify(kernel: ir.Kernel, unroll: Collection[ir.For] = (), twice: bool = True) -> ir.Kernel:
    first = _Simplifier(kernel, unroll, {})
    kernel = first.run()
    # The first walk has seen all that is stored in each local, which bounds what a load gives.
    return _Simplifier(kernel, (), first.stored).run() if twice else kernel


def shorten_locals(kernel: ir.Kernel) -> ir.Kernel | None:
    """The kernel with 32 bits for each 64-bit local that needs no more. None if there is none.

    It supposes that all of them fit, and gives up those that would then be given a longer number.
    Once none would, all that are left do fit, by induction.
    """
    short = {x for x in ir.written(kernel.body) if isinstance(x, ir.Local) and x.type is ir.I64}
    for _ in range(MAX_GUESSES):
        if not short:
            break
        trial = _Simplifier(kernel, (), {}, short)
        shorter = trial.run()
        fitting = {local for local in short if narrowing.is_short(trial.stored.get(local, (0, 0)))}
        if fitting == short:
            return shorter
        short = fitting
    return None


class _Facts:
    """A dict that can forget what was learned since a mark."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Any] = {}
        self._undo: list[tuple[Hashable, Any]] = []
        self.get = self._known.get

    def __setitem__(self, key: Hashable, value: object) -> None:
        self._undo.append((key, self._known.get(key)))
        self._known[key] = value

    def mark(self) -> int:
        return len(self._undo)

    def rewind(self, mark: int) -> None:
        self._known.update(reversed(self._undo[mark:]))
        del self._undo[mark:]


class _Simplifier:
    def __init__(
        self,
        kernel: ir.Kernel,
        unroll: Collection[ir.For],
        bounds: Mapping[ir.Memory, Interval],
        short: Collection[ir.Local] = (),
    ) -> None:
        self.stored: dict[ir.Memory, Interval] = {}
        self._kernel = kernel
        self._unroll = unroll
        self._bounds = bounds
        # The 64-bit locals to hold in 32 bits, each with the local that takes its place.
        self._short: dict[ir.Memory, ir.Local] = {
            local: dataclasses.replace(local, type=ir.I32) for local in short
        }
        self._out: list[Statement] = []
        self._intervals = _Facts()
        self._equals = _Facts()
        self._contents = _Facts()  # Of memory.
        # The operations that are visible here, the oldest first, each with its result.
        self._results: dict[tuple[str, tuple[Operand, ...]], Operand] = {}
        self._new: dict[Value, Operand] = {kernel.thread: kernel.thread}
        self._definitions: dict[Operand, tuple[str, tuple[Operand, ...]]] = {}
        self._exits = {s.label for s in ir.walk(kernel.body) if isinstance(s, ir.Exit)}
        self._labels: dict[ir.Label, ir.Label] = {}
        self._versions = itertools.count()

    def run(self) -> ir.Kernel:
        self._intervals[self._kernel.thread] = (0, ir.INT_MAX - 1)
        self._statements(self._kernel.body)
        return dataclasses.replace(self._kernel, body=self._out)

    # Values

    def definition(self, operand: Operand) -> tuple[str, tuple[Operand, ...]]:
        return self._definitions.get(operand, ("", ()))

    def interval(self, operand: Operand) -> Interval | None:
        if (full := FULL.get(operand.type)) is None:
            return None
        if isinstance(operand, Const):
            number = int(operand.value)
            return number, number
        if operand.type is ir.I64:
            match self.definition(operand):
                case "to_i64", (source,) if source.type is ir.I32:  # Conditions speak of that.
                    return self.interval(source)
        return self._intervals.get(operand) or full

    def _settled(self, operand: Operand) -> Operand:
        bounds = self._intervals.get(operand)
        return ir.const(operand.type, bounds[0]) if bounds and bounds[0] == bounds[1] else operand

    def _resolve(self, operand: Operand) -> Operand:
        if isinstance(operand, Const):
            return operand
        new = self._new[operand]
        return self._settled(self._equals.get(new) or new)

    def op(self, name: str, *args: Operand) -> Operand:
        if not args or isinstance(args[0], Const):
            if folded := ops.fold(name, args):
                return folded
            if name in algebra.COMMUTATIVE:
                args = args[::-1]
        operation = name, args
        if known := self._results.get(operation):
            return self._settled(known)
        type = ops.result_type(name, args)
        bounds = ranges.interval(name, type, args, self.interval)
        if bounds and bounds[0] == bounds[1]:
            return ir.const(type, bounds[0])
        if (rule := algebra.RULES.get(name)) and (simpler := rule(self, *args)):
            return simpler
        wide = args and args[-1].type is ir.I64
        if wide and (shorter := narrowing.narrowed(self, name, args, type, bounds)):
            return shorter
        result = self._results[operation] = Value(type)
        self._out.append(ir.Let(result, name, args))
        self._definitions[result] = operation
        if bounds:
            self._intervals[result] = bounds
        return result

    def _define(self, old: Value, new: Operand) -> None:
        self._new[old] = new
        if isinstance(new, Value):
            new.name, new.hint = new.name or old.name, new.hint or old.hint

    def _assume(self, condition: Operand, holds: bool) -> None:
        self._narrow(condition, int(holds), int(holds))
        match self.definition(condition):
            case "not", (inner,):
                self._assume(inner, not holds)
            case "and" | "or" as op, parts if holds == (op == "and"):
                for part in parts:
                    self._assume(part, holds)
            case "lt" | "le" as op, (left, right):
                low, high = (left, right) if holds else (right, left)
                gap = int((op == "lt") == holds)
                if (below := self.interval(low)) and (above := self.interval(high)):
                    self._narrow(low, below[0], min(below[1], above[1] - gap))
                    self._narrow(high, max(above[0], below[0] + gap), above[1])

    def _narrow(self, operand: Operand, low: int, high: int) -> None:
        if isinstance(operand, Value) and low <= high:
            self._intervals[operand] = (low, high)

    # Memory

    def _slot(self, memory: ir.Memory, index: Operand, type: ir.Type) -> Hashable:
        """The key of a word's known content. A store outdates keys by changing their version."""
        return memory, index, type, self._contents.get((memory, isinstance(index, Const)))

    def _forget(self, memory: ir.Memory, constant_indices: bool = True) -> None:
        memory = self._short.get(memory, memory)
        self._contents[memory, False] = next(self._versions)
        if constant_indices:
            self._contents[memory, True] = next(self._versions)

    def _index(self, memory: ir.Memory, index: Operand) -> Operand:
        """Only code that never runs has a constant index out of range, but WGSL rejects it."""
        index = self._resolve(index)
        size = ir.INT_MAX if isinstance(memory, ir.Buffer) else memory.size or 1
        return ir.ZERO if isinstance(index, Const) and not 0 <= index.value < size else index

    def _load(self, load: ir.Load) -> Operand:
        memory, type = load.memory, load.result.type
        index, table = self._index(memory, load.index), self._kernel.constants
        if isinstance(index, Const) and isinstance(memory, ir.Buffer) and memory == ir.CONSTANTS:
            words = table[index.value * type.words :][: type.words]
            return Const(type, int.from_bytes(words.astype("<u4").tobytes(), "little"))
        if memory in self._short:
            short = ir.Load(Value(ir.I32), self._short[memory], load.index)
            return self.op("to_i64", self._load(short))
        slot = self._slot(memory, index, type)
        known: Operand | None = self._contents.get(slot)
        if known is None:
            known = self._contents[slot] = Value(type)
            self._out.append(ir.Load(known, memory, index))
            if bounds := self._bounds.get(memory):
                self._intervals[known] = bounds
        return known

    def _put(self, memory: ir.Memory, index: Operand, value: Operand) -> None:
        if isinstance(memory, ir.Local) and (bounds := self.interval(value)):
            self.stored[memory] = hull(self.stored.get(memory, bounds), bounds)
        if memory in self._short:
            memory, value = self._short[memory], self.op("to_i32", value)
        if isinstance(memory, ir.Buffer) and memory.limbs:
            self._out += [ir.Store(memory, index, value)] if value != ir.const(ir.U32, 0) else []
            return
        if isinstance(memory, ir.Shared) and memory.atomic:
            self._append(ir.Store(memory, index, value))
            return
        if self._contents.get(self._slot(memory, index, value.type)) == value:
            return
        self._out.append(ir.Store(memory, index, value))
        self._forget(memory, isinstance(memory, ir.Buffer) or not isinstance(index, Const))
        self._contents[self._slot(memory, index, value.type)] = value

    # Statements

    def _statements(self, block: list[Statement]) -> None:
        """The commonest are told apart with `isinstance`, which is much quicker than `match`."""
        if ir.diverts(self._out):
            return
        for statement in block:
            if isinstance(statement, ir.Let):
                args = map(self._resolve, statement.args)
                self._define(statement.result, self.op(statement.op, *args))
            elif isinstance(statement, ir.Load):
                self._define(statement.result, self._load(statement))
            elif isinstance(statement, ir.Store):
                index = self._index(statement.memory, statement.index)
                self._put(statement.memory, index, self._resolve(statement.value))
            else:
                self._control(statement)
                if ir.diverts(self._out):
                    return

    def _control(self, statement: Statement) -> None:
        match statement:
            case ir.If():
                self._if(statement)
            case ir.For():
                self._for(statement)
            case ir.Check(failed, site, others, which):
                self._check(ir.Check(self._resolve(failed), site, others, self._resolve(which)))
            case ir.Exit(label):
                self._out.append(ir.Exit(self._labels[label]))
            case ir.Loop(body):
                with self._nested(repeats=body) as inner:
                    self._statements(body)
                self._out.append(dataclasses.replace(statement, body=inner))
            case ir.Block():
                self._block(statement)
            case ir.Barrier() | ir.Tick():
                self._append(dataclasses.replace(statement))

    @contextmanager
    def _nested(self, repeats: list[Statement] | None = None) -> Iterator[list[Statement]]:
        """Collects a block. A loop's stores are in doubt inside it, as well as after it."""
        for memory in ir.written(repeats) if repeats else ():
            self._forget(memory)
        outer, self._out = self._out, []
        intervals, contents = self._intervals.mark(), self._contents.mark()
        equals, results = self._equals.mark(), len(self._results)
        yield self._out
        self._out = outer
        self._intervals.rewind(intervals)
        self._contents.rewind(contents)
        self._equals.rewind(equals)
        for _ in range(len(self._results) - results):
            self._results.popitem()

    def _append(self, statement: Statement) -> None:
        self._out.append(statement)
        for memory in ir.written([statement]):
            self._forget(memory)

    def _check(self, check: ir.Check) -> None:
        if check.failed != FALSE:
            self._out.append(check)
            self._assume(check.failed, False)
            if check.site.exception is UnequalLengths:
                self._equate(self.op("not", check.failed))

    def _equate(self, equality: Operand) -> None:
        """The older of two lengths then stands for both, so that their loops can be fused."""
        match self.definition(equality):
            case "eq", (Value(), Value()) as pair:
                ages = {value: at for at, value in enumerate(self._definitions) if value in pair}
                kept, other = sorted(pair, key=lambda value: ages.get(value, -1))
                (low, high), (least, most) = (self.interval(x) or (0, 0) for x in (kept, other))
                self._narrow(kept, max(low, least), min(high, most))
                self._equals[other] = kept

    def _if(self, statement: ir.If) -> None:
        condition = self._resolve(statement.condition)
        if isinstance(condition, Const):
            self._statements(statement.then if condition == TRUE else statement.otherwise)
            return
        sides = []
        for holds, block in (True, statement.then), (False, statement.otherwise):
            with self._nested() as side:
                self._assume(condition, holds)
                self._statements(block)
            sides.append(side)
        then, otherwise = sides
        if self._as_selects(condition, then, otherwise):
            return
        if not then:
            condition, then, otherwise = self.op("not", condition), otherwise, then
        match then, otherwise:
            case [ir.Check(failed) as check], [] if failed == TRUE:
                self._check(dataclasses.replace(check, failed=condition))
            case _, [] if ir.diverts(then):  # What it stored is not seen from here.
                self._out.append(ir.If(condition, then))
                self._assume(condition, False)
            case _:
                self._append(ir.If(condition, then, otherwise))

    def _as_selects(self, condition: Operand, *sides: list[Statement]) -> bool:
        """Computes both sides of a small branch that only chooses the values of variables."""
        work = [s for side in sides for s in side if not isinstance(s, ir.Store)]
        if len(work) > MAX_SPECULATED or not all(
            isinstance(s, ir.Let) and s.op in _CHEAP for s in work
        ):
            return False
        yes, no = ({s.memory: s.value for s in side if isinstance(s, ir.Store)} for side in sides)
        if yes.keys() != no.keys() or not all(isinstance(m, ir.Local) and not m.size for m in yes):
            return False
        self._out += work
        for variable in yes:
            self._put(variable, ir.ZERO, self.op("select", condition, yes[variable], no[variable]))
        return True

    def _for(self, loop: ir.For) -> None:
        count = self._resolve(loop.count)
        if isinstance(count, Const) and (count.value <= 1 or loop.unroll or loop in self._unroll):
            for i in range(count.value):
                self._new[loop.index] = ir.const(ir.I32, i)
                self._statements(loop.body)
            return
        index = self._new[loop.index] = Value(ir.I32, loop.index.name, "i")
        with self._nested(repeats=loop.body) as inner:
            self._narrow(index, 0, max((self.interval(count) or FULL[ir.I32])[1] - 1, 0))
            self._assume_below(index, count)
            self._statements(loop.body)
        self._out.append(dataclasses.replace(loop, index=index, count=count, body=inner))

    def _assume_below(self, index: Value, count: Operand) -> None:
        self._results["lt", (index, count)] = TRUE
        match self.definition(count):
            case "max", (limit, ir.ZERO):
                self._assume_below(index, limit)
            case "min", limits:
                for limit in limits:
                    self._assume_below(index, limit)

    def _block(self, block: ir.Block) -> None:
        if block.label not in self._exits:
            self._statements(block.body)
            return
        label = self._labels[block.label] = ir.Label()
        with self._nested() as inner:
            self._statements(block.body)
        _drop_last_exits(inner, label)
        self._append(ir.Block(inner, label))


def _drop_last_exits(block: list[Statement], label: ir.Label) -> None:
    """Removes jumps to the very next statement."""
    match block[-1:]:
        case [ir.Exit(target)] if target is label:
            block.pop()
        case [ir.If() | ir.Block() as last]:
            for inner in ir.blocks(last):
                _drop_last_exits(inner, label)
