"""The suite's figures, their JSON file and their tables.

A record is one contestant on one case, with times in seconds. It has "single", the quartiles of one
call, and "first"; or "over", the limit that a call went beyond; or "error".
"""

import json
from statistics import geometric_mean

from contest.tables import figure, setup, spread, table

from suite.catalogue import Case
from suite.running import WGFUSE
from wgfuse.core.files import write_atomically

FORMAT, VERSION = "wgfuse-everyday", 1


class Results:
    def __init__(self, path):
        """It starts with what the file holds, if there is one."""
        self._path, self._runs, self._records = path, [], {}
        if path.exists():
            saved = json.loads(path.read_text())
            stamp = (saved.get("format"), saved.get("version")) if isinstance(saved, dict) else None
            if stamp != (FORMAT, VERSION):
                raise ValueError(f"{path} was not written by this version of everyday.py.")
            self._runs = saved["runs"]
            self._records = {(Case(*it["case"]), it["contestant"]): it for it in saved["records"]}

    def begin(self, run):
        self._runs.append(run | {"seconds": 0})

    def add(self, case, contestant, figures, seconds):
        """It replaces any earlier record, and is saved at once, in case the run is cut short."""
        self._runs[-1]["seconds"] = round(seconds)
        record = {"case": case, "sizes": case.sizes, "contestant": contestant}
        self._records[case, contestant] = record | {"run": len(self._runs) - 1} | figures
        records = ",\n".join(map(json.dumps, self._records.values()))
        head = json.dumps({"format": FORMAT, "version": VERSION, "runs": self._runs}, indent=1)
        write_atomically(self._path, f'{head[:-2]},\n "records": [\n{records}\n]}}\n')

    def get(self, case, contestant):
        """A record from before the case's sizes were changed does not count."""
        record = self._records.get((case, contestant), {})
        return record if tuple(record.get("sizes", ())) == case.sizes else {}

    def markdown(self, cases, peers):
        names = WGFUSE, *peers
        cases = [case for case in cases if any(self.get(case, name) for name in names)]
        records = {(case, name): self.get(case, name) for case in cases for name in names}
        runs = sorted({record["run"] for record in records.values() if record})
        blocks = [setup(self._runs[run]) for run in runs]
        rivals = {peer: [peer] for peer in peers}
        if "NumPy" in peers:
            rivals["the better"] = peers
        head = ["Program", "Rows", *(f"{name}, ms" for name in names)]
        head += [*(f"Over {rival}" for rival in rivals), "First call, s"]
        summary = []
        for dtype in sorted({case.dtype for case in cases}):
            chosen = [case for case in cases if case.dtype == dtype]
            rows = [self._row(case, names, rivals.values()) for case in chosen]
            blocks.append(table(f"**One call in {dtype}.**", head, rows))
            summary += filter(None, (self._summary(chosen, *rival) for rival in rivals.items()))
        head = ["Precision", "Over", "Cases", "Geometric mean", "Worst", "Worst case"]
        blocks.append(table("**wgfuse's time over its peers'.**", head, summary, labels=2))
        failures = [[*key, it["error"]] for key, it in records.items() if "error" in it]
        blocks.append(table("**Failures.**", ["Case", "Contestant", "Error"], failures, labels=3))
        return "\n\n".join(filter(None, blocks))

    def _ratio(self, case, peers):
        """wgfuse's time over that of the fastest of these, and whether it is only a lower bound."""
        ours, theirs = self.get(case, WGFUSE), [self.get(case, peer) for peer in peers]
        times = [record["single"][1] for record in theirs if "single" in record]
        time = ours["single"][1] if "single" in ours else ours.get("over")
        return (time / min(times), "over" in ours) if time and times else None

    def _row(self, case, names, rivals):
        times = [_time(self.get(case, name)) for name in names]
        ratios = [_bounded(*it) if (it := self._ratio(case, peers)) else "" for peers in rivals]
        first = self.get(case, WGFUSE).get("first")
        return [
            f"`{case.name}`",
            f"{case.sizes[0]:,}",
            *times,
            *ratios,
            f"{first:.1f}" if first else "",
        ]

    def _summary(self, cases, rival, peers):
        ratios = {case: ratio for case in cases if (ratio := self._ratio(case, peers))}
        if ratios:
            values, bounds = zip(*ratios.values(), strict=True)
            worst = max(ratios, key=ratios.get)
            figures = (_bounded(it, any(bounds)) for it in (geometric_mean(values), max(values)))
            count = f"{len(ratios)} of {len(cases)}"
            return [worst.dtype, rival, count, *figures, f"`{worst.name}`, {worst.setting}"]


def _bounded(value, is_bound):
    return "> " * is_bound + figure(value)


def _time(record):
    if "over" in record:
        return _bounded(1e3 * record["over"], True)
    return "failed" if "error" in record else spread(record, "single")
