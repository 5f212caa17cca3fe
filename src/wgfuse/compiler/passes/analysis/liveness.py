"""Which values and locals the rest of a kernel may still read. Exits make it cautious."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from wgfuse.compiler.ir import nodes as ir

Live = set[ir.Value | ir.Local]


@dataclass
class Flow:
    """What a block does to the things that are live."""

    reads: Live = field(default_factory=set)  # Before it has set them.
    # What it sets wholly on every path to its end, and on every path that leaves the loop around
    # it. None if there is no such path.
    sets: Live | None = field(default_factory=set)
    sets_leaving: Live | None = None

    def before(self, after: Live, after_loop: Live) -> Live:
        ends = (after, self.sets), (after_loop, self.sets_leaving)
        return self.reads.union(*(live - sets for live, sets in ends if sets is not None))


def _on_both(a: Live | None, b: Live | None) -> Live | None:
    return b if a is None else a if b is None else a & b


def flow_of(block: list[ir.Statement]) -> Flow:
    reads: Live = set()
    sets: Live = set()
    leaving: Live | None = None
    for statement in block:
        step = _flow_through(statement)
        reads |= step.reads - sets
        if step.sets_leaving is not None:
            leaving = _on_both(leaving, sets | step.sets_leaving)
        if step.sets is None:
            return Flow(reads, None, leaving)
        sets |= step.sets
    return Flow(reads, sets, leaving)


def _flow_through(statement: ir.Statement) -> Flow:
    reads: Live = {each for each in ir.operands(statement) if isinstance(each, ir.Value)}
    match statement:
        case ir.Load(result, ir.Local() as local):
            return Flow(reads | {local}, {result})
        case ir.Let(result) | ir.Load(result):
            return Flow(reads, {result})
        case ir.Store(ir.Local(size=None) as variable):
            return Flow(reads, {variable})
        case ir.If():
            then, otherwise = map(flow_of, ir.blocks(statement))
            return Flow(
                reads | then.reads | otherwise.reads,
                _on_both(then.sets, otherwise.sets),
                _on_both(then.sets_leaving, otherwise.sets_leaving),
            )
        case ir.For(index, _, body):
            return Flow(reads | (flow_of(body).reads - {index}))
        case ir.Loop(body):
            inside = flow_of(body)
            return Flow(inside.reads, inside.sets_leaving or set())
        case ir.Break():
            return Flow(set(), None, set())
        case ir.Block(body):
            return Flow(flow_of(body).reads)
    return Flow(reads)


class Piece(NamedTuple):
    """One statement that was sought, or a stretch of others."""

    sought: bool
    code: list[ir.Statement]
    before: Live
    after: Live


def pieces_of(
    block: list[ir.Statement], seek: Callable[[ir.Statement], bool], after: Live, after_loop: Live
) -> list[Piece]:
    parts: list[tuple[bool, list[ir.Statement]]] = []
    for sought, group in itertools.groupby(block, seek):
        run = list(group)
        parts += [(True, [each]) for each in run] if sought else [(False, run)]
    pieces = []
    for sought, code in reversed(parts):
        pieces.append(Piece(sought, code, flow_of(code).before(after, after_loop), after))
        after = pieces[-1].before
    return pieces[::-1]


def needed_by(
    body: list[ir.Statement], is_root: Callable[[ir.Statement], bool]
) -> set[ir.Statement]:
    """Some statements, and all in `body` that they depend on: their backward slice."""
    parents: dict[ir.Statement, ir.Statement] = {}
    sources: dict[object, list[ir.Statement]] = {}  # Of each value and each local.
    statements = list(ir.walk(body))
    for statement in statements:
        if isinstance(statement, (ir.Let, ir.Load)):
            sources[statement.result] = [statement]
        elif isinstance(statement, ir.Store) and isinstance(statement.memory, ir.Local):
            sources.setdefault(statement.memory, []).append(statement)
        else:
            for block in ir.blocks(statement):
                parents.update(dict.fromkeys(block, statement))

    pending = list(filter(is_root, statements))
    live: set[ir.Statement] = set()
    while pending:
        statement = pending.pop()
        if statement not in live:
            live.add(statement)
            for operand in ir.operands(statement):
                pending += sources.pop(operand, ())
            if isinstance(statement, ir.Load):
                pending += sources.pop(statement.memory, ())
            if statement in parents:
                pending.append(parents[statement])
    return live
