"""Turns draws of single words into as few Philox blocks as possible.

A block has four words. Draws that lie within four words of each other form a group, which makes at
most one new block. If it is known where in a block the group starts, each draw is just a lane of
that. If not, as when threads have drawn different numbers of words, the group selects its words
from the new block and from the last one, which is kept in variables. So threads that are out of
step still make their blocks together. A short loop is first unrolled until a pass takes whole
blocks.

A kept block is used only if its counter is the one that is wanted, so no draw can change.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeGuard

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.copying import copied
from wgfuse.compiler.ir.nodes import I32, U32, ZERO, Operand, Statement, Value, i32
from wgfuse.compiler.ir.ops import append, load
from wgfuse.compiler.passes.analysis import code_size
from wgfuse.compiler.passes.analysis.evolution import Evolution, difference
from wgfuse.compiler.passes.analysis.indices import AffineIndex, Indices
from wgfuse.compiler.passes.analysis.invariants import PINNED, Invariants
from wgfuse.compiler.passes.analysis.ranges import Interval
from wgfuse.compiler.passes.common.induction import merge_overflow_checks
from wgfuse.compiler.passes.common.simplify import simplify
from wgfuse.core.philox import WORDS
from wgfuse.core.tuning import Tuning

# What unrolling may add to one loop, and to a kernel, in the units of `code_size`.
LOOP_BUDGET, KERNEL_BUDGET = 800, 3_000
ON_HARDWARE = 2  # So many times both of those. A GPU's driver compiles faster than LLVM.
MAX_OPEN = 8  # A draw is compared with so many earlier groups.

Code = list[Statement]
Words = list[Operand]

_NO_BLOCK = ir.const(U32, ir.UINT_MAX)  # A stream ends before this counter.


class _Draw(NamedTuple):
    """The operands of a `draw`, which `word_at` explains."""

    gaps: tuple[Operand, ...]
    identity: tuple[Operand, ...]
    position: Operand


def _parts(draw: ir.Let) -> _Draw:
    return _Draw(draw.args[:3], draw.args[3:-1], draw.args[-1])


def _is_draw(statement: Statement) -> TypeGuard[ir.Let]:
    return isinstance(statement, ir.Let) and statement.op == "draw"


def _draws(block: Code) -> list[ir.Let]:
    return list(filter(_is_draw, ir.walk(block)))


def lower_draws(kernel: ir.Kernel, tuning: Tuning, lockstep: bool = True) -> bool:
    """`lockstep` says that a thread pays for each branch that its neighbours take."""
    if not _draws(kernel.body):
        return False
    if _unroll_loops(kernel, tuning):
        kernel.body[:] = simplify(kernel).body
    evolution = Evolution(kernel.body, low_words=True)
    merge_overflow_checks(kernel, evolution)
    for block in ir.all_blocks(kernel.body):
        _hoist_from_guards(block, evolution)
    _Lowering(kernel, evolution, lockstep).run()
    return True


# Unrolling


def _unroll_loops(kernel: ir.Kernel, tuning: Tuning) -> bool:
    evolution, scale = Evolution(kernel.body, low_words=True), ON_HARDWARE if tuning.hardware else 1
    candidates: list[tuple[int, int, ir.For | ir.Loop]] = []
    for loop in evolution.steps:
        assert isinstance(loop, ir.For | ir.Loop)
        innermost = not any(each in evolution.steps for each in ir.walk(loop.body))
        if innermost and (times := _passes_to_a_block(loop, evolution)) > 1:
            draws = set(_draws(loop.body))
            rest = (each for each in ir.walk(loop.body) if each not in draws)
            size = sum(code_size.FOR_GPU.own(kernel, each) for each in rest)
            candidates.append((size * (times - 1), times, loop))
    unrolled: dict[Statement, Code] = {}
    total = 0
    for growth, times, loop in sorted(candidates, key=lambda each: each[0]):
        if growth <= scale * LOOP_BUDGET and (total := total + growth) <= scale * KERNEL_BUDGET:
            unrolled[loop] = _unrolled(loop, times)
    ir.splice(kernel.body, unrolled)
    return bool(unrolled)


def _passes_to_a_block(loop: ir.For | ir.Loop, evolution: Evolution) -> int:
    """After so many passes, its draws are at the same places in their blocks again."""
    if not (draws := _draws(loop.body)) or ir.diverts(loop.body) or ir.is_collective(loop):
        return 1
    invariants, stride = Invariants(loop), WORDS
    steps = dict(evolution.steps[loop].values())
    starts = {head: evolution.starts.get(head, AffineIndex({head: 1})) for head in steps}
    if isinstance(loop, ir.For):
        steps[loop.index], starts[loop.index] = AffineIndex({}, 1), AffineIndex({})
    for gaps, identity, position in map(_parts, draws):
        terms, constant = evolution.form(position)
        step, start = AffineIndex({}), AffineIndex({}, constant)
        for term, factor in terms.items():
            step = step.plus(steps.get(term, AffineIndex({})).times(factor))
            start = start.plus(starts.get(term, AffineIndex({term: 1})).times(factor))
        # Without knowing where blocks begin, a pass that nearly fills one would gain little.
        pays = abs(step.constant) <= WORDS // 2 or len(evolution.residues(start, WORDS)) == 1
        if pays and not step.terms and all(map(invariants.has, (*gaps, *identity))):
            stride = math.gcd(stride, step.constant)
    return WORDS // stride


def _unrolled(loop: ir.For | ir.Loop, times: int) -> Code:
    """A `For` leaves between two copies of its body, if its count is not a multiple of `times`."""
    body, out = Code(), Code()
    if isinstance(loop, ir.Loop):
        loop.body = [each for _ in range(times) for each in copied(loop.body, {})]
        return [loop]
    outer, label = Value(I32), ir.Label()
    first = append(body, "mul", outer, i32(times))
    for turn in range(times):
        index = append(body, "add", first, i32(turn))
        if turn:
            body.append(ir.If(append(body, "le", loop.count, index), [ir.Exit(label)]))
        body += copied(loop.body, {loop.index: index})
    places = times.bit_length() - 1  # This divides, rounding up. Unsigned, the sum cannot overflow.
    count = append(out, "to_u32", append(out, "max", loop.count, ZERO))
    count = append(out, "shr", append(out, "add", count, _word(times - 1)), _word(places))
    whole = replace(loop, index=outer, count=append(out, "to_i32", count), body=body)
    return [*out, ir.Block([whole], label)]


# Guards


def _hoist_from_guards(block: Code, evolution: Evolution) -> None:
    """Makes draws ahead of their branches, where several in a row read neighbouring words.

    A lane of a team tests each pass that it is dealt against the end of the loop. Behind those
    tests, its draws could not form a group.
    """
    guards = [each for each in block if isinstance(each, ir.If) and not each.otherwise]
    own = {guard: [x for x in guard.then if _is_draw(x)] for guard in guards}
    sharing: dict[ir.If, None] = {}
    for one, other in itertools.pairwise(guard for guard in guards if own[guard]):
        last, first = (evolution.form(x.args[-1]) for x in (own[one][-1], own[other][0]))
        terms, gap = difference(first, last)
        if not terms and 0 < gap < WORDS:
            sharing |= {one: None, other: None}
    for guard in sharing:
        made: dict[Operand, Statement] = {
            each.result: each for each in guard.then if isinstance(each, ir.Let | ir.Load)
        }
        moved: set[Statement] = set()
        pending: list[Operand] = [draw.result for draw in own[guard]]
        while pending:
            if source := made.pop(pending.pop(), None):
                moved.add(source)
                pending += ir.operands(source)
        if all(isinstance(each, ir.Let) and each.op not in PINNED for each in moved):
            at = block.index(guard)
            block[at:at] = [each for each in guard.then if each in moved]
            guard.then[:] = [each for each in guard.then if each not in moved]


# Blocks


def _word(value: int) -> ir.Const:
    return ir.const(U32, value)


class _KeptBlock:
    """The last block of a stream, and its counter."""

    def __init__(self, identity: tuple[Operand, ...]) -> None:
        self._identity = identity
        self._counter = ir.Local(U32, None, "counter")
        self._words = [ir.Local(U32, None, "word") for _ in range(WORDS)]

    def emptied(self) -> Code:
        return self.holding(_NO_BLOCK, [_word(0)] * WORDS)

    def holding(self, counter: Operand, words: Words) -> Code:
        pairs = zip([self._counter, *self._words], [counter, *words], strict=True)
        return [ir.Store(variable, ZERO, value) for variable, value in pairs]

    def made(self, out: Code, counter: Operand) -> Words:
        block = append(out, "philox", counter, *self._identity)
        return [append(out, "lane", block, i32(lane)) for lane in range(WORDS)]

    def fetched(self, out: Code, counter: Operand, needed: Operand = ir.TRUE) -> Words:
        """That block, which is made only if it is `needed` and is not the one that is kept."""
        missing = append(out, "not", append(out, "eq", load(out, self._counter), counter))
        anew = Code()
        anew += self.holding(counter, self.made(anew, counter))
        out.append(ir.If(append(out, "and", needed, missing), anew))
        return self.words(out)

    def words(self, out: Code) -> Words:
        return [load(out, word) for word in self._words]


@dataclass
class _Group:
    """Draws that come after the first on every path, and lie within a few words of it."""

    first: ir.Let
    lanes: range  # Where in its block the first may be.
    offsets: dict[ir.Let, Interval]  # The least and the most that each is past the first.
    previous: _Group | None  # One that is sure to have made the block of the word before the first.
    last_block: tuple[Operand, Words] | None = None  # With its counter, once it has been lowered.
    relayed: bool = False  # The block of the word before the first is sure to be the kept one.

    @property
    def reach(self) -> int:
        return max(high for _, high in self.offsets.values())

    @property
    def room(self) -> int:
        """If blocks begin at known places, a group ends with its block."""
        return WORDS - self.lanes[0] if len(self.lanes) == 1 else WORDS


class _Lowering:
    def __init__(self, kernel: ir.Kernel, evolution: Evolution, lockstep: bool) -> None:
        self._body, self._evolution, self._lockstep = kernel.body, evolution, lockstep
        self._indices, self._groups = Indices(kernel), list[_Group]()
        self._followed: set[ir.Let] = set()  # Another of the group is sure to come after these.
        self._kept: dict[Hashable, _KeptBlock] = {}
        self._stretches: dict[Hashable, list[AffineIndex]] = {}
        self._definitions: dict[Operand, tuple[int, Statement]] = {}
        for place, statement in enumerate(ir.walk(kernel.body)):
            match statement:
                case ir.Let(value) | ir.Load(value) | ir.For(value):
                    self._definitions[value] = place, statement
        # Where each kept block is emptied: at the start, or where its stream's identity is made.
        self._resets: dict[Statement | None, Code] = {}

    def run(self) -> None:
        self._gather(self._body, [])
        changes: dict[Statement, Code] = {}
        for loop, relay in self._relays():
            changes[loop] = self._start_relay(loop, relay) + changes.get(loop, [loop])
        for group in self._groups:
            changes |= self._lowered(group)
        for statement, resets in self._resets.items():
            if statement is None or isinstance(statement, ir.For):
                (statement.body if statement else self._body)[:0] = resets
            else:
                changes[statement] = changes.get(statement, [statement]) + resets
        ir.splice(self._body, changes)

    def _gather(self, block: Code, visible: list[_Group]) -> None:
        # On the CPU, it does not pay to make a block ahead of a branch that may not be taken.
        visible = [each for each in visible[-MAX_OPEN:] if self._lockstep or len(each.lanes) == 1]
        latest: dict[ir.Let, ir.Let] = {}  # Of each group, since the last branch.
        for statement in block:
            if _is_draw(statement):
                group = self._joined(statement, visible) or self._opened(statement, visible)
                if group.first in latest:
                    self._followed.add(latest[group.first])
                latest[group.first] = statement
            for inner in ir.blocks(statement):
                latest = {}
                self._gather(inner, [] if isinstance(statement, ir.For | ir.Loop) else visible)

    def _offsets(self, draw: ir.Let, visible: list[_Group]) -> Iterator[tuple[_Group, Interval]]:
        """How far a draw is past the start of each recent group of its stream, if that is known."""
        form = self._evolution.form
        for group in reversed(visible[-MAX_OPEN:]):
            if group.first.args[:-1] == draw.args[:-1]:
                apart = difference(form(draw.args[-1]), form(group.first.args[-1]))
                if offset := self._evolution.bounds(apart):
                    yield group, offset

    def _joined(self, draw: ir.Let, visible: list[_Group]) -> _Group | None:
        for group, (low, high) in self._offsets(draw, visible):
            if low >= 0 and high < group.room:
                group.offsets[draw] = low, high
                return group
        return None

    def _opened(self, draw: ir.Let, visible: list[_Group]) -> _Group:
        before = (each for each, offset in self._offsets(draw, visible) if offset == (WORDS, WORDS))
        previous = next((each for each in before if each.reach == WORDS - 1), None)
        lanes = self._evolution.residues(self._evolution.form(draw.args[-1]), WORDS)
        self._groups.append(group := _Group(draw, lanes, {draw: (0, 0)}, previous))
        visible.append(group)
        return group

    def _relays(self) -> Iterator[tuple[ir.For, list[_Group]]]:
        """The loops whose groups of one stream take four words each, with no gap between passes.

        Each group hands its block to the next, so only the first pass can lack one.
        """
        groups = {group.first: group for group in self._groups}
        for loop in self._evolution.steps:
            if isinstance(loop, ir.For) and loop.width == 1 and not loop.forks:
                streams: dict[Hashable, list[_Group]] = {}
                for draw in filter(groups.__contains__, _draws(loop.body)):
                    streams.setdefault(_parts(draw).identity, []).append(groups[draw])
                yield from ((loop, it) for it in streams.values() if self._is_relay(loop, it))

    def _is_relay(self, loop: ir.For, groups: list[_Group]) -> bool:
        whole = (it.reach == WORDS - 1 and it.first in loop.body for it in groups)
        linked = (later.previous is earlier for earlier, later in itertools.pairwise(groups))
        if len(groups[0].lanes) == 1 or not (all(whole) and all(linked)):
            return False
        gaps, identity, position = _parts(groups[0].first)
        index, inside = self._indices.linear(position), set(ir.walk([loop]))
        sources = (self._definitions[x][1] for x in (*gaps, *identity) if x in self._definitions)
        return (
            index.terms.get(loop.index) == WORDS * len(groups)
            and inside.isdisjoint(sources)
            and all(map(Invariants(loop).has, index.without([loop.index]).terms))
        )

    def _start_relay(self, loop: ir.For, groups: list[_Group]) -> Code:
        """What comes before the loop."""
        draw, invariants, out = _parts(groups[0].first), Invariants(loop), Code()
        terms, constant = self._indices.linear(draw.position).without([loop.index])
        start: Operand = i32(constant)
        for term, factor in terms.items():
            start = append(
                out, "add", start, append(out, "mul", invariants.hoisted(term), i32(factor))
            )
        number, lane = _place(out, start, 0)
        begun = append(out, "lt", _word(0), lane)
        self._kept_for(draw).fetched(out, _counter(out, draw.gaps, number), begun)
        for group in groups:
            group.relayed = True
        return invariants.ahead + out

    def _stretch_of(self, draw: _Draw) -> int:
        """A loop may read several stretches of a stream side by side. They are numbered from 0."""
        form = self._evolution.form(draw.position)
        sources = (self._definitions[term] for term in form.terms if term in self._definitions)
        loops = [(place, each.index) for place, each in sources if isinstance(each, ir.For)]
        if not loops:
            return 0
        _, index = max(loops)
        seen = self._stretches.setdefault((draw.identity, index), [])
        for number, other in enumerate(seen):
            apart = self._evolution.bounds(difference(form, other))
            if apart and max(map(abs, apart)) < abs(form.terms[index]):
                return number
        seen.append(form)
        return len(seen) - 1

    def _kept_for(self, draw: _Draw) -> _KeptBlock:
        if (key := (draw.identity, self._stretch_of(draw))) not in self._kept:
            kept = self._kept[key] = _KeptBlock(draw.identity)
            # Whenever any of the identity is computed again, so is the last of it.
            sources = [self._definitions[x] for x in set(draw.identity) if x in self._definitions]
            self._resets.setdefault(max(sources)[1] if sources else None, []).extend(kept.emptied())
        return self._kept[key]

    def _lowered(self, group: _Group) -> dict[Statement, Code]:
        """The words come from the block that has the group's last, and from the one before it."""
        draw, out = _parts(group.first), Code()
        kept, reach = self._kept_for(draw), group.reach
        ends = sorted((lane + reach) % WORDS for lane in group.lanes)
        number, end = _place(out, draw.position, reach)
        counter = older_counter = _counter(out, draw.gaps, number)
        older: Words = [_word(0)] * WORDS
        if straddles := ends[0] < reach:
            if group.previous and group.previous.last_block:
                older_counter, older = group.previous.last_block
            elif group.relayed:
                older = kept.words(out)
            else:
                older_counter = _counter(out, draw.gaps, append(out, "sub", number, _word(1)))
                older = kept.fetched(out, older_counter, append(out, "lt", end, _word(reach)))
        newer = kept.made(out, counter) if ends[-1] <= reach else kept.fetched(out, counter)
        group.last_block = counter, newer
        out += kept.holding(counter, newer) if group.relayed else []
        words = _shifted(out, (older + newer)[WORDS - reach :], end, ends, reach + 1)

        changes: dict[Statement, Code] = {}
        for each, (low, high) in group.offsets.items():
            code = changes[each] = out if each is group.first else []
            offset: Operand = _word(low)
            if low < high:
                pair = (append(code, "to_u32", x) for x in (each.args[-1], draw.position))
                offset = append(code, "sub", *pair)
            word = words[low]
            for other in range(low + 1, high + 1):
                is_other = append(code, "eq", offset, _word(other))
                word = append(code, "select", is_other, words[other], word)
            code.append(ir.Let(each.result, "or", (word, _word(0))))  # The IR has no plain copy.
            # The next group will want the block that has this word.
            if each not in self._followed and not group.relayed:
                behind: Operand = ir.FALSE
                if straddles:
                    behind = append(code, "lt", append(code, "add", end, offset), _word(reach))
                pairs = zip([older_counter, *older], [counter, *newer], strict=True)
                chosen = [append(code, "select", behind, *pair) for pair in pairs]
                code += kept.holding(chosen[0], chosen[1:])
        return changes


def _place(out: Code, position: Operand, offset: int) -> tuple[Operand, Operand]:
    """The number of the block that has the word so far past a position, and that word's lane."""
    if position.type is I32:
        position = append(out, "to_u32", position)
    position = append(out, "add", position, ir.const(position.type, offset))
    number = append(out, "shr", position, ir.const(position.type, 2))
    if position.type is not U32:
        number, position = append(out, "to_u32", number), append(out, "to_u32", position)
    return number, append(out, "and", position, _word(WORDS - 1))


def _counter(out: Code, gaps: tuple[Operand, ...], number: Operand) -> Operand:
    first, earlier, skipped = gaps
    gap = append(out, "select", append(out, "lt", number, first), earlier, skipped)
    return append(out, "add", number, gap)


def _shifted(out: Code, words: Words, by: Operand, options: list[int], count: int) -> Words:
    """So many of the words from number `by` on, which is one of `options`: a barrel shifter."""
    for bit in 2, 1:
        if len({option & bit for option in options}) == 1:
            words = words[options[0] & bit :]
        else:
            stays = append(out, "eq", append(out, "and", by, _word(bit)), _word(0))
            pairs = zip(words, words[bit:], strict=False)
            words = [append(out, "select", stays, *pair) for pair in pairs]
    return words[:count]
