"""Runs every case on a device, and looks for a workaround for those that fail."""

from __future__ import annotations

import platform
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import wgfuse
from wgfuse.conformance import arithmetic, programs, tensors
from wgfuse.conformance.comparing import Mismatch
from wgfuse.core.errors import OutOfMemory
from wgfuse.core.extras import MissingExtra
from wgfuse.core.tuning import FLOAT64, INT64, SUBGROUPS
from wgfuse.runtime import selection
from wgfuse.runtime.device import Device, DeviceInfo
from wgfuse.runtime.verdicts import DeviceRefused, Verdict

Case = Callable[[Device], None]
Progress = Callable[[str], object]  # It is called with the name of each case, before that runs.

EVERYWHERE: Mapping[str, Case] = {
    "float32: operators, infinity and NaN": arithmetic.float32_operators,
    "float32: quotients and roots": arithmetic.float32_quotients,
    "float32: the order of operations": arithmetic.float32_order,
    "float32: functions": arithmetic.float32_functions,
    "float64: operators, infinity and NaN": arithmetic.float64_operators,
    "float64: the order of operations": arithmetic.float64_order,
    "float64: functions": arithmetic.float64_functions,
    "integers": arithmetic.integers,
    "random draws": arithmetic.random_draws,
    "long loops": programs.long_loops,
    "arrays and lists": programs.arrays_and_lists,
    "exceptions": programs.exceptions,
    "tallies": programs.tallies,
    "small networks": programs.small_networks,
    "a search with a constraint": programs.search,
}


def cases_for_adapters() -> dict[str, Case]:
    """Where language models are not installed, their kernels cannot give a wrong answer either."""
    cases = {**EVERYWHERE, "tensor kernels": tensors.tensor_kernels}
    with suppress(MissingExtra):
        from wgfuse.conformance import language_models

        cases |= language_models.CASES
    return cases


class Outcome(NamedTuple):
    case: str
    problem: str  # It is empty if the case passed.
    seconds: float
    mended: bool = False  # It failed, and then passed with a workaround.


@dataclass(frozen=True)
class ConformanceReport:
    """All that a maintainer would ask, and nothing about the user."""

    facts: Mapping[str, str]
    verdict: Verdict
    outcomes: tuple[Outcome, ...]
    seconds: float


def run(info: DeviceInfo, progress: Progress = lambda _: None) -> ConformanceReport:
    """An adapter is checked afresh, and what is found holds for every later use of its driver."""
    started = time.perf_counter()
    facts = {"wgfuse": wgfuse.__version__, "Python": platform.python_version()}
    facts["NumPy"] = np.__version__
    if info.kind == "cpu":
        facts |= {"device": info.name, "driver": info.driver, "system": platform.platform()}
        outcomes = _outcomes(selection.select(info), EVERYWHERE, progress)
        verdict = Verdict(findings=_failed(outcomes), refused=bool(_failed(outcomes)))
    else:
        from wgfuse.runtime import adapters, checks, verdicts

        identity = adapters.identity(info, selection.adapters()[info])
        key, facts = checks.key_for(identity), facts | identity
        verdicts.forget(key)
        verdict, outcomes = _examine(info, progress)
        verdicts.keep(key, verdict)
        selection.close(info)
    return ConformanceReport(facts, verdict, tuple(outcomes), time.perf_counter() - started)


def _examine(info: DeviceInfo, progress: Progress) -> tuple[Verdict, list[Outcome]]:
    try:
        device = selection.open_adapter(info)
    except DeviceRefused as refusal:
        return refusal.verdict, []
    cases = cases_for_adapters()
    if device.restricts_barriers:  # That schedule is then never chosen.
        cases.pop("language model: in one dispatch", None)
    outcomes = _outcomes(device, cases, progress)
    if not (failed := _failed(outcomes)):
        return device.verdict, outcomes
    found = device.verdict._replace(findings=device.verdict.findings + failed)
    for verdict in _more_cautious(found, device.features):
        cautious = selection.open_adapter(info, verdict)
        # What failed comes first, so that a workaround that does not help is soon given up.
        order = sorted(cases, key=lambda name: name not in failed)
        if not any(_outcome(cautious, name, cases[name], progress).problem for name in order):
            return verdict, [each._replace(mended=bool(each.problem)) for each in outcomes]
    return found._replace(refused=True), outcomes


def _more_cautious(verdict: Verdict, features: Mapping[str, str]) -> Iterator[Verdict]:
    """Each workaround by itself, and then all together."""
    optional = [each for each in (SUBGROUPS, FLOAT64, INT64) if each in features]
    single = [verdict._replace(unused=(*verdict.unused, each)) for each in optional]
    single += [verdict._replace(strict=True)] * (not verdict.strict)
    yield from single
    if len(single) > 1:
        yield verdict._replace(strict=True, unused=(*verdict.unused, *optional))


def _outcomes(device: Device, cases: Mapping[str, Case], progress: Progress) -> list[Outcome]:
    return [_outcome(device, name, case, progress) for name, case in cases.items()]


def _outcome(device: Device, name: str, case: Case, progress: Progress) -> Outcome:
    progress(name)
    started, problem = time.perf_counter(), ""
    try:
        case(device)
    except Mismatch as mismatch:
        problem = str(mismatch)
    except OutOfMemory:  # That says nothing about the driver.
        raise
    except Exception as error:  # A kernel that computes wrongly may raise anything.
        problem = f"{type(error).__name__}: {error}".splitlines()[0]
    return Outcome(name, problem, time.perf_counter() - started)


def _failed(outcomes: list[Outcome]) -> tuple[str, ...]:
    return tuple(each.case for each in outcomes if each.problem)
