"""`Program`: the plain data that everything lowers to, and all that a runner knows."""

from __future__ import annotations

import base64
import builtins
import zlib
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import PurePath
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from wgfuse.core.errors import DeviceError, Location, WgfuseError
from wgfuse.core.status import HALF, HEADER_WORDS

# Version 2 has the same fields as version 1, but its kernels need the runner to set their fuel. A
# runner that did not would never see them end, so it must refuse them. Version 1 runs as it is.
VECTOR_WORDS = 4  # The most that a kernel loads at once.
FORMAT_VERSION = 2

MAX_THREADS = 2**31 - 1  # In one dispatch.
DEFAULT_BINDING_WORDS = 2**25  # Every WebGPU device lets a kernel use so much of one buffer.

Language = Literal["wgsl", "llvm"]
Words = NDArray[np.uint32]


class _Message(str):
    """`KeyError` shows the `repr` of its argument, which would escape the line breaks."""

    __repr__ = str.__str__


@dataclass(frozen=True)
class FaultSite:
    """A place where a kernel can raise."""

    exception: type[BaseException]
    message: str
    location: Location | None = None

    def error(self, where: str, detail: str = "") -> BaseException:
        """The exception to raise, given which row (or candidate) got here."""
        text = f"{self.message} ({where})" if self.message else where
        text += "".join(f"\n{line}" for line in (self.location, detail) if line)
        # A user's exception class may want other arguments than one message.
        error = self.exception.__new__(self.exception)
        error.args = (_Message(text),)
        return error


@dataclass(frozen=True)
class Variant:
    """One form of a kernel's source. A runner takes the first whose features it has."""

    language: Language
    source: str
    requires: tuple[str, ...] = ()


@dataclass(frozen=True)
class Binding:
    """A buffer as a kernel sees it. Its position among the kernel's bindings is its number."""

    name: str
    writable: bool


@dataclass(frozen=True)
class CompiledKernel:
    """A kernel's source, the buffers that it binds, and the errors that it can raise."""

    name: str
    variants: tuple[Variant, ...]
    bindings: tuple[Binding, ...]
    workgroup_size: int
    fault_sites: tuple[FaultSite, ...] = ()
    # Whether it also pauses at barriers across workgroups, whatever its fuel. It is only a hint.
    phased: bool = False
    # Whether it keeps each index within its array. That is not saved, as a file could lie about it.
    clamped: bool = field(default=False, compare=False)

    def source_for(self, language: Language, features: Collection[str] = ()) -> str:
        """The first variant in `language` that needs no more than `features`."""
        for variant in self.variants:
            if variant.language == language and all(f in features for f in variant.requires):
                return variant.source
        raise DeviceError(f"The kernel `{self.name}` has no form that this device can run.")


def stamp(kernel_name: str) -> int:
    """What a kernel writes to the header when it faults. Never zero."""
    return zlib.crc32(kernel_name.encode()) | 1


def tag(kernel_name: str) -> int:
    """What a kernel writes to the header when it pauses. Never zero."""
    return stamp(kernel_name) % HALF


@dataclass(frozen=True)
class BufferSpec:
    """A buffer of `words` 32-bit words, which starts as `data` followed by zeros."""

    words: int
    data: Words | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Dispatch:
    """Runs at least `threads` threads of a kernel, with one buffer for each of its bindings."""

    kernel: str
    buffers: tuple[str, ...]
    threads: int


@dataclass(frozen=True)
class Program:
    """Compiled kernels, with the buffers that they use and the order in which to run them.

    It is plain data, so any runner can execute it: Python's, or runner.js in a browser. A fused
    function's `program` method makes one, and `to_json` prepares it for a page.

    Attributes:
        kernels: Each kernel by name, with its source and the errors that it can raise.
        buffers: Each buffer by name, with its size in 32-bit words and its first contents. The
            runner adds one more, `"status"`, through which kernels report to it.
        stages: Each stage by name, as the dispatches (kernel launches) that make up one run of it.
    """

    kernels: Mapping[str, CompiledKernel]
    buffers: Mapping[str, BufferSpec]
    stages: Mapping[str, tuple[Dispatch, ...]]

    @property
    def status_words(self) -> int:
        """The size of the status buffer: its header, and a word for each fault site."""
        return HEADER_WORDS + max(len(kernel.fault_sites) for kernel in self.kernels.values())

    def to_json(self) -> dict[str, Any]:
        """Converts the program to data for `json.dumps`, in the format that runner.js loads.

        Buffers are in base64. Only WGSL is included, and not the CPU's code, so that loading a
        program never runs anything outside the GPU's sandbox.
        """
        return {
            "format": "wgfuse-program",
            "version": FORMAT_VERSION,
            "kernels": {name: _kernel_to_json(kernel) for name, kernel in self.kernels.items()},
            "buffers": {
                name: {"words": buffer.words, "data": _encode(buffer.data)}
                for name, buffer in self.buffers.items()
            },
            "stages": {name: list(map(asdict, stage)) for name, stage in self.stages.items()},
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Program:
        """Rebuilds a program from `to_json` of this or an earlier version of wgfuse.

        Args:
            data: What `to_json` returned, or the same after a trip through a JSON file.

        Raises:
            WgfuseError: If it is not a program, is damaged, or is of a newer format.
        """
        if data.get("format") != "wgfuse-program":
            raise WgfuseError("This is not a wgfuse program.")
        if data.get("version") not in range(1, FORMAT_VERSION + 1):
            raise WgfuseError(
                f"This program has format version {data.get('version')!r}, and this wgfuse reads "
                f"up to version {FORMAT_VERSION}. Upgrade wgfuse."
            )
        try:
            return cls(
                {name: _kernel_from_json(name, kernel) for name, kernel in data["kernels"].items()},
                {
                    name: BufferSpec(buffer["words"], _decode(buffer["data"]))
                    for name, buffer in data["buffers"].items()
                },
                {
                    name: tuple(Dispatch(d["kernel"], tuple(d["buffers"]), d["threads"]) for d in s)
                    for name, s in data["stages"].items()
                },
            )
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise WgfuseError(f"This program is damaged: {error!r}") from error


def _encode(words: Words | None) -> str:
    return "" if words is None else base64.b64encode(words.astype("<u4").tobytes()).decode()


def _decode(text: str) -> Words | None:
    return np.frombuffer(base64.b64decode(text, validate=True), "<u4") if text else None


def _kernel_to_json(kernel: CompiledKernel) -> dict[str, Any]:
    return {
        "stamp": stamp(kernel.name),
        "workgroup_size": kernel.workgroup_size,
        "bindings": list(map(asdict, kernel.bindings)),
        "variants": [
            {"source": variant.source, "requires": variant.requires}
            for variant in kernel.variants
            if variant.language == "wgsl"
        ],
        "fault_sites": [
            {
                "exception": site.exception.__name__,
                "message": site.message,
                "location": site.location and _location_to_json(site.location),
            }
            for site in kernel.fault_sites
        ],
    }


def _location_to_json(location: Location) -> dict[str, Any]:
    """The folders are left out: a page should not tell its readers about its author's disk."""
    return {**asdict(location), "file": PurePath(location.file).name}


def _kernel_from_json(name: str, data: Mapping[str, Any]) -> CompiledKernel:
    return CompiledKernel(
        name,
        tuple(Variant("wgsl", v["source"], tuple(v["requires"])) for v in data["variants"]),
        tuple(Binding(**binding) for binding in data["bindings"]),
        data["workgroup_size"],
        tuple(
            FaultSite(
                _exception_named(site["exception"]),
                site["message"],
                site["location"] and Location(**site["location"]),
            )
            for site in data["fault_sites"]
        ),
    )


def _exception_named(name: str) -> type[BaseException]:
    found = DeviceError if name == "DeviceError" else getattr(builtins, name, None)
    if isinstance(found, type) and issubclass(found, Exception):
        return found
    return type(name, (Exception,), {})
