"""The memory that a thread sees. An access out of bounds raises `IndexError`."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.interpreter.operations import junk
from wgfuse.compiler.ir.ops import LANES
from wgfuse.core.program import Words


class Visit(NamedTuple):
    lane: int
    workgroup: int
    barriers: int  # Those that it has passed, of the kind that covers the array.

    def overlaps(self, other: Visit) -> bool:
        ordered = self.workgroup == other.workgroup and self.barriers != other.barriers
        return self.lane != other.lane and not ordered


class PrivateArray:
    """An array that is not in scratch."""

    def __init__(self, local: ir.Local) -> None:
        self._items = [junk(local.type)] * (local.size or 0)

    def load(self, type: ir.Type, index: int) -> Any:
        return self._items[_checked(index)]

    def store(self, type: ir.Type, index: int, value: Any) -> None:
        self._items[_checked(index)] = value


class WordArray:
    """A buffer, or an array in scratch. An index counts numbers of the type that is accessed."""

    def __init__(self, words: Words) -> None:
        self._words = words
        self._views: dict[ir.Type, np.ndarray[Any, Any]] = {}

    def _view(self, type: ir.Type) -> np.ndarray[Any, Any]:
        if type not in self._views:
            whole = len(self._words) // type.words * type.words
            self._views[type] = self._words[:whole].view(ir.STORED[type])
        return self._views[type]

    def load(self, type: ir.Type, index: int) -> Any:
        if type in LANES:  # The last vector of a buffer may be cut short.
            first, width = _checked(index) * LANES[type][1], LANES[type][1]
            words = self._words[first + 1 : first + width].tolist()
            return (int(self._words[first]), *words, *[junk(ir.U32)] * width)[:width]
        number = self._view(type)[_checked(index)]
        return number if type.floating else bool(number) if type is ir.BOOL else int(number)

    def store(self, type: ir.Type, index: int, value: Any) -> None:
        self._view(type)[_checked(index)] = value


class Race(Exception):
    """Two lanes touched an element with no barrier in between, and one of them stored it."""


class SharedArray:
    """An array that lanes share. It remembers who has touched each element, to find races."""

    def __init__(self, array: ir.Shared) -> None:
        self._words = WordArray(np.full(array.words, junk(ir.U32), np.uint32))
        self._atomic = array.atomic
        self._stored: dict[int, set[Visit]] = {}
        self._loaded: dict[int, set[Visit]] = {}

    def forget(self) -> None:
        """All that the lanes of all workgroups have done is now in the past."""
        self._stored, self._loaded = {}, {}

    def load(self, type: ir.Type, index: int, visit: Visit) -> Any:
        value = self._words.load(type, index)
        self._touch(index * type.words, visit, self._loaded, self._stored)
        return value

    def store(self, type: ir.Type, index: int, value: Any, visit: Visit) -> None:
        if self._atomic:
            value = ir.const(type, value + self._words.load(type, index)).value
        self._words.store(type, index, value)
        rivals = [self._loaded] if self._atomic else [self._loaded, self._stored]
        self._touch(index * type.words, visit, self._stored, *rivals)

    def _touch(
        self, word: int, visit: Visit, log: dict[int, set[Visit]], *rivals: dict[int, set[Visit]]
    ) -> None:
        earlier = [each for rival in rivals for each in rival.get(word, ())]
        log[word] = {visit, *(each for each in log.get(word, ()) if visit.overlaps(each))}
        if any(visit.overlaps(each) for each in earlier):
            raise Race(word)


class LimbArray(WordArray):
    """A buffer of long integers. A store adds to one word, and carries into those above it."""

    def __init__(self, words: Words, limbs: int) -> None:
        super().__init__(words)
        self._limbs = limbs

    def store(self, type: ir.Type, index: int, value: Any) -> None:
        carry = value % 2**32
        for place in range(_checked(index), (index // self._limbs + 1) * self._limbs):
            carry, self._words[place] = divmod(int(self._words[place]) + carry, 2**32)


def scratch_for(kernel: ir.Kernel) -> dict[ir.Memory, WordArray]:
    """One thread's. Arrays that the compiler has given the same words do overlap."""
    words = np.full(kernel.scratch_words, junk(ir.U32), np.uint32)
    return {array: WordArray(words[at : at + array.words]) for array, at in kernel.scratch.items()}


def _checked(index: int) -> int:
    if index < 0:  # Python would count from the end.
        raise IndexError(index)
    return index
