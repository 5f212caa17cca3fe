"""Leaves the elements that a mask selects where they are, if they are only gone through in order.

    for i in range(n):                      for i in range(n):
        if test(i):                             mask[i] = test(i)
            picked[count] = value(i)            picked[i] = value(i)
            count += 1
    for k in range(count):                  for i in range(n):
        use(picked[k])                          if mask[i]:
                                                    use(picked[i])

That is what `z[m] = z[m] ** 2 + c[m]` comes to. It spares a team a scan and its gathers, and the
loops can then be fused.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
from typing import Any, NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.nodes import ZERO, Local, Operand, Value, i32
from wgfuse.compiler.ir.ops import append, load
from wgfuse.compiler.passes.analysis.indices import Indices

FEWEST_ELEMENTS = 48

Code = list[ir.Statement]


class _Filter(NamedTuple):
    """A nest whose `branch` only stores at a counter, which then rises if it was taken."""

    loops: list[ir.For]
    branch: ir.If
    counter: ir.Memory

    @property
    def shape(self) -> list[int]:
        return [it.count.value for it in self.loops if isinstance(it.count, ir.Const)]


def expand_selections(kernel: ir.Kernel) -> bool:
    """Returns whether it found any."""
    branches, selections = list[ir.If](), set[ir.Memory]()
    for block in ir.all_blocks(kernel.body):
        for loop in [each for each in block if isinstance(each, ir.For)]:
            if loop in block and (found := _as_filter(loop)):
                at = block.index(loop)
                users = _users(found, block[:at], block[at + 1 :])
                if users and (arrays := _selections(found, users, kernel)):
                    branches += _expand(found, users, block)
                    selections |= arrays
    if branches:
        indices = Indices(kernel)
        ir.splice(kernel.body, {it: _unguarded(it, selections, indices) for it in branches})
    return bool(branches)


def _as_filter(loop: ir.For) -> _Filter | None:
    loops = [loop]
    while loops[-1].body and isinstance(inner := loops[-1].body[-1], ir.For):
        loops.append(inner)
    match loops[-1].body[-4:]:
        case [
            ir.If(test, [ir.Store(_, place), *_] as stores, []) as branch,
            ir.Let(flag, "to_i32", (counted,)),
            ir.Let(risen, "add", terms),
            ir.Store(counter, _, stored),
        ] if counted is test and stored is risen and set(terms) == {place, flag}:
            found = _Filter(loops, branch, counter)
        case _:
            return None
    uses = [each for each in ir.accesses([loop]) if each.memory is counter]
    reads = ir.use_counts([loop])
    fits = len(found.shape) == len(loops) and math.prod(found.shape) >= FEWEST_ELEMENTS
    plain = all(isinstance(each, ir.Store) and each.index is place for each in stores)
    current = (
        len(uses) == 2 and uses[0] in loops[-1].body and getattr(uses[0], "result", 0) is place
    )
    alone = reads[place] == len(stores) + 1 and reads[risen] == 1 and ir.is_variable(counter)
    whole = not any(isinstance(each, ir.Exit) for each in ir.walk([loop]))
    return found if fits and plain and current and alone and whole else None


def _users(found: _Filter, before: Code, after: Code) -> list[ir.For]:
    """The plain loops that make a pass for each selected element, if the count began at zero.

    One that ran many times over would lose by it, where the mask selects little.
    """
    last = next((it for it in reversed(before) if found.counter in ir.written([it])), None)
    if not (isinstance(last, ir.Store) and last.value == ZERO):
        return []
    counts, users, size = set[Operand](), list[ir.For](), math.prod(found.shape)
    for statement in after:
        match statement:
            case ir.Load(result, found.counter):
                counts.add(result)
            case ir.Let(result, "min" | "max" as op, (count, ir.Const() as bound)) if (
                count in counts
            ):
                if bound.value >= size if op == "min" else bound.value <= 0:
                    counts.add(result)
            case ir.For(_, count, body) if count in counts:
                nested = any(isinstance(each, ir.For | ir.Loop) for each in ir.walk(body))
                users += [] if nested or ir.escapes(body) else [statement]
        if found.counter in ir.written([statement]):
            break
    return users


def _selections(found: _Filter, users: list[ir.For], kernel: ir.Kernel) -> set[ir.Memory] | None:
    """The arrays with an item for each selected element.

    None unless the users' counters only index those, and nothing else touches them.
    """
    counters, own = {loop.index for loop in users}, set[ir.Statement](found.branch.then)
    arrays = ir.written(found.branch.then)
    for loop in users:
        for each in ir.walk(loop.body):
            if isinstance(each, ir.Access) and each.index is loop.index:
                if isinstance(each, ir.Store) and each in loop.body:
                    arrays.add(each.memory)
                if each.memory not in arrays or getattr(each, "value", None) in counters:
                    return None
                own.add(each)
            elif not counters.isdisjoint(ir.operands(each)):
                return None
    roomy = all(isinstance(it, Local) and (it.size or 0) >= math.prod(found.shape) for it in arrays)
    private = all(it in own for it in ir.accesses(kernel.body) if it.memory in arrays)
    return arrays if roomy and private else None


def _expand(found: _Filter, users: list[ir.For], block: Code) -> list[ir.If]:
    """Gives the branches that the users' bodies are now in."""
    shape, branch, body = found.shape, found.branch, found.loops[-1].body
    mask = Local(ir.BOOL, math.prod(shape), "mask", born=found.loops[0].born - 1)
    place = _flat(noted := Code(), [loop.index for loop in found.loops], shape)
    ir.splice(body, {branch: [*noted, ir.Store(mask, place, branch.condition), *branch.then]})
    rewritten, branches = ir.written([*users]), []
    coordinates: dict[ir.Memory, int] = {}  # The arrays that only hold a counter, by its axis.
    for store in ir.accesses(branch.then):
        store.index = place
        for axis, loop in enumerate(found.loops):
            if getattr(store, "value", None) is loop.index and store.memory not in rewritten:
                coordinates[store.memory] = axis
    for user in users:
        loops = [
            dataclasses.replace(user, index=Value(ir.I32), count=i32(n), body=[]) for n in shape
        ]
        for outer, inner in itertools.pairwise(loops):
            outer.body.append(inner)
        code, counters = loops[-1].body, [loop.index for loop in loops]
        new: dict[Any, Any] = {user.index: _flat(code, counters, shape)}
        for each in ir.accesses(user.body):
            if isinstance(each, ir.Load) and each.memory in coordinates:
                new[each.result] = counters[coordinates[each.memory]]
                ir.splice(user.body, {each: []})
        ir.substitute(user.body, new)
        branches.append(ir.If(load(code, mask, new[user.index]), user.body))
        code.append(branches[-1])
        block[block.index(user)] = loops[0]
    return branches


def _unguarded(branch: ir.If, selections: set[ir.Memory], indices: Indices) -> Code:
    """Other passes need straight code, so this computes what the mask leaves out, if it can."""
    out, selected = Code(), branch.condition
    for each in branch.then:
        if ir.blocks(each) or isinstance(each, ir.Exit):
            return [branch]
        if isinstance(each, ir.Access) and not ir.is_input(each.memory):
            low, high = indices.span(indices.linear(each.index)) or (-1, 0)
            if low < 0 or high >= (getattr(each.memory, "size", 0) or 0):
                return [branch]
    for each in branch.then:
        if isinstance(each, ir.Check):
            each.failed = append(out, "and", each.failed, selected)
        elif isinstance(each, ir.Load) and ir.is_input(each.memory):
            if isinstance(each.index, Value):
                each.index = append(out, "select", selected, each.index, ZERO)
        elif isinstance(each, ir.Store) and each.memory not in selections:
            assert isinstance(each.memory, Local)
            kept = load(out, each.memory, each.index)
            each.value = append(out, "select", selected, each.value, kept)
        out.append(each)
    return out


def _flat(out: Code, counters: list[Value], shape: list[int]) -> Operand:
    place: Operand = counters[0]
    for counter, count in zip(counters[1:], shape[1:], strict=True):
        place = append(out, "add", append(out, "mul", place, i32(count)), counter)
    return place
