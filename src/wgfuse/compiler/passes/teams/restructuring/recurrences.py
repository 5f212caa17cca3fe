"""Rewrites a loop that carries linear recurrences, `v = a * v + b`, or small state machines.

Its passes are cut into blocks. A parallel loop finds the map that each block applies to `v`, a
short serial one applies those in turn to find where each block starts, and another parallel loop
then makes the real passes from there. A block whose map does not hold for its start has its passes
made one by one instead.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.nodes import I32, ZERO, Const, Local, Operand, Value, i32
from wgfuse.compiler.ir.ops import append, load
from wgfuse.compiler.passes.analysis.indices import Indices
from wgfuse.compiler.passes.analysis.parallel_loops import recipe_for
from wgfuse.compiler.passes.analysis.reductions import Web
from wgfuse.compiler.passes.teams.restructuring.passes import (
    Code,
    SerialLoop,
    rounded_up,
    set_to,
)
from wgfuse.compiler.passes.teams.restructuring.soundness import Guard, is_sound
from wgfuse.compiler.passes.teams.restructuring.tangents import is_affine, with_tangent

MAX_BLOCKS = 1024
MAX_STAGES = 6
MAX_STATES = 4


def split_recurrences(serial: SerialLoop) -> Code | None:
    body = serial.loop.body
    if ir.escapes(body) or not serial.variables:
        return None
    recipes = {each: recipe_for(body, each) for each in serial.variables}
    recurrent: dict[Local, list[Const]] = {}  # With its states, or none if it is linear.
    for variable, recipe in recipes.items():
        web = serial.tracer.trace(variable)
        if not web or web.observers(list(recipe)):
            recurrent[variable] = _states(variable, web, serial.analysis.indices)
            in_order = [each for each in serial.statements if each in recipe]
            if not (recurrent[variable] or is_affine(in_order, variable)):
                return None

    def needs(variable: ir.Local) -> list[ir.Memory]:
        read = {each.memory for each in recipes[variable] if isinstance(each, ir.Load)}
        return [each for each in serial.lasting if each in read or each is variable]

    wanted = {each for variable in recurrent for each in needs(variable)}
    # Each needs all that its sources do, and so comes after them.
    stages = sorted((it for it in serial.variables if it in wanted), key=lambda it: len(needs(it)))
    if not recurrent or len(stages) < len(wanted) or len(stages) > MAX_STAGES:
        return None
    for at, variable in enumerate(stages):
        if set(needs(variable)) - set(stages[: at + 1]):
            return None
        if not serial.can_speculate(recipes[variable]):
            return None
    blocks = _Blocks(serial, recipes)
    for variable in stages:
        blocks.find_starts(variable, recurrent.get(variable))
    return blocks.finish()


def _states(variable: Local, web: Web | None, indices: Indices) -> list[Const]:
    """All that the loop may set it to, if those are a few constants."""
    if variable.type is ir.BOOL:
        return [ir.FALSE, ir.TRUE]
    pending, states = list(web.given if web and not web.update else ()), set[Const]()
    while pending:
        match indices.definitions.get(number := pending.pop(), number):
            case Const() as state:
                states.add(state)
            case ir.Let(_, "select", (_, *arms)):
                pending += arms
            case _:
                return []
    return sorted(states, key=lambda each: each.bits) if len(states) <= MAX_STATES else []


class _Blocks:
    """The arrays have a fixed size, so a loop with more passes than was guessed goes in rounds."""

    def __init__(self, serial: SerialLoop, recipes: dict[Local, set[ir.Statement]]) -> None:
        self._recipes = recipes
        self._serial, self._out, self._starts = serial, Code(), dict[Local, Local]()
        passes = serial.trips[serial.loop]
        self._most = min(2 ** math.ceil(math.log2(passes + 1) / 2), MAX_BLOCKS)
        self._length = -(-passes // self._most) | 1  # An odd stride spreads over memory's banks.
        size, out = self._most * self._length, self._out
        rounds = ir.For(Value(I32, hint="round"), rounded_up(out, serial.loop.count, size), [])
        out.append(rounds)
        self._code = code = rounds.body
        self._first = append(code, "mul", rounds.index, i32(size))
        self._passes = append(
            code, "min", append(code, "sub", serial.loop.count, self._first), i32(size)
        )
        self._count = rounded_up(code, self._passes, self._length)

    def find_starts(self, variable: Local, states: list[Const] | None) -> None:
        """Without `states`, it is a sum, an extreme or a last value, which a team can scan."""
        recipe, starts = self._recipes[variable], Local(variable.type, self._most, variable.name)
        maps = [] if states is None else self._maps(variable, states)
        blocks = self._each_block()
        code, start = blocks.body, load(blocks.body, variable)
        code.append(ir.Store(starts, blocks.index, start))
        one_by_one = dataclasses.replace(blocks, body=[])
        passes = self._passes_of(one_by_one, {}, recipe)
        if states is None:
            code += one_by_one.body
        else:
            found = [load(code, each, blocks.index) for each in maps]
            end, holds = (
                _looked_up(code, start, states, found) if states else _applied(code, start, *found)
            )
            code.append(ir.If(holds, [ir.Store(variable, ZERO, end)], one_by_one.body))
            passes.rare, blocks.location = True, None
        self._starts[variable] = starts

    def finish(self) -> Code:
        self._passes_of(self._each_block(), {}, None)
        return self._out

    def _each_block(self) -> ir.For:
        loop = self._serial.loop
        blocks = ir.For(Value(I32, hint="block"), self._count, [], born=loop.born)
        blocks.location = loop.location
        self._code.append(blocks)
        return blocks

    def _passes_of(
        self, blocks: ir.For, new: dict[Any, Any], only: set[ir.Statement] | None
    ) -> ir.For:
        """Adds the loop over a block's passes. The variables that are done start as they should."""
        code = blocks.body
        for variable, starts in self._starts.items():
            new[variable] = dataclasses.replace(variable, born=ir.now())
            code.append(ir.Store(new[variable], ZERO, load(code, starts, blocks.index)))
        before = append(code, "mul", blocks.index, i32(self._length))
        count = append(code, "min", append(code, "sub", self._passes, before), i32(self._length))
        loop, index = self._serial.stretch(code, append(code, "add", self._first, before), count)
        loop.location = None  # It is serial, but no obstacle that `explain` should name.
        loop.body += self._serial.one_pass(index, new, only)
        return loop

    def _maps(self, variable: Local, states: list[Const]) -> list[Local]:
        """The arrays that hold the numbers which make up each block's map."""
        blocks = self._each_block()
        ends = [self._end_from(blocks, variable, state) for state in states]
        numbers = ends or self._affine_map(blocks, variable)
        maps = [Local(variable.type, self._most, "maps") for _ in numbers]
        blocks.body += [ir.Store(it, blocks.index, x) for it, x in zip(maps, numbers, strict=True)]
        return maps

    def _end_from(self, blocks: ir.For, variable: Local, state: Const) -> Operand:
        blocks.body.append(ir.Store(own := Local(variable.type, None, "state"), ZERO, state))
        self._passes_of(blocks, {variable: own}, self._recipes[variable])
        return load(blocks.body, own)

    def _affine_map(self, blocks: ir.For, variable: Local) -> list[Operand]:
        """Its gain and its offset, and for floats the bounds that `is_sound` needs."""
        code, type = blocks.body, variable.type
        offset, gain = Local(type, None, "offset"), Local(type, None, "gain")
        guard = Guard(type) if type.floating else None
        code += [set_to(offset, 0), set_to(gain, 1), *(guard.start() if guard else ())]
        passes = self._passes_of(blocks, {variable: offset}, self._recipes[variable])
        if guard:
            guard.watch(passes.body, offset)
        with_tangent(passes.body, offset, gain)
        return [load(code, gain), load(code, offset), *(guard.bounds(code) if guard else ())]


def _applied(
    out: Code, start: Operand, gain: Operand, offset: Operand, *bounds: Operand
) -> tuple[Operand, Operand]:
    """A block's end, and whether that is right.

    Integers wrap alike in any order, and the real passes check them for overflow.
    """
    kept = append(out, "mul", gain, start)
    end = append(out, "add", kept, offset)
    return end, is_sound(out, start, kept, end, *bounds) if bounds else ir.TRUE


def _looked_up(
    out: Code, start: Operand, states: Sequence[Const], ends: Sequence[Operand]
) -> tuple[Operand, Operand]:
    """The same from a table. Until the loop has set the variable, it may be in another state."""
    end = start
    known: Operand = ir.FALSE
    for state, its_end in zip(states, ends, strict=True):
        same = append(out, "eq", start, state)
        if state.type.floating and state.value == 0:  # The two zeros are equal, but not the same.
            signs = (append(out, "copysign", ir.const(state.type, 1), it) for it in (start, state))
            same = append(out, "and", same, append(out, "eq", *signs))
        end, known = append(out, "select", same, its_end, end), append(out, "or", known, same)
    return end, known
