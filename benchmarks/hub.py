"""How the hub's answers slow down as its results grow, and what a download takes in memory.

    python benchmarks/hub.py [--rows 10000 100000] [--names 500]

Each size has a file of made-up runs, which is thrown away, and a real server. The servers take
turns at each request, over loopback. Every answer is checked. Memory is read from Linux's /proc.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path

import numpy as np

from wgfuse.hub.database import Database
from wgfuse.hub.store import insert

RUNS = Path(__file__).parents[1] / "tests/bench/runs_v1.json"
MAKERS = "NVIDIA", "AMD", "Intel", "Apple", "Adreno", "llvmpipe"  # The fastest first.
PAGE, REPEATS = 50, 41
# Each with the share of its matches that it skips, and the words that every match must have.
QUERIES = {
    "the newest": ("", 0, ""),
    "the last page": ("", 1, ""),
    "the middle page": ("", 0.5, ""),
    "by score": ("sort=score", 0, ""),
    "by score, the middle page": ("sort=score", 0.5, ""),
    "by name": ("sort=gpu&order=asc", 0, ""),
    "the slowest vendor, by score": ("vendor=Mesa&sort=score", 0, "llvmpipe"),
    "the same, the middle page": ("vendor=Mesa&sort=score", 0.5, "llvmpipe"),
    "all native runs by score, the middle page": ("browser=native&sort=score", 0.5, ""),
    "a search": ("q=amd", 0, "AMD"),
    "a search that finds nothing": ("q=abacus", 0, "abacus"),
}


def fill(path, rows, names):
    """Returns each row's GPU. A GPU's speed goes with its maker, so sorts and filters interact."""
    template, random, gpus = json.loads(RUNS.read_text("utf-8"))[0], np.random.default_rng(0), []
    with closing(Database(path)) as database, database.writing() as connection:
        for number in range(rows):
            model, rank = divmod(int(random.integers(names)), len(MAKERS))
            gpus.append(f"{MAKERS[rank]} {model}")
            template["device"] |= {"gpu": gpus[-1], "driver": str(number)}
            template["device"]["os"] = ["Linux", "Windows", "macOS"][random.integers(3)]
            for sides in template["timings"]["workloads"].values():
                sides["fused"]["repeats"] = int(random.uniform(500, 1000) / 2**rank)
            insert(connection, template)
    return gpus


class Hub:
    def __init__(self, stack, rows, names):
        path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "hub.db")
        self.gpus = fill(path, rows, names)
        self.megabytes = path.stat().st_size / 1e6
        command = "-m", "wgfuse", "hub", "--db", path, "--port", "0", "--max-requests", "1000000"
        process = subprocess.Popen([sys.executable, *command], stderr=subprocess.PIPE, text=True)
        self._process = stack.enter_context(process)
        stack.callback(process.terminate)
        self._port = int(re.search(r":(\d+)/ ", process.stderr.readline())[1])

    def get(self, path, read=lambda answer: answer.read()):
        with closing(HTTPConnection("127.0.0.1", self._port)) as connection:
            started = time.perf_counter()
            connection.request("GET", path)
            found = read(connection.getresponse())
            return time.perf_counter() - started, found

    def pager(self, query, skipped, words):
        total = sum(words in gpu for gpu in self.gpus)
        offset = int(skipped * max(total - PAGE, 0))

        def page():
            seconds, text = self.get(f"/api/results?{query}&limit={PAGE}&offset={offset}")
            found = json.loads(text)
            assert found["total"] == total and len(found["results"]) == min(PAGE, total)
            assert all(row["gpu"] == self.gpus[row["id"] - 1] for row in found["results"])
            return seconds

        return page

    def download(self, suffix):
        """Its seconds, and the server's peak memory meanwhile, in MB."""

        def count(answer):
            return sum(part.count(b"\n") for part in iter(lambda: answer.read(2**16), b""))

        (folder := Path(f"/proc/{self._process.pid}")).joinpath("clear_refs").write_text("5")
        seconds, lines = self.get(f"/api/results.{suffix}", count)
        assert lines == len(self.gpus) + (suffix == "csv")
        return seconds, int(re.search(r"VmHWM:\s*(\d+)", (folder / "status").read_text())[1]) / 1e3


def show(label, values):
    cells = " | ".join(f"{value:,.1f}" for value in values)
    print(f"| {label} | {cells} | {values[-1] / values[0]:.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--names", type=int, default=500, help="of GPUs, each on three systems")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        hubs = [Hub(stack, rows, arguments.names) for rows in arguments.rows]
        print(f"| | {' | '.join(f'{rows:,} rows' for rows in arguments.rows)} | ratio |")
        print("|---" + "|--:" * (len(hubs) + 1) + "|")
        for label, query in QUERIES.items():
            pages = [hub.pager(*query) for hub in hubs]
            rounds = [[page() for page in pages] for _ in range(REPEATS)]
            show(
                f"{label}, ms",
                [1e3 * statistics.median(each) for each in zip(*rounds, strict=True)],
            )
        for suffix in "csv", "jsonl":
            seconds, peaks = zip(*(hub.download(suffix) for hub in hubs), strict=True)
            show(f"results.{suffix}, s", seconds)
            show("the server's peak memory meanwhile, MB", peaks)
        for label in "the summary, ms", "the summary again, ms":
            show(label, [1e3 * hub.get("/api/summary")[0] for hub in hubs])
        show("the file, MB", [hub.megabytes for hub in hubs])


if __name__ == "__main__":
    main()
