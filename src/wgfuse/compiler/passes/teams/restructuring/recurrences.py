"""Rewrites a loop that carries first-order linear recurrences, `v = a * v + b`.

Its passes are cut into blocks. A parallel loop finds the affine map that each block applies to `v`,
a short serial one applies those in turn to find where each block starts, and another parallel loop
then makes the real passes from there. For floats, a block whose map might be wrong by more than
rounding has its passes made one by one instead.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from typing import Any

import numpy as np

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.nodes import I32, ZERO, Local, Operand, Value, i32
from wgfuse.compiler.ir.ops import append, load
from wgfuse.compiler.passes.analysis.parallel_loops import recipe_for
from wgfuse.compiler.passes.analysis.reductions import Tracer
from wgfuse.compiler.passes.teams.restructuring.passes import (
    Code,
    SerialLoop,
    influenced,
    rounded_up,
)
from wgfuse.compiler.passes.teams.restructuring.tangents import is_affine, with_tangent

MAX_BLOCKS = 1024
MAX_STAGES = 6
MAX_GROWTH = 4  # What a start adds to a block's end may be so many times the larger of the two.


def split_recurrences(serial: SerialLoop) -> Code | None:
    body = serial.loop.body
    if ir.escapes(body) or not serial.variables:
        return None
    tracer = Tracer(serial.loop, serial.private)
    recipes = {each: recipe_for(body, each) for each in serial.variables}
    linear = []
    for variable, recipe in recipes.items():
        web = tracer.trace(variable)
        if not web or web.observers(list(recipe)):
            if not is_affine([each for each in serial.statements if each in recipe], variable):
                return None
            linear.append(variable)

    def needs(variable: ir.Local) -> list[ir.Memory]:
        read = {each.memory for each in recipes[variable] if isinstance(each, ir.Load)}
        return [each for each in serial.lasting if each in read or each is variable]

    wanted = {each for variable in linear for each in needs(variable)}
    # Each needs all that its sources do, and so comes after them.
    stages = sorted((it for it in serial.variables if it in wanted), key=lambda it: len(needs(it)))
    if not linear or len(stages) < len(wanted) or len(stages) > MAX_STAGES:
        return None
    for at, variable in enumerate(stages):
        if set(needs(variable)) - set(stages[: at + 1]):
            return None
        if not serial.can_speculate(recipes[variable]):
            return None
    return _Blocks(serial).run({it: (recipes[it], it in linear) for it in stages})


class _Blocks:
    """The arrays have a fixed size, so a loop with more passes than was guessed goes in rounds."""

    def __init__(self, serial: SerialLoop) -> None:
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

    def run(self, stages: dict[Local, tuple[set[ir.Statement], bool]]) -> Code:
        for variable, (recipe, linear) in stages.items():
            starts = Local(variable.type, self._most, variable.name)
            (self._solve if linear else self._scan)(variable, recipe, starts)
            self._starts[variable] = starts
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
        loop.body += self._serial.one_pass(index, new, only)
        return loop

    def _note_start(self, variable: Local, starts: Local) -> tuple[ir.For, Operand]:
        blocks = self._each_block()
        start = load(blocks.body, variable)
        blocks.body.append(ir.Store(starts, blocks.index, start))
        return blocks, start

    def _scan(self, variable: Local, recipe: set[ir.Statement], starts: Local) -> None:
        """For a sum, an extreme or a last value that a recurrence depends on."""
        self._passes_of(self._note_start(variable, starts)[0], {}, recipe)

    def _solve(self, variable: Local, recipe: set[ir.Statement], starts: Local) -> None:
        maps = self._maps(variable, recipe)
        blocks, start = self._note_start(variable, starts)
        code, blocks.location = blocks.body, None  # It is serial, but too short to be an obstacle.
        gain, offset, *bounds = (load(code, each, blocks.index) for each in maps)
        kept = append(code, "mul", gain, start)
        end = append(code, "add", kept, offset)
        if not bounds:  # Integers wrap alike in any order, and the real passes have the checks.
            code.append(ir.Store(variable, ZERO, end))
            return
        doubtful = dataclasses.replace(blocks, body=[])
        self._passes_of(doubtful, {}, recipe).rare = True
        sound = _is_sound(code, start, kept, end, *bounds)
        code.append(ir.If(sound, [ir.Store(variable, ZERO, end)], doubtful.body))

    def _maps(self, variable: Local, recipe: set[ir.Statement]) -> list[Local]:
        """For each block, its gain and its offset. For floats, then the bounds for `_is_sound`."""
        blocks, type = self._each_block(), variable.type
        code, offset, gain = blocks.body, Local(type, None, "offset"), Local(type, None, "gain")
        code += [_set(offset, 0), _set(gain, 1)]
        ahead = len(code)
        passes = self._passes_of(blocks, {variable: offset}, recipe)
        guard = _Guard(type) if type.floating else None
        if guard:
            code[ahead:ahead] = guard.start()
            guard.watch(passes.body, offset)
        with_tangent(passes.body, offset, gain)
        results: list[Operand] = [load(code, gain), load(code, offset)]
        results += guard.bounds(code) if guard else []
        maps = [Local(type, self._most, "maps") for _ in results]
        code += [ir.Store(it, blocks.index, x) for it, x in zip(maps, results, strict=True)]
        return maps


class _Guard:
    """Bounds what overflow and underflow could do to a block, for any start."""

    def __init__(self, type: ir.Type) -> None:
        self._type, self._limits = type, np.finfo(ir.STORED[type])
        self._peak = Local(type, None, "peak")  # Of the numbers on the way, from a start of zero.
        self._growth = Local(type, None, "growth")  # The most that the last few passes magnify.
        self._reach = Local(type, None, "reach")  # The peak of that.
        self._forgets = Local(ir.BOOL, None, "forgets")  # Whether some pass has a gain of zero.

    def start(self) -> Code:
        return [
            _set(self._peak, 0),
            _set(self._growth, 1),
            _set(self._reach, 1),
            _set(self._forgets, 0),
        ]

    def watch(self, body: Code, offset: Local) -> None:
        statements, one = list(ir.walk(body)), ir.const(self._type, 1)
        own = influenced(statements, {offset})
        tangents = with_tangent(body, offset, self._growth)
        new: dict[ir.Statement, Code] = {}
        for let in (each for each in statements if isinstance(each, ir.Let) and each in own):
            if let.op in ("add", "sub", "mul", "div"):
                code = new[let] = [let]
                _raise(code, self._peak, let.result)
                _raise(code, self._reach, tangents[let.result])
        ir.splice(body, new)
        size = append(body, "abs", load(body, self._growth))
        zero = append(body, "eq", size, ir.const(self._type, 0))
        body.append(
            ir.Store(self._forgets, ZERO, append(body, "or", load(body, self._forgets), zero))
        )
        larger = append(body, "select", append(body, "lt", one, size), size, one)
        body.append(ir.Store(self._growth, ZERO, larger))

    def bounds(self, out: Code) -> list[Operand]:
        """The size of a start that cannot overflow, and the share of it that underflow may cost."""
        type, limits, reach = self._type, self._limits, load(out, self._reach)
        room = append(out, "sub", ir.const(type, limits.max / 4), load(out, self._peak))
        loss = append(out, "mul", reach, ir.const(type, limits.tiny / limits.eps))
        loss = append(out, "select", load(out, self._forgets), ir.const(type, 0), loss)
        return [append(out, "div", room, reach), loss]


def _is_sound(
    out: Code, start: Operand, kept: Operand, end: Operand, ceiling: Operand, loss: Operand
) -> Operand:
    """Whether a block's map gives its end to within rounding. Any NaN makes this false."""
    type = start.type
    first, last = append(out, "abs", start), append(out, "abs", end)
    scale = append(out, "mul", append(out, "add", first, last), ir.const(type, MAX_GROWTH))
    lost = append(out, "mul", loss, append(out, "add", first, ir.const(type, 1)))
    as_written = append(out, "eq", first, ir.const(type, 0))
    tests = [
        append(out, "isfinite", end),
        append(out, "lt", first, ceiling),
        append(out, "le", append(out, "abs", kept), scale),
        append(out, "or", as_written, append(out, "le", lost, last)),
    ]
    return functools.reduce(lambda a, b: append(out, "and", a, b), tests)


def _set(variable: Local, number: int) -> ir.Store:
    return ir.Store(variable, ZERO, ir.const(variable.type, number))


def _raise(out: Code, peak: Local, number: Operand) -> None:
    """It passes over a NaN, which may be in a side of a choice that is not taken."""
    size, old = append(out, "abs", number), load(out, peak)
    out.append(ir.Store(peak, ZERO, append(out, "select", append(out, "lt", old, size), size, old)))
