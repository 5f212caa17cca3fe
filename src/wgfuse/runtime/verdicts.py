"""Caches what the checks found of each adapter and driver, so that each is tested only once."""

from __future__ import annotations

import contextlib
import hashlib
import json
from pathlib import Path
from typing import NamedTuple

from wgfuse.core.errors import DeviceError
from wgfuse.core.files import cache_folder, write_atomically

FORMAT_VERSION = 1


class Verdict(NamedTuple):
    strict: bool = False  # Whether float32 arithmetic needs fences.
    unused: tuple[str, ...] = ()  # Features that the adapter offers, and gets wrong.
    findings: tuple[str, ...] = ()  # The checks that failed.
    refused: bool = False  # Whether nothing works round them.


class DeviceRefused(DeviceError):
    def __init__(self, name: str, verdict: Verdict) -> None:
        super().__init__(name, verdict)
        self.verdict = verdict

    def __str__(self) -> str:
        return (
            f"{self.args[0]} is not used, as it gives wrong answers. It fails these checks: "
            f"{'; '.join(self.verdict.findings)}. Update its driver, or choose another device. "
            "`wgfuse devices --test` tries it again, and prints a report for a bug tracker."
        )


def recall(key: object) -> Verdict | None:
    """`key` is JSON data: all that the verdict depends on. A damaged file gives None."""
    with contextlib.suppress(OSError, RuntimeError, ValueError, TypeError, KeyError):
        record = json.loads(_path(key).read_bytes())
        strict, unused, findings, refused = fields = record["verdict"]
        if record["checksum"] == _digest([key, fields]):
            return Verdict(strict, tuple(unused), tuple(findings), refused)
    return None


def keep(key: object, verdict: Verdict) -> None:
    """If it cannot be written, the next process asks the device again."""
    record = {"version": FORMAT_VERSION, "verdict": verdict, "checksum": _digest([key, verdict])}
    with contextlib.suppress(OSError, RuntimeError):
        path = _path(key)
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        write_atomically(path, json.dumps(record))


def forget(key: object) -> None:
    with contextlib.suppress(OSError, RuntimeError):
        _path(key).unlink()


def _path(key: object) -> Path:
    return cache_folder() / "devices" / f"{_digest(key)[:32]}.json"


def _digest(data: object) -> str:
    return hashlib.sha256(json.dumps([FORMAT_VERSION, data]).encode()).hexdigest()
