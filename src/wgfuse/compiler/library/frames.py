"""`DataFrame`, how pandas' objects enter a kernel, and NumPy's functions on them."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wgfuse.compiler.frontend import calls, lists, objects
from wgfuse.compiler.frontend.context import Context
from wgfuse.compiler.frontend.values import Record, is_scalar, is_sequence
from wgfuse.compiler.intrinsics import Surrogate
from wgfuse.compiler.library.labels import COUNTED, Index, labels_of
from wgfuse.compiler.library.primitives import copy_on_write, expect
from wgfuse.compiler.library.registry import LIBRARY, stands_in
from wgfuse.compiler.library.series import TO_NUMPY, Series
from wgfuse.core.errors import Unsupported


@dataclass(frozen=True)
class DataFrame(Surrogate):
    title = original = "DataFrame"
    hint = "Take a column by its name, or compute this outside and pass it in."

    # Names end in an underscore, so as not to hide a column.
    named_: dict[Any, Series | None]  # None for a column that does not hold numbers.
    index: Index

    def __len__(self) -> int:
        return len(self.index)

    def __contains__(self, name: Any) -> bool:
        return name in self.named_

    def __getitem__(self, name: Any) -> Any:
        if isinstance(name, list):
            return DataFrame({each: self[each] for each in name}, self.index)
        expect(isinstance(name, str | int), "A DataFrame can give only its columns.", self.hint)
        column = self.column_(name)
        return column.like(copy_on_write(column.values))

    def column_(self, name: Any) -> Any:
        column = self.named_[name]
        expect(column is not None, f"The column {name!r} does not hold numbers.", "Leave it out.")
        return column

    def __iter__(self) -> Iterator[Any]:
        return iter(self.named_)

    def to_numpy(self, dtype: Any = None) -> Any:
        return np.stack([self.column_(name).to_numpy(dtype) for name in self.named_], axis=1)

    __array__ = to_numpy
    values = property(to_numpy)

    def itertuples(self, index: bool = True) -> Iterator[Row]:
        return (Row(self, i, index) for i in range(len(self)))

    def __getattr__(self, name: str) -> Any:
        expect(name in self, f"`.{name}` is not supported for a DataFrame.", self.hint)
        return self[name]


@dataclass(frozen=True)
class Row(Surrogate):
    title = original = "row of a DataFrame"
    hint = "Take a column by its name."

    frame_: DataFrame
    place_: int
    labelled_: bool

    def __getattr__(self, name: str) -> Any:
        expect(name in self.frame_, f"`.{name}` is not supported for a {self.title}.", self.hint)
        return self.frame_.column_(name).values[self.place_].item()

    def __iter__(self) -> Iterator[Any]:
        expect(
            not self.labelled_, "A kernel does not have the labels of rows.", "Pass `index=False`."
        )
        return iter([getattr(self, name) for name in self.frame_])


# pandas' own functions, and NumPy's where they are given a series or a frame


def _series(data: Any, index: Any = None, dtype: Any = None, name: Any = None) -> Series:
    if isinstance(data, Series):
        expect(index is None, "A Series cannot be given new labels in a kernel.", TO_NUMPY)
        return data.like(np.array(data.values, dtype))
    values = np.array(data, dtype)
    if index is not None:
        expect(isinstance(index, Index), "`index=` must be that of a Series.", "Leave it out.")
        if np.ndim(values) == 0:
            return Series(np.full(len(index), values), index.labels)
    expect(values.ndim == 1, "A Series needs a vector, not {}.", "Pass one.", values)
    if index is not None and len(values) != len(index):
        raise ValueError("the values and the index differ in length")
    return Series(values, COUNTED if index is None else index.labels)


def _isna(value: Any) -> Any:
    return value is None or np.isnan(value)


def _register(pandas: Any) -> None:
    stands_in(pandas.Series)(_series)
    stands_in(pandas.isna)(_isna)


def _by_element(function: Any, first: Any, *others: Any) -> Any:
    if not others:
        return first.like(function(first.values))
    (second,) = others
    if isinstance(first, Series):
        return first.combined(function, second)
    return second.like(function(first, second.values))


def _by_column(function: Any, frame: DataFrame, *numbers: Any) -> DataFrame:
    return DataFrame({name: function(frame[name], *numbers) for name in frame}, frame.index)


def _without_gaps(function: Any, frame: DataFrame, *args: Any, **kwargs: Any) -> Any:
    values = frame.to_numpy()
    if np.any(np.isnan(values)):
        raise Unsupported("pandas would skip the NaNs of this DataFrame. Take a column at a time")
    return function(values, *args, **kwargs)


_REDUCTIONS = "sum", "mean", "min", "max", "prod", "cumsum", "cumprod", "any", "all"
_SKIPPING_NAN = {getattr(np, name) for name in (*_REDUCTIONS, "var", "std")}

# NumPy hands these to the method of the same name, with its own defaults.
_DELEGATED: dict[object, Any] = {
    np.var: lambda s, axis=None, *, ddof=0: s.var(axis, ddof=ddof),
    np.std: lambda s, axis=None, *, ddof=0: s.std(axis, ddof=ddof),
    np.clip: lambda s, a_min=None, a_max=None: s.clip(a_min, a_max),
    np.round: lambda s, decimals=0: s.like(np.round(s.values, decimals)),
    np.argmax: lambda s: np.argmax(s.fillna(-np.inf).values),
    np.argmin: lambda s: np.argmin(s.fillna(np.inf).values),
}
_DELEGATED |= {getattr(np, name): getattr(Series, name) for name in _REDUCTIONS}
_DELEGATED[np.around] = _DELEGATED[np.round]

# These give a Series too, with labels that a kernel cannot follow.
_RELABELLING = {np.argsort, np.flip, np.repeat, np.squeeze, np.take, np.transpose, np.permute_dims}
_BY_ELEMENT = {np.fix, np.isneginf, np.isposinf}


def _adapt(cx: Context, function: Any, args: Sequence[object], kwargs: dict[str, object]) -> object:
    def is_series(value: object) -> bool:
        return isinstance(value, Record) and value.cls is Series

    def is_frame(value: object) -> bool:
        return isinstance(value, Record) and value.cls is DataFrame

    def numbers(value: object) -> object:
        if is_sequence(value) and calls.adapter_for(cx, [value]):
            return tuple(map(numbers, lists.written_out(cx, value)))
        labelled = is_series(value) or is_frame(value)
        return objects.get_attribute(cx, value, "values") if labelled else value

    if function in _DELEGATED and args and is_series(args[0]):
        return calls.call(cx, _DELEGATED[function], args, kwargs)
    ufunc = isinstance(function, np.ufunc) and function is not np.matmul
    if args and is_frame(args[0]):
        if function in _SKIPPING_NAN:
            return calls.call(cx, _without_gaps, [function, *args], kwargs)
        if ufunc and not kwargs and function.nout == 1 and all(map(is_scalar, args[1:])):
            return calls.call(cx, _by_column, [function, *args], {})
    by_element = (ufunc or function in _BY_ELEMENT) and any(map(is_series, args))
    if by_element and not kwargs and getattr(function, "nout", 1) == 1:
        return calls.call(cx, _by_element, [function, *args], {})
    if by_element or (function in _RELABELLING and args and is_series(args[0])):
        cx.give_up(f"This use of `{function.__name__}` is not supported for a Series.", TO_NUMPY)
    result = calls.call(
        cx, function, list(map(numbers, args)), {k: numbers(v) for k, v in kwargs.items()}
    )
    if function is np.ufunc.accumulate and is_series(args[1]):
        return calls.call(cx, Series.like, [args[1], result], {})
    return result


def _values(series: Any) -> Any:
    if series.dtype.kind not in "biuf":
        raise TypeError(f"it is a Series of {series.dtype}. Convert it with `pd.to_numeric`.")
    if isinstance(series.dtype, np.dtype):
        return series.to_numpy()
    return (
        series.to_numpy(float, na_value=np.nan)
        if series.hasnans
        else series.to_numpy(series.dtype.numpy_dtype)
    )


def _surrogate(value: Any) -> Series | DataFrame | None:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(value, pandas.Series):
        return Series(_values(value), labels_of(value.index))
    if pandas and isinstance(value, pandas.DataFrame):
        labels = labels_of(value.index)
        named = {
            name: Series(_values(column), labels) if column.dtype.kind in "biuf" else None
            for name, column in value.items()
        }
        return DataFrame(named, Index(labels, len(value)))
    return None


LIBRARY.optional["pandas"] = _register
LIBRARY.surrogates.append(_surrogate)
LIBRARY.adapters[Series] = LIBRARY.adapters[DataFrame] = _adapt
