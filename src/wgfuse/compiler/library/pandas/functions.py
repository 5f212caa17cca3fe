"""How pandas' objects enter a kernel, and its functions and NumPy's on a series or a frame."""

from __future__ import annotations

import operator
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from wgfuse.compiler.frontend.operations import lists, objects
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.syntax import calls
from wgfuse.compiler.frontend.values import Record, is_sequence
from wgfuse.compiler.library.pandas.frames import REDUCTIONS, ComputedFrame, DataFrame
from wgfuse.compiler.library.pandas.indexes import COUNTED, Index, is_frame, labels_of
from wgfuse.compiler.library.pandas.ndframe import floor_divide, remainder
from wgfuse.compiler.library.pandas.series import TO_NUMPY, Series
from wgfuse.compiler.library.primitives import (
    expect,
    kind,
)
from wgfuse.compiler.library.registry import LIBRARY, stands_in


def _series(data: Any, index: Any = None, dtype: Any = None, name: Any = None) -> Series:
    if isinstance(data, Series):
        expect(index is None, "A Series cannot be given new labels in a kernel.", TO_NUMPY)
        return data.like(np.array(data.values_, dtype))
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
        return first.like(function(first.values_))
    (second,) = others
    if is_frame(first) or isinstance(first, Series):
        return first.combined(function, second)
    return second.combined(lambda a, b: function(b, a), first)


def _on_frame(function: Any, table: ComputedFrame, *args: Any, **kwargs: Any) -> Any:
    """A ufunc with `out=`, or with two results."""
    result = function(*map(table._matching, args), **kwargs)
    return tuple(map(table.like, result)) if isinstance(result, tuple) else table.like(result)


def _labelled(frame: Any, result: Any, axis: Any) -> Any:
    """What NumPy's own reduction gave, as a Series."""
    if np.ndim(result) == 0:
        return result
    return Series(result, frame.table_(counting=True).labels_[1 - axis % 2])


def _negative(values: Any) -> Any:
    return ~values if kind(values) == "b" else -values


def _method(name: str) -> Any:
    return lambda s, axis=None: getattr(s, name)(axis)


# NumPy hands these to the method of the same name, with its own defaults.
_DELEGATED: dict[object, Any] = {
    np.var: lambda s, axis=None, *, ddof=0: s.var(axis, ddof=ddof),
    np.std: lambda s, axis=None, *, ddof=0: s.std(axis, ddof=ddof),
    np.clip: lambda s, a_min=None, a_max=None: s.clip(a_min, a_max),
    np.round: lambda s, decimals=0: s.round(decimals),
    np.transpose: lambda s: s.T,
    np.squeeze: lambda s: s.squeeze(),
    np.take: lambda s, indices, axis=0: s.take(indices, axis),
}
_DELEGATED |= {getattr(np, name): _method(name) for name in REDUCTIONS}
_DELEGATED |= {np.around: _DELEGATED[np.round], np.amin: _method("min"), np.amax: _method("max")}
_FOR_SERIES = _DELEGATED | {
    getattr(np, x): getattr(Series, x) for x in ("argmin", "argmax", "argsort", "repeat")
}
_FOR_SERIES[np.flip] = lambda s, axis=None: s.iloc[::-1]
_FOR_FRAMES = _DELEGATED | {
    np.ptp: lambda t, axis=None: _labelled(t, np.ptp(t.values_, axis), axis),
}
_AS_OPERATORS = {np.floor_divide: floor_divide, np.remainder: remainder, np.negative: _negative}
_BY_ELEMENT = {np.fix, np.isneginf, np.isposinf}


def _keeps_booleans(function: Any) -> bool:
    """Whether, like `np.abs`, it gives booleans for booleans and numbers for numbers."""
    loops = getattr(function, "types", ())
    return "?->?" in loops and "d->?" not in loops


def _adapt(cx: Context, function: Any, args: Sequence[object], kwargs: dict[str, object]) -> object:
    def is_series(value: object) -> bool:
        return isinstance(value, Record) and value.cls is Series

    def framed(value: object) -> bool:
        return bool(is_frame(cx, value))

    def numbers(value: object) -> object:
        if is_sequence(value) and calls.adapter_for(cx, [value]):
            return tuple(map(numbers, lists.written_out(cx, value)))
        labelled = is_series(value) or framed(value)
        return objects.get_attribute(cx, value, "values") if labelled else value

    def table(value: object) -> object:
        counting = sum(map(framed, args)) == 1 and not _keeps_booleans(function)
        return cx.call(objects.get_attribute(cx, value, "table_"), [counting], {})

    if function in _FOR_SERIES and args and is_series(args[0]):
        return cx.call(_FOR_SERIES[function], args, kwargs)
    if function in _FOR_FRAMES and args and framed(args[0]):
        return cx.call(_FOR_FRAMES[function], args, kwargs)
    if function is np.matmul and any(map(framed, args)) and not kwargs:
        return cx.call(operator.matmul, args, {})
    ufunc = isinstance(function, np.ufunc) and function is not np.matmul
    by_element = (ufunc or function in _BY_ELEMENT) and any(is_series(x) or framed(x) for x in args)
    if by_element:
        args = [table(arg) if framed(arg) else arg for arg in args]
    if by_element and not kwargs and getattr(function, "nout", 1) == 1:
        return cx.call(_by_element, [_AS_OPERATORS.get(function, function), *args], {})
    if by_element and (frame := next(filter(framed, args), None)):
        options = {name: numbers(value) for name, value in kwargs.items()}
        return cx.call(_on_frame, [function, frame, *args], options)
    if by_element:
        cx.give_up(f"This use of `{function.__name__}` is not supported for a Series.", TO_NUMPY)
    result = cx.call(function, list(map(numbers, args)), {k: numbers(v) for k, v in kwargs.items()})
    if function is np.ufunc.accumulate and is_series(args[1]):
        return cx.call(Series.like, [args[1], result], {})
    if function is np.ufunc.accumulate and framed(args[1]):
        return cx.call(ComputedFrame.like, [table(args[1]), result], {})
    if function is np.ufunc.reduce and framed(args[1]):
        axis = args[2] if args[2:] else kwargs.get("axis", 0)
        return cx.call(_labelled, [args[1], result, axis], {})
    return result


def _values(series: Any) -> Any:
    if series.dtype.kind not in "biuf":
        raise TypeError(f"it is a Series of {series.dtype}. Convert it with `pd.to_numeric`.")
    if isinstance(series.dtype, np.dtype):
        return series.to_numpy()
    if series.hasnans:
        raise TypeError(
            f"it is a Series of {series.dtype} with `pd.NA`, which does not compare as NaN does. "
            "Convert it with `.astype(float)`."
        )
    return series.to_numpy(series.dtype.numpy_dtype)


def _has_numbers(column: Any) -> bool:
    plain = isinstance(column.dtype, np.dtype) or not column.hasnans
    return column.dtype.kind in "biuf" and plain


def _surrogate(value: Any) -> Series | DataFrame | None:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(value, pandas.Series):
        return Series(_values(value), labels_of(value.index))
    if pandas and isinstance(value, pandas.DataFrame):
        labels = labels_of(value.index)
        named = {
            name: Series(_values(column), labels) if _has_numbers(column) else None
            for name, column in value.items()
        }
        named |= dict.fromkeys(value.columns[value.columns.duplicated()])
        return DataFrame(named, Index(labels, len(value)))
    return None


LIBRARY.optional["pandas"] = _register
LIBRARY.surrogates.append(_surrogate)
LIBRARY.adapters.update(dict.fromkeys([Series, DataFrame, ComputedFrame], _adapt))
