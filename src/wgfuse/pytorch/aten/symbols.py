"""Dynamo's symbolic sizes: how to read each from a call's inputs, and its form in a `Graph`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sympy
import torch

from wgfuse.compiler.ir.nodes import INT_MAX
from wgfuse.pytorch import internals
from wgfuse.tensors import indices, scalars
from wgfuse.tensors.dtypes import FLOAT32, TOO_WIDE, NoKernel
from wgfuse.tensors.indices import Index, Shape
from wgfuse.tensors.sizes import Sizes, Values

SYMBOLIC = torch.SymInt, torch.SymFloat, torch.SymBool
Bound = Mapping[Any, Any]  # SymPy's symbols, with their values in one call.


class Unbound(Exception):
    """A size depends on a tensor's data."""


def sources(examples: Sequence[Any]) -> dict[Any, tuple[int, Callable[[Any], Any]]]:
    """For each symbol, an input and how to read the symbol off it."""
    found: dict[Any, tuple[int, Callable[[Any], Any]]] = {}
    for number, example in enumerate(examples):
        shown: list[tuple[Any, Callable[[Any], Any]]] = [(example, operator.pos)]
        if isinstance(example, torch.Tensor):
            shown = [(example.storage_offset(), operator.methodcaller("storage_offset"))]
            for name in "size", "stride":
                each = enumerate(getattr(example, name)())
                shown += [(size, operator.methodcaller(name, axis)) for axis, size in each]
        for value, read in shown:
            if isinstance(value, SYMBOLIC) and internals.expression_of(value).is_Symbol:
                found.setdefault(internals.expression_of(value), (number, read))
    return found


def evaluate(expression: Any, bound: Bound) -> Any:
    if expression in bound:
        return bound[expression]
    if not expression.free_symbols <= bound.keys():
        raise Unbound
    found = expression.xreplace({it: sympy.sympify(bound[it]) for it in expression.free_symbols})
    return bool(found) if found.is_Boolean else int(found) if found.is_Integer else float(found)


class Symbols:
    """Any expression but a product becomes a symbol of its own, so that sizes divide exactly."""

    def __init__(self, sizes: Sizes, bound: Bound) -> None:
        self._expressions: dict[str, Any] = {}
        self._sizes = sizes
        self._bound = bound
        self._known: dict[Any, Index] = {}

    def admit(self, offsets: Mapping[str, int], bound: Bound) -> Values | None:
        """Returns their values for another call, or None if that fails the guards."""
        derived = {name: evaluate(each, bound) for name, each in self._expressions.items()}
        return self._sizes.admit({**offsets, **derived})

    def index(self, size: Any) -> Index:
        return size if isinstance(size, int) else self._index(internals.expression_of(size))

    def shape(self, sizes: Sequence[Any]) -> Shape:
        return tuple(map(self.index, sizes))

    def number(self, value: Any) -> Any:
        """Converts any of PyTorch's symbolic numbers to what a lowering takes."""
        if isinstance(value, torch.SymInt):
            found = self.index(value)
            if not all(self._sizes.at_most(sign * found, INT_MAX) for sign in (1, -1)):
                raise NoKernel(TOO_WIDE)
            return found
        expression = internals.expression_of(value)
        if isinstance(value, torch.SymBool):
            return bool(self._sizes.fixed(self._opaque(expression)))
        bits = self._sizes.real(*self._named(expression))
        return scalars.make("bits", FLOAT32, bits)

    def _index(self, expression: Any) -> Index:
        if expression not in self._known:
            if expression.is_Integer:
                found: Index = int(expression)
            elif expression.is_Mul and all(each.is_integer for each in expression.args):
                found = indices.product(map(self._index, expression.args))
            elif expression.is_Pow and expression.exp.is_Integer and expression.exp > 0:
                found = indices.product([self._index(expression.base)] * int(expression.exp))
            else:
                found = self._opaque(expression)
            self._known[expression] = found
        return self._known[expression]

    def _opaque(self, expression: Any) -> Index:
        name, value = self._named(expression)
        return self._sizes.integer(name, int(value))

    def _named(self, expression: Any) -> tuple[str, Any]:
        """Returns its name and its value in this call. If it has no value, it is not recorded."""
        value = evaluate(expression, self._bound)
        self._expressions[str(expression)] = expression
        return str(expression), value
