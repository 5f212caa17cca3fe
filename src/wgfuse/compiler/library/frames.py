"""`DataFrame`, how pandas' objects enter a kernel, and NumPy's functions on them."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wgfuse.compiler.frontend import calls, lists, objects
from wgfuse.compiler.frontend.context import Context
from wgfuse.compiler.frontend.values import Record, Ref, is_sequence
from wgfuse.compiler.intrinsics import Surrogate
from wgfuse.compiler.library.labels import COUNTED, Index, Labels, is_frame, labels_of
from wgfuse.compiler.library.primitives import (
    copy_on_write,
    expect,
    flat,
    kind,
    lanes,
    primitive,
    retire,
    same_now,
)
from wgfuse.compiler.library.reductions import reduce
from wgfuse.compiler.library.registry import LIBRARY, stands_in
from wgfuse.compiler.library.series import TO_NUMPY, Labelled, Series

_FIRST = "Take the columns first, and compute with those."
_REDUCTIONS = "sum", "mean", "min", "max", "prod", "cumsum", "cumprod", "any", "all"
_AXES = {0: 0, "index": 0, 1: 1, "columns": 1}


def _axis(axis: Any) -> int:
    expect(axis in _AXES, "A DataFrame has only the axes 0 and 1.", "Give options by name.")
    return _AXES[axis]


def _reduction(method: Callable[..., Any]) -> Any:
    """A Series' reduction, for each column, each row, or the whole."""

    def reduced(self: Table, axis: Any = 0, **options: Any) -> Any:
        def of(part: Any) -> Any:
            return method(Series(flat(part), COUNTED), **options)

        if axis is None:
            return of(self.values)
        along = _axis(axis)
        return Series(reduce(of, self.values, along, False), self.labels_[1 - along])

    return reduced


def _scan(method: Callable[..., Any]) -> Any:
    def scanned(self: Table, axis: Any = None) -> Table:
        def run(lane: Any) -> None:
            lane[:] = method(Series(lane, COUNTED)).values

        result = self.values * 1  # A copy, in which booleans are integers.
        lanes(run, _axis(axis or 0), result)
        return self.like(result)

    return scanned


@primitive
def _columns(cx: Context, named: Ref, common: str) -> object:
    """The labels of columns that are stacked, their `names_`, and whether booleans are widened."""
    kinds = {name: kind(cx, column) for name, column in cx.contents(named).items()}
    labels = cx.host.adopt(labels_of(sys.modules["pandas"].Index(list(kinds))))
    names = tuple(name if own == common else None for name, own in kinds.items())
    return labels, names, common != "b" and "b" in kinds.values()


class Frame(Surrogate):
    """A DataFrame in either form. Our own names end in an underscore, not to hide a column."""

    title = original = "DataFrame"
    hint = "Take a column by its name, or compute this outside and pass it in."

    def __getitem__(self: Any, key: Any) -> Any:
        if isinstance(key, str | int):
            column = self.column_(key)
            return column.like(copy_on_write(column.values))
        if isinstance(key, list) and not (key and isinstance(key[0], bool)):
            return DataFrame({name: self[name] for name in key}, self.index)
        return self.table_().selected_(key)

    def itertuples(self: Any, index: bool = True) -> Iterator[Row]:
        return (Row(self, i, index) for i in range(len(self)))


@dataclass(frozen=True, eq=False)
class DataFrame(Frame):
    """One that was given. Each column has its own dtype, and any computing makes it a `Table`."""

    named_: dict[Any, Series | None]  # None for what is not one column of numbers.
    index: Index

    def __len__(self) -> int:
        return len(self.index)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.named_)

    def __contains__(self, name: Any) -> bool:
        return name in self.named_

    def __getattr__(self, name: str) -> Any:
        if name in _COMPUTED:
            return getattr(self.table_(name in _COUNTING), name)
        expect(name in self, f"`.{name}` is not supported for a DataFrame.", self.hint)
        return self[name]

    def column_(self, name: Any) -> Any:
        column = self.named_[name]
        expect(column is not None, f"{name!r} is not one column of numbers.", "Leave it out.")
        return column

    def to_numpy(self, dtype: Any = None) -> Any:
        return np.stack([self.column_(name).to_numpy(dtype) for name in self.named_], axis=1)

    __array__ = to_numpy
    values = property(to_numpy)

    def table_(self, counting: bool = False) -> Table:
        """With `counting`, the caller treats booleans as 0 and 1, as pandas does there."""
        values = self.to_numpy()
        labels, names, flags = _columns(self.named_, kind(values))
        expect(
            counting or not flags,
            "This DataFrame has columns of booleans beside columns of numbers.",
            "Convert it with `.astype(float)` first.",
        )
        return Table(values, (self.index.labels, labels), (None, names))

    def overwrite(self, result: Table) -> Table:
        """`frame *= 2` gives a new frame, so reading this one by another name is refused."""
        for name in self.named_:
            retire(self.column_(name).values)
        return result


@dataclass(frozen=True, eq=False)
class Table(Labelled, Frame):
    """One that was computed: a matrix of one dtype, so that its width costs no code."""

    values: Any
    labels_: tuple[Labels, Labels]
    # Of each axis, if known. None stands for a column that has lost its dtype.
    names_: tuple[Any, Any]

    def table_(self, counting: bool = False) -> Table:
        return self

    def like(self, values: Any) -> Table:
        if values.shape != self.shape:
            raise ValueError("this operand does not fit the shape of the DataFrame")
        return Table(values, self.labels_, self.names_)

    def along_(self, axis: int) -> Series:
        """The rows, or the columns, as the items of a Series."""
        return Series(self.values.T if axis else self.values, self.labels_[axis])

    def _matching(self, other: Any) -> Any:
        if isinstance(other, Series):
            return self.along_(1)._matching(other)
        if not is_frame(other):
            return other
        table = other.table_()
        self.along_(1)._matching(table.along_(1))
        return self.along_(0)._matching(table.along_(0))

    def combined(self, op: Callable[[Any, Any], Any], other: Any) -> Table:
        if not is_frame(other):
            return self.like(op(self.values, self._matching(other)))
        table = other.table_()
        result = self.like(op(self.values, self._matching(table)))
        if same_now(self.names_, table.names_):
            return result
        return Table(result.values, self.labels_, (None, None))

    def __matmul__(self, other: Any) -> Any:
        if is_frame(other):
            table = other.table_()
            product = self.values @ self._matching(table.along_(0))
            return Table(product, (self.labels_[0], table.labels_[1]), (None, None))
        product = self.values @ self._matching(other)
        if product.ndim == 1:
            return Series(product, self.labels_[0])
        return Table(product, (self.labels_[0], COUNTED), (None, None))

    def __rmatmul__(self, other: Any) -> Any:
        return (self.T @ np.transpose(other)).T

    dot = __matmul__

    def transpose(self) -> Table:
        return Table(copy_on_write(self.values.T), self.labels_[::-1], self.names_[::-1])

    T = property(transpose)

    def take(self, indices: Any, axis: Any = 0) -> Table:
        return self.T.take(indices).T if _axis(axis) else self.rows_(np.asarray(indices))

    def squeeze(self) -> Any:
        expect(len(self) != 1, "A DataFrame of one row cannot be squeezed.", TO_NUMPY)
        return Series(self.values[:, 0].copy(), self.labels_[0]) if self.shape[1] == 1 else self

    def where(self, cond: Any, other: Any = np.nan) -> Table:
        expect(np.ndim(cond) == 2, "This condition must have the DataFrame's shape.", TO_NUMPY)
        return Labelled.where(self, cond, other)

    @property
    def index(self) -> Index:
        return Index(self.labels_[0], len(self))

    def __iter__(self) -> Iterator[Any]:
        names = self.names_[1]
        expect(names and None not in names, "A kernel does not have these columns' names.", _FIRST)
        return iter(tuple(names))

    def __contains__(self, name: Any) -> bool:
        return name in tuple(self)

    def __getattr__(self, name: str) -> Any:
        known = name in (self.names_[1] or ())
        expect(known, f"`.{name}` is not supported for a computed DataFrame.", _FIRST)
        return self[name]

    def column_(self, name: Any) -> Series:
        names = self.names_[1] or ()
        expect(name in names, f"A kernel cannot take `{name}` from this DataFrame.", _FIRST)
        return Series(self.values[:, names.index(name)], self.labels_[0])

    def selected_(self, key: Any) -> Table:
        _expect_selection(key)
        return self.rows_(key) if isinstance(key, slice) or np.ndim(key) == 1 else self.where(key)

    def rows_(self, key: Any) -> Table:
        rows = self.along_(0).iloc[key]
        return Table(rows.values, (rows.labels, self.labels_[1]), (None, self.names_[1]))

    def __setitem__(self, key: Any, value: Any) -> None:
        _expect_selection(key)
        if not isinstance(key, slice) and np.ndim(key) == 2:
            key = self._matching(key)
            value = self._matching(value)[key] if np.ndim(value) else value
        elif is_frame(value) or isinstance(value, Series):
            expect(is_frame(value), "A Series cannot be stored in rows.", TO_NUMPY)
            value = self[key]._matching(value)
        self.along_(0).iloc[key] = value

    sum, prod, mean = _reduction(Series.sum), _reduction(Series.prod), _reduction(Series.mean)
    min, max = _reduction(Series.min), _reduction(Series.max)
    var, std = _reduction(Series.var), _reduction(Series.std)
    any, all = _reduction(Series.any), _reduction(Series.all)
    cumsum, cumprod = _scan(Series.cumsum), _scan(Series.cumprod)


def _expect_selection(key: Any) -> None:
    mask = (is_frame(key) or isinstance(key, np.ndarray | Series)) and kind(key) == "b"
    expect(isinstance(key, slice) or mask, "This needs a slice or a mask of a DataFrame.", TO_NUMPY)


def _on_table(name: str) -> Any:
    def operate(self: DataFrame, *others: Any) -> Any:
        counting = len(others) == 1 and not is_frame(others[0])
        return getattr(self.table_(counting), name)(*others)

    return operate


# A given frame has the methods and the operators of a computed one.
_MEMBERS = {*vars(Labelled), *vars(Table)}
_COMPUTED = frozenset(name for name in _MEMBERS if "_" not in name) - {"like", "combined"}
_COUNTING = frozenset([*_REDUCTIONS, "var", "std", "T", "dot", "astype", "shape", "size", "ndim"])
for _name in (*vars(Labelled), "__matmul__", "__rmatmul__"):
    if _name.startswith("__") and _name not in vars(DataFrame) and callable(getattr(Table, _name)):
        setattr(DataFrame, _name, _on_table(_name))


@dataclass(frozen=True)
class Row(Surrogate):
    title = original = "row of a DataFrame"
    hint = "Take a column by its name."

    frame_: DataFrame | Table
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
    if is_frame(first) or isinstance(first, Series):
        return first.combined(function, second)
    return second.combined(lambda a, b: function(b, a), first)


def _on_frame(function: Any, table: Table, *args: Any, **kwargs: Any) -> Any:
    """A ufunc with `out=`, or with two results."""
    result = function(*map(table._matching, args), **kwargs)
    return tuple(map(table.like, result)) if isinstance(result, tuple) else table.like(result)


def _labelled(frame: Any, result: Any, axis: Any) -> Any:
    """What NumPy's own reduction gave, as a Series."""
    if np.ndim(result) == 0:
        return result
    return Series(result, frame.table_(counting=True).labels_[1 - axis % 2])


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
_DELEGATED |= {getattr(np, name): _method(name) for name in _REDUCTIONS}
_DELEGATED |= {np.around: _DELEGATED[np.round], np.amin: _method("min"), np.amax: _method("max")}
_FOR_SERIES = _DELEGATED | {
    getattr(np, x): getattr(Series, x) for x in ("argmin", "argmax", "argsort", "repeat")
}
_FOR_SERIES[np.flip] = lambda s, axis=None: s.iloc[::-1]
_FOR_FRAMES = _DELEGATED | {
    np.ptp: lambda t, axis=None: _labelled(t, np.ptp(t.values, axis), axis),
}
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
        return calls.call(cx, objects.get_attribute(cx, value, "table_"), [counting], {})

    if function in _FOR_SERIES and args and is_series(args[0]):
        return calls.call(cx, _FOR_SERIES[function], args, kwargs)
    if function in _FOR_FRAMES and args and framed(args[0]):
        return calls.call(cx, _FOR_FRAMES[function], args, kwargs)
    if function is np.matmul and any(map(framed, args)) and not kwargs:
        return calls.call(cx, operator.matmul, args, {})
    ufunc = isinstance(function, np.ufunc) and function is not np.matmul
    by_element = (ufunc or function in _BY_ELEMENT) and any(is_series(x) or framed(x) for x in args)
    if by_element:
        args = [table(arg) if framed(arg) else arg for arg in args]
    if by_element and not kwargs and getattr(function, "nout", 1) == 1:
        return calls.call(cx, _by_element, [function, *args], {})
    if by_element and (frame := next(filter(framed, args), None)):
        options = {name: numbers(value) for name, value in kwargs.items()}
        return calls.call(cx, _on_frame, [function, frame, *args], options)
    if by_element:
        cx.give_up(f"This use of `{function.__name__}` is not supported for a Series.", TO_NUMPY)
    result = calls.call(
        cx, function, list(map(numbers, args)), {k: numbers(v) for k, v in kwargs.items()}
    )
    if function is np.ufunc.accumulate and is_series(args[1]):
        return calls.call(cx, Series.like, [args[1], result], {})
    if function is np.ufunc.accumulate and framed(args[1]):
        return calls.call(cx, Table.like, [table(args[1]), result], {})
    if function is np.ufunc.reduce and framed(args[1]):
        axis = args[2] if args[2:] else kwargs.get("axis", 0)
        return calls.call(cx, _labelled, [args[1], result, axis], {})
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
        named |= dict.fromkeys(value.columns[value.columns.duplicated()])
        return DataFrame(named, Index(labels, len(value)))
    return None


LIBRARY.optional["pandas"] = _register
LIBRARY.surrogates.append(_surrogate)
LIBRARY.adapters.update(dict.fromkeys([Series, DataFrame, Table], _adapt))
