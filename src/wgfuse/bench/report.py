"""A run as JSON: what `--out` saves and the hub takes. hub/schema.py describes every field."""

from __future__ import annotations

import json
import os
import platform
import re
import secrets
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wgfuse.bench.protocol import CONTROL, MIN_ROUNDS, PROTOCOL, SEQUENTIAL, SizeName
from wgfuse.bench.scores import over_native, scores_of
from wgfuse.core.errors import WgfuseError, warn
from wgfuse.core.files import write_atomically
from wgfuse.core.text import printable
from wgfuse.runtime.device import DeviceInfo

FORMAT, FORMAT_VERSION = "wgfuse-bench", 1
MAX_TEXT = 128  # Characters, of a GPU's or a driver's name.
MAX_FILE_BYTES = 2**22
NATIVE = "native"  # In place of a browser's name.
NEEDED = *SEQUENTIAL, CONTROL

Report = dict[str, Any]

_SYSTEMS = {"Linux": "Linux", "Darwin": "macOS", "Windows": "Windows", "Android": "Android"}
# The first that matches a GPU's name. Those of software adapters come first.
_SOFTWARE = {"Mesa": "llvmpipe|lavapipe", "Google": "swiftshader", "Microsoft": "basic render|warp"}
_VENDORS = _SOFTWARE | {
    "NVIDIA": "nvidia|geforce|quadro|tesla|[gr]tx",
    "AMD": "amd|radeon|radv",
    "Intel": "intel",
    "Apple": "apple",
    "Qualcomm": "qualcomm|adreno",
    "Arm": "arm|mali|immortalis",
    "Imagination": "img-tec|imagination|powervr",
    "Samsung": "samsung|xclipse",
    "Broadcom": "broadcom|v3d",
}
VENDORS = *_VENDORS, "Other"


def head(size: SizeName, release: str) -> Report:
    versions = {"format": FORMAT, "version": FORMAT_VERSION, "protocol": PROTOCOL}
    return {**versions, "size": size, "wgfuse": release}


def native(info: DeviceInfo) -> dict[str, Any]:
    return {
        "gpu": re.sub(r" #\d+$", "", info.name)[:MAX_TEXT],
        "driver": " ".join(info.driver.split())[:MAX_TEXT],
        "backend": info.backend,
        "software": info.kind == "software",
        "browser": NATIVE,
        "browser_version": None,
        "os": _SYSTEMS.get(platform.system(), "Other"),
    }


def vendor_of(gpu: str) -> str:
    found = (name for name, words in _VENDORS.items() if re.search(rf"(?i)\b({words})\b", gpu))
    return next(found, "Other")


def is_software(device: dict[str, Any]) -> bool:
    """Whether the adapter says that it runs on the CPU, or has the name of one that does."""
    return device["software"] or vendor_of(device["gpu"]) in _SOFTWARE


def title(report: Report) -> str:
    device = report["device"]
    way = device["backend"] if device["browser"] == NATIVE else device["browser"]
    return printable(f"{device['gpu']} ({way}{', software' * is_software(device)})")


def scored(report: Report) -> Report:
    return report | {"scores": scores_of(report["timings"], report["size"])}


def compared(run: Report, natives: Sequence[Report]) -> Report:
    """A browser's run, compared with the native one that was most likely on the same GPU."""

    def vendor(it: Report) -> str:
        return vendor_of(it["device"]["gpu"])

    if not (natives := [each for each in natives if each["size"] == run["size"]]):
        return run
    native = next((each for each in natives if vendor(each) == vendor(run)), natives[0])
    if vendor(native) != vendor(run):
        warn(
            f"The browser ran on {title(run)}, which may not be {title(native)}. If "
            "it is not, the comparison shows more than the browser's overhead."
        )
    found = over_native(run["timings"], native["timings"], run["size"])
    run["scores"]["over_native"] = {"native": title(native), **found}
    return run


def save(path: Path, data: Report | list[Report]) -> None:
    write_atomically(path, json.dumps(data, allow_nan=False) + "\n")


def rescue(runs: list[Report]) -> Path:
    """Saves runs that would otherwise be lost, under a new name, here or among temporary files."""
    name = f"{FORMAT}-{secrets.token_hex(4)}.json"
    path = Path(name) if os.access(".", os.W_OK) else Path(tempfile.gettempdir(), name)
    save(path, runs if len(runs) > 1 else runs[0])
    return path


def load(path: Path) -> list[Report]:
    """The file holds one run, or a list of them. Their scores are worked out anew."""
    with path.open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    try:
        data = json.loads(content) if len(content) <= MAX_FILE_BYTES else None
    except (ValueError, RecursionError) as error:
        raise WgfuseError(f"{path} is not whole JSON: {error}.") from None
    runs = [checked(each, str(path)) for each in (data if data and type(data) is list else [data])]
    natives = [run for run in runs if run["device"]["browser"] == NATIVE]
    return [run if run in natives else compared(run, natives) for run in runs]


def checked(data: Any, source: str) -> Report:
    """Checks a run well enough to show it, and scores it. The hub's checks are stricter."""
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise WgfuseError(f"{source} does not hold a run of wgfuse's benchmark.")
    try:
        for key, known in ("version", FORMAT_VERSION), ("protocol", PROTOCOL):
            if data[key] != known:
                raise WgfuseError(
                    f"{source} has {key} {data[key]!r}, and this wgfuse reads {key} {known}. "
                    "Upgrade wgfuse."
                )
        _check_whole(data["timings"])
        title(report := scored(data))
        json.dumps(report, allow_nan=False)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise WgfuseError(f"{source} is damaged: {cause}.") from None
    return report


def _check_whole(timings: dict[str, Any]) -> None:
    """Scores could be worked out from less, but would not mean the same."""
    for name in NEEDED:
        if name not in timings["workloads"]:
            raise KeyError(name)
    for group in timings["overhead"], *timings["workloads"].values():
        for series in group.values():
            if len(series["seconds"]) < MIN_ROUNDS:
                raise ValueError("it has too few rounds")
            parts = [*series.get("host_seconds", ()), *(series.get("gpu_seconds") or ())]
            counts = series["repeats"], series.get("dispatches", 1)
            if min(*series["seconds"], *counts) <= 0 or min(parts, default=0) < 0:
                raise ValueError("a time or a count is not above zero")
