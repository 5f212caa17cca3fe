"""Pads the rows of a matrix in a workgroup's memory, so that a warp's lanes use different banks.

Lanes that want different words of one bank are served one after another. Down a column of a matrix
whose width is a power of two, they all do.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.teams.regions import Layout, Nest
from wgfuse.compiler.passes.teams.survey import Survey

BANKS = 32  # Each is a word wide. A warp has as many lanes.
GAPS = 1, 2, 4, 8, 16
NARROWEST = 4  # A row is at least so many times as long as its gap.


class Padding(NamedTuple):
    """A `gap` follows each row of `pitch` elements."""

    pitch: int = 1
    gap: int = 0

    def place(self, index: int) -> int:
        return index + index // self.pitch * self.gap


def best_padding(
    nests: Mapping[ir.Access, Nest], layouts: Mapping[Nest, Layout], survey: Survey, words: int
) -> Padding:
    """For an array with these accesses, whose elements have so many `words`."""
    patterns, pitches = Counter[tuple[int, ...]](), set[int]()
    for access, nest in nests.items():
        terms, layout = survey.indices.linear(access.index).terms, layouts[nest]
        if layout.chunk != 1:  # Whatever chose that has seen to the banks.
            return Padding()
        factors = tuple(abs(terms.get(loop.index, 0)) for loop in nest.loops)
        patterns[_elements(factors, layout.strides, layout.across)] += round(survey.times[access])
        pitches.update(each for each in factors if each % 2 == 0)
    options = [Padding(it, gap) for it in sorted(pitches) for gap in GAPS if NARROWEST * gap <= it]

    def cost(padding: Padding) -> float:
        waits = sum(times * _conflicts(each, padding, words) for each, times in patterns.items())
        return waits * (1 + padding.gap / padding.pitch)

    return min([Padding(), *options], key=cost)


@functools.lru_cache(256)
def _elements(factors: tuple[int, ...], strides: tuple[int, ...], across: int) -> tuple[int, ...]:
    """Those that the first warp touches in its first turn."""
    elements, width = set(), strides[0] // across
    for lane in range(BANKS):
        slot, element = lane // width * strides[0] + lane % width, 0
        for factor, stride in zip(factors, strides, strict=True):
            slot, element = slot % stride, element + slot // stride * factor
        elements.add(element)
    return tuple(elements)


@functools.lru_cache(1024)
def _conflicts(elements: tuple[int, ...], padding: Padding, words: int) -> int:
    return max(Counter(padding.place(each) * words % BANKS for each in elements).values())
