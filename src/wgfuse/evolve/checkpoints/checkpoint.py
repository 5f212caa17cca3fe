"""Checkpoints: a search's state between two generations, in a file that holds only data.

The file is an uncompressed `.npz`. Its array "header" is UTF-8 JSON, which says what problem it is
for and which toolchain and device wrote it. The other arrays are `SearchRun.state()`.

Equal digests show that the problem is the same. Unequal ones show that it differs only if the
toolchain is the same, so some stored candidates are also scored again before a search goes on.
"""

from __future__ import annotations

import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wgfuse.core import files
from wgfuse.core.errors import CheckpointError
from wgfuse.core.precision import Precision, float_dtype, precision_of
from wgfuse.evolve.checkpoints import migrations, rescoring
from wgfuse.evolve.fingerprint import digest_of, fingerprint, toolchain
from wgfuse.evolve.methods.base import Arrays
from wgfuse.evolve.problem import Problem
from wgfuse.evolve.runs.base import SaveSchedule, SearchRun
from wgfuse.fusion.fused import precision_for

FORMAT = "wgfuse-checkpoint"

# What each digest in a header stands for.
_DIGESTS = {
    "bounds": "`bounds`",
    "x0": "`x0`",
    "objective": "the objective's code, or the globals that it reads",
    "args": "`args`",
}
_FROM_THE_COMPILER = "objective", "args"
# The keywords of `minimize` whose defaults a checkpoint gives.
_SETTINGS = "method", "population", "seed", "islands", "topology", "migration_interval"
_ANOTHER = "Use another path, or delete it to start again."


@dataclass(frozen=True)
class SavedSearch:
    """A checkpoint's contents, in the present format."""

    problem: dict[str, Any]
    precision: Precision
    state: Arrays
    toolchain: dict[str, str]
    device: str


def read(path: Path) -> SavedSearch | None:
    """Returns None if there is no file, or only an empty one such as `tempfile` makes."""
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


def with_saved(options: Mapping[str, Any], saved: SavedSearch | None) -> dict[str, Any]:
    """The keywords of `minimize`, with the checkpoint's settings for those that were left out."""
    stored = saved.problem if saved else {}
    left_out = (name for name in _SETTINGS if options.get(name) is None and name in stored)
    return {**options, **{name: stored[name] for name in left_out}}


def precision_to_resume(saved: SavedSearch | None, objective: object, dtype: Any) -> Precision:
    """`dtype`, or else the saved one. An objective that asks for float64 is never given less."""
    asked = precision_for(objective, dtype)
    return saved.precision if saved and dtype is None and asked != "float64" else asked


def _unpack(path: Path, archive: zipfile.ZipFile) -> SavedSearch:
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
    if header["version"] not in range(1, migrations.VERSION + 1):
        raise CheckpointError(
            f"The checkpoint {path} has format version {header['version']!r}, and this wgfuse "
            f"reads up to version {migrations.VERSION}. Upgrade wgfuse."
        )
    state = {name.removesuffix(".npy"): array(name) for name in archive.namelist()}
    migrations.migrate(header, state)
    writer = dict(header["toolchain"]), str(header["device"])
    return SavedSearch(dict(header["problem"]), precision_of(header["dtype"]), state, *writer)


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
    return all(theirs.get(name, it) == it for name, it in ours.items())


class Checkpoint:
    """The file of one search. It refuses a saved search that is from another problem."""

    def __init__(self, path: Path, problem: Problem, saved: SavedSearch | None) -> None:
        self.schedule = SaveSchedule()
        self._path = path
        self._identity = _identity(problem)
        self._toolchain = toolchain()
        self._same_toolchain = _same_toolchain(saved.toolchain if saved else {}, self._toolchain)
        self._precision = problem.space.precision
        self._saved = saved
        self._generation = 0  # The generation that the file holds.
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

    def _score_again(self, saved: SavedSearch, run: SearchRun) -> None:
        same_digests = all(
            saved.problem.get(key) == self._identity[key] for key in _FROM_THE_COMPILER
        )
        same_rounding = saved.device == run.where and self._same_toolchain
        # With other rounding, a chaotic objective may give any score, so equal digests must do.
        if same_digests and not (same_rounding and run.repeatable):
            return
        coarse = same_digests or self._precision == "float32"
        if found := rescoring.mismatch(run, rescoring.FLOAT32 if coarse else rescoring.FLOAT64):
            raise self._another(
                f"the objective or `args`: a candidate that scored {found.then:.7g} there scores "
                f"{found.now:.7g} here"
            )

    def resume(self, run: SearchRun) -> None:
        files.remove_drafts(self._path)
        if self._saved:
            try:
                run.restore(self._saved.state)
            except CheckpointError as error:
                raise _damaged(self._path, error) from None
            self._score_again(self._saved, run)
            self._generation, self._saved = run.generation, None

    def save(self, run: SearchRun) -> None:
        if run.generation == self._generation:
            return
        form = {"format": FORMAT, "version": migrations.VERSION, "dtype": self._precision}
        writer = {"toolchain": self._toolchain, "device": run.where}
        header = json.dumps({**form, **writer, "problem": self._identity})
        with self.schedule.saving():
            arrays: dict[str, Any] = run.state()
            with files.replacing(self._path) as file:
                np.savez(file, header=np.frombuffer(header.encode(), np.uint8), **arrays)
        self._generation = run.generation
