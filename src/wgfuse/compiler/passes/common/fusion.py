"""Fuses loops of the same shape, so that an array statement's temporaries need no memory.

Two loops become one only if no pass of either touches an element that another pass of the other
stores. The order of the passes then does not matter, so loops that were parallel stay so.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.copying import access_counts, own_locals, unrolled
from wgfuse.compiler.passes.analysis.indices import AffineIndex
from wgfuse.compiler.passes.analysis.long_loops import LoopCosts
from wgfuse.compiler.passes.analysis.parallel_loops import Parallel, ParallelLoops
from wgfuse.core.errors import OutOfBits

FEWEST_PASSES = 24  # A shorter nest is written out anyway.
SHORT_LOOP = 4  # One so short is written out if it holds a long one, whose copies can then fuse.
MAX_DISTANCE = 200  # Statements between two loops.
MAX_STATEMENTS = 1500  # In a fused loop.

ORDER = "order"  # Whatever may fault, or be seen from outside, reads and writes this.

Code = list[ir.Statement]


def unroll_short_loops(kernel: ir.Kernel) -> bool:
    """As in `weights @ offsets`, whose three sums can then share each weight."""
    costs, changed = LoopCosts(kernel), dict[ir.Statement, Code]()
    for loop in ir.walk(kernel.body):
        match loop:
            case ir.For(_, ir.Const() as count, body) if 1 < count.value <= SHORT_LOOP:
                inner = [each for each in body if ir.blocks(each)]
                sums = [each for each in inner if isinstance(each, ir.For) and sums_only(each)]
                if len(inner) == len(sums) == 1 and costs.most(sums[0].count) >= FEWEST_PASSES:
                    changed[loop] = unrolled(loop, access_counts(kernel.body))
    ir.splice(kernel.body, changed)
    return bool(changed)


def sums_only(loop: ir.For) -> bool:
    written = ir.written(loop.body)
    scalars = all(isinstance(each, ir.Local) and each.size is None for each in written)
    return scalars and not any(isinstance(it, ir.Check | ir.Loop) for it in ir.walk(loop.body))


def fuse_loops(kernel: ir.Kernel, keep_parallel: bool) -> bool:
    """Returns whether it fused any. With `keep_parallel`, none of those joins a serial loop."""
    costs = LoopCosts(kernel)
    if not any(_candidates(block, costs)[1:] for block in ir.all_blocks(kernel.body)):
        return False
    fuser = _Fuser(kernel, costs, keep_parallel)
    for block in ir.all_blocks(kernel.body):
        fuser.fuse_in(block)
    if fuser.fused:
        _contract(kernel, fuser.fused)
    return bool(fuser.fused)


def _nest(loop: ir.For) -> list[ir.For]:
    """It and the loops inside it, as long as all else there only computes indices."""
    rest = [each for each in loop.body if not isinstance(each, ir.Let | ir.Load)]
    last = len(rest) == 1 and rest[0] is loop.body[-1]
    return [loop, *_nest(rest[0])] if last and isinstance(rest[0], ir.For) else [loop]


def _candidates(block: Code, costs: LoopCosts) -> list[ir.For]:
    loops = (each for each in block if isinstance(each, ir.For))
    return [loop for loop in loops if _passes(_nest(loop), costs) >= FEWEST_PASSES]


def _passes(nest: list[ir.For], costs: LoopCosts) -> int:
    return costs.most(nest[0].count) * (_passes(nest[1:], costs) if nest[1:] else 1)


class _Effects(NamedTuple):
    reads: set[object]
    writes: set[object]

    def must_precede(self, later: _Effects) -> bool:
        """A check may come sooner than code that has no effect."""
        clear = self.writes.isdisjoint(later.reads) and self.writes.isdisjoint(later.writes)
        return not (clear and self.reads & later.writes <= {ORDER})


def _effects(statement: ir.Statement) -> _Effects:
    reads: set[object] = set()
    writes: set[object] = set()
    for each in ir.walk([statement]):
        reads.update(operand for operand in ir.operands(each) if isinstance(operand, ir.Value))
        match each:
            case ir.Let(result):
                writes.add(result)
            case ir.Load(result, memory):
                writes.add(result)
                reads.add(memory)
            case ir.Store(ir.Buffer(write_once=True)):
                pass
            case ir.Store(memory):
                writes |= {memory, ORDER} if isinstance(memory, ir.Buffer) else {memory}
            case ir.Check() | ir.Loop():
                writes.add(ORDER)
    # An access may rely on a check above it, and a loop may be long only because one has failed.
    if not isinstance(statement, ir.Let):
        reads.add(ORDER)
    return _Effects(reads, writes)


def _arrays(things: set[object]) -> list[ir.Local]:
    return [it for it in things if isinstance(it, ir.Local) and (it.size or 0) >= FEWEST_PASSES]


class _Fuser:
    def __init__(self, kernel: ir.Kernel, costs: LoopCosts, keep_parallel: bool) -> None:
        self.fused: dict[ir.For, None] = {}
        self._kernel, self._costs, self._keep_parallel = kernel, costs, keep_parallel
        self._analysis = ParallelLoops(kernel)
        # Each nest is judged as the ones that it was made of, which the analysis has seen.
        self._parts: dict[ir.For, list[tuple[list[ir.For], list[ir.Access]]]] = {}
        self._kinds: dict[ir.For, tuple[bool, ...]] = {}
        for block in ir.all_blocks(kernel.body):
            for loop in loops if (loops := _candidates(block, costs))[1:] else ():
                self._parts[loop] = [(nest := _nest(loop), ir.accesses(loop.body))]
                verdicts = [self._analysis[each] for each in nest] if keep_parallel else []
                self._kinds[loop] = tuple(isinstance(each, Parallel) for each in verdicts)
        self._counts = access_counts(kernel.body)

    def fuse_in(self, block: Code) -> None:
        if sum(each in self._parts for each in block) < 2:
            return
        effects = {statement: _effects(statement) for statement in block}
        for loop in [each for each in block if isinstance(each, ir.For) and each in self._parts]:
            end = block.index(loop)
            for start, needed in self._reachable(block, end, effects):
                host = block[start]
                if isinstance(host, ir.For) and self._may_fuse(host, loop, effects):
                    rest = [each for each in block[start + 1 : end] if each not in needed]
                    block[start : end + 1] = [*reversed(needed), host, *rest]
                    self._fuse(host, loop)
                    effects[host] = _effects(host)
                    break

    def _reachable(
        self, block: Code, end: int, effects: dict[ir.Statement, _Effects]
    ) -> Iterator[tuple[int, Code]]:
        """The earlier loops that it could join, each with what must then move above that."""
        loop, needed = block[end], Code()
        for start in reversed(range(max(end - MAX_DISTANCE, 0), end)):
            statement = block[start]
            if ir.escapes([statement]) or _synchronises(statement):
                return
            blocking = any(effects[statement].must_precede(effects[each]) for each in needed)
            if statement in self._parts and not blocking:
                yield start, needed
            if blocking or effects[statement].must_precede(effects[loop]):
                if statement in self._parts:  # It is not worth moving a long loop.
                    return
                needed.append(statement)

    def _may_fuse(self, host: ir.For, loop: ir.For, effects: dict[ir.Statement, _Effects]) -> bool:
        shapes = [[each.count for each in self._parts[it][0][0]] for it in (host, loop)]
        if shapes[0] != shapes[1] or self._kinds[host] != self._kinds[loop]:
            return False
        if ir.escapes([loop]) or _synchronises(loop) or host.disjoint or loop.disjoint:
            return False
        first, second = effects[host], effects[loop]
        ordered = (loop, host) if ORDER in second.writes else (host,)
        if ORDER in first.writes and not all(map(_only_overflows, ordered)):
            return False
        if sum(1 for _ in ir.walk([host, loop])) > MAX_STATEMENTS:
            return False
        related = _arrays((first.reads | first.writes) & (second.reads | second.writes))
        if _arrays(first.writes) and _arrays(second.writes) and not related:
            return False  # It would gain little, and both arrays would need room at once.
        shared = first.writes & (second.reads | second.writes) | first.reads & second.writes
        return all(self._is_aligned(memory, host, loop) for memory in shared - {ORDER})

    def _is_aligned(self, memory: object, host: ir.For, loop: ir.For) -> bool:
        if not getattr(memory, "size", isinstance(memory, ir.Buffer)):
            return False
        ((nest, accesses),) = self._parts[loop]
        own = [each for each in accesses if each.memory == memory]
        for other_nest, others in self._parts[host]:
            theirs = [each for each in others if each.memory == memory]
            if not self._analysis.dependences.aligned(other_nest, theirs, nest, own):
                return False
        verdict = self._analysis[loop] if self._keep_parallel else None
        if isinstance(verdict, Parallel) and verdict.scans:
            # A scan's terms must not come from memory that its loop writes, so they must forward.
            stores = [it for it in ir.accesses(host.body) if isinstance(it, ir.Store)]
            body = _nest(host)[-1].body
            return all(each in body for each in stores if each.memory == memory) and not any(
                isinstance(each, ir.Store) for each in own
            )
        return True

    def _fuse(self, host: ir.For, loop: ir.For) -> None:
        nests = [self._parts[each][0][0] for each in (host, loop)]
        pairs = list(zip(*nests, strict=True))
        # The fused loops are newer than all that either carries, and older than their own locals.
        own = [[own_locals(each, self._counts) for each in pair] for pair in pairs]
        for (first, _), locals in zip(pairs, own, strict=True):
            first.born = ir.now()
            for local in locals[0] + locals[1]:
                local.born = ir.now()
        for first, second in pairs[:-1]:
            first.body[-1:-1] = [_renaming(second, first), *second.body[:-1]]
        first, second = pairs[-1]
        first.body += [_renaming(second, first), *second.body]
        self._parts[host] += self._parts.pop(loop)
        self.fused[host] = None


def _renaming(old: ir.For, new: ir.For) -> ir.Let:
    return ir.Let(old.index, "add", (new.index, ir.ZERO))


def _synchronises(statement: ir.Statement) -> bool:
    return any(isinstance(each, ir.Barrier | ir.Tick) for each in ir.walk([statement]))


def _only_overflows(loop: ir.For) -> bool:
    """Whether nothing that follows relies on its checks, nor is seen before them."""
    return all(
        it.site.exception is OutOfBits if isinstance(it, ir.Check) else not isinstance(it, ir.Loop)
        for it in ir.walk(loop.body)
    ) and not any(isinstance(it, ir.Buffer) and not it.write_once for it in ir.written(loop.body))


def _contract(kernel: ir.Kernel, fused: dict[ir.For, None]) -> None:
    """An array that only one loop uses, each pass its own item, shrinks to one item."""
    analysis, new = ParallelLoops(kernel), dict[ir.Statement, Code]()
    counts = access_counts(kernel.body)
    for host in fused:
        counters, arrays = [each.index for each in _nest(host)], dict[ir.Memory, list[ir.Access]]()
        for access in ir.accesses(host.body):
            arrays.setdefault(access.memory, []).append(access)
        for array, accesses in arrays.items():
            if not (isinstance(array, ir.Local) and array.size and counts[array] == len(accesses)):
                continue
            if array.born > host.born or not analysis.dependences.independent(host, accesses):
                continue
            forms = [analysis.indices.linear(access.index) for access in accesses]
            strides = {tuple(form.terms.get(each, 0) for each in counters) for form in forms}
            rests = [form.without(counters) for form in forms]
            spans = list(map(analysis.dependences.span, accesses, rests))
            low, high = min(each[0] for each in spans), max(each[1] for each in spans)
            if len(strides) > 1 or high - low >= min(strides.pop()):
                continue
            item = dataclasses.replace(array, size=high - low + 1, born=ir.now())
            for access, rest in zip(accesses, rests, strict=True):
                code = new[access] = []
                access.memory = item
                access.index = rest.plus(AffineIndex({}, -low)).computed(code)
                code.append(access)
    ir.splice(kernel.body, new)
