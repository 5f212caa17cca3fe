"""`check`: some rows in a kernel and in CPython side by side, and a whole batch beside float64."""

from __future__ import annotations

import copy
import dataclasses
import functools
import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgfuse.compiler.pipeline import WATCH_RANGE
from wgfuse.core import checks
from wgfuse.core.errors import OutOfRange, Unsupported, WgfuseError
from wgfuse.core.precision import Precision
from wgfuse.core.random import Random
from wgfuse.core.tally import Tally, absorb
from wgfuse.fusion.agreement import (
    Agreement,
    Endless,
    Gap,
    Leaves,
    Outcome,
    Tolerance,
    errors_of,
    gaps,
    leaves,
)
from wgfuse.fusion.device_array import DeviceArray
from wgfuse.fusion.mapping import Axes, Function, MapCall, axes_of
from wgfuse.fusion.unpacking import assembled
from wgfuse.runtime.runner import Fault
from wgfuse.runtime.selection import DeviceChoice

ROWS = 8
RTOL, ATOL = 1e-3, 0.0
MOST_FAULTS = 32  # Each takes two more runs, so a batch is compared only up to so many.
# A loop that waits for more digits than float32 has never ends. So a run in float32 is given up
# after so many times what it takes in float64, and so many seconds more.
PATIENCE, GRACE_SECONDS = 20, 2.0


def check(
    function: Function,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    in_axes: Axes,
    device: DeviceChoice,
    rows: int | str = ROWS,
    rtol: float = RTOL,
    atol: float = ATOL,
) -> Agreement:
    tolerance = Tolerance(checks.number("rtol", rtol, 0), checks.number("atol", atol, 0))
    trial = _Trial(function, args, kwargs, in_axes, device, tolerance)
    counted = checks.is_integer(rows) and int(rows) >= 1
    if not (counted or (isinstance(rows, str) and rows == "all")) or trial.rows == 0:
        raise ValueError(
            f'`check` needs one row or more, or "all". It was asked for {rows!r} of {trial.rows}.'
        )
    report = trial.report(function.precision, rows)
    if function.precision == "float32":
        return report
    return dataclasses.replace(report, float32=trial.report("float32", rows))


class _Trial:
    """One call, in any precision and in CPython."""

    def __init__(
        self,
        function: Function,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        in_axes: Axes,
        device: DeviceChoice,
        tolerance: Tolerance,
    ) -> None:
        self._device, self._tolerance = device, tolerance
        self._call = functools.cache(
            lambda precision: MapCall(function._replace(precision=precision), args, kwargs, in_axes)
        )
        call, axes = self._call(function.precision), axes_of(in_axes, len(args))
        self.rows: int = call.rows
        self._in_cpython = functools.cache(
            functools.partial(_in_cpython, call, function.plain, args, kwargs, axes)
        )
        self._run = functools.cache(self._timed_run)

    def report(self, precision: Precision, rows: int | str) -> Agreement:
        whole, batch_ok, batch = isinstance(rows, str), True, ""
        spread = np.linspace(0, self.rows - 1, min(ROWS if whole else int(rows), self.rows))
        chosen: list[int] = spread.round().astype(int).tolist()
        if whole:
            excess, batch = self._beside_float64(precision)
            worst = np.argsort(-excess, kind="stable")[:ROWS]
            chosen = list(dict.fromkeys([*worst[excess[worst] > 0].tolist(), *chosen]))[:ROWS]
            batch_ok = bool(excess.max() <= 1)
        found = self._gaps(precision, chosen)
        every = [gap for each in found.values() for gap in each]
        worst_row = max(found, key=lambda row: max(found[row]))
        ok, rounding, out_of_range = batch_ok and max(every).excess <= 1, None, ""
        if not ok:
            rounding = max(map(max, self._gaps("float64", chosen).values())).excess <= 1
        if precision == "float32" and (whole or not ok):
            spans = [range(worst_row, worst_row + 1), *[range(self.rows)] * whole]
            out_of_range = next(filter(None, map(self._out_of_range, spans)), "")
        listed = [max(each).text for each in found.values() if whole and max(each).excess > 1]
        return Agreement(
            ok,
            tuple(found),
            max(gap.absolute for gap in every),
            max(gap.relative for gap in every),
            "\n".join(listed) or max(every).text,
            rounding,
            batch,
            out_of_range,
        )

    def _gaps(self, precision: Precision, rows: Sequence[int]) -> dict[int, list[Gap]]:
        """Compares rows with CPython. It stops at one that does not end, as each takes seconds."""
        found: dict[int, list[Gap]] = {}
        for row in rows:
            actual = self._run(precision, range(row, row + 1))[0]
            if isinstance(actual, Fault):
                actual = actual.site.error(f"row {row}")
            elif isinstance(actual, dict):
                actual = {where: value[0] for where, value in actual.items()}
            found[row] = [Gap(0), *gaps(row, actual, self._in_cpython(row), self._tolerance)]
            if isinstance(actual, Endless):
                break
        return found

    def _timed_run(self, precision: Precision, rows: range) -> tuple[Outcome, float]:
        """The results of some rows, or their first `Fault`, and the seconds that it took."""
        limit = math.inf
        if precision == "float32":
            limit = GRACE_SECONDS + PATIENCE * self._run("float64", rows)[1]
        reports: list[float] = []  # The first comes once the kernel has been compiled.

        def watcher(_: float) -> None:
            reports.append(time.perf_counter())
            if reports[-1] - reports[0] > limit:
                raise Endless

        outcome: Outcome
        try:
            outcome = self._results(self._call(precision), rows, watcher)
        except Endless as endless:
            outcome = endless
        except Fault as fault:
            if issubclass(kind := fault.site.exception, WgfuseError) and kind is not Unsupported:
                raise fault.site.error(f"row {fault.thread}") from None
            outcome = fault
        return outcome, time.perf_counter() - reports[0] if reports else 0.0

    def _results(self, call: MapCall, rows: range, watcher: Callable[[float], None]) -> Leaves:
        outputs, arrays, sums = call.try_rows(self._device, rows, watcher)
        found = dict(leaves(assembled(outputs, arrays)))
        if len(rows) > 1:
            return found
        own = [(_emptied(tally), words) for tally, words in sums]
        absorb(own)
        return found | {name: total[None] for name, total in _totals([t for t, _ in own]).items()}

    def _beside_float64(self, precision: Precision) -> tuple[NDArray[Any], str]:
        """Each row's error as a multiple of the tolerance, and a summary in words."""
        excess, pending, compared, faults = np.zeros(self.rows), [range(self.rows)], 0, 0
        while pending and faults < MOST_FAULTS:
            if not (rows := pending.pop()):
                continue
            ours, theirs = (self._run(each, rows)[0] for each in (precision, "float64"))
            if isinstance(ours, Endless):
                return (
                    excess + math.inf,
                    "The batch does not seem to end, though it does in float64.",
                )
            if isinstance(ours, dict) and isinstance(theirs, dict):
                for where in ours:
                    found = errors_of(ours[where], theirs[where], self._tolerance).excess
                    worst = found.reshape(len(rows), -1).max(1, initial=0)
                    excess[rows.start : rows.stop] = np.maximum(
                        excess[rows.start : rows.stop], worst
                    )
                compared += len(rows)
                continue
            raised = [each for each in (ours, theirs) if isinstance(each, Fault)]
            row = min(fault.thread for fault in raised)
            kinds = [fault.site.exception for fault in raised if fault.thread == row]
            excess[row] = 0 if kinds[1:] == kinds[:1] else math.inf
            pending += [range(row + 1, rows.stop), range(rows.start, row)]
            compared, faults = compared + 1, faults + 1
        scope = f"all {compared:,} rows" if compared == self.rows else f"{compared:,} of the rows"
        rest = "" if compared == self.rows else f" It stopped there, as {faults} had raised."
        beyond = np.count_nonzero(excess > 1)
        return (
            excess,
            f"Of {scope}, {beyond:,} disagreed with float64.{rest}",
        )

    def _out_of_range(self, rows: range) -> str:
        try:
            self._call("float64").try_rows(self._device, rows, decisions=frozenset([WATCH_RANGE]))
        except Fault as fault:
            if fault.site.exception is OutOfRange:
                return (
                    f"In row {fault.thread}, {fault.site.message}, first at:\n{fault.site.location}"
                )
        return ""


def _emptied(tally: Tally) -> Tally:
    empty = copy.copy(tally)
    empty.reset()
    return empty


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
            given[id(value)] = _emptied(value)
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
    return dict(leaves(result)) | _totals(tallies)


def _totals(tallies: Sequence[Tally]) -> dict[str, Any]:
    return {f"tally {number}": tally.numpy() for number, tally in enumerate(tallies, 1)}
