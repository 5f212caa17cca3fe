"""Which values and locals the rest of a kernel may still read. Exits must have been lowered."""

from __future__ import annotations

from dataclasses import dataclass, field

from wgfuse.compiler.ir import nodes as ir

Live = set[ir.Value | ir.Local]


@dataclass
class Flow:
    """What a block does to the things that are live."""

    reads: Live = field(default_factory=set)  # Before it has set them.
    sets: Live = field(default_factory=set)  # Wholly, on every path to its end.
    breaks: bool = False  # Whether it may leave the loop around it.

    def before(self, after: Live, after_loop: Live) -> Live:
        return self.reads | (after - self.sets) | (after_loop if self.breaks else set())


def flow_of(block: list[ir.Statement]) -> Flow:
    flow = Flow()
    for statement in block:
        reads: Live = {each for each in ir.operands(statement) if isinstance(each, ir.Value)}
        sets: Live = set()
        match statement:
            case ir.Let(result):
                sets = {result}
            case ir.Load(result, memory):
                sets = {result}
                if isinstance(memory, ir.Local):
                    reads.add(memory)
            case ir.Store(ir.Local(size=None) as variable):
                sets = {variable}
            case ir.If():
                then, otherwise = map(flow_of, ir.blocks(statement))
                reads |= then.reads | otherwise.reads
                sets = then.sets & otherwise.sets
                flow.breaks |= then.breaks or otherwise.breaks
            case ir.For(index, _, body):
                reads |= flow_of(body).reads - {index}
            case ir.Loop(body):
                reads |= flow_of(body).reads
            case ir.Break():
                flow.breaks = True
        flow.reads |= reads - flow.sets
        flow.sets |= sets
    return flow
