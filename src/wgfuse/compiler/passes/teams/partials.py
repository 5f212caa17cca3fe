"""Each lane's own part of a reduction or a scan, from before its loop until after."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.nodes import I32, ZERO, Local, Operand, Value
from wgfuse.compiler.ir.ops import append, load
from wgfuse.compiler.passes.teams.accesses import Router
from wgfuse.compiler.passes.teams.collectives import Collectives, TeamReduction
from wgfuse.compiler.passes.teams.folds import NEVER, Code, Fold, Record, packs
from wgfuse.compiler.passes.teams.homes import CELL_WORDS
from wgfuse.compiler.passes.teams.regions import FEW_SCANNED

# Adds a load or a store to sequential code, wherever its array now is.
Accessor = Callable[[Code, ir.Access], None]


class Partial:
    def __init__(self, fold: Fold, body: Code, slot: Value) -> None:
        """It changes the loop's `body` to update `variables`, which hold a lane's record."""
        self.fold = fold
        self.variables = [dataclasses.replace(root) for root in fold.roots]
        self._observers = fold.web.observers(list(ir.walk(body)))
        self._start: Record = []
        self._total: Record = []
        if fold.timed:
            self.variables.append(self._timed(body, slot))
        own = dict[ir.Memory, Local](zip(fold.roots, self.variables, strict=False))
        for access in ir.accesses(body):
            access.memory = own.get(access.memory, access.memory)

    def _timed(self, body: Code, slot: Value) -> Local:
        """Has the slot of the pass that last set the number go wherever that goes."""
        web = self.fold.web
        twins = {member: Local(I32, None, "when") for member in web.members}
        times: dict[Operand, Operand] = {}
        new: dict[ir.Statement, Code] = {}
        for statement in (each for each in ir.walk(body) if each in web.statements):
            code = new[statement] = [statement]
            match statement:
                case ir.Load(result, memory):
                    times[result] = load(code, twins[memory])
                case ir.Let(result, "select", (test, *arms)) if result in web.carriers:
                    times[result] = append(
                        code, "select", test, *(times.get(x, slot) for x in arms)
                    )
                case ir.Store(memory, _, value):
                    code.append(ir.Store(twins[memory], ZERO, times.get(value, slot)))
        ir.splice(body, new)
        return twins[web.root]

    def start(self, out: Code, access: Accessor) -> None:
        fold = self.fold
        out.append(loop := ir.For(Value(I32, hint="i"), ir.i32(fold.web.root.size or 1), []))
        for root, variable in zip(fold.roots, self.variables, strict=False):
            first = fold.identity or _loaded(loop.body, access, root, loop.index)
            loop.body.append(ir.Store(variable, loop.index if root.size else ZERO, first))
        if fold.timed:
            out.append(ir.Store(self.variables[-1], ZERO, NEVER))

    def get(self, out: Code, element: Operand) -> Record:
        """Booleans travel as integers, as NVIDIA's driver has got their reductions wrong."""
        record = (load(out, it, element if it.size else ZERO) for it in self.variables)
        return [append(out, "to_i32", it) if it.type is ir.BOOL else it for it in record]

    def put(self, out: Code, element: Operand, record: Record, access: Accessor) -> None:
        """Leaves the team's result in the variables that the loop used to update."""
        fold, pairs = self.fold, zip(record, self.fold.types, strict=True)
        own = [append(out, "lt", ZERO, x) if type is ir.BOOL else x for x, type in pairs]
        if fold.identity:
            own = fold.combine(out, [_loaded(out, access, fold.web.root, element)], own)
        for root, value in zip(fold.roots, own, strict=False):
            access(out, ir.Store(root, element if root.size else ZERO, value))

    def settle(self, out: Code, team: Collectives, turns: Code, chunk: int | None) -> None:
        """For a scan, once each lane has its own total. The passes then see the true values."""
        fold, own = self.fold, Record(load(out, each) for each in self.variables)
        before = Record(load(out, root) for root in fold.roots) + [NEVER] * fold.timed
        exact = not (fold.identity and own[0].type.floating)
        # For floats, each level costs an addition in every pass.
        shuffles = exact or (chunk is not None and chunk <= FEW_SCANNED)
        offsets, self._total = team.scan(out, fold, own, before, shuffles)

        def in_full(code: Code, record: Record) -> Record:
            for offset in offsets:
                record = fold.combine(code, offset, record, checked=False)
            return record

        if exact or not fold.identity:
            self._start = in_full(out, offsets.pop(0))
            return
        # A float must be put together just as the offsets of the next lane were.
        self._start, new = [fold.identity], dict[ir.Statement, Code]()
        for observer in self._observers:
            code = new[observer] = []
            seen = dict.fromkeys(x for x in ir.operands(observer) if x in fold.web.carriers)
            ir.substitute([observer], {each: in_full(code, [each])[0] for each in seen})
            code.append(observer)
        ir.splice(turns, new)

    def restart(self, out: Code) -> None:
        out += [ir.Store(it, ZERO, x) for it, x in zip(self.variables, self._start, strict=True)]

    def finish_scan(self, out: Code) -> None:
        out += [ir.Store(it, ZERO, x) for it, x in zip(self.fold.roots, self._total, strict=False)]


def reduce_partials(
    out: Code,
    partials: Sequence[Partial],
    team: Collectives,
    access: Accessor,
    router: Router,
    uniform: bool = False,
) -> None:
    left = {each.fold.web: each for each in partials}
    packed = [[left.pop(web) for web in pack] for pack in packs(list(left), team.subgroup)]
    reductions = [_as_elements(pack, access) for pack in packed]
    reductions += [_end_to_end(batch, access, router) for batch in _batches([*left.values()])]
    team.reduce(out, reductions, uniform)


def _as_elements(pack: Sequence[Partial], access: Accessor) -> TeamReduction:
    def numbered(element: Operand) -> Partial:
        assert isinstance(element, ir.Const)
        return pack[int(element.value)]

    return TeamReduction(
        [pack[0].fold],
        len(pack),
        lambda out, element: numbered(element).get(out, ZERO),
        lambda out, element, record: numbered(element).put(out, ZERO, record, access),
    )


def _end_to_end(batch: Sequence[Partial], access: Accessor, router: Router) -> TeamReduction:
    root = batch[0].fold.web.root
    scatter = router.is_shared(root)

    def own_element(out: Code, statement: ir.Access) -> None:
        router.to_shared(out, statement, batch[0])
        out.append(statement)

    def get(out: Code, element: Operand) -> Record:
        return [number for each in batch for number in each.get(out, element)]

    def put(out: Code, element: Operand, record: Record) -> None:
        for each in batch:
            own, record = record[: len(each.variables)], record[len(each.variables) :]
            each.put(out, element, own, own_element if scatter else access)

    return TeamReduction([each.fold for each in batch], root.size or 1, get, put, scatter)


def _batches(partials: Sequence[Partial]) -> Iterator[list[Partial]]:
    """Those that are reduced together share their barriers, but each needs cells of its own."""
    batch: list[Partial] = []
    for partial in sorted(partials, key=lambda each: each.fold.web.root.size or 0):
        words = sum(type.words for each in (*batch, partial) for type in each.fold.types)
        if batch and (words > CELL_WORDS or partial.variables[0].size):
            yield batch
            batch = []
        batch.append(partial)
    if batch:
        yield batch


def _loaded(out: Code, access: Accessor, root: Local, element: Operand) -> Value:
    access(out, ir.Load(result := Value(root.type), root, element if root.size else ZERO))
    return result
