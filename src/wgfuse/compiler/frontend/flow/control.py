"""Run-time control flow: branches, regions that can be left early, and loops.

These take their bodies as callables, so that statements, expressions and library functions can
all build on them. A body raises `Unreachable` if control never reaches its end.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import NoReturn

from wgfuse.compiler.frontend.flow.join import RESULT, WHOLE, Cell, Join
from wgfuse.compiler.frontend.flow.phis import (
    Invariant,
    ListPhi,
    NumberPhi,
    Phi,
    atoms_in,
    is_conflict,
)
from wgfuse.compiler.frontend.memory import stored
from wgfuse.compiler.frontend.numbers import arithmetic, inequalities, scalars
from wgfuse.compiler.frontend.state.context import (
    NO_GROWING_TEXT,
    Context,
    Edge,
    Region,
    Unreachable,
)
from wgfuse.compiler.frontend.state.heap import Aliasing, Facts, State, both, either
from wgfuse.compiler.frontend.values import (
    Int,
    Number,
    Ref,
    Scope,
    Specialisations,
    Stored,
    combine,
    specialisations_of,
    unbound,
)
from wgfuse.compiler.ir import nodes as ir
from wgfuse.core.errors import Unsupported

MAX_PASSES = 100
MAX_GROWN = 64  # The most strings that a variable may hold, if a loop keeps making new ones.
MAX_NESTED_CASES = 12


def branch(
    cx: Context,
    condition: bool | Number,
    then: Callable[[], object],
    otherwise: Callable[[], object],
) -> object:
    """The value of `then` or `otherwise`. Both are evaluated if only the kernel can choose."""
    if not isinstance(condition, Number):
        return then() if condition else otherwise()
    start, since, seen = cx.state, ir.now(), len(cx.conditions)
    cx.conditions.append(condition.specialisations)
    statement = ir.If(condition.operand, [], [])
    cx.emit(statement)
    edges = []
    implied = cx.implied.get(condition.operand, ({}, {}))
    for block, body, facts in zip(ir.blocks(statement), (then, otherwise), implied, strict=True):
        state = State(dict(start.heap), start.aliasing, both(start.facts, facts))
        if edge := _follow(cx, state, block, body):
            edge.known = {condition.operand: body is then}
            edges.append(edge)
    if len(edges) == 1:
        # The other side never comes back, so this one simply goes on after the `if`.
        cx.block += edges[0].block
        edges[0].block.clear()
        cx.state = edges[0].state
        return edges[0].value
    return _meet(cx, start, edges, Join(cx, since, combine(*cx.conditions[seen:])))


def first_of(
    cx: Context,
    cases: Sequence[Callable[[], tuple[bool | Number, Callable[[], object]]]],
    otherwise: Callable[[], object],
) -> object:
    """A chain of branches. Each case gives its condition, and the body for when that holds.

    A short chain is nested. In a long one the cases stand side by side, and each leaves the chain.
    """

    def nested(at: int) -> object:
        if at == len(cases):
            return otherwise()
        return branch(cx, *cases[at](), partial(nested, at + 1))

    def flat(done: Region) -> object:
        def take(body: Callable[[], object]) -> None:
            leave(cx, done, body())

        for case in cases:
            condition, body = case()
            branch(cx, condition, partial(take, body), lambda: None)
        return otherwise()

    return nested(0) if len(cases) <= MAX_NESTED_CASES else region(cx, flat)


def region(cx: Context, body: Callable[[Region], object], discard: Scope | None = None) -> object:
    """Evaluates `body`, which may `leave` from any depth. `discard` is a scope that ends here."""
    start, since, seen = cx.state, ir.now(), len(cx.conditions)
    here, statement = Region(), ir.Block([])
    statement.label = here.label
    cx.regions.append(here)
    end = _follow(cx, start.fork(), statement.body, lambda: body(here))
    cx.regions.pop()
    edges = here.edges + ([end] if end else [])
    if discard and not discard.captured:
        for edge in edges:
            del edge.state.heap[discard]
    match statement.body[-2:]:
        case [ir.Block(moves), ir.Exit()] if len(edges) == 1 and moves is edges[0].block:
            del statement.body[-2:]  # The only way out is a jump to the very next line.
        case _ if here.edges:
            cx.emit(statement)
            return _meet(cx, start, edges, Join(cx, since, combine(*cx.conditions[seen:])))
    cx.block += statement.body
    if not edges:
        raise Unreachable
    cx.state = edges[0].state
    return edges[0].value


def leave(cx: Context, target: Region, value: object = None) -> NoReturn:
    moves = ir.Block([])
    cx.emit(moves)
    cx.emit(ir.Exit(target.label))
    target.edges.append(Edge(cx.state, moves.body, value))
    raise Unreachable


def _follow(
    cx: Context,
    state: State,
    block: list[ir.Statement],
    body: Callable[[], object],
    repeats: bool = False,
) -> Edge | None:
    cx.state = state
    depth, trail = len(cx.frames), cx.trail
    try:
        with cx.inside(block, repeats):
            value = body()
    except Unreachable:
        del cx.frames[depth:]
        cx.trail = trail
        return None
    return Edge(cx.state, block, value)


def _meet(cx: Context, start: State, edges: Sequence[Edge], join: Join) -> object:
    if not edges:
        raise Unreachable
    for edge in edges:
        edge.state.heap[RESULT] = {0: edge.value}
    states = [edge.state for edge in edges]
    phis = join.phis(start, states)
    aliasing = Aliasing()
    for edge in edges:
        aliasing |= _emit_moves(cx, join, edge, phis)
    common = {ref: v for ref, v in states[0].heap.items() if all(ref in s.heap for s in states)}
    cx.state = State(common, aliasing, either([state.facts for state in states]))
    join.read(cx, phis)
    value = cx.contents(RESULT)[0]
    del cx.state.heap[RESULT]
    if isinstance(value, Number) and value.operand.type is ir.BOOL and value.born > join.since:
        cx.implied[value.operand] = _implied(cx, edges, True), _implied(cx, edges, False)
    return value


def _implied(cx: Context, edges: Sequence[Edge], outcome: bool) -> Facts:
    """What holds on every path by which a condition can have this outcome."""
    cases = []
    for edge in edges:
        value, facts = edge.value, edge.state.facts
        if not isinstance(value, Number):
            cases += [facts] if bool(value) == outcome else []
        elif edge.known.get(value.operand, outcome) == outcome:
            cases.append(both(facts, cx.implied.get(value.operand, ({}, {}))[not outcome]))
    return either(cases)


def _emit_moves(cx: Context, join: Join, edge: Edge, phis: dict[Cell, Phi]) -> Aliasing:
    cx.state = edge.state
    with cx.inside(edge.block):
        return join.write(cx, phis)


def loop(
    cx: Context,
    count: Int | None,
    body: Callable[[Number], object],
    specialisations: Specialisations = None,
) -> None:
    """Runs `body` `count` times, or until it leaves if `count` is None.

    The body is evaluated until what it assumes at its start covers what it leaves at its end.
    `specialisations` are the decisions that would get rid of the loop.
    """
    entry, join = cx.state, Join(cx, ir.now(), specialisations, looping=True)
    location = cx.location()
    cx.conditions.append(specialisations)
    marks = [len(each.edges) for each in cx.regions]
    # Without this memory, each level of nesting would multiply the number of evaluations.
    carried = cx.carried.setdefault(cx.trail, {})

    def earlier(cell: Cell) -> object:
        return carried.get(_lasting(cell))

    states = [entry]
    phis = join.phis(entry, states, earlier) if carried else {}
    assumed = Aliasing()
    for _ in range(MAX_PASSES):
        before = Edge(entry, [])
        assumed |= _emit_moves(cx, join, before, phis)
        index = Number(ir.Value(ir.I32), specialisations=specialisations)
        block: list[ir.Statement] = []

        def one_pass(phis: dict[Cell, Phi] = phis, index: Number = index) -> None:
            join.read(cx, phis)
            body(index)

        state = State(dict(entry.heap), assumed, entry.facts)
        end = _follow(cx, state, block, one_pass, repeats=True)
        if end is None:
            break
        states.append(end.state)
        wider = join.phis(entry, states, earlier if carried else None)
        if wider != phis:
            if len(states) > 3:
                _check_growth(cx, phis, wider, specialisations)
            phis, assumed = wider, Aliasing()
        else:
            found = assumed | _emit_moves(cx, join, Edge(end.state, []), phis)
            if found == assumed:
                break
            assumed = found
        for each, mark in zip(cx.regions, marks, strict=True):
            del each.edges[mark:]
    else:
        cx.refuse(
            f"The types in this loop are still changing after {MAX_PASSES} passes.",
            "Start its variables with the types that they end with, such as 0.0 for a float.",
            specialisations,
        )
    for cell, phi in phis.items():
        if isinstance(phi, NumberPhi):
            carried[_lasting(cell)] = Number(ir.Value(phi.variable.type), phi.classes)

    runs = isinstance(count, int) and count > 0
    growth: dict[Ref, int] = {}
    if end is not None:
        if count is not None:
            growth = _count_items(cx, entry, end, phis, index)
            phis = phis | _first_assigned(join, entry, end.state, phis, count)
        after = _emit_moves(cx, join, end, phis)
        assumed = after if runs else assumed | after
    cx.block += before.block
    if count is None:
        frame = cx.frames[-1]  # A generator's loop runs its caller's code too.
        brief = frame.internal and not frame.yields
        cx.emit(ir.Loop(block, brief, born=index.born, location=location))
        raise Unreachable
    assert isinstance(index.operand, ir.Value)
    passes = scalars.offset(cx, count)
    cx.emit(ir.For(index.operand, passes, block, born=index.born, location=location))
    if end is None and runs:
        raise Unreachable
    if scalars.is_wide(count):
        text = f"a `for` loop can make up to {ir.INT_MAX:,} passes. Nest two, or use `while`"
        scalars.require(cx, inequalities.holds(cx, "le", count, ir.INT_MAX), Unsupported, text)
    cx.state = State(dict(entry.heap), assumed, entry.facts)
    join.read(cx, phis)
    for ref, added in growth.items():
        items, (base, extra) = cx.state.heap[ref], stored.extent(entry.heap[ref])
        assert isinstance(items, Stored)
        more = scalars.clamped(cx, scalars.to_int(cx, arithmetic.binary(cx, "mul", count, added)))
        if isinstance(more, Number):
            base, more = scalars.address(cx, "add", base, more), 0
        cx.state.heap[ref] = stored.resized(items, base, extra + more)


def _check_growth(
    cx: Context, old: Mapping[Cell, Phi], new: Mapping[Cell, Phi], specialisations: Specialisations
) -> None:
    """A loop that makes new strings from those of its last pass would never be done."""

    def made(phi: Phi | None) -> int:
        return len(cx.texts.intersection(x for x in atoms_in(phi) if isinstance(x, str)))

    for cell, phi in new.items():
        if made(phi) > max(made(old.get(cell)), MAX_GROWN):
            subject = f"`{cell[1]}`" if isinstance(cell[1], str) else "a list"
            cx.refuse(
                f"Each pass of this loop adds to the strings that {subject} may hold, and they are "
                f"now over {MAX_GROWN}.",
                NO_GROWING_TEXT,
                specialisations,
            )


def _count_items(
    cx: Context, entry: State, end: Edge, phis: dict[Cell, Phi], index: Number
) -> dict[Ref, int]:
    """The lists to which every pass adds the same number of items, with that number.

    Their lengths follow from the loop's counter. So they are known after a loop of known length.
    """
    growth = {}
    for (ref, _), phi in phis.items():
        items = end.state.heap[ref]
        if not (isinstance(phi, ListPhi) and isinstance(items, Stored)):
            continue
        head = phi.head
        if (
            isinstance(phi.base, Invariant)
            or items.base is not head
            or not isinstance(head, Number)
        ):
            continue
        growth[ref], counted = items.extra, list[ir.Statement]()
        with cx.inside(counted):
            base, extra = stored.extent(entry.heap[ref])
            added = scalars.address(cx, "mul", index, items.extra)
            length = scalars.address(cx, "add", scalars.address(cx, "add", base, extra), added)
        reading = next(s for s in end.block if isinstance(s, ir.Let) and s.result is head.operand)
        reading.args = scalars.offset(cx, length), ir.ZERO
        end.block[:0] = counted
    return growth


def _lasting(cell: Cell) -> Hashable:
    """A name for a cell that holds from one evaluation of an outer loop to the next."""
    ref, key = cell
    return ref.trail if isinstance(ref, Scope) else ref, key


def _first_assigned(
    join: Join, entry: State, end: State, phis: dict[Cell, Phi], count: Int
) -> dict[Cell, Phi]:
    """Phis for the variables that are of no use on entering a loop, but may be after it."""
    late: dict[Cell, Phi] = {}
    for scope, before in entry.heap.items():
        after = end.heap[scope]
        if not isinstance(scope, Scope) or after is before:
            continue
        assert isinstance(before, Mapping) and isinstance(after, Mapping)
        for name, value in after.items():
            phi = phis.get((scope, name))
            known = before.get(name, WHOLE)
            if known is not WHOLE and not (phi and is_conflict(phi)):
                continue
            if isinstance(count, int):
                late[scope, name] = join.phi([(end, value)], str(name))
            elif known is WHOLE:
                late[scope, name] = Invariant(unbound(specialisations_of(count)))
    return late
