"""The element-wise work that a `Series` and a `DataFrame` share."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from wgfuse.compiler.frontend.memory import arrays
from wgfuse.compiler.frontend.operations import coercion
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import type_of
from wgfuse.compiler.intrinsics import Surrogate
from wgfuse.compiler.library.pandas.indexes import is_pandas_3
from wgfuse.compiler.library.primitives import kind, primitive, retire
from wgfuse.core.errors import Unsupported

_read_only = primitive(lambda cx, array: arrays.read_only(array))


@primitive
def same_dtype(cx: Context, a: object, b: object) -> bool:
    return type_of(coercion.numeric(cx, a)) is type_of(coercion.numeric(cx, b))


def _dividing(op: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def divide(a: Any, b: Any) -> Any:
        result = op(a, b)
        if kind(result) != "f" and np.any(np.equal(b, 0)):
            raise Unsupported(
                "pandas gives floats where integers are divided by zero. Use `.astype(float)` first"
            )
        return result

    return divide


floor_divide, remainder = _dividing(operator.floordiv), _dividing(operator.mod)


def _binary(op: Callable[[Any, Any], Any]) -> Any:
    return lambda self, other: self.combined(op, other)


def _reflected(op: Callable[[Any, Any], Any]) -> Any:
    return lambda self, other: self.combined(lambda a, b: op(b, a), other)


class Labelled(Surrogate):
    values_: Any
    like: Callable[[Any], Self]  # Other numbers, with these labels.
    combined: Callable[[Any, Any], Any]  # A binary operator's result.
    _matching: Callable[[Any], Any]  # The numbers of an operand, whose labels must match.

    __add__, __radd__ = _binary(operator.add), _reflected(operator.add)
    __sub__, __rsub__ = _binary(operator.sub), _reflected(operator.sub)
    __mul__, __rmul__ = _binary(operator.mul), _reflected(operator.mul)
    __truediv__, __rtruediv__ = _binary(operator.truediv), _reflected(operator.truediv)
    __floordiv__, __rfloordiv__ = _binary(floor_divide), _reflected(floor_divide)
    __mod__, __rmod__ = _binary(remainder), _reflected(remainder)
    __pow__, __rpow__ = _binary(operator.pow), _reflected(operator.pow)
    __and__ = __rand__ = _binary(operator.and_)
    __or__ = __ror__ = _binary(operator.or_)
    __xor__ = __rxor__ = _binary(operator.xor)
    __lt__, __le__ = _binary(operator.lt), _binary(operator.le)
    __gt__, __ge__ = _binary(operator.gt), _binary(operator.ge)
    __eq__, __ne__ = _binary(operator.eq), _binary(operator.ne)

    def __neg__(self) -> Self:
        return ~self if kind(self.values_) == "b" else self.like(-self.values_)

    def __invert__(self) -> Self:
        return self.like(~self.values_)

    def __abs__(self) -> Self:
        return self.like(abs(self.values_))

    def __bool__(self) -> bool:
        raise ValueError(f"the truth value of a {self.title} is ambiguous")

    def __len__(self) -> int:
        return len(self.values_)

    def __array__(self) -> Any:
        return self.values_

    def overwrite(self, result: Self) -> Self:
        if not same_dtype(result.values_, self.values_):  # pandas gives it another dtype.
            retire(self.values_)
            return self.like(self._matching(result))
        self.values_[:] = self._matching(result)
        return self

    @property
    def values(self) -> Any:
        return _read_only(self.values_) if is_pandas_3() else self.values_

    @property
    def size(self) -> Any:
        return self.values_.size

    @property
    def shape(self) -> Any:
        return self.values_.shape

    @property
    def ndim(self) -> Any:
        return self.values_.ndim

    def to_numpy(self, dtype: Any = None, copy: bool = False) -> Any:
        if copy or not (dtype is None or same_dtype(self.values_, np.zeros(1, dtype))):
            return np.array(self.values_, dtype)
        return self.values

    def __copy__(self) -> Self:
        return self.like(self.values_.copy())

    copy = __pos__ = __copy__
    abs = __abs__

    def astype(self, dtype: Any) -> Self:
        return self.like(self.values_.astype(dtype))

    def round(self, decimals: int = 0) -> Self:
        return self.like(np.round(self.values_, decimals))

    def isna(self) -> Self:
        return self.like(np.isnan(self.values_))

    def notna(self) -> Self:
        return ~self.isna()

    def fillna(self, value: Any) -> Self:
        return self.where(self.notna(), value)

    def where(self, cond: Any, other: Any = np.nan) -> Self:
        return self.like(np.where(self._matching(cond), self.values_, self._matching(other)))

    def clip(self, lower: Any = None, upper: Any = None) -> Self:
        if all(map(np.isscalar, (lower, upper))) and upper < lower:  # pandas swaps them.
            return self._bounded(np.less, upper)._bounded(np.greater, lower)
        return self._bounded(np.less, lower)._bounded(np.greater, upper)

    def _bounded(self, is_beyond: Callable[[Any, Any], Any], bound: Any) -> Self:
        """A bound that is NaN is no bound."""
        if bound is None:
            return self.copy()
        limit = self._matching(bound)
        return self.like(np.where(is_beyond(self.values_, limit), limit, self.values_))
