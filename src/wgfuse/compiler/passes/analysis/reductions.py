"""Recognises what a loop carries from pass to pass as a sum, an extreme or a last value.

On its way through a pass, such a number moves through other variables and through selects. Those
make up its *web*, and each value that holds it is a *carrier*. A pass may only update a carrier, in
a way that can be regrouped. If it also looks at one, the web is a scan and not a reduction.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.ops import OPS
from wgfuse.core.errors import OutOfBits
from wgfuse.core.program import FaultSite

MAX_GUARDS = 4  # The other conditions that may be joined to the test for a new extreme.

_ASSOCIATIVE = {"add": "add", "sub": "add", "mul": "mul", "and": "and", "or": "or", "xor": "xor"}
_OVERFLOW_TESTS = {"add_overflows", "sub_overflows", "lt"}
_ORDER_OPS = {"lt", "le", "eq", "isnan", "not", "and", "or", "select", "min", "max"}


class Preference(NamedTuple):
    """The cases in which a new number takes the place of the extreme so far."""

    less: bool
    greater: bool
    equal: bool
    old_nan: bool = False
    new_nan: bool = False
    both_nan: bool = False

    @property
    def associative(self) -> bool:
        """NaN may beat all numbers or lose to all, or else be kept only if it comes first."""
        ordered = self.new_nan != self.old_nan or not (self.new_nan or self.both_nan)
        return self.less != self.greater and ordered


@dataclass(eq=False)
class Web:
    root: ir.Local  # The variable, or the array, that outlives the loop.
    # What updates it: the name of an operation, a preference, or None for plain assignment.
    update: str | Preference | None = None
    members: dict[ir.Memory, ir.Operand | None] = field(default_factory=dict)  # With its element.
    carriers: dict[ir.Operand, ir.Operand] = field(default_factory=dict)  # With its element.
    statements: set[ir.Statement] = field(default_factory=set)  # All that serves to update it.
    overflow: FaultSite | None = None
    assigned: bool = False  # Whether it is ever given a number regardless of what it held.
    payloads: list[Web] = field(default_factory=list)  # Set with an extreme, as is its position.

    @property
    def values(self) -> set[ir.Operand]:
        return {each.result for each in self.statements if isinstance(each, ir.Let | ir.Load)}

    @property
    def given(self) -> set[ir.Operand]:
        """The numbers that it is set to, if it has only plain assignments."""
        found: set[ir.Operand] = set()
        for statement in self.statements:
            match statement:
                case ir.Store(_, _, value):
                    found.add(value)
                case ir.Let(_, "select", (_, *arms)):
                    found.update(arms)
        return found - self.carriers.keys()

    def increments(self) -> dict[ir.Store, ir.Operand] | None:
        """What each store adds, if all it ever does is `root[k] += term`."""
        made = {it.result: it for it in self.statements if isinstance(it, ir.Let | ir.Load)}
        found = {}
        for store in (each for each in self.statements if isinstance(each, ir.Store)):
            match made.get(store.value) if isinstance(store.value, ir.Value) else None:
                case ir.Let(_, "add", args) if store.memory is self.root:
                    held, term = sorted(args, key=lambda arg: arg not in self.carriers)
                    if not (isinstance(held, ir.Value) and isinstance(made[held], ir.Load)):
                        return None
                    found[store] = term
                case _:
                    return None
        return found

    def observers(self, statements: Sequence[ir.Statement]) -> list[ir.Statement]:
        """Those that use it, or a payload, for anything else than to update them."""
        own = self.statements.union(*(each.statements for each in self.payloads))
        values = self.values.union(*(each.values for each in self.payloads))
        # Two extremes of the same numbers share the test of whether a new one is NaN.
        tests = (each for each in own if isinstance(each, ir.Let) and each.op == "isnan")
        values -= {each.result for each in tests if each.args[0] not in values}
        return [s for s in statements if s not in own and not values.isdisjoint(ir.operands(s))]


class Tracer:
    """Follows the numbers that one loop carries."""

    def __init__(self, loop: ir.For, private: Collection[ir.Memory]) -> None:
        self._body = loop.body
        self._statements = list(ir.walk(loop.body))
        self._private = private
        self._sources: set[object] = set()  # Those of the root that is being traced.
        self._lets = {each.result: each for each in self._statements if isinstance(each, ir.Let)}

    def webs(self, roots: Sequence[ir.Local]) -> list[Web] | ir.Local:
        """The webs, with payloads inside their extremes, or else a root that is not of one."""
        webs: list[Web] = []
        for root in roots:
            if not (web := self.trace(root)):
                return root
            webs.append(web)
        for key in [each for each in webs if isinstance(each.update, Preference)]:
            plain = (each for each in webs if each.update is None)
            key.payloads = [each for each in plain if self._shape(each) == self._shape(key)]
            webs = [each for each in webs if each not in key.payloads]
        return webs

    def trace(self, root: ir.Local) -> Web | None:
        web, known = Web(root, members={root: None}), 0
        self._sources = self._sources_of(root)
        while known < len(web.members):  # A variable may be read above the store that feeds it.
            known, web = len(web.members), Web(root, members=web.members)
            valid = [self._follow(statement, web) for statement in self._statements]
        if not all(valid) or (web.update is None and root.size):
            return None
        if web.update == "mul" and not root.type.floating:  # A part could overflow by itself.
            return None
        return None if web.assigned and web.update is not None else web

    def _follow(self, statement: ir.Statement, web: Web) -> bool:
        """Adds a statement to the web if it belongs there. False if it rules the web out."""
        carriers = web.carriers
        match statement:
            case ir.Load(result, memory, index) if memory in web.members:
                carriers[result] = web.members[memory] or index
            case ir.Store(memory, index, value) if value in carriers:
                if memory not in web.members and not self._may_join(memory, web):
                    return True
                scalar = isinstance(memory, ir.Local) and memory.size is None
                element = web.members.setdefault(memory, carriers[value] if scalar else None)
                web.statements.add(statement)
                return (element or index) == carriers[value]
            case ir.Store(memory) if memory in web.members:
                web.assigned = True
            case ir.Let(result) if result in self._sources and carriers:
                return self._follow_operation(statement, web)
            case ir.Check(failed, site) if site.exception in (OutOfBits, OverflowError):
                let = self._lets.get(failed) if isinstance(failed, ir.Value) else None
                tests = let and let.op in _OVERFLOW_TESTS and let.args[0].type in ir.LIMITS
                if let and tests and sum(arg in carriers for arg in let.args) == 1:
                    web.overflow = site
                    web.statements |= {let, statement}
                return True
            case _:
                return True
        web.statements.add(statement)
        return True

    def _may_join(self, memory: ir.Memory, web: Web) -> bool:
        """An array that is only filled from a variable, as by a running sum, is no part of it."""
        if not isinstance(memory, ir.Local) or memory not in self._sources:
            return False
        return memory in self._private and memory.size in (None, web.root.size)

    def _follow_operation(self, let: ir.Let, web: Web) -> bool:
        held = [arg for arg in let.args if arg in web.carriers]
        update: str | Preference | None = None
        if let.op in _ASSOCIATIVE and len(held) == 1 and (let.op != "sub" or held == [let.args[0]]):
            update = _ASSOCIATIVE[let.op]
        elif let.op in ("select", "min", "max") and (test := _OrderTest(let, self._lets, web)).key:
            if not (update := test.preference()):
                return True
            held = [test.key]
            web.statements |= test.statements
        elif let.op == "select" and (held := [arg for arg in let.args[1:] if arg in held]):
            web.assigned |= len(held) == 1
        else:
            return True
        web.carriers[let.result] = web.carriers[held[0]]
        web.statements.add(let)
        fits = update is None or web.update in (None, update)
        web.update = web.update or update
        return fits and len({web.carriers[each] for each in held}) == 1

    def _sources_of(self, root: ir.Local) -> set[object]:
        """All that may flow back to a root, as `peak - price` in a drawdown does not."""
        feeds: dict[object, list[object]] = {}
        for statement in self._statements:
            match statement:
                case ir.Store(memory, _, value) if memory is root or memory in self._private:
                    feeds.setdefault(memory, []).append(value)
                case ir.Load(result, memory):
                    feeds[result] = [memory]
                case ir.Let(result, op, args):
                    feeds[result] = list(args[op == "select" :])
        found, pending = set(), list[object]([root])
        while pending:
            found.add(each := pending.pop())
            pending += feeds.pop(each, ())
        return found

    def _shape(self, web: Web) -> Hashable:
        """Equal for two webs that take new numbers at the same times."""
        numbers = {memory: number for number, memory in enumerate(web.members)}
        homes = {each: id(block) for block in ir.all_blocks(self._body) for each in block}
        shapes: dict[ir.Operand, Hashable] = {}
        steps: list[Hashable] = []
        for statement in self._statements:
            match statement:
                case ir.Exit():
                    steps.append(statement)
                case ir.Load(result, memory) if statement in web.statements:
                    shapes[result] = homes[statement], numbers[memory], len(steps)
                case ir.Let(result, op, args) if statement in web.statements:
                    shapes[result] = op, args[0], *map(shapes.get, args[1:])
                case ir.Store(memory, _, value) if statement in web.statements:
                    steps.append((homes[statement], numbers[memory], shapes.get(value)))
        return tuple(steps)


class _OrderTest:
    """A choice between a carrier and one other number that goes only by how the two compare.

    There are just six ways in which they can, so trying each tells what the choice means.
    """

    def __init__(self, root: ir.Let, lets: dict[ir.Value, ir.Let], web: Web) -> None:
        self._root, self._lets, self._web = root, lets, web
        self.statements: set[ir.Statement] = set()
        self._keys: set[ir.Operand] = set()
        self._numbers: set[ir.Operand] = set()
        self._guards: set[ir.Operand] = set()
        self._compares = False
        self._expand(root)
        simple = len(self._keys) == len(self._numbers) == 1 and len(self._guards) <= MAX_GUARDS
        self.key = next(iter(self._keys)) if simple and self._compares else None

    def _involves(self, operand: ir.Operand, depth: int = 6) -> bool:
        let = self._lets.get(operand) if isinstance(operand, ir.Value) else None
        if operand in self._web.carriers:
            return True
        if not let or let.op not in _ORDER_OPS or not depth:
            return False
        return let.op == "isnan" or any(self._involves(arg, depth - 1) for arg in let.args)

    def _expand(self, let: ir.Let) -> None:
        self.statements.add(let)
        self._compares |= let.op in ("lt", "le", "min", "max")
        for arg in let.args:
            inner = self._lets.get(arg) if isinstance(arg, ir.Value) else None
            if arg in self._web.carriers:
                self._keys.add(arg)
            elif inner and self._is_part(inner):
                self._expand(inner)
            else:
                (self._guards if arg.type is ir.BOOL else self._numbers).add(arg)

    def _is_part(self, let: ir.Let) -> bool:
        return self._involves(let.result) and (
            let.result.type is ir.BOOL or self._holds_key(let.result)
        )

    def _holds_key(self, operand: ir.Operand, depth: int = 4) -> bool:
        let = self._lets.get(operand) if isinstance(operand, ir.Value) else None
        if operand in self._web.carriers or not let or not depth:
            return operand in self._web.carriers
        choices = let.args[-2:] if let.op in ("select", "min", "max") else ()
        return any(self._holds_key(each, depth - 1) for each in choices)

    def preference(self) -> Preference | None:
        cases = [(1.0, 0.0), (0.0, 1.0), (0.0, 0.0)]
        if self._root.result.type.floating:
            cases += [(math.nan, 0.0)]
            if not self._is_whole(*self._numbers):
                cases += [(0.0, math.nan), (math.nan, math.nan)]
        tables = set()
        for flags in itertools.product([False, True], repeat=len(self._guards)):
            guards = dict(zip(self._guards, flags, strict=True))
            tables.add(tuple(self._takes(old, new, guards) for old, new in cases))
        tables.discard((False,) * len(cases))
        if len(tables) != 1 or None in (table := tables.pop()):
            return None
        found = Preference(*map(bool, table))
        return found if found.associative else None

    def _is_whole(self, number: ir.Operand) -> bool:
        """Whether a float was made from an integer. No test for NaN is then left in the code."""
        let = self._lets.get(number) if isinstance(number, ir.Value) else None
        return bool(let and let.op in ("to_f32", "to_f64") and not let.args[0].type.floating)

    def _takes(self, old: float, new: float, guards: dict[ir.Operand, bool]) -> bool | None:
        """None if the device decides, as it does for the `min` of a NaN."""
        (number,), held = self._numbers, [old]  # The lists tell equal numbers apart.
        known: dict[Any, Any] = {**guards, self.key: held, number: [new]}

        def value(operand: ir.Operand) -> Any:
            if operand not in known:
                assert isinstance(operand, ir.Value)
                known[operand] = evaluate(self._lets[operand])
            return known[operand]

        def evaluate(let: ir.Let) -> Any:
            if let.op == "select":
                chosen = value(let.args[0])
                return None if chosen is None else value(let.args[1 if chosen else 2])
            args = list(map(value, let.args))
            if None in args:
                return None
            if let.op in ("min", "max"):
                args.sort(key=lambda arg: arg is not held)
                nan = any(math.isnan(arg[0]) for arg in args)
                return None if nan else (min if let.op == "min" else max)(args)
            meaning: Any = OPS[let.op].fold
            return bool(meaning(*(arg[0] if isinstance(arg, list) else arg for arg in args)))

        result = evaluate(self._root)
        return None if result is None else result is not held
