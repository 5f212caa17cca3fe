"""pandas' `Series`: an array, with pandas' own meaning wherever that differs."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from wgfuse.compiler.dtypes import FLOAT32
from wgfuse.compiler.frontend.operations import coercion
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import Array, classes_of, type_of
from wgfuse.compiler.intrinsics import Surrogate
from wgfuse.compiler.library.pandas import windows
from wgfuse.compiler.library.pandas.indexes import Index, Labels, is_frame, is_pandas_3, part_of
from wgfuse.compiler.library.pandas.ndframe import Labelled, same_dtype
from wgfuse.compiler.library.primitives import expect, kind, primitive, same_now
from wgfuse.core.errors import Unsupported

TO_NUMPY = "Take its numbers with `.to_numpy()`, or compute this outside and pass it in."


@primitive
def _as_list(cx: Context, values: Array) -> Array:
    """A view whose items are Python's own numbers."""
    return dataclasses.replace(values, listed=True)


def accumulating(values: Any) -> Any:
    """The values in the dtype of a running sum or product, which has 64 bits for integers."""
    if kind(values) == "f":
        return values
    return values.astype(np.uint64 if kind(values) == "u" else np.int64)


def _with_axis(method: Callable[..., Any]) -> Any:
    def along(self: Series, axis: Any = None, **options: Any) -> Any:
        expect(axis in (None, 0, "index"), "A Series has only axis 0.", "Give options by name.")
        return method(self, **options)

    return along


@dataclass(frozen=True, eq=False)
class Series(Labelled):
    title = original = "Series"
    hint = TO_NUMPY

    values_: Any
    labels: Labels

    def like(self, values: Any) -> Series:
        return Series(values, self.labels)

    def combined(self, op: Callable[[Any, Any], Any], other: Any) -> Any:
        if is_frame(other):
            return other.table_(counting=True).combined(lambda a, b: op(b, a), self)
        if not isinstance(other, Series):
            return self.like(op(self.values_, other))
        if not same_now(self.labels, other.labels):
            return _aligned(op, self, other)
        return self.like(op(self.values_, other.values_))

    def __matmul__(self, other: Any) -> Any:
        return other.T @ self if is_frame(other) else self.values_ @ self._matching(other)

    dot = __matmul__

    def transpose(self) -> Series:
        return self

    T = property(transpose)

    def __contains__(self, label: Any) -> Any:
        expect(
            False, "`in` looks at the labels of a Series, which a kernel does not have.", TO_NUMPY
        )

    def __iter__(self) -> Any:
        return iter(_as_list(self.values_))

    def __getitem__(self, key: Any) -> Any:
        return self.iloc[self._place(key)]

    def __setitem__(self, key: Any, value: Any) -> None:
        if not _is_positional(key):
            places = np.asarray(key) - self.labels.start()
            if np.any((places < 0) | (places >= len(self))):
                raise Unsupported("this is a new label, and a kernel cannot add one to a Series")
            key = places
        self.iloc[key] = value

    def _place(self, key: Any) -> Any:
        """The place of a label, for reading."""
        if _is_positional(key):
            return key
        if self.labels.kind == "other":
            if is_pandas_3() and kind(key) != "b":
                raise KeyError("this Series has no numbers for labels. To go by place, use `.iloc`")
            return key
        place = np.asarray(key) - self.labels.start()
        if np.any((place < 0) | (place >= len(self))):
            raise KeyError("this Series has no such label. To go by place, use `.iloc`")
        return place

    @property
    def iloc(self) -> Places:
        return Places(self)

    iat = iloc

    @property
    def index(self) -> Index:
        return Index(self.labels, len(self))

    def tolist(self) -> list[Any]:
        return [value.item() for value in self.values_]

    to_list = tolist

    def map(self, func: Callable[[Any], Any]) -> Series:
        return self.like(np.array([func(value) for value in self.tolist()]))

    apply = map

    def take(self, indices: Any, axis: Any = 0) -> Any:
        return self.iloc[np.asarray(indices)]

    def repeat(self, repeats: Any) -> Any:
        return self.take(np.repeat(np.arange(len(self)), repeats))

    def squeeze(self) -> Any:
        return self.values_[0] if len(self) == 1 else self

    def head(self, n: int = 5) -> Any:
        return self.iloc[:n]

    def tail(self, n: int = 5) -> Any:
        return self.iloc[len(self) - min(n, len(self)) if n >= 0 else -n :]

    # Missing values

    def ffill(self) -> Series:
        return self.like(windows.filled_forwards(self.values_))

    def dropna(self) -> Any:
        return self[self.notna()]

    def _matching(self, other: Any) -> Any:
        """The numbers of `other`, which must have the same labels if it has any."""
        if not isinstance(other, Series):
            return other
        if not same_now(self.labels, other.labels) and not _alike(self, other):
            raise Unsupported(_UNALIGNED)
        return other.values_

    # Reductions, which skip NaN

    def _present(self) -> Any:
        return self.values_[~np.isnan(self.values_)] if kind(self.values_) == "f" else self.values_

    def count(self) -> Any:
        return np.sum(~np.isnan(self.values_))

    @_with_axis
    def sum(self) -> Any:
        return np.nansum(self.values_)

    @_with_axis
    def mean(self) -> Any:
        return np.nanmean(self.values_)

    @_with_axis
    def var(self, ddof: int = 1) -> Any:
        return np.nanvar(self.values_, ddof=ddof)

    @_with_axis
    def std(self, ddof: int = 1) -> Any:
        return np.sqrt(self.var(ddof=ddof))

    @_with_axis
    def min(self) -> Any:
        return self._extreme(np.nanmin)

    @_with_axis
    def max(self) -> Any:
        return self._extreme(np.nanmax)

    @_with_axis
    def argmin(self) -> Any:
        return np.nanargmin(self.values_)

    @_with_axis
    def argmax(self) -> Any:
        return np.nanargmax(self.values_)

    def argsort(self) -> Series:
        problem = "This use of `argsort` is not supported for a Series."
        expect(self.labels.kind != "numbers", problem, TO_NUMPY)
        return self.like(np.argsort(self.values_))

    def _extreme(self, find: Callable[[Any], Any]) -> Any:
        if kind(self.values_) == "f":
            return find(self.values_) if len(self) else np.float64(np.nan)
        if not len(self):
            raise Unsupported("this Series is empty, and has no NaN to give. Use `.astype(float)`")
        return find(self.values_)

    @_with_axis
    def prod(self) -> Any:
        return np.prod(self._present())

    def median(self) -> Any:
        return self.quantile(0.5)

    def quantile(self, q: float = 0.5) -> Any:
        return np.quantile(self._present(), q) if self.count() else np.float64(np.nan)

    def corr(self, other: Series) -> Any:
        x, y = self + other * 0.0, other + self * 0.0  # With NaN where either lacks a value.
        x, y = x - x.mean(), y - y.mean()
        return (x * y).sum() / np.sqrt((x * x).sum()) / np.sqrt((y * y).sum())

    @_with_axis
    def any(self) -> Any:
        return np.any(self._present())

    @_with_axis
    def all(self) -> Any:
        return np.all(self._present())

    # Along the series

    @_with_axis
    def cumsum(self) -> Series:
        return self.like(windows.running(accumulating(self.values_), np.add, -0.0))

    @_with_axis
    def cumprod(self) -> Series:
        return self.like(windows.running(accumulating(self.values_), np.multiply, 1.0))

    def cummax(self) -> Series:
        return self.like(windows.running(self.values_, np.maximum, -np.inf))

    def cummin(self) -> Series:
        return self.like(windows.running(self.values_, np.minimum, np.inf))

    def shift(self, periods: int = 1, fill_value: Any = None) -> Series:
        return self.like(windows.shifted(self.values_, periods, fill_value))

    def diff(self, periods: int = 1) -> Series:
        expect(
            kind(self.values_) != "b",
            "`.diff` of booleans is not supported.",
            "Use `.astype(int)`.",
        )
        return self.like(self.values_ - self.shift(periods).values_)

    def pct_change(self, periods: int = 1) -> Series:
        return self.like(self.values_ / self.shift(periods).values_ - 1)

    def rolling(self, window: int, min_periods: Any = None) -> windows.Rolling:
        return windows.Rolling(self, window, min_periods)

    def expanding(self, min_periods: int = 1) -> windows.Expanding:
        return windows.Expanding(self, min_periods)

    def ewm(
        self,
        com: Any = None,
        span: Any = None,
        halflife: Any = None,
        alpha: Any = None,
        min_periods: int = 0,
        adjust: bool = True,
    ) -> windows.Exponential:
        return windows.Exponential(
            self, windows.smoothing(com, span, halflife, alpha), min_periods, adjust
        )


@dataclass(frozen=True)
class Places(Surrogate):
    """What `.iloc` gives."""

    title = original = "indexer"
    hint = TO_NUMPY

    series: Series

    def __getitem__(self, key: Any) -> Any:
        series, labels = self.series, self.series.labels
        if isinstance(key, slice):
            return Series(part_of(series.values_[key]), labels.cut(key, len(series)))
        key = series._matching(key)
        if np.ndim(key) == 0:
            return series.values_[key]
        places = np.flatnonzero(key) if kind(key) == "b" else np.asarray(key)
        first = places[0] if len(places) else 0
        whole = labels.whole and first >= 0 and bool(np.all(np.diff(places) == 1))
        return Series(series.values_[key], labels._replace(first=labels.first + first, whole=whole))

    def __setitem__(self, key: Any, value: Any) -> None:
        series = self.series
        given = self[key]._matching(value) if isinstance(value, Series) else value
        _check_store(series.values_, given)
        series.values_[series._matching(key)] = given


def _check_store(values: Any, given: Any) -> None:
    """pandas stores only what the dtype can hold without loss."""
    if kind(values) not in "fb" and kind(given) == "f" and np.any(np.isnan(given)):
        raise Unsupported("this Series cannot turn to floats. Use `.astype(float)` first")
    if (kind(values) == "b") != (kind(given) == "b"):
        raise TypeError("a Series cannot mix booleans with numbers. Convert the value first")
    if same_dtype(values, given) or (kind(values) == "f" and kind(given) != "f"):
        return
    if kind(values) != "f":
        if np.any(np.asarray(given) % 1 != 0):
            raise TypeError("this Series holds integers, and the value is not one")
        low, high = _limits(values)
        if np.any(np.less(given, low) | np.greater(given, high)):
            raise TypeError("this value does not fit the integers of this Series")
    elif _is_rounded_by_numpy(values, given):
        kept = np.asarray(given).astype(np.float32) == np.asarray(given)
        if not np.all(kept | np.isnan(given)):
            raise TypeError("this Series holds float32, and would round the value")


_limits = primitive(lambda cx, values: type_of(values).limits)


@primitive
def _is_rounded_by_numpy(cx: Context, values: Array, given: object) -> bool:
    """Whether NumPy's float64 goes into float32. pandas lets one of Python's floats be rounded."""
    return type_of(values) is FLOAT32 and classes_of(coercion.numeric(cx, given)) == {np.float64}


_UNALIGNED = "these have different labels, and a kernel cannot line them up. Use `.to_numpy()`"


def _is_positional(key: Any) -> Any:
    return isinstance(key, slice) or (np.ndim(key) > 0 and kind(key) == "b")


def _related(a: Series, b: Series) -> Any:
    return a.labels.fingerprint == b.labels.fingerprint and a.labels.whole and b.labels.whole


def _alike(a: Series, b: Series) -> Any:
    return _related(a, b) and a.labels.first == b.labels.first and len(a) == len(b)


def _aligned(op: Callable[[Any, Any], Any], a: Series, b: Series) -> Series:
    """`op` over the union of the labels, with NaN where either lacks one."""
    floats = kind(op(a.values_[:0], b.values_[:0])) == "f"
    if not floats or op is operator.pow:
        return a.like(op(a.values_, a._matching(b)))
    first = min(a.labels.first, b.labels.first)
    count = max(a.labels.first + len(a), b.labels.first + len(b)) - first
    joinable = _related(a, b) and a.labels.rising and count <= len(a) + len(b)
    if not (joinable or _alike(a, b)):
        raise Unsupported(_UNALIGNED)
    size = min(count, len(a) + len(b))
    left = windows.placed(a.values_, a.labels.first - first, size)
    values = op(left, windows.placed(b.values_, b.labels.first - first, size))
    return Series(values, a.labels._replace(first=first))
