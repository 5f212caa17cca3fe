"""`DataFrame`, as a kernel sees it: one that it was given, or one that it has computed."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import Array, Ref, type_of
from wgfuse.compiler.intrinsics import Surrogate
from wgfuse.compiler.library.numpy.reductions import reduce
from wgfuse.compiler.library.pandas.indexes import (
    COUNTED,
    Index,
    Labels,
    is_frame,
    labels_of,
    part_of,
)
from wgfuse.compiler.library.pandas.ndframe import Labelled, same_dtype
from wgfuse.compiler.library.pandas.series import TO_NUMPY, Series, accumulating
from wgfuse.compiler.library.primitives import (
    expect,
    flat,
    kind,
    lanes,
    primitive,
    retire,
    same_now,
)
from wgfuse.core.errors import Unsupported

_NUMBERS = "Leave it out or, if it holds `pd.NA`, convert it with `.astype(float)`."
_FIRST = "Take the columns first, and compute with those."
REDUCTIONS = "sum", "mean", "min", "max", "prod", "cumsum", "cumprod", "any", "all"
_AXES = {0: 0, "index": 0, 1: 1, "columns": 1}


def _axis(axis: Any) -> int:
    expect(axis in _AXES, "A DataFrame has only the axes 0 and 1.", "Give options by name.")
    return _AXES[axis]


def _reduction(method: Callable[..., Any]) -> Any:
    """A Series' reduction, for each column, each row, or the whole."""

    def reduced(self: ComputedFrame, axis: Any = 0, **options: Any) -> Any:
        def of(part: Any) -> Any:
            return method(Series(flat(part), COUNTED), **options)

        if axis is None:
            return of(self.values_)
        along = _axis(axis)
        return Series(reduce(of, self.values_, along, False), self.labels_[1 - along])

    return reduced


def _scan(method: Callable[..., Any]) -> Any:
    def scanned(self: ComputedFrame, axis: Any = None) -> ComputedFrame:
        def run(lane: Any) -> None:
            lane[:] = method(Series(lane, COUNTED)).values_

        result = accumulating(self.values_).copy()
        lanes(run, _axis(axis or 0), result)
        return self.like(result)

    return scanned


@primitive
def _columns(cx: Context, named: Ref, stacked: object) -> object:
    """The labels of columns that are stacked, their `names_`, and whether booleans are widened."""
    kinds = {name: kind(cx, column) for name, column in cx.contents(named).items()}
    labels = cx.host.adopt(labels_of(sys.modules["pandas"].Index(list(kinds))))
    given = cx.contents(named).items()
    names = tuple(name if same_dtype(cx, column, stacked) else None for name, column in given)
    return labels, names, kind(cx, stacked) != "b" and "b" in kinds.values()


@primitive
def _wraps_early(cx: Context, column: Array, stacked: Array) -> bool:
    """Whether its integers would wrap round, in pandas, at numbers of an everyday size."""
    own = type_of(column)
    short = own.integer and (own.bits < 32 or own.limits[0] == 0)
    return short and own is not type_of(stacked)


class Frame(Surrogate):
    """A DataFrame in either form. Our own names end in an underscore, not to hide a column."""

    title = original = "DataFrame"
    hint = "Take a column by its name, or compute this outside and pass it in."

    def __getitem__(self: Any, key: Any) -> Any:
        if isinstance(key, str | int):
            column = self.column_(key)
            return column.like(part_of(column.values_))
        if isinstance(key, list) and not (key and isinstance(key[0], bool)):
            return DataFrame({name: self[name] for name in key}, self.index)
        return self.table_().selected_(key)

    def itertuples(self: Any, index: bool = True) -> Iterator[FrameRow]:
        return (FrameRow(self, i, index) for i in range(len(self)))


@dataclass(frozen=True, eq=False)
class DataFrame(Frame):
    """A frame that was passed in. Each column has its own dtype."""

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
        expect(column is not None, f"{name!r} is not one column of numbers.", _NUMBERS)
        return column

    def to_numpy(self, dtype: Any = None) -> Any:
        return np.stack([self.column_(name).to_numpy(dtype) for name in self.named_], axis=1)

    __array__ = to_numpy
    values = values_ = property(to_numpy)

    def table_(self, counting: bool = False) -> ComputedFrame:
        """With `counting`, the caller treats booleans as 0 and 1, as pandas does there."""
        values = self.to_numpy()
        labels, names, flags = _columns(self.named_, values)
        for name in self.named_:
            column = self.column_(name).values_
            expect(
                not _wraps_early(column, values),
                "This DataFrame has short or unsigned integers beside another dtype.",
                "Take the columns first, or convert it with `.astype(float)` before passing it.",
            )
            widened = kind(column) == "i" and kind(values) == "f"
            if widened and np.any((column > 2**53) | (column < -(2**53))):
                raise Unsupported(
                    "this DataFrame has floats beside integers that are too long for a float. "
                    "Take the columns first, and compute with those"
                )
        expect(
            counting or not flags,
            "This DataFrame has columns of booleans beside columns of numbers.",
            "Convert it with `.astype(float)` first.",
        )
        return ComputedFrame(values, (self.index.labels, labels), (None, names))

    def overwrite(self, result: ComputedFrame) -> ComputedFrame:
        """`frame *= 2` gives a new frame, so reading this one by another name is refused."""
        for name in self.named_:
            retire(self.column_(name).values_)
        return result


@dataclass(frozen=True, eq=False)
class ComputedFrame(Labelled, Frame):
    """A frame that the kernel computed: a matrix of one dtype, so that its width costs no code."""

    values_: Any
    labels_: tuple[Labels, Labels]
    # Of each axis, if known. None stands for a column that has lost its dtype.
    names_: tuple[Any, Any]

    def table_(self, counting: bool = False) -> ComputedFrame:
        return self

    def like(self, values: Any) -> ComputedFrame:
        if values.shape != self.shape:
            raise ValueError("this operand does not fit the shape of the DataFrame")
        return ComputedFrame(values, self.labels_, self.names_)

    def along_(self, axis: int) -> Series:
        """The rows, or the columns, as the items of a Series."""
        return Series(self.values_.T if axis else self.values_, self.labels_[axis])

    def _matching(self, other: Any) -> Any:
        if isinstance(other, Series):
            return self.along_(1)._matching(other)
        if not is_frame(other):
            return other
        table = other.table_()
        self.along_(1)._matching(table.along_(1))
        return self.along_(0)._matching(table.along_(0))

    def combined(self, op: Callable[[Any, Any], Any], other: Any) -> ComputedFrame:
        if not is_frame(other):
            return self.like(op(self.values_, self._matching(other)))
        table = other.table_()
        result = self.like(op(self.values_, self._matching(table)))
        if same_now(self.names_, table.names_):
            return result
        return ComputedFrame(result.values_, self.labels_, (None, None))

    def __matmul__(self, other: Any) -> Any:
        if is_frame(other):
            table = other.table_()
            product = self.values_ @ self._matching(table.along_(0))
            return ComputedFrame(product, (self.labels_[0], table.labels_[1]), (None, None))
        product = self.values_ @ self._matching(other)
        if product.ndim == 1:
            return Series(product, self.labels_[0])
        return ComputedFrame(product, (self.labels_[0], COUNTED), (None, None))

    def __rmatmul__(self, other: Any) -> Any:
        return (self.T @ np.transpose(other)).T

    dot = __matmul__

    def transpose(self) -> ComputedFrame:
        return ComputedFrame(part_of(self.values_.T), self.labels_[::-1], self.names_[::-1])

    T = property(transpose)

    def take(self, indices: Any, axis: Any = 0) -> ComputedFrame:
        return self.T.take(indices).T if _axis(axis) else self.rows_(np.asarray(indices))

    def squeeze(self) -> Any:
        expect(len(self) != 1, "A DataFrame of one row cannot be squeezed.", TO_NUMPY)
        return Series(self.values_[:, 0].copy(), self.labels_[0]) if self.shape[1] == 1 else self

    def where(self, cond: Any, other: Any = np.nan) -> ComputedFrame:
        expect(np.ndim(cond) == 2, "This condition must have the DataFrame's shape.", TO_NUMPY)
        return Labelled.where(self, cond, other)

    @property
    def index(self) -> Index:
        return Index(self.labels_[0], len(self))

    def __iter__(self) -> Iterator[Any]:
        names = self.names_[1]
        expect(
            names and None not in names,
            "A kernel does not have these columns' names.",
            _FIRST,
        )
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
        return Series(self.values_[:, names.index(name)], self.labels_[0])

    def selected_(self, key: Any) -> ComputedFrame:
        _expect_selection(key)
        return self.rows_(key) if isinstance(key, slice) or np.ndim(key) == 1 else self.where(key)

    def rows_(self, key: Any) -> ComputedFrame:
        rows = self.along_(0).iloc[key]
        return ComputedFrame(rows.values_, (rows.labels, self.labels_[1]), (None, self.names_[1]))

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
_MEMBERS = {*vars(Labelled), *vars(ComputedFrame)}
_COMPUTED = frozenset(name for name in _MEMBERS if "_" not in name) - {"like", "combined"}
_COUNTING = frozenset([*REDUCTIONS, "var", "std", "T", "dot", "astype", "shape", "size", "ndim"])
for _name in (*vars(Labelled), "__matmul__", "__rmatmul__"):
    if (
        _name.startswith("__")
        and _name not in vars(DataFrame)
        and callable(getattr(ComputedFrame, _name))
    ):
        setattr(DataFrame, _name, _on_table(_name))


@dataclass(frozen=True)
class FrameRow(Surrogate):
    title = original = "row of a DataFrame"
    hint = "Take a column by its name."

    frame_: DataFrame | ComputedFrame
    place_: int
    labelled_: bool

    def __getattr__(self, name: str) -> Any:
        expect(name in self.frame_, f"`.{name}` is not supported for a {self.title}.", self.hint)
        return self.frame_.column_(name).values_[self.place_].item()

    def __iter__(self) -> Iterator[Any]:
        expect(
            not self.labelled_, "A kernel does not have the labels of rows.", "Pass `index=False`."
        )
        return iter([getattr(self, name) for name in self.frame_])
