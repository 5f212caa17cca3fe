"""A report of the conformance suite, as text for a bug tracker and as JSON."""

from __future__ import annotations

from typing import Any

from wgfuse.conformance.suite import ConformanceReport, Outcome
from wgfuse.core.tuning import FLOAT64, INT64, SUBGROUPS

_WITHOUT = {
    FLOAT64: "float64 is done in integers",
    INT64: "64-bit numbers are done in pairs of words",
    SUBGROUPS: "threads do not share a row",
}


def workarounds(report: ConformanceReport) -> list[str]:
    verdict = report.verdict
    fences = ["float32 is fenced against fast math"] * verdict.strict
    return [] if verdict.refused else [*fences, *(_WITHOUT[each] for each in verdict.unused)]


def as_text(report: ConformanceReport) -> str:
    """It is plain and narrow, so that it reads the same wherever it is pasted."""
    verdict, cases = report.verdict, {each.case for each in report.outcomes}
    lines = [f"{name + ':':<9}{value}" for name, value in report.facts.items()]
    lines += ["", *(f"FAILED  short form: {it}" for it in verdict.findings if it not in cases)]
    for each in report.outcomes:
        lines.append(f"{_status(each):<8}{each.case:<40}{each.seconds:5.1f} s")
        lines += [f"        {each.problem}"] * bool(each.problem)
    if verdict.refused:
        conclusion = "This device gives wrong answers. Please report this."
    elif used := workarounds(report):
        conclusion = f"This device gives right answers, as wgfuse uses it: {'; '.join(used)}."
    else:
        conclusion = "This device gives right answers, with no workaround."
    return "\n".join([*lines, "", conclusion, f"The test took {report.seconds:.0f} s."])


def as_json(report: ConformanceReport) -> dict[str, Any]:
    return {
        **report.facts,
        "ok": not report.verdict.refused,
        "workarounds": workarounds(report),
        "findings": report.verdict.findings,
        "cases": [each._asdict() for each in report.outcomes],
        "seconds": report.seconds,
    }


def _status(outcome: Outcome) -> str:
    return "mended" if outcome.mended else "FAILED" if outcome.problem else "ok"
