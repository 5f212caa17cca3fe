"""Keeps threads from waiting for each other at the end of an inner `while` loop.

Threads that run in step leave a loop together, so each pass of an outer loop takes as long as the
longest of their inner loops. In a Monte Carlo walk that is many times the mean. So an inner loop
gets a few passes at a time. A thread that needs more notes where it is, and skips the rest of the
outer loop until it comes round again, while the others go on:

    loop {
        if waiting == 0 { what comes before }
        if waiting == 0 or waiting == 1 {
            waiting = 1
            for turn in range(few) { the inner loop's body, whose `break` clears `waiting` }
        }
        if waiting == 0 { what comes after }
    }

Each thread does what it did, in the same order. The driver may unroll the short loop: to prevent
that gains nothing on an H200.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections import defaultdict
from typing import TypeGuard

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.divergence import divergent
from wgfuse.compiler.ir.nodes import I32, ZERO, Local, Operand, Statement, Value
from wgfuse.compiler.ir.ops import append, load
from wgfuse.compiler.passes.analysis.liveness import Live, Piece, flow_of, pieces_of
from wgfuse.compiler.passes.analysis.long_loops import AnyLoop, outermost_loops

# A turn of the inner loop does so many times the work of the rest of the outer one. With less, the
# rest would run too often for too few threads. With more, threads would wait.
RATIO = 2
FEWEST, MOST = 4, 32

Code = list[Statement]


def flatten_loops(kernel: ir.Kernel, max_depth: int) -> None:
    """Exits must have been lowered. A team's lanes must stay together, so they are left alone."""
    if kernel.lanes == 1 and _has_nested_while(kernel.body) and _depth(kernel.body) <= max_depth:
        _visit(kernel.body, set(), set(), divergent(kernel))


def _has_nested_while(block: Code) -> bool:
    return any(_may_be_long(each) for loop in outermost_loops(block) for each in ir.walk(loop.body))


def _may_be_long(loop: Statement) -> TypeGuard[ir.Loop]:
    return isinstance(loop, ir.Loop) and not loop.brief and not ir.diverts(loop.body)


def _depth(block: Code) -> int:
    """At most, once this pass and slicing have each put a test round every loop."""
    levels = (
        (3 if isinstance(statement, AnyLoop) else 1) + _depth(inner)
        for statement in block
        for inner in ir.blocks(statement)
    )
    return max(levels, default=0)


def _visit(block: Code, after: Live, after_loop: Live, uneven: set[object]) -> None:
    """Innermost first. A loop that has been flattened ends unevenly in its turn."""
    pieces = pieces_of(block, lambda each: _has_nested_while([each]), after, after_loop)
    block.clear()
    for sought, code, before, live in pieces:
        if sought and isinstance(loop := code[0], AnyLoop):
            _visit(loop.body, before, live, uneven)
            loops = outermost_loops(loop.body)
            if inner := [each for each in loops if _may_be_long(each) and each in uneven]:
                # Each keeps registers during the others' turns, which a sampler does not repay.
                inner = [each for each in inner if not _only_draws_again(each)] or inner
                code = _Flattener(loop, inner).run(live)
                uneven.add(code[-1])
        elif sought:
            for side in ir.blocks(code[0]):
                _visit(side, live, after_loop, uneven)
        block += code


def _only_draws_again(loop: ir.Loop) -> bool:
    """Whether a pass hands on nothing but the state of a stream, as in a rejection sampler."""
    sources: dict[object, list[object]] = defaultdict(list)
    pending: list[object] = []
    for statement in ir.walk(loop.body):
        match statement:
            case ir.Let(_, "philox", (counter, *_)):
                pending.append(counter)
            case ir.Let(result, _, args) if result.type is not ir.BOOL:
                sources[result] += args
            case ir.Load(result, memory):
                sources[result].append(memory)
            case ir.Store(memory, _, value):
                sources[memory].append(value)
    position = set()
    while pending:
        position.add(each := pending.pop())
        pending += sources.pop(each, ())
    reads = flow_of(loop.body).reads
    carried = (each for each in ir.written(loop.body) if each in reads and each not in position)
    # The words that a stream keeps of its last block are all unsigned.
    return bool(position) and all(isinstance(it, Local) and it.type is ir.U32 for it in carried)


def _size(block: Code) -> int:
    return sum(1 for _ in ir.walk(block))


class _Flattener:
    def __init__(self, outer: AnyLoop, inner: list[ir.Loop]) -> None:
        self._outer = outer
        self._inner = inner
        self._rest = _size(outer.body) - sum(_size(loop.body) for loop in inner)
        self._waiting = Local(I32, None, "waiting")
        self._variables: dict[Value | Local, Local] = {}  # For the values that outlive a stretch.
        # All that a pass may store before it has come out of the last inner loop.
        earlier = itertools.takewhile(lambda each: each is not inner[-1], ir.walk(outer.body))
        self._changed = {each.memory for each in earlier if isinstance(each, ir.Store)}
        self._changed |= ir.written(inner[-1].body)
        self._repeated: list[ir.Let | ir.Load] = []
        self._kept: Live = set()  # What a thread may need when it comes round.

    def run(self, after: Live) -> Code:
        out: Code = []
        loop, head = self._as_while(out)
        live = flow_of([ir.Loop(head + loop.body)]).before(after, set())
        self._kept |= live
        loop.body = head + self._block(loop.body, live, after)

        for statement in reversed(self._repeated):
            if statement.result in self._kept:
                self._kept |= {each for each in ir.operands(statement) if isinstance(each, Value)}
        # The driver cannot tell that the others are dead between passes, and would hold registers.
        kept = {self._waiting, *(self._variables.get(each, each) for each in self._kept)}
        carried = flow_of(loop.body).reads - live
        stores = (each for each in ir.walk([loop]) if isinstance(each, ir.Store))
        cleared: Code = []
        for local in dict.fromkeys(each.memory for each in stores):
            if isinstance(local, Local) and not local.size and local in carried:
                (out if local in kept else cleared).append(_cleared(local))
        loop.body[:0] = cleared
        return [*out, loop]

    def _as_while(self, out: Code) -> tuple[ir.Loop, Code]:
        """The outer loop, and what a thread does at the top of it even if it is waiting."""
        outer, head = self._outer, Code()
        if isinstance(outer, ir.Loop):
            return outer, head
        counter = Local(I32, None, "counter")
        out.append(ir.Store(counter, ZERO, outer.start))
        head.append(ir.Load(outer.index, counter))
        head.append(ir.If(append(head, "le", outer.count, outer.index), [ir.Break()]))
        following = append(outer.body, "add", outer.index, ir.const(I32, 1))
        outer.body.append(ir.Store(counter, ZERO, following))
        return ir.Loop(outer.body, counter=counter, count=outer.count), head

    def _holds_inner(self, statement: Statement) -> bool:
        return any(each in self._inner for each in outermost_loops([statement]))

    def _is(self, out: Code, number: int) -> Operand:
        return append(out, "eq", load(out, self._waiting), ir.const(I32, number))

    def _block(self, block: Code, after: Live, after_loop: Live) -> Code:
        out: Code = []
        for piece in pieces_of(block, self._holds_inner, after, after_loop):
            match piece.code:
                case [ir.If(condition) as branch] if piece.sought:
                    # A thread that waits inside takes the same side again.
                    self._kept |= {condition} if isinstance(condition, Value) else set()
                    for side in ir.blocks(branch):
                        side[:] = self._block(side, piece.after, after_loop)
                    out.append(branch)
                case [ir.Loop() as loop] if piece.sought:
                    self._kept |= piece.before
                    self._turns(out, loop)
                case _:
                    self._stretch(out, piece)
        return out

    def _stretch(self, out: Code, piece: Piece) -> None:
        """Guards it, and gets the values that it leaves behind past the guard."""
        defining = [each for each in piece.code if isinstance(each, ir.Let | ir.Load)]
        passing = {each.result for each in defining} - piece.after
        lasting = [each for each in defining if each.result in piece.after]
        code, following = list(piece.code), list[ir.Let | ir.Load]()
        for statement in lasting:
            value = statement.result
            if self._can_repeat(statement, passing):
                following.append(dataclasses.replace(statement))
                self._repeated.append(following[-1])
            else:
                variable = self._variables[value] = Local(value.type, None, value.name)
                code.append(ir.Store(variable, ZERO, value))
                following.append(ir.Load(value, variable))
        ir.substitute(code, {each.result: dataclasses.replace(each.result) for each in lasting})
        out += [ir.If(self._is(out, 0), code), *following]

    def _can_repeat(self, statement: ir.Let | ir.Load, passing: set[Value]) -> bool:
        """Whether a waiting thread can have that value again, with no register to hold it."""
        if isinstance(statement, ir.Let):
            cheap = statement.op in ("add", "sub", "mul") and statement.result.type is I32
            return cheap and passing.isdisjoint(statement.args)
        variable = statement.memory
        return isinstance(variable, Local) and not variable.size and variable not in self._changed

    def _turns(self, out: Code, loop: ir.Loop) -> None:
        number = self._inner.index(loop) + 1
        passes = min(max(round(RATIO * self._rest / _size(loop.body)), FEWEST), MOST)
        self._clear_at_breaks(loop.body)
        code: Code = [
            ir.Store(self._waiting, ZERO, ir.const(I32, number)),
            ir.For(Value(I32, hint="turn"), ir.const(I32, passes), loop.body),
        ]
        if len(self._inner) == 1:
            out += code
        else:
            out.append(ir.If(append(out, "or", self._is(out, 0), self._is(out, number)), code))

    def _clear_at_breaks(self, block: Code) -> None:
        for statement in block:
            for side in ir.blocks(statement) if isinstance(statement, ir.If) else ():
                self._clear_at_breaks(side)
        for at in reversed([i for i, each in enumerate(block) if isinstance(each, ir.Break)]):
            block.insert(at, _cleared(self._waiting))


def _cleared(variable: Local) -> ir.Store:
    return ir.Store(variable, ZERO, ir.Const(variable.type, 0))
