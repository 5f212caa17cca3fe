"""Checkpoints: a search's state between two generations, in a file that holds only data.

The file is an uncompressed `.npz`. Its array "header" is UTF-8 JSON that says which problem it is
for, and the others are `Course.state()`. Version 2 adds islands, and version 3 the precision.
Earlier files are in float32. Version 4 takes its digests from what the compiler read, and says
which toolchain and device wrote it.

Equal digests show the same problem. Unequal ones show another only if the toolchain is the same, so
a search is also scored again before it goes on.
"""

from __future__ import annotations

import json
import math
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wgfuse.core import files
from wgfuse.core.errors import CheckpointError
from wgfuse.core.precision import Precision, float_dtype, precision_of
from wgfuse.evolve import rescoring
from wgfuse.evolve.course import Course
from wgfuse.evolve.fingerprint import digest_of, fingerprint, toolchain
from wgfuse.evolve.method import Arrays
from wgfuse.evolve.problem import Problem
from wgfuse.fusion.fused import precision_for

FORMAT, FORMAT_VERSION = "wgfuse-checkpoint", 4
INTERVAL_SECONDS = 1.0
MAX_SHARE = 0.05  # Of a run's time. A checkpoint that is slow to write is written less often.

# What each digest in a header stands for.
_DIGESTS = {
    "bounds": "`bounds`",
    "x0": "`x0`",
    "objective": "the objective's code, or the globals that it reads",
    "args": "`args`",
}
_FROM_THE_COMPILER = "objective", "args"
# The keywords of `minimize` whose defaults a checkpoint gives.
SETTINGS = "method", "population", "seed", "islands", "topology", "migration_interval"
_ANOTHER = "Use another path, or delete it to start again."


@dataclass(frozen=True)
class Saved:
    problem: dict[str, Any]
    precision: Precision
    state: Arrays
    toolchain: dict[str, str]  # Empty before version 4, as is the device.
    device: str


def read(path: Path) -> Saved | None:
    """None if there is nothing to resume. An empty file is nothing, as `tempfile` makes those."""
    files.check_writable(path)
    if not path.exists() or not path.stat().st_size:
        return None
    with path.open("rb") as file:
        if file.read(2) != b"PK":
            raise CheckpointError(f"{path} is not a wgfuse checkpoint. Use another path.")
        try:
            with zipfile.ZipFile(file) as archive:
                return _unpack(path, archive)
        except CheckpointError:
            raise
        except Exception as error:  # Damage can come out of `zipfile` and NumPy as almost anything.
            raise _damaged(path, error) from None


def settings(saved: Saved | None, *given: Any) -> list[Any]:
    """The first few of `SETTINGS`: each as given, or if that is None, as saved."""
    stored = saved.problem if saved else {}
    named = zip(SETTINGS[: len(given)], given, strict=True)
    return [stored.get(name) if value is None else value for name, value in named]


def precision(saved: Saved | None, objective: object, dtype: Any) -> Precision:
    """As given, or else as saved. An objective that asks for float64 is never given less."""
    asked = precision_for(objective, dtype)
    return saved.precision if saved and dtype is None and asked != "float64" else asked


def _unpack(path: Path, archive: zipfile.ZipFile) -> Saved:
    def array(name: str) -> Any:
        with archive.open(name) as member:
            values = np.lib.format.read_array(member, allow_pickle=False)
            if member.read(1):  # The checksum is only tested at the end.
                raise ValueError(f"{name} is too long")
            return values

    # With no compression, nothing in it can be larger than the file.
    stored = all(each.compress_type == zipfile.ZIP_STORED for each in archive.infolist())
    ours = stored and "header.npy" in archive.namelist()
    header = json.loads(array("header.npy").tobytes()) if ours else {}
    if header.get("format") != FORMAT:
        raise CheckpointError(f"{path} is not a wgfuse checkpoint. Use another path.")
    if header["version"] not in range(1, FORMAT_VERSION + 1):
        raise CheckpointError(
            f"The checkpoint {path} has format version {header['version']!r}, and this wgfuse "
            f"reads up to version {FORMAT_VERSION}. Upgrade wgfuse."
        )
    state = {name.removesuffix(".npy"): array(name) for name in archive.namelist()}
    stored_precision = precision_of(header["dtype"]) if header["version"] >= 3 else "float32"
    writer = dict(header.get("toolchain", {})), str(header.get("device", ""))
    return Saved({"islands": 1} | dict(header["problem"]), stored_precision, state, *writer)


def _damaged(path: Path, cause: Exception) -> CheckpointError:
    return CheckpointError(f"The checkpoint {path} is damaged: {cause}. {_ANOTHER}")


def _identity(problem: Problem) -> dict[str, Any]:
    space, islands = problem.space, problem.islands
    migration = {"topology": islands.topology, "migration_interval": islands.interval}
    objective, args = fingerprint(problem)
    bounds, x0 = (digest_of(each, space.real) for each in (space.definition, space.x0))
    return {
        "method": problem.method,
        "population": problem.population,
        "seed": problem.random.seed,
        "islands": islands.count,
        **(migration if islands.count > 1 else {}),
        "direction": problem.direction,
        "parameters": problem.genes,
        "bounds": bounds,
        "x0": x0,
        "objective": objective,
        "args": args,
    }


def _same_toolchain(theirs: dict[str, str], ours: dict[str, str]) -> bool:
    """A library that only one of the two runs has imported cannot be part of both problems."""
    return bool(theirs) and all(theirs.get(name, it) == it for name, it in ours.items())


class Schedule:
    """When to save a search again."""

    def __init__(self) -> None:
        self._next = -math.inf

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next

    @contextmanager
    def timing(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        self._next = started + max(INTERVAL_SECONDS, (time.monotonic() - started) / MAX_SHARE)


class Checkpoint(Schedule):
    """One path, for one problem."""

    def __init__(self, path: Path, problem: Problem, saved: Saved | None) -> None:
        super().__init__()
        self._path = path
        self._identity = _identity(problem)
        self._toolchain = toolchain()
        self._same_toolchain = _same_toolchain(saved.toolchain if saved else {}, self._toolchain)
        self._precision = problem.space.precision
        self._saved = saved
        self._generation = 0  # That of the file.
        if saved and (real := float_dtype(saved.precision)) != problem.space.real:
            raise CheckpointError(
                f"The checkpoint {path} is of a search in {real}, and this one asks for "
                f'{problem.space.real}. To go on with it, pass dtype="{real}". Or use another '
                "path, or delete it to start again."
            )
        for key, now in self._identity.items():
            comparable = self._same_toolchain or key not in _FROM_THE_COMPILER
            if saved and comparable and (then := saved.problem.get(key)) != now:
                raise self._another(_DIGESTS.get(key, f"{key}: {then} there, {now} here"))

    def _another(self, change: str) -> CheckpointError:
        return CheckpointError(
            f"The checkpoint {self._path} is from another problem. It differs in {change}. "
            + _ANOTHER
        )

    def _score_again(self, saved: Saved, evolution: Course) -> None:
        vouched = all(saved.problem.get(key) == self._identity[key] for key in _FROM_THE_COMPILER)
        same_rounding = saved.device == evolution.where and self._same_toolchain
        # With other rounding, a chaotic objective may give any score, so equal digests must do.
        if vouched and not (same_rounding and evolution.repeatable):
            return
        coarse = vouched or self._precision == "float32"
        if found := rescoring.mismatch(
            evolution, rescoring.FLOAT32 if coarse else rescoring.FLOAT64
        ):
            raise self._another(
                f"the objective or `args`: a candidate that scored {found.then:.7g} there scores "
                f"{found.now:.7g} here"
            )

    def resume(self, evolution: Course) -> None:
        files.remove_drafts(self._path)
        if self._saved:
            try:
                evolution.restore(self._saved.state)
            except CheckpointError as error:
                raise _damaged(self._path, error) from None
            self._score_again(self._saved, evolution)
            self._generation, self._saved = evolution.generation, None

    def save(self, evolution: Course) -> None:
        if evolution.generation == self._generation:
            return
        form = {"format": FORMAT, "version": FORMAT_VERSION, "dtype": self._precision}
        writer = {"toolchain": self._toolchain, "device": evolution.where}
        header = json.dumps({**form, **writer, "problem": self._identity})
        with self.timing():
            arrays: dict[str, Any] = evolution.state()
            with files.replacing(self._path) as file:
                np.savez(file, header=np.frombuffer(header.encode(), np.uint8), **arrays)
        self._generation = evolution.generation
