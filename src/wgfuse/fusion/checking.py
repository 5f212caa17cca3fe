"""`check`: a few rows in a kernel and in CPython, side by side."""

from __future__ import annotations

import copy
import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from wgfuse.core.errors import WgfuseError
from wgfuse.core.random import Random
from wgfuse.core.tally import Tally, absorb
from wgfuse.fusion.device_array import DeviceArray
from wgfuse.fusion.mapping import Axes, Function, MapCall, axes_of
from wgfuse.fusion.unpacking import assembled
from wgfuse.runtime.selection import DeviceChoice

ROWS = 8
RTOL, ATOL = 1e-3, 1e-6

Outcome = dict[str, Any] | Exception  # Each number or array of a row, by where it is in the result.


@dataclass(frozen=True)
class Agreement:
    """How far a kernel and CPython agree. It is true if they do, and prints as a report.

    An error is relative to the largest element of the same array in the same row. It is infinite
    where only one of the two raised, or gave NaN.
    """

    ok: bool
    rows: tuple[int, ...]
    max_abs_error: float
    max_rel_error: float
    worst: str  # Where they are furthest apart, and what each gave there.
    rounding: bool | None = None  # If they disagree: whether the kernel agrees in float64.

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        count = f"{len(self.rows)} row{'s' * (len(self.rows) != 1)}"
        lines = [
            f"The kernel and CPython {'agree' if self.ok else 'disagree'} on {count}: the largest "
            f"relative error is {self.max_rel_error:.1e}, and absolute {self.max_abs_error:.1e}.",
            self.worst,
        ]
        if self.rounding is not None:
            lines.append(
                "In float64 they agree, so the cause is float32's rounding or range."
                if self.rounding
                else "They disagree in float64 too."
            )
        return "\n".join(filter(None, lines))


@dataclass(frozen=True, order=True)
class _Gap:
    excess: float  # As a multiple of the tolerance.
    relative: float = 0.0
    absolute: float = 0.0
    text: str = ""


def check(
    function: Function,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    in_axes: Axes,
    device: DeviceChoice,
    rows: int = ROWS,
    rtol: float = RTOL,
    atol: float = ATOL,
) -> Agreement:
    call = MapCall(function, args, kwargs, in_axes)
    if not isinstance(rows, int | np.integer) or rows < 1 or call.rows == 0:
        raise ValueError(
            f"`check` needs one row or more. It was asked for {rows!r} of {call.rows}."
        )
    chosen = tuple(np.linspace(0, call.rows - 1, min(rows, call.rows)).round().astype(int).tolist())
    actual = [_in_kernel(call, device, row) for row in chosen]
    axes = axes_of(in_axes, len(args))
    expected = [_in_cpython(call, function.plain, args, kwargs, axes, row) for row in chosen]

    def gaps(outcomes: Sequence[Outcome]) -> list[_Gap]:
        each = zip(chosen, outcomes, expected, strict=True)
        return [_Gap(0), *(gap for row, a, b in each for gap in _gaps(row, a, b, rtol, atol))]

    found, rounding = gaps(actual), None
    if max(found).excess > 1:
        double = MapCall(function._replace(precision="float64"), args, kwargs, in_axes)
        rounding = max(gaps([_in_kernel(double, "cpu", row) for row in chosen])).excess <= 1
    absolute, relative = max(gap.absolute for gap in found), max(gap.relative for gap in found)
    return Agreement(rounding is None, chosen, absolute, relative, max(found).text, rounding)


def _in_kernel(call: MapCall, device: DeviceChoice, row: int) -> Outcome:
    try:
        outputs, arrays, sums = call.outcome(device, range(row, row + 1))
    except WgfuseError:
        raise
    except Exception as error:
        if f"row {row}" not in str(error):  # It is not the function's own.
            raise
        return error
    own = [(Tally(tally.shape, tally.resolution), words) for tally, words in sums]
    absorb(own)
    leaves = {where: value[0] for where, value in _leaves(assembled(outputs, arrays), "result")}
    return leaves | _totals([tally for tally, _ in own])


def _in_cpython(
    call: MapCall,
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    axes: Sequence[int | None],
    row: int,
) -> Outcome:
    """The row gets copies of its arguments, as it does in a kernel."""
    given: dict[int, Any] = {id(value): value for value in call.arguments.opaque}
    for value in call.arguments.objects():
        if isinstance(value, Random):
            given[id(value)] = value.stream(row)
        elif isinstance(value, Tally):
            given[id(value)] = Tally(value.shape, value.resolution)
        elif isinstance(value, DeviceArray):
            given[id(value)] = value.numpy()
    split = [
        arg if axis is None else (arg if isinstance(arg, Sequence) else np.asarray(arg))[row]
        for arg, axis in zip(args, axes, strict=True)
    ]
    own, keywords = copy.deepcopy((split, dict(kwargs)), given)
    try:
        with np.errstate(all="ignore"):
            result = function(*own, **keywords)
    except Exception as error:
        return error
    tallies = [given[id(tally)] for tally, _ in call.arguments.tallies]
    return dict(_leaves(result, "result")) | _totals(tallies)


def _totals(tallies: Sequence[Tally]) -> dict[str, Any]:
    return {f"tally {number}": tally.numpy() for number, tally in enumerate(tallies, 1)}


def _leaves(value: Any, where: str) -> Iterator[tuple[str, Any]]:
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    value = vars(value) if isinstance(value, SimpleNamespace) else value
    if isinstance(value, tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, f"{where}[{key!r}]")
    elif value is not None:
        yield where, np.asarray(value)


def _gaps(row: int, actual: Outcome, expected: Outcome, rtol: float, atol: float) -> Iterator[_Gap]:
    def apart(text: str) -> _Gap:
        return _Gap(math.inf, math.inf, math.inf, f"In row {row}, {text}.")

    if isinstance(actual, Exception) or isinstance(expected, Exception):
        if type(actual) is not type(expected):
            yield apart(f"the kernel {_verb(actual)} and CPython {_verb(expected)}")
        return
    for where, value in actual.items():
        wanted = expected.get(where)
        if wanted is None or wanted.shape != value.shape:
            yield apart(f"{where} has a different shape in CPython")
        elif value.size:
            a, b = (each.astype(np.result_type(value, float)) for each in (value, wanted))
            with np.errstate(invalid="ignore"):
                equal = (a == b) | (np.isnan(a) & np.isnan(b))
                errors = np.where(equal, 0, np.nan_to_num(abs(a - b), nan=np.inf, posinf=np.inf))
            at = np.unravel_index(errors.argmax(), errors.shape)
            error, scale = float(errors[at]), float(abs(b[np.isfinite(b)]).max(initial=0))
            if error:
                place = f"{where}{list(map(int, at))}" if at else where
                text = f"In row {row}, {place} is {a[at]:.9g}, and in CPython {b[at]:.9g}."
                allowed = atol + rtol * scale
                yield _Gap(
                    error / allowed if allowed else math.inf,
                    error / scale if scale else math.inf,
                    error,
                    text,
                )


def _verb(outcome: Outcome) -> str:
    if not isinstance(outcome, Exception):
        return "returns"
    return f"raises {type(outcome).__name__} ({str(outcome).partition(chr(10))[0]})"
