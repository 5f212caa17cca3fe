"""The short form of the conformance suite: what a driver must get right before it runs a kernel.

Each file is one kernel of checks. Pages run the baseline too (web/static/runner/conformance.js).
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping
from string import Template
from typing import NamedTuple

from wgfuse.core.errors import DeviceError
from wgfuse.core.tuning import FLOAT64, INT64, SUBGROUPS, relaxed
from wgfuse.core.wgsl import linker
from wgfuse.core.wgsl.library import standard_library
from wgfuse.core.wgsl.syntax import parse
from wgfuse.runtime.device import Device, probe
from wgfuse.runtime.verdicts import Verdict

THREADS = 64
FEATURE_FILES = {INT64: "int64", FLOAT64: "float64", SUBGROUPS: "subgroups"}


class Checks(NamedTuple):
    source: str
    names: tuple[str, ...]  # In the order of their bits.


@functools.cache
def load(file: str) -> Checks:
    """The kernel that runs each function in `file` whose name starts with "check_"."""
    checks = linker.load(__name__, file)
    names = [each.name.removeprefix("check_") for each in checks if each.name.startswith("check_")]
    calls = (f"    failed |= u32(!check_{name}()) << {bit};" for bit, name in enumerate(names))
    frame = Template(linker.read(__name__, "frame")).substitute(calls="\n".join(calls))
    linked = linker.link([*parse(frame, "frame.wgsl"), *checks], standard_library("strict"))
    return Checks(linked.text, tuple(name.replace("_", " ") for name in names))


def key_for(identity: Mapping[str, str]) -> object:
    """A verdict holds for one adapter and driver, and for these checks."""
    return [identity, [load(file).source for file in ("baseline", *FEATURE_FILES.values())]]


def examine(device: Device, features: Collection[str], fast_math: bool) -> Verdict:
    """`device` must run kernels as they are written, until it is told the verdict.

    With `fast_math`, its back end is known to have that, and so is not asked.
    """
    baseline = load("baseline")
    findings = [] if fast_math else _failures(device, baseline, relaxed(baseline.source))
    strict = fast_math or bool(findings)
    if strict and (fatal := _failures(device, baseline, baseline.source)):
        return Verdict(strict, findings=tuple(fatal), refused=True)
    unused: list[str] = []
    for feature in (each for each in FEATURE_FILES if each in features):
        if feature == FLOAT64 and (INT64 not in features or INT64 in unused):
            continue  # Kernels reach its bits through a 64-bit integer.
        checks = load(FEATURE_FILES[feature])
        try:
            failures = _failures(device, checks, checks.source)
        except DeviceError:
            if not device.usable:
                raise
            failures = [f"{FEATURE_FILES[feature]} compiles"]
        findings += failures
        unused += [feature] * bool(failures)
    return Verdict(strict, tuple(unused), tuple(findings))


def _failures(device: Device, checks: Checks, source: str) -> list[str]:
    *_, finished, failed = probe(device, source, [0, 0, 0, 0])
    if finished != THREADS:
        return ["every thread runs"]
    return [name for bit, name in enumerate(checks.names) if failed >> bit & 1]
