"""`Formula`: a number that remembers how it follows from some settings.

An exported page lets its visitor change the population, and has no Python with which to build the
search again. So the search is built once from formulas, and the page works them out anew.

A formula takes arithmetic and the functions below, which take plain numbers too. All else raises,
comparisons included, so no dependence on a setting can be lost unseen.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import numpy as np

N = TypeVar("N")

# A number, the name of a setting, or an operation and its operands.
# web/static/search/formula.js reads it.
Tree = int | float | str | list[Any]

_INDEX = "#"  # The setting that counts the terms of a sum.


def _operator(name: str, function: Callable[..., Any], swapped: bool = False) -> Any:
    if swapped:
        return lambda self, other: _apply(name, function, other, self)
    return lambda *operands: _apply(name, function, *operands)


class Formula:
    def __init__(self, value: Any, tree: Tree) -> None:
        self.value = value  # With the settings as they were given.
        self.tree = tree

    __add__, __radd__ = _operator("+", operator.add), _operator("+", operator.add, True)
    __sub__, __rsub__ = _operator("-", operator.sub), _operator("-", operator.sub, True)
    __mul__, __rmul__ = _operator("*", operator.mul), _operator("*", operator.mul, True)
    __truediv__ = _operator("/", operator.truediv)
    __floordiv__ = _operator("//", operator.floordiv)
    __pow__ = _operator("**", operator.pow)

    def __neg__(self) -> Any:
        return 0 - self

    def _refuse(self, *_: object) -> NoReturn:
        raise TypeError("A formula has no one value, so nothing may branch on it.")

    __bool__ = __eq__ = _refuse
    __hash__ = object.__hash__

    def __array_ufunc__(self, ufunc: Any, _: str, *operands: Any) -> Any:
        return _apply({np.log: "log", np.maximum: "max"}[ufunc], ufunc, *operands)


def value_of(number: N) -> N:
    return number.value if isinstance(number, Formula) else number


def tree_of(number: Any) -> Tree:
    return number.tree if isinstance(number, Formula) else np.asarray(number).item()


def least(one: N, other: N) -> N:
    return _apply("min", min, one, other)  # type: ignore[no-any-return]


def most(one: N, other: N) -> N:
    return _apply("max", max, one, other)  # type: ignore[no-any-return]


def sqrt(number: float) -> float:
    return _apply("sqrt", math.sqrt, number)  # type: ignore[no-any-return]


def isqrt(number: int) -> int:
    return _apply("isqrt", math.isqrt, number)  # type: ignore[no-any-return]


def total(count: int, term: Callable[[Any], Any]) -> float:
    """The sum of `term(i)` for each `i` below `count`. `term` gets them all in one array."""
    indices = np.arange(value_of(count))
    terms = term(Formula(indices, _INDEX) if isinstance(count, Formula) else indices)
    return _apply("sum", lambda _, values: float(values.sum()), count, terms)  # type: ignore[no-any-return]


def _apply(name: str, function: Callable[..., Any], *operands: Any) -> Any:
    value = function(*map(value_of, operands))
    if not any(isinstance(operand, Formula) for operand in operands):
        return value
    return Formula(value, [name, *map(tree_of, operands)])
