"""How far two results are apart, and the report that `check` makes of that."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Leaves = dict[str, NDArray[Any]]  # Each number or array of a result, by where it is in that.
Outcome = Leaves | BaseException


@dataclass(frozen=True)
class Agreement:
    """How far a kernel and CPython agree, as `Fused.check` reports it.

    It is true if they agree, and it prints as a report. An error is relative to the largest element
    of the same array in the same row. It is infinite where only one of the two raised, or gave NaN.

    Attributes:
        ok: Whether every error is within the tolerance.
        rows: The rows that CPython ran. With `rows="all"`, the worst comes first.
        max_abs_error: The largest absolute error in those rows.
        max_rel_error: The largest relative error in those rows.
        worst: In words, where the two are furthest apart, and what each gave there.
        rounding: If they disagree, whether they agree in float64, which shows that the cause is
            float32's rounding or range. It is `None` if they agree.
        batch: With `rows="all"`, how the whole batch compares with float64, in words.
        out_of_range: The first line at which a value became too large or too small for float32. It
            is looked for if float32 disagrees, or with `rows="all"`, and is otherwise empty.
        float32: The same check in float32, or `None` if this one is in float32.
    """

    ok: bool
    rows: tuple[int, ...]
    max_abs_error: float
    max_rel_error: float
    worst: str
    rounding: bool | None = None
    batch: str = ""
    out_of_range: str = ""
    float32: Agreement | None = None

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        count = f"{len(self.rows)} row{'s' * (len(self.rows) != 1)}"
        which = count if self.ok or len(self.rows) == 1 else f"at least one of {count}"
        verdict = (
            f"The kernel and CPython {'agree' if self.ok else 'disagree'} on {which}: the largest "
            f"relative error is {self.max_rel_error:.1e}, and absolute {self.max_abs_error:.1e}."
        )
        lines = [verdict, self.batch, self.worst]
        if self.rounding is not None:
            lines.append(
                "In float64 they agree, so the cause is float32's rounding or range."
                if self.rounding
                else "They disagree in float64 too."
            )
        if (single := self.float32) is not None:
            lines.append(
                f'dtype="float32" is {"safe" if single else "not safe"} for these rows: its '
                f"largest relative error is {single.max_rel_error:.1e}."
            )
            lines += [] if single else [single.batch, single.worst, single.out_of_range]
        return "\n".join(filter(None, [*lines, self.out_of_range]))


class Tolerance(NamedTuple):
    rtol: float
    atol: float


@dataclass(frozen=True, order=True)
class Gap:
    """How far one array of one row is from what CPython gave."""

    excess: float  # As a multiple of the tolerance.
    relative: float = 0.0
    absolute: float = 0.0
    text: str = ""


class Errors(NamedTuple):
    """The errors of each element, with the rows along the first axis."""

    excess: NDArray[Any]
    relative: NDArray[Any]
    absolute: NDArray[Any]


def errors_of(actual: NDArray[Any], expected: NDArray[Any], tolerance: Tolerance) -> Errors:
    a, b = (each.astype(np.result_type(actual, float)) for each in (actual, expected))
    with np.errstate(all="ignore"):
        equal = (a == b) | (np.isnan(a) & np.isnan(b))
        absolute = np.where(equal, 0, np.nan_to_num(abs(a - b), nan=np.inf, posinf=np.inf))
        sizes = np.where(np.isfinite(b), abs(b), 0)
        largest = sizes.max(tuple(range(1, b.ndim)), keepdims=True, initial=0)
        scale = np.where(a == 0, sizes, largest)  # A number that has vanished is never close.
        relative = np.where(equal, 0, absolute / scale)
        excess = np.where(equal, 0, absolute / (tolerance.atol + tolerance.rtol * scale))
    return Errors(excess, relative, absolute)


def gaps(row: int, actual: Outcome, expected: Outcome, tolerance: Tolerance) -> Iterator[Gap]:
    def apart(text: str) -> Gap:
        return Gap(math.inf, math.inf, math.inf, f"In row {row}, {text}.")

    if isinstance(actual, BaseException) or isinstance(expected, BaseException):
        if type(actual) is not type(expected):
            yield apart(f"the kernel {_verb(actual)} and CPython {_verb(expected)}")
        return
    for where, value in actual.items():
        wanted = expected.get(where)
        if wanted is None or wanted.shape != value.shape:
            yield apart(f"{where} has a different shape in CPython")
            continue
        found = errors_of(value[None], wanted[None], tolerance)
        if found.absolute.any():
            at = np.unravel_index(found.excess.argmax(), value.shape)
            place = f"{where}{list(map(int, at))}" if at else where
            pair = value[at], wanted[at]
            shown = [f"{x:.9g}" for x in pair]
            shown = [f"{x:.17g}" for x in pair] if shown[0] == shown[1] else shown
            text = f"In row {row}, {place} is {shown[0]}, and in CPython {shown[1]}."
            excess, relative, absolute = (float(each.max()) for each in found)
            yield Gap(excess, relative, absolute, text)


class Endless(Exception):
    """A run in float32 has taken far longer than the same one in float64."""


def _verb(outcome: Outcome) -> str:
    if isinstance(outcome, Endless):
        return "does not seem to end"
    if not isinstance(outcome, BaseException):
        return "returns"
    return f"raises {type(outcome).__name__} ({str(outcome).partition(chr(10))[0]})"


def leaves(value: Any, where: str = "result") -> Iterator[tuple[str, NDArray[Any]]]:
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    value = vars(value) if isinstance(value, SimpleNamespace) else value
    if isinstance(value, tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, f"{where}[{key!r}]")
    elif value is not None:
        yield where, np.asarray(value)
