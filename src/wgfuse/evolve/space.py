"""The space that a search explores, from `bounds`, `x0` and `integrality` as users write them."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wgfuse.core import checks
from wgfuse.core.errors import warn
from wgfuse.core.precision import Precision, float_dtype

MAX_NAMES = 256  # A dict in a kernel can have no more items.
FEW_VALUES = 128  # A range that spans fewer rounding errors than this brings a warning.
_KINDS = {"int": "int", int: "int", "log": "log"}

Point = NDArray[np.float64] | dict[str, Any]
Reals = NDArray[np.floating[Any]]  # It is float32 or float64, whichever the search runs in.


class FloatLimits(NamedTuple):
    """The limits that follow from the range and the digits of a search's floats."""

    resolution: float  # The largest relative error of one rounding.
    smallest_step: float  # This leaves room to multiply by a small draw without underflow.
    largest_cost: float  # This stands in for an infinite cost where a share of one is needed.
    largest_bound: float  # This keeps the width of a range finite too.
    largest_integer: int  # Up to here, every integer and every half is exact.
    # An attempt whose steps are tiny is restarted, unless it gains `crawling_gain` of its cost
    # within `crawling_share` of its age.
    crawling_gain: float
    crawling_share: float


_FLOAT_LIMITS = {
    "float32": FloatLimits(
        2.0**-24, 1e-30, 1e38, float(np.finfo(np.float32).max) / 4, 2**22, 2.0**-10, 0.2
    ),
    # An attempt gets longer here, as its tiny steps may be on their way to twice as many digits.
    "float64": FloatLimits(
        2.0**-53, 1e-300, 1e308, float(np.finfo(np.float64).max) / 4, 2**51, 2.0**-8, 0.35
    ),
}


@dataclass(frozen=True)
class Space:
    """The parameters of a search. Each array has a row or an element for each of them."""

    bounds: NDArray[np.float64]  # Each row is (low, high), and an open side is infinite.
    integer: NDArray[np.bool_]
    log: NDArray[np.bool_]
    x0: NDArray[np.float64] | None
    names: tuple[str, ...]  # It is empty if the objective takes an array.
    precision: Precision

    def __len__(self) -> int:
        return len(self.bounds)

    @property
    def real(self) -> np.dtype[Any]:
        """The type of a candidate's values, and of its score."""
        return float_dtype(self.precision)

    @property
    def float_limits(self) -> FloatLimits:
        return _FLOAT_LIMITS[self.real.name]

    @property
    def limits(self) -> NDArray[np.float64]:
        """The bounds, with an open side closed where a kernel's numbers end."""
        most = np.where(
            self.integer, self.float_limits.largest_integer, self.float_limits.largest_bound
        )
        return np.clip(self.bounds, -most[:, None], most[:, None])

    @property
    def definition(self) -> tuple[object, ...]:
        """The bounds, with their kinds and names. Checkpoints and peers compare digests of it."""
        return self.bounds, self.integer, self.log, self.names

    @property
    def argument_note(self) -> str:
        """Says what the objective is passed, as a note on an error that suggests a mix-up."""
        if self.names:
            keys = reprlib.repr(list(self.names))
            return f"The bounds have names, so the objective gets one dict, with the keys {keys}."
        return f"The bounds have no names, so the objective gets one array, of size {len(self):,}."

    def point(self, values: Reals) -> Point:
        """A device's candidate as the objective gets it in plain Python."""
        x: NDArray[np.float64] = np.clip(values.astype(np.float64), *self.bounds.T)
        if not self.names:
            return x
        named = zip(self.names, x.tolist(), self.integer, strict=True)
        return {name: int(value) if whole else value for name, value, whole in named}


def space_of(
    bounds: Any, x0: Any = None, integrality: Any = None, precision: Precision = None
) -> Space:
    names = _names(bounds if bounds is not None else x0)
    start = None if x0 is None else _start(x0, names)
    entries = _entries(bounds, start)
    labels = [repr(name) for name in names] or range(len(entries))
    rows = [_entry(entry, label, bounds) for entry, label in zip(entries, labels, strict=True)]
    low, high, integer, log = map(np.array, zip(*rows, strict=True))
    if integrality is not None:
        integer |= _flags(integrality, len(rows))
    if start is not None and len(start) != len(rows):
        raise ValueError(f"`x0` has {len(start)} values, and `bounds` has {len(rows)} parameters.")

    def refuse(bad: NDArray[np.bool_], problem: str) -> None:
        if bad.any():
            i = bad.argmax()
            raise ValueError(
                f"The bounds of parameter {labels[i]} {problem}: ({low[i]}, {high[i]})."
            )

    box = np.column_stack([low, high])
    closed = box != [-np.inf, np.inf]
    real = float_dtype(precision)
    float_limits = _FLOAT_LIMITS[real.name]
    refuse(
        (closed & ~(abs(box) < float_limits.largest_bound)).any(1),
        f"must be finite, and within ±{float_limits.largest_bound:.1e} in {real}",
    )
    refuse(~closed.all(1) & (start is None), "must be finite, unless `x0` says where to start")
    refuse(low > high, "have low above high")
    refuse(log & (low < np.finfo(real).tiny), "must be positive, as it has a log scale")
    refuse(
        integer & (closed & (abs(box) > float_limits.largest_integer)).any(1),
        f"must be within ±{float_limits.largest_integer:,}, as it is an integer in {real}",
    )
    box[integer] = np.column_stack([np.ceil(low), np.floor(high)])[integer]
    refuse(box[:, 0] > box[:, 1], "hold no integer")

    space = Space(box, integer, log, start, names, precision)
    _warn_of_likely_mistakes(bounds, space, labels)
    if start is not None:
        least, most = space.limits.T
        for bad, problem in (
            (~((least <= start) & (start <= most)), "is outside its bounds"),
            (integer & (start != np.round(start)), "is not an integer"),
        ):
            if bad.any():
                i = bad.argmax()
                raise ValueError(
                    f"In `x0`, parameter {labels[i]} {problem}: {start[i]}, for "
                    f"({low[i]}, {high[i]})."
                )
    return space


def _warn_of_likely_mistakes(bounds: Any, space: Space, labels: Sequence[object]) -> None:
    box = space.bounds
    two_lists = isinstance(bounds, tuple) and all(type(b) in (list, np.ndarray) for b in bounds)
    if two_lists and len(box) == 2 and np.all(box[0] < box[1]):
        warn(
            f"The bounds are read as a (low, high) pair for each parameter: {box.tolist()}. If "
            "they are the lows and then the highs, as in curve_fit, pass `list(zip(*bounds))`."
        )
    # A width far below 1 is a way to fix a parameter, for libraries that refuse equal bounds.
    widths = np.where(space.integer, 0, box[:, 1] - box[:, 0])
    narrow = widths < FEW_VALUES * space.float_limits.resolution * abs(box).max(axis=1)
    for i in np.flatnonzero((widths >= 1e-3) & narrow)[:1]:
        warn(
            f"There are few {space.real} values between the bounds of parameter {labels[i]}: "
            f"{tuple(box[i].tolist())}. Search for its distance from the lower bound instead."
        )


def _names(given: Any) -> tuple[str, ...]:
    if not isinstance(given, Mapping):
        return ()
    if not all(isinstance(name, str) for name in given):
        raise TypeError(f"The names of parameters must be strings: {reprlib.repr(list(given))}.")
    if len(given) > MAX_NAMES:
        raise ValueError(
            f"Up to {MAX_NAMES} parameters can have names, not {len(given):,}. Use a list of pairs."
        )
    return tuple(map(str, given))


def _start(x0: Any, names: tuple[str, ...]) -> NDArray[np.float64]:
    if isinstance(x0, Mapping):
        if set(x0) != set(names):
            wanted = f"the names {list(names)}" if names else "no names"
            raise ValueError(f"`x0` has the names {list(x0)}, and `bounds` has {wanted}.")
        x0 = [x0[name] for name in names]
    try:
        start = np.atleast_1d(np.array(x0, np.float64))
    except (TypeError, ValueError):
        start = np.zeros(0)
    if start.ndim != 1 or not len(start):
        raise ValueError(f"`x0` must be one number for each parameter, not {reprlib.repr(x0)}.")
    return start


def _entries(bounds: Any, start: NDArray[np.float64] | None) -> Sequence[Any]:
    entries: Sequence[Any] = ()
    if bounds is None and start is not None:
        entries = [(None, None)] * len(start)
    elif isinstance(bounds, Mapping):
        entries = list(bounds.values())
    elif hasattr(bounds, "lb") and hasattr(bounds, "ub"):  # SciPy's `Bounds`.
        entries = np.column_stack(np.broadcast_arrays(bounds.lb, bounds.ub)).tolist()
        if len(entries) == 1 and start is not None:
            entries = list(entries) * len(start)
    elif hasattr(bounds, "__array__"):
        entries = np.atleast_1d(bounds).tolist()
    elif hasattr(bounds, "__iter__") and not isinstance(bounds, str | set):
        entries = list(bounds)
    if not entries:
        raise _malformed(bounds)
    return entries


def _entry(entry: Any, label: object, bounds: Any) -> tuple[float, float, bool, bool]:
    """Low, high, whether it is an integer, and whether it has a log scale."""
    if checks.is_number(entry) and not isinstance(bounds, Mapping):
        raise _malformed(bounds, " To start from a point, pass it as `x0=`.")
    try:
        if isinstance(entry, str | set | Mapping):
            raise TypeError
        low, high, *rest = entry
        kinds = {_KINDS[kind] for kind in rest}
        low, high = -math.inf if low is None else low, math.inf if high is None else high
        return float(low), float(high), "int" in kinds, "log" in kinds
    except (KeyError, OverflowError, TypeError, ValueError):
        raise ValueError(
            f'The bounds of parameter {label} must be a (low, high) pair, with "int" or "log" '
            f"after it if need be. They are {reprlib.repr(entry)}."
        ) from None


def _malformed(bounds: Any, advice: str = "") -> ValueError:
    return ValueError(
        "`bounds` must be a (low, high) pair for each parameter, such as [(0, 20), (0, 10)] or "
        f'{{"kp": (0, 20), "kd": (0, 10)}}. It is {reprlib.repr(bounds)}.{advice}'
    )


def _flags(integrality: Any, count: int) -> NDArray[np.bool_]:
    flags = np.asarray(integrality)
    if flags.shape not in ((), (1,), (count,)) or not np.isin(flags, (0, 1)).all():
        raise ValueError(
            f"`integrality` must be True or False for each of the {count} parameters, not "
            f"{reprlib.repr(integrality)}."
        )
    return flags.astype(bool)
