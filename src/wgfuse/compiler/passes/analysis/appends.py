"""Shows that the passes of a loop append to an array, and so never store to the same element.

Each store is at a counter that never falls, and that has risen by the end of the pass.
"""

from __future__ import annotations

from collections.abc import Sequence

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.analysis.indices import AffineIndex, Indices
from wgfuse.compiler.passes.analysis.reductions import Web

MAX_STEP = 16

# For each value and variable, the least by which it lies above the counter of one store. None on
# a path that has not come through that store.
Leads = dict[object, int] | None


def is_step(operand: ir.Operand, indices: Indices, most: int = MAX_STEP) -> bool:
    """Whether it is a small integer that is not negative."""
    match indices.definitions.get(operand, operand):
        case ir.Const() as step:
            return step.type.signed and 0 <= step.value <= most
        case ir.Let(_, "to_i32" | "to_i64", (flag,)):
            return flag.type is ir.BOOL
    return False


def appends(loop: ir.For, stores: Sequence[ir.Access], counter: Web, indices: Indices) -> bool:
    """The stores are all the accesses to one array. An item of it may be several elements."""
    return _rises(counter, indices) and _Appender(loop, counter, indices).makes(stores)


def _rises(web: Web, indices: Indices) -> bool:
    if web.update != "add" or web.root.size or not web.root.type.signed:
        return False
    lets = (it for it in web.statements if isinstance(it, ir.Let) and it.result in web.carriers)
    return all(
        it.op == "select" or (it.op == "add" and is_step(it.args[1], indices)) for it in lets
    )


class _Appender:
    def __init__(self, loop: ir.For, web: Web, indices: Indices) -> None:
        self._loop, self._web, self._indices = loop, web, indices
        self._store: ir.Statement = loop
        self._counter = AffineIndex({})
        self._at_exits: dict[ir.Label, Leads] = {}

    def makes(self, stores: Sequence[ir.Access]) -> bool:
        indices, sizes = self._indices, set()
        for store in stores:
            index = indices.linear(store.index)
            counters = [term for term in index.terms if term in self._web.carriers]
            if len(counters) != 1 or (size := index.terms[counters[0]]) < 1:
                return False
            span = indices.span(index.without(counters))
            if span is None or span[0] < 0:
                return False
            sizes.add(size)
            self._store, self._counter = store, AffineIndex({counters[0]: 1}, span[1] // size)
            leads = self._through(self._loop.body, None, {})
            if leads is not None and leads.get(self._web.root, 0) < 1:
                return False
        return len(sizes) == 1

    def _lead(self, operand: ir.Operand, leads: dict[object, int]) -> int | None:
        terms, constant = self._indices.linear(operand)
        bases = [leads.get(term) for term, factor in terms.items() if factor == 1]
        if operand in leads or len(terms) != 1 or not bases or bases[0] is None:
            return leads.get(operand)
        return bases[0] + constant

    def _through(
        self, block: list[ir.Statement], leads: Leads, held: dict[ir.Memory, ir.Operand]
    ) -> Leads:
        """`held` has what was last stored to each variable, as long as that is certain."""
        for statement in block:
            if statement is self._store:
                (base,) = self._counter.terms
                leads = {base: -self._counter.constant}
                known = ((memory, self._lead(value, leads)) for memory, value in held.items())
                leads |= {memory: lead for memory, lead in known if lead is not None}
            elif isinstance(statement, ir.Exit):
                self._at_exits[statement.label] = _meet(self._at_exits.get(statement.label), leads)
                return None
            elif ir.blocks(statement):
                leads = self._through_blocks(statement, leads, held)
            elif leads is not None:
                leads = self._after(statement, leads)
            elif isinstance(statement, ir.Store) and statement.memory in self._web.members:
                held[statement.memory] = statement.value
        return leads

    def _through_blocks(
        self, statement: ir.Statement, leads: Leads, held: dict[ir.Memory, ir.Operand]
    ) -> Leads:
        ahead = {} if isinstance(statement, ir.For | ir.Loop) else dict(held)
        for memory in ir.written([statement]):
            held.pop(memory, None)
        ends = [self._through(each, leads, dict(ahead)) for each in ir.blocks(statement)]
        if isinstance(statement, ir.If):
            return _meet(*ends)
        if isinstance(statement, ir.Block):
            return _meet(ends[0], self._at_exits.pop(statement.label, None))
        while (lower := _meet(leads, ends[0])) != leads:
            leads, ends = lower, [self._through(ir.blocks(statement)[0], lower, {})]
        return leads

    def _after(self, statement: ir.Statement, leads: dict[object, int]) -> dict[object, int]:
        made: object
        match statement:
            case ir.Load(made, memory) if made in self._web.carriers:
                found = [leads.get(memory)]
            case ir.Store(made, _, value) if made in self._web.members:
                found = [self._lead(value, leads)]
            case ir.Let(made, "select", (_, *arms)) if made in self._web.carriers:
                found = [self._lead(each, leads) for each in arms]
            case ir.Let(made, "add", (base, step)) if made in self._web.carriers:
                lead, rise = self._lead(base, leads), getattr(step, "value", 0)
                found = [None if lead is None else lead + rise]
            case _:
                return leads
        others = {key: lead for key, lead in leads.items() if key is not made}
        known = [each for each in found if each is not None]
        return others | {made: min(known)} if len(known) == len(found) else others


def _meet(a: Leads, b: Leads) -> Leads:
    if a is None or b is None:
        return b if a is None else a
    return {key: min(lead, b[key]) for key, lead in a.items() if key in b}
