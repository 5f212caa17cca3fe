"""Finds the row and the column that an access touches in each pass of a nest, by evaluating it.

That sees through any way of writing a neighbour's index, such as `np.roll`, `%` or `np.pad`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.analysis.indices import Indices

Integers = NDArray[np.int32]

_UFUNCS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "floordiv": np.floor_divide,
    "udiv": np.floor_divide,
    "mod": np.mod,
    "umod": np.mod,
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "select": np.where,
    "abs": np.abs,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "not": np.invert,
}


class NotAStencil(Exception):
    pass


class Track(NamedTuple):
    """An access's coordinate along one axis, for each value of the one counter that moves it."""

    counter: ir.Value | None
    coordinates: Integers


class Positions:
    def __init__(self, loops: Sequence[ir.For], indices: Indices) -> None:
        counts = [loop.count.value for loop in loops if isinstance(loop.count, ir.Const)]
        if len(counts) != len(loops) or len(loops) > 2 or 0 in counts:
            raise NotAStencil
        self._indices, self._counts = indices, counts
        self._counters = [loop.index for loop in loops]
        grids = np.ix_(*(np.arange(count, dtype=np.int32) for count in counts))
        self._known: dict[ir.Operand, Any] = dict(zip(self._counters, grids, strict=True))

    def of(self, access: ir.Access, shape: tuple[int, int]) -> list[Track]:
        """In an array of that shape."""
        start, rises = self._separated(access.index)
        if not 0 <= start < shape[0] * shape[1]:
            raise NotAStencil
        tracks = [Track(None, np.array([each], np.int32)) for each in divmod(start, shape[1])]
        for counter, rise in zip(self._counters, rises, strict=True):
            line = np.divmod(start + rise, shape[1])
            moved = [axis for axis in (0, 1) if np.ptp(line[axis])]
            if len(moved) > 1 or line[0].min() < 0 or line[0].max() >= shape[0]:
                raise NotAStencil
            for axis in moved:
                if tracks[axis].counter:
                    raise NotAStencil
                tracks[axis] = Track(counter, line[axis])
        return tracks

    def _separated(self, index: ir.Operand) -> tuple[int, list[Integers]]:
        """Its value in the first pass, and what each counter adds to that by itself."""
        terms, start = self._indices.linear(index)
        rises = [np.zeros(count, np.int32) for count in self._counts]
        for term, factor in terms.items():
            values = np.asarray(self._value(term))
            first = values.flat[0]
            lines = [values[:, :1], values[:1, :]] if values.ndim == 2 else [values] * values.ndim
            if values.ndim == 2 and np.any(lines[0] + lines[1] - first != values):
                raise NotAStencil
            start += factor * int(first)
            for rise, line in zip(rises, lines, strict=False):
                rise += factor * (line.ravel() - first)
        return start, rises

    def _value(self, operand: ir.Operand) -> Any:
        if operand.type not in (ir.I32, ir.BOOL):
            raise NotAStencil
        if isinstance(operand, ir.Const):
            return operand.value
        if operand not in self._known:
            let = self._indices.definitions.get(operand)
            if not isinstance(let, ir.Let) or let.op not in _UFUNCS:
                raise NotAStencil
            with np.errstate(all="ignore"):
                self._known[operand] = _UFUNCS[let.op](*map(self._value, let.args))
        return self._known[operand]
