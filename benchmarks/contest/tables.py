"""The results as Markdown. A table with no figures is left out."""

from contest import plan
from contest.plan import WGFUSE
from contest.timing import LONG_SEARCH

SMOKE = "A smoke test, at tiny sizes and not on a GPU: these times mean nothing."
_TIMES = ["sustained, ms", "ratio", "single call, ms", "ratio", "first call, s"]
_NOTES = {"mountaincar": "Only wgfuse stops an episode when it ends. The peers mask it."}


def figure(value):
    """To three digits, with no exponent."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if abs(rounded) >= 100 else f"{rounded:#.3g}"


def place_on(axis, case):
    return {"weights": case.genes, "rows": case.rows, "steps": case.length}[axis]


def markdown(results):
    blocks = [f"**{SMOKE}**"] * results.tiny + [setup(run) for run in results.runs]
    for case in plan.WORKLOADS:
        title = f"**{case}.** {_NOTES.get(case.workload, '')}".strip()
        blocks.append(_workload(results, title, case, [WGFUSE, plan.FAST_WGFUSE, *plan.PEERS]))
    blocks += [_searches(results), _ablation(results), _scaling(results), _latency(results)]
    on_cpu = plan.SOFTWARE, plan.CPU_RUNNER, plan.HOST
    blocks.append(_workload(results, f"**{plan.ACROBOT}, with no GPU.**", plan.ACROBOT, on_cpu))
    faults = [[case, r["contestant"], r["form"], what] for case, r, what in results.faults()]
    blocks.append(table("**Not counted.**", ["case", "contestant", "form", "why"], faults, 4))
    return "\n\n".join(filter(None, blocks))


def table(title, head, rows, labels=1):
    """The first `labels` columns are text, and the others are numbers."""
    lines = [f"| {' | '.join(map(str, cells))} |" for cells in (head, *rows)]
    lines.insert(1, "|" + "---|" * labels + "--:|" * (len(head) - labels))
    return "\n".join([title, "", *lines]) if rows else ""


def setup(run):
    versions = ", ".join(f"{name} {version}" for name, version in run["versions"].items())
    return (
        f"{run['device']}, driver {run['driver']}; {run['cores']} cores of {run['processor']}; "
        f"{versions}. Run on {run['date']}, in {run['seconds']} s."
    )


def spread(record, kind="sustained", unit=1e3):
    if not record:
        return ""
    low, median, high = (figure(unit * seconds) for seconds in record[kind])
    return f"{median} ({low}–{high})"


def _ratio(record, ours, kind="sustained"):
    both = record and ours and record is not ours
    return figure(record[kind][1] / ours[kind][1]) if both else ""


def _named(record):
    if record["contestant"] == WGFUSE:
        return f"**{WGFUSE}**"
    implied = "written out", "fast math"
    words = [word for word in record["form"].split(", ") if word and word not in implied]
    shown = words and not record["contestant"].startswith(WGFUSE)
    return record["contestant"] + (f" ({', '.join(words)})" if shown else "")


def _field(results, case, contestants):
    """The first contestant's record, and those of all that have one."""
    records = [results.best(case, contestant) for contestant in contestants]
    return records[0], list(filter(None, records))


def _workload(results, title, case, contestants):
    ours, records = _field(results, case, contestants)
    rows = [
        [
            _named(record),
            *(spread(record), _ratio(record, ours)),
            *(spread(record, "single"), _ratio(record, ours, "single")),
            f"{record['first']:.1f}",
            f"{record['check']['sensitive']:,}",
        ]
        for record in records
    ]
    return table(title, ["contestant", *_TIMES, "sensitive rows"], rows)


def _searches(results):
    rows = []
    for case in plan.SEARCHES:
        ours, records = _field(results, case, [WGFUSE, plan.SAME_GA, plan.EVOSAX])
        rows += [
            [
                *(f"{case.workload}, `{case.method}`", _named(record)),
                *(spread(record), _ratio(record, ours), figure(1e3 * record["single"][1])),
                *(f"{record['first']:.1f}", figure(record["best"])),
            ]
            for record in records
        ]
    title = (
        f"**Whole searches**, of {plan.ACROBOT.rows:,} candidates and {LONG_SEARCH} generations. "
        "Rastrigin is minimised, and acrobot-euler maximised."
    )
    times = "a generation, ms", "ratio", "whole call, ms", "first call, s"
    return table(title, ["search", "contestant", *times, "best score"], rows, 2)


def _ablation(results):
    rows = []
    for case in plan.ABLATION:
        fused = results.best(case, WGFUSE)
        unfused = [results.best(case, name) for name in (plan.DISPATCHES, plan.SUBMITS)]
        if fused and any(unfused):
            times = [cell for each in unfused for cell in (spread(each), _ratio(each, fused))]
            alike = [each["check"].get("as_fused") for each in unfused if each]
            share = f"{min(alike) / case.rows:.1%}" if None not in alike else ""
            rows.append([f"{case.length:,}", spread(fused), *times, share])
    head = "steps", "fused", "a dispatch a step", "ratio", "a submit a step", "ratio"
    title = f"**What fusing gains**, on acrobot-euler at {plan.ACROBOT.rows:,} rows. Sustained ms."
    return table(title, [*head, "rows as fused"], rows, 0)


def _scaling(results):
    rows = []
    for axis, cases in plan.SCALING.items():
        pairs = {case: [results.best(case, name) for name in (WGFUSE, plan.JAX)] for case in cases}
        if sum(map(any, pairs.values())) > 1:
            rows += [
                [f"{place_on(axis, case):,} {axis}", spread(ours), spread(jax), _ratio(jax, ours)]
                for case, (ours, jax) in pairs.items()
            ]
    title = f"**Scaling**, one size at a time from {plan.ACROBOT}. Sustained ms."
    return table(title, ["size", WGFUSE, plan.JAX, "ratio"], rows)


def _latency(results):
    _, records = _field(results, plan.SMALL, [WGFUSE, plan.JAX, plan.EAGER, plan.CUPY])
    rows = [[record["contestant"], spread(record, "single", 1e6)] for record in records]
    return table(f"**One small call**, of {plan.SMALL}.", ["contestant", "single call, µs"], rows)
