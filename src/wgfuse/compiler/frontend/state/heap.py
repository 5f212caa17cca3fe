"""What the evaluator knows at one point of the program."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from wgfuse.compiler.frontend.values import Choice, Contents, Identity, Number, Ref


@dataclass(frozen=True)
class Aliasing:
    """Keeps Python's reference semantics where a kernel has to copy.

    Where paths meet and a name may refer to either of two arrays (or lists, or objects), the
    kernel copies the right one into a third. That is invisible until one of them is written and
    another is then read. So the copy is noted as a possible alias of its sources, a write makes
    all possible aliases stale, and a read of something stale is refused.
    """

    aliases: Mapping[Identity, frozenset[Identity]] = field(default_factory=dict)
    stale: Mapping[Identity, int] = field(default_factory=dict)  # With the line of the write.

    def of(self, identity: Identity) -> frozenset[Identity]:
        return self.aliases.get(identity, frozenset())

    def with_stale(self, identities: Iterable[Identity], line: int) -> Aliasing:
        return Aliasing(self.aliases, {**dict.fromkeys(identities, line), **self.stale})

    def linked(self, ones: Iterable[Identity], others: Iterable[Identity]) -> Aliasing:
        """The facts once each of `ones` may be any of `others`, or whatever those may be."""
        new = frozenset(ones)
        old = frozenset(each for other in others for each in (other, *self.of(other))) - new
        if not new or not old:
            return self
        added = {one: self.of(one) | old for one in new} | {one: self.of(one) | new for one in old}
        return Aliasing({**self.aliases, **added}, self.stale)

    def after_copies(
        self, copies: Iterable[tuple[Identity, Identity]], survives: Callable[[Identity], bool]
    ) -> Aliasing:
        """The facts after simultaneous (target, source) copies, about targets and survivors."""
        heirs: dict[Identity, list[Identity]] = {}
        for target, source in copies:
            heirs.setdefault(source, []).append(target)

        def successors(old: Identity) -> list[Identity]:
            return heirs.get(old, []) + ([old] if survives(old) else [])

        aliases = {}
        for old in {*self.aliases, *heirs}:
            group = frozenset(new for other in (old, *self.of(old)) for new in successors(other))
            for new in successors(old):
                if others := group - {new}:
                    aliases[new] = others
        stale = {new: line for old, line in self.stale.items() for new in successors(old)}
        return Aliasing(aliases, stale)

    def __or__(self, other: Aliasing) -> Aliasing:
        if other is self:
            return self
        aliases = {key: self.of(key) | other.of(key) for key in {*self.aliases, *other.aliases}}
        return Aliasing(aliases, {**other.stale, **self.stale})


# For the tags of some choices, the values that they can still have.
Facts = Mapping[Number, frozenset[int]]


def both(a: Facts, b: Facts) -> Facts:
    return {**a, **{tag: values & a.get(tag, values) for tag, values in b.items()}} if b else a


def either(cases: Sequence[Facts]) -> Facts:
    shared = (tag for tag in (cases[0] if cases else ()) if all(tag in case for case in cases))
    return {tag: frozenset().union(*(case[tag] for case in cases)) for tag in shared}


@dataclass
class State:
    """Contents are replaced, never changed in place, so a fork is one shallow copy."""

    heap: dict[Ref, Contents] = field(default_factory=dict)
    aliasing: Aliasing = field(default_factory=Aliasing)
    facts: Facts = field(default_factory=dict)

    def fork(self) -> State:
        return State(dict(self.heap), self.aliasing, self.facts)

    def options(self, value: object) -> dict[int, object]:
        """What a value can be here, by tag."""
        if not isinstance(value, Choice):
            return {0: value}
        every = dict(enumerate(value.options))
        return {tag: every[tag] for tag in sorted(self.facts.get(value.tag) or every)}

    def contents(self, ref: Ref) -> Contents:
        return self.heap[ref] if ref.shared is None else ref.shared
