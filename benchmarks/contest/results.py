"""The figures of one run or several, and their JSON file.

A record is one form of one contestant on one case. Times are in seconds: "first" and "trial" are
numbers, and "single" and "sustained" are quartiles. For a search, those two are a whole long
search and one generation. Only a contestant's fastest form has them.
"""

import json
import threading
from dataclasses import asdict, replace

from contest.cases import Case
from wgfuse.core.files import write_atomically

FORMAT, VERSION = "wgfuse-speed", 1


def _case_of(record):
    fields = record["case"] | {"hidden": tuple(record["case"]["hidden"])}
    return replace(Case(**fields), tiny=False)


class Results:
    def __init__(self, runs=(), path=None):
        self.runs = list(runs)  # Each one's hardware and versions.
        self._path = path
        self._records = {}
        self._lock = threading.Lock()

    @classmethod
    def read(cls, paths):
        """Where files have the same contestant on the same case, the later one wins."""
        merged = cls()
        for path in paths:
            saved = json.loads(path.read_text())
            if not isinstance(saved, dict) or saved.get("format") != FORMAT:
                raise ValueError(f"{path} was not written by speed.py.")
            if saved["version"] != VERSION:
                raise ValueError(f"{path} is of version {saved['version']}, not {VERSION}.")
            merged.runs += saved["runs"]
            merged._take(saved["records"])
        if len({run["tiny"] for run in merged.runs}) > 1:
            raise ValueError("A smoke test's times cannot be merged with real ones.")
        return merged

    def update(self, found, seconds):
        with self._lock:
            self.runs[-1]["seconds"] = round(seconds)
            self._take(
                {"case": asdict(case), "contestant": contestant, "form": str(form), **figures}
                for (case, contestant, form), figures in found.items()
            )
            if self._path:
                self.write(self._path)

    def write(self, path):
        saved = {"format": FORMAT, "version": VERSION, "runs": self.runs}
        records = [record for forms in self._records.values() for record in forms]
        write_atomically(path, json.dumps({**saved, "records": records}, indent=1) + "\n")

    def _take(self, records):
        fresh = {}
        for record in records:
            fresh.setdefault((_case_of(record), record["contestant"]), []).append(record)
        self._records |= fresh

    @property
    def tiny(self):
        return any(run["tiny"] for run in self.runs)

    def forms(self, case, contestant):
        return self._records.get((case, contestant), [])

    def best(self, case, contestant):
        """Its timed record, if that got every row right."""
        timed = (form for form in self.forms(case, contestant) if "sustained" in form)
        return next((form for form in timed if not form["check"]["wrong"]), None)

    def median(self, case, *contestants):
        """The sustained time of the fastest of these contestants, or None if none has one."""
        records = filter(None, (self.best(case, contestant) for contestant in contestants))
        return min((record["sustained"][1] for record in records), default=None)

    def faults(self):
        """Every form that failed or got rows wrong, as (case, record, what happened)."""
        for (case, _), forms in self._records.items():
            for record in forms:
                if "error" in record:
                    yield case, record, record["error"]
                elif wrong := record["check"]["wrong"]:
                    yield case, record, f"wrong in {wrong:,} of its rows"
