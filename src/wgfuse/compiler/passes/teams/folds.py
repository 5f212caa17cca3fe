"""How the partial results of two lanes become one, for each kind of reduction."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.nodes import Operand
from wgfuse.compiler.ir.ops import append, combined
from wgfuse.compiler.passes.analysis.reductions import Preference, Web

Code = list[ir.Statement]
Record = list[Operand]

SHUFFLED_AT_ONCE = 8
FEWEST_PACKED = 3
NEVER = ir.i32(-1)  # The time of a lane's last update, if it has made none.


@dataclass(frozen=True)
class Fold:
    """A lane's *record* has the web's number, then its payloads, and then when they were set."""

    web: Web

    @property
    def roots(self) -> list[ir.Local]:
        return [each.root for each in (self.web, *self.web.payloads)]

    @property
    def timed(self) -> bool:
        """Whether it matters which of two passes came first."""
        return self.web.update is None or bool(self.web.payloads)

    @property
    def types(self) -> list[ir.Type]:
        return [root.type for root in self.roots] + [ir.I32] * self.timed

    @property
    def identity(self) -> ir.Const | None:
        """What a lane starts from. None if that is the number from before the loop."""
        update, type = self.web.update, self.web.root.type
        if not isinstance(update, str):
            return None
        return ir.const(type, {"add": -0.0, "mul": 1, "and": -1}.get(update, 0))

    def combine(self, out: Code, first: Record, second: Record, checked: bool = True) -> Record:
        """A scan need not be `checked` for overflow, as its passes go on to check the true sums."""
        update = self.web.update
        if isinstance(update, str):
            if checked and self.web.overflow and update == "add":
                failed = append(out, "add_overflows", first[0], second[0])
                out.append(ir.Check(failed, self.web.overflow))
            return [append(out, update, first[0], second[0])]
        wins = _beats(out, update, second[0], first[0]) if update else ir.TRUE
        if self.timed:
            loses = _beats(out, update, first[0], second[0]) if update else ir.TRUE
            later = append(out, "lt", first[-1], second[-1])
            wins = append(out, "select", later, wins, append(out, "not", loses))
        return [append(out, "select", wins, b, a) for a, b in zip(first, second, strict=True)]


def at_once(fold: Fold, elements: int, subgroup: int) -> int:
    """How many of some elements are reduced together. Each needs cells of its own."""
    # With no shuffles, the cells are large, and an array of counts has more use for the room.
    most = min(subgroup, SHUFFLED_AT_ONCE) if subgroup > 1 else 4 if fold.types[0].floating else 1
    return min(most, 1 << (elements - 1).bit_length())


def packs(webs: Iterable[Web], subgroup: int) -> list[list[Web]]:
    """Variables of one kind, such as sums of floats, that are reduced as if they were an array.

    They then share most of their shuffles.
    """
    kinds: dict[Hashable, list[Web]] = {}
    for web in webs:
        if Fold(web).identity and not web.root.size and not web.payloads:
            kinds.setdefault((web.update, web.root.type, web.overflow), []).append(web)
    width = min(subgroup, SHUFFLED_AT_ONCE)
    cut = (alike[at : at + width] for alike in kinds.values() for at in range(0, len(alike), width))
    return [pack for pack in cut if len(pack) >= FEWEST_PACKED]


def combine_all(out: Code, folds: Sequence[Fold], first: Record, second: Record) -> Record:
    """For the records of several folds, end to end."""
    combined: Record = []
    for fold in folds:
        own = slice(len(combined), len(combined) + len(fold.types))
        combined += fold.combine(out, first[own], second[own])
    return combined


def _beats(out: Code, preference: Preference, new: Operand, old: Operand) -> Operand:
    pair = (new, old) if preference.less else (old, new)
    cases = [append(out, "le" if preference.equal else "lt", *pair)]
    if new.type.floating:
        nans = append(out, "isnan", new), append(out, "isnan", old)
        numbers = append(out, "not", nans[0]), append(out, "not", nans[1])
        with_nans = [
            (preference.new_nan, nans[0], numbers[1]),
            (preference.old_nan, numbers[0], nans[1]),
            (preference.both_nan, *nans),
        ]
        cases += [append(out, "and", a, b) for taken, a, b in with_nans if taken]
    return combined(out, "or", cases)
