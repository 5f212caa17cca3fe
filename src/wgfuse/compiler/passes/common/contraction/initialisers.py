"""Runs a statement that sets many lines of a table again, for just one of those lines."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.copying import copied
from wgfuse.compiler.ir.ops import append
from wgfuse.compiler.passes.analysis.indices import AffineIndex
from wgfuse.compiler.passes.analysis.outline import Outline
from wgfuse.compiler.passes.analysis.prover import minus

Redirect = Callable[[ir.Store], list[ir.Statement]]  # The code to put in a store's place.


@dataclass(frozen=True)
class Initialiser:
    statement: ir.Statement
    stores: frozenset[ir.Store]
    line: AffineIndex  # The row, or the column, that they write.
    sweep: ir.For | None  # The loop that moves from line to line.
    needed: set[ir.Statement]  # What the stores depend on. It has no checks.
    own: set[ir.Local]  # What only those statements use.

    def replay(self, line: AffineIndex, redirect: Redirect) -> list[ir.Statement]:
        """Code that makes the stores to one line. It does nothing if there were none."""

        def pruned(block: list[ir.Statement]) -> list[ir.Statement]:
            out: list[ir.Statement] = []
            for each in filter(self.needed.__contains__, block):
                match each:
                    case ir.Store() if each in self.stores:
                        out += redirect(each)
                    case ir.For(index, count, body) if each is self.sweep:
                        distance = minus(line, self.line).times(self.line.terms[index])
                        wanted = distance.plus(AffineIndex({index: 1})).computed(out)
                        out.append(ir.Let(index, "add", (wanted, ir.ZERO)))
                        ends = append(out, "le", ir.ZERO, index), append(out, "lt", index, count)
                        out.append(ir.If(append(out, "and", *ends), pruned(body)))
                    case ir.If(condition, then, otherwise):
                        out.append(ir.If(condition, pruned(then), pruned(otherwise)))
                    case ir.For() | ir.Loop() | ir.Block():
                        out.append(dataclasses.replace(each, body=pruned(each.body)))
                    case _:
                        out.append(each)
            return out

        code = pruned([self.statement])
        new: dict[Any, Any] = {local: dataclasses.replace(local) for local in self.own}
        return copied(code if self.sweep else only_if_equal(line, self.line, code), new)


def only_if_equal(a: AffineIndex, b: AffineIndex, code: list[ir.Statement]) -> list[ir.Statement]:
    out: list[ir.Statement] = []
    out.append(ir.If(append(out, "eq", minus(a, b).computed(out), ir.ZERO), code))
    return out


def initialiser_of(
    statement: ir.Statement,
    lines: Mapping[ir.Store, AffineIndex],
    until: ir.Statement,
    outline: Outline,
) -> Initialiser | None:
    """None unless those stores could be made, a line at a time, up to the end of `until`."""
    line, *others = lines.values()
    moving = [outline.definitions[term] for term in line.terms if outline.defines(statement, term)]
    match moving:
        case _ if any(other != line for other in others):
            return None
        case []:
            sweep = None
        case [ir.For(index) as sweep] if abs(line.terms[index]) == 1:
            pass
        case _:
            return None
    unit = sweep or statement
    exits = [each for each in ir.walk([statement]) if isinstance(each, ir.Exit)]
    labels = {each.label for each in ir.walk([unit]) if isinstance(each, ir.Block)}
    if any(each.label not in labels for each in exits):
        return None

    meanwhile = range(outline.numbers[statement].start, outline.numbers[until].stop)
    needed: set[ir.Statement] = set()
    own: set[ir.Local] = set()
    pending: list[ir.Statement] = [*lines, *exits]
    while pending:
        each = pending.pop()
        if each in needed or not outline.holds(statement, each):
            continue
        needed.add(each)
        pending += outline.around(each)[:1]
        pending += filter(None, map(outline.definitions.get, ir.operands(each)))
        if isinstance(each, ir.Load):
            memory, accesses = each.memory, outline.accesses[each.memory]
            stores = [access for access in accesses if isinstance(access, ir.Store)]
            if not any(outline.numbers[store].start in meanwhile for store in stores):
                continue
            # What one pass hands to the next is older than the loop, or is set before it.
            if not isinstance(memory, ir.Local) or (sweep and memory.born < sweep.born):
                return None
            if not all(outline.holds(unit, access) for access in accesses):
                return None
            own.add(memory)
            pending += stores
    return Initialiser(statement, frozenset(lines), line, sweep, needed, own)
