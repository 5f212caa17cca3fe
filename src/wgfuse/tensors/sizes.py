"""Sizes that change from call to call, and what a plan has assumed of them.

A plan is made for the sizes of one call. Each question that it asks here leaves a guard, and it
serves any later call that passes them all.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from wgfuse.compiler.ir.nodes import INT_MAX
from wgfuse.tensors.dtypes import TOO_WIDE, NoKernel
from wgfuse.tensors.indices import Index, evaluate, never_negative, symbol

Values = Mapping[str, int]


def float_bits(value: float) -> int:
    with np.errstate(over="ignore"):
        return int(np.float32(value).view(np.uint32))


def _sign(value: float) -> int:
    return (value > 0) - (value < 0)


class Sizes:
    def __init__(self) -> None:
        self._values: dict[str, int] = {}
        self._signs: dict[str, int] = {}
        self._guards: dict[Index, bool] = {}  # Whether each is at least zero.

    def integer(self, name: str, value: int) -> Index:
        """A number that is `value` in this call. Later calls must give it the same sign."""
        self._values[name], self._signs[name] = abs(value), _sign(value)
        if value and not self.at_most(symbol(name), INT_MAX):
            raise NoKernel(TOO_WIDE)
        return symbol(name) * _sign(value)

    def real(self, name: str, value: float) -> Index:
        """The bits of a float."""
        self._values[name] = float_bits(value)
        return symbol(name)

    def hint(self, size: Index) -> int:
        """Its value in this call. That leaves no guard, so only speed may depend on it."""
        return evaluate(size, self._values)

    def at_most(self, size: Index, limit: Index) -> bool:
        slack = limit - size
        if isinstance(slack, int) or never_negative(slack):
            return not isinstance(slack, int) or slack >= 0
        return self._guards.setdefault(slack, self.hint(slack) >= 0)

    def equal(self, a: Index, b: Index) -> bool:
        return self.at_most(a, b) and self.at_most(b, a)

    def fixed(self, size: Index) -> int:
        """Its value in this call, and in any that the plan serves."""
        self.equal(size, self.hint(size))
        return self.hint(size)

    def least(self, a: Index, b: Index) -> Index:
        return a if self.at_most(a, b) else b

    def most(self, a: Index, b: Index) -> Index:
        return b if self.at_most(a, b) else a

    def admit(self, numbers: Mapping[str, float]) -> Values | None:
        """The symbols' values for another call, if the plan serves it."""
        if any(_sign(numbers[name]) != sign for name, sign in self._signs.items()):
            return None
        values = {
            name: abs(int(numbers[name])) if name in self._signs else float_bits(numbers[name])
            for name in self._values
        }
        passed = all((evaluate(slack, values) >= 0) == was for slack, was in self._guards.items())
        return values if passed else None
